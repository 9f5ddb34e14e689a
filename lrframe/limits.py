"""Refuse a job that cannot fit in memory, before it starts."""

import contextlib
import functools
import os
from pathlib import Path

from lrframe.errors import InputError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(size: float, purpose: str) -> None:
    if size > (limit := memory_limit()):
        raise InputError(f"{purpose} needs {size / 1e9:,.1f} GB of memory, but there is only {limit / 1e9:,.1f} GB")


@functools.cache
def memory_limit() -> float:
    """Return the bytes that the machine or its container has, as far as the system tells."""
    limits = [float("inf")]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for name in _CONTAINER_LIMITS:
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path(name).read_text()))
    return min(limits)
