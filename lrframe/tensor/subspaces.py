"""The leading singular vectors of one mode, exactly or from a random sketch, and how many an error bound needs."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse

from lrframe._core.arrays import Array, Shape
from lrframe.errors import InputError
from lrframe.tensor.algebra import as_tensor, cross_product, mode_product, unfold

type Ranks = int | Sequence[int | None] | None
type Seed = int | np.random.Generator | None

SAFETY = 0.995
"""Of a squared error bound, the share to spend. The rest is room for rounding."""
# A Gram matrix resolves singular values down to the root of its precision.
_LEAST_SINGLE_ERROR, _LEAST_GRAM_ERROR = 0.02, 1e-6


def checked_ranks(ranks: Ranks, error: float | None, limits: Shape) -> list[int | None]:
    """Return a rank, or None, for each mode. One number serves for all, as far as each has room."""
    if (ranks is None) == (error is None):
        raise InputError("give either ranks or an error")
    if error is not None and not 0 <= error < 1:
        raise InputError(f"error = {error}: should be at least 0 and under 1")
    if ranks is None:
        return [None] * len(limits)
    given = [min(int(ranks), limit) for limit in limits] if isinstance(ranks, int | np.integer) else list(ranks)
    if len(given) != len(limits) or not all(
        rank is None or (isinstance(rank, numbers.Integral) and 1 <= rank <= limit)
        for rank, limit in zip(given, limits, strict=True)
    ):
        count = f"{len(limits)} whole numbers" if len(limits) != 1 else "a whole number"
        raise InputError(f"ranks = {ranks}: should be {count}, from 1 up to {', '.join(map(str, limits))}")
    return [rank and int(rank) for rank in given]


def prepared(tensor: Array, error: float | None) -> Array:
    return as_tensor(tensor, precise=error is not None and error < _LEAST_SINGLE_ERROR)


def rank_within(squares: Array, allowed: float) -> tuple[int, float]:
    """Return the least rank whose dropped squared singular values sum to `allowed` at most, and that sum."""
    tails = np.append(np.cumsum(squares[::-1], dtype=float)[::-1], 0)
    rank = max(1, int(np.argmax(tails <= allowed)))
    return rank, float(tails[rank])


def leading(
    tensor: Array, mode: int, rank: int | None = None, error: float | None = None, *, precise: bool = False
) -> tuple[Array, Array]:
    """Return a mode's leading left singular vectors as columns, and their squared singular values.

    With `precise`, they are computed in double precision.
    """
    length = tensor.shape[mode]
    is_tall = tensor.size // length < length // 2 and (rank or 0) <= tensor.size // length
    if is_tall or (error is not None and error < _LEAST_GRAM_ERROR):
        tensor = as_tensor(tensor, precise=True) if precise else tensor
        vectors, values, _ = np.linalg.svd(unfold(tensor, mode), full_matrices=False)
        return with_fixed_signs(vectors[:, :rank]), np.square(values[:rank], dtype=float)
    # Squares of very large or small values would leave single precision's range.
    peak = float(np.abs(tensor.ravel()[:: tensor.size // 4096 + 1]).max()) or float(np.abs(tensor).max()) or 1.0
    scale = 1.0 if 1e-10 < peak < 1e10 else peak
    tensor = tensor if scale == 1 else tensor / scale
    vectors, squares = eigenvectors(cross_product(tensor, tensor, mode, precise=precise), rank)
    return vectors, squares * scale**2


def eigenvectors(gram: Array, rank: int | None = None) -> tuple[Array, Array]:
    """Return the leading eigenvectors of a Gram matrix, and their eigenvalues."""
    order = len(gram)
    if rank and order > 500 and rank < order // 4:
        values, vectors = linalg.eigh(gram, subset_by_index=(order - rank, order - 1), check_finite=False)
    else:
        values, vectors = np.linalg.eigh(gram)
    return with_fixed_signs(vectors[:, ::-1][:, :rank]), np.maximum(values[::-1][:rank], 0).astype(float)


def with_fixed_signs(vectors: Array) -> Array:
    """Make each column's largest entry positive, so that results do not depend on LAPACK's whims."""
    return np.ascontiguousarray(vectors / np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]))


def sketched(
    tensor: Array,
    mode: int,
    rank: int,
    rng: np.random.Generator,
    *,
    start: Array | None = None,
    oversampling: int = 10,
    passes: int = 2,
) -> Array:
    """Return nearly a mode's leading vectors, by subspace iteration from random ones or from `start`."""
    length = tensor.shape[mode]
    if 2 * (rank + oversampling) >= length:
        return leading(tensor, mode, rank)[0]
    basis = rng.standard_normal((length, rank + oversampling)).astype(tensor.dtype)
    if start is not None:
        basis[:, :rank] = start
    for _ in range(passes):
        # Scaling the sketch keeps its product within range, whatever the tensor's units.
        sketch = mode_product(tensor, basis.conj().T, mode)
        sketch /= np.abs(sketch).max() or 1
        basis = np.linalg.qr(cross_product(tensor, sketch, mode))[0]
    return with_fixed_signs(basis @ leading(mode_product(tensor, basis.conj().T, mode), mode, rank)[0])


def randomized_svd(
    matrix: Any, rank: int, *, oversampling: int = 10, power_iterations: int = 2, rng: Seed = 0
) -> tuple[Array, Array, Array]:
    """Return U of (rows, rank), the singular values, and Vh of (rank, columns), from a random sketch.

    The matrix may be one of SciPy's sparse ones, and is then never made dense.

    The EMPCA paper's Algorithm 1 has neither oversampling nor power iterations, and then falls well short of the best
    approximation unless the singular values drop fast. This is the version of Halko, Martinsson and Tropp (2011).
    """
    matrix = _as_sparse(matrix) if sparse.issparse(matrix) else as_tensor(matrix)
    if matrix.ndim != 2 or min(oversampling, power_iterations) < 0:
        raise InputError("randomized_svd takes a matrix, and counts that are not negative")
    checked_ranks([rank], None, (min(matrix.shape),))
    basis = matrix @ np.random.default_rng(rng).standard_normal((matrix.shape[1], rank + oversampling)).astype(
        matrix.dtype
    )
    for _ in range(power_iterations):
        basis = matrix @ np.linalg.qr((np.linalg.qr(basis)[0].conj().T @ matrix).conj().T)[0]
    basis = np.linalg.qr(basis)[0]
    inner, values, right = np.linalg.svd(basis.conj().T @ matrix, full_matrices=False)
    return basis @ inner[:, :rank], values[:rank], right[:rank]


def _as_sparse(matrix: Any) -> Any:
    """Check and convert the stored values as `as_tensor` does."""
    matrix = sparse.csr_array(matrix)
    return matrix.astype(as_tensor(np.append(matrix.data, np.zeros(1, matrix.dtype))).dtype, copy=False)
