"""The hidden files and folders that outputs are written to first. They hold patients' data, so none may stay.

A run that is told to stop removes its own. Those of a killed run are known by their lock, which nobody holds any more.
"""

import contextlib
import os
import platform
import re
import secrets
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, NoReturn

_NAME = re.compile(r"\.(.*)\.[0-9a-f]{12}\.(part|lock)", re.DOTALL)
_KEPT_LETTERS = 40
_STOP_SIGNALS = [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]

uninterrupted = threading.RLock()
"""Held while a temporary is made, moved or removed. A run that is told to stop waits for it."""
_in_use: set[Path] = set()
_is_swept = ContextVar("leftovers are removed already", default=False)


def temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name[:_KEPT_LETTERS]}.{secrets.token_hex(6)}.part")


@contextlib.contextmanager
def temporary_for(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`. Other runs leave it alone, and what has that name in the end is removed."""
    temporary = temporary_name(path)
    with removed_on_stop():
        try:
            with uninterrupted:
                _in_use.add(temporary)
                lock = temporary.with_suffix(".lock").open("xb", buffering=0)
            with lock:
                # Some network file systems refuse locks. There, no run can take this for a leftover either.
                with contextlib.suppress(OSError):
                    _take(lock, wait=True)
                lock.write(_this_machine())
                yield temporary
        finally:
            with uninterrupted:
                _remove(temporary)
                _in_use.discard(temporary)


@contextlib.contextmanager
def private_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield an empty folder that only this user can enter, by default in the system's temporary folder.

    >>> with private_folder() as folder:
    ...     (folder / "scratch").touch()
    >>> folder.exists()
    False
    """
    # Under a name of its own, so that it is never taken for what a killed run on another machine left.
    place = (parent or Path(tempfile.gettempdir())) / f"lrframe-{secrets.token_hex(6)}"
    remove_leftovers_beside(place)
    with temporary_for(place) as folder:
        with uninterrupted:
            folder.mkdir(mode=0o700)
        yield folder


@contextlib.contextmanager
def removed_at_end(path: Path) -> Iterator[None]:
    """Treat a file that another program has handed over as one of this run's temporaries."""
    with removed_on_stop():
        try:
            with uninterrupted:
                _in_use.add(path)
            yield
        finally:
            with uninterrupted:
                _remove(path)
                _in_use.discard(path)


@contextlib.contextmanager
def removed_on_stop() -> Iterator[None]:
    """Have SIGTERM and SIGHUP remove every thread's temporaries, unless the program deals with them itself."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in _STOP_SIGNALS if is_main and signal.getsignal(number) is signal.SIG_DFL]
    for number in numbers:
        # The main thread may be between two renames, so another one waits for it.
        signal.signal(number, lambda number, _: threading.Thread(target=exit_now, args=(128 + number,)).start())
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def exit_now(status: int) -> NoReturn:
    """Remove this process's temporaries, and end it without waiting for its threads."""
    with uninterrupted:
        for temporary in _in_use:
            _remove(temporary)
        os._exit(status)


def remove_leftovers(folder: Path) -> None:
    """Delete what killed runs have left anywhere in a tree."""
    for path in list(folder.rglob(".*")):
        if _NAME.fullmatch(path.name):
            _remove_if_abandoned(path, any_machine=True)


@contextlib.contextmanager
def leftovers_removed() -> Iterator[None]:
    """Spare each output a search of its folder. A run with thousands of outputs calls `remove_leftovers` once."""
    token = _is_swept.set(True)
    try:
        yield
    finally:
        _is_swept.reset(token)


def remove_leftovers_beside(output: Path) -> None:
    """Delete what killed runs have left in an output's folder.

    A cluster's locks may not reach other nodes, so what another machine left goes only if it was for this output.
    """
    if _is_swept.get():
        return
    with contextlib.suppress(OSError):
        for match in filter(None, map(_NAME.fullmatch, os.listdir(output.parent))):  # noqa: PTH208
            _remove_if_abandoned(output.parent / match[0], any_machine=match[1] == output.name[:_KEPT_LETTERS])


def _remove_if_abandoned(path: Path, *, any_machine: bool) -> None:
    lock_path = path.with_suffix(".lock")
    with contextlib.suppress(OSError):
        with contextlib.suppress(FileNotFoundError):
            with lock_path.open("r+b") as lock:
                _take(lock, wait=False)
                machine = lock.read()
            # An empty lock is about to be taken.
            if not machine or not (any_machine or machine == _this_machine()):
                return
            lock_path.unlink()
        _remove(path.with_suffix(".part"))


def _take(lock: BinaryIO, *, wait: bool) -> None:
    # On Windows, a file that another process has open cannot be deleted, which serves as well.
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


def _this_machine() -> bytes:
    return os.fsencode(platform.node()) + b"\n"


def _remove(temporary: Path) -> None:
    with contextlib.suppress(OSError):
        if temporary.is_dir() and not temporary.is_symlink():
            # Under a new name, threads that are still writing can add nothing to it.
            with contextlib.suppress(OSError):
                shutil.rmtree(temporary.rename(temporary_name(temporary)))
            shutil.rmtree(temporary, ignore_errors=True)
        else:
            temporary.unlink()
    with contextlib.suppress(OSError):
        temporary.with_suffix(".lock").unlink()
