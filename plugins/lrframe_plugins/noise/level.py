"""Each block's noise energy, and the smooth map that it follows."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from lrframe.noise import Map, smooth_map
from lrframe.plugin import Array, Indices
from lrframe_plugins.noise.blocks import Blocks

_FINE_SHARE = 0.4
_LIVE_SHARE = 0.05
_WIDTH_IN_VOXELS = {1: 60.0, 2: 18.0, 3: 5.5}
_WIDTH_SHARE = 1 / 20
_WIDER, _WIDER_WEIGHT = 3.0, 0.01
_EVEN_RATIO = 1.3
_BEYOND = math.log(1.4)


@dataclass(frozen=True)
class Energies:
    """Mean squared coefficients over the noise's spectrum, in units of `Blocks.scale` squared."""

    coarse: Array
    fine: Array
    coarse_count: int
    fine_coefficients: Indices
    peakedness: Array
    """The fine coefficients' kurtosis over a Gaussian's. Stripes and edges raise it."""

    @classmethod
    def of(cls, blocks: Blocks, spectrum: Array) -> "Energies":
        variances = spectrum.ravel()
        # Where the scanner left no noise there is only rounding.
        live = blocks.by_frequency[variances[blocks.by_frequency] >= _LIVE_SHARE * np.mean(variances[1:])]
        live = live if len(live) > 1 else blocks.by_frequency
        coarse, fine = np.split(live, [max(1, int(len(live) * (1 - _FINE_SHARE)))])
        weights = np.zeros((len(variances), 2), np.float32)
        for column, chosen in enumerate((coarse, fine)):
            weights[chosen, column] = 1 / (len(chosen) * variances[chosen])
        energies = np.maximum((blocks.squares @ weights).astype(float), 1e-20)
        shares = blocks.squares[:, fine] * weights[fine, 1] / energies[:, 1:].astype(np.float32)
        return cls(energies[:, 0], energies[:, 1], len(coarse), fine, np.vecdot(shares, shares) * (len(fine) + 2) / 3)

    @functools.cached_property
    def flatness(self) -> Array:
        """Near 1 for a block of pure noise, and falling as anatomy tilts its energy to coarse or fine."""
        ratio = self.fine / self.coarse
        return np.minimum(1.4 * np.minimum(ratio, 1 / ratio), 1) ** 3 / np.maximum(self.peakedness / 1.2, 1) ** 4


class Smoother:
    """Weighted local means of a value that each block has."""

    def __init__(self, blocks: Blocks, weights: Array) -> None:
        self._blocks, self._weights, lattice = blocks, weights, blocks.lattice
        spanned = max(
            1, sum(length >= 3 * side > 3 for length, side in zip(lattice.image_shape, lattice.block, strict=True))
        )
        width = max(_WIDTH_IN_VOXELS[spanned], 1.1 * min(lattice.stride), _WIDTH_SHARE * max(lattice.image_shape))
        gaps = [np.subtract.outer(*[lattice.centres(axis)] * 2) for axis in range(len(lattice.block))]
        # The wider bell fills in where few blocks are flat.
        self._bells = [[np.exp(-0.5 * (gap / (factor * width)) ** 2) for gap in gaps] for factor in (1, _WIDER)]
        self._totals = self._blur(weights) + 1e-12

    def reweighted(self, weights: Array) -> "Smoother":
        return Smoother(self._blocks, weights)

    def on_lattice(self, values: Array) -> Array:
        mean = np.average(values, weights=self._weights)
        return mean + self._blur(self._weights * (values - mean)) / self._totals

    def at_blocks(self, values: Array) -> Array:
        return self.on_lattice(values).ravel()[self._blocks.cell]

    def roughness(self, values: Array) -> float:
        """Return how far the values stray from their local mean."""
        return float(np.average(np.minimum((values - self.at_blocks(values)) ** 2, 4), weights=self._weights))

    def level_map(self, log_sigmas: Array, chance: float) -> Array:
        """Return the smooth level on the lattice, or a constant unless it varies by more than texture would make it.

        Anatomy only ever adds energy, so blocks well above the map count for less. `chance` is their scatter.
        """
        smoother = self
        for _ in range(2):
            excess = np.maximum((log_sigmas - smoother.at_blocks(log_sigmas)) / chance - 1.5, 0)
            smoother = self.reweighted(self._weights / (1 + excess**2))
        smooth = smoother.on_lattice(log_sigmas)
        at_blocks = smooth.ravel()[self._blocks.cell]
        low, high = np.quantile(at_blocks, [0.04, 0.96], weights=smoother._weights, method="inverted_cdf")
        if high - low < math.log(_EVEN_RATIO):
            return np.full_like(smooth, np.average(log_sigmas, weights=smoother._weights))
        # Smoothing the residual too undoes most of the flattening of peaks and borders.
        return np.clip(smooth + smoother.on_lattice(log_sigmas - at_blocks), low - _BEYOND, high + _BEYOND)

    def _blur(self, values: Array) -> Array:
        shape = self._blocks.lattice.shape
        sums = np.bincount(self._blocks.cell, values, math.prod(shape)).reshape(shape)
        narrow, wide = (_along_each_axis(sums, bells) for bells in self._bells)
        return narrow + _WIDER_WEIGHT / _WIDER ** (len(shape) - 1) * wide


def to_image(blocks: Blocks, on_lattice: Array) -> Map:
    """Interpolate lattice values to every voxel."""
    lattice, weights = blocks.lattice, []
    for axis, length in enumerate(lattice.image_shape):
        centres = lattice.centres(axis)
        places = np.interp(np.arange(length), centres, np.arange(len(centres)))
        weights.append(np.maximum(1 - np.abs(np.arange(len(centres))[:, None] - places), 0).astype(np.float32))
    return smooth_map(on_lattice, weights)


def _along_each_axis(values: Array, matrices: list[Array]) -> Array:
    for matrix in matrices:
        values = np.tensordot(values, matrix, (0, 0))
    return values
