"""A PET's hot spots, and what denoising did to the figures that are read from them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lrframe._core.arrays import Array, Mask, Shape
from lrframe.denoising.result import Result
from lrframe.image.anatomy import body_threshold
from lrframe.image.views import sample_of, shown_values
from lrframe.report.scale import Scale

# In mm. The peak is the mean over a ball of 1 ml.
_SMOOTHING, _PEAK_RADIUS, _SHELL = 3.0, 6.2, (24.0, 36.0)
# A voxel of a PET whose file gives no size.
_USUAL_VOXEL = 3.0
# Against a high quantile of the shell, the rim of the body or of a large organ is not a hot spot.
_LEAST_RATIO, _SHELL_QUANTILE = 1.5, 0.8
_MOST_SPOTS, _MOST_TRIED = 10, 500


@dataclass(frozen=True)
class HotSpot:
    voxel: Shape
    """Its index along the spatial axes."""
    maximum: tuple[float, float]
    """The highest voxel, before and after."""
    peak: tuple[float, float]
    """The mean over 1 ml around its centre, before and after."""


def hot_spots(result: Result) -> list[HotSpot]:
    """Return the hottest first. They are found in the input, so that one which the output has lost is listed."""
    scale = Scale.of(result.source)
    spacing = np.multiply(scale.spacing, 1 if scale.unit == "mm" else _USUAL_VOXEL)
    before, after = (
        np.nan_to_num(shown_values(image).astype(np.float32), copy=False, posinf=0, neginf=0)
        for image in (result.source, result.image)
    )
    smooth = ndimage.gaussian_filter(before, np.minimum(_SMOOTHING / spacing, before.shape))
    tops = np.argwhere(
        (smooth == ndimage.maximum_filter(smooth, 3)) & (smooth > max(body_threshold(sample_of(smooth)), 0))
    )
    taken: Mask = np.zeros(smooth.shape, bool)
    spots = []
    for top in tops[np.argsort(-smooth[tuple(tops.T)], kind="stable")][:_MOST_TRIED]:
        box, distances = _around(top, spacing, smooth.shape)
        shell, height = smooth[box][(distances >= _SHELL[0]) & (distances <= _SHELL[1])], smooth[tuple(top)]
        if not shell.size or height < _LEAST_RATIO * (background := np.quantile(shell, _SHELL_QUANTILE)):
            continue
        labels, _ = ndimage.label(smooth[box] >= (height + background) / 2)
        region, ball = labels == labels.flat[distances.argmin()], distances <= _PEAK_RADIUS
        is_new = not taken[box][region].any()
        taken[box] |= region
        if is_new:
            maximum = float(before[box][region].max()), float(after[box][region].max())
            peak = float(before[box][ball].mean()), float(after[box][ball].mean())
            spots.append(HotSpot(tuple(top.tolist()), maximum, peak))
        if len(spots) == _MOST_SPOTS:
            break
    return spots


def _around(voxel: Array, spacing: Array, shape: Shape) -> tuple[tuple[slice, ...], Array]:
    """Return the box that holds a voxel's shell, and the distance to each voxel of it."""
    reach = np.ceil(_SHELL[1] / spacing).astype(int)
    box = tuple(map(slice, np.maximum(voxel - reach, 0), np.minimum(voxel + reach + 1, shape), strict=True))
    offsets = [
        (np.arange(span.start, span.stop) - at) * size for span, at, size in zip(box, voxel, spacing, strict=True)
    ]
    return box, np.sqrt(sum(np.ix_(*map(np.square, offsets))))
