"""Truncated SVD at a known threshold, without decomposing the noise under it.

Lanczos' iteration makes the Gram matrix tridiagonal one row at a time, and the largest eigenvalues show first. It stops
a few steps after the last one has crossed the threshold. So components well over the threshold are exact, while one
that barely passes may be missed or mixed with its neighbours.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lrframe._core.arrays import Floats, LaneArray
from lrframe.linalg.blocks import block_view, empty_blocks, oriented
from lrframe.linalg.decomposition import WORK_ROWS, apply_gains, starting_vectors
from lrframe.linalg.groups import GroupsInPlace, add_groups, by_spread, read_groups
from lrframe.linalg.products import LOWER, WHOLE, dot, multiply, multiply_symmetric, remove_components, trace
from lrframe.linalg.simd.compiler import kernel, subroutine
from lrframe.linalg.simd.lanes import LANES, any_lane, where
from lrframe.linalg.simd.memory import lanes_view
from lrframe.linalg.tridiagonal import find_eigenvalues, find_eigenvectors, sort_largest

# Far under rounding. It gives the iteration a new direction once it has exhausted an invariant subspace.
_NUDGE = 1e-10
_TINY = 1e-30
_MOST_PASSES = 3
_BAND_ROWS = 4
TRUNCATION_ROWS = _BAND_ROWS + WORK_ROWS


class Truncation(NamedTuple):
    """Which components to keep, and how much of them.

    At r times the threshold, the gain is ``sqrt((1 - root / r) (1 - other_root / r))``.
    """

    threshold: float
    """On the squared singular values, as a factor on a group's noise variance."""
    patience: float
    """How many steps in a row may find no more components before the search ends."""
    root: float = 0.0
    other_root: float = 0.0


def truncate(groups: GroupsInPlace, truncation: Truncation, *, centre: bool = True) -> None:
    """Blend each group's leading components. With `centre`, its mean patch is taken out first and kept whole."""
    rows, columns = groups.sides
    order = min(rows, columns)
    blocks, squares = empty_blocks(2, rows + 1, columns), empty_blocks(3, max(order, TRUNCATION_ROWS), order)
    # A block takes as long as its highest rank does, so groups of like rank go together.
    turns, per_group = by_spread(groups), groups.per_group.copy()
    groups.per_group[0].take(turns, out=per_group[0, : len(turns)])
    in_turn = groups._replace(corners=groups.corners.take(turns, axis=0), per_group=per_group)
    _truncate(in_turn, tuple(map(float, truncation)), centre, starting_vectors(order, rows), blocks, squares)
    groups.ranks[turns] = in_turn.ranks


@kernel
def _truncate(
    groups: GroupsInPlace,
    truncation: tuple[float, ...],
    centre: bool,
    starts: Floats,
    blocks: Floats,
    squares: Floats,
) -> None:
    (count, rows), columns = groups.corners.shape, len(groups.taper)
    order = min(rows, columns)
    with_mean, spare = block_view(blocks, 0, rows + 1, columns), block_view(blocks, 1, rows, columns)
    gram, krylov = block_view(squares, 0, order, order), block_view(squares, 1, order, order)
    room = spare, gram, krylov, block_view(squares, 2, TRUNCATION_ROWS, order)
    for first in range(0, count, LANES):
        read_groups(groups.source, groups, first, centre, with_mean)
        variance = lanes_view(groups.per_group, first, LANES)[0]
        ranks = truncate_block(with_mean[:rows], groups.blended, variance, truncation, starts, room)
        add_groups(with_mean, with_mean[rows], ranks, groups, first)


@subroutine
def truncate_block(
    matrix: LaneArray,
    wanted: int,
    variance: Any,
    truncation: tuple[float, ...],
    starts: Floats,
    room: tuple[LaneArray, ...],
) -> Any:
    """Truncate the first `wanted` rows of a matrix in place, and return its rank.

    `room` has an array like the matrix, two squares of its shorter side, and `TRUNCATION_ROWS` rows of that length.
    """
    by_rows, (other, gram, krylov, work) = len(matrix) < matrix.shape[1], room
    block, band, spare = oriented(matrix, by_rows), work[:_BAND_ROWS], work[_BAND_ROWS:]
    multiply(block, block, gram, LOWER)
    scale = 1.0 / max(trace(gram), _TINY)
    factor, patience, root, other_root = truncation
    threshold = factor * variance * scale
    # The start is random over the patches alone, so that the order of the voxels does not matter.
    for j in range(len(block)):
        spare[0, j] = starts[0, j] if by_rows else 0.0
    for i in range(0 if by_rows else len(matrix)):
        share = starts[0, i] * math.sqrt(scale)
        for j in range(len(block)):
            spare[0, j] += matrix[i, j] * share
    steps, ranks = _iterate(gram, scale, threshold, patience, starts, krylov, band, spare[0])
    if not any_lane(ranks > 0.0):
        for i in range(wanted):
            for j in range(matrix.shape[1]):
                matrix[i, j] = 0.0
        return ranks

    most = 1
    while any_lane(ranks > np.float32(most)):
        most += 1
    diagonal, off_diagonal, values, gains = band[0, :steps], band[1, :steps], band[2, :steps], band[3]
    find_eigenvalues(diagonal, off_diagonal, values, spare[0])
    sort_largest(values, most)
    ritz, basis = oriented(other, by_rows)[:most, :steps], gram[:most]
    find_eigenvectors(diagonal, off_diagonal, values, starts, ritz, spare)
    multiply(ritz, krylov[:steps].T, basis, WHOLE)
    for i in range(most):
        inverse = threshold / max(values[i], threshold)
        gains[i] = where(
            ranks > np.float32(i), math.sqrt(max((1.0 - root * inverse) * (1.0 - other_root * inverse), 0.0)), 0.0
        )
    apply_gains(block, basis, gains, oriented(other, by_rows)[:most], oriented(matrix[:wanted], by_rows))
    return ranks


@subroutine
def _iterate(
    gram: LaneArray,
    scale: Any,
    threshold: Any,
    patience: float,
    starts: Floats,
    krylov: LaneArray,
    band: LaneArray,
    vector: LaneArray,
) -> tuple[int, Any]:
    """Reduce ``scale * gram``, whose trace is 1, from `vector`. Return the steps, and the eigenvalues over `threshold`.

    The rows of `krylov` become an orthonormal basis, and `band` the diagonal and off-diagonal in it. A lane that is
    done goes on with zeros, so its result does not depend on the other lanes.
    """
    order = len(vector)
    ranks = quiet = coupling = 0.0 * scale
    going = pivot = left = ranks + 1.0
    for step in range(order):
        latest = krylov[step]
        for j in range(order):
            vector[j] += _NUDGE * starts[step, j]
        square = dot(vector, vector)
        for _ in range(_MOST_PASSES):
            remove_components(vector, krylov[:step])
            earlier, square = square, dot(vector, vector)
            # What is left of a vector that lay mostly in the basis is far from orthogonal to it (Kahan and Parlett).
            if not any_lane(2.0 * square < earlier * going):
                break
        length = math.sqrt(square + _TINY)
        factor = going / length
        for j in range(order):
            latest[j] = vector[j] * factor
        if step:
            band[1, step - 1] = coupling = length * going
        multiply_symmetric(gram, latest, vector)
        band[0, step] = own = dot(vector, latest) * scale
        band[1, step] = 0.0
        before = krylov[max(step - 1, 0)]
        for j in range(order):
            vector[j] = vector[j] * scale - own * latest[j] - coupling * before[j]
        # By Sylvester's law of inertia, each positive pivot of T - threshold is one more eigenvalue over it.
        pivot = own - threshold - coupling * coupling / where(abs(pivot) > _TINY, pivot, _TINY)
        ranks += where(pivot > 0.0, going, 0.0)
        quiet = where(pivot > 0.0, 0.0, quiet + 1.0)
        left -= own
        # While the rest of the trace is more than eigenvalues under the threshold could hold, one is still missing.
        going = where(quiet < patience, going, where(left > threshold * np.float32(order - 1 - step), going, 0.0))
        if not any_lane(going > 0.0):
            return step + 1, ranks
    return order, ranks
