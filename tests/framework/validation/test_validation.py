import csv
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from scipy import ndimage
from skimage.metrics import peak_signal_noise_ratio

from lrframe import metrics, phantoms

SUITE = """
[[image]]
path = "clean.npy"
name = "=SUM($A$1)"

[[noise]]
sigma = 15

[[pipeline]]
name = "mine.toml"

[[pipeline]]
similarities = ["knn"]
solvers = ["svd", { name = "svd", rank = 30 }]
floors = { gain = 4 }

[floors]
gain = 1
"""


@pytest.fixture
def suite(tmp_path):
    folder = tmp_path / "study"
    folder.mkdir()
    np.save(folder / "clean.npy", phantoms.head((96, 96)))
    (folder / "mine.toml").write_text('[[stage]]\nsimilarity = "knn"\nsolver = "wnnm"')
    (folder / "suite.toml").write_text(SUITE)
    return folder / "suite.toml"


@pytest.mark.parametrize("name", ["phantoms", "scanner-noise", "ct", "pet", "speckle", "series"])
def test_the_shipped_suites_pass(command, name):
    outcome = command("validate", name)
    assert outcome.exit_code == 0, outcome.output
    assert "missed no floor" in outcome.stdout


def test_a_users_suite_reports_everything_and_fails_under_a_floor(command, suite):
    outcome = command("validate", suite, "--output", "results")
    assert outcome.exit_code == 1
    rows = list(csv.DictReader(Path("results/suite.csv").read_text().splitlines()))
    assert [row["pipeline"] for row in rows] == ["mine.toml", "knn + svd", "knn + svd rank=30"]
    assert [bool(row["failures"]) for row in rows] == [False, False, True]
    assert rows[0]["image"] == "'=SUM($A$1)"
    assert float(rows[2]["lesions"]) > float(rows[1]["lesions"]) > 0.2
    assert f"{float(rows[0]['psnr']):.2f}" in outcome.stdout
    assert np.asarray(PIL.Image.open("results/suite.png")).std() > 10
    assert "already exists" in command("validate", suite, "--output", "results").stderr


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("sigma =", "sigmaa =", "noise 1: unknown key 'sigmaa'; did you mean 'sigma'"),
        ("clean.npy", "${NO_SUCH_VARIABLE}/a.npy", "set the environment variable"),
        ("gain = 4", "gian = 4", "pipeline 2: floors: unknown key 'gian'"),
        ('["knn"]', '["kmm"]', "unknown similarity 'kmm'"),
        ('similarities = ["knn"]', "", "both 'similarities' and 'solvers'"),
    ],
)
def test_mistakes_in_a_suite_are_named(command, suite, old, new, complaint):
    suite.write_text(SUITE.replace(old, new))
    outcome = command("validate", suite)
    assert outcome.exit_code == 2
    assert complaint in outcome.stderr


def test_measures_on_known_cases():
    clean = phantoms.head((96, 96))
    noisy, lesions = phantoms.with_noise(clean, 10), phantoms.lesions(clean > 50)
    assert metrics.psnr(clean, noisy, peak=255) == pytest.approx(peak_signal_noise_ratio(clean, noisy, data_range=255))
    assert metrics.ssim(clean, noisy) < metrics.ssim(clean, clean) == pytest.approx(1)
    assert metrics.edge_sharpness(clean, noisy) == pytest.approx(1, abs=0.02)
    assert metrics.edge_sharpness(clean, ndimage.gaussian_filter(clean, 1)) < 0.7
    assert metrics.contrast_kept(lesions, noisy + 0.4 * lesions, noisy) == pytest.approx(0.4, abs=1e-3)
