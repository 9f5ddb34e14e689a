"""`lrframe.linalg.truncate` with a thread for each matrix."""

from lrframe._core.arrays import DeviceArray, Floats
from lrframe.cuda.blocks import add_mean_row
from lrframe.cuda.compiler import card_kernel
from lrframe.cuda.memory import Gpu
from lrframe.cuda.primitives import own_indices
from lrframe.linalg.blocks import remove_mean_row
from lrframe.linalg.decomposition import starting_vectors
from lrframe.linalg.lanczos import TRUNCATION_ROWS, Truncation, truncate_block


def truncate_on_card(
    gpu: Gpu, matrices: DeviceArray, truncation: Truncation, *, centre: bool = True
) -> tuple[DeviceArray, Floats]:
    """Do as `lrframe.linalg.truncate` does, in place, on (rows, columns, count). Return the ranks as well."""
    rows, columns, count = matrices.shape
    order, ranks = min(rows, columns), gpu.empty(count)
    room = gpu.empty(2, order, order, count), gpu.empty(rows + 1, columns, count)
    work, starts = gpu.empty(TRUNCATION_ROWS, order, count), gpu.put(starting_vectors(order, rows))
    _truncate[count](matrices, tuple(map(float, truncation)), centre, starts, *room, work, ranks)
    return matrices, ranks.copy_to_host()


@card_kernel
def _truncate(
    matrices: DeviceArray,
    truncation: tuple[float, ...],
    centre: bool,
    starts: DeviceArray,
    squares: DeviceArray,
    blocks: DeviceArray,
    work: DeviceArray,
    ranks: DeviceArray,
) -> None:
    rows = len(matrices)
    for own in own_indices(len(ranks)):
        matrix, mean = matrices[:, :, own], blocks[rows, :, own]
        room = blocks[:rows, :, own], squares[0, :, :, own], squares[1, :, :, own], work[:, :, own]
        remove_mean_row(matrix, mean, centre)
        ranks[own] = truncate_block(matrix, rows, 1.0, truncation, starts, room)
        add_mean_row(matrix, mean)
