"""Blocks of `LANES` matrices, interleaved so that element (i, j) of them all is one vector."""

from typing import Any

import numpy as np

from lrframe._core.arrays import Floats, Indices, LaneArray
from lrframe.linalg.products import add_scaled, column_of, four_from, scaled, set_column
from lrframe.linalg.simd.compiler import inline, subroutine
from lrframe.linalg.simd.lanes import LANES
from lrframe.linalg.simd.memory import aligned_empty, lanes_view, read_square, write_square


def as_matrices(batch: Any) -> Floats:
    """Flatten (count, rows, ...) to the (count, rows, columns) float32 array that kernels are compiled for."""
    if np.iscomplexobj(batch):
        raise TypeError("the batched kernels take real matrices")
    batch = np.require(batch, np.float32, ["C", "W"])
    return batch.reshape(*batch.shape[:2], -1)


def empty_blocks(count: int, rows: int, columns: int) -> Floats:
    """Allocate `count` blocks. Rows have room for one more square, and an odd length to spread them over the cache."""
    return aligned_empty(count, rows, (columns + LANES) | 1, LANES)


@inline
def block_view(blocks: Floats, index: int, rows: int, columns: int) -> LaneArray:
    """View one of `empty_blocks` as a matrix of `Lanes`."""
    return lanes_view(blocks, 0, LANES)[index, :rows, :columns]


@inline
def oriented(block: LaneArray, by_rows: bool) -> LaneArray:
    """View a block so that the side whose Gram matrix is wanted is the rows."""
    return block if by_rows else block.T


@inline
def even_starts(first: int, count: int, size: int) -> Indices:
    """Return where each lane starts among `count` flat items of one size. Spare lanes repeat the last item."""
    starts = np.empty(LANES, np.intp)
    for lane in range(LANES):
        starts[lane] = min(first + lane, count - 1) * size
    return starts


@subroutine
def read_block(matrices: Floats, first: int, block: LaneArray) -> None:
    """Interleave the matrices from `first` on. Spare lanes repeat the last one."""
    count, rows, columns = matrices.shape
    starts = even_starts(first, count, rows * columns)
    for i in range(rows):
        for j in range(0, columns, LANES):
            read_square(matrices, starts, i * columns + j, columns - j, block[i, j:])


@subroutine
def write_block(block: LaneArray, mean: LaneArray, matrices: Floats, first: int) -> None:
    """Add `mean` to every row and undo `read_block`."""
    count, rows, columns = matrices.shape
    starts = even_starts(first, count, rows * columns)
    for i in range(rows):
        for j in range(columns):
            block[i, j] += mean[j]
        for j in range(0, columns, LANES):
            write_square(matrices, starts, i * columns + j, columns - j, block[i, j:])


@subroutine
def remove_mean_row(block: LaneArray, mean: LaneArray, centre: bool) -> None:
    """Subtract the mean row and keep it in `mean`, which is zero unless `centre` is set."""
    rows, columns = block.shape
    for j in range(0, columns, 4):
        some = four_from(j, columns)
        sums = column_of(block.T, some, 0)
        for i in range(1, rows if centre else 0):
            sums = add_scaled(sums, column_of(block.T, some, i), 1.0)
        sums = scaled(sums, 1.0 / np.float32(rows) if centre else 0.0)
        mean[some[0]], mean[some[1]], mean[some[2]], mean[some[3]] = sums
        for i in range(rows if centre else 0):
            set_column(block.T, some, i, add_scaled(column_of(block.T, some, i), sums, -1.0))
