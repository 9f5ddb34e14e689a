"""Small blocks on a regular grid over an image, split by spatial frequency."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lrframe.noise import cosine_matrix
from lrframe.plugin import Array, Indices, Mask, Shape

_BLOCK_VOXELS = {2: (64, 16, 8, 4), 3: (125, 64, 16, 8, 4)}
_MOSTLY_EQUAL = 0.6
_ENOUGH_BLOCKS = 100
_FEWEST_WANTED = 1500
_MOST_CELLS = 250_000


@dataclass(frozen=True)
class Lattice:
    """Where the blocks lie."""

    image_shape: Shape
    block: Shape
    stride: Shape

    @property
    def shape(self) -> Shape:
        return tuple(len(self.centres(axis)) for axis in range(len(self.block)))

    def centres(self, axis: int) -> Array:
        side = self.block[axis]
        return np.arange(0, self.image_shape[axis] - side + 1, self.stride[axis]) + (side - 1) / 2

    def view(self, volumes: Array) -> Array:
        """View (volumes, *image_shape) as (volumes, *shape, *block)."""
        windows = sliding_window_view(volumes, self.block, axis=tuple(range(1, volumes.ndim)))
        return windows[:, *(slice(None, None, step) for step in self.stride)]


@dataclass(frozen=True)
class Blocks:
    """Wholly usable blocks that are not constant."""

    lattice: Lattice
    volume: Indices
    cell: Indices
    """Each block's flat place in the lattice."""
    values: Array
    """(blocks, voxels)."""

    def __len__(self) -> int:
        return len(self.values)

    @functools.cached_property
    def means(self) -> Array:
        return self.values.mean(axis=1, dtype=float)

    @functools.cached_property
    def scale(self) -> float:
        """A unit for the coefficients that keeps their squares within float32."""
        return float(np.median(np.ptp(self.values[:: len(self) // 500 + 1], axis=1)))

    @functools.cached_property
    def coefficients(self) -> Array:
        """The cosine coefficients over `scale`, with 0 for the mean's. White noise gives them equal variance."""
        basis = functools.reduce(np.kron, map(cosine_matrix, self.lattice.block)).astype(np.float32)
        scaled = (self.values - self.means[:, None].astype(np.float32)) / np.float32(self.scale)
        return np.clip(scaled, -1e12, 1e12, out=scaled) @ basis.T

    @functools.cached_property
    def squares(self) -> Array:
        return np.square(self.coefficients)

    @functools.cached_property
    def by_frequency(self) -> Indices:
        """The coefficients but the mean's, from coarse to fine. Anatomy is mostly coarse."""
        frequencies = sum(np.ix_(*(np.arange(side) / side for side in self.lattice.block)))
        return np.argsort(np.ravel(frequencies), kind="stable")[1:]

    @property
    def is_piecewise_constant(self) -> bool:
        """Whether most neighbours are equal even in the blocks that vary, so that they hold edges and not noise."""
        values = self.values[:: len(self) // 500 + 1]
        return bool(np.median(np.mean(values[:, 1:] == values[:, :-1], axis=1)) > _MOSTLY_EQUAL)

    def means_of(self, volumes: Array) -> Array:
        """Return the mean of each of some other volumes over each block, as (blocks, volumes)."""
        block_axes = tuple(range(-len(self.lattice.block), 0))
        # Every other voxel is enough for a mean.
        sparse = self.lattice.view(volumes)[(slice(None),) * (1 + len(block_axes)) + (np.s_[::2],) * len(block_axes)]
        with np.errstate(invalid="ignore", over="ignore"):
            return sparse.mean(axis=block_axes).reshape(len(volumes), -1).T[self.cell].astype(float)

    def values_of(self, volumes: Array) -> Array:
        """Return the values of some other volumes at each block's place, taking the volumes in turn."""
        places = np.unravel_index(self.cell, self.lattice.shape)
        return self.lattice.view(volumes)[np.arange(len(self)) % len(volumes), *places].reshape(len(self), -1)


def sample_blocks(volumes: Array, usable: Mask, most: int, *, large: bool = False) -> Blocks:
    """Take up to about `most` blocks. They shrink until enough fit in the usable voxels."""
    usable_count, best = int(np.count_nonzero(usable)), None
    for block in _block_shapes(volumes.shape[1:], large):
        wanted = min(most, max(_FEWEST_WANTED, usable_count // math.prod(block)))
        lattice = _lattice(volumes.shape[1:], block, max(usable_count / wanted, usable[0].size / _MOST_CELLS))
        whole = np.ones((len(volumes), *lattice.shape), bool)
        if usable_count < usable.size:
            whole = np.asarray(lattice.view(usable).all(axis=tuple(range(-len(block), 0))))
        values = lattice.view(volumes)[whole].reshape(-1, math.prod(block))
        varies = (values != values[:, :1]).any(axis=1)
        volume, cell = np.nonzero(whole.reshape(len(volumes), -1))
        blocks = Blocks(lattice, volume[varies], cell[varies], values[varies])
        best = blocks if best is None or len(blocks) > len(best) else best
        if len(values) >= _ENOUGH_BLOCKS:
            break
    assert best is not None
    return best


def _lattice(shape: Shape, block: Shape, voxels_per_block: float) -> Lattice:
    stride = [1] * len(shape)
    while room := [axis for axis, length in enumerate(shape) if stride[axis] < max(length - block[axis], block[axis])]:
        axis = min(room, key=lambda axis: stride[axis] / block[axis])
        if math.prod(stride) * (stride[axis] + 0.5) / stride[axis] > voxels_per_block:
            break
        stride[axis] += 1
    return Lattice(shape, block, tuple(stride))


def _block_shapes(shape: Shape, large: bool) -> list[Shape]:
    """List blocks from large to small, and last those one voxel thick, for masks that are."""
    shapes = []
    sizes = _BLOCK_VOXELS[max(2, sum(length > 1 for length in shape))]
    for voxels in (4 * sizes[0], *sizes) if large else sizes:
        sides = [1] * len(shape)
        while math.prod(sides) < voxels and (room := [axis for axis, n in enumerate(shape) if sides[axis] < n]):
            sides[min(room, key=sides.__getitem__)] += 1
        shapes.append(tuple(sides))
    shapes += [tuple(1 if axis == flat else min(2, n) for axis, n in enumerate(shape)) for flat in range(len(shape))]
    return [block for block in dict.fromkeys(shapes) if math.prod(block) >= 3] or shapes[:1]
