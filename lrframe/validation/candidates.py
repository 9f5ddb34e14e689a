"""The pipelines that a suite compares."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from lrframe._core.settings import Settings, parameter
from lrframe.errors import InputError
from lrframe.pipeline import Pipeline
from lrframe.pipeline.overrides import dotted_keys
from lrframe.plugin.registry import PIPELINE, Registry


class Methods(Settings):
    """A pipeline, or every pairing of some similarity measures and solvers."""

    name: str | None = parameter(None, "A pipeline's name, or its file relative to the suite's.")
    similarities: list[Any] = parameter([], "Measures to pair, by name or as tables.")
    solvers: list[Any] = parameter([], "Solvers to pair with each.")
    set: dict[str, Any] = parameter({}, "Pipeline keys to change, as with --set.")
    label: str | None = parameter(
        None, "A label for tables and figures. Default: the name, with any keys that are set."
    )
    floors: dict[str, Any] = parameter({}, "Floors for these pipelines, which override the suite's.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [bool(self.similarities), bool(self.solvers)] != [self.name is None] * 2:
            raise ValueError("give either 'name', or both 'similarities' and 'solvers'")
        if self.label is not None and len(self.similarities) * len(self.solvers) > 1:
            raise ValueError("'label' names one pipeline, but this table has several pairings")
        return self


@dataclass(frozen=True)
class Candidate:
    label: str
    pipeline: Pipeline
    overrides: dict[str, Any]
    floors: dict[str, float]


def candidates_of(methods: Methods, floors: dict[str, float], folder: Path, registry: Registry) -> list[Candidate]:
    overrides = dict(dotted_keys(methods.set))
    candidates = []
    for name, pipeline in _pipelines(methods, folder, registry):
        _check_overrides(pipeline, overrides, registry)
        candidates.append(Candidate(methods.label or _label(name, overrides), pipeline, overrides, floors))
    return candidates


def _pipelines(methods: Methods, folder: Path, registry: Registry) -> Iterator[tuple[str, Pipeline]]:
    if methods.name is not None:
        is_file = methods.name not in registry.names(PIPELINE) and methods.name != Path(methods.name).stem
        yield methods.name, Pipeline.load(folder / methods.name if is_file else methods.name, registry=registry)
    for similarity, solver in itertools.product(methods.similarities, methods.solvers):
        pipeline = Pipeline.from_document({"stage": [{"similarity": similarity, "solver": solver}]}, registry=registry)
        names = (one if isinstance(one, str) else _label(one["name"], one) for one in (similarity, solver))
        yield " + ".join(names), pipeline


def _check_overrides(pipeline: Pipeline, overrides: Mapping[str, Any], registry: Registry) -> None:
    """Keys are set once the image has chosen a variant, so they need to suit only one."""
    errors = []
    for variant in reversed(pipeline.variants):
        try:
            pipeline.replace(variants=[variant]).override(overrides, registry=registry)
            return
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _label(name: str, values: Mapping[str, Any]) -> str:
    return " ".join([name, *(f"{key}={value}" for key, value in values.items() if key != "name")])
