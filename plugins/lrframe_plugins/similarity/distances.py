"""Distances from each reference to every candidate in its window, with one reference in each of `LANES` lanes."""

import enum
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from lrframe.linalg import (
    LANES,
    aligned_empty,
    inline,
    kernel,
    lanes_view,
    packed,
    read_runs,
    runs_of,
    set_starts,
    subroutine,
)
from lrframe.plugin import Array, Floats, Indices, Search, Shape, box_offsets

# As many sums as keep a processor's adders busy.
_AT_ONCE = 8


class Metric(enum.IntEnum):
    """What each voxel's difference adds to a distance."""

    SQUARED = 0
    ABSOLUTE = 1
    UNEQUAL = 2
    """1 where two whole numbers differ."""


class Region(NamedTuple):
    """The box of an image that holds all of a reference's candidates. Kernels work on a copy of it."""

    runs: Indices
    patch_runs: Indices
    candidates: Indices
    """Where each candidate starts in the copy."""
    voxels: Indices
    """Where a patch's voxels lie in the copy, from its start."""
    size: int


class Comparisons(NamedTuple):
    """All that a kernel needs to measure distances."""

    image: Floats
    references: Indices
    windows: Indices
    region: Region
    room: Floats
    """For the lanes of a region, a reference and its weights."""


class PatchDistance:
    """The distance between patches of one image of a tile, which may have channels before its spatial axes."""

    def __init__(self, image: Array, offsets: Indices, metric: Metric = Metric.SQUARED) -> None:
        self._image, self._offsets, self._metric = np.require(image, np.float32, ["C", "W"]), offsets, metric

    def comparisons(self, search: Search) -> Comparisons:
        region = _region(self._image.shape[1:], search.window_shape, self._offsets.tobytes())
        room = aligned_empty(3, region.size + LANES, LANES)
        return Comparisons(self._image.ravel(), search.references, search.window_corners, region, room)

    def measure(self, search: Search, weights: Array | None = None) -> Floats:
        """Return what `empty_distances` allocates. `weights` has one for each offset, or a row for each reference."""
        distances = empty_distances(len(search.references), search.window_size)
        if weights is not None or self._metric != Metric.SQUARED:
            shape = len(search.references), len(self._offsets)
            weights = np.broadcast_to(1 if weights is None else weights, shape).astype(np.float32, order="C")
        _measure(self.comparisons(search), weights, int(self._metric), distances)
        return distances


def empty_distances(references: int, candidates: int) -> Floats:
    """Allocate (blocks, candidates, LANES), with reference g at ``[g // LANES, :, g % LANES]``. Room for one more
    square follows it."""
    blocks = -(-references // LANES)
    return aligned_empty(blocks * candidates + LANES, LANES)[:-LANES].reshape(blocks, candidates, LANES)


@functools.lru_cache(maxsize=256)
def _region(plane: Shape, window: Shape, offset_bytes: bytes) -> Region:
    """It does not depend on the image's first axis, so more tiles can share it."""
    offsets, window = np.frombuffer(offset_bytes, np.intp), (1,) * (1 + len(plane) - len(window)) + window
    shape = (int(offsets.max()) // math.prod(plane) + window[0], *plane)
    places = np.unravel_index(offsets, shape)
    box = tuple(width + int(along.max()) for width, along in zip(window, places, strict=True))
    runs, voxels = runs_of(box_offsets(box, shape)), np.asarray(np.ravel_multi_index(places, box))
    return Region(runs, runs_of(offsets), box_offsets(window, box), voxels, math.prod(box))


@kernel
def _measure(comparisons: Comparisons, weights: Floats | None, metric: int, distances: Floats) -> None:
    """Fill `distances`. `weights` is (references, voxels); without them the metric is the squared one."""
    for block in range(len(distances)):
        out, first = lanes_view(distances, 0, LANES)[block], block * LANES
        if weights is None:
            measure_block(comparisons, first, None, metric, out)
            continue
        for lane in range(LANES):
            for voxel in range(weights.shape[1]):
                comparisons.room[2, voxel, lane] = weights[min(first + lane, len(weights) - 1), voxel]
        measure_block(comparisons, first, lanes_view(comparisons.room, 0, LANES)[2], metric, out)


@inline
def measure_block(comparisons: Comparisons, first: int, weights: Any, metric: int, distances: Any) -> None:
    """Measure the distances of the references from `first` on."""
    region, room, starts = comparisons.region, lanes_view(comparisons.room, 0, LANES), np.empty(LANES, np.intp)
    set_starts(starts, comparisons.windows, first, 1)
    read_runs(comparisons.image, starts, region.runs, room[0])
    set_starts(starts, comparisons.references, first, 1)
    read_runs(comparisons.image, starts, region.patch_runs, room[1])
    measure_patches(
        packed(room[0]), region.candidates, region.voxels, packed(room[1]), weights, metric, packed(distances)
    )


@subroutine
def measure_patches(
    image: Any, candidates: Indices, voxels: Indices, reference: Any, weights: Any, metric: int, distances: Any
) -> None:
    """Set ``distances[c] = sum over v of weights[v] * term(image[candidates[c] + voxels[v]] - reference[v])``."""
    last = len(candidates) - 1
    for step in range(last // _AT_ONCE + 1):
        first = step * _AT_ONCE
        # Candidates past the end repeat the last, so the end needs no code of its own.
        c_0, c_1, c_2, c_3 = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        c_4, c_5, c_6, c_7 = min(first + 4, last), min(first + 5, last), min(first + 6, last), min(first + 7, last)
        at_0, at_1, at_2, at_3 = candidates[c_0], candidates[c_1], candidates[c_2], candidates[c_3]
        at_4, at_5, at_6, at_7 = candidates[c_4], candidates[c_5], candidates[c_6], candidates[c_7]
        sum_0 = sum_1 = sum_2 = sum_3 = sum_4 = sum_5 = sum_6 = sum_7 = 0.0
        for v in range(len(voxels)):
            offset, value = voxels[v], reference[v]
            sum_0 += _term(image[np.uintp(at_0 + offset)] - value, weights, v, metric)
            sum_1 += _term(image[np.uintp(at_1 + offset)] - value, weights, v, metric)
            sum_2 += _term(image[np.uintp(at_2 + offset)] - value, weights, v, metric)
            sum_3 += _term(image[np.uintp(at_3 + offset)] - value, weights, v, metric)
            sum_4 += _term(image[np.uintp(at_4 + offset)] - value, weights, v, metric)
            sum_5 += _term(image[np.uintp(at_5 + offset)] - value, weights, v, metric)
            sum_6 += _term(image[np.uintp(at_6 + offset)] - value, weights, v, metric)
            sum_7 += _term(image[np.uintp(at_7 + offset)] - value, weights, v, metric)
        distances[c_0], distances[c_1], distances[c_2], distances[c_3] = sum_0, sum_1, sum_2, sum_3
        distances[c_4], distances[c_5], distances[c_6], distances[c_7] = sum_4, sum_5, sum_6, sum_7


@inline
def _term(gap: Any, weights: Any, voxel: int, metric: int) -> Any:
    if weights is None:
        return gap * gap
    if metric == Metric.SQUARED.value:
        return weights[voxel] * gap * gap
    return weights[voxel] * (abs(gap) if metric == Metric.ABSOLUTE.value else min(abs(gap), 1.0))
