"""Singular values and vectors of many small matrices at once."""

from collections.abc import Callable

import numpy as np

from lrframe._core.arrays import Array, Floats
from lrframe.linalg.blocks import as_matrices
from lrframe.linalg.decomposition import Decomposition

# Larger matrices, interleaved, overflow the cache, and LAPACK is no longer mostly overhead.
_LARGEST_INTERLEAVED = 200


def shrink(matrices: Array, gain: Callable[[Floats], Array], *, centre: bool = True) -> tuple[Array, Floats]:
    """Multiply each singular value of each matrix by a gain that depends on the matrix's spectrum.

    Only the singular vectors up to the last non-zero gain are computed, so low ranks are fast.

    Parameters
    ----------
    matrices : (count, rows, ...) array
        Real or complex. Further axes are flattened into the columns.
    gain : callable
        Maps the squared singular values, (count, min(rows, columns)) in descending order, to as many gains.
    centre : bool
        Take the mean row out first and put it back afterwards.

    Returns
    -------
    shrunk : float32 or complex64 array shaped like `matrices`
    gains : (count, min(rows, columns)) float32 array

    Notes
    -----
    The work is in float32 on the smaller Gram matrix, so singular values under about 1e-3 of the largest
    are not resolved.
    """
    if np.iscomplexobj(matrices):
        return _shrink_complex(matrices, gain, centre)
    decomposition = _decompose(matrices, centre=centre)
    gains = checked_gains(gain, decomposition.eigenvalues)
    return decomposition.rebuild(gains).reshape(matrices.shape), gains


def checked_gains(gain: Callable[[Floats], Array], eigenvalues: Floats) -> Floats:
    gains = np.asarray(gain(eigenvalues), np.float32)
    if gains.shape != eigenvalues.shape:
        raise ValueError(f"expected gains of shape {eigenvalues.shape}, got {gains.shape}")
    return gains


def leading_vectors(matrices: Array, rank: Callable[[Floats], Array] | Array | int) -> tuple[Floats, Array]:
    """Return the leading left singular vectors of real matrices of shape (count, rows, ...).

    `rank` says how many each matrix keeps: a number, one for each, or a function of the squared singular values,
    which come as (count, rows) in descending order.

    Returns
    -------
    vectors : (count, largest rank, rows) float32 array
        Orthonormal rows, then zeros past a matrix's own rank. There is always at least one row.
    ranks : (count,) integer array
    """
    decomposition = _decompose(matrices, centre=False, by_rows=True)
    wanted = rank(decomposition.eigenvalues) if callable(rank) else rank
    ranks = np.minimum(np.broadcast_to(wanted, len(matrices)), matrices.shape[1])
    vectors = decomposition.vectors(max(1, ranks.max()))
    vectors[np.arange(vectors.shape[1]) >= ranks[:, None]] = 0
    return vectors, ranks


def singular_squares(matrices: Array) -> Floats:
    """Return the squared singular values of real matrices of shape (count, rows, ...), in descending order."""
    return _decompose(matrices, centre=False).eigenvalues


def _decompose(matrices: Array, *, centre: bool, by_rows: bool | None = None) -> Decomposition | _LargeDecomposition:
    flat = as_matrices(matrices)
    by_rows = flat.shape[1] < flat.shape[2] if by_rows is None else by_rows
    kind = Decomposition if flat.shape[1 if by_rows else 2] <= _LARGEST_INTERLEAVED else _LargeDecomposition
    return kind(flat, by_rows=by_rows, centre=centre)


def _shrink_complex(matrices: Array, gain: Callable[[Floats], Array], centre: bool) -> tuple[Array, Floats]:
    """Shrink the real matrix [[A, B], [-B, A]], which has each singular value of A + iB twice."""
    flat = matrices.reshape(*matrices.shape[:2], -1).astype(np.complex64, copy=False)
    mean = flat.mean(axis=1, keepdims=True) if centre else 0
    # Viewed as floats, complex columns give A and B in turn, which only reorders the real matrix's columns.
    doubled = np.empty((len(flat), 2, *flat.shape[1:]), np.complex64)
    np.subtract(flat, mean, out=doubled[:, 0])
    np.multiply(doubled[:, 0], 1j, out=doubled[:, 1])
    real = doubled.view(np.float32).reshape(len(flat), 2 * flat.shape[1], -1)
    shrunk, gains = shrink(real, lambda values: np.repeat(gain(values[:, ::2]), 2, axis=1), centre=False)
    return (shrunk[:, : flat.shape[1]].view(np.complex64) + mean).reshape(matrices.shape), gains[:, ::2]


class _LargeDecomposition:
    """`Decomposition` by LAPACK."""

    def __init__(self, matrices: Floats, *, by_rows: bool, centre: bool) -> None:
        self._mean = matrices.mean(axis=1, keepdims=True) * np.float32(centre)
        self._by_rows = by_rows
        self._oriented = self._orient(matrices - self._mean)
        precise = self._oriented.astype(np.float64)
        values, vectors = np.linalg.eigh(precise @ precise.mT)
        self.eigenvalues: Floats = np.maximum(values[:, ::-1], 0).astype(np.float32)
        self._vectors = vectors.mT[:, ::-1]

    def _orient(self, matrices: Array) -> Array:
        return matrices if self._by_rows else matrices.mT

    def vectors(self, rank: int) -> Floats:
        return self._vectors[:, :rank].astype(np.float32, order="C")

    def rebuild(self, gains: Floats) -> Floats:
        rank = int(np.flatnonzero(gains.any(axis=0)).max(initial=0)) + 1
        basis = self.vectors(rank)
        return self._orient((basis * gains[:, :rank, None]).mT @ (basis @ self._oriented)) + self._mean
