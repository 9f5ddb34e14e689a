"""What the engine works on: volumes whose noise has been made white."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lrframe.arrays import Array, Floats, Mask, Shape
from lrframe.engine.fill import add_noise_outside, extend_smoothly
from lrframe.engine.filters import add_blurred
from lrframe.engine.grid import Grid
from lrframe.noise import Noise
from lrframe.noise.spectrum import Colour
from lrframe.threads import Workers

_FILL_DEPTH = {2: 64, 3: 16}
_LEAST_EIGENVALUE = 0.01


@dataclass(frozen=True)
class Scene:
    """Volumes with the engine's axes, and what else is known on their grid."""

    volumes: Floats
    """(volumes, *shape), with white noise."""
    series_shape: Shape
    usable: Mask | None = None
    """Where any volume holds data. None is everywhere."""
    level: Floats | None = None
    """The noise's standard deviation. None is 1."""
    guide: Floats | None = None
    """Another image to match on."""
    labels: Array | None = None


class Whitening:
    """Takes stabilised volumes to a `Scene`, and a result back.

    The whole image is filtered, not each patch. That costs two transforms whatever the stages, and leaves no
    correlation between overlapping patches either.
    """

    def __init__(self, noise: Noise, grid: Grid, workers: Workers) -> None:
        self._grid, self._workers = grid, workers
        self._level = self._arranged(noise.relative_level)
        self._quiet_scale, self._colour = noise.quiet_scale, None
        if noise.spectrum is not None:
            self._colour = Colour(
                grid.view(noise.spectrum), grid.arrange(grid.shape), has_streaks=bool(noise.quiet_scale)
            )
        self._mixing = None
        if noise.covariance is not None:
            values, vectors = np.linalg.eigh(noise.covariance)
            self._mixing = (
                vectors
                * np.sqrt(np.maximum(values, _LEAST_EIGENVALUE * np.median(np.diag(noise.covariance))))
                @ vectors.T
            )

    def scene(
        self, stable: Floats, usable: Mask, series_shape: Shape, guide: Array | None, labels: Array | None
    ) -> Scene:
        """`stable` may be overwritten. What it holds outside `usable` has no effect."""
        volumes, inside = (np.ascontiguousarray(self._grid.view(part)) for part in (stable, usable))
        has_gaps = not inside.all()
        if has_gaps:
            depth = _FILL_DEPTH[self._grid.dimensions]
            self._workers.each(lambda index: extend_smoothly(volumes[index], inside[index], depth), len(volumes))
        if self._quiet_scale:
            self._unfiltered = volumes.copy()
        if self._colour is not None:
            self._filter_each(volumes, self._colour.remove)
        if has_gaps:
            # Without noise, matching would prefer the made-up patches to the real ones.
            add_noise_outside(volumes, inside, self._level)
        if self._mixing is not None:
            volumes = mix_volumes(np.linalg.inv(self._mixing), volumes)
        anywhere = np.asarray(inside.any(axis=0))
        if guide is not None and anywhere.any():
            # A guide takes the spread of the image, so that thresholds on distances keep their meaning.
            guide = self._grid.view(guide)
            guide = np.ascontiguousarray(guide * (volumes[0][anywhere].std() / (guide[anywhere].std() or 1)))
        return Scene(
            volumes, series_shape, None if anywhere.all() else anywhere, self._level, guide, self._arranged(labels)
        )

    def undo(self, estimate: Floats, out: Floats) -> None:
        if self._mixing is not None:
            estimate = mix_volumes(self._mixing, estimate)
        if self._colour is not None:
            self._filter_each(estimate, self._colour.apply)
        if self._quiet_scale:
            widths = self._quiet_scale * self._grid.blur_shape
            for denoised, noisy in zip(estimate, self._unfiltered, strict=True):
                add_blurred(denoised, noisy - denoised, 1.0, widths, self._workers)
        self._grid.view(out)[...] = estimate

    def _filter_each(self, volumes: Floats, function: Callable[[Floats], Floats]) -> None:
        self._workers.each(lambda index: np.copyto(volumes[index], function(volumes[index])), len(volumes))

    def _arranged(self, values: Array | None) -> Array | None:
        return None if values is None else np.ascontiguousarray(self._grid.view(values))


def mix_volumes(matrix: Array, volumes: Floats) -> Floats:
    return np.tensordot(matrix.astype(np.float32), volumes, 1)


def principal_axes(volumes: Floats) -> Array:
    """Return the rotation that gathers a series' signal in its first volumes. White noise stays white under it."""
    sample = volumes.reshape(len(volumes), -1)[:, :: math.prod(volumes.shape[1:]) // 50_000 | 1].astype(float)
    sample -= sample.mean(axis=1, keepdims=True)
    axes = np.linalg.eigh(sample @ sample.T)[1].T[::-1]
    return axes * np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
