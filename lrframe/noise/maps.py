"""Maps that are smooth, and too large to spell out."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from lrframe._core.arrays import Array, Shape

_LARGEST_SPELT_OUT = 2**23


@dataclass(frozen=True, eq=False)
class SmoothMap:
    """Values on a coarse grid that stand for a large array. Index it with slices, or pass it to `numpy.asarray`."""

    knots: Array
    weights: list[Array]
    """For each axis, (knots, voxels): the share of each knot in each voxel."""

    @property
    def shape(self) -> Shape:
        return tuple(weights.shape[1] for weights in self.weights)

    @property
    def ndim(self) -> int:
        return self.knots.ndim

    def __getitem__(self, window: tuple[slice, ...]) -> Array:
        values = self.knots
        for weights, span in zip(self.weights, window, strict=True):
            values = np.tensordot(values, weights[:, span], (0, 0))
        return values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[(slice(None),) * self.ndim], dtype)

    def __truediv__(self, divisor: float) -> SmoothMap:
        return dataclasses.replace(self, knots=self.knots / np.float32(divisor))

    def transpose(self, order: list[int]) -> SmoothMap:
        return SmoothMap(self.knots.transpose(order), [self.weights[axis] for axis in order])

    def min(self) -> float:
        return float(self.knots.min())

    def max(self) -> float:
        return float(self.knots.max())


type Map = Array | SmoothMap


def values_at(values: Map, places: tuple[Array, ...]) -> Array:
    """Return a map's values at some voxels, or for a coarse one near them."""
    if isinstance(values, SmoothMap):
        return values.knots[
            tuple(weights.argmax(axis=0)[along] for weights, along in zip(values.weights, places, strict=True))
        ]
    return values[places] if values.ndim else values


def smooth_map(knots: Array, weights: list[Array]) -> Map:
    """Interpolate values from a coarse grid: as an array, unless that would be a large volume."""
    smooth = SmoothMap(knots.astype(np.float32), [part.astype(np.float32) for part in weights])
    return smooth if np.prod(smooth.shape) > _LARGEST_SPELT_OUT and min(smooth.shape) > 1 else np.asarray(smooth)
