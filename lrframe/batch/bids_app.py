"""The BIDS App: a batch for each participant, into a copy of the dataset that passes as raw.

Each participant has a ledger of its own, so jobs for different participants share only the files at the top.
"""

import dataclasses
import json
import logging
from collections.abc import Sequence
from pathlib import Path

from lrframe.batch import bids, raw_copy
from lrframe.batch.cohort import DONE, FAILED, KEPT, PAGE, SKIPPED, TABLE, TO_DO, Cohort, Row
from lrframe.batch.job import Job
from lrframe.batch.ledger import Ledger, in_the_way
from lrframe.batch.run import UNWANTED, Runner
from lrframe.batch.scans import Scan, participant_scans
from lrframe.engine import Progress
from lrframe.errors import InputError, suggest
from lrframe.io.atomic import written_together
from lrframe.io.finding import images_among, is_picture_or_array
from lrframe.io.guard import check_not_input, protect, protecting
from lrframe.io.names import is_zip

_log = logging.getLogger(__name__)
_LEDGERS = ".lrframe"
_NOT_NIFTI = "not NIfTI, so it is copied without denoising, and with any identifiers that it holds"
_DICOM = "not copied, as DICOM files may identify patients"


def run_participants(
    job: Job,
    labels: Sequence[str] = (),
    *,
    dry_run: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    memory: float | str | None = None,
    progress: Progress | None = None,
) -> Cohort:
    """Do what `lrframe bids IN OUT participant` does, for these participants or for all. Options are `run_batch`'s.

    Examples
    --------
    >>> run_participants(Job(input="raw", output="denoised"), ["01", "02"]).failed  # doctest: +SKIP
    []
    """
    runner = Runner.of(job, dry_run=dry_run, overwrite=overwrite, workers=workers, memory=memory)
    names, rows = _chosen(runner.job, labels), []
    if not dry_run:
        with protecting():
            _copy_shared_files(runner.job, overwrite)
    for index, name in enumerate(names):
        try:
            with protecting():
                rows += _run_participant(runner, name)
        except InputError as error:
            rows.append(Row(name, FAILED, note=str(error), files=name))
        if progress:
            progress((index + 1) / len(names))
    if all(row.status == SKIPPED for row in rows):
        _log.warning("There is no scan to denoise%s.", " that fits the patterns" * bool(job.include or job.exclude))
    return Cohort(rows)


def run_group(job: Job, labels: Sequence[str] = (), *, overwrite: bool = False) -> Cohort:
    """Do what `lrframe bids IN OUT group` does: write the table and the page of the participants' last runs.

    Examples
    --------
    >>> print(run_group(Job(input="raw", output="denoised")))  # doctest: +SKIP
    2 scans: 2 done.
    """
    job, rows = job.resolved(), []
    users: dict[str, list[str]] = {}
    for name in _chosen(job, labels):
        try:
            outcome = json.loads(_outcome_path(job, name).read_bytes())
        except OSError, ValueError:
            rows.append(Row(name, TO_DO, note="its participant level has not run, or has not finished", files=name))
            _log.warning("%s: %s.", name, rows[-1].note)
        else:
            rows += [Row(**row) for row in outcome["rows"]]
            users.setdefault(outcome["pipeline"], []).append(name)
    if not users:
        raise InputError(f"{job.output}: no participant has finished; run the participant level first")
    if len(users) > 1:
        _log.warning("The participants were denoised with %d different pipelines, which the page lists.", len(users))
    pipelines = "\n\n".join(f"# For {', '.join(names)}\n{text}" for text, names in users.items())
    cohort = Cohort(rows).with_flags()
    with (ledger := _shared_ledger(job)).opened(wait=True):
        if not overwrite:
            ledger.check_replaceable([TABLE, PAGE])
        ledger.write(cohort.as_files(pipelines), overwrite)
    return cohort


def _chosen(job: Job, labels: Sequence[str]) -> list[str]:
    root = Path(job.input)
    if not bids.is_dataset(root):
        raise InputError(f"{root}: has no {bids.DESCRIPTION}, so it is not a BIDS dataset; try lrframe batch")
    if not (present := raw_copy.participants(root)):
        raise InputError(f"{root}: has no sub-* folder")
    names = list(dict.fromkeys("sub-" + label.removeprefix("sub-") for label in labels))
    if unknown := next((name for name in names if name not in present), None):
        raise InputError(f"{root}: has no participant {unknown}; {suggest(unknown, present)}")
    return names or present


def _shared_ledger(job: Job) -> Ledger:
    return Ledger(job, f"{_LEDGERS}/dataset.jsonl", folders=())


def _outcome_path(job: Job, participant: str) -> Path:
    return Path(job.output, _LEDGERS, f"{participant}.json")


def _copy_shared_files(job: Job, overwrite: bool) -> None:
    root, target = Path(job.input), Path(job.output)
    rewritten, (files, left_out) = raw_copy.dataset_files(root, target), raw_copy.shared_files(root, target)
    with (ledger := _shared_ledger(job)).opened(wait=True):
        for name, content in rewritten.items():
            _put(ledger, name, content, overwrite)
        for path in files:
            if not path.exists() or raw_copy.is_dicom(path):
                left_out[path] = _DICOM if path.exists() else "not copied, as it is a broken link"
            else:
                _put(ledger, path.relative_to(root).as_posix(), raw_copy.content_of(path, root), overwrite)
    for path, reason in left_out.items():
        _log.log(logging.INFO if path.is_dir() else logging.WARNING, "%s: %s.", path.relative_to(root), reason)


def _put(ledger: Ledger, name: str, content: Path | bytes, overwrite: bool) -> None:
    if ledger.put(name, content, overwrite):
        return
    if not ledger.has_written(name):
        raise InputError(in_the_way(name))
    _log.warning("%s has been edited since lrframe wrote it, and is kept. --overwrite replaces it.", name)


def _run_participant(runner: Runner, name: str) -> list[Row]:
    job, root = runner.job, Path(runner.job.input)
    # The output's folder may be a link back into the input.
    protect([root / name])
    check_not_input(Path(job.output, name))
    files = raw_copy.files_in(root / name, Path(job.output))
    scans = participant_scans(job, files)
    ledger = Ledger(job, f"{_LEDGERS}/{name}.jsonl", folders=(name, f"{raw_copy.RECORDS}/{name}"))
    wanted = [scan for scan in scans if scan.is_wanted]
    rows = {scan.name: scan.described(Row(scan.name, SKIPPED, note=scan.skipped or UNWANTED), root) for scan in scans}
    if runner.dry_run:
        return list((rows | runner.run(wanted, ledger)).values())
    with ledger.opened():
        _outcome_path(job, name).unlink(missing_ok=True)
        rows |= runner.run(wanted, ledger)
        rows |= _copy_the_rest(runner, ledger, files, scans, rows)
        outcome = {"pipeline": runner.recipe, "rows": [dataclasses.asdict(rows[key]) for key in sorted(rows)]}
        with written_together() as create:
            create(_outcome_path(job, name)).write(json.dumps(outcome).encode())
    for path in raw_copy.files_in(Path(job.output, name), root / name) if Path(job.output, name).is_dir() else ():
        if not (root / path.relative_to(job.output)).exists():
            _log.warning("%s is not in the input. It is kept; delete it if it is out of date.", path)
    return [rows[key] for key in sorted(rows)]


def _copy_the_rest(
    runner: Runner, ledger: Ledger, files: list[Path], scans: list[Scan], rows: dict[str, Row]
) -> dict[str, Row]:
    """Return the rows that this changes. A scan that failed is not copied, or it would pass for denoised."""
    root, taken, changed = Path(runner.job.input), set(), {}
    for scan in scans:
        if rows[scan.name].status in (DONE, KEPT, FAILED):
            taken |= {path for member in scan.members for path in (*member.files, member.phase)}
    for path in files:
        name = path.relative_to(root).as_posix()
        if path in taken:
            ledger.discard_copy(name)
            continue
        try:
            if raw_copy.is_dicom(path):
                changed[name] = Row(name, SKIPPED, note=_DICOM, files=name)
                continue
            _put(ledger, name, raw_copy.content_of(path, root), runner.overwrite)
        except InputError as error:
            changed[name] = Row(name, FAILED, note=str(error).replace(f"{root}/", ""), files=name)
        else:
            ledger.discard(raw_copy.record_name(name))
            if name in rows:
                changed[name] = dataclasses.replace(
                    rows[name], output=name, note=f"{rows[name].note}; copied unchanged"
                )
            elif is_zip(path) or (images_among([path]) and not is_picture_or_array(path)):
                changed[name] = Row(name, SKIPPED, name, note=_NOT_NIFTI, files=name)
                _log.warning("%s: %s.", name, _NOT_NIFTI)
    return changed
