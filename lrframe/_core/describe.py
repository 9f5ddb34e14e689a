"""Put declared parameters into words, for help and docs."""

import json
import os
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic.fields import FieldInfo

from lrframe._core.settings import Settings

# The first that fits counts, and a bool is an int.
_TYPE_NAMES: dict[type, str] = {
    bool: "true or false",
    int: "integer",
    float: "number",
    str: "text",
    os.PathLike: "path",
    Sequence: "list",
    Mapping: "table",
    Settings: "table",
}
_LIMIT_SIGNS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}


class Parameter(NamedTuple):
    name: str
    default: str
    values: str
    help: str


def summary(settings: type[Settings]) -> str:
    """Return the first paragraph of a class's own docstring."""
    return " ".join((settings.__doc__ or "").split("\n\n")[0].split())


def describe_parameters(settings: type[Settings]) -> list[Parameter]:
    return [
        Parameter(name, _default(field), _values(field), field.description or "")
        for name, field in settings.model_fields.items()
        if not field.exclude
    ]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return "unset" if value is None else f"{value:.4g}" if isinstance(value, float) else json.dumps(value, default=str)


def _values(field: FieldInfo) -> str:
    limits = [
        f"{sign} {getattr(limit, key):g}"
        for limit in field.metadata
        for key, sign in _LIMIT_SIGNS.items()
        if getattr(limit, key, None) is not None
    ]
    return ", ".join([_type_name(field.annotation), *limits])


def unaliased(annotation: Any) -> Any:
    """Return the type that a name from a `type` statement stands for."""
    return unaliased(annotation.__value__) if isinstance(annotation, typing.TypeAliasType) else annotation


def _type_name(annotation: Any) -> str:
    annotation = unaliased(annotation)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return " or ".join(map(json.dumps, arguments))
    if origin is typing.Union:
        return " or ".join(_type_name(member) for member in arguments if member is not types.NoneType)
    if origin is typing.Annotated:
        return _type_name(arguments[0])
    kind = origin or annotation
    if kind is Any or not isinstance(kind, type):
        return "any value"
    return next((name for base, name in _TYPE_NAMES.items() if issubclass(kind, base)), kind.__name__)
