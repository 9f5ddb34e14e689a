"""Measure white noise where the image has the least detail."""

import math

import numpy as np

from lrframe.noise import Noise, rician
from lrframe.plugin import Array, NoiseEstimator, Observation, parameter
from lrframe_plugins.noise.blocks import Blocks, sample_blocks

_FEWEST_BLOCKS = 8
_LEAST_FLAT_SHARE = 0.1
_ROUNDS = 6
# Noise this far under the values is their rounding to float32.
_ROUNDING = 1e-6
_DARK = 3.0


class FlatPatches(NoiseEstimator):
    """Sigma from the finest detail of the flattest bright patches; Rician if dark ones show its floor."""

    name = "flat-patches"

    samples: int = parameter(20_000, "Patches to look at.", ge=100, le=1_000_000)

    def estimate(self, observation: Observation) -> Noise:
        volumes, model, sigma = observation.volumes, observation.model, observation.sigma
        if model is None and np.any((volumes < 0) & observation.usable):
            model = "gaussian"
        if model is not None and sigma is not None:
            return Noise(model, sigma)
        if sigma is not None:
            with np.errstate(all="ignore"):
                scaled = volumes / sigma
            blocks = sample_blocks(scaled, observation.usable & np.isfinite(scaled), self.samples)
            return Noise("rician" if _has_rician_floor(blocks, 1.0) else "gaussian", sigma)
        blocks = sample_blocks(volumes, observation.usable, self.samples)
        if len(blocks.values) < _FEWEST_BLOCKS:
            return Noise(model or "gaussian", 0.0)
        if model != "gaussian":
            level = _level(blocks, is_rician=True)
            if model == "rician" or _has_rician_floor(blocks, level):
                return Noise("rician", level)
        return Noise("gaussian", _level(blocks, is_rician=False))


def _level(blocks: Blocks, *, is_rician: bool) -> float:
    """Choose blocks by their coarse detail and measure their fine detail, so that the choice biases nothing."""
    # Scanners often suppress the noise in air, and it is the tissue that matters.
    bright = blocks.means >= min(blocks.means.mean(), np.quantile(blocks.means, 0.9))
    coarse, fine = (energy[bright] for energy in blocks.energies())
    means, detail, energy = blocks.means[bright], coarse.mean(axis=1), fine.mean(axis=1)
    flat_limit = 1 + 2 * math.sqrt(2 / coarse.shape[1])
    least_flat = np.quantile(detail, max(_LEAST_FLAT_SHARE, min(1, 50 / len(detail))))
    # The median of a mean of squared normals, after Wilson and Hilferty.
    median_share = (1 - 2 / (9 * fine.shape[1])) ** 3
    variance = np.median(energy) / median_share
    for _ in range(_ROUNDS):
        if variance <= (_ROUNDING * np.median(np.abs(means))) ** 2:
            return 0.0
        flat = detail <= max(flat_limit * variance, least_flat)
        shares = rician.variance_at(means[flat] / math.sqrt(variance)) if is_rician else 1.0
        variance = np.median(energy[flat] / shares) / median_share
    return math.sqrt(variance)


def _has_rician_floor(blocks: Blocks, sigma: float) -> bool:
    """Tell whether dark blocks look like magnitudes: near the Rician floor but not under it, and seldom zero.

    Without dark blocks the two models hardly differ, and the Gaussian one changes no mean.
    """
    dark = blocks.values[blocks.means < _DARK * sigma] / (sigma or 1)
    if len(dark) < _FEWEST_BLOCKS:
        return False
    means: Array = dark.mean(axis=1)
    under_floor = means < rician.FLOOR * (1 - 0.1) - 2 * 0.655 / math.sqrt(dark.shape[1])
    # Gaussian noise would take this share of the voxels below zero (a logistic stands in for the normal).
    expected_zeros = np.mean(1 / (1 + np.exp(1.7 * means)))
    return bool(under_floor.mean() < 0.1 and np.mean(dark <= 0) < 0.5 * expected_zeros)
