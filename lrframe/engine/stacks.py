"""Lay a tile out so that small patches are a few long runs, and not many short rows.

Each voxel is followed by those that lie behind it along the first axis, as deep as a patch is. A patch of 4 x 4 x 4 is
then four runs of 16 values, and one of 8 x 8 a single run.
"""

import functools
import math

import numpy as np

from lrframe._core.arrays import Floats, Indices, Shape
from lrframe._core.threads import cleared
from lrframe.linalg import LANES, kernel, runs_of
from lrframe.plugin import box_offsets


class Stacking:
    """The layout for one shape of patch. Tiles and patches have a voxel's volumes along their rows."""

    def __init__(self, taper: Floats, channels: int) -> None:
        patch = taper.shape
        self.planes = patch[0] if channels == 1 and max(patch[0], patch[-1]) < LANES else 1
        self.depth = self.planes * channels
        self.taper = (np.moveaxis(taper, 0, -1) if self.planes > 1 else taper).ravel()
        self._patch = (patch[0] // self.planes, *patch[1:-1], patch[-1] * self.planes)

    def runs(self, shape: Shape) -> Indices:
        return _runs(self._patch, (self._patch[0], *shape[1:-1], shape[-1] * self.planes))

    def stacked(self, tile: Floats) -> Floats:
        if self.planes == 1:
            return tile.ravel()
        stacks = np.empty(math.prod(tile.shape[1:]) * (len(tile) - self.planes + 1) * self.planes, np.float32)
        _stack(tile.ravel(), tile[0].size, (0,) * self.planes, stacks)
        return stacks

    def summed(self, stacks: Floats, shape: Shape) -> Floats:
        """Return the tile that holds the sum of each voxel's copies."""
        if self.planes == 1:
            return stacks.reshape(shape)
        tile = cleared(shape)
        _add_up(stacks, tile[0].size, (0,) * self.planes, tile.ravel())
        return tile


@functools.lru_cache(maxsize=256)
def _runs(patch: Shape, shape: Shape) -> Indices:
    return runs_of(box_offsets(patch, shape))


@kernel
def _stack(tile: Floats, plane: int, planes: Shape, stacks: Floats) -> None:
    """The length of `planes` is known to the compiler, which can then move whole vectors."""
    depth = len(planes)
    for voxel in range(len(stacks) // depth):
        for behind in range(depth):
            stacks[np.uintp(voxel * depth + behind)] = tile[np.uintp(voxel + behind * plane)]


@kernel
def _add_up(stacks: Floats, plane: int, planes: Shape, tile: Floats) -> None:
    depth = len(planes)
    for start in range(0, len(stacks) // depth, plane):
        for behind in range(depth):
            for voxel in range(plane):
                tile[np.uintp(start + behind * plane + voxel)] += stacks[np.uintp((start + voxel) * depth + behind)]
