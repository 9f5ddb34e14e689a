import csv
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import lrframe
from lrframe import phantoms
from lrframe.metrics import error_left, psnr
from lrframe.plugin import Exploration, Tuner
from lrframe.testing import check_plugin
from lrframe.tuning.crops import Crop
from lrframe.tuning.lesions import passes_guard
from lrframe.tuning.samples import Sample
from lrframe.validation import scanners
from lrframe_plugins import tuners
from lrframe_plugins.similarity import Knn
from lrframe_plugins.solvers import Svd
from tests.support import data_file, one_stage

CLEAN = phantoms.head((160, 160))
NOISY = phantoms.with_noise(CLEAN, 15)
POOR = one_stage(Svd(strength=0.7), Knn(group_size=24, search_radius=7), patch_size=4)


@pytest.mark.parametrize("tuner", tuners.register_plugins(), ids=lambda tuner: tuner.name)
def test_tuners_keep_the_contract(tuner):
    check_plugin(tuner)


def test_the_grid_is_even_and_fits_the_trials():
    points = [(4, 4)]
    for _ in range(8):
        exploration = Exploration((9, 9), (True, True), np.array(points), np.zeros(len(points)), trials=10, seed=0)
        points.append(tuners.Grid().checked_proposal(exploration))
    assert set(points) == {(row, column) for row in (1, 4, 7) for column in (1, 4, 7)}


def test_the_model_finds_a_bowl_sooner_than_chance():
    def lowest(tuner, seed):
        points = [(0, 0, 0)]
        for _ in range(17):
            losses = 0.03 * np.sum(np.square(np.subtract(points, (6, 2, 5))), axis=1)
            points.append(
                tuner.checked_proposal(Exploration((9,) * 3, (True,) * 3, np.array(points), losses, 18, seed))
            )
        return losses.min()

    assert sum(lowest(tuners.Hybrid(), seed) for seed in range(3)) < 0.5 * sum(
        lowest(tuners.Random(), seed) for seed in range(3)
    )


@pytest.mark.parametrize("blur", [None, 0.6])
def test_the_blind_score_follows_the_true_one(blur):
    clean = phantoms.head((56, 56, 40))
    truth, noisy = scanners.mri(clean, 12, response=blur and scanners.transfer(clean.shape, "blur", blur))
    start = one_stage(Svd(strength=0.8), Knn(group_size=24, search_radius=2), patch_size=3)
    tuning = lrframe.tune(noisy, pipeline=start, trials=7, tuner="random")
    scores = np.array(
        [psnr(truth, lrframe.denoise(noisy, pipeline=one.pipeline).data, mask=truth > 25) for one in tuning.trials]
    )
    assert np.corrcoef(scores, [one.gain for one in tuning.trials])[0, 1] > 0.9
    allowed = [one.status == "scored" for one in tuning.trials]
    assert scores[tuning.chosen] > max(scores[allowed].max() - 0.1, scores[0] - 0.05)


def test_the_probes_are_independent_of_noise_that_was_drawn_with_the_same_seed(monkeypatch):
    draw, probes = Crop.drawn_noise, []
    monkeypatch.setattr(Crop, "drawn_noise", lambda self, rng: probes.append(draw(self, rng)) or probes[-1])
    lrframe.tune(phantoms.with_noise(CLEAN, 15, rng=4), pipeline=POOR, sigma=15, trials=1, seed=4)
    noise = phantoms.with_noise(0 * CLEAN, 1, rng=4)
    assert abs(np.corrcoef(probes[0].ravel(), noise.ravel())[0, 1]) < 0.03


@pytest.mark.parametrize("objective", ["psnr", "ssim"])
def test_a_reference_gives_the_true_gain(objective):
    search = {"solver.strength": [0.7, 0.8, 0.9]}
    tuning = lrframe.tune(NOISY, pipeline=POOR, reference=CLEAN, objective=objective, search=search)
    assert len(tuning.trials) == 3
    before, after = (
        psnr(CLEAN, lrframe.denoise(NOISY, pipeline=one.pipeline).data, mask=CLEAN > 22) for one in tuning.trials[:2]
    )
    assert tuning.trials[1].gain > 0.1
    assert objective == "ssim" or tuning.trials[1].gain == pytest.approx(after - before, abs=0.1)


def test_a_candidate_must_keep_the_lesion_contrast_of_the_start_or_of_default():
    flat = phantoms.with_noise(np.full((128, 128), 100.0), 10)
    tuning = lrframe.tune(flat, pipeline=POOR, search={"solver.strength": [30], "patch_size": [4, 40]})
    start, mild, erasing = tuning.trials
    assert tuning.least_contrast == lrframe.tune(flat, trials=1).trials[0].lesions
    assert erasing.lesions < tuning.least_contrast < mild.lesions < start.lesions - 0.1
    assert (mild.status, erasing.status, tuning.chosen) == ("scored", "rejected", 1)
    assert erasing.gain > 0
    assert lrframe.tune(flat, pipeline=erasing.pipeline, trials=1).least_contrast == erasing.lesions


def test_the_guard_allows_one_standard_error_of_the_paired_difference():
    baseline, scatter = np.random.default_rng(0).random((2, 50))
    scatter = 0.1 * (scatter - scatter.mean())
    assert passes_guard(baseline + scatter - 0.99 * stats.sem(scatter), baseline)
    assert not passes_guard(baseline + scatter - 1.01 * stats.sem(scatter), baseline)


def test_blind_tuning_on_a_real_scan_nears_the_best_candidate_and_does_not_harm_default():
    repeats, mask = (
        lrframe.load(data_file(f"repeats/flat_ge{ending}.nii.gz")).data[64:192, 64:192, 0] for ending in ("", "_mask")
    )
    noisy = lrframe.Image(repeats[..., 0], modality="MR")

    def decibels(pipeline):
        result = lrframe.denoise(noisy, pipeline=pipeline).data
        return -20 * np.log10(error_left(noisy.data, result, repeats[..., 1], averaged=1, mask=mask > 0))

    start = one_stage(similarity=Knn(group_size=24, search_radius=3), patch_size=2)
    tuning = lrframe.tune(noisy, pipeline=start, search={"patch_size": [2, 3, 5, 8]})
    scores = [decibels(one.pipeline) for one in tuning.trials if one.status == "scored"]
    assert decibels(tuning.pipeline) > max(max(scores) - 0.15, scores[0] + 0.5)
    assert decibels(lrframe.tune(noisy, trials=3).pipeline) >= decibels("default")


def test_default_is_kept_where_a_low_noise_estimate_favours_removing_less():
    repeats = lrframe.load(data_file("repeats/flat_siemens.nii.gz"))
    noisy = lrframe.Image(repeats.data[..., 0], repeats.affine, modality="MR")
    # This candidate really loses 1.2 dB.
    keys = [f"stage.{number}.{key}" for number in (1, 2, 3) for key in ("patch_size", "similarity.group_size")]
    search = {key: [value] for key, value in zip(keys, (10, 112, 4, 24, 12, 112), strict=True)}
    tuning = lrframe.tune(noisy, search=search)
    assert tuning.trials[1].status == "scored" and tuning.trials[1].gain > 0.3 and tuning.chosen == 0


def test_plugins_can_be_searched_and_a_failure_spoils_only_its_trial():
    search = {"solver.threshold": [2.0, 2.4], "solver": ["svd", "pca"], "similarity": ["knn", "semantic"]}
    tuning = lrframe.tune(NOISY, pipeline=POOR, search=search, tuner="grid")
    assert sorted(one.status == "failed" for one in tuning.trials) == [False] * 3 + [True] * 3
    assert "label" in next(one.note for one in tuning.trials if one.status == "failed")


def test_a_tuner_that_repeats_itself_is_named():
    class Stuck(Tuner):
        def propose(self, exploration):
            return exploration.points[0]

    with pytest.raises(lrframe.PluginError, match="tuner 'stuck'"):
        lrframe.tune(NOISY, pipeline=POOR, tuner=Stuck())


def test_an_interrupted_search_resumes_to_the_same_end(tmp_path, monkeypatch):
    measure, calls = Sample.measure, []
    monkeypatch.setattr(Sample, "measure", lambda self, one: calls.append(one.to_toml()) or measure(self, one))
    options = {"pipeline": POOR, "trials": 9, "seed": 3}
    whole = lrframe.tune(NOISY, **options)
    assert len(set(calls)) == len(calls) == 9

    def interrupt(share):
        if share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lrframe.tune(NOISY, journal=tmp_path / "journal", progress=interrupt, **options)
    resumed = lrframe.tune(NOISY, journal=tmp_path / "journal", workers=1, **options)
    assert calls[9:] == calls[:9]
    assert resumed.pipeline == whole.pipeline
    assert len(lrframe.tune(NOISY + 1, journal=tmp_path / "journal", seconds=1e-3, **options).trials) == 1


def test_the_command_writes_a_pipeline_a_table_and_a_plot(command, tmp_path):
    clean = phantoms.head((48, 48, 40))
    np.save(tmp_path / "in.npy", phantoms.with_noise(clean, 15))
    (tmp_path / "poor.toml").write_text(one_stage(patch_size=2).to_toml())
    words = ["tune", "in.npy", "--output", "p.toml", "--pipeline", "poor.toml", "--trials", 8]
    assert command(*words).exit_code == 0
    assert {path.name for path in tmp_path.iterdir()} == {"in.npy", "poor.toml", "p.toml", "p.csv", "p.png"}
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    (chosen,) = (row for row in rows if row["chosen"])
    assert len(rows) == 8 and lrframe.Pipeline.load("p.toml").stages[0].patch_size == int(chosen["stage.1.patch_size"])
    before, after = (psnr(clean, lrframe.denoise("in.npy", pipeline=name).data) for name in ("poor.toml", "p.toml"))
    assert after > before + 0.2
    assert "already exists" in command(*words).stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--search", "patchsize"], "did you mean 'patch_size'"),
        (["--search", "stage.7.step"], "numbered from 1 to 3"),
        (["--search", "mix"], "no declared range"),
        (["--search", "mix=2:1"], "LOW:HIGH"),
        (["--search", "solver=svd,wnmm"], "did you mean 'wnnm'"),
        (["--objective", "ssim"], "--reference"),
        (["--objective", "psrn", "--reference", "in.npy"], "did you mean 'psnr'"),
        (["--objective", "psnr", "--repeats"], "needs a clean image"),
        (["--reference", "in.npy"], "copy of the scan"),
        (["--reference", "in.npy", "--repeats"], "not both"),
        (["--repeats"], "two or more repeats"),
        (["in.npy", "--reference", "in.npy"], "one --reference for each scan"),
        (["missing.npy"], "scan 2 (missing.npy)"),
        (["--tuner", "grid", "--tuner", "grid"], "only once"),
        (["--tuner", "bayes"], "did you mean 'bayesian'"),
        (["--trials", 0], "from 1 to"),
    ],
)
def test_bad_options_are_explained(options, complaint, command, tmp_path):
    np.save(tmp_path / "in.npy", NOISY)
    outcome = command("tune", "in.npy", "--output", "p.toml", *options)
    assert outcome.exit_code == 2 and complaint in outcome.stderr


def test_the_command_takes_a_phase_a_noise_scan_and_a_guide(command):
    clean, rng = phantoms.head((64, 64)), np.random.default_rng(0)
    scan, noise = (base + 15 * rng.standard_normal((64, 64, 2)) @ [1, 1j] for base in (clean, 0))
    files = {"in": abs(scan), "phase": np.angle(scan), "noise-scan": abs(noise), "noise-phase": np.angle(noise)}
    for name, values in (files | {"guide": clean}).items():
        np.save(f"{name}.npy", values.astype(np.float32))
    words = [word for name in ("phase", "noise-scan", "noise-phase", "guide") for word in (f"--{name}", f"{name}.npy")]
    assert command("tune", "in.npy", "--output", "tuned.toml", "--trials", "3", *words).exit_code == 0
    assert len(Path("tuned.csv").read_text().splitlines()) == 4
    outcome = command("tune", "in.npy", "--output", "other.toml", "--phase", "phase.npy", "--noise-scan", "in.npy")
    assert "must both be complex" in outcome.stderr
