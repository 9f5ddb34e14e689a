"""Keep the components over a threshold whole, and one share of all the others. Only the first need their vectors."""

import math
from typing import Any, NamedTuple

import numpy as np

from lrframe._core.arrays import Floats, LaneArray
from lrframe.linalg.blocks import block_view, empty_blocks, oriented
from lrframe.linalg.decomposition import WORK_ROWS, apply_gains, reduce_gram, starting_vectors
from lrframe.linalg.groups import GroupsInPlace, add_groups, read_groups
from lrframe.linalg.householder import reflect_back
from lrframe.linalg.simd.compiler import inline, kernel
from lrframe.linalg.simd.lanes import LANES, any_lane, where
from lrframe.linalg.simd.memory import lanes_view
from lrframe.linalg.tridiagonal import find_eigenvalues, find_eigenvectors, sort_largest

_BAND_ROWS = 4


class Damping(NamedTuple):
    """Which components to keep whole, and how much of the rest."""

    threshold: float
    """On the squared singular values, as a factor on a group's noise variance."""
    allowance: float
    """The energy to leave in the rest, over that of the whole ones. Without centring, the largest does not count."""
    largest_gain: float


def damp(groups: GroupsInPlace, damping: Damping, *, centre: bool = True) -> None:
    """Blend each group with its weak components damped. With `centre`, its mean patch is kept whole."""
    rows, columns = groups.sides
    order = min(rows, columns)
    blocks, squares = empty_blocks(3, rows + 1, columns), empty_blocks(4, max(order, WORK_ROWS), order)
    _damp(groups, tuple(map(float, damping)), centre, starting_vectors(order, order), blocks, squares)


@kernel
def _damp(
    groups: GroupsInPlace, damping: tuple[float, ...], centre: bool, starts: Floats, blocks: Floats, squares: Floats
) -> None:
    """Blend ``mean + g X + (1 - g) U U' X``, where U has the components that stay whole."""
    (count, rows), columns = groups.corners.shape, len(groups.taper)
    order, by_rows = min(rows, columns), rows < columns
    with_mean, result = block_view(blocks, 0, rows + 1, columns), block_view(blocks, 1, groups.blended, columns)
    block, coefficients = oriented(with_mean[:rows], by_rows), oriented(block_view(blocks, 2, rows, columns), by_rows)
    gram, vectors = block_view(squares, 0, order, order), block_view(squares, 1, order, order)
    band, work = block_view(squares, 2, _BAND_ROWS, order), block_view(squares, 3, WORK_ROWS, order)
    values, gains = band[2], band[3]
    for first in range(0, count, LANES):
        read_groups(groups.source, groups, first, centre, with_mean)
        scale = reduce_gram(block, gram, band, work)
        find_eigenvalues(band[0], band[1], values, work[0])
        ranks, gain = _rank_and_gain(values, lanes_view(groups.per_group, first, LANES)[0] / scale, damping, centre)
        most = 1
        while any_lane(ranks > np.float32(most)):
            most += 1
        sort_largest(values, most)
        find_eigenvectors(band[0], band[1], values, starts, vectors[:most], work)
        reflect_back(gram, vectors[:most])
        for i in range(most):
            gains[i] = where(ranks > np.float32(i), 1.0 - gain, 0.0)
        apply_gains(block, vectors[:most], gains, coefficients[:most], oriented(result, by_rows))
        for i in range(len(result)):
            for j in range(columns):
                result[i, j] += gain * with_mean[i, j]
        add_groups(result, with_mean[rows], ranks, groups, first)


@inline
def _rank_and_gain(values: LaneArray, variance: Any, damping: tuple[float, ...], centre: bool) -> tuple[Any, Any]:
    """Return how many components stay whole, and the gain on the others."""
    threshold, allowance, largest_gain = damping
    sort_largest(values, 1)
    ranks = whole = rest = 0.0 * variance
    for i in range(len(values)):
        is_whole = values[i] > threshold * variance
        ranks += where(is_whole, 1.0, 0.0)
        rest += where(is_whole, 0.0, max(values[i], 0.0))
        if centre or i:
            whole += where(is_whole, values[i], 0.0)
    return ranks, min(math.sqrt(allowance * whole / (rest + variance)), largest_gain)
