"""Plan a batch, run what is not up to date, and report."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

from lrframe.batch import bids, executors
from lrframe.batch.cohort import FAILED, PAGE, SKIPPED, TABLE, TO_DO, Cohort, Row
from lrframe.batch.job import Job
from lrframe.batch.ledger import Ledger
from lrframe.batch.scans import Scan, find_scans
from lrframe.engine import Progress, check_device
from lrframe.errors import InputError
from lrframe.io.atomic import written_together
from lrframe.limits import parse_size
from lrframe.pipeline import Pipeline
from lrframe.threads import Workers

_log = logging.getLogger(__name__)


def run_batch(
    job: Job,
    *,
    dry_run: bool = False,
    overwrite: bool = False,
    scheduler: str | None = None,
    workers: int | None = None,
    memory: float | str | None = None,
    progress: Progress | None = None,
) -> Cohort:
    """Denoise every scan whose outputs are missing, or whose input or pipeline has changed. A bad scan fails alone.

    Parameters
    ----------
    dry_run : bool
        Only say what would be done.
    overwrite : bool
        Also replace files that no batch wrote.
    scheduler : str
        The address, or the .json scheduler file, of a Dask cluster whose workers see the same folders.
    workers : int
        Threads. Default: every core here, or one for each scan on a cluster.
    """
    job, workers = job.resolved(), workers and Workers(workers).count
    if job.device != "cpu" and not (scheduler or dry_run):
        assert isinstance(job.pipeline, Pipeline)
        check_device(job.device, job.pipeline.foreseen_stages(job.set))
    memory = memory and parse_size(memory)
    scans, ledger = find_scans(job), Ledger(job)
    if not scans:
        raise InputError(
            f"{job.input}: holds no NIfTI file and no DICOM series"
            + " that fits the patterns" * bool(job.include or job.exclude)
        )
    rows: dict[str, Row] = {}

    def settle(row: Row) -> None:
        rows[row.input] = row
        if not dry_run and row.status != SKIPPED:
            _log.info("[%d/%d] %s: %s", len(rows), len(scans), row.input, f"{row.status}. {row.note}".strip(". "))
        if progress:
            progress(len(rows) / len(scans))

    def to_run() -> Iterator[Scan]:
        owners: dict[str, str] = {}
        for scan in scans:
            row = _clash(scan, job, owners) or _without_work(scan, ledger, overwrite)
            row = row or (Row(scan.name, TO_DO, scan.output) if dry_run else None)
            if row:
                settle(row)
            else:
                ledger.begin(scan)
                yield scan

    if dry_run:
        list(to_run())
        return Cohort(list(rows.values()))
    with contextlib.ExitStack() as stack:
        client = scheduler and stack.enter_context(executors.connect(scheduler))
        stack.enter_context(ledger.opened())
        _describe_dataset(job, ledger, overwrite)
        if client:
            outcomes = executors.run_on_cluster(to_run(), job, workers, memory, client)
        else:
            outcomes = executors.run_here(to_run(), job, workers, memory)
        for scan, row in stack.enter_context(contextlib.closing(outcomes)):
            if row.status != FAILED:
                ledger.finish(scan, row)
            settle(row)
        cohort = Cohort([rows[scan.name] for scan in scans]).with_flags()
        assert isinstance(job.pipeline, Pipeline)
        cohort.save(
            Path(job.output),
            job.pipeline.to_toml() + "".join(f"\n# --set {key}={value}" for key, value in job.set.items()),
        )
    return cohort


def _clash(scan: Scan, job: Job, owners: dict[str, str]) -> Row | None:
    for name in () if scan.skipped else scan.all_outputs(job):
        if (owner := owners.setdefault(name, scan.name)) != scan.name:
            return Row(scan.name, FAILED, note=f"{name} would also be written for {owner}; rename one of them")
    return None


def _without_work(scan: Scan, ledger: Ledger, overwrite: bool) -> Row | None:
    """Return the row of a scan that needs no denoising, or cannot have it."""
    if scan.skipped:
        return Row(scan.name, SKIPPED, note=scan.skipped)
    try:
        if row := ledger.finished_row(scan):
            return row
    except OSError as error:
        return Row(scan.name, FAILED, note=f"{Path(error.filename).name} cannot be read: {error.strerror}")
    if not overwrite and (name := ledger.foreign_output(scan)):
        return Row(
            scan.name,
            FAILED,
            note=f"{name} already exists, and no batch wrote it as it is; move it, or pass --overwrite",
        )
    return None


def _describe_dataset(job: Job, ledger: Ledger, overwrite: bool) -> None:
    source, target = Path(job.input), Path(job.output)
    files = {}
    if bids.is_dataset(source):
        files = {bids.DESCRIPTION: bids.description(source, target), ".bidsignore": bids.IGNORED.encode()}
    ledger.claim([TABLE, PAGE, *files], overwrite)
    with written_together() as create:
        for name, content in files.items():
            create(target / name).write(content)
