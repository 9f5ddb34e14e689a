"""Kernels that judge the peaks in a matched filter's response, and put back those that are features.

Every array here has three axes, in C order. No filter is wider than `LANES`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lrframe._core.arrays import Array, Floats, Indices, Mask, Shape
from lrframe.linalg import LANES, append_lanes, count_lanes, inline, kernel, load_first, store_first, subroutine, where
from lrframe.linalg.simd.lanes import sum_lanes
from lrframe.linalg.simd.memory import load_flags

type Voxel = tuple[Any, ...]
"""Three indices."""

FEATURE = np.dtype([("place", np.intp, 3), ("filter", np.intp), ("rank", "f4"), ("share", "f4"), ("mean", "f8")])
"""A place at which one of the filters found a noisy `mean`, and the `share` to put back of what that has lost."""
_MEAN_SIZE_OF_NORMAL = math.sqrt(2 / math.pi)

# Each test fades in over a range, so that a small change to the input makes a small change to the result.
# The whole contrast, in standard deviations: a feature of 8 nearly always measures more, and noise nearly never.
_PLAIN = (4.8, 5.5)
# The part that was lost, in standard deviations and as a share. Below these, mostly noise would be put back.
_LOST, _LOST_SHARE = (2.0, 2.5), (0.2, 0.3)
# In samples of a response: a feature's own peak.
_OWN_REACH = 2
# A bright feature raises a multiplicative level, and so lowers its own response. It is judged by the level around it.
_OWN_GAIN = 2


class Tile(NamedTuple):
    """A part of a volume, with margins."""

    noisy: Floats
    estimate: Floats
    usable: Mask
    level: Floats
    is_multiplicative: bool
    """Whether the level is in proportion to the estimate."""


class MatchedFilter(NamedTuple):
    """A Gaussian, and how to search with it."""

    taps: tuple[Floats, ...]
    bell: Floats
    """The product of the taps."""
    strides: Shape
    surround: Indices
    """(places, 3): the offsets from a feature's centre at which its background is read."""
    spot: Floats
    """The estimate is read under this narrower bell: its own noise would swamp a wide filter's spread."""
    white_spread: float
    """Its standard deviation under white noise of level 1."""


class Response(NamedTuple):
    """A filter's output from a tile's `residual`, at the filter's strides from the voxel `first`."""

    values: Floats
    usable: Mask
    first: Voxel
    spread: float
    neighbourhood: int
    """How many samples to each side tell the local spread."""


@kernel
def residual(tile: Tile) -> Floats:
    """Return what was removed, in units of the noise."""
    noisy, estimate, usable, level, _ = tile
    values = np.empty_like(noisy)
    for voxel in range(noisy.size):
        removed = (noisy.flat[voxel] - estimate.flat[voxel]) / level.flat[voxel]
        values.flat[voxel] = removed if usable.flat[voxel] & (level.flat[voxel] > 0) else np.float32(0)
    return values


@kernel
def spread_of(values: Floats, usable: Mask) -> float:
    """Return a standard deviation about zero, from the mean size: the features themselves hardly move that."""
    total, count = _sum_of_sizes(values, usable, values.shape, max(values.shape))
    return total / max(count, 1) / _MEAN_SIZE_OF_NORMAL


def find_features(tile: Tile, matched: MatchedFilter, response: Response) -> Array:
    """Return the features that a filter finds, with their places in the tile."""
    least = _LOST[0] * response.spread / (_OWN_GAIN if tile.is_multiplicative else 1)
    candidates = _larger_than(response.values.ravel(), np.float32(least))
    features = np.empty(len(candidates), FEATURE)
    return features[: _judge(tile, matched, response, candidates, features)].copy()


@kernel
def _larger_than(values: Floats, least: np.float32) -> Array:
    """Return the indices of the values, of either sign."""
    indices, count = np.empty(len(values), np.int32), 0
    for start in range(0, len(values), LANES):
        count = append_lanes(indices, count, start, abs(load_first(values, start, len(values) - start, LANES)) > least)
    return indices[:count]


@kernel
def _judge(tile: Tile, matched: MatchedFilter, response: Response, candidates: Array, features: Array) -> int:
    """Fill in a feature for each candidate that is one, and count them."""
    noisy, estimate, usable, level, _ = tile
    values, first, strides, spread = response.values, response.first, matched.strides, response.spread
    surround, spot = matched.surround, matched.spot
    # The estimate holds the coarsest noise, which the residual's spread leaves out.
    kept_spread = max(spread, matched.white_spread)
    # A filter that is tried at fewer places can have a lower bar, for as few false alarms.
    ease = _PLAIN[0] - math.sqrt(_PLAIN[0] ** 2 - 2 * math.log(strides[0] * strides[1] * strides[2]))
    # Dividing is quickest in 32 bits.
    count, rows, columns = 0, np.uint32(values.shape[1]), np.uint32(values.shape[2])
    for index in candidates:
        line = np.uint32(index) // columns
        cell: Voxel = np.intp(line // rows), np.intp(line % rows), np.intp(np.uint32(index) % columns)
        place = first[0] + cell[0] * strides[0], first[1] + cell[1] * strides[1], first[2] + cell[2] * strides[2]
        if not usable[place]:
            continue
        sign, lost = math.copysign(1.0, values[cell]), abs(values[cell]) * level[place]
        # Contrast is the second least to the places around. An edge or a line meets two, and one may be noise.
        peak = sign * (_mean(estimate, usable, spot, place)[0] if spot.size > 1 else float(estimate[place]))
        least, kept, sigma, is_plain = np.inf, np.inf, 0.0, False
        for side in range(len(surround)):
            beside = place[0] + surround[side, 0], place[1] + surround[side, 1], place[2] + surround[side, 2]
            if _is_within(usable.shape, beside) and usable[beside]:
                ground = _mean(estimate, usable, spot, beside)[0] if spot.size > 1 else float(estimate[beside])
                step = max(peak - sign * ground, 0.0)
                least, kept = min(least, step), min(kept, max(least, step))
                sigma = max(sigma, float(level[beside]))
                is_plain = lost * kept_spread + kept * spread > (_PLAIN[0] - ease) * sigma * spread * kept_spread
                if not is_plain:
                    break
        if not (is_plain and kept < np.inf and sigma > 0):
            continue
        # From the contrast of the centre to that under the filter.
        kept = max(kept - max(peak - sign * _mean(estimate, usable, matched.bell, place)[0], 0), 0)
        share = _share(lost / sigma, kept / sigma, spread, kept_spread, ease)
        if share > 0:
            # Streaks, and any noise that the level has missed, show in the neighbours too.
            share = _share(lost / sigma, kept / sigma, max(spread, _spread_near(response, cell)), kept_spread, ease)
        if share > 0:
            feature = features[count]
            feature.place[0], feature.place[1], feature.place[2] = place
            feature.rank, feature.share = abs(values[cell]) / spread, share
            feature.mean = _mean(noisy, usable, matched.bell, place)[0]
            count += 1
    return count


@subroutine
def _share(lost: float, kept: float, spread: float, kept_spread: float, ease: float) -> float:
    contrast = lost / spread + kept / max(spread, kept_spread)
    return _ramp(contrast + ease, _PLAIN) * _ramp(lost / spread, _LOST) * _ramp(lost / (lost + kept), _LOST_SHARE)


@inline
def _ramp(value: float, ends: tuple[float, float]) -> float:
    return min(max((value - ends[0]) / (ends[1] - ends[0]), 0.0), 1.0)


@subroutine
def _spread_near(response: Response, cell: Voxel) -> float:
    """Return the spread around a cell, leaving out the nearest, where a feature would itself raise it."""
    total, count = _sum_of_sizes(response.values, response.usable, cell, response.neighbourhood)
    inner_total, inner_count = _sum_of_sizes(response.values, response.usable, cell, _OWN_REACH)
    return (total - inner_total) / max(count - inner_count, 1) / _MEAN_SIZE_OF_NORMAL


@subroutine
def _sum_of_sizes(values: Floats, usable: Mask, cell: Voxel, reach: int) -> tuple[float, int]:
    depth, rows, columns = usable.shape
    total, count, along = load_first(values, 0, 0, LANES), 0, _around(cell[2], reach, columns)
    for z in _around(cell[0], reach, depth):
        for y in _around(cell[1], reach, rows):
            for x in range(along.start, along.stop, LANES):
                start, length = (z * rows + y) * columns + x, along.stop - x
                is_usable = load_flags(usable, start, length)
                total += where(is_usable, abs(load_first(values, start, length, LANES)), 0.0)
                count += count_lanes(is_usable)
    return sum_lanes(total), count


@kernel
def put_back(estimate: Floats, usable: Mask, features: Array, bells: tuple[Floats, ...]) -> None:
    """Make the least change that gives each feature its mean, in turn (Kaczmarz's method)."""
    for feature in features:
        bell, place = bells[feature.filter], (feature.place[0], feature.place[1], feature.place[2])
        mean, gain = _mean(estimate, usable, bell, place)
        height = feature.share * (feature.mean - mean) / gain
        for z in _around(place[0], bell.shape[0] // 2, usable.shape[0]):
            for y in _around(place[1], bell.shape[1] // 2, usable.shape[1]):
                start, count, weight = _row_under(bell, place, z, y, usable)
                store_first(estimate, start, count, load_first(estimate, start, count, LANES) + height * weight)


@subroutine
def _mean(values: Floats, usable: Mask, bell: Floats, place: Voxel) -> tuple[float, float]:
    """Return the mean of the usable values under a bell, and that of the bell itself. `place` must be usable."""
    # Differences from the centre keep their precision in float32.
    centre = values[place]
    total = squares = weights = load_first(bell, 0, 0, LANES)
    for z in _around(place[0], bell.shape[0] // 2, usable.shape[0]):
        for y in _around(place[1], bell.shape[1] // 2, usable.shape[1]):
            start, count, weight = _row_under(bell, place, z, y, usable)
            total += where(weight > 0.0, load_first(values, start, count, LANES) - centre, 0.0) * weight
            squares, weights = squares + weight * weight, weights + weight
    whole = sum_lanes(weights)
    return float(np.float64(centre) + sum_lanes(total) / whole), sum_lanes(squares) / whole


@inline
def _row_under(bell: Floats, centre: Voxel, z: int, y: int, usable: Mask) -> tuple[int, int, Any]:
    """Return where a row under a bell starts in the volume, its length, and the weights of its usable voxels."""
    (depth, height, width), (_, rows, columns) = bell.shape, usable.shape
    top, front, left = centre[0] - depth // 2, centre[1] - height // 2, centre[2] - width // 2
    x = max(left, 0)
    start, count = (z * rows + y) * columns + x, min(left + width, columns) - x
    weights = load_first(bell, ((z - top) * height + y - front) * width + x - left, count, LANES)
    return start, count, where(load_flags(usable, start, count), weights, 0.0)


@inline
def _around(centre: int, reach: int, length: int) -> range:
    return range(max(centre - reach, 0), min(centre + reach + 1, length))


@inline
def _is_within(shape: Shape, voxel: Voxel) -> bool:
    return 0 <= voxel[0] < shape[0] and 0 <= voxel[1] < shape[1] and 0 <= voxel[2] < shape[2]
