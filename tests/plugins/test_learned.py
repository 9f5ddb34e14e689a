"""The default estimator on white noise."""

import numpy as np
import pytest

import lrframe
from lrframe import phantoms
from lrframe.plugin import Observation
from lrframe_plugins.noise import Learned
from tests.support import SIGMA, blocks, data_file


def estimate(image, usable=None, **given):
    usable = np.ones(image.shape, bool) if usable is None else usable
    return Learned().estimate(Observation(image[None], usable[None], **given))


@pytest.mark.parametrize("model", ["gaussian", "rician"])
@pytest.mark.parametrize("sigma", [3, 10, 25])
@pytest.mark.parametrize("shape", [(64, 72, 56), (256, 256)])
def test_level_and_model(shape, sigma, model):
    noisy = phantoms.with_noise(phantoms.head(shape), sigma, model)
    found = estimate(noisy)
    assert found.model == estimate(noisy, sigma=sigma).model == model
    assert found.sigma == pytest.approx(sigma, rel=0.05)


@pytest.mark.parametrize("model", ["gaussian", "rician"])
@pytest.mark.parametrize("percent", [1, 3, 9])
def test_brainweb_with_and_without_its_background(percent, model):
    clean = lrframe.load(data_file("reference/brainweb_t1.nii.gz")).data[:, :, 60:100]
    noisy = phantoms.with_noise(clean, 2.55 * percent, model)
    assert estimate(noisy).model == model
    for usable in (None, clean > 10):
        assert estimate(noisy, usable).sigma == pytest.approx(2.55 * percent, rel=0.05)


def test_other_non_negative_images_are_not_taken_for_rician():
    clean = phantoms.head((200, 200))
    clipped = np.rint(phantoms.with_noise(clean, 15).clip(0))
    counts = np.random.default_rng(0).poisson(clean + 0.5).astype(np.float32)
    raised = phantoms.with_noise(clean + 100, 10)
    assert [estimate(image).model for image in (clipped, counts, raised)] == ["gaussian", "poisson", "gaussian"]


@pytest.mark.parametrize("shape", [(6, 40, 40), (5, 128, 128)])
def test_steps_between_slices_are_not_taken_for_correlated_noise(shape):
    found = lrframe.estimate_noise(blocks(shape)[1])
    assert found.spectrum is None and found.sigma == pytest.approx(SIGMA, rel=0.1)


def test_a_little_background_is_enough_to_show_a_rician_floor():
    clean = lrframe.load(data_file("reference/brainweb_t1.nii.gz")).data[:90, 60:160, 60:120]
    assert estimate(phantoms.with_noise(clean, 23, "rician")).model == "rician"
