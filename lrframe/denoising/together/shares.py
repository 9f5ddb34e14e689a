"""How much of the joint result to take at each place, by Stein's unbiased estimate of the error.

Where scans agree, the joint result has less error than a scan's own. Where they have moved against each other it may
have more. The error of a blend is quadratic in the share, so its least is found directly.
"""

import math
from typing import NamedTuple

import numpy as np

from lrframe._core.arrays import Array
from lrframe._core.threads import Workers
from lrframe.denoising.result import Result
from lrframe.engine import Grid, Whitening
from lrframe.noise import Noise

PROBE_SIZE = 0.3
"""The noise that is added to see how a result follows its input, over the scan's own."""
# In voxels, for pictures and volumes. Each takes in a few thousand.
_WIDTHS = {2: 14.0, 3: 4.0}


class Estimate(NamedTuple):
    """Arrays are shaped like the scan."""

    values: Array
    probed: Array
    """The same from the scan with the probe added."""
    noise: Noise


def levels_of(result: Result) -> Array:
    """Return the standard deviation at each voxel of each volume."""
    image, levels = result.source, np.empty(result.data.shape, np.float32)
    volumes, scales = image.space_last(result.data), result.noise.volume_scales(math.prod(image.series_shape))
    for index, scale in zip(np.ndindex(image.series_shape), scales, strict=True):
        image.space_last(levels)[index] = scale * result.noise.spread(np.nan_to_num(volumes[index].real))
    return np.nan_to_num(levels, posinf=0)


def drawn_noise(result: Result, rng: np.random.Generator) -> Array:
    """Return noise like the scan's, where it was denoised."""
    image, is_complex = result.source, result.data.dtype.kind == "c"
    grid = Grid(image.spatial_shape, image.voxel_size)
    whitening = Whitening(Noise("gaussian", 1.0, result.noise.spectrum), grid, Workers(1))
    drawn = np.zeros(image.data.shape, result.data.dtype)
    for part in (drawn.real, drawn.imag) if is_complex else (drawn,):
        volumes = grid.empty(math.prod(image.series_shape), np.float32)
        whitening.draw_noise(grid.view(volumes), rng)
        image.space_last(part)[...] = volumes.reshape(image.series_shape + image.spatial_shape)
    return np.where((result.data != image.data) & np.isfinite(image.data), drawn * levels_of(result), 0)


def joint_share(result: Result, alone: Estimate, joint: Estimate, probe: Array, level_factor: float) -> Array:
    """Return a share from 0 to 1 that broadcasts against the scan.

    `result` is the scan's own. The true noise is taken to be `level_factor` times the one that it found.
    """
    image, levels = result.source, level_factor * levels_of(result)

    def as_measured(values: Array, noise: Noise) -> Array:
        at_full_strength = result.at_full_strength(image.data, values)
        return noise.biased(at_full_strength, levels)

    with np.errstate(all="ignore"):
        own = as_measured(alone.values, alone.noise)
        step = as_measured(joint.values, joint.noise) - own
        probed_step = as_measured(joint.probed, joint.noise) - as_measured(alone.probed, alone.noise)
        # The part of the step that only follows the noise agrees with the input, and is no gain.
        followed = _product(probe, probed_step - step) * (level_factor**2 / PROBE_SIZE)
        terms = (_product(image.data - own, step) - followed) / levels**2, _product(step, step) / levels**2
    series = tuple(axis for axis in range(image.data.ndim) if axis not in image.spatial_axes)
    width = _WIDTHS[Grid(image.spatial_shape, image.voxel_size).dimensions]
    counts = (probe != 0) & np.isfinite(terms[0]) & np.isfinite(terms[1])
    # Imported here because it is slow to load, and one scan alone does not need it.
    from scipy import ndimage

    gain, size = (ndimage.gaussian_filter(np.sum(term, axis=series, where=counts), width) for term in terms)
    return np.expand_dims(np.divide(gain, size, out=np.zeros_like(gain), where=size > 0).clip(0, 1), series)


def _product(first: Array, second: Array) -> Array:
    return np.real(first * np.conj(second))
