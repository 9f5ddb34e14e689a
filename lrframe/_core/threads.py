"""Run tiles on threads, and hand back their results in a fixed order."""

import functools
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from threadpoolctl import ThreadpoolController

from lrframe._core.arrays import Floats, Shape
from lrframe._core.limits import core_count
from lrframe.errors import InputError

MAX_WORKERS = 1024


class Workers:
    """A pool of threads for one run. Inside it, BLAS keeps to one thread."""

    def __init__(self, count: int | None = None) -> None:
        if count is None:
            count = core_count()
        elif not 1 <= count <= MAX_WORKERS:
            raise InputError(f"workers = {count}: should be from 1 to {MAX_WORKERS}")
        self.count = count
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        self._stopped.clear()
        self._blas_limit = _blas_controller(len(sys.modules)).limit(limits=1)
        self._pool = ThreadPoolExecutor(self.count, thread_name_prefix="lrframe")
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        self._stopped.set()
        # After Ctrl-C a thread may be deep in the compiler, so do not wait for it.
        self._pool.shutdown(wait=error is not KeyboardInterrupt, cancel_futures=True)
        self._blas_limit.restore_original_limits()

    def map[Task, Outcome](
        self, function: Callable[[Task], Outcome], tasks: Iterable[Task], *, ahead: int = 0
    ) -> Iterator[Outcome]:
        """Yield results in order, with only a few, or `ahead`, waiting at any time."""
        if self.count == 1 or (isinstance(tasks, Sized) and len(tasks) == 1):
            # One task alone is not worth waking a thread for.
            yield from map(function, tasks)
            return
        pending: deque[Future[Outcome]] = deque()
        for task in tasks:
            pending.append(self._pool.submit(function, task))
            if len(pending) > (ahead or 3 * self.count):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def each(self, function: Callable[[Any], object], tasks: Iterable[Any]) -> None:
        """Call a function on every task."""
        deque(self.map(function, list(tasks)), maxlen=0)

    def check_running(self) -> None:
        """End a task early once its run has been given up."""
        if self._stopped.is_set():
            raise CancelledError


@functools.lru_cache(maxsize=1)
def _blas_controller(modules_imported: int) -> ThreadpoolController:
    """Search the loaded libraries again only after an import, since a search takes milliseconds."""
    return ThreadpoolController()


def cleared(shape: int | Shape) -> Floats:
    """Return zeros for a thread to work in. `numpy.zeros` would hold the interpreter lock while it clears them."""
    return np.full(shape, 0, np.float32)
