"""Take a tile's groups through a solver, and add up the clean patches."""

import math
from collections.abc import Iterator

import numpy as np

from lrframe._core.arrays import Floats, Indices, Shape
from lrframe._core.threads import Workers, cleared
from lrframe.engine.checks import checked_estimate
from lrframe.engine.patches import gather, scatter
from lrframe.engine.rounds import Inputs
from lrframe.engine.stacks import Stacking
from lrframe.engine.stage import Stage
from lrframe.linalg import LANES, GroupsInPlace
from lrframe.linalg.groups import group_weights
from lrframe.plugin import Groups

_BATCH_MULTIPLE = 32
_BATCH_COPIES = 8

type Batch = tuple[Indices | slice, Indices]
"""Which groups go together, all of one size, and their members' corners."""


class OnCopies:
    """Hands the solver copies of the patches, and adds up the first `blended` of each group.

    `taper` and the tiles have a voxel's series along their rows.
    """

    batch_values = 2**18
    tile_copies = 0
    """How many more copies of a tile it makes."""

    def __init__(
        self, stage: Stage, taper: Floats, patch: Shape, series: Shape, blended: int, workers: Workers
    ) -> None:
        self._stage, self._taper, self._blended, self._workers = stage, taper, blended, workers
        self._shape, self._channels = (*patch, *series), math.prod(series)

    def working_values(self, values_per_group: int, groups: int) -> int:
        """Return how many values a batch may take while it is solved."""
        return _BATCH_COPIES * max(OnCopies.batch_values, values_per_group * min(_BATCH_MULTIPLE, groups))

    def solve(self, corners: Indices, sizes: Indices, inputs: Inputs[Floats], ranks: Floats) -> Floats:
        """Fill in each group's rank, and return the weighted sums of the clean patches."""
        stage, (source, pilot, levels) = self._stage, inputs
        sums = np.zeros_like(source)
        for batch, members in self._batches(corners, sizes):
            starts, scales = members * self._channels, np.reciprocal(levels[batch])
            pilots = None if pilot is None else self._gather(pilot, starts, scales)
            patches, ranks[batch] = checked_estimate(stage.solver, Groups(self._gather(source, starts, scales), pilots))
            if self._blended < members.shape[1]:
                patches, starts = patches[:, : self._blended].copy(), starts[:, : self._blended].copy()
            scatter(patches, starts, self._taper, group_weights(ranks[batch], stage.rank_weight) * levels[batch], sums)
        return sums

    def _gather(self, window: Floats, starts: Indices, scales: Floats) -> Floats:
        return gather(window, starts, self._taper.shape, scales).reshape(*starts.shape, *self._shape)

    def _batches(self, corners: Indices, sizes: Indices) -> Iterator[Batch]:
        distinct = np.bincount(sizes).nonzero()[0].tolist()
        for size in distinct:
            alike = None if len(distinct) == 1 else np.flatnonzero(sizes == size)
            length = max(1, self.batch_values // (size * self._taper.size * _BATCH_MULTIPLE)) * _BATCH_MULTIPLE
            for first in range(0, len(sizes if alike is None else alike), length):
                self._workers.check_running()
                batch = slice(first, first + length) if alike is None else alike[first : first + length]
                yield batch, np.ascontiguousarray(corners[batch, :size])


class InPlace(OnCopies):
    """Lets the solver's kernel read the patches from the tile, and add them to the sums."""

    # A batch takes no memory here. It only has to end soon after an interrupt.
    batch_values = 2**25

    def __init__(
        self, stage: Stage, taper: Floats, patch: Shape, series: Shape, blended: int, workers: Workers
    ) -> None:
        super().__init__(stage, taper, patch, series, blended, workers)
        self._stacking = Stacking(taper, self._channels)
        self.tile_copies = (2 + stage.solver.needs_pilot) * (self._stacking.planes - 1)

    def solve(self, corners: Indices, sizes: Indices, inputs: Inputs[Floats], ranks: Floats) -> Floats:
        stage, stacking, shape = self._stage, self._stacking, inputs.source.shape
        source = stacking.stacked(inputs.source)
        pilot = source[:0] if inputs.pilot is None else stacking.stacked(inputs.pilot)
        sums, layout = cleared(len(source) + LANES), (stacking.depth, stacking.runs(shape), stacking.taper)
        for batch, members in self._batches(corners, sizes):
            per_group = np.ones((2, len(members) + LANES), np.float32)
            np.square(inputs.levels[batch], out=per_group[0, : len(members)])
            blended = min(self._blended, members.shape[1])
            groups = GroupsInPlace(source, pilot, sums, members, *layout, blended, float(stage.rank_weight), per_group)
            with stage.solver.blamed():
                stage.solver.solve_in_place(groups)
            ranks[batch] = groups.ranks
        return stacking.summed(sums[:-LANES], shape)
