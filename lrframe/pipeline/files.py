"""Find and read pipeline files. They are data: nothing in one is ever imported or run."""

import os
import tomllib
from pathlib import Path
from typing import Any

from lrframe.errors import InputError
from lrframe.registry import PIPELINE, Registry

FORMAT_VERSION = 1
MAX_BYTES = 2**20


def locate(name_or_path: str | os.PathLike[str], registry: Registry) -> Path:
    """Return the file of a pipeline. A bare word is a name, unless only a file has it."""
    path = Path(name_or_path)
    is_word = isinstance(name_or_path, str) and name_or_path == path.stem
    if is_word and (name_or_path in registry.names(PIPELINE) or not path.is_file()):
        return registry.find(PIPELINE, path.name).target
    return path


def read_document(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError("is over 1 MiB, too large for a pipeline file")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError("is not UTF-8 text; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"is not valid TOML: {error}") from error
