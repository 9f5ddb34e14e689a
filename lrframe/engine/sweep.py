"""Passes over a volume. Each takes the planes of the pass before as they are finished, and hands on its own.

So no pass needs memory for a whole volume. Tiles are added in a fixed order, and the rest is done voxel by voxel,
so the result does not depend on how many planes come at a time. Planes have the volumes as their last axis.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Protocol

import numpy as np

from lrframe._core.arrays import Floats
from lrframe._core.chunks import parts_of
from lrframe._core.threads import Workers
from lrframe.engine.blending import Blend, Blender
from lrframe.engine.checks import EffectCheck
from lrframe.engine.planes import Planes
from lrframe.engine.rounds import mix_with_pilot
from lrframe.engine.tiles import Tile
from lrframe.engine.turns import Turns, later_overlaps


class Pass(Protocol):
    @property
    def lag(self) -> int:
        """The most planes that it holds back."""

    def advance(self, planes: Floats, thickness: int) -> Floats:
        """Take any new planes of the estimate so far, go up to `thickness` further, and return what that completes."""


class GivenPilot:
    """Hands on an estimate that was made before the passes."""

    lag = 0

    def __init__(self, pilot: Floats) -> None:
        self._left = pilot

    def advance(self, planes: Floats, thickness: int) -> Floats:
        taken, self._left = self._left[:thickness], self._left[thickness:]
        return np.ascontiguousarray(taken)


class Sweep:
    """One round of a stage."""

    def __init__(self, blender: Blender, workers: Workers, count_tile: Callable[[], None], *, has_pilot: bool) -> None:
        self._blender, self._workers, self._count_tile = blender, workers, count_tile
        self._noisy = noisy = blender.noisy
        self._rows = [list(row) for _, row in itertools.groupby(blender.tiles, lambda tile: tile.cells[0])]
        self._pilot = Planes(noisy.shape[1:], workers) if has_pilot else None
        self._sums = Planes(noisy.shape[1:], workers)
        self._weights = Planes((*noisy.shape[1:-1], len(blender.selections)), workers)
        self._check, self._reach = EffectCheck(blender.stage.solver, noisy, blender.usable), 0
        self.ranks = np.zeros([len(along_axis) for along_axis in blender.places], np.float32)
        """At each reference, averaged over the volumes."""

    @property
    def lag(self) -> int:
        return max(tile.shape[0] for tile in self._blender.tiles)

    def advance(self, planes: Floats, thickness: int) -> Floats:
        self._reach += thickness
        if self._pilot is not None:
            self._pilot.append(planes)
            self._reach = min(self._reach, self._pilot.stop)
        ready = [row for row in self._rows if row[0].window[0].stop <= self._reach]
        del self._rows[: len(ready)]
        if not ready:
            return self._sums.values[:0]
        self._add_tiles(list(itertools.chain(*ready)))
        start, stop = self._sums.start, self._rows[0][0].window[0].start if self._rows else len(self._noisy)
        sums, weights = self._sums.take_until(stop), self._weights.take_until(stop)
        noisy, pilot = self._noisy[start:stop], None if self._pilot is None else self._pilot.take_until(stop)
        self._workers.each(
            lambda part: self._finish(sums[part], weights[part], noisy[part], None if pilot is None else pilot[part]),
            [part[:-1] for part in parts_of(sums.shape)],
        )
        self._check.add(start, sums)
        return sums

    def _add_tiles(self, tiles: list[Tile]) -> None:
        blender = self._blender
        for planes in (self._sums, self._weights):
            planes.pad_to(tiles[-1].window[0].stop)
        features = [blender.features(self._pilot, volumes) for volumes in blender.selections]
        followers = later_overlaps([tile.window for tile in tiles])
        turns = [Turns(followers) for _ in blender.selections]
        tasks = list(itertools.product(range(len(tiles)), range(len(blender.selections))))

        def blend_tile(task: tuple[int, int]) -> Floats | int:
            number, index = task
            blend = blender.blend(tiles[number], blender.selections[index], self._pilot, features[index])
            turns[index].hand_in(number, functools.partial(self._add, tiles[number], index, blend))
            return 0 if blend is None else blend.ranks

        for (number, _), ranks in zip(tasks, self._workers.map(blend_tile, tasks), strict=True):
            self.ranks[tiles[number].cells] += ranks / len(blender.selections)
            self._count_tile()

    def _add(self, tile: Tile, index: int, blend: Blend | None) -> None:
        if blend is not None:
            self._sums[tile.window][..., self._blender.selections[index]] += blend.sums
            self._weights[tile.window][..., index] += blend.weights

    def _finish(self, sums: Floats, weights: Floats, noisy: Floats, pilot: Floats | None) -> None:
        if not weights.all():
            untouched = weights == 0
            np.copyto(sums, noisy if pilot is None else pilot, where=untouched)
            weights[untouched] = 1
        sums /= weights
        mix_with_pilot(self._blender.stage, sums, pilot)
