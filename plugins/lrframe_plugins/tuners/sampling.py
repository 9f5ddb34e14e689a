"""Tuners that ignore the results so far."""

import itertools
import math

import numpy as np

from lrframe.plugin import Exploration, Indices, Tuner


class Random(Tuner):
    """Draws each point at random."""

    name = "random"

    def propose(self, exploration: Exploration) -> Indices:
        return exploration.untried(1)[0]


class Grid(Tuner):
    """Walks the finest even grid that fits in the trials, then finer ones."""

    name = "grid"

    def propose(self, exploration: Exploration) -> Indices:
        sizes = np.array(exploration.sizes)
        counts, turns = np.ones_like(sizes), itertools.cycle(np.argsort(exploration.is_ordered, kind="stable"))
        while True:
            finer = np.minimum(counts + (np.arange(len(sizes)) == next(turns)), sizes)
            if math.prod(finer.tolist()) >= exploration.trials or np.array_equal(counts, sizes):
                # The middles of equal shares of each list.
                levels = [
                    (2 * np.arange(count) + 1) * size // (2 * count) for count, size in zip(counts, sizes, strict=True)
                ]
                for point in itertools.product(*(level.tolist() for level in levels)):
                    if point not in exploration.tried:
                        return np.array(point)
            counts = finer
