"""Change single keys of a pipeline, as `--set` does."""

import copy
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lrframe.engine import Stage, WholeImageStage
from lrframe.errors import InputError, located
from lrframe.plugin.registry import Registry

_PLUGIN_KINDS = {"similarity": "similarity", "solver": "solver", "whole_image": "step", "estimator": "noise"}
_DEEPEST_KEY = 8
_STAGE_KEYS = {*Stage.model_fields, *WholeImageStage.model_fields}
_OUTSIDE_STAGES = ("version", "description", "keep_features", "keep_perfusion", "keep_curves", "noise")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read ``KEY=VALUE`` texts. A value is TOML, or else a string."""
    changes = {}
    for assignment in assignments:
        key, equals, text = map(str.strip, assignment.partition("="))
        if not (key and equals):
            raise InputError(f"--set {assignment!r} should be KEY=VALUE, as in stage.1.patch_size=5")
        try:
            changes[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError, RecursionError:
            changes[key] = text
    return changes


def apply_change(document: dict[str, Any], change: dict[str, Any], registry: Registry) -> None:
    """Apply a [[change]] table: keys as in `--set`, for every variant or the one that ``variant`` numbers."""
    variants = document["variant"]
    if (number := change.pop("variant", None)) is not None:
        if type(number) is not int or not 1 <= number <= len(variants):
            raise InputError(f"variant = {number!r}: should be from 1 to {len(variants)}")
        document = {"variant": [variants[number - 1]]}
    for key, value in dotted_keys(change):
        with located(f"cannot set {key}"):
            if number and key.split(".")[0] in _OUTSIDE_STAGES:
                raise InputError("it belongs to the whole pipeline, not to a variant")
            apply_override(document, key, value, registry)


def dotted_keys(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the values of nested tables by their whole keys. A plugin's name resets it, so that comes first."""
    for key, value in sorted(table.items(), key=lambda item: item[0] != "name"):
        if isinstance(value, dict) and prefix.count(".") < _DEEPEST_KEY:
            yield from dotted_keys(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def apply_override(document: dict[str, Any], key: str, value: Any, registry: Registry) -> None:
    path = key.split(".")
    tables = [document]
    if path[0] not in _OUTSIDE_STAGES:
        tables, path = chosen_stages([variant["stage"] for variant in document["variant"]], key)
    if not (path and all(path)):
        raise InputError("name a key, as in stage.1.patch_size")
    if path[0] == "when":
        raise InputError("the variant is chosen for the image before keys are set; edit the pipeline file instead")
    if path[0] in _STAGE_KEYS and not picks_a_stage(key):
        tables = _stages_with_key(tables, path[0])
    elif path in (["whole_image"], ["whole_image", "name"]):
        # A stage on patches gives way to the step.
        for table in (table for table in tables if "whole_image" not in table):
            for own in table.keys() - {"name"}:
                del table[own]
    # With no stage number, a plugin's parameter goes to the plugins that have it.
    for table in [table for table in tables if _takes(table, path, registry)] or tables:
        _assign(table, path, copy.deepcopy(value))
        if path[0] in ("patch_size", "similarity"):
            _shorten_step(table, registry)


def _stages_with_key(stages: list[dict[str, Any]], key: str) -> list[dict[str, Any]]:
    """Return the stages of the kinds that have a key."""
    kept = [one for one in stages if key in (WholeImageStage if "whole_image" in one else Stage).model_fields]
    if not kept and key == "whole_image":
        raise InputError("the pipeline has no whole-image step; to put one in a stage's place, set stage.1.whole_image")
    if not kept:
        raise InputError(f"'{key}' is for stages on patches, and the pipeline has only whole-image steps")
    return kept


def _shorten_step(stage: dict[str, Any], registry: Registry) -> None:
    """Keep a step that the user did not set from leaving gaps between smaller patches."""
    step, size, similarity = (stage.get(key) for key in ("step", "patch_size", "similarity"))
    if type(step) is int and type(size) is int and 0 < size < step and isinstance(similarity, dict):
        is_window = registry.find("similarity", similarity.get("name", "")).target.fills_window
        stage["step"] = step if is_window else size


def picks_a_stage(key: str) -> bool:
    """Tell whether a key is for one stage, by its number or its name."""
    first, *rest = key.removeprefix("stage.").split(".")
    return first.isdecimal() or (key.startswith("stage.") and bool(rest) and first not in _STAGE_KEYS)


def chosen_stages(variants: Sequence[Sequence[Any]], key: str) -> tuple[list[Any], list[str]]:
    """Return the stages that a key is for, in whichever variants have them, and the rest of the key."""
    path = key.split(".")[key.split(".")[0] == "stage" :]
    if not picks_a_stage(key):
        return [stage for stages in variants for stage in stages], path
    numbered = [(number, dict(stage).get("name"), stage) for one in variants for number, stage in enumerate(one, 1)]
    wanted = int(path[0]) if path[0].isdecimal() else path[0]
    if chosen := [stage for number, name, stage in numbered if wanted in (number, name)]:
        return chosen, path[1:]
    names = ", ".join(dict.fromkeys(name for _, name, _ in numbered if name))
    numbers = f"numbered from 1 to {max(map(len, variants))}"
    raise InputError(f"the stages that run on this image are {numbers}" + (f", and named {names}" if names else ""))


def _takes(stage: dict[str, Any], path: list[str], registry: Registry) -> bool:
    """Tell whether a path names a parameter of one of a stage's plugins."""
    plugin = stage.get(path[0])
    if len(path) < 2 or not isinstance(plugin, dict) or "name" not in plugin or path[0] not in _PLUGIN_KINDS:
        return False
    return path[1] in registry.find(_PLUGIN_KINDS[path[0]], plugin["name"]).target.model_fields


def _assign(table: dict[str, Any], path: list[str], value: Any) -> None:
    key, *rest = path
    if key in _PLUGIN_KINDS and isinstance(value, str) and rest in ([], ["name"]):
        # Another plugin starts from its own defaults.
        if table.get(key, {}).get("name") != value:
            table[key] = {"name": value}
    elif not rest:
        table[key] = value
    elif isinstance(table.setdefault(key, {}), dict):
        _assign(table[key], rest, value)
    else:
        raise InputError(f"'{key}' is a value, with no keys of its own")
