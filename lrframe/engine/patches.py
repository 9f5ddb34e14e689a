"""Copy patches out of a tile, and add them back."""

import functools

import numpy as np

from lrframe._core.arrays import Floats, Indices, Shape
from lrframe.linalg import LANES, aligned_empty, kernel, lanes_view, load, load_first, runs_of, store_first
from lrframe.linalg.simd.memory import read_square
from lrframe.plugin import box_offsets

_RUN = 8


def gather(window: Floats, corners: Indices, patch: Shape, scales: Floats) -> Floats:
    """Return (groups, patches, *patch) from a window, with each group multiplied by its scale."""
    patches = aligned_empty(*corners.shape, *patch)
    _gather(window.ravel(), corners, *_runs(patch, window.shape), scales, patches.ravel())
    return patches


def scatter(patches: Floats, corners: Indices, taper: Floats, weights: Floats, sums: Floats) -> None:
    """Add each patch to `sums`, times the taper and its group's weight."""
    _scatter(patches.ravel(), corners, *_runs(taper.shape, sums.shape), taper.ravel(), weights, sums.ravel())


def contiguous_copy(window: Floats) -> Floats:
    """Copy a 2-D or 3-D window whose last axis is the volumes. NumPy is slow at it if they lie far apart in memory."""
    if window.shape[-1] == 1 or window.strides[-2] != window.itemsize:
        return window.copy()
    copy, view = np.empty(window.shape, np.float32), window if window.ndim == 4 else window[None]
    _interleave(view[0, 0, :, 0], view.shape, tuple(step // view.itemsize for step in view.strides), copy.ravel())
    return copy


@kernel
def _interleave(first_row: Floats, shape: Shape, strides: Shape, out: Floats) -> None:
    """Copy the array with this shape and these strides that begins at `first_row`, in squares of `LANES`."""
    depth, height, width, volumes = shape
    starts, room = np.empty(LANES, np.intp), np.empty((LANES, LANES), np.float32)
    for first in range(0, volumes, LANES):
        for lane in range(LANES):
            starts[lane] = min(first + lane, volumes - 1) * strides[3]
        for row in range(depth * height):
            offset = row // height * strides[0] + row % height * strides[1]
            for x in range(0, width, LANES):
                read_square(first_row, starts, offset + x, width - x, lanes_view(room, 0, LANES))
                for j in range(min(LANES, width - x)):
                    place = (row * width + x + j) * volumes + first
                    store_first(out, place, volumes - first, load(room, j * LANES))


@kernel
def add_at_corners(corners: Indices, sizes: Indices, weights: Floats, totals: Floats) -> None:
    """Add each group's weight to the flat array `totals`, at its first `sizes` corners."""
    for group in range(len(corners)):
        for member in range(sizes[group]):
            totals[np.uintp(corners[group, member])] += weights[group]


@functools.lru_cache(maxsize=256)
def _runs(patch: Shape, shape: Shape) -> tuple[Indices, Indices]:
    """Cut a patch into runs that fit one vector, and return their offsets and lengths."""
    offsets, lengths = runs_of(box_offsets(patch, shape), _RUN).T.copy()
    return offsets, lengths


@kernel
def _gather(window: Floats, corners: Indices, offsets: Indices, lengths: Indices, scales: Floats, out: Floats) -> None:
    """Set ``out[g, m, v] = scales[g] * window[corners[g, m] + offset of v]``, on flat arrays.

    `corners` is (groups, members). `offsets` and `lengths` cut a patch into runs, as `_runs` does.
    """
    members, voxels = corners.shape[1], 0
    # Loading a cached kernel that calls `sum` would import SciPy's BLAS.
    for length in lengths:
        voxels += length
    for group in range(len(corners)):
        scale, start = scales[group], group * members * voxels
        for run in range(len(offsets)):
            offset, length = offsets[run], lengths[run]
            for member in range(members):
                values = load_first(window, corners[group, member] + offset, length, _RUN)
                store_first(out, start + member * voxels, length, values * scale)
            start += length


@kernel
def _scatter(
    patches: Floats, corners: Indices, offsets: Indices, lengths: Indices, taper: Floats, weights: Floats, sums: Floats
) -> None:
    """Do ``sums[corners[g, m] + offset of v] += weights[g] * taper[v] * patches[g, m, v]``, on flat arrays."""
    position = 0
    for group in range(len(corners)):
        weight = weights[group]
        for corner in corners[group]:
            within = 0
            for run in range(len(offsets)):
                target, length = corner + offsets[run], lengths[run]
                values = load_first(patches, position + within, length, _RUN) * load_first(taper, within, length, _RUN)
                store_first(sums, target, length, load_first(sums, target, length, _RUN) + values * weight)
                within += length
            position += within
