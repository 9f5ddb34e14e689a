"""How much an image varies beside its noise. Pipelines use it to choose their stages."""

import math

import numpy as np

from lrframe.arrays import Floats, Mask
from lrframe.engine.grid import Grid
from lrframe.plugin import box_offsets

_BLOCK_SIDE = {2: 8, 3: 4}
_BLOCKS = 2000
_LEAST_VARIANCE = 0.5


def measure_detail(volumes: Floats, usable: Mask, grid: Grid) -> float:
    """Return the geometric mean of the variance in small blocks, less the noise's, for volumes of unit noise."""
    block = grid.box(_BLOCK_SIDE[grid.dimensions], grid.shape)
    room = [len(volumes), *(length - side + 1 for length, side in zip(grid.shape, block, strict=True))]
    drawn = np.sort(np.random.default_rng(0).integers(math.prod(room), size=_BLOCKS))
    corners = np.ravel_multi_index(np.unravel_index(drawn, room), volumes.shape)
    voxels = corners[:, None] + box_offsets((1, *block), volumes.shape)
    values = volumes.ravel()[voxels[usable.ravel()[voxels].all(axis=1)]]
    if len(values) == 0 or values.shape[1] == 1:
        return 0.0
    variances = np.maximum(values.var(axis=1, ddof=1), _LEAST_VARIANCE)
    return max(0.0, float(np.exp(np.log(variances).mean())) - 1)
