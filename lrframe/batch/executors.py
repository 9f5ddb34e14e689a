"""Where the scans run. Each executor takes scans as it has room for them, and yields their rows as they end."""

import concurrent.futures
import itertools
import json
import logging
import time
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from lrframe._core.threads import Workers
from lrframe.batch.cohort import FAILED, Row
from lrframe.batch.job import Job
from lrframe.batch.scans import Scan
from lrframe.batch.task import run_scan
from lrframe.errors import InputError

_log = logging.getLogger(__name__)
# A scan this small has too few tiles for several threads, and little need of memory.
_SMALL_BYTES = 2e6
_CONNECT_SECONDS = 30
_QUEUED_ON_A_CLUSTER = 2000


def run_here(
    scans: Iterator[Scan], job: Job, workers: int | None, memory: float | str | None
) -> Generator[tuple[Scan, Row]]:
    """Small scans run side by side on a thread each. Others run one at a time, on all threads."""
    # Both contexts set something for the whole process, so the outer ones keep the threads from undoing each other.
    with Workers(workers) as pool, warnings.catch_warnings():
        for is_small, group in itertools.groupby(scans, lambda scan: not memory and _is_small(scan)):
            if is_small:
                yield from pool.map(lambda scan: (scan, run_scan(scan, job, 1, None)), group)
            else:
                yield from ((scan, run_scan(scan, job, workers, memory)) for scan in group)


def _is_small(scan: Scan) -> bool:
    return sum(path.stat().st_size for path in scan.files if path.exists()) < _SMALL_BYTES


def connect(address: str) -> Any:
    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs the 'cluster' extra, as in pip install '.[cluster]'") from error
    try:
        if address.lower().endswith(".json"):
            _wait_for(Path(address))
            return distributed.Client(scheduler_file=address, timeout=_CONNECT_SECONDS, set_as_default=False)
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error})") from error


def _wait_for(scheduler_file: Path) -> None:
    """A scheduler that has just been started takes a moment to write its file. Dask would wait for ever."""
    deadline = time.monotonic() + _CONNECT_SECONDS
    if not scheduler_file.exists():
        _log.info("Waiting up to %d seconds for %s...", _CONNECT_SECONDS, scheduler_file)
    while True:
        try:
            json.loads(scheduler_file.read_bytes())["address"]
        except OSError, ValueError, KeyError, TypeError:
            if time.monotonic() > deadline:
                raise OSError("it is no scheduler file" if scheduler_file.exists() else "no such file") from None
            time.sleep(0.2)
        else:
            return


def run_on_cluster(
    scans: Iterator[Scan], job: Job, workers: int | None, memory: float | str | None, client: Any
) -> Generator[tuple[Scan, Row]]:
    """Dask runs the scans of a worker that dies again elsewhere, and gives up on one that kills several."""
    import distributed

    waiting, running = distributed.as_completed(loop=client.loop), {}

    def submit(count: int) -> None:
        for scan in itertools.islice(scans, count):
            future = client.submit(run_scan, scan, job, workers or 1, memory, pure=False)
            running[future.key] = scan
            waiting.add(future)

    submit(_QUEUED_ON_A_CLUSTER)
    for future in waiting:
        scan = running.pop(future.key)
        try:
            row = future.result()
        except (Exception, concurrent.futures.CancelledError) as error:
            row = Row(scan.name, FAILED, note=f"the cluster could not run it ({type(error).__name__}: {error})")
        future.release()
        yield scan, row
        submit(1)
