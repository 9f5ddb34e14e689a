"""Solvers that are a rule for singular values and nothing more."""

import math

import numpy as np

from lrframe.plugin import Array, SpectralSolver, Spectrum, parameter


class Svd(SpectralSolver):
    """Truncated SVD: keep the components that stand above the noise, whole."""

    name = "svd"

    strength: float = parameter(1.0, "Factor on the noise variance.", gt=0, le=100, search=(0.7, 1.5))

    def gain(self, spectrum: Spectrum) -> Array:
        return spectrum.eigenvalues > self.strength * spectrum.noise_edge


class OptimalShrinkage(SpectralSolver):
    """The shrinker with the least squared error for large matrices (Gavish and Donoho, 2017)."""

    name = "optimal-shrinkage"

    strength: float = parameter(1.0, "Factor on the noise variance.", gt=0, le=100, search=(0.7, 1.5))

    def gain(self, spectrum: Spectrum) -> Array:
        short, long = spectrum.sides
        values = spectrum.eigenvalues / self.strength
        inverse = 1 / np.maximum(values, spectrum.noise_edge)
        squared = (1 - (short + long) * inverse) ** 2 - 4 * short * long * inverse**2
        return np.sqrt(np.maximum(squared, 0)) * (values > spectrum.noise_edge)


class Wnnm(SpectralSolver):
    """Weighted nuclear norm minimisation, in closed form (Gu et al., 2017)."""

    name = "wnnm"

    weight: float = parameter(2 * math.sqrt(2), "The constant c.", gt=0, le=1000, search=(2, 12))

    def gain(self, spectrum: Spectrum) -> Array:
        cut_off = 4 * self.weight * math.sqrt(spectrum.patches)
        shrunk = (1 + np.sqrt(1 - cut_off / np.maximum(spectrum.eigenvalues, cut_off))) / 2
        return shrunk * (spectrum.eigenvalues > cut_off)
