"""`upsample`: thin slices from one stack of thick ones, or from several."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from lrframe._core.arrays import Array, Floats
from lrframe._core.limits import require_memory
from lrframe._core.threads import Workers
from lrframe.denoising import estimate_noise
from lrframe.denoising.inputs import ImageLike, as_guide
from lrframe.engine import Progress
from lrframe.errors import InputError, suggest
from lrframe.image import Image
from lrframe.restoration.inverse import WORKING_COPIES, Inverse, Schedule
from lrframe.restoration.operators import Layout, PipelineLike, Restored, check_sigma, is_poor_fit, unit_of
from lrframe.restoration.slices import PROFILES, Stack
from lrframe.restoration.stacks import as_stacks, check_overlap, fine_grid, missing_in, seen_from, with_gaps
from lrframe.tensor.algebra import squared_norm

_log = logging.getLogger(__name__)
# Of the largest value. Stacks without noise still need weights.
_LEAST_SIGMA = 1e-3
# Strong first rounds remove the steps between slices, which gentler ones would take for structure.
_SCHEDULE = Schedule(first_level=1.6, deepest_fall=0.01, trust=0.1, last_trust=4.0)
_RECORD = "# Upsampled by lrframe. Detail finer than the original voxels is inferred, not measured.\n"


def upsample(
    image: ImageLike | Sequence[ImageLike],
    *,
    voxel_size: float | None = None,
    profile: str = "box",
    thickness: float | None = None,
    guide: ImageLike | None = None,
    sigma: float | None = None,
    pipeline: PipelineLike = "restoration",
    workers: int | None = None,
    progress: Progress | None = None,
) -> Restored:
    """Make thick slices thin. The new detail is inferred, not measured.

    Parameters
    ----------
    image : Image or path, or a list of them
        Stacks of one contrast and one scale, which their affines align. The result has the first one's field of view.
    voxel_size : number
        In millimetres. Coarser axes get the nearest size that fills the field of view, and finer ones stay as they
        are. Default: the finest size in the stacks.
    profile : ``"box"`` or ``"gaussian"``
        How a slice weights the tissue across it.
    thickness : number
        The profile's full width at half its height, in millimetres. Default: from the files, else the spacing.
    guide : Image or path
        A finer scan of another contrast, to match patches on.
    sigma : number
        The noise level of every stack, in the image's units. Default: estimated for each.
    pipeline, workers, progress
        As for `restore`.

    Examples
    --------
    >>> thick = phantoms.head((32, 32, 24)).reshape(32, 32, 8, 3).mean(axis=-1)
    >>> result = lrframe.upsample(lrframe.Image(thick, np.diag([1, 1, 3, 1])), voxel_size=1)
    >>> result.data.shape, result.image.voxel_size
    ((32, 32, 24), (1.0, 1.0, 1.0))
    """
    if profile not in PROFILES:
        raise InputError(f"unknown profile '{profile}'; {suggest(profile, PROFILES)}")
    check_sigma(sigma)
    images = as_stacks(image)
    fine = fine_grid(images, voxel_size)
    layout = Layout(fine)
    copies = WORKING_COPIES + 2 * (len(images) - 1) + 5 * (guide is not None)
    require_memory(4.0 * copies * math.prod(layout.shape), "upsampling")
    stacks = [seen_from(one, fine, profile, thickness) for one in images]
    for number, (one, stack) in enumerate(zip(images[1:], stacks[1:], strict=True), start=2):
        check_overlap(number, one, stack, images[0])
    matched_on = None if guide is None else as_guide(guide, fine)
    sigmas = [_noise_level(one, workers) if sigma is None else sigma for one in images]
    survey = _Survey(images, stacks, sigmas, layout)
    with Workers(workers) as pool:
        volumes = survey.problem.solve(layout.prior(pipeline, pool, matched_on), progress or (lambda share: None))
    misfit, data = survey.misfit(volumes), layout.as_data(volumes) * np.float32(survey.unit)
    if len(images) > 1 and is_poor_fit(misfit / survey.unit, survey.problem.sigma):
        _log.warning("The stacks disagree by more than their noise. Check that they are aligned, and on one scale.")
    return Restored(with_gaps(fine.with_data(data, record=_RECORD), images[0]), sigmas[0], misfit)


def _noise_level(image: Image, workers: int | None) -> float:
    noise = estimate_noise(image, workers=workers)
    return noise.in_body.typical if noise.in_body else noise.typical_sigma


class _Survey:
    """All the stacks as one problem, each weighted to have the first one's noise."""

    def __init__(self, images: list[Image], stacks: list[Stack], sigmas: list[float], layout: Layout) -> None:
        self._stacks, self._layout = stacks, layout
        values = [_as_real(one, np.where(missing_in(one), 0, one.data)) for one in images]
        self.unit = unit_of(values[0])
        levels = [max(sigma / self.unit, _LEAST_SIGMA) for sigma in sigmas]
        self._weights = [
            (stack.inside & ~one.space_last(missing_in(one)).reshape(-1, *one.spatial_shape))
            * np.float32(levels[0] / level)
            for one, stack, level in zip(images, stacks, levels, strict=True)
        ]
        if np.iscomplexobj(images[0].data):
            self._weights = [np.concatenate([weights] * 2) for weights in self._weights]
        measured = self._joined([(one / self.unit).astype(np.float32) for one in values])
        is_positive = all(one.min() >= 0 for one in values)
        floor = 0 if is_positive else -math.inf
        self.problem = Inverse(
            self._forward, self._adjoint, measured, layout.shape, levels[0], floor=floor, schedule=_SCHEDULE
        )

    def misfit(self, volumes: Floats) -> float:
        errors, count = self._forward(volumes) - self.problem.measured, sum(map(np.count_nonzero, self._weights))
        return math.sqrt(squared_norm(errors) / count) * self.unit

    def _joined(self, parts: list[Floats]) -> Floats:
        return np.concatenate([(part * weights).ravel() for part, weights in zip(parts, self._weights, strict=True)])

    def _forward(self, volumes: Floats) -> Floats:
        fine = volumes.transpose(0, *(1 + np.argsort(self._layout.grid.axes)))
        return self._joined([stack.forward(fine) for stack in self._stacks])

    def _adjoint(self, values: Floats) -> Floats:
        total = np.zeros(self._layout.shape, np.float32)
        parts = np.split(values, np.cumsum([weights.size for weights in self._weights[:-1]], dtype=int))
        for stack, weights, part in zip(self._stacks, self._weights, parts, strict=True):
            total += self._layout.grid.view(stack.adjoint(part.reshape(weights.shape) * weights))
        return total


def _as_real(image: Image, data: Array) -> Array:
    """Return (volumes, x, y, z), with the real parts before the imaginary ones."""
    values = image.space_last(data).reshape(-1, *image.spatial_shape)
    return np.concatenate([values.real, values.imag]) if np.iscomplexobj(values) else values
