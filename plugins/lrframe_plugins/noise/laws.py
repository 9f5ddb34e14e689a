"""How the noise's variance follows the signal, and how well the blocks fit each such law."""

import math
from dataclasses import dataclass

import numpy as np

from lrframe.noise import chi_variance
from lrframe.plugin import Array
from lrframe_plugins.noise.level import Smoother


@dataclass(frozen=True)
class Law:
    model: str
    coils: int = 1
    offset: float = 0.0
    is_floored: bool = False
    """Whether values cannot go below zero, which narrows the noise near it much as in a magnitude."""
    floor_sigma: float | None = None
    """The level that the mean of the background gives, far more exactly than any variance."""

    @property
    def is_magnitude(self) -> bool:
        return self.is_floored or self.model in ("rician", "noncentral-chi")

    def shares(self, means: Array, sigma: Array | float) -> Array:
        """Return the variance over sigma squared, given each block's mean in each of some volumes."""
        if self.is_magnitude:
            return chi_variance(means / np.reshape(sigma, (-1, 1)), self.coils).mean(axis=1)
        signal = np.maximum(means + self.offset, 1e-3 * np.abs(means).mean())
        if self.model in ("poisson", "poisson-gaussian"):
            return signal.mean(axis=1)
        return np.square(signal).mean(axis=1) if self.model == "speckle" else np.ones(len(means))


@dataclass(frozen=True)
class Evidence:
    """What is known of each block before the distribution is."""

    means: Array
    """(blocks, volumes)."""
    variances: Array
    """The noise's, in the image's units."""
    weights: Array
    smoother: Smoother
    raw: Array
    """(blocks, voxels) of the image itself, for any blocks."""
    is_negative: bool
    chance: float
    """The variance that chance alone gives the logarithm of a block's variance."""
    mean_variance: float
    """The variance of a block's mean, over what white noise would give."""

    def sigmas(self, law: Law) -> Array:
        """Return the level that each block would have under a law."""
        if not law.is_magnitude:
            return np.sqrt(self.variances / law.shares(self.means, 1.0))
        # Near the floor the mean says little of the level, so start from the level of the brighter half.
        brightness = self.means.mean(axis=1)
        weights = self.weights * (brightness >= np.median(brightness))
        local = law.floor_sigma or np.exp(np.average(np.log(self.variances), weights=weights) / 2)
        for _ in range(3):
            sigmas = np.sqrt(self.variances / law.shares(self.means, local))
            local = np.exp(self.smoother.at_blocks(np.log(sigmas)))
        return sigmas

    def misfit(self, law: Law) -> float:
        return self.smoother.roughness(2 * np.log(self.sigmas(law)))

    def unevenness(self, law: Law) -> float:
        """Return the relative spread of the level map that a law would need."""
        smooth = self.smoother.at_blocks(np.log(self.sigmas(law)))
        return math.sqrt(np.cov(smooth, aweights=self.weights, ddof=0))
