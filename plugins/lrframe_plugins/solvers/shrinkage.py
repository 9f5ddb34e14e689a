"""Solvers that shrink singular values by a rule."""

import math

import numpy as np

from lrframe.linalg import Truncation
from lrframe.plugin import Array, SpectralSolver, Spectrum, parameter
from lrframe_plugins.solvers.common import noise_edge, strength
from lrframe_plugins.solvers.leading import LeadingSolver

_ROUNDS = 4
_TINY = 1e-6


class OptimalShrinkage(LeadingSolver):
    """The shrinker with the least squared error for large matrices (Gavish and Donoho, 2017)."""

    name = "optimal-shrinkage"
    title = "optimal shrinkage of singular values"
    citations = (
        "Gavish and Donoho (2017). Optimal shrinkage of singular values. IEEE Trans Inf Theory 63:2137-2152. "
        "doi:10.1109/TIT.2017.2653801",
    )

    strength: float = strength()

    def gain(self, spectrum: Spectrum) -> Array:
        return optimal_gain(spectrum.eigenvalues / self.strength, *spectrum.sides)

    def truncation(self, noise: Spectrum, patience: int) -> Truncation:
        # The square of the gain is zero at both edges of the noise's spectrum.
        short, long = noise.sides
        lower_edge = (math.sqrt(long) - math.sqrt(short)) ** 2
        return Truncation(self.strength * noise.noise_edge, patience, 1, lower_edge / noise.noise_edge)


class Nnm(SpectralSolver):
    """Nuclear norm minimisation: take the same amount off every singular value."""

    name = "nnm"
    title = "nuclear norm minimisation"
    citations = (
        "Cai et al. (2010). A singular value thresholding algorithm for matrix completion. SIAM J Optim "
        "20:1956-1982. doi:10.1137/080738970",
    )

    strength: float = strength(0.6)

    def gain(self, spectrum: Spectrum) -> Array:
        return soft_gain(spectrum.eigenvalues, self.strength * spectrum.noise_edge)


class Wnnm(SpectralSolver):
    """Weighted nuclear norm minimisation, in closed form (Gu et al., 2017)."""

    name = "wnnm"
    title = "weighted nuclear norm minimisation"
    citations = (
        "Gu et al. (2014). Weighted nuclear norm minimization with application to image denoising. Proc IEEE CVPR, "
        "2862-2869. doi:10.1109/CVPR.2014.366",
    )

    weight: float | None = parameter(
        None,
        "The constant c. The paper's 2.83 suits many iterations. Default: what puts the cut-off at the noise edge.",
        gt=0,
        le=1000,
        search=(2, 12),
    )

    def gain(self, spectrum: Spectrum) -> Array:
        # The shrunk value t solves t = s - c sqrt(n) / t, so t = (s + sqrt(s² - 4 c sqrt(n))) / 2 where that is real.
        cut_off = spectrum.noise_edge if self.weight is None else 4 * self.weight * math.sqrt(spectrum.patches)
        shrunk = (1 + np.sqrt(1 - cut_off / np.maximum(spectrum.eigenvalues, cut_off))) / 2
        return shrunk * (spectrum.eigenvalues > cut_off)


class SchattenP(SpectralSolver):
    """Weighted Schatten p-norm minimisation, by generalised soft thresholding (Xie et al., 2016).

    The paper's rule depends on the intensity scale. Here singular values are in units of sigma.
    """

    name = "schatten-p"
    title = "weighted Schatten p-norm minimisation"

    power: float = parameter(0.95, "The exponent p.", gt=0, le=1, search=(0.6, 1))
    weight: float = parameter(10.0, "The constant c. About 3.6 suits many iterations.", gt=0, search=(2, 12))

    def gain(self, spectrum: Spectrum) -> Array:
        p, values = self.power, np.sqrt(spectrum.eigenvalues)
        shrunk = np.sqrt(np.maximum(spectrum.eigenvalues - spectrum.patches, 0))
        # The rest would get an infinite weight.
        alive = shrunk > 0
        values, shrunk = values[alive].astype(float), shrunk[alive].astype(float)
        for _ in range(_ROUNDS):
            weights = self.weight * math.sqrt(spectrum.patches) / (shrunk ** (1 / p) + _TINY)
            # t minimises (t - s)² / 2 + w t^p. It is 0 under this threshold, and else solves t = s - w p t^(p - 1).
            turning = 2 * weights * (1 - p)
            kept = values > turning ** (1 / (2 - p)) + weights * p * turning ** ((p - 1) / (2 - p))
            alive[alive] = kept
            values, weights = values[kept], weights[kept]
            shrunk = values
            for _ in range(_ROUNDS):
                shrunk = values - weights * p * shrunk ** (p - 1)
        gains = np.zeros_like(spectrum.eigenvalues)
        gains[alive] = shrunk / values
        return gains


def optimal_gain(eigenvalues: Array, rows: Array | int, columns: Array | int) -> Array:
    """Gavish and Donoho's Frobenius shrinker, sqrt((y² - β - 1)² - 4β) / y, over y = s / sqrt(columns).

    β is rows / columns. It is 0 up to the noise edge, y = 1 + sqrt(β).
    """
    edge = noise_edge(rows, columns)
    inverse = 1 / np.maximum(eigenvalues, edge)
    squared = (1 - (rows + columns) * inverse) ** 2 - 4 * rows * columns * inverse**2
    return np.sqrt(np.maximum(squared, 0)) * (eigenvalues > edge)


def soft_gain(eigenvalues: Array, squared_threshold: float) -> Array:
    return 1 - np.sqrt(squared_threshold / np.maximum(eigenvalues, squared_threshold))
