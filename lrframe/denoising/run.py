"""The main job: from an image to its denoised self."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from lrframe._core.arrays import Array, Mask
from lrframe._core.chunks import even_sample, layers_of
from lrframe._core.limits import memory_budget, require_memory
from lrframe._core.threads import Workers
from lrframe.denoising.chain import Chain, check_used
from lrframe.denoising.contents import stays_unchanged
from lrframe.denoising.estimation import Given
from lrframe.denoising.inputs import ImageLike
from lrframe.denoising.labelling import Labelling
from lrframe.denoising.noise_volumes import with_noise_volumes
from lrframe.denoising.options import Options, Request
from lrframe.denoising.precision import with_change
from lrframe.denoising.prepare import Prepared, prepare
from lrframe.denoising.result import Result
from lrframe.denoising.verdict import assess
from lrframe.denoising.volumes import Volumes
from lrframe.engine import CoarseMap, Progress, check_device
from lrframe.image import Contents, Image
from lrframe.io.contents import NON_IMAGES
from lrframe.noise import Noise
from lrframe.pipeline import NoiseSettings, Pipeline
from lrframe.pipeline.record import check_repeat, checksums, with_record
from lrframe.plugin import Distribution
from lrframe.plugin.registry import Registry

_log = logging.getLogger(__name__)
_UNCHANGED = "The image is unchanged: its noise is zero or too small to measure, or no voxel holds data."
_CLEAN_CONTRAST = 300
# In noise levels. It raises a magnitude's mean by 3%, which no scan can tell from none.
_LEAST_DIFFUSION_SIGNAL = 0.35
# In float32 arrays of the image's shape.
_COPIES, _COLOUR_COPIES, _COMPLEX_COPIES = 1.65, 4, 9
_ESTIMATION_BYTES = 110e6


def denoise(
    image: ImageLike,
    *,
    pipeline: Pipeline | str | os.PathLike[str] | None = None,
    sigma: float | ImageLike | None = None,
    sigma_factor: float | None = None,
    strength: float | None = None,
    modality: str | None = None,
    contents: str | None = None,
    noise: Distribution | str | None = None,
    coils: int | None = None,
    correlation: float | Sequence[float] | Array | str | None = None,
    noise_scan: ImageLike | None = None,
    noise_phase: ImageLike | None = None,
    noise_volumes: int | None = None,
    phase: ImageLike | None = None,
    phase_units: str | None = None,
    mask: ImageLike | None = None,
    guide: ImageLike | None = None,
    labels: ImageLike | None = None,
    pilot: ImageLike | None = None,
    axes: str | None = None,
    voxel_size: Sequence[float] | None = None,
    overrides: Mapping[str, Any] | None = None,
    device: str = "cpu",
    workers: int | None = None,
    memory: float | str | None = None,
    progress: Progress | None = None,
    registry: Registry | None = None,
) -> Result:
    """Denoise an image by local low-rank approximation.

    Parameters
    ----------
    image : Image, array or path
        Never modified. NaN, infinities and zero-filled background come back as they were.
        This and every other image may also be an object of nibabel, SimpleITK, ANTsPy, xarray or PyTorch.
        `Result.as_input` gives the result as the same kind.
    pipeline : name, path or Pipeline
        The presets are ``"fast"``, ``"default"`` and ``"best"``.
        Default: ``"default"``, or ``"wiener"`` with a `pilot`.
    sigma : number, map on the image's grid, or array that varies along the series axes alone
        The noise level in the image's units. Default: the pipeline's, else estimated.
    sigma_factor : number
        Multiplies the noise level. Over 1 removes more, and under 1 less.
    strength : number from 0 to 1
        The result is ``image + strength * (denoised - image)``, which keeps the noise's texture. Default: 1.
    modality : ``"MR"``, ``"CT"``, ``"PT"``, ``"NM"``, ``"US"`` and so on
        Sets the distribution. Default: from the file.
    contents : ``"image"``, ``"map"``, ``"diffusion"``, ``"fmri"``, ``"asl"``, ``"dynamic"`` or ``"contrasts"``
        What the values are, which chooses the method. Default: from the files, else measured. A map is denoised as
        Gaussian and stays in its range. A file of labels, phase, vectors or statistics comes back unchanged.
    noise : ``"auto"``, or a distribution or its name
        The distribution. Default: the pipeline's, which is ``"auto"`` in the presets.
    coils : int
        The number of coils in a root-sum-of-squares image, for noncentral chi noise.
    correlation : number, one for each spatial axis, autocorrelation array or ``"auto"``
        Between neighbouring voxels. Default: estimated, or none if `sigma` is a number.
    noise_scan : Image, array or path
        A scan with no signal, on the same grid, to take the noise from.
    noise_phase : Image, array or path
        The phase that goes with a magnitude `noise_scan`, if the image has one too.
    noise_volumes : int
        How many volumes at the end hold only noise. They give the noise level, and come back unchanged.
    phase, phase_units
        The phase that goes with a magnitude `image`, which makes the result complex. Its units are
        ``"radians"``, ``"degrees"``, ``"signed-4096"`` or ``"unsigned-4096"``; a full turn in radians needs none.
    mask : Image, array or path
        Non-zero where to denoise. Other voxels come back unchanged, and have no effect on the rest.
    guide : Image, array or path
        Another image to match patches on, such as a CT for a PET. It doubles the time of the stages.
    labels : Image, array or path
        A segmentation, for the ``semantic`` measure.
        A mask, guide or segmentation on another grid is resampled, if it shares the image's frame of reference.
    pilot : Image, array or path
        An estimate from elsewhere, with the image's shape and units, as the first stage's pilot.
    axes : str
        A letter for each axis, as in ``"xyt"`` or ``"xyc"``. Default: up to three of space, then series.
    voxel_size : one number for each spatial axis
        Default: from the affine, or cubic for an array.
    overrides : mapping
        Pipeline keys to change, as with ``--set``.
    device : ``"cpu"`` or ``"cuda"``
        Where the stages run. A GPU needs the ``cuda`` extra, and plugins that have a GPU form.
    workers : int
        Threads. Default: every core available. The result does not depend on it.
    memory : bytes, or a text such as ``"4GB"``
        The most that the whole process may take. The result does not depend on it.
    progress : callable
        Called with the fraction of the work that is done.
    registry : Registry
        Where names are looked up. Default: the installed plugins.

    Examples
    --------
    >>> clean = phantoms.head((128, 128))
    >>> result = lrframe.denoise(phantoms.with_noise(clean, sigma=10))
    >>> result.data.shape, result.noise.model
    ((128, 128), 'gaussian')
    """
    keywords = locals()
    options, pool = Options(**{field.name: keywords[field.name] for field in fields(Options)}), Workers(workers)
    if device != "cpu":
        check_device(device, options.loaded_pipeline().foreseen_stages(options.stage_overrides, registry=registry))
    request = Request.of(image, options)
    if request.contents and stays_unchanged(request.contents):
        return replace(_unchanged(request.whole, request.pipeline, request.contents), _given=image)
    with memory_budget(memory):
        require_memory(_least_memory(request.whole), "denoising")
        result = _Run(request, pool, device, progress).with_back_off()
    return with_noise_volumes(result, request.whole) if noise_volumes else result


class _Run:
    def __init__(self, request: Request, pool: Workers, device: str, progress: Progress | None) -> None:
        self._request, self._pool, self._device, self._progress = request, pool, device, progress
        self._inputs = checksums(request.facts | {"device": None if device == "cpu" else device})
        self._was_denoised = request.image.record is not None and not request.given.has_level
        check_repeat(request.pipeline, self._inputs)

    def with_back_off(self) -> Result:
        """Run again at a lower level if the verdict finds anatomy removed."""
        request = self._request
        if self._was_denoised:
            _log.warning("lrframe has denoised this image before. To denoise it again, give a sigma.")
            return self._once(Noise("gaussian", 0.0))
        result = self._once(None)
        may_back_off = request.pipeline.backs_off and request.given.is_blind and not request.stage_overrides
        if not may_back_off or (factor := assess(result, by_volume=False).safe_factor) >= 1:
            return result
        _log.info(
            "The first try removed anatomy, so lrframe runs again with a noise level %.0f%% lower.", 100 * (1 - factor)
        )
        lowered = result.noise.scaled(factor)
        del result
        return self._once(lowered, factor)

    def _once(self, known: Noise | None, backed_off: float = 1.0) -> Result:
        request = self._request
        with self._pool:
            prepared = prepare(request, self._pool, known)
            pipeline, ranks = self._run_stages(prepared)
        noise, contents = prepared.noise, prepared.contents
        pipeline = pipeline.replace(noise=_pinned(request.given, noise))
        pipeline = with_record(pipeline, noise, contents, self._inputs, request.registry, backed_off)
        denoised = request.source.with_data(self._finished(prepared, pipeline), record=pipeline.to_toml())
        is_level_given = not request.given.is_blind
        return Result(denoised, noise, pipeline, ranks, request.source, is_level_given, contents, request.scan)

    def _run_stages(self, prepared: Prepared) -> tuple[Pipeline, CoarseMap | None]:
        """Leave the result in the volumes. Return the pipeline as it ran, and the last stage's ranks."""
        request, volumes, noise, ranks = self._request, prepared.volumes, prepared.noise, None
        scene, traits = prepared.whitened(volumes.values)
        pipeline = request.pipeline.for_image(traits).override(request.stage_overrides, registry=request.registry)
        stages = [stage.resolved(volumes.grid) for stage in pipeline.stages]
        check_used(stages, request)
        check_device(self._device, stages)
        if volumes.usable.any():
            chain = Chain(volumes, noise, prepared.whitening, scene, self._pool, self._device)
            ranks = chain.run(stages, request.pilot, self._progress, keeps_features=bool(pipeline.keep_features))
        else:
            if not self._was_denoised:
                _log.warning(_UNCHANGED)
            volumes.restore(noise)
        if pipeline.keep_curves and _may_be_dynamic(prepared.contents, pipeline):
            # Imported here because SciPy's filters are slow to load.
            from lrframe.denoising.curves import keep_curves

            keep_curves(volumes, noise)
        if prepared.contents.name == "diffusion" and not noise.distribution.allows_negatives:
            _keep_off_zero(volumes, noise)
        if len(volumes.values) == 1:
            _tell_if_clean(volumes)
        return pipeline.with_stages(stages), ranks

    def _finished(self, prepared: Prepared, pipeline: Pipeline) -> Array:
        """Return the values in the image's own form, at the strength and the precision that it needs."""
        request, data = self._request, prepared.volumes.assemble()
        is_asl = request.keeps_perfusion and prepared.contents.name == "asl"
        if is_asl and (pairs := request.labelling or Labelling.of(request.image)):
            pairs.keep_perfusion(request.image, data, self._denoise_map)
        data = _weakened(data, request.image.data, pipeline.strength)
        if request.is_double:
            data = with_change(request.source.data, request.image.data, data)
        if request.holds("map"):
            _keep_in_range(data, request.source)
        return data

    def _denoise_map(self, perfusion: Image, levels: Array, where: Mask) -> Array:
        return denoise(perfusion, sigma=levels, noise="gaussian", mask=where, workers=self._pool.count).data


def _may_be_dynamic(contents: Contents, pipeline: Pipeline) -> bool:
    """With no word on it, a contrast series passes for fMRI, whose own method needs many frames."""
    is_short = not any(stage.series == "joint" for stage in pipeline.patch_stages)
    return contents.name == "dynamic" or (contents.name == "fmri" and is_short)


def _keep_off_zero(volumes: Volumes, noise: Noise) -> None:
    """A signal at the noise floor is known only to be small. As zero it would wreck a fit to the logarithm."""
    least = np.float32(_LEAST_DIFFUSION_SIGNAL) * noise.spread(np.zeros(volumes.grid.shape, np.float32))
    scales = noise.volume_scales(len(volumes.values)).astype(np.float32)
    for values, source, usable, scale in zip(volumes.values, volumes.source, volumes.usable, scales, strict=True):
        # Air that the scanner has darkened is not raised.
        np.maximum(values, np.minimum(scale * least, source), out=values, where=usable, casting="unsafe")


def _unchanged(image: Image, pipeline: Pipeline, contents: Contents) -> Result:
    _log.warning("%s", unchanged_because(contents))
    copy = image.with_data(image.data.astype(np.promote_types(image.data.dtype, np.float32)), record=image.record)
    return Result(copy, Noise("gaussian", 0.0), pipeline, None, image, False, contents)


def unchanged_because(contents: Contents) -> str:
    advice = "To use it, give it with --phase" if contents.name == "phase" else "To denoise it, pass --contents map"
    return f"This is {NON_IMAGES[contents.name]} ({contents.reason}), and stays unchanged. {advice}."


def _keep_in_range(denoised: Array, source: Image) -> None:
    """A fraction over 1 or a negative diffusivity has no meaning."""
    is_data = np.isfinite(source.data) if source.padding is None else np.isfinite(source.data) & ~source.padding
    if denoised.dtype.kind != "c" and is_data.any():
        values = source.data[is_data]
        np.copyto(denoised, denoised.clip(values.min(), values.max()), where=is_data)


def _weakened(denoised: Array, source: Array, strength: float | None) -> Array:
    """Turn `denoised`, in place, into ``source + strength * (denoised - source)``."""
    if strength is not None and strength < 1:
        for layer in layers_of(source.shape, int(np.argmax(denoised.strides))):
            before, after = source[layer], denoised[layer]
            with np.errstate(invalid="ignore"):
                np.copyto(after, before + strength * (after - before), where=np.isfinite(before))
    return denoised


def _least_memory(image: Image) -> float:
    """Return the bytes for the result, its masks and the estimate of the noise. The engine asks for its own."""
    copies = _COMPLEX_COPIES if image.data.dtype.kind == "c" else _COLOUR_COPIES if "c" in image.axes else _COPIES
    return 4 * copies * image.data.size + _ESTIMATION_BYTES


def _tell_if_clean(volumes: Volumes) -> None:
    sample = even_sample(volumes.values.shape)
    before, after = (values[sample][volumes.usable[sample]] for values in (volumes.source, volumes.values))
    before = before.astype(float)
    if len(before) and _CLEAN_CONTRAST * np.std(after - before) < np.ptp(np.quantile(before, [0.01, 0.99])):
        _log.warning(
            "The image has almost no noise compared with its range of values, so the change may be hard to see."
        )


def _pinned(given: Given, found: Noise) -> NoiseSettings:
    """Write the noise into the settings if they can hold all of it. Otherwise a repeat estimates it again, alike."""
    is_simple = np.ndim(found.sigma) == 0 and found.spectrum is None and found.covariance is None
    if not is_simple or found.distribution.follows_signal or given.noise_scan is not None:
        return given.settings
    coils = found.coils if "coils" in found.distribution.uses else None
    sigma = given.settings.sigma or found.typical_sigma / (given.settings.sigma_factor or 1)
    return given.settings.replace(model=found.model, sigma=sigma, coils=coils, correlation=None)
