"""Unfoldings and products of single tensors. Modes count from 0."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from lrframe import linalg
from lrframe._core.arrays import Array, Shape
from lrframe._core.chunks import spans
from lrframe._core.limits import require_memory
from lrframe.errors import InputError

_CHUNK_VALUES = 2**20
# With fewer columns than this, a stack of matrix products is slower than moving the mode and doing one.
_NARROW = 24


def as_tensor(tensor: Array, *, precise: bool = False) -> Array:
    """Return finite floats. Single precision stays so, as do integers that it holds, unless `precise`."""
    tensor = np.asarray(tensor)
    if tensor.dtype.kind not in "biufc" or tensor.ndim < 1 or not tensor.size:
        raise InputError(f"a tensor needs some numbers; got {tensor.dtype} of shape {tensor.shape}")
    tensor = tensor.astype(np.promote_types(tensor.dtype, np.float64 if precise else np.float32), copy=False)
    if not np.isfinite(tensor).all():
        raise InputError("the tensor holds NaN or infinite values; fill them first, as lrframe.complete does")
    return tensor


def _checked_mode(mode: int, order: int) -> int:
    if not -order <= mode < order:
        raise InputError(f"there is no mode {mode}: the tensor has {order}, counted from 0")
    return mode % order


def unfold(tensor: Array, mode: int) -> Array:
    """Return the matrix whose columns are the fibres along `mode`, with the last of the other modes running fastest."""
    return linalg.unfold(tensor[None], _checked_mode(mode, tensor.ndim))[0]


def fold(matrix: Array, mode: int, shape: Shape) -> Array:
    """Undo `unfold`."""
    others = [length for axis, length in enumerate(shape) if axis != _checked_mode(mode, len(shape))]
    return np.moveaxis(matrix.reshape(shape[mode], *others), 0, mode)


def _around(tensor: Array, mode: int) -> Array:
    """View a tensor as (all before the mode, the mode, all after it)."""
    return tensor.reshape(math.prod(tensor.shape[:mode]), tensor.shape[mode], -1)


def _row_chunks(stack: Array) -> list[slice]:
    return spans(len(stack), _CHUNK_VALUES // stack[0].size)


def mode_product(tensor: Array, matrix: Array, mode: int) -> Array:
    """Multiply each fibre along `mode` by a (new length, old length) matrix."""
    mode = _checked_mode(mode, tensor.ndim)
    # Integer products would wrap around.
    matrix = matrix.astype(float) if np.result_type(tensor, matrix).kind in "biu" else matrix
    if matrix.ndim != 2 or matrix.shape[1] != tensor.shape[mode]:
        raise InputError(f"a matrix of shape {matrix.shape} does not fit mode {mode} of shape {tensor.shape}")
    stack, shape = _around(tensor, mode), (*tensor.shape[:mode], len(matrix), *tensor.shape[mode + 1 :])
    if stack.shape[2] == 1:
        return (stack[..., 0] @ matrix.T).reshape(shape)
    if stack.shape[2] >= _NARROW:
        return (matrix @ stack).reshape(shape)
    product = np.empty((len(stack), len(matrix), stack.shape[2]), np.result_type(tensor, matrix))
    for rows in _row_chunks(stack):
        product[rows] = np.tensordot(stack[rows], matrix, (1, 1)).mT
    return product.reshape(shape)


def mode_products(tensor: Array, matrices: Sequence[Array | None]) -> Array:
    """Multiply each mode by its matrix, if it has one. Those that shrink the tensor most go first."""
    pairs = [(matrix, mode) for mode, matrix in enumerate(matrices) if matrix is not None]
    for matrix, mode in sorted(pairs, key=lambda pair: pair[0].shape[0] / pair[0].shape[1]):
        tensor = mode_product(tensor, matrix, mode)
    return tensor


def cross_product(tensor: Array, other: Array, mode: int, *, precise: bool = False) -> Array:
    """Return ``unfold(tensor, mode) @ unfold(other, mode).conj().T`` without unfolding either whole.

    With `precise`, it is computed in double precision.
    """
    one, two = _around(tensor, mode), _around(other, mode)
    dtype = np.result_type(one, two, *[np.float64] * precise)
    if one.shape[2] == 1 and not precise:
        return one[..., 0].T @ two[..., 0].conj()
    total = np.zeros((one.shape[1], two.shape[1]), dtype)
    for rows in _row_chunks(one):
        left = unfold(one[rows], 1).astype(dtype, copy=False)
        # BLAS does half the work when it sees one matrix twice.
        total += left @ (left if tensor is other else unfold(two[rows], 1)).conj().T
    return total


def squared_norm(tensor: Array) -> float:
    flat = np.ravel(tensor, order="K")
    return math.fsum(
        float(np.vdot(part := flat[span].astype(np.promote_types(flat.dtype, float)), part).real)
        for span in spans(flat.size, 2**16)
    )


def relative_error(approximation: Array, tensor: Array) -> float:
    """Return the Frobenius norm of the difference over that of the tensor."""
    error, norm = squared_norm(approximation - tensor), squared_norm(tensor)
    return math.sqrt(error / norm) if norm else math.inf if error else 0.0


def semi_tensor_product(left: Array, right: Array) -> Array:
    """Return ``(A ⊗ I_{t/n}) (B ⊗ I_{t/p})`` for A of (m, n) and B of (p, q), where t = lcm(n, p).

    It is the matrix product when n = p.
    """
    left, right = as_tensor(left), as_tensor(right)
    if left.ndim != 2 or right.ndim != 2:
        raise InputError(f"the semi-tensor product takes two matrices, not shapes {left.shape} and {right.shape}")
    common = math.lcm(left.shape[1], len(right))
    stretches = common // left.shape[1], common // len(right)
    rows, columns = len(left) * stretches[0], right.shape[1] * stretches[1]
    require_memory(8.0 * (rows * columns + common * (rows + columns)), "the semi-tensor product")
    first, second = (
        np.kron(part, np.eye(size, dtype=part.dtype)) for part, size in zip((left, right), stretches, strict=True)
    )
    return first @ second


def fuse(*tensors: Array, shared: int = 0) -> Array:
    """Join tensors of any orders into one: the modes that they share, then each one's own in turn.

    The first `shared` modes mean the same in all of them, and are padded with zeros to one length. Each entry is
    the product of the tensors' entries, so the operation is associative.

    The incremental HOSVD paper gives only the shapes, and says that the semi-tensor product is used. At each index of
    the shared modes, this is that product of a column with a row, the one form that keeps every mode.
    """
    if not tensors or not 0 <= shared <= min(np.ndim(tensor) for tensor in tensors):
        raise InputError(f"fusing needs tensors that each have the {shared} shared modes")
    common = tuple(np.max([np.shape(tensor)[:shared] for tensor in tensors], axis=0).astype(int).tolist())
    own = [length for tensor in tensors for length in np.shape(tensor)[shared:]]
    require_memory(8.0 * math.prod([*common, *own]), "the fused tensor")
    flat = [padded(as_tensor(tensor), common).reshape(*common, -1) for tensor in tensors]
    joined = functools.reduce(lambda one, two: (one[..., :, None] * two[..., None, :]).reshape(*common, -1), flat)
    return joined.reshape(*common, *own)


def padded(tensor: Array, lengths: Sequence[int]) -> Array:
    """Add zeros at the ends of the first modes."""
    missing = [(0, length - have) for length, have in zip(lengths, tensor.shape, strict=False)]
    return np.pad(tensor, missing + [(0, 0)] * (tensor.ndim - len(missing))) if any(map(any, missing)) else tensor
