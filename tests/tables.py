"""Tables with gaps, and the error of filling them."""

import numpy as np
from sklearn.impute import IterativeImputer


def iterative_imputer():
    return IterativeImputer(random_state=0)


def low_rank_table(rows, columns, rank):
    rng = np.random.default_rng(1)
    return rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns)) + 0.1 * rng.normal(size=(rows, columns))


def with_gaps(table):
    return np.where(np.random.default_rng(2).random(table.shape) < 1 / 3, np.nan, table)


def error(filled, table, given):
    """Return the rms error in the gaps, in standard deviations of their columns."""
    return np.sqrt(np.mean(((filled - table) / table.std(axis=0))[np.isnan(given)] ** 2))
