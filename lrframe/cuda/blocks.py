"""Matrices on the card are (rows, columns, count). A thread takes one, so neighbouring threads read side by side."""

from lrframe.arrays import CardArray
from lrframe.linalg import inline


@inline
def add_mean_row(matrix: CardArray, mean: CardArray) -> None:
    for i in range(len(matrix)):
        for j in range(len(mean)):
            matrix[i, j] += mean[j]
