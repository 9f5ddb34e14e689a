"""A pipeline as checked objects, built from the tables of a pipeline file."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import tomli_w
from pydantic import Field, InstanceOf, field_validator

from lrframe._core.settings import Settings, parameter
from lrframe.engine import AnyStage, Stage, Traits, WholeImageStage
from lrframe.errors import InputError, located, suggest
from lrframe.image import ContentsName
from lrframe.pipeline.files import (
    FORMAT_VERSION,
    MAX_TABLES,
    as_table,
    check_outline,
    check_tables,
    locate,
    read_document,
)
from lrframe.pipeline.migration import variants_of
from lrframe.pipeline.overrides import apply_change, apply_override, picks_a_stage
from lrframe.pipeline.variants import Condition, Variant
from lrframe.plugin import Distribution, NoiseEstimator, Plugin, Similarity, Solver, Step
from lrframe.plugin.registry import PIPELINE, Registry, installed

DEFAULT_ESTIMATOR = "learned"
_MODALITIES = ("MR", "CT", "PT", "NM", "US", "IVUS", "OCT", "OPT", "CR", "DX", "MG", "XA", "RF", "PX", "IO", "RG", "OT")
_EVERYDAY_NAMES = {"MRI": "MR", "PET": "PT", "SPECT": "NM", "CBCT": "CT"}
_OWN_KEYS = (
    "description",
    "contents",
    "strength",
    "backs_off",
    "keep_features",
    "keep_perfusion",
    "keep_curves",
    "record",
)


class NoiseSettings(Settings):
    """What is given about the noise. The estimator finds the rest."""

    model: str = parameter("auto", "The name of a distribution plugin, or auto.")
    parameters: dict[str, Any] | None = parameter(None, "The distribution's own parameters, if it has any.")
    sigma: float | None = parameter(None, "The noise level in the image's units. Default: estimated.", ge=0)
    sigma_factor: float | None = parameter(None, "Multiplies the noise level. Default: 1.", ge=0.01, le=100)
    modality: str | None = parameter(None, f"One of {', '.join(_MODALITIES)}. Default: from the file.")
    coils: int | None = parameter(None, "The number of coils, for noncentral-chi. Default: estimated.", ge=1, le=64)
    correlation: float | list[float] | Literal["auto"] | None = parameter(
        None,
        'Between neighbouring voxels, for all axes or each, or "auto". Default: estimated, or 0 if sigma is a number.',
    )
    estimator: InstanceOf[NoiseEstimator] | None = parameter(None, f"A noise plugin. Default: {DEFAULT_ESTIMATOR}.")
    known_as: type[Distribution] | None = Field(default=None, exclude=True)
    """The class that `model` named where the settings were made, so that it need not be installed."""

    @field_validator("modality")
    @classmethod
    def _known_modality(cls, name: str | None) -> str | None:
        code = name and _EVERYDAY_NAMES.get(name.upper(), name.upper())
        if code not in (None, *_MODALITIES):
            raise ValueError(f"not a modality; {suggest(str(code), _MODALITIES)}")
        return code

    @field_validator("correlation")
    @classmethod
    def _possible_correlation(cls, value: Any) -> Any:
        if value not in (None, "auto") and not all(0 <= part < 1 for part in np.ravel(value)):
            raise ValueError("should be at least 0 and under 1")
        return value

    def distribution(self, registry: Registry) -> Distribution | None:
        """Return the distribution, or None if it is to be found. Coils alone mean noncentral chi."""
        name = "noncentral-chi" if self.coils and self.model == "auto" else self.model
        if name == "auto":
            if self.parameters:
                raise InputError("parameters were given, but no model for them")
            return None
        known = self.known_as
        plugin = known if known and known.name == name else registry.find(Distribution.kind, name).target
        if (self.coils or 1) > 1 and "coils" not in plugin.uses:
            raise InputError(f"coils = {self.coils} describes noncentral-chi noise, not {name}")
        with located(f"distribution '{name}'"):
            return plugin(**(self.parameters or {}))


class Pipeline(Settings):
    """Variants, of which the first that fits an image runs. ``stages=`` makes one variant for every image.

    Examples
    --------
    >>> noisy = phantoms.with_noise(phantoms.head((128, 128)), sigma=10)
    >>> first_stage = lrframe.Pipeline.load("tsvd").stages[0]
    >>> pipeline = lrframe.Pipeline(stages=[first_stage, first_stage])
    >>> len(lrframe.denoise(noisy, pipeline=pipeline).pipeline.stages)
    2
    """

    variants: list[InstanceOf[Variant]]
    noise: InstanceOf[NoiseSettings] = NoiseSettings()
    description: str | None = None
    contents: ContentsName | None = parameter(None, "What the values are. Default: from the files, else measured.")
    strength: float | None = parameter(None, "Write input + strength * (denoised - input). Default: 1.", ge=0, le=1)
    backs_off: bool | None = parameter(None, "Run again at a lower level if the verdict finds anatomy removed.")
    keep_features: bool | InstanceOf[Condition] | None = parameter(
        None, "Put back small features that are plain in the input: true, or on which images, as in 'when'."
    )
    keep_perfusion: bool | None = parameter(None, "In ASL, keep the mean of control minus label, and M0 as it is.")
    keep_curves: bool | None = parameter(None, "In a dynamic series, keep the time curves of regions.")
    record: dict[str, Any] | None = None
    """What a past run wrote down. It has no effect on the result."""

    def __init__(self, /, *, stages: Sequence[AnyStage] | None = None, **values: Any) -> None:
        if stages is not None:
            values["variants"] = [Variant(stages=list(stages))]
        super().__init__(**values)

    @field_validator("variants")
    @classmethod
    def _some_variants(cls, variants: list[Variant]) -> list[Variant]:
        if not 1 <= len(variants) <= MAX_TABLES:
            raise ValueError(f"a pipeline has from 1 to {MAX_TABLES} variants")
        return variants

    @property
    def stages(self) -> list[AnyStage]:
        """The stages of every variant. A result's pipeline has only those that ran."""
        return [stage for variant in self.variants for stage in variant.stages]

    @property
    def patch_stages(self) -> list[Stage]:
        """The stages that work on patches, without the whole-image steps."""
        return [stage for stage in self.stages if isinstance(stage, Stage)]

    def require_patch_stages(self, purpose: str) -> None:
        if len(self.patch_stages) < len(self.stages):
            raise InputError(f"{purpose} cannot run whole-image steps; give a pipeline whose stages work on patches")

    def with_stages(self, stages: Sequence[AnyStage]) -> Self:
        """Give the only variant other stages."""
        (variant,) = self.variants
        return self.replace(variants=[variant.replace(stages=stages)])

    @classmethod
    def load(cls, name_or_path: Self | str | os.PathLike[str], *, registry: Registry | None = None) -> Self:
        """Read a named pipeline or a pipeline file. A Pipeline is returned as it is."""
        if isinstance(name_or_path, Pipeline):
            return name_or_path
        registry = registry or installed()
        path = locate(name_or_path, registry)
        with located(path):
            return cls.from_document(read_document(path), registry=registry)

    @classmethod
    def from_document(cls, document: Mapping[str, Any], *, registry: Registry | None = None) -> Self:
        """Build a pipeline from the tables of a pipeline file."""
        registry = registry or installed()
        keys = ("variant", "stage", "noise", "based_on", "change", *_OWN_KEYS)
        check_outline(document, required=(), optional=keys, newest=FORMAT_VERSION)
        if "based_on" in document or "change" in document:
            document = _spelt_out(document, registry)
        variants = _build_variants(document, registry)
        with located("noise"):
            given = as_table(document.get("noise", {}))
            noise = NoiseSettings(**_with_plugins(given, {"estimator": NoiseEstimator}, registry))
            if distribution := noise.distribution(registry):
                noise = noise.replace(known_as=type(distribution))
        own = {key: document.get(key) for key in _OWN_KEYS}
        if isinstance(own["keep_features"], Mapping):
            with located("keep_features"):
                own["keep_features"] = Condition(**own["keep_features"])
        return cls(variants=variants, noise=noise, **own)

    def to_document(self) -> dict[str, Any]:
        table = self.to_table()
        notes: dict[str, Any] = {key: table[key] for key in _OWN_KEYS if key in table}
        for variant in table["variants"]:
            variant["stage"] = variant.pop("stages")
        return {"version": FORMAT_VERSION, **notes, "noise": table["noise"], "variant": table["variants"]}

    def to_toml(self) -> str:
        """Return the text of a pipeline file with every value spelt out."""
        return tomli_w.dumps(json.loads(json.dumps(self.to_document(), default=_describe_object)))

    def variant_for(self, image: Traits) -> Variant:
        for variant in self.variants:
            if variant.fits(image):
                return variant
        facts = ", ".join(
            f"{key} {value if isinstance(value, str) else round(value, 2)}" for key, value in image._asdict().items()
        )
        raise InputError(f"no variant of the pipeline runs on this image ({facts}); check each 'when'")

    def for_image(self, image: Traits) -> Self:
        """Keep the variant that runs on an image."""
        keep = self.keep_features.holds(image) if isinstance(self.keep_features, Condition) else self.keep_features
        return self.replace(variants=[self.variant_for(image).replace(when=None)], keep_features=keep)

    def override(self, changes: Mapping[str, Any], *, registry: Registry | None = None) -> Self:
        """Return a copy with keys such as ``"stage.2.solver.strength"`` set. With no stage, every stage changes."""
        if not changes:
            return self
        classes = [*map(type, self.plugins), *filter(None, [self.noise.known_as])]
        registry = (registry or installed()).preferring(classes)
        document = self.to_document()
        for key, value in changes.items():
            with located(f"cannot set {key}"):
                apply_override(document, key, value, registry)
        with located("after setting " + ", ".join(changes)):
            return self.from_document(document, registry=registry)

    def foreseen_stages(self, changes: Mapping[str, Any], *, registry: Registry | None = None) -> list[AnyStage]:
        """Return every stage that may run after `changes`, or none if that depends on the image."""
        if any(map(picks_a_stage, changes)):
            return []
        try:
            return list(self.override(changes, registry=registry).stages)
        except InputError:
            # A key need only suit the stages that the image will choose.
            return []

    @property
    def plugins(self) -> list[Plugin]:
        in_stages = [plugin for stage in self.stages for _, plugin in stage if isinstance(plugin, Plugin)]
        return in_stages + ([self.noise.estimator] if self.noise.estimator else [])


def _describe_object(value: Any) -> str:
    """Stand in for a parameter that no file can hold, such as a function."""
    return os.fspath(value) if isinstance(value, os.PathLike) else f"<{type(value).__name__}>"


def _spelt_out(document: Mapping[str, Any], registry: Registry, below: tuple[str, ...] = ()) -> dict[str, Any]:
    """Turn a file that is `based_on` a named pipeline into one that stands alone."""
    own = dict(document)
    if not isinstance(name := own.pop("based_on", None), str) or "variant" in own or "stage" in own:
        raise InputError('give based_on = "a pipeline\'s name" and [[change]] tables, or else stages, but not both')
    with located(f"based_on = {name!r}"):
        if name in below:
            raise InputError("that pipeline is based on itself")
        base = read_document(registry.find(PIPELINE, name).target)
        base = _spelt_out(base, registry, (*below, name)) if "based_on" in base else base
        whole = Pipeline.from_document(base, registry=registry).replace(description=None).to_document()
    if "change" in own:
        check_tables(own, "change")
    for number, change in enumerate(own.pop("change", []), start=1):
        with located(f"change {number}"):
            apply_change(whole, as_table(change), registry)
    return whole | own


def _build_variants(document: Mapping[str, Any], registry: Registry) -> list[Variant]:
    variants = []
    if "variant" in document:
        if "stage" in document:
            raise InputError("give either [[variant]] or [[stage]] tables; a variant's stages are [[variant.stage]]")
        check_tables(document, "variant")
        for number, value in enumerate(document["variant"], start=1):
            with located(f"variant {number}"):
                variants.append(_build_variant(as_table(value), registry))
        return variants
    check_tables(document, "stage")
    if document.get("version", 1) > 1:
        return [Variant(stages=_build_stages(document["stage"], registry))]
    tables, conditions = [], []
    for number, value in enumerate(document["stage"], start=1):
        with located(f"stage {number}"):
            tables.append(table := as_table(value))
            conditions.append(_take_condition(table) or Condition())
    return variants_of(_build_stages(tables, registry), conditions)


def _build_variant(table: dict[str, Any], registry: Registry) -> Variant:
    check_tables(table, "stage", "variant.")
    when, stages = _take_condition(table), _build_stages(table.pop("stage"), registry)
    table |= {"when": when, "stages": stages}
    return Variant(**table)


def _take_condition(table: dict[str, Any]) -> Condition | None:
    with located("when"):
        return Condition(**as_table(table.pop("when"))) if "when" in table else None


def _build_stages(tables: list[Any], registry: Registry) -> list[AnyStage]:
    stages: list[AnyStage] = []
    for number, value in enumerate(tables, start=1):
        with located(f"stage {number}"):
            if "when" in (table := as_table(value)):
                raise InputError("since version 2, 'when' belongs to a [[variant]], not to a stage")
            stages.append(_build_stage(table, registry))
    return stages


def _build_stage(table: dict[str, Any], registry: Registry) -> AnyStage:
    if "whole_image" not in table:
        return Stage(**_with_plugins(table, {"similarity": Similarity, "solver": Solver}, registry))
    if for_patches := [key for key in table if key in Stage.model_fields and key not in WholeImageStage.model_fields]:
        raise InputError(f"'{for_patches[0]}' is for a stage on patches, but this stage has 'whole_image'")
    return WholeImageStage(**_with_plugins(table, {"whole_image": Step}, registry))


def _with_plugins(table: dict[str, Any], kinds: Mapping[str, type[Plugin]], registry: Registry) -> dict[str, Any]:
    """Replace each plugin's name or table by the plugin."""
    for key in [key for key in kinds if key in table]:
        with located(key):
            values = {"name": table[key]} if isinstance(table[key], str) else as_table(table[key])
            if "name" not in values:
                raise InputError(f"'name' is missing; choose from {', '.join(registry.names(kinds[key].kind))}")
            plugin = registry.find(kinds[key].kind, values.pop("name")).target
        with located(f"{key} '{plugin.name}'"):
            table[key] = plugin(**values)
    return table
