"""Run a list of stages over a volume."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lrframe._core.arrays import Floats, Indices
from lrframe._core.limits import require_memory, spare_memory
from lrframe._core.threads import Workers
from lrframe.engine.blending import Blender
from lrframe.engine.filters import blur_radius
from lrframe.engine.grid import Grid
from lrframe.engine.guiding import with_and_without_guide
from lrframe.engine.planes import Planes, copy_planes
from lrframe.engine.rounds import AnyPass, Restoration, Round, schedule
from lrframe.engine.scene import Scene, mix_volumes, principal_axes
from lrframe.engine.stage import Stage
from lrframe.engine.sweep import GivenPilot, Pass, Sweep
from lrframe.engine.touch_ups import Flatten, PutBack

type Progress = Callable[[float], None]
"""Receives the share of the work that is done, from 0 to 1."""

_SLAB_VALUES = 2**23
_THREADS_PER_SLAB = 8
# A pass holds its pilot, sums and weights. In slabs it also copies them as they grow, and keeps a part between turns.
_WHOLE_COPIES, _SLAB_COPIES, _HELD_COPIES = 3.0, 2.5, 1.5
# Kernels that have yet to be loaded or compiled.
_RESERVE = 60e6


@dataclass(frozen=True)
class CoarseMap:
    """One value for each reference patch."""

    values: Floats
    centres: list[Indices]
    grid: Grid

    @classmethod
    def unknown(cls, grid: Grid) -> Self:
        """Return a map that is NaN everywhere."""
        return cls(np.full((1,) * grid.dimensions, np.nan, np.float32), [np.zeros(1, np.intp)] * grid.dimensions, grid)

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
    scene: Scene, stages: Sequence[Stage], grid: Grid, workers: Workers, progress: Progress, device: str = "cpu"
) -> CoarseMap:
    """Denoise the scene's volumes in place, and return the last stage's ranks."""
    if scene.guide is None:
        return _run(scene, stages, grid, workers, progress, device)
    return with_and_without_guide(
        scene, lambda one, report: _run(one, stages, grid, workers, report, device), workers, progress
    )


def _run(
    scene: Scene, stages: Sequence[Stage], grid: Grid, workers: Workers, progress: Progress, device: str
) -> CoarseMap:
    rotation = None
    if len(scene.volumes) > 1 and not scene.is_unrelated and any(stage.series == "components" for stage in stages):
        rotation = principal_axes(scene.volumes)
        mix_volumes(rotation, scene.volumes, workers)
        if scene.pilot is not None:
            mix_volumes(rotation, scene.pilot, workers)
    blenders = [Blender(stage, scene, grid, workers) for stage in stages]
    plan = schedule(stages, scene, grid)
    if device == "cuda":
        from lrframe.engine.cuda.passes import run_on_gpu

        ranks = run_on_gpu(scene, blenders, plan, progress)
    else:
        ranks = _run_in_slabs(scene, blenders, plan, workers, progress)
    if rotation is not None:
        mix_volumes(rotation.T, scene.volumes, workers)
    centres = [places + side // 2 for places, side in zip(blenders[-1].places, blenders[-1].patch, strict=True)]
    return CoarseMap(ranks, centres, grid)


def _run_in_slabs(
    scene: Scene, blenders: list[Blender], plan: list[AnyPass], workers: Workers, progress: Progress
) -> Floats:
    noisy, counter = blenders[0].noisy, itertools.count(1)
    total = sum(len(one.tiles) * len(one.selections) * one.stage.iterations for one in blenders)
    passes: list[Pass] = [] if scene.pilot is None else [GivenPilot(np.moveaxis(scene.pilot, 0, -1))]
    for one in plan:
        if isinstance(one, Round):
            sweep = Sweep(
                blenders[one.stage], workers, lambda: progress(next(counter) / total), has_pilot=one.has_pilot
            )
            passes.append(sweep)
        elif isinstance(one, Restoration):
            passes.append(PutBack(noisy, one, workers))
        else:
            passes.append(Flatten(noisy, one, scene.level, workers))

    # A blur reads a few planes of the noisy image behind those that are finished.
    widths = [max(one.widths) for one in plan if isinstance(one, Restoration)]
    margin = blur_radius(max(widths + [one.stage.blur for one in blenders]))
    thickness, finished = _slab_thickness(blenders, passes, workers), Planes(noisy.shape[1:], workers)
    while finished.stop < len(noisy):
        finished.append(functools.reduce(lambda planes, one: one.advance(planes, thickness), passes, noisy[:0]))
        start, stop = finished.start, finished.stop - margin * (finished.stop < len(noisy))
        copy_planes(finished.take_until(stop), noisy[start : max(start, stop)], workers)
    return sweep.ranks


def _slab_thickness(blenders: list[Blender], passes: list[Pass], workers: Workers) -> int:
    """Return how many planes to take at a time: few enough for the memory, and enough to keep the threads busy."""
    noisy, lags = blenders[0].noisy, [one.lag for one in passes]
    plane, fixed = noisy[0].nbytes, _RESERVE + workers.count * max(one.bytes_per_thread for one in blenders)

    def need(thickness: int) -> float:
        if thickness >= len(noisy):
            return fixed + _WHOLE_COPIES * noisy.nbytes
        return fixed + plane * (_HELD_COPIES * sum(lags) + _SLAB_COPIES * (thickness + max(lags)))

    usual = math.ceil(len(noisy) / math.ceil(noisy.size / _SLAB_VALUES))
    if any(one.needs_whole_image for one in blenders) or need(len(noisy)) <= need(usual):
        usual = len(noisy)
    choices = [usual]
    if not any(one.needs_whole_image for one in blenders):
        # Threads wait for each other at the end of a slab, so many of them get a thicker one.
        choices = [usual * max(workers.count // _THREADS_PER_SLAB, 1), usual, max(usual // 4, 1), 1]
    require_memory(min(map(need, choices)), "denoising")
    return next((choice for choice in choices if need(choice) <= spare_memory()), min(choices, key=need))
