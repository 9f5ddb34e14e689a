"""Parameters declared once, for Python, pipeline files, help, docs and tuners."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from lrframe.errors import InputError, suggest


def parameter[Value](default: Value, help: str, *, search: Sequence[Any] | None = None, **limits: Any) -> Value:
    """Declare a field of a plugin.

    `limits` are pydantic's ``ge``, ``gt``, ``le`` and ``lt``. `search` is the (low, high) range that is
    worth trying when tuning.
    """
    extra: dict[str, Any] = {} if search is None else {"search": list(search)}
    return Field(default, description=help, json_schema_extra=extra, **limits)


def extent(least: int, most: int) -> BeforeValidator:
    """Check a size given as one whole number, as a list with one for each spatial axis, or as the whole image."""

    def check(value: Any) -> Any:
        sizes = value if isinstance(value, list) else [value]
        if value in (None, "image") or (
            1 <= len(sizes) <= 3 and all(type(n) is int and least <= n <= most for n in sizes)
        ):
            return value
        raise ValueError(f'should be a whole number from {least} to {most}, one for each spatial axis, or "image"')

    return BeforeValidator(check)


type Extent = int | list[int] | Literal["image"] | None
type PatchExtent = Annotated[Extent, extent(1, 100_000)]
type SearchExtent = Annotated[Extent, extent(0, 100_000)]


class Settings(BaseModel):
    """Frozen, strictly typed values that refuse unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**{key: _plain(value) for key, value in values.items()})
        except ValidationError as error:
            problems = sorted(error.errors(), key=_usefulness)
            raise InputError(self._explain(problems[0])) from None

    def replace(self, **changes: Any) -> Self:
        """Return a checked copy with some values changed."""
        return type(self)(**{**dict(self), **changes})

    def to_table(self) -> dict[str, Any]:
        """Return the values as they stand in a pipeline file."""
        fields = type(self).model_fields
        return {key: _tabulated(value) for key, value in self if value is not None and not fields[key].exclude}

    @classmethod
    def _explain(cls, problem: ErrorDetails) -> str:
        reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if not problem["loc"]:
            return reason
        key, value = str(problem["loc"][0]), problem["input"]
        if problem["type"] == "extra_forbidden":
            known = [name for name, field in cls.model_fields.items() if not field.exclude]
            return f"unknown key '{key}'; {suggest(key, known)}"
        if problem["type"] == "missing":
            return f"'{key}' is missing"
        if problem["type"] == "literal_error" and isinstance(value, str):
            choices = re.findall("'([^']*)'", problem["ctx"]["expected"])
            return f"{key} = {value!r} is not known; {suggest(value, choices)}"
        return f"{key} = {value!r:.60}: {reason}"


def _usefulness(problem: ErrorDetails) -> tuple[bool, bool]:
    """Put a misspelt key first, and of a union's complaints the one that fits the value's type."""
    off_target = problem["type"] == "literal_error" and not isinstance(problem["input"], str)
    return problem["type"] != "extra_forbidden", off_target


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _tabulated(value: Any) -> Any:
    if isinstance(value, list):
        return [_tabulated(item) for item in value]
    return value.to_table() if isinstance(value, Settings) else value
