"""Sample small blocks of an image, and split their variation by spatial frequency."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from lrframe.plugin import Array, Mask, Shape, box_offsets

_BLOCK_VOXELS = (64, 16, 8, 4)
_ENOUGH_BLOCKS = 100


@dataclass(frozen=True)
class Blocks:
    """Wholly usable blocks that are not constant."""

    values: Array
    """(blocks, voxels)."""
    shape: Shape

    @functools.cached_property
    def means(self) -> Array:
        return self.values.mean(axis=1)

    def energies(self) -> tuple[Array, Array]:
        """Return the squared cosine coefficients at coarse and at fine scales, each as (blocks, coefficients).

        White noise gives every coefficient the same variance, independently. Anatomy is mostly coarse.
        """
        basis, frequencies = _cosine_basis(self.shape)
        squares = np.square(self.values @ basis[np.argsort(frequencies, kind="stable")[1:]].T)
        split = squares.shape[1] * 3 // 5
        return squares[:, :split], squares[:, split:]


def sample_blocks(volumes: Array, usable: Mask, count: int) -> Blocks:
    """Draw up to `count` blocks, always the same ones. They shrink until enough fit in the usable voxels."""
    best = Blocks(np.empty((0, 1)), (1,))
    for shape in _block_shapes(volumes.shape[1:]):
        offsets = box_offsets((1, *shape), volumes.shape)
        corners = _corners(usable, shape, count)
        voxels = corners[:, None] + offsets
        values = volumes.ravel()[voxels[usable.ravel()[voxels].all(axis=1)]]
        values = values[(values != values[:, :1]).any(axis=1)].astype(np.float64)
        if len(values) > len(best.values):
            best = Blocks(values, shape)
        if len(values) >= _ENOUGH_BLOCKS:
            break
    return best


def _corners(usable: Mask, block: Shape, count: int) -> Array:
    """Choose among the usable voxels at which a block can start."""
    starts = np.zeros_like(usable)
    room = (slice(None), *(slice(length - side + 1) for length, side in zip(usable.shape[1:], block, strict=True)))
    starts[room] = usable[room]
    available = np.count_nonzero(starts)
    if available <= count:
        return np.flatnonzero(starts)
    drawn = np.sort(np.random.default_rng(0).integers(starts.size, size=int(count * starts.size / available)))
    return drawn[starts.ravel()[drawn]]


def _block_shapes(shape: Shape) -> list[Shape]:
    """List blocks from large to small, and last those one voxel thick, for masks that are."""
    shapes = []
    for voxels in _BLOCK_VOXELS:
        sides = [1] * len(shape)
        while math.prod(sides) < voxels and (room := [axis for axis, n in enumerate(shape) if sides[axis] < n]):
            sides[min(room, key=sides.__getitem__)] += 1
        shapes.append(tuple(sides))
    shapes += [tuple(1 if axis == flat else min(2, n) for axis, n in enumerate(shape)) for flat in range(len(shape))]
    return [block for block in dict.fromkeys(shapes) if math.prod(block) >= 3]


def _cosine_basis(shape: Shape) -> tuple[Array, Array]:
    """Return the orthonormal DCT-II of a block as a matrix, and each row's frequency."""
    basis, frequencies = np.ones((1, 1)), np.zeros(1)
    for side in shape:
        orders = np.arange(side)
        cosines = np.cos(np.pi * orders[:, None] * (orders + 0.5) / side)
        basis = np.kron(basis, cosines / np.linalg.norm(cosines, axis=1, keepdims=True))
        frequencies = np.add.outer(frequencies, orders / side).ravel()
    return basis, frequencies
