"""Measure white noise where the image has the least detail."""

import math

import numpy as np

from lrframe.noise import Noise
from lrframe.plugin import Array, NoiseEstimator, Observation, parameter
from lrframe_plugins.noise.distribution import Distribution
from lrframe_plugins.noise.patches import coarse_and_fine, means_of, sample_patches

_FLAT, _LEAST_SHARE, _ROUNDS = 1.2, 0.02, 4


class FlatPatches(NoiseEstimator):
    """Finds one level of white noise, from the finest detail of the flattest patches.

    It finds no map and no correlation, so it reads most scanners' noise too low.
    """

    name = "flat-patches"

    samples: int = parameter(12_000, "Patches to look at, at most.", ge=100, le=1_000_000)

    def estimate(self, observation: Observation) -> Noise:
        patches = sample_patches(observation.volumes, observation.usable, self.samples)
        distribution = Distribution.stated(observation) or Distribution("gaussian")
        distribution = distribution.completed(observation, patches)
        sigma = white_level(distribution.stabilised(patches)) if observation.sigma is None else observation.sigma
        return Noise(distribution.model, sigma, observation.spectrum, distribution.coils, distribution.offset)


def white_level(patches: Array) -> float:
    """Choose patches by their coarse detail and measure their fine. In white noise the choice then biases nothing."""
    if not len(patches):
        return 0.0
    # Air is flat too, but scanners narrow its noise.
    brightness = means_of(patches)
    coarse, fine = coarse_and_fine(patches[brightness >= min(brightness.mean(), np.quantile(brightness, 0.9))])
    variance = fine.mean()
    for _ in range(_ROUNDS):
        variance = fine[coarse <= max(_FLAT * variance, np.quantile(coarse, _LEAST_SHARE))].mean()
    return math.sqrt(variance)
