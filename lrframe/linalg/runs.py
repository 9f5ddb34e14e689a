"""Move scattered values, such as a patch's voxels, between a flat array and `Lanes`. Each lane has its own start."""

import numpy as np

from lrframe._core.arrays import Floats, Indices, LaneArray
from lrframe.linalg.simd.compiler import inline, subroutine
from lrframe.linalg.simd.lanes import LANES
from lrframe.linalg.simd.memory import add_square, read_square


def runs_of(offsets: Indices, longest: int = LANES) -> Indices:
    """Cut offsets into runs of consecutive ones, and return the first offset and the length of each as a row."""
    places = np.arange(len(offsets))
    last_jump = np.maximum.accumulate(places * (np.diff(offsets, prepend=offsets[0]) != 1))
    firsts = np.flatnonzero((places - last_jump) % longest == 0)
    return np.stack([offsets[firsts], np.diff(firsts, append=len(offsets))], axis=1)


@inline
def set_starts(starts: Indices, corners: Indices, first: int, depth: int) -> None:
    """Start the lanes at `depth` times the corners from `first` on. Spare lanes repeat the last corner."""
    for lane in range(LANES):
        starts[lane] = corners[np.uintp(min(first + lane, len(corners) - 1))] * depth


@subroutine
def read_runs(values: Floats, starts: Indices, runs: Indices, row: LaneArray) -> None:
    """Fill `row` with the runs that follow each lane's start. It needs room for `LANES` more."""
    column = 0
    for run in range(len(runs)):
        read_square(values, starts, runs[run, 0], runs[run, 1], row[column:])
        column += runs[run, 1]


@subroutine
def add_runs(values: Floats, starts: Indices, runs: Indices, row: LaneArray) -> None:
    """Add `row` to the values that `read_runs` would fill it from."""
    column = 0
    for run in range(len(runs)):
        add_square(values, starts, runs[run, 0], runs[run, 1], row[column:])
        column += runs[run, 1]
