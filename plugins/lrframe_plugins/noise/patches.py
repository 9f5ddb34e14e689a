"""Small patches from all over an image, and their detail."""

import functools
import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lrframe.noise import cosine_matrix
from lrframe.plugin import Array, Mask, Shape

_ENOUGH = 50


def sample_patches(volumes: Array, usable: Mask, count: int, voxels: int = 64) -> Array:
    """Return up to `count` patches that are wholly usable and not constant. They shrink until enough fit."""
    best: Array = np.zeros((0, 2), np.float32)
    axes = tuple(range(1, volumes.ndim))
    # Padding changes neither where they fall nor how many fit.
    box = box_around(usable[0] if len(usable) == 1 else np.asarray(usable.any(axis=0)))
    volumes, usable = volumes[:, *box], usable[:, *box]
    for shape in _shapes(volumes.shape[1:], voxels):
        values, inside = (sliding_window_view(one, (1, *shape)).squeeze(volumes.ndim) for one in (volumes, usable))
        corners = values.shape[: volumes.ndim]
        total = math.prod(corners)
        chosen = np.random.default_rng(0).choice(
            total, min(total, count, max(2 * volumes.size // math.prod(shape), 4 * _ENOUGH)), replace=False
        )
        places = np.unravel_index(np.sort(chosen), corners)
        is_whole = inside[places].all(axis=axes)
        patches = values[tuple(along[is_whole] for along in places)]
        patches = patches[np.ptp(patches, axis=axes) > 0]
        best = max(best, patches, key=len)
        if is_whole.sum() >= _ENOUGH:
            break
    return best


def box_around(usable: Mask) -> tuple[slice, ...]:
    """Return the smallest box that holds one volume's usable voxels, or the whole if it has none."""
    # Reducing the slowest axis first reads the memory in order.
    slowest, axes = int(np.argmax(usable.strides)), set(range(usable.ndim))
    plan = np.asarray(usable.any(axis=slowest, keepdims=True))
    lines = ((usable if axis == slowest else plan).any(axis=tuple(axes - {axis})) for axis in sorted(axes))
    return tuple(slice(int(line.argmax()), len(line) - int(line[::-1].argmax())) for line in map(np.asarray, lines))


def means_of(patches: Array) -> Array:
    return patches.mean(axis=tuple(range(1, patches.ndim)), dtype=float)


def coarse_and_fine(patches: Array) -> tuple[Array, Array]:
    """Return each patch's mean squared cosine coefficient, over the lower frequencies and over the upper ones."""
    shape = patches.shape[1:]
    frequencies = sum(np.ix_(*(np.arange(side) / side for side in shape)))
    order = np.argsort(np.ravel(frequencies), kind="stable")[1:]
    basis = functools.reduce(np.kron, map(cosine_matrix, shape))[order]
    coarse, fine = np.array_split(np.square(patches.reshape(len(patches), -1) @ basis.T), [len(order) * 3 // 5], axis=1)
    return coarse.mean(axis=1), fine.mean(axis=1)


def _shapes(image: Shape, most: int) -> list[Shape]:
    """List patches from large to small, and last those one voxel thick, for masks that are."""
    dimensions = max(1, sum(length > 1 for length in image))
    sides = [(round(voxels ** (1 / dimensions)),) * len(image) for voxels in (most, 8)]
    sides += [tuple(1 if axis == thin else 2 for axis in range(len(image))) for thin in range(len(image))]
    shapes = (tuple(map(min, side, image, strict=True)) for side in sides)
    return [shape for shape in dict.fromkeys(shapes) if math.prod(shape) >= 3]
