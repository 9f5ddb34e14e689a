"""Find and read pipeline files. They are data: nothing in one is ever imported or run."""

import copy
import functools
import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lrframe.errors import InputError, suggest
from lrframe.io.guard import protect
from lrframe.plugin.registry import PIPELINE, Registry

FORMAT_VERSION = 2
MAX_BYTES = 2**20
MAX_TABLES = 100


def locate(name_or_path: str | os.PathLike[str], registry: Registry) -> Path:
    """Return the file of a pipeline. A bare word is a name, unless only a file has it."""
    path = Path(name_or_path)
    is_word = isinstance(name_or_path, str) and name_or_path == path.stem
    if is_word and (name_or_path in registry.names(PIPELINE) or not path.is_file()):
        return registry.find(PIPELINE, path.name).target
    return path


def read_document(path: Path) -> dict[str, Any]:
    protect([path])
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError("is over 1 MiB, too large for a file of settings")
        return copy.deepcopy(_parsed(content))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError("is not UTF-8 text; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"is not valid TOML: {error}") from error


# A preset is read for every image. Keyed by its bytes, an edited file is never mistaken for the old one.
@functools.lru_cache(maxsize=8)
def _parsed(content: bytes) -> dict[str, Any]:
    return tomllib.loads(content.decode("utf-8-sig"))


def check_outline(
    document: Mapping[str, Any], *, required: Sequence[str], optional: Sequence[str], newest: int = 1
) -> None:
    """Check a file's version and top-level keys. Each required key is an array of tables."""
    version = document.get("version", 1)
    if type(version) is not int or version < 1:
        raise InputError(f"version = {version!r}: should be {newest}")
    if version > newest:
        raise InputError(f"version = {version} needs a newer lrframe; this one reads up to version {newest}")
    keys = ("version", *required, *optional)
    for key in document:
        if key not in keys:
            raise InputError(f"unknown key '{key}'; {suggest(key, keys)}")
    for key in required:
        check_tables(document, key)


def check_tables(document: Mapping[str, Any], key: str, parent: str = "") -> None:
    if not isinstance(document.get(key), list) or not 1 <= len(document[key]) <= MAX_TABLES:
        raise InputError(f"needs from 1 to {MAX_TABLES} [[{parent}{key}]] tables, with double brackets")


def as_table(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"should be a table, not {value!r:.60}")
    return dict(value)
