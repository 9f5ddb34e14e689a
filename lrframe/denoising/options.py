"""What a caller may say about one image, and the same once it is loaded and checked."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from lrframe._core.arrays import Array, Mask
from lrframe.denoising.contents import known_contents
from lrframe.denoising.estimation import Given
from lrframe.denoising.inputs import ImageLike, as_guide, as_image, as_labels, as_mask, as_noise_scan, with_phase
from lrframe.denoising.labelling import Labelling
from lrframe.denoising.noise_volumes import split_noise_volumes
from lrframe.denoising.objects import check_axes_known
from lrframe.denoising.objects.companions import plain_companions
from lrframe.denoising.pilot import as_pilot, default_pipeline
from lrframe.denoising.precision import centred, needs_double
from lrframe.errors import InputError, suggest
from lrframe.image import Contents, Image
from lrframe.io.contents import NON_IMAGES, check_b_values, stated_contents
from lrframe.pipeline import Pipeline
from lrframe.plugin import Distribution
from lrframe.plugin.registry import Registry, installed


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `denoise` that describe the image and the method. They are documented there."""

    pipeline: Pipeline | str | os.PathLike[str] | None = None
    sigma: float | ImageLike | None = None
    sigma_factor: float | None = None
    strength: float | None = None
    modality: str | None = None
    contents: str | None = None
    noise: Distribution | str | None = None
    coils: int | None = None
    correlation: float | Sequence[float] | Array | str | None = None
    noise_scan: ImageLike | None = None
    noise_phase: ImageLike | None = None
    noise_volumes: int | None = None
    phase: ImageLike | None = None
    phase_units: str | None = None
    mask: ImageLike | None = None
    guide: ImageLike | None = None
    labels: ImageLike | None = None
    pilot: ImageLike | None = None
    axes: str | None = None
    voxel_size: Sequence[float] | None = None
    overrides: Mapping[str, Any] | None = None
    registry: Registry | None = None

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """Refuse a keyword that is none of these."""
        known = [field.name for field in dataclasses.fields(cls)]
        for key in keywords.keys() - known:
            raise TypeError(f"unknown option '{key}'; {suggest(key, known)}")
        return cls(**keywords)

    @property
    def noise_overrides(self) -> dict[str, Any]:
        return {key: value for key, value in (self.overrides or {}).items() if key.split(".")[0] == "noise"}

    @property
    def stage_overrides(self) -> dict[str, Any]:
        """These wait until the image has chosen a variant, since stages are numbered within it."""
        return {key: value for key, value in (self.overrides or {}).items() if key not in self.noise_overrides}

    def loaded_pipeline(self) -> Pipeline:
        pipeline = default_pipeline(self.pilot) if self.pipeline is None else self.pipeline
        pipeline = Pipeline.load(pipeline, registry=self.registry)
        said = {key: value for key in ("contents", "strength") if (value := getattr(self, key)) is not None}
        return pipeline.replace(**said) if said else pipeline


@dataclass(frozen=True, kw_only=True)
class Request:
    """One image with all that goes with it, on its grid."""

    scan: ImageLike
    """The caller's own object."""
    whole: Image
    """As given, joined with its phase."""
    source: Image
    """The same without any noise volumes."""
    image: Image
    """The same less any offset that single precision could not hold. This is what the stages see."""
    is_double: bool
    pipeline: Pipeline
    stage_overrides: dict[str, Any]
    registry: Registry
    given: Given
    contents: Contents | None
    """None for a series that only its values can tell."""
    mask: Mask | None
    guide: Array | None
    labels: Array | None
    pilot: Array | None
    facts: dict[str, str | Array | None]
    """What identifies these inputs in a record."""

    @classmethod
    def of(cls, scan: ImageLike, options: Options) -> Self:
        registry, pipeline = options.registry or installed(), options.loaded_pipeline()
        check_axes_known(scan, options.axes)
        whole = as_image(scan, options.axes, options.voxel_size)
        options = dataclasses.replace(options, **plain_companions(vars(options), scan, whole))
        contents = known_contents(whole, pipeline.contents)
        check_b_values(whole)
        sizes = " x ".join(f"{size:.6g}" for size in whole.voxel_size)
        facts: dict[str, Any] = {"axes": whole.axes, "voxel_size": sizes, "image": whole.data}
        if options.phase is not None:
            whole = with_phase(whole, options.phase, options.phase_units)
            facts["phase"] = whole.data
        elif options.phase_units is not None and options.noise_phase is None:
            raise InputError("phase units were given, but no phase")
        source, noise_scan = whole, as_noise_scan(options.noise_scan, options.noise_phase, options.phase_units, whole)
        if options.noise_volumes:
            if noise_scan is not None:
                raise InputError("give noise volumes or a noise scan, not both")
            source, noise_scan = split_noise_volumes(whole, options.noise_volumes)
            facts["noise_volumes"] = str(options.noise_volumes)
        on_grid: dict[str, Any] = {
            "mask": None if options.mask is None else as_mask(options.mask, source),
            "guide": None if options.guide is None else as_guide(options.guide, source),
            "labels": None if options.labels is None else as_labels(options.labels, source),
            "pilot": None if options.pilot is None else as_pilot(options.pilot, source, options.noise_volumes),
        }
        settings = pipeline.override(options.noise_overrides, registry=registry).noise
        said = {key: getattr(options, key) for key in ("sigma", "sigma_factor", "coils", "correlation", "modality")}
        given = Given.combine(settings, source, noise_scan, model=options.noise, **said)
        whole, source = given.with_modality(whole), given.with_modality(source)
        if not (contents and contents.name in NON_IMAGES):
            # Noise volumes and the modality have a say in what a series holds.
            contents = stated_contents(source, pipeline.contents)
        request = cls(
            scan=scan,
            whole=whole,
            source=source,
            image=source,
            is_double=needs_double(source),
            pipeline=pipeline,
            stage_overrides=options.stage_overrides,
            registry=registry,
            given=given,
            contents=contents,
            facts=facts | on_grid | given.arrays,
            **on_grid,
        )
        return request._as_gaussian() if request.is_double or request.holds("map") else request

    def _as_gaussian(self) -> Self:
        """A computed map has no floor, and neither have values with a large offset, which can then be taken out."""
        given, settings = self.given, self.given.settings
        is_otherwise = settings.model not in ("auto", "gaussian") or settings.coils or given.noise_scan is not None
        if is_otherwise or self.source.data.dtype.kind == "c":
            return self
        image, pilot = centred(self.source) if self.is_double else self.source, self.pilot
        if pilot is not None and self.is_double:
            pilot = pilot - (self.source.data - image.data)
        given = dataclasses.replace(given, settings=settings.replace(model="gaussian"))
        return dataclasses.replace(self, image=image, pilot=pilot, given=given)

    def holds(self, name: str) -> bool:
        return self.contents is not None and self.contents.name == name

    @property
    def keeps_perfusion(self) -> bool:
        return bool(self.stage_overrides.get("keep_perfusion", self.pipeline.keep_perfusion))

    @functools.cached_property
    def labelling(self) -> Labelling | None:
        """The control and label volumes of a series that is known to be ASL."""
        return Labelling.of(self.image) if self.keeps_perfusion and self.holds("asl") else None
