"""Matrix products on blocks, four rows by four columns at a time so that the sums stay in registers."""

from typing import Any

import numpy as np

from lrframe._core.arrays import LaneArray, Shape
from lrframe.linalg.simd.compiler import inline, subroutine
from lrframe.linalg.simd.lanes import HAS_WIDE_REGISTERS, where

Four = tuple[Any, Any, Any, Any]
# NumPy booleans, because Numba would compile `multiply` once for each Python one.
LOWER, WHOLE = np.True_, np.False_
# A larger factor is taken a few columns at a time, which stay in the second cache.
_CACHED_VALUES = 11_000


@inline
def four_from(first: int, stop: int) -> Four:
    """Give four consecutive indices. Those past the end repeat the last, so edges need no code of their own."""
    return first, min(first + 1, stop - 1), min(first + 2, stop - 1), min(first + 3, stop - 1)


@inline
def column_of(matrix: LaneArray, rows: Four, column: int) -> Four:
    return matrix[rows[0], column], matrix[rows[1], column], matrix[rows[2], column], matrix[rows[3], column]


@inline
def set_column(matrix: LaneArray, rows: Four, column: int, values: Four) -> None:
    matrix[rows[0], column], matrix[rows[1], column], matrix[rows[2], column], matrix[rows[3], column] = values


@inline
def scaled(values: Four, factor: Any) -> Four:
    return values[0] * factor, values[1] * factor, values[2] * factor, values[3] * factor


@inline
def add_scaled(sums: Four, values: Four, factor: Any) -> Four:
    return (
        sums[0] + values[0] * factor,
        sums[1] + values[1] * factor,
        sums[2] + values[2] * factor,
        sums[3] + values[3] * factor,
    )


@inline
def add_tile(sums: Four, left: LaneArray, rows: Four, right: LaneArray, columns: Four, start: int, stop: int) -> Four:
    """Add four rows of ``left[:, start:stop] @ right[:, start:stop].T`` to four columns of sums."""
    first, second, third, fourth = sums
    if not HAS_WIDE_REGISTERS:
        first, second = _add_two_columns(first, second, left, rows, right, columns[:2], max(start, 0), stop)
        third, fourth = _add_two_columns(third, fourth, left, rows, right, columns[2:], max(start, 0), stop)
        return first, second, third, fourth
    for k in range(max(start, 0), stop):
        values, factors = column_of(left, rows, k), column_of(right, columns, k)
        first = add_scaled(first, values, factors[0])
        second = add_scaled(second, values, factors[1])
        third = add_scaled(third, values, factors[2])
        fourth = add_scaled(fourth, values, factors[3])
    return first, second, third, fourth


@inline
def _add_two_columns(
    first: Four, second: Four, left: LaneArray, rows: Four, right: LaneArray, columns: Shape, start: int, stop: int
) -> tuple[Four, Four]:
    """Add half a tile, two rows at a time, for a processor with room for only four sums."""
    upper = _add_square((first[0], first[1], second[0], second[1]), left, rows[:2], right, columns, start, stop)
    lower = _add_square((first[2], first[3], second[2], second[3]), left, rows[2:], right, columns, start, stop)
    return (upper[0], upper[1], lower[0], lower[1]), (upper[2], upper[3], lower[2], lower[3])


@inline
def _add_square(
    sums: Four, left: LaneArray, rows: Shape, right: LaneArray, columns: Shape, start: int, stop: int
) -> Four:
    for k in range(start, stop):
        top, bottom, one, other = left[rows[0], k], left[rows[1], k], right[columns[0], k], right[columns[1], k]
        sums = sums[0] + top * one, sums[1] + bottom * one, sums[2] + top * other, sums[3] + bottom * other
    return sums


@inline
def zero_tile(matrix: LaneArray) -> Four:
    zero = where(matrix[0, 0] > 0.0, 0.0, 0.0)
    return (zero, zero, zero, zero), (zero, zero, zero, zero), (zero, zero, zero, zero), (zero, zero, zero, zero)


@subroutine
def multiply(left: LaneArray, right: LaneArray, out: LaneArray, part: np.bool_) -> None:
    """Set ``out = left @ right.T``: the `WHOLE` of it, or just its `LOWER` triangle. Rows must not be empty."""
    length = left.shape[1]
    panels = 1 + len(right) * length // _CACHED_VALUES
    for panel in range(panels):
        start, stop = length * panel // panels, length * (panel + 1) // panels
        for i in range(0, len(left), 4):
            rows = four_from(i, len(left))
            for j in range(0, i + 1 if part == LOWER else len(right), 4):
                columns, sums = four_from(j, len(right)), zero_tile(left)
                if panel:
                    sums = (
                        column_of(out, rows, columns[0]),
                        column_of(out, rows, columns[1]),
                        column_of(out, rows, columns[2]),
                        column_of(out, rows, columns[3]),
                    )
                first, second, third, fourth = add_tile(sums, left, rows, right, columns, start, stop)
                set_column(out, rows, columns[0], first)
                set_column(out, rows, columns[1], second)
                set_column(out, rows, columns[2], third)
                set_column(out, rows, columns[3], fourth)


@inline
def multiply_symmetric(lower: LaneArray, vector: LaneArray, out: LaneArray) -> None:
    """Multiply by a symmetric matrix, reading each element of its lower triangle once."""
    order = len(vector)
    for i in range(order % 4):
        out[i] = lower[i, i] * vector[i]
        for j in range(i):
            out[i] += lower[i, j] * vector[j]
            out[j] += lower[i, j] * vector[i]
    for i in range(order % 4, order, 4):
        rows = i, i + 1, i + 2, i + 3
        factors = vector[i], vector[i + 1], vector[i + 2], vector[i + 3]
        sums = scaled(factors, 0.0)
        for j in range(i):
            values = column_of(lower, rows, j)
            sums = add_scaled(sums, values, vector[j])
            out[j] = _add_products(out[j], values, factors)
        for j in range(i, i + 4):
            values = (
                lower[j, i],
                lower[max(j, i + 1), min(j, i + 1)],
                lower[max(j, i + 2), min(j, i + 2)],
                lower[i + 3, j],
            )
            sums = add_scaled(sums, values, vector[j])
        out[i], out[i + 1], out[i + 2], out[i + 3] = sums


@inline
def _add_products(total: Any, values: Four, factors: Four) -> Any:
    return total + values[0] * factors[0] + values[1] * factors[1] + values[2] * factors[2] + values[3] * factors[3]


@inline
def trace(matrix: LaneArray) -> Any:
    total = matrix[0, 0]
    for i in range(1, len(matrix)):
        total += matrix[i, i]
    return total


@inline
def dot(left: LaneArray, right: LaneArray) -> LaneArray:
    # Two sums, so that each addition need not wait for the one before.
    even = left[0] * right[0]
    odd = 0.0
    for j in range(1, len(left)):
        even, odd = odd + left[j] * right[j], even
    return even + odd


@inline
def remove_component(vector: LaneArray, direction: LaneArray) -> None:
    """Make `vector` orthogonal to a unit vector."""
    overlap = dot(vector, direction)
    for j in range(len(vector)):
        vector[j] -= overlap * direction[j]


@inline
def remove_components(vector: LaneArray, directions: LaneArray) -> None:
    """Make `vector` orthogonal to orthonormal rows, four at a time."""
    count, length = directions.shape
    for first in range(0, count, 4):
        rows = four_from(first, count)
        sums = scaled(column_of(directions, rows, 0), -vector[0])
        for j in range(1, length):
            sums = add_scaled(sums, column_of(directions, rows, j), -vector[j])
        # A repeated row must not count twice.
        overlaps = (
            sums[0],
            sums[1] * _is_before(first + 1, count),
            sums[2] * _is_before(first + 2, count),
            sums[3] * _is_before(first + 3, count),
        )
        for j in range(length):
            vector[j] = _add_products(vector[j], column_of(directions, rows, j), overlaps)


@inline
def _is_before(index: int, stop: int) -> float:
    return 1.0 if index < stop else 0.0
