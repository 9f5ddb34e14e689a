"""`lrframe.linalg.shrink` with a thread for each matrix."""

from collections.abc import Callable

import numpy as np

from lrframe._core.arrays import Array, DeviceArray, Floats
from lrframe.cuda.blocks import add_mean_row
from lrframe.cuda.compiler import card_kernel
from lrframe.cuda.memory import Gpu
from lrframe.cuda.primitives import own_indices
from lrframe.linalg.blocks import oriented, remove_mean_row
from lrframe.linalg.decomposition import WORK_ROWS, apply_gains, reduce_gram, starting_vectors
from lrframe.linalg.householder import reflect_back
from lrframe.linalg.spectral import checked_gains
from lrframe.linalg.tridiagonal import find_eigenvalues, find_eigenvectors, sort_largest


def shrink_on_card(
    gpu: Gpu, matrices: DeviceArray, gain: Callable[[Floats], Array], *, centre: bool = True
) -> tuple[DeviceArray, Floats]:
    """Do as `lrframe.linalg.shrink` does, in place, on (rows, columns, count).

    Only the spectra leave the GPU, so `gain` and the gains returned are as they are on the CPU.
    """
    rows, columns, count = matrices.shape
    order, by_rows = min(rows, columns), rows < columns
    means, spectra = gpu.empty(columns, count), gpu.empty(order, count)
    reduced = gpu.empty(order, order, count), gpu.empty(3, order, count), gpu.empty(WORK_ROWS, order, count)
    _decompose[count](matrices, by_rows, centre, means, *reduced, spectra)

    gains = checked_gains(gain, spectra.copy_to_host().T)
    most = int(np.flatnonzero(gains.any(axis=0)).max(initial=0)) + 1
    room = gpu.empty(most, order, count), gpu.empty(most, max(rows, columns), count)
    starts = gpu.put(starting_vectors(order, order))
    _rebuild[count](matrices, by_rows, means, *reduced, gpu.put(gains.T[:most]), starts, *room)
    return matrices, gains


@card_kernel
def _decompose(
    matrices: DeviceArray,
    by_rows: bool,
    centre: bool,
    means: DeviceArray,
    reflections: DeviceArray,
    bands: DeviceArray,
    work: DeviceArray,
    spectra: DeviceArray,
) -> None:
    """Centre (rows, columns, count) `matrices`, and put their squared singular values in `spectra`."""
    for own in own_indices(matrices.shape[2]):
        matrix, band = matrices[:, :, own], bands[:, :, own]
        remove_mean_row(matrix, means[:, own], centre)
        scale = reduce_gram(oriented(matrix, by_rows), reflections[:, :, own], band, work[:, :, own])
        find_eigenvalues(band[0], band[1], band[2], work[0, :, own])
        sort_largest(band[2], len(spectra))
        for i in range(len(spectra)):
            spectra[i, own] = max(band[2, i], 0.0) * scale


@card_kernel
def _rebuild(
    matrices: DeviceArray,
    by_rows: bool,
    means: DeviceArray,
    reflections: DeviceArray,
    bands: DeviceArray,
    work: DeviceArray,
    gains: DeviceArray,
    starts: DeviceArray,
    bases: DeviceArray,
    coefficients: DeviceArray,
) -> None:
    """Replace each centred matrix X by ``mean + U diag(gains) U' X``. `gains` is (largest rank, count)."""
    for own in own_indices(matrices.shape[2]):
        rank = len(gains)
        while rank > 1 and gains[rank - 1, own] == 0.0:
            rank -= 1
        matrix, band, basis = matrices[:, :, own], bands[:, :, own], bases[:rank, :, own]
        find_eigenvectors(band[0], band[1], band[2], starts, basis, work[:, :, own])
        reflect_back(reflections[:, :, own], basis)
        block = oriented(matrix, by_rows)
        apply_gains(block, basis, gains[:, own], coefficients[:rank, :, own], block)
        add_mean_row(matrix, means[:, own])
