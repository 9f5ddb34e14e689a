"""Tell the body from the air around it, roughly, in patches from all over an image."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lrframe._core.arrays import Array, Mask, Shape

_SHARE_OF_RANGE = 0.12


@dataclass(frozen=True)
class Patches:
    shape: Shape
    corners: Array
    """(series axes and then spatial axes, patches)."""

    @classmethod
    def scattered(cls, series_shape: Shape, spatial_shape: Shape, shape: Shape, count: int) -> Self:
        """Steps of irrational length (a Kronecker sequence) leave fewer gaps and clumps than random places do."""
        rooms, root = np.c_[[*series_shape, *(np.subtract(spatial_shape, shape) + 1)]], 2.0
        for _ in range(30):
            root = (1 + root) ** (1 / (len(rooms) + 1))
        steps = root ** -np.arange(1.0, len(rooms) + 1)
        return cls(shape, (np.outer(steps, np.arange(1, count + 1)) % 1 * rooms).astype(int))

    @property
    def centres(self) -> tuple[Array, ...]:
        return tuple(
            along + side // 2 for along, side in zip(self.corners[-len(self.shape) :], self.shape, strict=True)
        )

    def of(self, values: Array) -> Array:
        """Return (patches, voxels) from an array whose spatial axes are last."""
        windows = sliding_window_view(values, (1,) * (values.ndim - len(self.shape)) + self.shape)
        return windows[tuple(self.corners)].reshape(-1, math.prod(self.shape))

    def only(self, kept: Mask) -> Self:
        return replace(self, corners=self.corners[:, kept])


def body_threshold(means: Array) -> float:
    """Return the level that the local means in the body pass, and those in air do not.

    An image whose darkest part is far from both zero and CT's air has no air, and is all body.
    """
    low, high = np.quantile(means, [0.02, 0.98]) if len(means) else (0, 0)
    has_air = low < 0.35 * high
    return float(low + _SHARE_OF_RANGE * (high - low)) if has_air and high > low else -np.inf
