"""Absolute scores, against a reference or repeats."""

import csv

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

import lrframe
from lrframe import phantoms
from lrframe.plugin import Metric
from lrframe.tuning.plot import draw
from lrframe_plugins.similarity import Knn
from tests.support import one_stage

CLEAN = phantoms.head((96, 96))
NOISY = phantoms.with_noise(CLEAN, 15)
EVERYWHERE = np.ones(CLEAN.shape)
START = one_stage(similarity=Knn(group_size=24, search_radius=5), patch_size=4, step=2)


def test_one_command_gives_the_curve_of_psnr_against_patch_size(command, tmp_path):
    for name, values in {"in": NOISY, "clean": CLEAN, "mask": EVERYWHERE}.items():
        np.save(f"{name}.npy", values)
    (tmp_path / "start.toml").write_text(START.to_toml())
    words = "tune in.npy --reference clean.npy --mask mask.npy --pipeline start.toml --search patch_size=2:6"
    assert command(*words.split(), "--search", "step=2", "--output", "p.toml").exit_code == 0
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    assert rows[0]["patch_size"] == "4" and sorted(row["patch_size"] for row in rows) == list("23456")
    for row in rows:
        result = lrframe.denoise(NOISY, pipeline=START, overrides={"patch_size": int(row["patch_size"])})
        expected = peak_signal_noise_ratio(CLEAN, result.data, data_range=np.ptp(CLEAN))
        assert float(row["psnr"]) == pytest.approx(expected, abs=0.01)
        assert float(row["gain_db"]) == pytest.approx(expected - float(rows[0]["psnr"]), abs=0.01)


def test_tuners_are_compared_in_one_search_and_one_plot():
    options = {"pipeline": START, "reference": CLEAN, "search": {"patch_size": (2, 9)}, "trials": 4}
    both = lrframe.tune(NOISY, tuner=["random", "grid"], **options)
    assert both.numbers == [1, 2, 3, 4, 2, 3, 4]
    sizes, progress = draw(both).axes
    assert dict(sizes.lines[0].get_xydata()) == {one.values["patch_size"]: one.score for one in both.trials}
    for name, line in zip(["random", "grid"], progress.lines, strict=True):
        alone = lrframe.tune(NOISY, tuner=name, **options)
        assert [one.values for one in both.trials if one.tuner in ("", name)] == [one.values for one in alone.trials]
        assert (line.get_label(), line.get_ydata()[-1]) == (name, alone.trials[alone.chosen].score)


def test_the_start_holds_the_values_that_its_stages_run_with():
    search = {"patch_size": [5], "stage.1.solver": ["svd"], "stage.wiener.similarity.group_size": [30]}
    start = lrframe.tune(NOISY, search=search, trials=1).trials[0]
    assert start.values == dict(zip(search, ([8, 9, 5], "svd", 44), strict=True))
    start = lrframe.tune(NOISY, pipeline=one_stage(), search={"patch_size": None, "step": None}, trials=1).trials[0]
    assert start.values == {"patch_size": 7, "step": 3}


def test_repeats_give_the_error_left_without_a_clean_image():
    repeats = np.stack([phantoms.with_noise(CLEAN, 15, rng=seed) for seed in range(4)], axis=-1)
    tuning = lrframe.tune(repeats, repeats=True, pipeline=START, mask=EVERYWHERE, search={"patch_size": [2, 4, 7]})
    for trial in tuning.trials:
        result = lrframe.denoise(repeats[..., 0], pipeline=trial.pipeline).data
        assert trial.score == pytest.approx(np.std(result - CLEAN) / 15, abs=0.02)
        assert trial.gain == pytest.approx(20 * np.log10(tuning.trials[0].score / trial.score))


@pytest.mark.parametrize(("sign", "offset"), [(1, 0), (1, -100), (-1, 0), (-1, 100)])
def test_any_metric_can_be_the_objective(sign, offset):
    class Closeness(Metric):
        """Best for the result that changes the scan least, which no built-in metric would choose."""

        higher_is_better = sign < 0

        def score(self, comparison):
            return offset + sign * np.std(comparison.estimate - comparison.noisy)

    search = {"solver.strength": [0.5, 0.8, 1.0, 1.5]}
    tuning = lrframe.tune(NOISY, pipeline=START, reference=CLEAN, objective=Closeness(), search=search)
    best = tuning.trials[tuning.chosen]
    change = np.std(lrframe.denoise(NOISY, pipeline=tuning.pipeline).data - NOISY)
    assert best.values == {"solver.strength": 0.5}
    assert best.score == pytest.approx(offset + sign * change, abs=0.01)
