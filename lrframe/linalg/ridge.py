"""Wiener filtering of many small matrices at once, by Cholesky factors instead of eigenvectors."""

import math
from typing import Any

from lrframe._core.arrays import Floats, LaneArray
from lrframe.linalg.blocks import as_matrices, block_view, empty_blocks, oriented
from lrframe.linalg.groups import GroupsInPlace, add_groups, read_groups
from lrframe.linalg.products import (
    LOWER,
    WHOLE,
    add_scaled,
    add_tile,
    column_of,
    four_from,
    multiply,
    scaled,
    set_column,
    trace,
    zero_tile,
)
from lrframe.linalg.simd.compiler import inline, kernel, subroutine
from lrframe.linalg.simd.lanes import LANES
from lrframe.linalg.simd.memory import lanes_view

# Below this share of the trace, rounding could leave the Gram matrix indefinite.
_SMALLEST_RIDGE = 5e-7


def ridge_filter(matrices: Floats, pilots: Floats, ridge: float, *, centre: bool = True) -> tuple[Floats, Floats]:
    """Filter each matrix along its shorter side by ``G (G + ridge I)^-1``, G being its pilot's Gram matrix.

    Parameters
    ----------
    matrices, pilots : (count, rows, ...) arrays
        Further axes are flattened into the columns, which count as the shorter side of a square.
    ridge : float
        The squared singular value of the pilot at which the gain is one half.
    centre : bool
        Take the mean row out of both first, and put the matrix's back afterwards.

    Returns
    -------
    filtered : float32 array shaped like `matrices`
    ranks : (count,) float32 array
        The sum of each filter's gains.
    """
    if pilots.shape != matrices.shape:
        raise ValueError(f"pilots of shape {pilots.shape} do not fit matrices of shape {matrices.shape}")
    groups = GroupsInPlace.of_matrices(as_matrices(matrices), as_matrices(pilots))
    ridge_filter_in_place(groups, ridge, centre=centre)
    return groups.matrices.reshape(matrices.shape), groups.ranks


def ridge_filter_in_place(groups: GroupsInPlace, ridge: float, *, centre: bool = True) -> None:
    """Do as `ridge_filter` does, with `ridge` as a factor on each group's noise variance."""
    rows, columns = groups.sides
    order = min(rows, columns)
    _filter(groups, float(ridge), centre, empty_blocks(2, rows + 1, columns), empty_blocks(1, 2 * order, order))


@kernel
def _filter(groups: GroupsInPlace, ridge: float, centre: bool, blocks: Floats, squares: Floats) -> None:
    """Blend ``mean + G (G + ridge I)^-1 (X - mean)``, with G = P P' along the shorter side of the centred pilot P.

    With P = U S V', the gain on each column of U is ``s^2 / (s^2 + ridge)``: the empirical Wiener filter of NL-Bayes'
    second step (Lebrun, Buades and Morel, 2013).
    """
    (count, rows), columns = groups.corners.shape, len(groups.taper)
    order, by_rows = min(rows, columns), rows < columns
    with_mean, result = block_view(blocks, 0, rows + 1, columns), block_view(blocks, 1, rows, columns)
    block, stacked = oriented(with_mean[:rows], by_rows), block_view(squares, 0, 2 * order, order)
    for first in range(0, count, LANES):
        read_groups(groups.pilot, groups, first, centre, with_mean)
        ranks = fit_filter(block, ridge * lanes_view(groups.per_group, first, LANES)[0], stacked)
        read_groups(groups.source, groups, first, centre, with_mean)
        multiply(stacked[:order], block.T, oriented(result, by_rows), WHOLE)
        add_groups(result, with_mean[rows], ranks, groups, first)


@inline
def fit_filter(pilot: LaneArray, ridge: Any, stacked: LaneArray) -> Any:
    """Put the filter for the pilot's rows in the top half of `stacked`, and return the sum of its gains."""
    square = stacked[: len(pilot)]
    multiply(pilot, pilot, square, LOWER)
    _gram_to_filter(stacked, ridge)
    return max(trace(square), 0.0)


@subroutine
def _gram_to_filter(stacked: LaneArray, ridge: Any) -> None:
    """Replace the lower triangle of G, in the top half of `stacked`, by all of ``I - ridge (G + ridge I)^-1``."""
    order = stacked.shape[1]
    square, root = stacked[:order], stacked[order:]
    safe_ridge = max(trace(square) * _SMALLEST_RIDGE, ridge)
    for i in range(order):
        square[i, i] += safe_ridge
        for j in range(order):
            root[i, j] = 0.0
        root[i, i] = math.sqrt(safe_ridge)
    # Cholesky's recurrence, run on past the matrix, divides the rows under it by the factor.
    for panel in range(0, order, 4):
        columns = four_from(panel, order)
        stop = order + columns[3] + 1
        for i in range(panel, stop, 4):
            rows = four_from(i, stop)
            earlier = add_tile(zero_tile(stacked), stacked, rows, stacked, columns, i - order, panel)
            for j in range(panel, columns[3] + 1):
                remainders = add_scaled(column_of(stacked, rows, j), earlier[j - panel], -1.0)
                for k in range(panel, j):
                    remainders = add_scaled(remainders, column_of(stacked, rows, k), -square[j, k])
                # The diagonal keeps the reciprocals of the factor's.
                reciprocal = (
                    1.0 / math.sqrt(max(remainders[j - panel], 0.5 * safe_ridge)) if i == panel else square[j, j]
                )
                set_column(stacked, rows, j, scaled(remainders, reciprocal))
                square[j, j] = reciprocal
    for i in range(0, order, 4):
        # The root is upper triangular, so these rows have nothing before column i.
        multiply(root[i : i + 4, i:], root[: i + 4, i:], square[i : i + 4], WHOLE)
    for i in range(order):
        for j in range(i):
            square[i, j] = square[j, i] = -square[i, j]
        square[i, i] = 1.0 - square[i, i]
