"""The HOSVD of a tensor that arrives in blocks, and is never held whole."""

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from lrframe._core.arrays import Array
from lrframe._core.chunks import spans
from lrframe.errors import InputError
from lrframe.io.blocks import read_blocks
from lrframe.tensor.algebra import cross_product, mode_products, padded, squared_norm
from lrframe.tensor.subspaces import Ranks, checked_ranks, eigenvectors, leading, prepared, rank_within
from lrframe.tensor.tucker import Tucker, hooi, project

# What is dropped on the way cannot come back, so more is carried than will be kept.
_SPARE_SHARE, _SPARE_RANKS = 1.6, 8
_SHARE_OF_ERROR = 0.35


def split_blocks(tensor: Array, count: int, axis: int = 0) -> Iterator[Array]:
    """Yield `count` views along an axis, whose lengths differ by one at most."""
    if not 1 <= count <= tensor.shape[axis]:
        raise InputError(f"an axis of length {tensor.shape[axis]} cannot be split into {count} blocks")
    return iter(np.array_split(tensor, count, axis))


class IncrementalHOSVD:
    """Takes blocks that follow each other along `axis`, and can give the decomposition so far at any time.

    Blocks that differ in their other lengths are padded with zeros, which changes no basis. With an `error` in place
    of ranks, the bound is met as far as one pass can tell.

    The paper's recursion updates only the bases, and keeps the first block's core, which cannot describe the later
    ones. Here each other mode's Gram matrix is summed, which gives its exact basis; the core so far is turned into
    the new bases, the block is added to it, and the growing mode is compressed again.
    """

    def __init__(self, ranks: Ranks = None, *, error: float | None = None, axis: int = 0) -> None:
        self._ranks, self._error, self._axis = ranks, error, axis
        self._so_far: Tucker | None = None
        self._grams: dict[int, Array] = {}
        self._energy = 0.0

    def update(self, block: Array) -> IncrementalHOSVD:
        block = prepared(block, self._error)
        old, axis = self._so_far, self._axis % block.ndim
        if block.ndim < 2 or (old and block.ndim != len(old.shape)):
            raise InputError(f"a block of shape {block.shape} does not have the modes of those before it, or two")
        wanted = checked_ranks(self._ranks, self._error, (2**62,) * block.ndim)
        lengths = np.maximum(block.shape, old.shape if old else 0)
        lengths[axis] = block.shape[axis]
        block = np.ascontiguousarray(padded(block, lengths.tolist()))
        self._energy += squared_norm(block)

        bases: list[Array | None] = [None] * block.ndim
        for mode in set(range(block.ndim)) - {axis}:
            gram = cross_product(block, block, mode).astype(np.promote_types(block.dtype, float))
            self._grams[mode] = gram + (padded(self._grams[mode], gram.shape) if old else 0)
            bases[mode] = self._carried(*eigenvectors(self._grams[mode]), wanted[mode], block.ndim).astype(block.dtype)
        core, along = project(block, bases), np.zeros((0, 0), block.dtype)
        if old:
            turns = [
                basis if basis is None else basis[: len(factor)].conj().T @ factor
                for basis, factor in zip(bases, old.factors, strict=True)
            ]
            core, along = np.concatenate([mode_products(old.core, turns), core], axis), old.factors[axis]
        mixing = self._carried(*leading(core, axis), wanted[axis], block.ndim)
        grown = np.vstack([along @ mixing[: along.shape[1]], mixing[along.shape[1] :]])
        core = project(core, [mixing if mode == axis else None for mode in range(block.ndim)])
        self._so_far = Tucker(core, [grown if basis is None else basis for basis in bases])
        return self

    def _carried(self, vectors: Array, squares: Array, rank: int | None, modes: int) -> Array:
        if self._error is not None:
            rank, _ = rank_within(squares, (_SHARE_OF_ERROR * self._error) ** 2 * self._energy / modes)
            return vectors[:, : rank + _SPARE_RANKS]
        return vectors if rank is None else vectors[:, : round(_SPARE_SHARE * rank) + _SPARE_RANKS]

    def result(self) -> Tucker:
        """Return the decomposition of the blocks so far. A rank is lowered if they leave no room for it."""
        if self._so_far is None:
            raise InputError("no block has arrived yet")
        core = self._so_far.core
        if self._error is None:
            wanted = checked_ranks(self._ranks, None, (2**62,) * core.ndim)
            small = hooi(core, [rank and min(rank, length) for rank, length in zip(wanted, core.shape, strict=True)])
        else:
            kept = squared_norm(core)
            allowed = 0.98 * self._error**2 * self._energy - (self._energy - kept)
            small = hooi(core, error=min(math.sqrt(max(allowed, 0) / (kept or 1)), self._error))
        return Tucker(
            small.core, [outer @ inner for outer, inner in zip(self._so_far.factors, small.factors, strict=True)]
        )


def incremental_hosvd(
    source: Array | Iterable[Array] | str | os.PathLike[str],
    ranks: Ranks = None,
    *,
    error: float | None = None,
    axis: int = 0,
    block_bytes: float = 32e6,
) -> Tucker:
    """Decompose an array, blocks along `axis`, or a .npy or NIfTI file, in one pass.

    A file is read in blocks of about `block_bytes`, along its slowest axis.
    """
    blocks: Iterable[Array]
    if isinstance(source, str | os.PathLike):
        axis, blocks = read_blocks(Path(source), block_bytes)
    elif isinstance(source, np.ndarray):
        length = source.shape[axis]
        blocks = split_blocks(source, len(spans(length, int(block_bytes * length // max(source.nbytes, 1)))), axis)
    else:
        blocks = source
    decomposition = IncrementalHOSVD(ranks, error=error, axis=axis)
    for block in blocks:
        decomposition.update(block)
    return decomposition.result()
