import functools
import itertools

import numpy as np
import pytest

from lrframe.engine.turns import Turns, later_overlaps


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_tiles_keep_their_order_whenever_they_come(seed):
    rng = np.random.default_rng(seed)
    windows = [tuple(slice(start, start + rng.integers(1, 9)) for start in rng.integers(12, size=3)) for _ in range(60)]
    covered = np.zeros((len(windows), 20, 20, 20), bool)
    for voxels, window in zip(covered, windows, strict=True):
        voxels[window] = True
    turns, done = Turns(later_overlaps(windows)), []
    for number in rng.permutation(len(windows)).tolist():
        turns.hand_in(number, functools.partial(done.append, number))
    assert sorted(done) == list(range(len(windows))) != done
    for first, second in itertools.combinations(done, 2):
        assert first < second or not (covered[first] & covered[second]).any()
