"""Matrices whose rows are patches of an image. Kernels read them where they lie, and add the results to other sums."""

from typing import Any, NamedTuple

import numpy as np

from lrframe._core.arrays import Floats, Indices, LaneArray
from lrframe.linalg.blocks import remove_mean_row
from lrframe.linalg.runs import add_runs, read_runs, runs_of, set_starts
from lrframe.linalg.simd.compiler import inline, kernel, subroutine
from lrframe.linalg.simd.lanes import LANES
from lrframe.linalg.simd.memory import lanes_view, load_first, store

# Patches that follow each other in a group overlap, and adding one would wait for the other.
_APART = 8
_SAMPLED_PATCHES, _SAMPLED_RUNS = 8, 4


class GroupsInPlace(NamedTuple):
    """Where a batch of groups lies in flat images, and where it goes once it is clean."""

    source: Floats
    pilot: Floats
    """Empty unless the solver needs one."""
    sums: Floats
    """Gets each clean patch, times the taper and its group's weight. It has `LANES` spare values at its end."""
    corners: Indices
    """(groups, patches). A patch starts at `depth` times its corner."""
    depth: int
    runs: Indices
    """A patch's voxels, as `runs_of` gives them. Their order need not be the image's."""
    taper: Floats
    blended: int
    """How many of each group's patches go to the sums."""
    rank_weight: float
    per_group: Floats
    """(2, groups + LANES): the noise variances, and room for the ranks."""

    @classmethod
    def of_matrices(cls, matrices: Floats, pilots: Floats | None = None) -> GroupsInPlace:
        """Describe (count, rows, columns) matrices under unit noise, whose results have room of their own."""
        count, rows, columns = matrices.shape
        return cls(
            matrices.ravel(),
            np.empty(0, np.float32) if pilots is None else pilots.ravel(),
            np.zeros(matrices.size + LANES, np.float32),
            np.arange(count * rows).reshape(count, rows),
            columns,
            runs_of(np.arange(columns)),
            np.ones(columns, np.float32),
            rows,
            0.0,
            np.ones((2, count + LANES), np.float32),
        )

    @property
    def sides(self) -> tuple[int, int]:
        """How many patches a group has, and how many voxels a patch."""
        return self.corners.shape[1], len(self.taper)

    @property
    def matrices(self) -> Floats:
        """The results for `of_matrices`."""
        return self.sums[:-LANES].reshape(-1, *self.sides)

    @property
    def ranks(self) -> Floats:
        return self.per_group[1, : len(self.corners)]


def by_spread(groups: GroupsInPlace) -> Indices:
    """Order groups by how much a few of their patches differ, beside their noise. That roughly orders their ranks."""
    if groups.depth > LANES:
        # The windows of a long series gain more from following their neighbours, whose values are in the cache.
        return np.arange(len(groups.corners))
    spreads = np.empty(len(groups.corners), np.float32)
    _measure_spreads(groups, spreads)
    return np.argsort(spreads, kind="stable")


@kernel
def _measure_spreads(groups: GroupsInPlace, spreads: Floats) -> None:
    source, corners, depth, runs = groups.source, groups.corners, groups.depth, groups.runs
    room = np.empty(LANES, np.float32)
    patches, parts = min(_SAMPLED_PATCHES, corners.shape[1]), min(_SAMPLED_RUNS, len(runs))
    members, sampled = np.arange(patches) * corners.shape[1] // patches, np.arange(parts) * len(runs) // parts
    for group in range(len(corners)):
        spread = 0.0
        for run in sampled:
            offset, length = runs[run, 0], runs[run, 1]
            reference = load_first(source, corners[group, 0] * depth + offset, length, LANES)
            total = 0.0
            for member in members:
                gap = load_first(source, corners[group, member] * depth + offset, length, LANES) - reference
                total += gap
                spread += gap * gap
            spread -= total * total * (1.0 / patches)
        store(room, 0, spread)
        spreads[group] = room.sum() / groups.per_group[0, group]


def group_weights(ranks: Any, rank_weight: float) -> Any:
    """Return each group's weight in the blend. A rank that is NaN counts as 0."""
    return (np.float32(1) + np.fmax(ranks, np.float32(0))) ** np.float32(-rank_weight)


_group_weight = inline(group_weights)


@subroutine
def read_groups(image: Floats, groups: GroupsInPlace, first: int, centre: bool, with_mean: LaneArray) -> None:
    """Interleave the groups from `first` on, less their mean patch, which goes to a last row."""
    starts, rows = np.empty(LANES, np.intp), groups.corners.shape[1]
    for i in range(rows):
        set_starts(starts, groups.corners[:, i], first, groups.depth)
        read_runs(image, starts, groups.runs, with_mean[i])
    remove_mean_row(with_mean[:rows], with_mean[rows], centre)


@subroutine
def add_groups(block: LaneArray, mean: LaneArray, ranks: LaneArray, groups: GroupsInPlace, first: int) -> None:
    """Note the ranks of the groups from `first` on, and add their patches, with the mean put back, to the sums."""
    lanes_view(groups.per_group, first, LANES)[1] = ranks
    starts, weights = np.empty(LANES, np.intp), np.zeros((1, LANES), np.float32)
    for lane in range(min(LANES, len(groups.corners) - first)):
        weights[0, lane] = _group_weight(groups.per_group[1, first + lane], groups.rank_weight)
    weight = lanes_view(weights, 0, LANES)[0]
    for phase in range(_APART):
        for i in range(phase, groups.blended, _APART):
            row = block[i]
            for j in range(len(row)):
                row[j] = (row[j] + mean[j]) * (weight * groups.taper[j])
            set_starts(starts, groups.corners[:, i], first, groups.depth)
            add_runs(groups.sums, starts, groups.runs, row)
