"""Eigenvalues and chosen eigenvectors of symmetric tridiagonal matrices whose norm is at most 1."""

import math

from lrframe._core.arrays import Floats, LaneArray
from lrframe.linalg.products import dot, remove_component
from lrframe.linalg.simd.compiler import inline, subroutine
from lrframe.linalg.simd.lanes import any_lane, where

_EPSILON = 2.0**-24
_MAX_SWEEPS = 30
# Keeps every quotient finite and every product clear of the slow subnormal numbers.
_SMALLEST_SQUARE = 1e-18
# Inverse iteration leaves vectors orthogonal to about _EPSILON / gap, so only close ones need more.
_CLOSE_EIGENVALUES = 1e-3


@subroutine
def find_eigenvalues(diagonal: LaneArray, off_diagonal: LaneArray, values: LaneArray, squares: LaneArray) -> None:
    """Fill `values`, in no order, by the root-free QR iteration of Pal, Walker and Kahan."""
    order = len(diagonal)
    for i in range(order):
        values[i] = diagonal[i]
        squares[i] = off_diagonal[i] * off_diagonal[i]
    for last in range(order - 1, 0, -1):
        for _ in range(_MAX_SWEEPS):
            if not any_lane(squares[last - 1] > _EPSILON**2):
                break
            _sweep(values, squares, last)


@inline
def _sweep(values: LaneArray, squares: LaneArray, last: int) -> None:
    """Make one QR step on rows 0 to `last`, with Wilkinson's shift. Sines and cosines are kept squared."""
    coupling = max(squares[last - 1], _SMALLEST_SQUARE)
    half_gap = 0.5 * (values[last - 1] - values[last])
    radius = math.sqrt(half_gap * half_gap + coupling)
    shift = values[last] - coupling / where(half_gap > 0.0, half_gap + radius, half_gap - radius)
    cosine, sine = 1.0, 0.0
    gamma = values[0] - shift
    pivot = gamma * gamma
    for i in range(last):
        coupling = max(squares[i], _SMALLEST_SQUARE)
        total = pivot + coupling
        if i > 0:
            squares[i - 1] = sine * total
        pivot_if_singular = cosine * coupling
        reciprocal = 1.0 / total
        cosine, sine = pivot * reciprocal, coupling * reciprocal
        previous_gamma = gamma
        gamma = cosine * (values[i + 1] - shift) - sine * previous_gamma
        values[i] = previous_gamma + (values[i + 1] - gamma)
        pivot = where(pivot > _SMALLEST_SQUARE**2, gamma * gamma * (total / pivot), pivot_if_singular)
    squares[last - 1] = sine * pivot
    values[last] = shift + gamma


@inline
def sort_largest(values: LaneArray, count: int) -> None:
    """Bring the `count` largest values to the front, in descending order."""
    for place in range(count):
        largest = values[place]
        for other in range(place + 1, len(values)):
            largest, values[other] = max(largest, values[other]), min(largest, values[other])
        values[place] = largest


@subroutine
def find_eigenvectors(
    diagonal: LaneArray, off_diagonal: LaneArray, values: LaneArray, starts: Floats, vectors: LaneArray, work: LaneArray
) -> None:
    """Fill each row of `vectors` by inverse iteration from a row of `starts`. `values` are in descending order."""
    order = len(diagonal)
    for index in range(len(vectors)):
        vector = vectors[index]
        _factorise(diagonal, off_diagonal, values[index], work)
        for j in range(order):
            vector[j] = starts[index, j]
        for _ in range(2):
            _solve(work, vector)
            for earlier in range(index):
                if any_lane(values[earlier] - values[index] < _CLOSE_EIGENVALUES):
                    remove_component(vector, vectors[earlier])
            scale = 1.0 / math.sqrt(dot(vector, vector) + _SMALLEST_SQUARE)
            for j in range(order):
                vector[j] *= scale


@inline
def _factorise(diagonal: LaneArray, off_diagonal: LaneArray, shift: LaneArray, factors: LaneArray) -> None:
    """Eliminate with row exchanges in ``T - shift I``, which leaves three upper diagonals."""
    reciprocals, beside, beyond, multipliers, exchanged = factors[0], factors[1], factors[2], factors[3], factors[4]
    order = len(diagonal)
    head, tail = diagonal[0] - shift, off_diagonal[0]
    for i in range(order - 1):
        below, centre, right = off_diagonal[i], diagonal[i + 1] - shift, off_diagonal[i + 1]
        exchange = abs(below) > abs(head)
        reciprocal = _safe_reciprocal(where(exchange, below, head))
        multiplier = where(exchange, head, below) * reciprocal
        pivot_beside, pivot_beyond = where(exchange, centre, tail), where(exchange, right, 0.0)
        head = where(exchange, tail, centre) - multiplier * pivot_beside
        tail = where(exchange, 0.0, right) - multiplier * pivot_beyond
        reciprocals[i], beside[i], beyond[i] = reciprocal, pivot_beside, pivot_beyond
        multipliers[i], exchanged[i] = multiplier, where(exchange, 1.0, 0.0)
    reciprocals[order - 1] = _safe_reciprocal(head)


@inline
def _safe_reciprocal(pivot: LaneArray) -> LaneArray:
    return 1.0 / where(abs(pivot) > _EPSILON, pivot, _EPSILON)


@inline
def _solve(factors: LaneArray, vector: LaneArray) -> None:
    reciprocals, beside, beyond, multipliers, exchanged = factors[0], factors[1], factors[2], factors[3], factors[4]
    order = len(vector)
    carried = vector[0]
    for i in range(order - 1):
        exchange = exchanged[i] > 0.0
        following = vector[i + 1]
        settled = where(exchange, following, carried)
        carried = where(exchange, carried, following) - multipliers[i] * settled
        vector[i] = settled
    nearer, further = carried * reciprocals[order - 1], 0.0
    vector[order - 1] = nearer
    for i in range(order - 2, -1, -1):
        nearer, further = (vector[i] - beyond[i] * further - beside[i] * nearer) * reciprocals[i], nearer
        vector[i] = nearer
