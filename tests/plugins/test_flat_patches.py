"""The classical estimator, which reads white noise only."""

import numpy as np
import pytest

import lrframe
from lrframe import phantoms
from lrframe.plugin import Observation
from lrframe.validation import scanners
from lrframe_plugins.noise import FlatPatches
from tests.support import SIGMA, blocks, rms


def estimate(image, **given):
    return FlatPatches().estimate(Observation(image[None], np.ones((1, *image.shape), bool), **given))


@pytest.mark.parametrize(("model", "modality"), [("gaussian", None), ("gaussian", "CT"), ("rician", "MR")])
@pytest.mark.parametrize("sigma", [3, 10, 25])
@pytest.mark.parametrize("shape", [(64, 72, 56), (256, 256)])
def test_level_and_stated_model(shape, sigma, model, modality):
    found = estimate(phantoms.with_noise(phantoms.head(shape), sigma, model), modality=modality)
    assert (found.model, found.sigma) == (model, pytest.approx(sigma, rel=0.05))


def test_counts_are_measured_after_their_square_root():
    found = estimate(scanners.emission(phantoms.head((200, 200)), 0.25).noisy, modality="NM")
    assert (found.model, found.sigma) == ("poisson", pytest.approx(2, rel=0.07))


def test_a_pipeline_can_name_it():
    clean, noisy = blocks()
    result = lrframe.denoise(noisy, overrides={"noise.estimator": "flat-patches"})
    assert result.noise.sigma == pytest.approx(SIGMA, rel=0.05)
    assert rms(result.data - clean) < 0.3 * SIGMA
