"""The parameters to search, each with a short list of values."""

import tomllib
import typing
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lrframe._core.describe import unaliased
from lrframe._core.settings import Settings
from lrframe.engine import Grid, Stage
from lrframe.errors import InputError, located, suggest
from lrframe.pipeline import Pipeline
from lrframe.pipeline.overrides import chosen_stages
from lrframe.plugin import Plugin, Similarity
from lrframe.plugin.registry import Registry

type Wanted = Mapping[str, tuple[float, float] | list[Any] | None]
"""For each key as `--set` takes it: a (low, high) range, a list of values, or None for the declared range."""

_PLUGIN_KEYS = ("similarity", "solver")
_EXTENTS = ("patch_size", "step", "search_radius")
_LEVELS = 9
_MOST_VALUES = 1000
_PATCH_SIZES = {2: (3, 12), 3: (3, 7)}
_WINDOW_RADII = {2: (2, 8), 3: (1, 3)}
_MOST_STAGES_APART = 4


@dataclass(frozen=True)
class Dimension:
    key: str
    values: tuple[Any, ...]
    start: int
    """The index of the starting pipeline's value, or of the nearest."""

    @property
    def is_ordered(self) -> bool:
        return all(type(value) in (int, float) for value in self.values)


def parse_search(texts: Iterable[str]) -> Wanted:
    """Read ``KEY``, ``KEY=LOW:HIGH`` and ``KEY=A,B,C``."""
    wanted: dict[str, Any] = {}
    for text in texts:
        key, _, values = map(str.strip, text.partition("="))
        parts = [_value(part.strip()) for part in values.split(":" if ":" in values else ",")]
        wanted[key] = None if not values else tuple(parts) if ":" in values else parts
    return wanted


def _value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError, RecursionError:
        return text


class Space:
    """Turns points into pipelines."""

    def __init__(self, start: Pipeline, wanted: Wanted | None, grid: Grid, registry: Registry) -> None:
        self.start, self._grid, self._registry = start, grid, registry
        start.require_patch_stages("tune")
        wanted = wanted or self._around_patch_size()
        self._choices = {key: values for key, values in wanted.items() if key.split(".")[-1] in _PLUGIN_KEYS}
        self.dimensions = []
        self.start_values: dict[str, Any] = {}
        # A plugin is chosen before its parameters are set.
        for key in sorted(wanted, key=lambda key: key not in self._choices):
            with located(f"cannot search {key}"):
                self.dimensions.append(self._dimension(key, wanted[key]))
                self.start_values[key] = self._start_value(key)

    def _around_patch_size(self) -> Wanted:
        """The size of each stage's patches, and how many go in a group. A local window is the patch of a series."""
        stages, wanted = self.start.patch_stages, {}
        for number, stage in enumerate(stages, start=1):
            prefix = f"stage.{number}." if len(stages) <= _MOST_STAGES_APART else ""
            if stage.similarity.fills_window:
                wanted[f"{prefix}similarity.search_radius"] = _WINDOW_RADII[self._grid.dimensions]
                continue
            wanted[f"{prefix}patch_size"] = (1, 3) if stage.series == "joint" else _PATCH_SIZES[self._grid.dimensions]
            if size := stage.similarity.largest_group:
                wanted[f"{prefix}similarity.group_size"] = (min(24, size), max(112, size))
        return wanted

    def _stages(self, key: str, pipeline: Pipeline) -> tuple[list[Stage], list[str]]:
        stages, path = chosen_stages([pipeline.stages], key)
        if not path:
            raise InputError(f"name a key of one of the {len(pipeline.stages)} stages, as in stage.1.patch_size")
        return stages, path

    def _dimension(self, key: str, given: tuple[float, float] | list[Any] | None) -> Dimension:
        stages, path = self._stages(key, self.start)
        name = path[-1]
        if key in self._choices:
            values = list(given or self._plain_plugins(name))
            for value in values:
                self._registry.find(name, str(value))
            return _with_start(key, values, getattr(stages[0], name).name)
        owners: list[Any] = list(stages)
        if len(path) == 2 and path[0] in _PLUGIN_KEYS:
            others = [one for one in self.dimensions if one.key.endswith(path[0])]
            owners = [getattr(stage, path[0]) for stage in stages]
            owners += [self._registry.find(path[0], value).target() for one in others for value in one.values]
        elif len(path) > 1:
            raise InputError("only the keys of a stage, its similarity and its solver can be searched")
        owner = next((owner for owner in owners if name in type(owner).model_fields), None)
        if owner is None:
            raise InputError(f"unknown key '{name}'; {suggest(name, type(owners[0]).model_fields)}")
        start = getattr(owner, name)
        if name == "patch_size" and not isinstance(start, int):
            start = self._cube_side(owner)
        values = given if isinstance(given, list) else _spread(type(owner), name, given, start)
        return _with_start(key, values, start)

    def _start_value(self, key: str) -> Any:
        """Return the start's value of a key, or a list if its stages differ."""
        stages, path = self._stages(key, self.start)
        found = [value for stage in stages if (value := self._value_in(stage, path)) is not None]
        return found if any(value != found[0] for value in found) else next(iter(found), None)

    def _value_in(self, stage: Stage, path: list[str]) -> Any:
        for source in (stage, stage.resolved(self._grid)):
            value: Any = getattr(source if len(path) == 1 else getattr(source, path[0]), path[-1], None)
            if isinstance(value, Plugin):
                return value.name
            is_extent = path[-1] in _EXTENTS and isinstance(value, list)
            if is_extent and len(sizes := set(self._grid.arrange(value))) == 1:
                return sizes.pop()
            if value is not None:
                return value
            if path == ["patch_size"]:
                return self._cube_side(stage)
        return None

    def _plain_plugins(self, kind: str) -> list[str]:
        """Measures that need labels or a model are tried only when named."""
        plugins = [self._registry.find(kind, name).target for name in self._registry.names(kind)]
        return [one.name for one in plugins if getattr(one, "features", Similarity.features) is Similarity.features]

    def _cube_side(self, stage: Stage) -> int:
        return round(float(np.prod(stage.layout(self._grid).patch)) ** (1 / self._grid.dimensions))

    def values(self, point: Sequence[int]) -> dict[str, Any]:
        return {one.key: one.values[index] for one, index in zip(self.dimensions, point, strict=True)}

    def pipeline(self, values: Mapping[str, Any]) -> Pipeline:
        """Raise InputError if the values do not go together."""
        choices = {key: value for key, value in values.items() if key in self._choices}
        pipeline = self.start.override(choices, registry=self._registry)
        changes = {key: value for key, value in values.items() if key not in choices and self._applies(key, pipeline)}
        pipeline = pipeline.override(changes, registry=self._registry)
        if any(key.split(".")[-1] == "step" for key in values):
            return pipeline
        return pipeline.with_stages(
            list(map(self._with_like_overlap, pipeline.patch_stages, self.start.patch_stages, strict=True))
        )

    def _applies(self, key: str, pipeline: Pipeline) -> bool:
        """The plugin that was chosen may not have the parameter."""
        stages, path = self._stages(key, pipeline)
        return len(path) == 1 or any(path[1] in type(getattr(stage, path[0])).model_fields for stage in stages)

    def _with_like_overlap(self, stage: Stage, start: Stage) -> Stage:
        """The step follows the size. Searched freely it would always shrink, for a little gain and much time."""
        size, before = stage.patch_size, self._cube_side(start)
        if stage.similarity.fills_window:
            radius = stage.similarity.search_radius
            return (
                stage.replace(step=min(stage.step, 2 * radius + 1))
                if type(radius) is type(stage.step) is int
                else stage
            )
        if not isinstance(size, int) or size == before:
            return stage
        steps = float(np.prod(start.layout(self._grid).step)) ** (1 / self._grid.dimensions)
        return stage.replace(step=int(np.clip(round(steps * size / before), min(2, size), size)))


def _spread(settings: type[Settings], name: str, given: tuple[float, ...] | None, start: Any) -> list[Any]:
    """Return values over a range: the one given, else the declared one."""
    field = settings.model_fields[name]
    declared: Any = field.json_schema_extra or {}
    annotation = unaliased(field.annotation)
    kinds = [annotation, *map(unaliased, typing.get_args(annotation))]
    if given is None and "search" not in declared:
        literals = [
            value for kind in kinds if typing.get_origin(kind) is typing.Literal for value in typing.get_args(kind)
        ]
        if not (choices := [False, True] if bool in kinds else literals):
            raise InputError("it has no declared range; give one, as in KEY=1:9 or KEY=1,3,9")
        return choices
    ends = tuple(given or declared["search"])
    if len(ends) != 2 or not all(type(end) in (int, float) and np.isfinite(end) for end in ends) or ends[0] >= ends[1]:
        raise InputError("a range is LOW:HIGH, with two numbers and the lower first")
    low, high = ends
    is_whole = float not in kinds
    if is_whole and high - low < 2 * _LEVELS:
        return list(range(round(low), round(high) + 1))
    levels = (np.geomspace if low > 0 else np.linspace)(low, high, _LEVELS)
    values = [round(level) if is_whole else float(f"{level:.3g}") for level in levels.tolist()]
    if type(start) in (int, float) and low <= start <= high:
        values[int(np.argmin(np.abs(levels - start)))] = start
    return values


def _with_start(key: str, values: list[Any], start: Any) -> Dimension:
    values = [value for index, value in enumerate(values[: _MOST_VALUES + 1]) if value not in values[:index]]
    if not 1 <= len(values) <= _MOST_VALUES:
        raise InputError(f"give from 1 to {_MOST_VALUES} values")
    if all(type(value) in (int, float) for value in [*values, start]):
        values = sorted(values)
        return Dimension(key, tuple(values), int(np.argmin(np.abs(np.subtract(values, start)))))
    return Dimension(key, tuple(values), values.index(start) if start in values else 0)
