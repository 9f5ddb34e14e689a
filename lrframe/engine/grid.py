"""An image's voxel grid: the order in which the engine takes its axes, and boxes that suit it."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lrframe._core.arrays import Array, Shape
from lrframe._core.chunks import Window

# Boxes go only part of the way to being cubes in millimetres: thick slices are smoother than their spacing says.
_ANISOTROPY = 0.6


@dataclass(frozen=True)
class Grid:
    """The spatial shape and voxel size of an image."""

    shape: Shape
    voxel_size: tuple[float, ...]

    @functools.cached_property
    def axes(self) -> Shape:
        """The axes that the engine works on, in its order.

        A single slice is 2-D. The finest, longest axis goes last, where the kernels read whole rows.
        """
        finest = min(self.voxel_size)
        ordered = sorted(
            range(len(self.shape)),
            key=lambda axis: (self.shape[axis] > 1, -round(self.voxel_size[axis] / finest), min(self.shape[axis], 32)),
        )
        return tuple(ordered[-max(2, sum(length > 1 for length in self.shape)) :])

    @property
    def dimensions(self) -> int:
        return len(self.axes)

    @functools.cached_property
    def blur_shape(self) -> Array:
        """The relative width of a blur along each of the engine's axes: narrower across thick slices."""
        sizes = np.array([self.voxel_size[axis] for axis in self.axes])
        return np.sqrt(sizes.min() / sizes)

    def arrange(self, per_axis: Sequence[int]) -> Shape:
        """Put one value for each image axis in the engine's order."""
        return tuple(per_axis[axis] for axis in self.axes)

    def view(self, volume: Any) -> Any:
        """View an array whose last axes are this grid's with the engine's axes instead."""
        lead = volume.ndim - len(self.shape)
        single = tuple(axis for axis in range(len(self.shape)) if axis not in self.axes)
        order = [*(lead + axis for axis in single), *range(lead), *(lead + axis for axis in self.axes)]
        return volume.transpose(order)[(0,) * len(single)] if single else volume.transpose(order)

    def empty(self, count: int, dtype: type) -> Array:
        """Allocate `count` volumes on this grid whose `view` is contiguous."""
        order = [*(axis for axis in range(len(self.shape)) if axis not in self.axes), *self.axes]
        volumes: Array = np.empty((count, *(self.shape[axis] for axis in order)), dtype)
        return volumes.transpose(0, *(1 + np.argsort(order)))

    def unarrange(self, window: Window) -> Window:
        """Turn a window on the `view` of some volumes into one on the volumes themselves."""
        spans = dict(zip(self.axes, window[1:], strict=True))
        return window[0], *(spans.get(axis, slice(0, 1)) for axis in range(len(self.shape)))

    def box(self, side: int, limits: Sequence[int], *, growth: int = 1) -> list[int]:
        """Shape a box with about as many voxels as a cube of `side`, to the voxel size and within `limits`.

        Sides start at 1 and go up by `growth`.
        """
        sides, target = [1] * len(self.shape), side**self.dimensions
        while open_axes := [axis for axis in reversed(self.axes) if sides[axis] < limits[axis]]:
            axis = min(open_axes, key=lambda axis: (sides[axis] + growth / 2) * self.voxel_size[axis] ** _ANISOTROPY)
            size = math.prod(sides)
            if size * (size // sides[axis] * (sides[axis] + growth)) > target**2:
                break
            sides[axis] += growth
        return sides
