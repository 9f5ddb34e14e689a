"""A slice from a parallel-beam sinogram with few views."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lrframe._core.arrays import Array, Floats
from lrframe.engine import Progress
from lrframe.errors import InputError
from lrframe.linalg import kernel
from lrframe.restoration.operators import PipelineLike, Restored, restore

_FEWEST_DETECTORS = 8
_RECORD = "# Reconstructed by lrframe from a sinogram. Fine detail is inferred, not measured.\n"


def from_sinogram(
    values: Array,
    angles: Sequence[float] | Array | None,
    arc: float | None,
    sigma: float | None,
    pipeline: PipelineLike,
    workers: int | None,
    progress: Progress | None,
) -> Restored:
    values = values[..., 0] if values.shape[2:] == (1,) else values
    if values.ndim != 2:
        raise InputError(
            f"these are real values of shape {values.shape}, but a sinogram is (detector, view), and k-space is complex"
        )
    if not np.isfinite(values).all():
        raise InputError("the sinogram holds NaN or infinite values")
    size, views = values.shape
    if size < _FEWEST_DETECTORS:
        raise InputError(f"the sinogram has {size} detectors, along its first axis; it needs {_FEWEST_DETECTORS}")
    if arc is not None and (angles is not None or not 0 < abs(arc) < np.inf):
        raise InputError(f"arc = {arc}: should be a finite angle other than 0, and not be given beside the angles")
    degrees = np.linspace(0, arc or 180, views, endpoint=False) if angles is None else np.asarray(angles, float)
    if degrees.shape != (views,) or not np.isfinite(degrees).all():
        raise InputError(f"the sinogram has {views} views, along its second axis; give a finite angle for each")
    radians = np.radians(degrees)

    def forward(image: Array) -> Floats:
        rows = np.zeros((views, size), np.float32)
        _project(np.ascontiguousarray(image, np.float32), rows, radians, False)
        return rows.T

    def adjoint(data: Array) -> Floats:
        image = np.zeros((size, size), np.float32)
        _project(image, np.ascontiguousarray(data.T, np.float32), radians, True)
        return image

    done = restore(values, (forward, adjoint), sigma=sigma, pipeline=pipeline, workers=workers, progress=progress)
    done.data[np.hypot(*(np.indices((size, size)) - size // 2)) > size // 2] = 0
    return replace(done, image=replace(done.image, record=_RECORD))


@kernel
def _project(image: Floats, rows: Floats, radians: Array, is_adjoint: bool) -> None:
    """Add the line integrals of `image` to the (view, detector) `rows` by Joseph's method (1982), or do the transpose.

    A pixel's shadow is a triangle of unit area, whose half-width is the larger of |cos| and |sin|.
    """
    (views, size), centre, flat = rows.shape, len(image) // 2, rows.ravel()
    cosines, sines = np.cos(radians).astype(np.float32), np.sin(radians).astype(np.float32)
    slopes, zero, one = np.float32(1) / np.maximum(np.abs(cosines), np.abs(sines)), np.float32(0), np.float32(1)
    lows, nears, fars = np.empty(views, np.uint32), np.empty(views, np.float32), np.empty(views, np.float32)
    for y in range(size):
        reach = int(np.sqrt(centre**2 - (y - centre) ** 2))
        for x in range(centre - reach, min(centre + reach + 1, size)):
            across, down = np.float32(x - centre), np.float32(y - centre)
            # One pixel's views share no detector, so no sum waits for another, and this loop takes many at once.
            for view in range(views):
                place = np.float32(centre) + across * cosines[view] - down * sines[view]
                low, slope = min(np.trunc(place), np.float32(size - 2)), slopes[view]
                lows[view] = np.int32(view * size) + np.int32(low)
                nears[view] = max(one - abs(place - low) * slope, zero) * slope
                fars[view] = max(one - abs(low + one - place) * slope, zero) * slope
            value = image[y, x]
            for view in range(views):
                near, far = lows[view], np.uint32(lows[view] + 1)
                if is_adjoint:
                    value += nears[view] * flat[near] + fars[view] * flat[far]
                else:
                    flat[near] += nears[view] * value
                    flat[far] += fars[view] * value
            if is_adjoint:
                image[y, x] = value
