"""`default`, with no options, on repeated real scans."""

import numpy as np

from lrframe.validation import load_suite, run_suite
from tests.support import ROOT, data_file


def test_blind_results_are_close_to_those_given_the_true_noise(monkeypatch):
    folder = data_file("repeats")
    monkeypatch.setenv("LRFRAME_DATA", str(folder.parent))
    scores = list(run_suite(load_suite(ROOT / "datasets/repeats.toml")))
    assert [score.image for score in scores] == sorted(file.stem for file in folder.glob("*.json"))
    assert not {score.image: score.failures for score in scores if score.failures}
    # Given the true map and spectrum, the mean is 0.523.
    assert np.mean([score.measures["error_left"] for score in scores]) <= 0.533
