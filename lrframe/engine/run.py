"""Run a list of stages over a volume."""

import itertools
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from lrframe.arrays import Floats, Indices, Mask
from lrframe.engine.grid import Grid
from lrframe.engine.scene import Scene, mix_volumes, principal_axes
from lrframe.engine.stage import Stage
from lrframe.engine.sweep import Sweep, Task
from lrframe.plugin import Solver
from lrframe.threads import Workers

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


def run_stages(
    scene: Scene, stages: Sequence[Stage], grid: Grid, workers: Workers, progress: Progress
) -> tuple[Floats, CoarseMap]:
    """Return the denoised volumes, and the last stage's ranks."""
    volumes, rotation = scene.volumes, None
    if len(volumes) > 1 and any(stage.series == "components" for stage in stages):
        rotation = principal_axes(volumes)
        volumes = mix_volumes(rotation, volumes)
    sweeps = [sweep for stage in stages for sweep in [Sweep(stage, scene, grid, workers)] * stage.iterations]
    total = sum(len(sweep.tiles) * (1 if sweep.stage.series == "joint" else len(volumes)) for sweep in sweeps)
    counter = itertools.count(1)
    estimate = None
    for sweep in sweeps:
        run = _run_jointly if sweep.stage.series == "joint" else _run_on_each
        estimate, ranks = run(sweep, scene, volumes, estimate, lambda: progress(next(counter) / total))
        _check_effect(sweep.stage.solver, volumes[0], estimate[0], scene.usable)
    assert estimate is not None
    centres = [places + side // 2 for places, side in zip(sweep.places, sweep.patch, strict=True)]
    return estimate if rotation is None else mix_volumes(rotation.T, estimate), CoarseMap(ranks, centres, grid)


def _run_on_each(
    sweep: Sweep, scene: Scene, volumes: Floats, pilots: Floats | None, advance: Callable[[], None]
) -> tuple[Floats, Floats]:
    estimates, ranks = np.empty_like(volumes) if pilots is None else pilots, []
    for index, volume in enumerate(volumes):
        pilot = None if pilots is None else np.ascontiguousarray(pilots[index])
        guide = next(image for image in (scene.guide, pilot, volume) if image is not None)
        estimates[index], rank = sweep.run(Task(volume, pilot, guide, guide is volume), advance)
        ranks.append(rank)
    return estimates, np.mean(ranks, axis=0)


def _run_jointly(
    sweep: Sweep, scene: Scene, volumes: Floats, pilots: Floats | None, advance: Callable[[], None]
) -> tuple[Floats, Floats]:
    def series_last(values: Floats) -> Floats:
        return np.ascontiguousarray(np.moveaxis(values, 0, -1)).reshape(*values.shape[1:], *scene.series_shape)

    guide = scene.guide
    if guide is None and sweep.stage.similarity.fills_window:
        guide = volumes[0]
    elif guide is None:
        best = volumes if pilots is None else pilots
        guide = mix_volumes(principal_axes(best)[:1], best)[0]
    is_noisy = pilots is None and scene.guide is None
    task = Task(series_last(volumes), None if pilots is None else series_last(pilots), guide, is_noisy)
    estimate, ranks = sweep.run(task, advance)
    return np.moveaxis(estimate.reshape(*guide.shape, -1), -1, 0), ranks


def _check_effect(solver: Solver, noisy: Floats, estimate: Floats, usable: Mask | None) -> None:
    """Catch a solver that wipes the image out or leaves it as it was."""
    sample = slice(None, None, noisy.size // _SAMPLE_SIZE | 1)
    before, after = noisy.flat[sample], estimate.flat[sample]
    if usable is not None:
        before, after = before[usable.ravel()[sample]], after[usable.ravel()[sample]]
    if not len(before):
        return
    if not after.any() and np.abs(before).mean() > _CLEARLY_SIGNAL:
        raise solver.fault("returned nothing but zeros")
    if np.abs(after - before).max() < _ROUNDING < np.ptp(before):
        _log.warning("Solver '%s' removed nothing from the image.", solver.name)
