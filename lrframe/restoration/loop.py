"""The one loop of restoration: rounds at a falling noise level, with a pipeline as the prior."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lrframe._core.arrays import Floats, Mask, Shape
from lrframe._core.threads import Workers
from lrframe.engine import Grid, Scene, Stage, Traits, run_stages
from lrframe.pipeline import Pipeline

_MOMENTUM = 0.6


def rounds(advance: Callable[[Floats, float], Floats], start: Floats, levels: Iterable[float]) -> Iterator[Floats]:
    """Yield the estimate after each level. A round starts a little further along the way that the last one went."""
    before = current = start
    for level in levels:
        before, current = current, advance(current + np.float32(_MOMENTUM) * (current - before), level)
        yield current


class Prior:
    """Takes what is wrong with an estimate for white noise, and removes it. Volumes have the engine's axes.

    The first round chooses the pipeline's variant. Patches are matched once in `rounds_per_match` rounds.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        grid: Grid,
        series_shape: Shape,
        workers: Workers,
        *,
        rounds_per_match: int,
        guide: Floats | None = None,
    ) -> None:
        pipeline.require_patch_stages("a prior")
        self._pipeline, self._grid, self._series_shape, self._workers = pipeline, grid, series_shape, workers
        self._guide, self._turns = guide, itertools.cycle(range(rounds_per_match))
        self._stages: list[Stage] = []
        self._matches: dict[Hashable, Any] | None = {} if rounds_per_match > 1 else None

    def __call__(self, volumes: Floats, level: float, wanted: Mask | None = None) -> Floats:
        """Only `wanted` voxels are sure to be denoised. It must stay the same while matches are kept."""
        if next(self._turns) == 0 and self._matches:
            self._matches.clear()
        scene = Scene(volumes / np.float32(level), self._series_shape, wanted, matches=self._matches)
        if not self._stages:
            self._stages = self._pipeline.for_image(Traits.of(scene, self._grid, "image")).patch_stages
        if self._guide is not None:
            # A guide takes the spread of the image, so that thresholds on distances keep their meaning.
            scene = replace(scene, guide=self._guide * (scene.volumes[0].std() / (np.nanstd(self._guide) or 1)))
        run_stages(scene, self._stages, self._grid, self._workers, lambda share: None)
        return np.multiply(scene.volumes, np.float32(level), out=scene.volumes)
