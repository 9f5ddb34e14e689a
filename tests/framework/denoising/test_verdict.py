"""The verdict on a run, and backing off."""

import dataclasses
import json

import numpy as np
import pytest

import lrframe
from lrframe import phantoms
from lrframe.denoising.verdict import GOOD, TOO_LITTLE, TOO_MUCH
from lrframe_plugins.noise import Learned
from tests.repeats import NAMES, true_noise
from tests.support import data_file, rms

HEAD = phantoms.head((56, 60, 48))
NOISY = phantoms.with_noise(HEAD, 8)


@pytest.fixture
def misread(monkeypatch):
    """Make the default estimator wrong by a factor, so that it cannot serve as a witness."""

    def by(factor, estimate=Learned.estimate):
        monkeypatch.setattr(Learned, "estimate", lambda self, seen: estimate(self, seen).scaled(factor))

    return by


@pytest.mark.parametrize("name", NAMES)
def test_a_third_and_three_times_the_true_level_are_told_from_it(name):
    scan, mask = (lrframe.load(data_file(f"repeats/{name}{ending}.nii.gz")) for ending in ("", "_mask"))
    modality = json.loads(data_file(f"repeats/{name}.json").read_text())["Modality"]
    image = lrframe.Image(scan.data[..., 0], scan.affine, modality=modality)
    level, correlation = true_noise(scan.data, mask.data > 0)
    runs = (lrframe.denoise(image, sigma=factor * level, correlation=correlation) for factor in (1 / 3, 1, 3))
    assert [lrframe.assess(result).name for result in runs] == [TOO_LITTLE, GOOD, TOO_MUCH]


def test_a_level_that_the_estimator_read_too_low_is_noticed(misread):
    misread(1 / 3)
    verdict = lrframe.assess(lrframe.denoise(NOISY))
    assert verdict.name == TOO_LITTLE
    assert float(str(verdict).rpartition("--sigma-factor ")[2].rstrip(".")) == pytest.approx(3, rel=0.2)


def test_a_default_run_backs_off_from_a_level_that_is_too_high(misread, tmp_path):
    right = lrframe.denoise(NOISY)
    misread(3)
    stubborn = lrframe.denoise(NOISY, pipeline=lrframe.Pipeline.load("default").replace(backs_off=False))
    result = lrframe.denoise(NOISY)
    assert [lrframe.assess(one).name for one in (stubborn, result)] == [TOO_MUCH, GOOD]
    assert rms(result.data - HEAD) < 1.1 * rms(right.data - HEAD) < rms(stubborn.data - HEAD)
    assert result.pipeline.record["noise"]["backed_off"] == pytest.approx(1 / 3, rel=0.2)
    np.testing.assert_array_equal(lrframe.denoise(NOISY, pipeline=result.pipeline).data, result.data)


def test_a_level_that_was_asked_for_stands():
    result = lrframe.denoise(NOISY, sigma_factor=3)
    assert result.noise.typical_sigma == pytest.approx(24, rel=0.05)
    assert lrframe.assess(result).name == TOO_MUCH


def test_saturation_is_not_taken_for_tissue_without_noise():
    result = lrframe.denoise(np.minimum(NOISY, np.quantile(NOISY, 0.9)))
    assert "backed_off" not in result.pipeline.record["noise"]


def test_a_lower_strength_does_not_change_the_verdict():
    full, half = (dataclasses.astuple(lrframe.assess(lrframe.denoise(NOISY, strength=s))) for s in (1, 0.5))
    assert half[0] == full[0] == GOOD
    assert half[2:] == pytest.approx(full[2:], rel=0.02)


def test_the_command_always_says_how_it_went(command):
    np.save("scan.npy", NOISY)
    assert "Good. Fine variation in uniform" in command("denoise", "scan.npy", "a.npy").stderr
    assert "--sigma-factor" in command("denoise", "scan.npy", "b.npy", "--sigma-factor", 0.3, "--quiet").stderr


def test_the_bubbles_of_a_gel_phantom_are_noticed_in_the_residual():
    repeats = lrframe.load(data_file("dicom/mr_siemens_mosaic/in"))
    first, second = (repeats.data[..., index].astype(float) for index in range(2))
    image, inside = lrframe.Image(first, repeats.affine, modality="MR"), first > first.mean()
    # The bubbles' own grain is five times the noise.
    assert lrframe.assess(lrframe.denoise(image, sigma=5 * (first - second)[inside].std() / 2**0.5)).name == TOO_MUCH
    assert (lrframe.denoise(image).data - second)[inside].std() < 1.1 * (first - second)[inside].std()


def test_the_floor_of_many_coils_is_not_taken_for_dark_specks():
    first = lrframe.load(data_file("repeats/epi_3t_sms1.nii.gz")).data[..., 0]
    result = lrframe.denoise(first, noise="noncentral-chi", coils=15)
    assert "backed_off" not in result.pipeline.record["noise"]
