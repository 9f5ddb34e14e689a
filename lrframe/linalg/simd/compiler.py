"""Compile kernels with Numba, behind a disk cache that cannot go stale."""

import functools
import hashlib
import inspect
import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numba
import platformdirs
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted

_log = logging.getLogger(__name__)
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, on first use, and keep the code on disk.

    The function releases the GIL. It may call subroutines from `lrframe.linalg`, and from files whose subroutines its
    own file defines or imports by name: a change to any of them compiles it afresh.
    """
    callees = [value.py_func for value in function.__globals__.values() if is_jitted(value)]
    with cache_for(*sorted({inspect.getfile(one) for one in [function, *callees]})) as can_cache:
        compiled: Any = numba.njit(**_OPTIONS)(function)
        if can_cache:
            compiled._cache = _QuickCache(function)
    _notice.kernels.add(compiled)
    return cast(Function, compiled)


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a small subroutine into each of its callers."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


@contextmanager
def cache_for(*source_files: str) -> Iterator[bool]:
    """Point Numba at the folder for kernels that depend on these files, and tell whether there is one."""
    folder = _cache_folder(*source_files)
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = folder or users_folder
    try:
        yield folder is not None
    finally:
        numba.config.CACHE_DIR = users_folder


@functools.cache
def _cache_folder(*source_files: str) -> str | None:
    """Name a folder after all that a file's kernels depend on, or None if there can be no cache.

    Numba alone would miss a change to a callee in another file.
    """
    digest = hashlib.sha256(numba.__version__.encode())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("lrframe")
    try:
        for source in [*map(Path, source_files), *sorted(Path(__file__).parents[1].rglob("*.py"))]:
            digest.update(source.read_bytes())
        folder = Path(root, digest.hexdigest()[:16])
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return str(folder)


class _QuickCache(FunctionCache):
    """Numba would first import all that compiling needs, SciPy's BLAS included. Cached code needs only its runtime."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


class _CompileNotice(event.Listener):
    """Explain the wait, once, when a kernel is not in the cache."""

    def __init__(self) -> None:
        self.kernels: set[object] = set()
        self._given = False

    def on_start(self, compilation: event.Event) -> None:
        dispatcher = compilation.data["dispatcher"]
        if self._given or dispatcher not in self.kernels:
            return
        self._given = True
        if dispatcher.stats.cache_path:
            _log.info("Compiling kernels for this processor. This takes up to 30 s, once for each kind of scan.")
        else:
            _log.warning("Compiling kernels on every run: set NUMBA_CACHE_DIR to a folder that can be written.")

    def on_end(self, compilation: event.Event) -> None:
        pass


_notice = _CompileNotice()
event.register("numba:compile", _notice)
