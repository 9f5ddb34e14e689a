"""Write files so that each appears whole or not at all."""

import os
import secrets
import shutil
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


def check_folder_writable(folder: Path, overwrite: bool, is_replaceable: Callable[[Path], bool]) -> None:
    """An empty folder can always be filled. Even with `overwrite`, files that lrframe did not write are safe."""
    place = folder.resolve()
    try:
        if place.exists() and not place.is_dir():
            raise InputError(f"{folder}: is a file; name a folder")
        if place == Path.cwd() or place.is_mount():
            raise InputError(f"{folder}: cannot be replaced as a whole; name a new folder inside it")
        contents = sorted(path for path in place.rglob("*") if not path.is_dir())
        if contents and not overwrite:
            raise InputError(f"{folder}: already exists; choose another name, or pass --overwrite (overwrite=True)")
        if other := next((path for path in contents if not (path.is_file() and is_replaceable(path))), None):
            raise InputError(f"{folder}: holds {other.name}, which lrframe did not write; choose another name")
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}") from error
    if not place.parent.is_dir():
        raise InputError(f"{folder}: the folder {folder.parent} does not exist; create it first")
    check_writable(_temporary_name(place), overwrite=False)


@contextmanager
def written_folder(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder to fill. On success it takes the place of `folder`."""
    folder = folder.resolve()
    staged, replaced = _temporary_name(folder), _temporary_name(folder)
    try:
        staged.mkdir()
        yield staged
        if folder.exists():
            folder.rename(replaced)
        staged.rename(folder)
    except OSError as error:
        raise InputError(f"{folder.name} cannot be written: {error.strerror or error}") from error
    finally:
        if replaced.exists() and not folder.exists():
            replaced.rename(folder)
        for leftover in (staged, replaced):
            shutil.rmtree(leftover, ignore_errors=True)


def remove_leftovers(folder: Path) -> None:
    """Delete the temporary files and folders that killed runs have left in a tree."""
    for path in list(folder.rglob(f".*.{'[0-9a-f]' * 12}.part")):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def _temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name[:40]}.{secrets.token_hex(6)}.part")
