"""How much an image varies beside its noise. Pipelines use it to choose a variant."""

import math
from typing import NamedTuple

import numpy as np

from lrframe._core.arrays import Floats, Indices
from lrframe.engine.grid import Grid
from lrframe.engine.scene import Scene
from lrframe.image.anatomy import body_threshold
from lrframe.noise.maps import Map, values_at
from lrframe.plugin import box_offsets

_BLOCK_SIDE = {2: 8, 3: 4}
_BLOCKS = 2000
_LEAST_VARIANCE = 0.5
_MOST_VARIANCE = 20.0


class Traits(NamedTuple):
    """What a variant's condition can ask about an image."""

    contents: str
    dimensions: int
    volumes: int
    detail: float
    body_detail: float
    change: float

    @classmethod
    def of(cls, scene: Scene, grid: Grid, contents: str) -> Traits:
        return cls(
            contents,
            grid.dimensions,
            1 if scene.is_unrelated else len(scene.volumes),
            *_measure_detail(scene, grid),
            _measure_change(scene),
        )


def _measure_detail(scene: Scene, grid: Grid) -> tuple[float, float]:
    """Return the geometric mean of the variance in small blocks, over the noise's, less 1: in all, and in the body."""
    count, *shape = scene.volumes.shape
    block = grid.arrange(grid.box(_BLOCK_SIDE[grid.dimensions], grid.shape))
    room = [length - side + 1 for length, side in zip(shape, block, strict=True)]
    drawn = np.sort(np.random.default_rng(0).integers(math.prod(room), size=_BLOCKS))
    voxels = np.ravel_multi_index(np.unravel_index(drawn, room), shape)[:, None] + box_offsets(block, tuple(shape))
    if scene.usable is not None:
        voxels = voxels[scene.usable.ravel()[voxels].all(axis=1)]
    if len(voxels) == 0 or voxels.shape[1] == 1:
        return 0.0, 0.0
    variances = scene.volumes.reshape(count, -1)[np.arange(len(voxels))[:, None] % count, voxels].var(axis=1, ddof=1)
    if scene.level is not None:
        variances /= _variances_at(scene.level, voxels[:, 0])
    logarithms, means = np.log(np.maximum(variances, _LEAST_VARIANCE)), scene.volumes[0].ravel()[voxels].mean(axis=1)
    in_body = logarithms[means >= body_threshold(means)]
    return max(0.0, math.expm1(logarithms.mean())), max(0.0, math.expm1(in_body.mean()))


def _variances_at(level: Map, voxels: Indices) -> Floats:
    return np.square(values_at(level, np.unravel_index(voxels, level.shape)))


def _measure_change(scene: Scene) -> float:
    """Return the mean variance along the series, over the noise's, less 1. A few wild voxels do not count."""
    count, size = len(scene.volumes), scene.volumes[0].size
    voxels = np.sort(np.random.default_rng(0).integers(size, size=_BLOCKS))
    if scene.usable is not None:
        voxels = voxels[scene.usable.ravel()[voxels]]
    if count == 1 or len(voxels) == 0:
        return 0.0
    variances = scene.volumes.reshape(count, -1)[:, voxels].var(axis=0, ddof=1)
    if scene.level is not None:
        variances /= _variances_at(scene.level, voxels)
    return max(0.0, float(np.minimum(variances, _MOST_VARIANCE).mean()) - 1)
