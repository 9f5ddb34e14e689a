"""The main job: from an image to its denoised self."""

import dataclasses
import logging
import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lrframe.arrays import Array, Floats, Mask
from lrframe.engine import CoarseMap, Grid, Progress, Scene, Stage, Workers, measure_detail, run_stages, usable_voxels
from lrframe.errors import InputError
from lrframe.image import Image
from lrframe.inputs import ImageLike, as_guide, as_image, as_labels, as_mask, as_sigma_map
from lrframe.memory import require_memory
from lrframe.noise import Noise
from lrframe.pipeline import NoiseSettings, Pipeline
from lrframe.pipeline.model import DEFAULT_ESTIMATOR
from lrframe.pipeline.record import check_repeat, checksums, with_record
from lrframe.plugin import NoiseEstimator, Observation
from lrframe.registry import Registry, installed
from lrframe.result import Result

_log = logging.getLogger(__name__)
# Float32 cannot resolve the noise on larger values, and their rounding would swamp their neighbours.
_MAX_SIGNAL_TO_NOISE = 2.0**20
_WORKING_VOLUMES = 6


def denoise(
    image: ImageLike,
    *,
    pipeline: Pipeline | str | os.PathLike[str] = "default",
    sigma: float | ImageLike | None = None,
    noise: str | None = None,
    mask: ImageLike | None = None,
    guide: ImageLike | None = None,
    labels: ImageLike | None = None,
    axes: str | None = None,
    voxel_size: Sequence[float] | None = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    registry: Registry | None = None,
) -> Result:
    """Denoise an image by local low-rank approximation.

    Parameters
    ----------
    image : Image, array or path
        Never modified. NaN, infinities and zero-filled background come back as they were.
    pipeline : name, path or Pipeline
        The presets are ``"fast"``, ``"default"`` and ``"best"``.
    sigma : number, or a map on the image's grid
        The noise level in the image's units. Default: the pipeline's, else estimated.
    noise : ``"auto"``, ``"gaussian"`` or ``"rician"``
        The distribution. Default: the pipeline's, which is ``"auto"`` in the presets.
    mask : Image, array or path
        Non-zero where to denoise. Other voxels come back unchanged, and have no effect on the rest.
    guide : Image, array or path
        Another image on the same grid to match patches on, such as an MRI for a PET.
    labels : Image, array or path
        A segmentation on the same grid, for the ``semantic`` measure.
    axes : str
        A letter for each axis, as in ``"xyt"`` or ``"xyc"``. Default: up to three of space, then series.
    voxel_size : one number for each spatial axis
        Default: from the affine, or cubic for an array.
    overrides : mapping
        Pipeline keys to change, as with ``--set``.
    workers : int
        Threads. Default: every core available. The result does not depend on it.
    progress : callable
        Called with the share of the work that is done.
    registry : Registry
        Where names are looked up. Default: the installed plugins.
    """
    registry = registry or installed()
    pool = Workers(workers)
    if not isinstance(pipeline, Pipeline):
        pipeline = Pipeline.load(pipeline, registry=registry)
    image = as_image(image, axes, voxel_size)
    grid = Grid(image.spatial_shape, image.voxel_size)
    require_memory(4 * (3 * image.data.size + _WORKING_VOLUMES * np.prod(grid.shape, dtype=float)), "denoising")
    inside = None if mask is None else as_mask(mask, image)
    guide = None if guide is None else as_guide(guide, image)
    labels = None if labels is None else as_labels(labels, image)
    if isinstance(sigma, np.ndarray) and sigma.ndim == 0:
        sigma = float(sigma)
    sigma_map = None if sigma is None or isinstance(sigma, numbers.Real | float) else as_sigma_map(sigma, image)

    overrides = overrides or {}
    of_noise = {key: value for key, value in overrides.items() if key.split(".")[0] == "noise"}
    of_stages = {key: value for key, value in overrides.items() if key not in of_noise}
    pipeline = pipeline.override(of_noise, registry=registry)
    given: dict[str, Any] = {"model": noise, "sigma": sigma if sigma_map is None else None}
    settings = pipeline.noise.replace(**{key: value for key, value in given.items() if value is not None})
    inputs = checksums({"image": image.data, "mask": inside, "sigma_map": sigma_map, "guide": guide, "labels": labels})
    check_repeat(pipeline, inputs)

    volumes = _real_volumes(image)
    usable = _usable(volumes, inside, sigma_map)
    with pool:
        found = _find_noise(volumes, usable, settings, sigma_map, registry)
        with np.errstate(all="ignore"):
            stable = found.stabilise(volumes)
        usable &= (stable < _MAX_SIGNAL_TO_NOISE) & (stable > -_MAX_SIGNAL_TO_NOISE)
        pipeline = pipeline.for_image(grid, measure_detail(stable, usable, grid)).override(of_stages, registry=registry)
        stages = [stage.resolved(grid) for stage in pipeline.stages]
        if labels is not None and not any(stage.similarity.needs_labels for stage in stages):
            raise InputError("no stage uses the labels; choose a measure that does, as with --set similarity=semantic")
        rank = _denoise_volumes(stable, usable, guide, labels, stages, grid, pool, progress or (lambda share: None))
    with np.errstate(all="ignore"):
        np.copyto(volumes, found.restore(stable), where=usable)
    settings = settings.replace(model=found.model, sigma=None if np.ndim(found.sigma) else float(found.sigma))
    pipeline = with_record(pipeline.replace(stages=stages, noise=settings), inputs, registry)
    return Result(image.with_data(_reassemble(volumes, image), record=pipeline.to_toml()), found, pipeline, rank)


def _real_volumes(image: Image) -> Floats:
    """Copy an image to (volumes, *spatial_shape). A complex image gives its real parts, then its imaginary ones."""
    values = image.space_last(image.data)
    parts = [values.real, values.imag] if values.dtype.kind == "c" else [values]
    volumes = np.empty((len(parts), *values.shape), np.float32)
    try:
        with np.errstate(over="raise"):
            for volume, part in zip(volumes, parts, strict=True):
                volume[...] = part
    except FloatingPointError:
        raise InputError("the image holds values too large for float32; rescale it first") from None
    return volumes.reshape(-1, *image.spatial_shape)


def _reassemble(volumes: Floats, image: Image) -> Array:
    """Undo `_real_volumes`."""
    parts = volumes.reshape(-1, *image.space_last(image.data).shape)
    values: Array = parts[0]
    if len(parts) == 2:
        values = np.empty(values.shape, np.complex64)
        values.real, values.imag = parts
    return np.moveaxis(values, range(-len(image.spatial_axes), 0), image.spatial_axes)


def _usable(volumes: Floats, mask: Mask | None, sigma_map: Array | None) -> Mask:
    if count := volumes.size - np.count_nonzero(np.isfinite(volumes)):
        _log.warning("%d voxels are NaN or infinite, and stay so.", count)
    if sigma_map is not None:
        has_level = np.isfinite(sigma_map) & (sigma_map > 0)
        if count := has_level.size - np.count_nonzero(has_level):
            _log.warning("%d voxels have no positive, finite level in the sigma map, and stay unchanged.", count)
        mask = has_level if mask is None else mask & has_level
    return np.stack([usable_voxels(volume, mask) for volume in volumes])


def _find_noise(
    volumes: Floats, usable: Mask, settings: NoiseSettings, sigma_map: Array | None, registry: Registry
) -> Noise:
    model = None if settings.model == "auto" else settings.model
    sigma = settings.sigma if sigma_map is None else sigma_map
    if model == "rician" and (count := np.count_nonzero((volumes < 0) & usable)):
        raise InputError(f"Rician data cannot be negative, but {count} voxels are; use the gaussian noise model")
    if model is not None and sigma is not None:
        return Noise(model, sigma)
    estimator = settings.estimator or registry.find(NoiseEstimator.kind, DEFAULT_ESTIMATOR).target()
    with estimator.blamed():
        found = estimator.estimate(Observation(volumes, usable, model, sigma))
        if not isinstance(found, Noise) or np.shape(found.sigma) not in ((), volumes.shape[1:]):
            raise estimator.fault("returned something other than a Noise with a number or a map on the image's grid")
        if sigma is None and not np.all(np.isfinite(found.sigma) & (np.asarray(found.sigma) >= 0)):
            raise estimator.fault("returned a sigma that is negative, NaN or infinite")
    return Noise(model or found.model, found.sigma if sigma is None else sigma)


def _denoise_volumes(
    volumes: Floats,
    usable: Mask,
    guide: Array | None,
    labels: Array | None,
    stages: list[Stage],
    grid: Grid,
    pool: Workers,
    progress: Progress,
) -> CoarseMap | None:
    """Denoise each volume in place, and return the mean rank."""
    ranks = []
    for number, (volume, inside) in enumerate(zip(volumes, usable, strict=True)):

        def advance(share: float, done: int = number) -> None:
            progress((done + share) / len(volumes))

        if inside.any():
            # A guide takes the spread of the volume, so that thresholds on distances keep their meaning.
            scaled = None if guide is None else guide * (volume[inside].std() / (guide[inside].std() or 1))
            scene = Scene(volume, None if inside.all() else inside, scaled, labels)
            ranks.append(run_stages(scene, stages, grid, pool, advance))
    progress(1.0)
    if not ranks:
        _log.warning("The image is unchanged: it has no noise that can be measured, or no voxel to denoise.")
        return None
    return dataclasses.replace(ranks[0], values=np.mean([rank.values for rank in ranks], axis=0))
