import shutil
import sys

import numpy as np
import pytest
from scipy import fft
from sigpy.mri.app import EspiritCalib

import lrframe
from lrframe import phantoms
from lrframe.restoration.kspace.espirit import leading_maps, signal_kernels
from tests.kspace import bart, regular, scaled_error, simulated, transformed
from tests.support import rms

HEAD = np.pad(phantoms.head((52, 59)), ((11, 12), (2, 3)))
LINES = regular(64, 14)[:, None]
KSPACE = simulated(HEAD, 2) * LINES


def error(kspace, truth=HEAD, **options):
    return rms(np.abs(lrframe.reconstruct(kspace, **options).data) - truth)


def zero_filled(kspace, axes=(0, 1)):
    return np.linalg.norm(transformed(kspace, axes, fft.ifftn), axis=len(axes))


@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
def test_it_beats_bart_at_its_best_weight():
    maps = bart("ecalib -m1", KSPACE[:, :, None])[0]
    results = [bart(f"pics -l1 -i 100 -r {weight}", KSPACE[:, :, None], maps)[0] for weight in (1e-3, 3e-3, 0.01, 0.03)]
    assert error(KSPACE) < 10 ** (-1.5 / 20) * min(scaled_error(one, HEAD) for one in results)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_values_and_noise_come_back_in_the_units_of_the_data(unit, caplog):
    result = lrframe.reconstruct(KSPACE * unit)
    assert rms(np.abs(result.data) / unit - HEAD) < 0.25 * rms(zero_filled(KSPACE) - HEAD)
    assert result.sigma / unit == pytest.approx(2, rel=0.1) and result.misfit / unit == pytest.approx(2, rel=0.15)
    assert not caplog.text


def test_noise_that_the_coils_share_is_whitened():
    shared = simulated(0 * HEAD, 10, seed=1)[..., :1] * np.exp(1j * np.arange(8) ** 2)
    assert error(KSPACE + shared * LINES) < 1.3 * error(KSPACE)


def test_the_noise_is_found_among_scattered_samples():
    centre = np.pad(np.ones((17, 16), bool), ((29,), (24,)))
    sampled = centre | (np.random.default_rng(0).random(HEAD.shape) < 0.25)
    assert lrframe.reconstruct(simulated(HEAD, 2) * sampled[..., None]).sigma == pytest.approx(2, rel=0.25)


def test_one_coil_without_noise_or_air():
    truth = phantoms.head((64, 64))[8:-8]
    kspace = simulated(truth, coils=1) * regular(64, 20, step=2)[:, None]
    assert error(kspace[..., 0], truth) < rms(zero_filled(kspace) - truth)


def test_a_volume_undersampled_along_both_phase_encodings():
    truth, (y, z) = phantoms.head((20, 32, 24)), np.indices((32, 24))
    sampled = ((y + z) % 3 == 0) | ((np.abs(y - 16) < 7) & (np.abs(z - 12) < 7))
    kspace = simulated(truth, 1) * sampled[..., None]
    assert error(kspace, truth) < 0.4 * rms(zero_filled(kspace, (0, 1, 2)) - truth)


def test_frames_help_each_other_even_without_calibration_lines():
    truth = HEAD[..., None] * np.exp(-HEAD[..., None] / 400 * np.linspace(0, 1, 8))
    frames = [simulated(truth[..., at], 2, seed=at) for at in range(8)]
    series = np.stack([one * regular(64, 0, shift=at)[:, None] for at, one in enumerate(frames)], axis=-1)
    result = lrframe.reconstruct(series, axes="xyct")
    assert result.image.axes == "xyt"
    assert rms(np.abs(result.data[..., 4]) - truth[..., 4]) < error(frames[4] * LINES, truth[..., 4])


def test_data_that_no_image_explains_get_a_warning(caplog):
    moved = np.where(np.arange(64)[:, None] % 8, KSPACE, simulated(np.roll(HEAD, 5, axis=0), 2) * LINES)
    lrframe.reconstruct(moved)
    assert "worse than its noise" in caplog.text


@pytest.mark.parametrize(
    ("kspace", "options", "message"),
    [
        (KSPACE * regular(64, 0)[:, None], {}, "too few calibration lines.*it has 1"),
        (fft.ifftshift(KSPACE, (0, 1)), {}, "fftshift"),
        (np.repeat(KSPACE[:, 32:33], 40, axis=1), {}, "non-Cartesian"),
        (np.moveaxis(KSPACE, -1, 0), {}, "order of its axes"),
        (np.where(LINES, KSPACE, np.nan), {}, "finite"),
        (0 * KSPACE, {}, "only zeros"),
        (KSPACE, {"axes": "xyy"}, "a letter for each axis"),
        (KSPACE, {"arc": 360}, "for a sinogram"),
        (KSPACE, {"sigma": 1e6}, "no signal"),
        (KSPACE.real, {}, "k-space is complex"),
    ],
)
def test_what_cannot_be_reconstructed_is_refused(kspace, options, message):
    with pytest.raises(lrframe.InputError, match=message):
        lrframe.reconstruct(kspace, **options)


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    (tmp_path / "raw.h5").touch()
    monkeypatch.delitem(sys.modules, "lrframe.restoration.kspace.ismrmrd", raising=False)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(lrframe.InputError, match=r"needs h5py.*\[kspace\]"):
        lrframe.reconstruct(tmp_path / "raw.h5")


def test_coil_maps_agree_with_sigpy():
    coils = np.moveaxis(simulated(np.pad(phantoms.head((30, 32)), ((5, 5), (4, 4))), 1), 2, 0).astype(np.complex64)
    maps, eigenvalues = leading_maps(signal_kernels(coils[:, 10:30, 10:30], 6, sigma=0), 40)
    theirs, their_values = EspiritCalib(coils, 20, 0.02, 6, crop=0, output_eigenvalue=True, show_pbar=False).run()
    inside = their_values[0].real > 0.95
    assert 0.3 < inside.mean() < 1
    np.testing.assert_allclose(eigenvalues[inside], their_values[0].real[inside], atol=1e-4)
    np.testing.assert_allclose(maps[:, inside], theirs[:, inside], atol=1e-3)
