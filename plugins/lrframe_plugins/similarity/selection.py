"""Turn distances into groups."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lrframe.linalg import (
    LANES,
    aligned_empty,
    any_lane,
    append_lanes,
    inline,
    kernel,
    lanes_view,
    load,
    subroutine,
    where,
    write_square,
)
from lrframe.plugin import Array, Floats, Indices, Search, box_offsets, parameter
from lrframe_plugins.similarity.distances import Comparisons, Metric, PatchDistance, empty_distances, measure_block

_DISTANCES_AT_ONCE = 2**18
_SETS_PER_MEMBER = 12
_INTERPOLATIONS, _MAX_TRIES = 14, 60
# A bracket this narrow, in all or beside its ends, holds only ties.
_SMALLEST, _RESOLUTION = 1e-12, 5e-7
# Groups of few different sizes fill the solver's batches.
_SIZE_STEP = 16


class _Selection(NamedTuple):
    """The groups to fill, and room for the choice in one block of them."""

    corners: Indices
    windows: Indices
    offsets: Indices
    """Candidate c of group g has the corner ``windows[g] + offsets[c]``."""
    sizes: Floats
    rows: Floats
    """Each lane's distances."""
    limits: Floats
    chosen: Array


def group_size(default: int = 64) -> int:
    return parameter(default, "Patches in a group, at most.", ge=1, le=1024, search=(16, 160))


def nearest(search: Search, distances: Callable[[Search], Floats], size: int, limit: float | None = None) -> Indices:
    """Group each reference with its nearest candidates, in the order in which they lie in the image.

    `distances` is called for a few references at a time, and answers as `PatchDistance.measure` does. With a `limit`,
    a group holds the candidates within it, topped up with the next nearest to a multiple of 16.
    """
    whole, length = _selection(search, size), max(1, _DISTANCES_AT_ONCE // (search.window_size * LANES)) * LANES
    for first in range(0, len(search.references), length):
        part, count = slice(first, first + length), len(search.references) - first
        measured = empty_distances(min(length, count), search.window_size)
        measured[...] = distances(dataclasses.replace(search, references=search.references[part]))
        sizes = whole.sizes[:, : len(measured) * LANES]
        if limit is not None:
            within = np.maximum(np.count_nonzero(measured <= limit, axis=1), 1).ravel()
            sizes = np.minimum(-(-within // _SIZE_STEP) * _SIZE_STEP, sizes, dtype=np.float32)
        _select(measured, whole._replace(corners=whole.corners[part], windows=whole.windows[part], sizes=sizes))
    return whole.corners


def nearest_by_squares(search: Search, size: int) -> Indices:
    """Do as `nearest` does for the plain squared distance, with no Python between measuring and choosing."""
    selection, comparisons = _selection(search, size), PatchDistance(search.guide, search.patch_offsets).comparisons
    _measure_and_select(comparisons(search), empty_distances(LANES, search.window_size), selection)
    return selection.corners


def _selection(search: Search, size: int) -> _Selection:
    count, candidates = len(search.references), search.window_size
    corners = np.empty((count, min(size, candidates)), np.intp)
    corners[:, 0] = search.references
    return _Selection(
        corners,
        search.window_corners,
        box_offsets(search.window_shape, search.guide.shape),
        np.full((1, count + LANES), corners.shape[1], np.float32),
        aligned_empty(LANES, (-(-candidates // LANES) | 1) * LANES),
        aligned_empty(2, LANES),
        np.empty(candidates + LANES, np.int32),
    )


@kernel
def _select(distances: Floats, selection: _Selection) -> None:
    for block in range(len(distances)):
        _select_block(lanes_view(distances, 0, LANES)[block], block * LANES, selection)


@kernel
def _measure_and_select(comparisons: Comparisons, room: Floats, selection: _Selection) -> None:
    distances = lanes_view(room, 0, LANES)[0]
    for first in range(0, len(selection.corners), LANES):
        measure_block(comparisons, first, None, Metric.SQUARED.value, distances)
        _select_block(distances, first, selection)


@inline
def _select_block(distances: Any, first: int, selection: _Selection) -> None:
    corners, windows, offsets, sizes, rows, limits, chosen = selection
    starts = np.empty(LANES, np.intp)
    for lane in range(LANES):
        starts[lane] = lane * rows.shape[1]
    for start in range(0, len(distances), LANES):
        write_square(rows, starts, start, len(distances) - start, distances[start:])
    # In a large window, few of the nearest share a set. So limits on the sets' minima admit only a few too many.
    sets, lanes = min(len(distances), _SETS_PER_MEMBER * corners.shape[1] + 1), lanes_view(limits, 0, LANES)
    for start in range(sets, len(distances), sets):
        for place in range(min(sets, len(distances) - start)):
            distances[place] = min(distances[place], distances[np.uintp(start + place)])
    lanes[0], lanes[1] = bracket_smallest(distances[:sets], lanes_view(sizes, first, LANES)[0], corners.shape[1])
    for lane in range(min(LANES, len(corners) - first)):
        group, size = first + lane, int(sizes[0, first + lane])
        for spare in range(len(distances), rows.shape[1]):
            rows[lane, spare] = np.nan
        list_members(
            rows[lane], limits[0, lane], limits[1, lane], windows[group], offsets, chosen, corners[group, :size]
        )
        for member in range(size, corners.shape[1]):
            corners[group, member] = -1


@subroutine
def bracket_smallest(distances: Any, wanted: Any, most: int) -> tuple[Any, Any]:
    """Return two limits: at most `wanted` distances are under the first, and any more that are wanted tie between them.

    No lane may want more than `most`. Each try interpolates the root of the count, which is nearly linear in the limit.
    """
    low = high = distances[0]
    # So many disjoint sets have `most` minima, which bounds the answer far more tightly than the largest distance does.
    for first in range(most):
        least = distances[first]
        for place in range(first + most, len(distances), most):
            least = min(least, distances[place])
        low, high = min(low, least), max(high, least) if first else least
    under_low, under_high = 0.0 * low, 0.0 * low + np.float32(min(len(distances), 4 * most) + 1)
    for tries in range(_MAX_TRIES):
        is_open = high - low > _RESOLUTION * high + _SMALLEST
        if not any_lane(is_open):
            break
        share = (math.sqrt(wanted) - math.sqrt(under_low)) / (math.sqrt(under_high) - math.sqrt(under_low))
        limit = low + (high - low) * min(max(share, 0.15), 0.85)
        if tries >= _INTERPOLATIONS:
            # Ties, or distances that span many powers of ten.
            limit = math.sqrt(max(low, 0.1 * _SMALLEST)) * math.sqrt(high)
        limit = where(is_open, limit, low)
        under = _count_under(distances, limit)
        low, under_low = where(under <= wanted, limit, low), where(under <= wanted, under, under_low)
        high, under_high = where(under >= wanted, limit, high), where(under >= wanted, under, under_high)
    return low, high


@inline
def _count_under(distances: Any, limit: Any) -> Any:
    # Four counts, so that each addition need not wait for the one before.
    first = second = third = fourth = 0.0
    for place in range(len(distances) % 4):
        first = where(distances[place] < limit, first + 1.0, first)
    for place in range(len(distances) // 4):
        start = np.uintp(len(distances) % 4 + 4 * place)
        first = where(distances[start] < limit, first + 1.0, first)
        second = where(distances[start + np.uintp(1)] < limit, second + 1.0, second)
        third = where(distances[start + np.uintp(2)] < limit, third + 1.0, third)
        fourth = where(distances[start + np.uintp(3)] < limit, fourth + 1.0, fourth)
    return first + second + third + fourth


@inline
def list_members(
    distances: Floats, low: float, high: float, window: int, offsets: Indices, chosen: Array, group: Indices
) -> None:
    """Fill a group, after its reference, from the limits of `bracket_smallest`. NaN pads `distances` to whole lanes."""
    length = 0
    for start in range(0, len(distances), LANES):
        length = append_lanes(chosen, length, start, load(distances, start) < low)
    while length > len(group):
        furthest, largest = 0, distances[chosen[0]]
        for member in range(1, length):
            if distances[np.uintp(chosen[member])] >= largest:
                furthest, largest = member, distances[np.uintp(chosen[member])]
        length -= 1
        for member in range(furthest, length):
            chosen[np.uintp(member)] = chosen[np.uintp(member + 1)]
    for position in range(len(offsets) if length < len(group) else 0):
        if not distances[position] < low and not distances[position] > high:
            chosen[length] = position
            length += 1
    reference, skipped = group[0], 0
    for member in range(1, len(group)):
        skipped |= window + offsets[np.uintp(chosen[member - 1])] == reference
        group[member] = window + offsets[np.uintp(chosen[member - 1 + skipped])]
