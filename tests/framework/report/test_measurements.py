"""The report's measurements, on cases whose answers are known."""

import dataclasses
import logging

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import ive

import lrframe
from lrframe import phantoms
from lrframe.noise import Noise, spectrum_of
from lrframe.report import plots, repeat
from lrframe.report.hot_spots import hot_spots
from lrframe.report.lesions import NotMeasuredError, lesion_contrast
from lrframe.report.scale import Scale
from lrframe.report.spectra import noise_spectra
from lrframe.validation import scanners
from tests.support import data_file


def image_of(values, *spacing, **more):
    return lrframe.Image(values, np.diag([*spacing, 1.0, 1.0][:4]), **more)


@pytest.fixture(scope="module")
def result_of():
    """Make a result that holds given values."""
    model = lrframe.denoise(phantoms.with_noise(np.full((24, 24), 100), 5), sigma=5, pipeline="fast")
    return lambda image, after, **more: dataclasses.replace(model, source=image, image=image.with_data(after), **more)


def pipeline_is(monkeypatch, function):
    monkeypatch.setattr(repeat.Crop, "denoise", lambda _, values: function(values))


def test_lengths_are_in_mm_only_if_the_file_says(tmp_path):
    picture = image_of(np.eye(8, dtype=np.float32), 0.5, 0.25)
    for name in ("a.nii", "a.npy", "a.tif"):
        lrframe.save(picture, tmp_path / name)
    assert Scale.of(picture) == Scale.of(lrframe.load(tmp_path / "a.nii")) == Scale((0.5, 0.25), "mm")
    assert [Scale.of(lrframe.load(tmp_path / name)).unit for name in ("a.npy", "a.tif")] == ["pixel"] * 2


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_white_noise_and_a_known_filter_give_their_spectra(result_of, order):
    clean = np.pad(np.full((220, 220, 10), 40.0), ((18, 18), (18, 18), (0, 0)), constant_values=-1000)
    clean[100:160, 60:130] = 400
    noise = phantoms.with_noise(0 * clean, 10)
    before, after = clean + noise, clean + ndimage.gaussian_filter(noise, (1, 1, 0))
    image = image_of(before.transpose(order), *np.take([0.5, 0.5, 3], order))
    spectra = noise_spectra(result_of(image, after.transpose(order)))
    assert spectra.frequencies[-1] == pytest.approx(1, rel=0.01)
    assert spectra.power[0] == pytest.approx(10**2 * 0.5**2, rel=0.1)
    passed = np.exp(-((2 * np.pi * 0.5 * spectra.frequencies) ** 2))
    # The lowest ring has lost its lower side to the plane that is taken out.
    assert (spectra.power[1] / spectra.power[0])[1:] == pytest.approx(passed[1:], abs=0.03)
    assert spectra.deviations == pytest.approx([10, 10 / np.sqrt(4 * np.pi)], rel=0.03)


def test_air_inside_a_cts_padding_is_not_tissue(result_of):
    clean = np.pad(np.pad(np.zeros((96, 96)), 48, constant_values=-1000), 24, constant_values=-3024)
    noise = phantoms.with_noise(0 * clean, 1) * np.select([clean == 0, clean == -1000], [20, 5])
    spectra = noise_spectra(result_of(lrframe.Image(clean + noise), clean + noise / 2))
    assert spectra.deviations == pytest.approx([20, 10], rel=0.05)


def test_a_brains_folds_do_not_count_as_noise(result_of):
    clean = lrframe.load(data_file("reference/brainweb_t1.nii.gz")).data[:, :, 70:100]
    noise = phantoms.with_noise(0 * clean, 8)
    spectra = noise_spectra(result_of(lrframe.Image(clean + noise), clean + noise / 2))
    before, after = spectra.deviations
    # White matter's own texture is in both.
    assert before == pytest.approx(8, rel=0.1) and before**2 - after**2 == pytest.approx(8**2 - 4**2, rel=0.1)


def test_a_filter_keeps_the_contrast_that_its_formula_gives(result_of, monkeypatch):
    noisy, width = phantoms.with_noise(np.full((200, 200), 100), 5), 1.5
    pipeline_is(monkeypatch, lambda values: ndimage.gaussian_filter(values, width / 0.5))
    found = lesion_contrast(result_of(image_of(noisy, 0.5, 0.5), ndimage.gaussian_filter(noisy, width / 0.5)))
    assert found.diameters == [1, 2, 3, 5]
    # The chance that a point of a disc stays in it after a Gaussian step.
    x = (np.array(found.diameters) / 2 / width) ** 2
    exact = 1 - ive(0, x) - ive(1, x)
    # In the input, partly covered pixels already lower the disc's mean, by up to half a pixel over its diameter.
    most = exact / (1 - 0.25 / np.array(found.diameters))
    assert np.all((exact - 0.005 < found.kept) & (found.kept < most + 0.005))


@pytest.mark.parametrize("phase", [1, np.exp(2j)])
@pytest.mark.parametrize("strength", [0.25, 1])
def test_a_blend_with_the_input_keeps_the_inputs_share(result_of, monkeypatch, strength, phase):
    noisy = phantoms.with_noise(np.full((60, 60, 20), 100), 5) * phase
    noisy[:8] = np.nan

    def blend(values):
        return values + strength * (100 * phase - values)

    pipeline_is(monkeypatch, blend)
    assert lesion_contrast(result_of(image_of(noisy, 1, 1, 4), blend(noisy))).kept == pytest.approx(
        1 - strength, abs=1e-4
    )


def test_lesions_are_as_bright_as_stated_against_the_local_noise(result_of, monkeypatch):
    clean, seen = np.where(np.arange(190) < 95, 100, 400) * np.ones((190, 1)), []
    pipeline_is(monkeypatch, lambda values: seen.append(values - clean) or values)
    lesion_contrast(result_of(lrframe.Image(clean + 1e-3), clean, noise=Noise("poisson", 1.0)))
    heights = seen[1] / np.sqrt(clean)
    labels, count = ndimage.label(heights > 0.5)
    assert set(np.round(ndimage.maximum(heights, labels, range(1, count + 1)), 2)) == {2, 4, 8}


def test_lesions_are_no_sharper_than_the_noise(result_of, monkeypatch):
    flat, lags, slopes = np.full((60, 60), 100.0), np.arange(-5, 6), []
    pipeline_is(monkeypatch, lambda values: seen.append(values - flat) or values)
    for spectrum in (None, spectrum_of(np.outer(*[np.exp(-(lags**2) / 4)] * 2))):
        seen = []
        lesion_contrast(result_of(lrframe.Image(flat + 1e-6), flat, noise=Noise("gaussian", 1.0, spectrum)))
        slopes.append(max(np.abs(np.diff(one)).max() for one in seen[1:]) / 8)
    # Under a Gaussian of one voxel, a lesion that is all point spread has the steepest slope: 0.47 of its peak.
    assert slopes[0] > 0.7 and 0.3 < slopes[1] < 0.5


def test_a_crop_is_denoised_as_the_scan_was(caplog):
    clean = phantoms.head((96, 96, 24))
    sigma, response = 10 * scanners.ramp(clean.shape, 2), scanners.transfer(clean.shape, "blur", 0.6)
    noisy = scanners.mri(clean, sigma, response=response).noisy
    result = lrframe.denoise(noisy, pipeline="fast", sigma=sigma * np.ones(clean.shape) / 3, correlation=0.4)
    caplog.clear()
    with caplog.at_level(logging.INFO):
        crop = repeat.Crop(result, np.s_[24:84, 12:72, 0:24])
        difference = (crop.denoise(crop.before) - crop.after)[10:-10, 10:-10]
    assert difference.std() < 0.25 * (crop.before - crop.after).std() and not caplog.records


def test_a_stronger_run_keeps_less_and_large_bright_lesions_last():
    noisy = image_of(phantoms.with_noise(np.full((160, 160), 200), 10), 1, 1.01)
    weak, right = (lesion_contrast(lrframe.denoise(noisy, pipeline="fast", sigma=sigma)).kept for sigma in (3, 10))
    assert weak.min() > 0.9 and right[0, 0] < 0.5 and right[-1, -1] > 0.9


def test_what_cannot_be_measured_says_why():
    noisy = phantoms.with_noise(phantoms.head((48, 48)), 10)
    for reason, result in {
        "series": lrframe.denoise(np.dstack([noisy, noisy.T]), axes="xyt", sigma=10, pipeline="fast"),
        "guide": lrframe.denoise(noisy, guide=noisy, sigma=10, pipeline="nl-pca"),
        "tissue": lrframe.denoise(noisy, sigma=0),
    }.items():
        with pytest.raises(NotMeasuredError, match=reason):
            lesion_contrast(result)
    assert noise_spectra(result) is None


def test_hot_spots_give_their_change_even_when_lost(result_of):
    labels = phantoms.balls((72, 72, 30), [12, 7, 7])
    before, after = np.array([0.0, 1, 8, 6, 4])[labels], np.array([0.0, 1, 8, 4.5, 1])[labels]
    spots = hot_spots(result_of(image_of(before, 3, 3, 3), after))
    assert [labels[spot.voxel] for spot in spots] == [2, 3, 4]
    assert [spot.maximum for spot in spots] == [spot.peak for spot in spots] == [(8, 8), (6, 4.5), (4, 1)]


def test_noise_and_the_bodys_rim_are_no_hot_spots(result_of):
    body = 8.0 * (phantoms.balls((72, 72, 30), []) > 0)
    assert not hot_spots(result_of(image_of(np.random.default_rng(0).poisson(body), 3, 3, 3), body))


def test_the_nema_phantom_has_its_six_spheres(result_of):
    image = lrframe.load(data_file("noisy/pet_nema.nii.gz"))
    places = np.array([spot.voxel for spot in hot_spots(result_of(image, image.data))]) * image.voxel_size
    # The standard puts them on a ring 114.4 mm wide.
    assert np.linalg.norm(places - places.mean(axis=0), axis=1) == pytest.approx([57.2] * 6, abs=12)


def test_a_projection_holds_the_highest_value_along_each_ray():
    values = np.random.default_rng(0).random((4, 5, 6))
    values[0, 0, 0] = np.nan
    projected = {view.name: view.slices[0] for view in plots.projections(image_of(values, -2, -2, -2))}
    for axis, name in enumerate(("sagittal", "coronal", "axial")):
        assert np.array_equal(projected[name], np.nanmax(values, axis=axis).T)
