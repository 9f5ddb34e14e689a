"""Shrink the singular values of many small matrices at once."""

import functools
from collections.abc import Callable

import numpy as np

from lrframe.arrays import Floats, Indices
from lrframe.linalg.blocks import as_matrices, block_view, empty_blocks, read_block, remove_mean_row, wide, write_block
from lrframe.linalg.compiler import kernel
from lrframe.linalg.householder import reflect_back, tridiagonalise
from lrframe.linalg.lanes import LANES
from lrframe.linalg.memory import aligned_empty, lanes_view
from lrframe.linalg.products import LOWER, WHOLE, multiply, trace
from lrframe.linalg.tridiagonal import find_eigenvalues, find_eigenvectors

# The tridiagonal recurrences wait on one division after another. Two blocks side by side fill the gaps.
_PAIR = 2 * LANES
_WORK_ROWS = 5


def shrink(matrices: Floats, gain: Callable[[Floats], Floats], *, centre: bool = True) -> tuple[Floats, Floats]:
    """Multiply each singular value of each matrix by a gain that depends on the matrix's spectrum.

    Only the singular vectors up to the last non-zero gain are computed, so low ranks are fast.

    Parameters
    ----------
    matrices : (count, rows, ...) array
        Further axes are flattened into the columns.
    gain : callable
        Maps the squared singular values, (count, min(rows, columns)) in descending order, to as many gains.
    centre : bool
        Take the mean row out first and put it back afterwards.

    Returns
    -------
    shrunk : float32 array shaped like `matrices`
    gains : (count, min(rows, columns)) float32 array

    Notes
    -----
    The work is in float32 on the smaller Gram matrix, so singular values under about 1e-3 of the largest
    are not resolved.
    """
    flat = as_matrices(matrices)
    count, rows, columns = flat.shape
    order = min(rows, columns)
    block_count = -(-count // LANES)
    lanes = -(-count // _PAIR) * _PAIR
    blocks = empty_blocks(block_count + 1, rows + 1, columns)
    reflections = empty_blocks(block_count, order, order)
    bands = aligned_empty(3, order, lanes + LANES)
    bands[..., block_count * LANES :] = 0
    scales = np.empty((1, lanes), np.float32)
    work = aligned_empty(_WORK_ROWS, order, _PAIR)
    _decompose(flat, centre, blocks, reflections, bands, scales, work)

    values = np.sort(bands[2, :, :count].T, axis=1)[:, ::-1]
    gains = np.asarray(gain(np.maximum(values, 0) * scales[0, :count, None]), np.float32)
    if gains.shape != values.shape:
        raise ValueError(f"expected gains of shape {values.shape}, got {gains.shape}")
    # Spare lanes repeat the last matrix, here as in the blocks.
    lane_matrix = np.minimum(np.arange(lanes), count - 1)
    bands[2, :, :lanes] = values[lane_matrix].T
    lane_gains = np.ascontiguousarray(gains[lane_matrix].T)
    in_use = (lane_gains != 0).reshape(order, -1, LANES).any(axis=2)
    ranks = (in_use * np.arange(1, order + 1)[:, None]).max(axis=0, initial=1)

    shrunk = aligned_empty(*flat.shape)
    vectors = aligned_empty(ranks.max(), order | 1, _PAIR)
    _rebuild(blocks, reflections, bands, lane_gains, ranks, _starting_vectors(order), vectors, work, shrunk)
    return shrunk.reshape(matrices.shape), gains


@functools.cache
def _starting_vectors(order: int) -> Floats:
    return np.random.default_rng(0).standard_normal((order, order), np.float32)


@kernel
def _decompose(
    matrices: Floats, centre: bool, blocks: Floats, reflections: Floats, bands: Floats, scales: Floats, work: Floats
) -> None:
    """Find the eigenvalues of each Gram matrix, divided by its trace, which goes to `scales`.

    Each block is kept, centred, with its mean in a last row. `bands` takes the diagonal, the off-diagonal
    and the eigenvalues, with a column for each matrix.
    """
    count, rows, columns = matrices.shape
    order = min(rows, columns)
    for first in range(0, count, LANES):
        with_mean = block_view(blocks, first // LANES, rows + 1, columns)
        block, gram = with_mean[:rows], block_view(reflections, first // LANES, order, order)
        read_block(matrices, first, block)
        remove_mean_row(block, with_mean[rows], centre)
        multiply(wide(block), wide(block), gram, LOWER)
        scale = max(trace(gram), 1e-30)
        lanes_view(scales, first, LANES)[0] = scale
        reciprocal = 1.0 / scale
        for i in range(order):
            for j in range(i + 1):
                gram[i, j] *= reciprocal
        band = lanes_view(bands, first, LANES)
        tridiagonalise(gram, band[0], band[1], lanes_view(work, 0, LANES))
    for first in range(0, count, _PAIR):
        pair = lanes_view(bands, first, _PAIR)
        find_eigenvalues(pair[0], pair[1], pair[2], lanes_view(work, 0, _PAIR)[0])


@kernel
def _rebuild(
    blocks: Floats,
    reflections: Floats,
    bands: Floats,
    gains: Floats,
    ranks: Indices,
    starts: Floats,
    vectors: Floats,
    work: Floats,
    out: Floats,
) -> None:
    """Project each block on its leading `ranks` eigenvectors, apply the gains and project back."""
    count, rows, columns = out.shape
    order = min(rows, columns)
    for first in range(0, count, LANES):
        index = first // LANES
        if first % _PAIR == 0:
            pair = lanes_view(bands, first, _PAIR)
            wanted = lanes_view(vectors, 0, _PAIR)[: max(ranks[index], ranks[index + 1]), :order]
            find_eigenvectors(pair[0], pair[1], pair[2], starts, wanted, lanes_view(work, 0, _PAIR))
        basis = lanes_view(vectors, first % _PAIR, LANES)[: ranks[index], :order]
        reflect_back(block_view(reflections, index, order, order), basis)

        with_mean = block_view(blocks, index, rows + 1, columns)
        block = with_mean[:rows]
        coefficients = wide(block_view(blocks, len(blocks) - 1, rows, columns))[: len(basis)]
        multiply(basis, wide(block).T, coefficients, WHOLE)
        block_gains = lanes_view(gains, first, LANES)
        for i in range(len(basis)):
            for j in range(order):
                basis[i, j] *= block_gains[i]
        multiply(basis.T, coefficients.T, wide(block), WHOLE)
        write_block(block, with_mean[rows], out, first)
