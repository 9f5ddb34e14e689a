"""Tell data from what is not: NaN, infinities, zero-filled background and padding."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from lrframe._core.arrays import Array, Floats, Mask
from lrframe._core.chunks import layers_of
from lrframe.linalg import inline, kernel

_LEAST_REGION = 64
_SOLID_VOXELS = 1000
# Past a clean edge the next voxel is hardly ever zero again. Among random zeros that touch, a third or more are.
_SPECKLED = 0.2
# A mask's bytes, while its regions are sorted.
_UNUSABLE, _USABLE, _SMALL, _LARGE, _VISITING = range(5)


def drop_background(volume: Floats, usable: Mask, run: Callable[..., Any] = map) -> None:
    """Take out of `usable`, in place, the large regions that are filled with one value. Both are C-ordered.

    `run` is like `map`, and may use threads.
    """
    counts = run(lambda layer: _count_fillers(volume[layer].ravel(), usable[layer].ravel()), layers_of(volume.shape))
    zeros, lowest, at_lowest = np.transpose(list(counts))
    least = float(lowest.min())
    # CT pads the corners of its field of view with a value under air's.
    for filler, count in [(0.0, zeros.sum()), (least, at_lowest[lowest == least].sum())]:
        if count >= min(_LEAST_REGION, volume.size):
            _drop_regions(volume, usable, filler, run)


def _drop_regions(volume: Floats, usable: Mask, filler: float, run: Callable[..., Any]) -> None:
    """Drop the large connected regions, unless random zeros formed them, as in low counts or clipped noise."""
    shape = (1,) * (3 - volume.ndim) + volume.shape
    states = usable.view(np.uint8).reshape(shape)
    _sort_regions(volume.reshape(shape), states, filler, min(_LEAST_REGION, volume.size))
    layers = [layer[0] for layer in layers_of(shape)]
    edges, specks = np.sum(list(run(lambda layer: _count_specks(states, layer.start, layer.stop), layers)), axis=0)
    solid = (
        _solid_parts((states >= _SMALL).reshape(volume.shape)).reshape(shape) if specks > _SPECKLED * edges else None
    )

    def drop(layer: slice) -> None:
        states[layer] = (states[layer] != _UNUSABLE) & ~(states[layer] == _LARGE if solid is None else solid[layer])

    list(run(drop, layers))


def _solid_parts(zeros: Mask) -> Mask:
    long_axes = [axis for axis, length in enumerate(zeros.shape) if length > 1]
    planes = [zeros.all(axis=tuple(set(range(zeros.ndim)) - {axis}), keepdims=True) for axis in long_axes]
    radius = round(_SOLID_VOXELS ** (1 / len(long_axes))) // 2
    # An opening: erode by a box, then dilate by it. Each shift doubles the reach so far.
    for combine, axis in itertools.product((np.logical_and, np.logical_or), long_axes):
        along, reach = zeros.swapaxes(0, axis), 0
        while shift := min(reach + 1, radius - reach):
            combine(along[:-shift], along[shift:], out=along[:-shift])
            combine(along[shift:], along[:-shift], out=along[shift:])
            reach += shift
    for plane in planes:
        zeros |= plane
    return zeros


@kernel
def _count_fillers(values: Floats, usable: Mask) -> tuple[int, float, int]:
    """Return how many values are zero, the least value, and how many are that if it is negative."""
    zeros, least, at_least = 0, np.float32(0), 0
    for voxel in range(len(values)):
        value = values[voxel] if usable[voxel] else np.float32(1)
        zeros += value == 0
        if value < least:
            least, at_least = value, 0
        at_least += value == least
    return zeros, float(least), at_least if least < 0 else 0


@kernel
def _sort_regions(volume: Floats, states: Array, filler: float, least: int) -> None:
    """Mark each filled voxel as in a small or a large region. A search ends once it finds enough, or a large one."""
    slices, rows, columns = volume.shape
    found = np.empty((least + 6, 3), np.intp)
    for z in range(slices):
        for y in range(rows):
            for x in range(columns):
                if states[z, y, x] != _USABLE or volume[z, y, x] != filler:
                    continue
                if x and states[z, y, x - 1] == _LARGE:
                    states[z, y, x] = _LARGE
                    continue
                found[0, 0], found[0, 1], found[0, 2], states[z, y, x] = z, y, x, _VISITING
                count, is_large = _search(volume, states, filler, least, found)
                for index in range(count):
                    states[found[index, 0], found[index, 1], found[index, 2]] = _LARGE if is_large else _SMALL


@inline
def _search(volume: Floats, states: Array, filler: float, least: int, found: Array) -> tuple[int, bool]:
    slices, rows, columns = volume.shape
    count, visited = 1, 0
    while visited < count < least:
        for way in range(6):
            step = way % 2 * 2 - 1
            z = found[visited, 0] + step * (way // 2 == 0)
            y = found[visited, 1] + step * (way // 2 == 1)
            x = found[visited, 2] + step * (way // 2 == 2)
            if not (0 <= z < slices and 0 <= y < rows and 0 <= x < columns):
                continue
            if states[z, y, x] == _LARGE:
                return count, True
            if states[z, y, x] == _USABLE and volume[z, y, x] == filler:
                found[count, 0], found[count, 1], found[count, 2], states[z, y, x] = z, y, x, _VISITING
                count += 1
        visited += 1
    return count, count >= least


@kernel
def _count_specks(states: Array, first: int, stop: int) -> tuple[int, int]:
    """In some slices, count the steps out of a large region, and those after which the next voxel is filled again."""
    slices, rows, columns = states.shape
    edges = specks = 0
    for dz, dy, dx in ((1, 0, 0), (0, 1, 0), (0, 0, 1)):
        for z in range(first, min(stop, slices - 2 * dz)):
            for y in range(rows - 2 * dy):
                here, beside, beyond = (
                    states[z, y],
                    states[z + dz, y + dy, dx:],
                    states[z + 2 * dz, y + 2 * dy, 2 * dx :],
                )
                for x in range(columns - 2 * dx):
                    is_edge = (here[x] == _LARGE) & (beside[x] < _SMALL)
                    edges += is_edge
                    specks += is_edge & (beyond[x] >= _SMALL)
    return edges, specks
