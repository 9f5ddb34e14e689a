"""Find the nearest patches in a window, `LANES` neighbouring candidates at a time."""

import numpy as np

from lrframe.linalg import LANES, append_lanes, count_lanes, inline, kernel, load, store, subroutine
from lrframe.plugin import Array, Floats, Indices, Search, box_offsets

_STRIPS_AT_ONCE = 4
_MAX_HALVINGS = 40


def nearest_patches(search: Search, group_size: int) -> Indices:
    """Return each reference followed by its nearest candidates, in the order in which they lie in the image."""
    shape, width = search.guide.shape, search.window_shape[-1]
    rows = box_offsets((*search.window_shape[:-1], 1), shape)
    starts = np.arange(0, width, LANES)
    strip_offsets = (rows[:, None] + starts).ravel()
    strip_places = (np.arange(len(rows))[:, None] * width + starts).ravel()
    # Vectors at the end of a window read on past it.
    guide = np.concatenate([search.guide.ravel(), np.zeros(LANES, np.float32)])
    corners = np.empty((len(search.references), min(group_size, search.window_size)), np.intp)
    _match(
        guide,
        search.references,
        search.window_corners(),
        search.patch_offsets,
        box_offsets(search.window_shape, shape),
        strip_offsets,
        strip_places,
        np.empty(search.window_size + 2 * LANES, np.float32),
        np.empty(search.window_size + LANES, np.int32),
        corners,
    )
    return corners


@kernel
def _match(
    guide: Floats,
    references: Indices,
    windows: Indices,
    patch_offsets: Indices,
    candidate_offsets: Indices,
    strip_offsets: Indices,
    strip_places: Indices,
    distances: Floats,
    chosen: Array,
    corners: Indices,
) -> None:
    candidates, wanted = len(candidate_offsets), corners.shape[1] - 1
    limit = np.float32(len(patch_offsets))
    for group in range(len(references)):
        reference, window = references[group], windows[group]
        _measure(guide, reference, window, patch_offsets, strip_offsets, strip_places, distances)
        store(distances, candidates, np.inf)
        distances[_position(candidate_offsets, reference - window)] = np.inf
        limit = _choose_smallest(distances, candidates, wanted, limit, chosen)
        corners[group, 0] = reference
        for member in range(wanted):
            corners[group, member + 1] = window + candidate_offsets[chosen[member]]


@inline
def _measure(
    guide: Floats,
    reference: int,
    window: int,
    patch_offsets: Indices,
    strip_offsets: Indices,
    strip_places: Indices,
    distances: Floats,
) -> None:
    """Fill in every candidate's squared distance. Each strip overwrites the spare lanes of the one before."""
    last = len(strip_offsets) - 1
    for strip in range(0, last + 1, _STRIPS_AT_ONCE):
        strips = strip, min(strip + 1, last), min(strip + 2, last), min(strip + 3, last)
        start_0, start_1 = window + strip_offsets[strips[0]], window + strip_offsets[strips[1]]
        start_2, start_3 = window + strip_offsets[strips[2]], window + strip_offsets[strips[3]]
        sum_0 = sum_1 = sum_2 = sum_3 = 0.0
        for offset in patch_offsets:
            value = guide[np.uintp(reference + offset)]
            gap_0, gap_1 = load(guide, start_0 + offset) - value, load(guide, start_1 + offset) - value
            gap_2, gap_3 = load(guide, start_2 + offset) - value, load(guide, start_3 + offset) - value
            sum_0, sum_1 = sum_0 + gap_0 * gap_0, sum_1 + gap_1 * gap_1
            sum_2, sum_3 = sum_2 + gap_2 * gap_2, sum_3 + gap_3 * gap_3
        store(distances, strip_places[strips[0]], sum_0)
        store(distances, strip_places[strips[1]], sum_1)
        store(distances, strip_places[strips[2]], sum_2)
        store(distances, strip_places[strips[3]], sum_3)


@inline
def _position(ascending: Indices, value: int) -> int:
    low, span = 0, len(ascending)
    while span > 1:
        half = span // 2
        low += half * (ascending[low + half] <= value)
        span -= half
    return low


@subroutine
def _choose_smallest(distances: Floats, count: int, wanted: int, guess: np.float32, chosen: Array) -> np.float32:
    """List the `wanted` smallest distances' positions, by searching for a limit that admits just so many.

    Return the limit, which is a good guess for the next reference.
    """
    too_low, enough, limit = np.float32(-1), np.float32(np.inf), guess
    for _ in range(_MAX_HALVINGS):
        admitted = 0
        for start in range(0, count, LANES):
            admitted += count_lanes(load(distances, start) <= limit)
        if admitted >= wanted:
            enough = limit
        if admitted <= wanted:
            too_low = limit
        if admitted == wanted or enough == 0:
            break
        if enough == np.inf:
            limit = np.float32(4 * limit + 1)
        else:
            limit = np.float32(0.5) * (max(too_low, np.float32(0)) + enough)
    length = 0
    for start in range(0, count, LANES):
        length = append_lanes(chosen, length, start, load(distances, start) <= too_low)
    # What is still missing is tied for last place.
    for position in range(count if length < wanted else 0):
        if too_low < distances[position] <= enough:
            chosen[length] = position
            length += 1
    return min(enough, np.float32(1e30))
