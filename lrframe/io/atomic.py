"""Write files so that each appears whole or not at all."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from lrframe.errors import InputError


def check_writable(path: Path, overwrite: bool) -> None:
    try:
        if path.is_dir():
            raise InputError(f"{path}: is a folder; name a file")
        if os.path.lexists(path) and not overwrite:
            raise InputError(f"{path}: already exists; choose another name, or pass --overwrite (overwrite=True)")
        if not path.parent.is_dir():
            raise InputError(f"{path}: the folder {path.parent} does not exist; create it first")
        probe = _temporary_name(path)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be made as a folder: {error.strerror}") from error


@contextmanager
def written_together() -> Iterator[Callable[[Path], BinaryIO]]:
    """Yield a function that opens files under temporary names. On success they take their own, the first last."""
    opened: list[tuple[Path, Path, BinaryIO]] = []
    try:
        with ExitStack() as stack:

            def create(path: Path) -> BinaryIO:
                temporary = _temporary_name(path)
                opened.append((path, temporary, stack.enter_context(temporary.open("xb"))))
                return opened[-1][2]

            yield create
            for _, _, file in opened:
                file.flush()
                os.fsync(file.fileno())
        for path, temporary, _ in reversed(opened):
            temporary.replace(path)
    except OSError as error:
        place = f"{opened[0][0]}: " if opened else ""
        raise InputError(f"{place}cannot be written: {error.strerror or error}") from error
    finally:
        for _, temporary, _ in opened:
            temporary.unlink(missing_ok=True)


def _temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name[:40]}.{secrets.token_hex(6)}.part")
