"""`lrframe.linalg.shrink` with a thread for each matrix."""

from collections.abc import Callable

import numpy as np

from lrframe.arrays import Array, CardArray, Floats
from lrframe.cuda.blocks import add_mean_row
from lrframe.cuda.card import Card
from lrframe.cuda.compiler import card_kernel
from lrframe.cuda.primitives import own_indices
from lrframe.linalg import inline
from lrframe.linalg.blocks import oriented, remove_mean_row
from lrframe.linalg.decomposition import WORK_ROWS, apply_gains, reduce_gram, starting_vectors
from lrframe.linalg.householder import reflect_back
from lrframe.linalg.spectral import checked_gains
from lrframe.linalg.tridiagonal import find_eigenvalues, find_eigenvectors


def shrink_on_card(
    card: Card, matrices: CardArray, gain: Callable[[Floats], Array], *, centre: bool = True
) -> tuple[CardArray, Floats]:
    """Do as `lrframe.linalg.shrink` does, in place, on (rows, columns, count).

    Only the spectra leave the card, so `gain` and the gains returned are as they are on the CPU.
    """
    rows, columns, count = matrices.shape
    order, by_rows = min(rows, columns), rows < columns
    means, spectra = card.empty(columns, count), card.empty(order, count)
    reduced = card.empty(order, order, count), card.empty(3, order, count), card.empty(WORK_ROWS, order, count)
    _decompose[count](matrices, by_rows, centre, means, *reduced, spectra)

    gains = checked_gains(gain, spectra.copy_to_host().T)
    most = int(np.flatnonzero(gains.any(axis=0)).max(initial=0)) + 1
    room = card.empty(most, order, count), card.empty(most, max(rows, columns), count)
    starts = card.put(starting_vectors(order))
    _rebuild[count](matrices, by_rows, means, *reduced, card.put(gains.T[:most]), starts, *room)
    return matrices, gains


@card_kernel
def _decompose(
    matrices: CardArray,
    by_rows: bool,
    centre: bool,
    means: CardArray,
    reflections: CardArray,
    bands: CardArray,
    work: CardArray,
    spectra: CardArray,
) -> None:
    for own in own_indices(matrices.shape[2]):
        matrix, band = matrices[:, :, own], bands[:, :, own]
        remove_mean_row(matrix, means[:, own], centre)
        scale = reduce_gram(oriented(matrix, by_rows), reflections[:, :, own], band, work[:, :, own])
        find_eigenvalues(band[0], band[1], band[2], work[0, :, own])
        _sort_descending(band[2])
        for i in range(len(spectra)):
            spectra[i, own] = max(band[2, i], 0.0) * scale


@inline
def _sort_descending(values: CardArray) -> None:
    for i in range(1, len(values)):
        value, place = values[i], i
        while place > 0 and values[place - 1] < value:
            values[place] = values[place - 1]
            place -= 1
        values[place] = value


@card_kernel
def _rebuild(
    matrices: CardArray,
    by_rows: bool,
    means: CardArray,
    reflections: CardArray,
    bands: CardArray,
    work: CardArray,
    gains: CardArray,
    starts: CardArray,
    bases: CardArray,
    coefficients: CardArray,
) -> None:
    for own in own_indices(matrices.shape[2]):
        rank = len(gains)
        while rank > 1 and gains[rank - 1, own] == 0.0:
            rank -= 1
        matrix, band, basis = matrices[:, :, own], bands[:, :, own], bases[:rank, :, own]
        find_eigenvectors(band[0], band[1], band[2], starts, basis, work[:, :, own])
        reflect_back(reflections[:, :, own], basis)
        apply_gains(oriented(matrix, by_rows), basis, gains[:, own], coefficients[:rank, :, own])
        add_mean_row(matrix, means[:, own])
