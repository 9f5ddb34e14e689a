"""Read attributes quickly, and without changing them: what is left raw is written back byte for byte."""

import functools
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.tag import BaseTag, Tag

from lrframe.errors import InputError

_BINARY_TYPES = {"US": "u2", "SS": "i2", "UL": "u4", "SL": "i4", "FL": "f4", "FD": "f8"}


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back pydicom's warnings. They quote header values, and scanners break minor rules all the time."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


class Tags:
    """Looks each attribute up in the first of some datasets that has a value for it."""

    def __init__(self, *datasets: Dataset) -> None:
        self.datasets = datasets

    def words(self, keyword: str) -> list[str]:
        """Return the values of an attribute that holds only ASCII, such as a code or a UID."""
        element = self._element(_definition(keyword)[0])
        return [] if element is None else _words(element.value)

    def word(self, keyword: str) -> str:
        return next(iter(self.words(keyword)), "")

    def numbers(self, keyword: str, count: int | None = None) -> tuple[float, ...]:
        """Return no numbers unless there are `count`, all of them finite."""
        tag, representation = _definition(keyword)
        values = _numbers(self._element(tag), representation)
        return values if count in (None, len(values)) else ()

    def number(self, keyword: str, default: float = 0.0) -> float:
        return next(iter(self.numbers(keyword)), default)

    def required_number(self, keyword: str, default: float) -> float:
        """As `number`, for an attribute whose misreading would change the values."""
        if not self.numbers(keyword) and self.word(keyword):
            raise InputError(f"its {keyword} is not a number")
        return self.number(keyword, default)

    def private_numbers(self, group: int, creator: str, offset: int, representation: str) -> tuple[float, ...]:
        for block in range(0x10, 0x20):
            owner = self._element(Tag(group, block))
            if owner is not None and _words(owner.value)[0].upper() == creator.upper():
                return _numbers(self._element(Tag(group, block << 8 | offset)), representation)
        return ()

    def _element(self, tag: BaseTag) -> Any:
        for dataset in self.datasets:
            element = dataset.get_item(tag)
            if element is not None and element.value not in (None, b"", ""):
                return element
        return None


def first_item(dataset: Dataset, keyword: str) -> Dataset:
    """Return the first item of a sequence, or an empty one."""
    items = dataset.get(keyword)
    return items[0] if items else Dataset()


@functools.cache
def _definition(keyword: str) -> tuple[BaseTag, str]:
    # Of "US or SS", either will do for the bits.
    return Tag(keyword), dictionary_VR(keyword)[:2]


def _words(value: Any) -> list[str]:
    if isinstance(value, bytes):
        return [word.strip(" \0") for word in value.decode("latin-1").split("\\")]
    return [str(value)] if isinstance(value, str | int | float) else list(map(str, value))


def _numbers(element: Any, representation: str) -> tuple[float, ...]:
    if element is None:
        return ()
    kind = representation if element.VR in (None, "UN") else element.VR
    value = element.value if isinstance(element.value, bytes) else tuple(_words(element.value))
    return _parsed(value, kind, getattr(element, "is_little_endian", True))


# Most values are the same in every file of a series.
@functools.lru_cache(maxsize=1024)
def _parsed(value: bytes | tuple[str, ...], kind: str, is_little_endian: bool) -> tuple[float, ...]:
    try:
        if kind in _BINARY_TYPES and isinstance(value, bytes):
            values = tuple(np.frombuffer(value, "><"[is_little_endian] + _BINARY_TYPES[kind]).tolist())
        else:
            values = tuple(map(float, _words(value)))
    except ValueError:
        return ()
    return values if all(map(math.isfinite, values)) else ()
