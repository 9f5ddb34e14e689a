"""Where the network's blocks lie in a volume: in layers, evenly over the usable voxels, and alike from either end."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lrframe.noise import Map, smooth_map
from lrframe.plugin import Array, Indices, Mask, Shape
from lrframe_plugins.noise.features import DEPTH, SIDE
from lrframe_plugins.noise.patches import box_around

# In a picture, and in a volume.
_VOXELS_PER_BLOCK = 100, 500
_MOST_PER_LAYER, _FEWEST_LAYERS, _MOST_OVERLAP = 8000, 4, 3


@dataclass(frozen=True)
class Lattice:
    """Its axes are layers, rows and columns."""

    image_shape: Shape
    order: tuple[int, ...]
    """The image's axis for each of its own. An image with fewer than three has more of length 1 after them."""
    depth: int
    starts: list[Indices]

    @classmethod
    def over(cls, usable: Mask, voxel_size: tuple[float, ...], fewest: float) -> Self | None:
        """Lay about `fewest` blocks over one volume's usable voxels, or more if it is large. None if no block fits."""
        solid = usable.reshape(usable.shape + (1,) * (3 - usable.ndim))
        box = box_around(solid)
        lengths = [span.stop - span.start for span in box]
        order = _slices_first(lengths, (*voxel_size, 1.0, 1.0, 1.0)[:3])
        slices, rows, columns = (lengths[axis] for axis in order)
        if min(rows, columns) < SIDE:
            return None
        depth = DEPTH if slices >= DEPTH else 1
        wanted = max(fewest, slices * rows * columns / _VOXELS_PER_BLOCK[slices > 1])
        abreast = rows * columns / SIDE**2
        layers = min(max(wanted / abreast, _FEWEST_LAYERS), math.ceil(slices / depth))
        # A small volume has its blocks overlap, so that the answer does not hang on where they fall.
        layers = max(layers, min(wanted / abreast / 4, (slices - depth) / max(depth / 2, 1) + 1))
        density = min(math.sqrt(min(wanted / layers, _MOST_PER_LAYER) / abreast), _MOST_OVERLAP)
        counts = [layers, *(max((length - SIDE) / SIDE * density, length > SIDE) + 1 for length in (rows, columns))]
        starts = [
            box[axis].start + _spread(lengths[axis] - side, round(count))
            for axis, side, count in zip(order, (depth, SIDE, SIDE), counts, strict=True)
        ]
        return cls(usable.shape, order, depth, starts)

    @property
    def shape(self) -> Shape:
        return tuple(len(starts) for starts in self.starts)

    @property
    def area(self) -> int:
        """Of a layer, in pixels."""
        return math.prod(int(np.ptp(starts)) + SIDE for starts in self.starts[1:])

    @property
    def strides(self) -> list[float]:
        """From each block to the next, in blocks."""
        return [
            float(np.diff(starts).mean()) / side if len(starts) > 1 else 1.0
            for starts, side in zip(self.starts, self._block, strict=True)
        ]

    @property
    def _block(self) -> Shape:
        return self.depth, SIDE, SIDE

    def cut(self, volume: Array, layers: slice = slice(None)) -> Array:
        """Return (layers, rows, columns, depth, SIDE, SIDE)."""
        solid = volume.reshape(volume.shape + (1,) * (3 - volume.ndim)).transpose(self.order)
        return sliding_window_view(solid, self._block)[np.ix_(self.starts[0][layers], *self.starts[1:])]

    def in_image_axes(self, values: Array) -> Array:
        arranged = values.transpose(np.argsort(self.order))
        return arranged.reshape(arranged.shape[: len(self.image_shape)])

    def to_map(self, values: Array) -> Map:
        """Interpolate a value for each block to every voxel."""
        weights = []
        for length, own in zip(self.image_shape, np.argsort(self.order), strict=False):
            knots = np.arange(self.shape[own])
            places = np.interp(np.arange(length), self.starts[own] + (self._block[own] - 1) / 2, knots)
            weights.append(np.maximum(1 - np.abs(knots[:, None] - places), 0))
        return smooth_map(self.in_image_axes(values), weights)


def _slices_first(lengths: list[int], voxel_size: tuple[float, ...]) -> tuple[int, ...]:
    """Take as a slice's axes the two that are long enough, and most alike in voxel size and then in length."""

    def unlikeness(order: tuple[int, ...]) -> tuple[float, ...]:
        _, down, across = order
        shorter = min(lengths[down], lengths[across])
        return -min(shorter, 2 * SIDE), round(abs(math.log(voxel_size[down] / voxel_size[across])), 2), -shorter

    return min([(2, 0, 1), (1, 0, 2), (0, 1, 2)], key=unlikeness)


def _spread(room: int, count: int) -> Indices:
    """Return about `count` places from 0 to `room` that are their own mirror image."""
    half = np.rint(np.linspace(0, room, count)[: (count + 1) // 2]).astype(int)
    return np.unique([half, room - half])
