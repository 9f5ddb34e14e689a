"""Write files so that each appears whole or not at all, and never in the place of an input."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from lrframe.errors import InputError
from lrframe.io.guard import check_not_input
from lrframe.io.temporaries import remove_leftovers as remove_leftovers
from lrframe.io.temporaries import remove_leftovers_beside, temporary_for, uninterrupted


def check_writable(path: Path, overwrite: bool) -> None:
    with _explained(path):
        if path.is_dir():
            raise InputError(f"{path}: is a folder; name a file")
        remove_leftovers_beside(path)
        check_not_input(path)
        if os.path.lexists(path) and not overwrite:
            raise _exists(path)
        _check_parent(path, path)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be made as a folder: {error.strerror}") from error


@contextmanager
def written_together(*, removing: Sequence[Path] = ()) -> Iterator[Callable[[Path], BinaryIO]]:
    """Yield a function that opens files under temporary names. On success they take their own, the first last.

    The files in `removing` are deleted just before that.
    """
    opened: list[tuple[Path, Path, BinaryIO]] = []
    for path in removing:
        check_not_input(path)
    try:
        with ExitStack() as temporaries:
            with ExitStack() as files:

                def create(path: Path) -> BinaryIO:
                    check_not_input(path)
                    with _explained(path), uninterrupted:
                        temporary = temporaries.enter_context(temporary_for(path))
                        opened.append((path, temporary, files.enter_context(temporary.open("xb"))))
                    return opened[-1][2]

                yield create
                for _, _, file in opened:
                    file.flush()
                    os.fsync(file.fileno())
            with uninterrupted:
                for path in removing:
                    path.unlink(missing_ok=True)
                for path, temporary, _ in reversed(opened):
                    temporary.replace(path)
    except OSError as error:
        place = f"{opened[0][0]}: " if opened else ""
        raise InputError(f"{place}cannot be written: {_cause(error)}") from error


def check_folder_writable(folder: Path, overwrite: bool, check_replaceable: Callable[[Path], None]) -> None:
    """An empty folder can always be filled. With `overwrite`, `check_replaceable` decides about one that is not."""
    place = folder.resolve()
    with _explained(folder):
        if place.exists() and not place.is_dir():
            raise InputError(f"{folder}: is a file; name a folder")
        check_not_input(folder)
        if place == Path.cwd() or place.is_mount():
            raise InputError(f"{folder}: cannot be replaced as a whole; name a new folder inside it")
        remove_leftovers_beside(place)
        if any(not path.is_dir() or path.is_symlink() for path in place.rglob("*")):
            check_replaceable(folder)
            if not overwrite:
                raise _exists(folder)
        _check_parent(folder, place)


@contextmanager
def written_folder(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder to fill. On success it takes the place of `folder`."""
    place = folder.resolve()
    try:
        with temporary_for(place) as staged, temporary_for(place) as replaced:
            with uninterrupted:
                staged.mkdir()
            yield staged
            check_not_input(folder)
            with uninterrupted:
                try:
                    if place.exists():
                        place.rename(replaced)
                    staged.rename(place)
                finally:
                    if replaced.exists() and not place.exists():
                        replaced.rename(place)
    except OSError as error:
        raise InputError(f"{place.name} cannot be written: {_cause(error)}") from error


def _exists(path: Path) -> InputError:
    return InputError(f"{path}: already exists; choose another name, or pass --overwrite (overwrite=True)")


def _check_parent(path: Path, place: Path) -> None:
    if not place.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist; create it first")
    with temporary_for(place):
        pass


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {_cause(error)}") from error


def _cause(error: OSError) -> str:
    """pydicom wraps the system's error in one whose text is a traceback."""
    while error.strerror is None and isinstance(error.__cause__, OSError):
        error = error.__cause__
    return error.strerror or str(error)
