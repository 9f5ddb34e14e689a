"""Run a list of stages over a volume."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from lrframe.arrays import Floats, Indices, Mask
from lrframe.engine.fill import fill_unusable
from lrframe.engine.grid import Grid
from lrframe.engine.stage import Stage
from lrframe.engine.sweep import Scene, Sweep
from lrframe.engine.threads import Workers
from lrframe.plugin import Solver

Progress: TypeAlias = Callable[[float], None]
"""Receives the share of the work that is done, from 0 to 1."""

_log = logging.getLogger(__name__)
_SAMPLE_SIZE = 10_000
_CLEARLY_SIGNAL = 3.0
_ROUNDING = 1e-3


@dataclass(frozen=True)
class CoarseMap:
    """One value for each reference patch."""

    values: Floats
    centres: list[Indices]
    grid: Grid

    def expand(self) -> Floats:
        """Give each voxel the value of its nearest reference."""
        full = np.empty(self.grid.shape, np.float32)
        view = self.grid.view(full)
        nearest = [
            np.searchsorted((centres[1:] + centres[:-1]) / 2, np.arange(length))
            for centres, length in zip(self.centres, view.shape, strict=True)
        ]
        view[...] = self.values[np.ix_(*nearest)]
        return full


def run_stages(scene: Scene, stages: Sequence[Stage], grid: Grid, workers: Workers, progress: Progress) -> CoarseMap:
    """Denoise a volume whose noise has unit variance, in place, and return the last stage's ranks.

    What it holds outside its usable voxels has no effect on the rest.
    """
    volume = scene.noisy
    scene = scene.arranged(grid)
    noisy, inside = scene.noisy, scene.usable
    if inside is not None:
        fill_unusable(noisy, inside, max(max(stage.halo(grid)) // stage.iterations for stage in stages))
    sweeps = [sweep for stage in stages for sweep in [Sweep(stage, grid, workers)] * stage.iterations]
    total = sum(len(sweep.tiles) for sweep in sweeps)
    counter = iter(range(1, total + 1))
    estimate = None
    for sweep in sweeps:
        estimate, ranks = sweep.run(scene, estimate, lambda: progress(next(counter) / total))
        _check_effect(sweep.stage.solver, noisy, estimate, inside)
    assert estimate is not None
    grid.view(volume)[...] = estimate
    centres = [places + side // 2 for places, side in zip(sweep.places, sweep.patch, strict=True)]
    return CoarseMap(ranks, centres, grid)


def _check_effect(solver: Solver, noisy: Floats, estimate: Floats, usable: Mask | None) -> None:
    """Catch a solver that wipes the image out or leaves it as it was."""
    sample = slice(None, None, noisy.size // _SAMPLE_SIZE | 1)
    before, after = noisy.ravel()[sample], estimate.ravel()[sample]
    if usable is not None:
        before, after = before[usable.ravel()[sample]], after[usable.ravel()[sample]]
    if not len(before):
        return
    if not after.any() and np.abs(before).mean() > _CLEARLY_SIGNAL:
        raise solver.fault("returned nothing but zeros")
    if np.abs(after - before).max() < _ROUNDING < np.ptp(before):
        _log.warning("Solver '%s' removed nothing from the image.", solver.name)
