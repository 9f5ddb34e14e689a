"""The singular values of a batch of small matrices, and then as few singular vectors as are wanted.

For a centred matrix X with its shorter side as rows, X X' = U S^2 U'. Scaling the singular values by gains g then
gives U diag(g) U' X, so the right singular vectors are never needed. The steps are LAPACK's for a symmetric matrix:
Householder reduction (ssytrd), root-free QR for the eigenvalues (ssterf), and inverse iteration (sstein).
"""

import functools
from typing import Any

import numpy as np

from lrframe._core.arrays import Array, Floats, Indices, LaneArray
from lrframe.linalg.blocks import block_view, empty_blocks, oriented, read_block, remove_mean_row, write_block
from lrframe.linalg.householder import reflect_back, tridiagonalise
from lrframe.linalg.products import LOWER, WHOLE, multiply, trace
from lrframe.linalg.simd.compiler import inline, kernel
from lrframe.linalg.simd.lanes import LANES
from lrframe.linalg.simd.memory import aligned_empty, lanes_view
from lrframe.linalg.tridiagonal import find_eigenvalues, find_eigenvectors

# The tridiagonal recurrences wait on one division after another. Two blocks side by side fill the gaps.
_PAIR = 2 * LANES
WORK_ROWS = 5


class Decomposition:
    """The Gram matrices of the rows, or of the columns, reduced as far as their eigenvalues. Use it once."""

    def __init__(self, matrices: Floats, *, by_rows: bool, centre: bool) -> None:
        self._shape = count, rows, columns = matrices.shape
        self._by_rows = by_rows
        self._order = order = rows if by_rows else columns
        block_count, lanes = -(-count // LANES), -(-count // _PAIR) * _PAIR
        self._blocks = empty_blocks(block_count + 1, rows + 1, columns)
        self._reflections = empty_blocks(block_count, order, order)
        self._bands = aligned_empty(3, order, lanes + LANES)
        self._bands[..., block_count * LANES :] = 0
        self._work = aligned_empty(WORK_ROWS, order, _PAIR)
        scales = np.empty((1, lanes), np.float32)
        _decompose(matrices, by_rows, centre, self._blocks, self._reflections, self._bands, scales, self._work)

        values = np.sort(self._bands[2, :, :count].T, axis=1)[:, ::-1]
        # Spare lanes repeat the last matrix, here as in the blocks.
        self._lane_matrix = np.minimum(np.arange(lanes), count - 1)
        self._bands[2, :, :lanes] = values[self._lane_matrix].T
        self.eigenvalues: Floats = np.maximum(values, 0) * scales[0, :count, None]
        """(count, order), descending."""

    def rebuild(self, gains: Floats) -> Floats:
        """Return the matrices with each singular value multiplied by its gain."""
        lane_gains = np.ascontiguousarray(gains[self._lane_matrix].T)
        in_use = (lane_gains != 0).reshape(self._order, -1, LANES).any(axis=2)
        ranks = (in_use * np.arange(1, self._order + 1)[:, None]).max(axis=0, initial=1)
        out = aligned_empty(*self._shape)
        _rebuild(out, self._blocks, self._by_rows, lane_gains, *self._vector_arguments(ranks))
        return out

    def vectors(self, rank: int) -> Floats:
        """Return the leading eigenvectors, as (count, rank, order)."""
        out = aligned_empty(self._shape[0], rank, self._order)
        ranks = np.full(len(self._lane_matrix) // LANES, rank)
        _write_vectors(out, empty_blocks(1, rank + 1, self._order), *self._vector_arguments(ranks))
        return out

    def _vector_arguments(self, ranks: Indices) -> tuple[Array, ...]:
        room = aligned_empty(int(ranks.max()), self._order | 1, _PAIR)
        return self._reflections, self._bands, ranks, starting_vectors(self._order, self._order), room, self._work


@functools.cache
def starting_vectors(count: int, length: int) -> Floats:
    return np.random.default_rng(0).standard_normal((count, length), np.float32)


@kernel
def _decompose(
    matrices: Floats,
    by_rows: bool,
    centre: bool,
    blocks: Floats,
    reflections: Floats,
    bands: Floats,
    scales: Floats,
    work: Floats,
) -> None:
    """Find the eigenvalues of each Gram matrix, divided by its trace, which goes to `scales`.

    `matrices` is (count, rows, columns). Each block is kept, centred, with its mean in a last row.
    `bands` is (3, order, matrices), and takes the diagonal, the off-diagonal and the eigenvalues.
    """
    count, rows, columns = matrices.shape
    order = bands.shape[1]
    for first in range(0, count, LANES):
        with_mean = block_view(blocks, first // LANES, rows + 1, columns)
        block, gram = with_mean[:rows], block_view(reflections, first // LANES, order, order)
        read_block(matrices, first, block)
        remove_mean_row(block, with_mean[rows], centre)
        scale = reduce_gram(oriented(block, by_rows), gram, lanes_view(bands, first, LANES), lanes_view(work, 0, LANES))
        lanes_view(scales, first, LANES)[0] = scale
    for first in range(0, count, _PAIR):
        pair = lanes_view(bands, first, _PAIR)
        find_eigenvalues(pair[0], pair[1], pair[2], lanes_view(work, 0, _PAIR)[0])


@inline
def reduce_gram(block: LaneArray, gram: LaneArray, band: LaneArray, work: LaneArray) -> Any:
    """Make the rows' Gram matrix, divided by its trace, tridiagonal in `band`. Return the trace."""
    multiply(block, block, gram, LOWER)
    scale = max(trace(gram), 1e-30)
    reciprocal = 1.0 / scale
    for i in range(len(gram)):
        for j in range(i + 1):
            gram[i, j] *= reciprocal
    tridiagonalise(gram, band[0], band[1], work)
    return scale


@inline
def apply_gains(block: LaneArray, basis: LaneArray, gains: LaneArray, coefficients: LaneArray, out: LaneArray) -> None:
    """Fill `out` with the first rows and columns of ``U diag(gains) U' X``, U' being the (rank, order) basis.

    U is lost, and `out` may be a part of the (order, columns) block X.
    """
    rows, columns = out.shape
    multiply(basis, block.T[:columns], coefficients, WHOLE)
    for i in range(len(basis)):
        for j in range(rows):
            basis[i, j] *= gains[i]
    multiply(basis.T[:rows], coefficients.T[:columns], out, WHOLE)


@inline
def _next_basis(
    first: int, reflections: Floats, bands: Floats, ranks: Indices, starts: Floats, room: Floats, work: Floats
) -> LaneArray:
    """Return the leading eigenvectors of a block, one to a row. Blocks must be taken in order."""
    index, order = first // LANES, bands.shape[1]
    if first % _PAIR == 0:
        pair = lanes_view(bands, first, _PAIR)
        wanted = lanes_view(room, 0, _PAIR)[: max(ranks[index], ranks[index + 1]), :order]
        find_eigenvectors(pair[0], pair[1], pair[2], starts, wanted, lanes_view(work, 0, _PAIR))
    basis = lanes_view(room, first % _PAIR, LANES)[: ranks[index], :order]
    reflect_back(block_view(reflections, index, order, order), basis)
    return basis


@kernel
def _rebuild(
    out: Floats,
    blocks: Floats,
    by_rows: bool,
    gains: Floats,
    reflections: Floats,
    bands: Floats,
    ranks: Indices,
    starts: Floats,
    room: Floats,
    work: Floats,
) -> None:
    """Set each (rows, columns) matrix of `out` to ``mean + U diag(gains) U' X``. `gains` is (order, matrices)."""
    count, rows, columns = out.shape
    for first in range(0, count, LANES):
        basis = _next_basis(first, reflections, bands, ranks, starts, room, work)
        with_mean = block_view(blocks, first // LANES, rows + 1, columns)
        block = oriented(with_mean[:rows], by_rows)
        coefficients = oriented(block_view(blocks, len(blocks) - 1, rows, columns), by_rows)[: len(basis)]
        apply_gains(block, basis, lanes_view(gains, first, LANES), coefficients, block)
        write_block(with_mean[:rows], with_mean[rows], out, first)


@kernel
def _write_vectors(
    out: Floats,
    blocks: Floats,
    reflections: Floats,
    bands: Floats,
    ranks: Indices,
    starts: Floats,
    room: Floats,
    work: Floats,
) -> None:
    """Fill (count, rank, order) `out` with each Gram matrix's leading eigenvectors."""
    count, rank, order = out.shape
    padded = block_view(blocks, 0, rank + 1, order)
    for first in range(0, count, LANES):
        basis = _next_basis(first, reflections, bands, ranks, starts, room, work)
        for j in range(order):
            padded[rank, j] = 0.0
            for i in range(rank):
                padded[i, j] = basis[i, j]
        write_block(padded[:rank], padded[rank], out, first)
