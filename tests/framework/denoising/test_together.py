"""Several scans at once, and NORDIC's noise volumes, noise scans and phase."""

import json
import tomllib

import numpy as np
import pytest
from scipy import ndimage

import lrframe
from lrframe import phantoms
from tests.series import physical, read_series, write_series
from tests.support import rms

HEAD = phantoms.head((32, 32, 16))
QUICK = {"pipeline": "fast", "workers": 1}
OPTIONS = ["--pipeline", "fast", "--workers", 1]


def noisy_scans(cleans, sigmas=(10, 10, 10)):
    return [phantoms.with_noise(clean, sigmas[seed], rng=seed) for seed, clean in enumerate(cleans)]


def errors_over_alone(cleans, scans, **options):
    together = lrframe.denoise_together(scans, **QUICK, **options)
    alone = [lrframe.denoise(scan, **QUICK, **options) for scan in scans]
    return [rms(a.data - clean) / rms(b.data - clean) for a, b, clean in zip(together, alone, cleans, strict=True)]


def complex_run(volumes=16, noise_volumes=3, seed=0):
    """A steady series under noise of 8 in each channel, which ends in volumes with no signal."""
    clean = np.zeros((*HEAD.shape, volumes + noise_volumes), np.complex64)
    clean[..., :volumes] = (3 * HEAD * np.exp(1j * np.linspace(-3, 3, 32))[:, None, None])[..., None]
    return clean, clean + np.random.default_rng(seed).standard_normal((*clean.shape, 2)) @ [8, 8j]


def save(values, path, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    lrframe.save(lrframe.Image(values, np.diag([2.0, 2, 2, 1]) if affine is None else affine), path)


@pytest.mark.parametrize("options", [{}, {"sigma": 10}])
def test_echoes_gain_from_each_other(options):
    cleans = [HEAD, HEAD**0.95, HEAD**0.9]
    assert max(errors_over_alone(cleans, noisy_scans(cleans), **options)) < 0.9


def test_scans_in_unlike_units_gain_too():
    cleans = [HEAD, 1000 * (250 - HEAD)]
    assert max(errors_over_alone(cleans, noisy_scans(cleans, (10, 14_000)))) < 0.95


@pytest.mark.parametrize("change", ["moved", "distorted", "unrelated"])
def test_scans_that_disagree_come_out_no_worse_than_alone(change):
    places = np.indices(HEAD.shape).astype(float)
    places[1] += 4 * np.exp(-((places[0] - 12) ** 2 + (places[1] - 12) ** 2) / 100)
    other = {
        "moved": ndimage.shift(HEAD, (3.3, 2, 1)),
        "distorted": ndimage.map_coordinates(HEAD, places),
        "unrelated": phantoms.head((16, 32, 32), rng=3).T,
    }[change]
    assert max(errors_over_alone([HEAD, other], noisy_scans([HEAD, other]))) < 1.02


def test_a_series_and_a_volume_keep_their_shapes_their_nans_and_their_mask():
    cleans, mask = [np.stack([HEAD, HEAD / 2], axis=-1), HEAD], HEAD > 30
    scans, shares = noisy_scans(cleans), []
    scans[1][16, 16, 8] = np.nan
    results = lrframe.denoise_together(scans, mask=mask, progress=shares.append, **QUICK)
    for result, scan, clean in zip(results, scans, cleans, strict=True):
        np.testing.assert_array_equal(result.data[~mask], scan[~mask])
        np.testing.assert_array_equal(np.isnan(result.data), np.isnan(scan))
        assert np.nanstd((result.data - clean)[mask]) < 8
    assert max(shares) == pytest.approx(1)


def test_dicom_and_nifti_go_back_under_their_own_names_and_headers(command, tmp_path):
    first, second = noisy_scans([HEAD.T + 100, HEAD.T + 100])
    write_series(tmp_path / "low", np.rint(first).astype(np.int16), KVP=80)
    write_series(tmp_path / "high", np.rint(second).astype(np.int16), KVP=140, SeriesInstanceUID="2.25.9")
    # A converter may order the axes in any way.
    high = lrframe.load("high")
    turned = lrframe.Image(high.data.transpose(1, 0, 2), high.affine[:, [1, 0, 2, 3]])
    lrframe.save(turned, "high.nii")
    (tmp_path / "high.json").write_text('{"KVP": 140}')
    outcome = command("denoise", "low", "high.nii", "out", "--residual", "residual.nii", *OPTIONS)
    assert outcome.exit_code == 0 and "from the joint result" in outcome.stderr
    assert {one.KVP for one in read_series(tmp_path / "out/low")} == {80}
    assert rms(physical(tmp_path / "out/low") - HEAD.T - 100) < 6
    written = lrframe.load("out/high.nii")
    np.testing.assert_allclose(written.affine, turned.affine)
    np.testing.assert_allclose(written.data + lrframe.load("high_residual.nii").data, turned.data, atol=1e-3)
    assert json.loads((tmp_path / "out/high.json").read_text()) == {"KVP": 140}
    assert tomllib.loads(written.record)["record"]["together"]["share"] > 0.5
    assert "already exists" in command("denoise", "low", "high.nii", "out").stderr


def test_two_series_of_one_dicom_folder_are_denoised_together(command, tmp_path):
    for number, scan in zip((4, 5, 6), noisy_scans([HEAD.T + 100] * 3), strict=True):
        header = {"SeriesNumber": number, "SeriesInstanceUID": f"2.25.1{number}", "KVP": 20 * number}
        write_series(tmp_path / "study", np.rint(scan).astype(np.int16), prefix=f"{number}-", **header)
    outcome = command("denoise", "study", "out", "--series", "4, 6", *OPTIONS)
    assert outcome.exit_code == 0 and outcome.stderr.count("from the joint result") == 2
    assert sorted(path.name for path in (tmp_path / "out").iterdir() if path.is_dir()) == ["4", "6"]
    for number in (4, 6):
        assert {one.KVP for one in read_series(tmp_path / f"out/{number}")} == {20 * number}
        assert rms(physical(tmp_path / f"out/{number}") - HEAD.T - 100) < 6
    assert "give each scan once" in command("denoise", "study", "again", "--series", "4,4").stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["a.nii", "small.nii", "out"], "small.nii has grid (32, 32, 8), but a.nii has (32, 32, 16)"),
        (["a.nii", "shifted.nii", "out"], "shifted.nii lies elsewhere in space than a.nii"),
        (["a.nii", "a.nii", "out"], "give each scan once"),
        (["a.nii", "b.nii", "small.nii"], "written to a folder"),
        (["a.nii", "b.nii", "out", "--series", "1,2,3"], "one series for each input"),
        (["a.nii", "b.nii", "."], "is never overwritten"),
        (["a.nii", "b.nii", "out", "--phase", "a.nii"], "one --phase for each scan"),
        (["a.nii", "out.nii", "--noise-volumes", 1], "need a series"),
        (["run.nii", "out.nii", "--noise-volumes", 9], "the series has only 6 volumes"),
        (["run.nii", "out.nii", "--noise-volumes", 3], "not all of the last 3 volumes hold only noise"),
        (["run.nii", "out.nii", "--noise-volumes", -1], "0 or more"),
        (["run.nii", "out.nii", "--noise-phase", "a.nii"], "no noise scan"),
    ],
)
def test_bad_input_gets_one_message_and_nothing_is_written(command, tmp_path, words, message):
    first, second = noisy_scans([HEAD, HEAD])
    for name, values in {"a": first, "b": second, "small": second[..., :8], "run": abs(complex_run(4, 2)[1])}.items():
        save(values, tmp_path / f"{name}.nii")
    save(second, tmp_path / "shifted.nii", np.diag([2.0, 2, 2, 1]) + 3 * np.eye(4, k=3))
    before, outcome = set(tmp_path.iterdir()), command("denoise", *words)
    assert outcome.exit_code == 2 and message in outcome.stderr and len(outcome.stderr.splitlines()) == 1
    assert set(tmp_path.iterdir()) == before


def test_noise_volumes_give_the_level_and_the_phase_is_written_beside_the_magnitude(command, tmp_path):
    clean, noisy = complex_run()
    save(np.abs(noisy), tmp_path / "run.nii")
    save(np.angle(noisy) * 4096 / np.pi, tmp_path / "run_ph.nii")
    words = ["denoise", "run.nii", "out.nii", "--phase", "run_ph.nii", "--phase-units", "signed-4096"]
    assert command(*words, "--noise-volumes", 3, *OPTIONS).exit_code == 0
    magnitude, phase = lrframe.load("out.nii"), lrframe.load("out_ph.nii")
    denoised = magnitude.data * np.exp(1j * np.pi / 4096 * phase.data)
    np.testing.assert_allclose(denoised[..., -3:], noisy[..., -3:], atol=1e-3)
    assert rms((denoised - clean)[..., :-3]) < 0.6 * rms(noisy - clean)
    record = tomllib.loads(magnitude.record)["record"]
    assert record["inputs"]["noise_volumes"] == "3" and record["noise"]["sigma"] == pytest.approx(8, rel=0.1)
    words[2] = "again.nii"
    assert "again with --noise-volumes" in command(*words, "--pipeline", "out.nii.lrframe.toml").stderr


def test_a_noise_scan_with_its_phase_does_what_noise_volumes_do():
    noisy = complex_run(12)[1]
    run, noise = noisy[..., :-3], noisy[..., -3:]
    apart = lrframe.denoise(abs(run), phase=np.angle(run), noise_scan=abs(noise), noise_phase=np.angle(noise), **QUICK)
    assert rms(apart.data - lrframe.denoise(noisy, noise_volumes=3, **QUICK).data[..., :-3]) < 0.05


def test_a_dicom_phase_goes_back_as_dicom(command, tmp_path):
    clean, noisy = (values[..., 0].T for values in complex_run(1, 0))
    write_series(tmp_path / "mag", np.rint(abs(noisy)).astype(np.uint16), Modality="MR")
    stored = np.floor(np.angle(noisy) * 2048 / np.pi + 2048).astype(np.uint16)
    kind = {"ImageType": ["ORIGINAL", "PRIMARY", "P"], "RescaleSlope": 2, "RescaleIntercept": -4096}
    write_series(tmp_path / "phase", stored, Modality="MR", SeriesInstanceUID="2.25.9", **kind)
    assert command("denoise", "mag", "out", "--phase", "phase", "--phase-units", "signed-4096", *OPTIONS).exit_code == 0
    turned = np.exp(1j * np.pi / 4096 * physical(tmp_path / "out_ph"))
    before, after = (rms(np.angle(values * clean.conj())[abs(clean) > 100]) for values in (noisy, turned))
    assert after < 0.8 * before


def test_batch_joins_echoes_and_finds_noise_scans_and_noise_volumes(tmp_path):
    raw, out = tmp_path / "raw", tmp_path / "out"
    cleans = [HEAD, HEAD**0.95]
    for echo, scan in enumerate(noisy_scans(cleans), start=1):
        save(scan, raw / f"sub-1/anat/sub-1_echo-{echo}_MEGRE.nii")
    noisy = complex_run(12)[1][:, :, 4:12]
    for part, values in {"mag": np.abs(noisy), "phase": np.angle(noisy)}.items():
        save(values[..., :-3], raw / f"sub-1/func/sub-1_task-a_part-{part}_bold.nii")
        save(values[..., -3:], raw / f"sub-1/func/sub-1_task-a_part-{part}_noRF.nii")
    for echo in (1, 2):
        save(abs(complex_run(12, seed=echo)[1][:, :, 4:12]), raw / f"sub-1/func/sub-1_task-b_echo-{echo}_bold.nii")
    (raw / "dataset_description.json").write_text("{}")
    job = lrframe.Job(input=raw, output=out, pipeline="fast", noise_volumes=3)
    assert sorted(row.status for row in lrframe.run_batch(job, workers=1).rows) == ["done"] * 3 + ["skipped"] * 3

    def record(name):
        return tomllib.loads(lrframe.load(next(out.rglob(f"*{name}_desc-denoised_*.nii"))).record)["record"]

    assert record("sub-1_echo-2")["together"]["place"] == record("task-b_echo-2")["together"]["place"] == 2
    assert record("task-b_echo-2")["inputs"]["noise_volumes"] == "3"
    assert "noise_scan" in record("task-a_part-phase")["inputs"]
    assert record("task-a_part-mag")["noise"]["sigma"] == pytest.approx(8, rel=0.1)
    (out / "sub-1/anat/sub-1_echo-2_desc-denoised_MEGRE.nii").unlink()
    planned = lrframe.run_batch(job, dry_run=True).rows
    assert [row.input for row in planned if row.status == "to do"] == ["sub-1/anat/sub-1_echo-1_MEGRE.nii"]
