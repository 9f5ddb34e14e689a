"""The work on one scan. It runs on a thread or on a Dask worker, and reports a failure instead of raising it."""

import contextlib
import dataclasses
import logging
import math
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lrframe._core.limits import memory_budget
from lrframe.batch import bids
from lrframe.batch.cohort import DONE, FAILED, SKIPPED, TO_DO, Row
from lrframe.batch.job import Job
from lrframe.batch.raw_copy import RawOutputs
from lrframe.batch.scans import Scan
from lrframe.batch.thumbnails import thumbnail
from lrframe.denoising.inputs import OF_EACH_SCAN
from lrframe.denoising.result import Result
from lrframe.denoising.together import denoise_together
from lrframe.denoising.together.stack import check_stackable
from lrframe.denoising.verdict import GOOD, assess
from lrframe.errors import InputError, LrframeError
from lrframe.image import Image
from lrframe.io import load
from lrframe.io.atomic import make_folder
from lrframe.io.sidecars import units_of
from lrframe.io.temporaries import leftovers_removed
from lrframe.jobs.outputs import Outputs
from lrframe.jobs.phase_output import PhaseOutput
from lrframe.jobs.single import copy_parts, denoise_parts, reason_to_leave_parts
from lrframe.pipeline import Pipeline

_log = logging.getLogger(__name__)


def run_scan(scan: Scan, job: Job, workers: int | None, memory: float | str | None, *, dry_run: bool = False) -> Row:
    """With `dry_run`, only read the scan and say what would be done."""
    began = time.perf_counter()
    with _collected_warnings() as warnings, memory_budget(memory), leftovers_removed():
        try:
            row = _run(scan, job, workers, dry_run)
        except LrframeError as error:
            row = Row(scan.name, FAILED, note=str(error).replace(job.input + "/", "").removeprefix(f"{scan.name}: "))
        except Exception as error:
            row = Row(scan.name, FAILED, note=f"{type(error).__name__}: {error}")
    note = " ".join([*warnings, row.note]).strip()
    return dataclasses.replace(row, note=note, seconds=round(time.perf_counter() - began, 3))


def _run(scan: Scan, job: Job, workers: int | None, dry_run: bool) -> Row:
    options: dict[str, Any] = {"pipeline": job.pipeline, "overrides": job.set, "workers": workers, "device": job.device}
    parts = _load(scan, scan.files[0], job)
    if not (reason := scan.skipped or reason_to_leave_parts(parts, options)):
        if scan.fault:
            raise InputError(scan.fault)
        options |= scan.companions
        return Row(scan.name, TO_DO, scan.output) if dry_run else _denoise(scan, parts, job, options)
    if not (scan.skipped and scan.is_copied):
        return Row(scan.name, SKIPPED, note=reason)
    if not dry_run:
        copy_parts(parts, _prepare(dataclasses.replace(scan, noise_scan=None), parts, job)[0])
    return Row(scan.name, SKIPPED, scan.output, note=f"{reason}; copied unchanged, to go with its magnitude")


def _denoise(scan: Scan, parts: list[Image], job: Job, options: dict[str, Any]) -> Row:
    outputs, own = _prepare(scan, parts, job)
    if scan.echoes:
        results = _denoise_echoes(scan, parts[0], outputs, options | own, job)
    elif not (results := denoise_parts(parts, outputs, options | own)):
        return Row(scan.name, SKIPPED, scan.output)
    verdicts = [assess(result) for result in results[: len(scan.members)]]
    noise, image = results[0].noise, parts[0]
    verdict = next((one for one in verdicts if one.name != GOOD), verdicts[0])
    return Row(
        scan.name,
        DONE,
        scan.output,
        kind=scan.kind or f"{image.modality} {image.axes} {image.series_shape}",
        shape="x".join(map(str, image.data.shape)),
        modality=image.modality or "",
        model=noise.model,
        sigma=noise.summary()["sigma"],
        snr=verdict.snr if math.isfinite(verdict.snr) else None,
        removed=verdict.removed,
        verdict=verdict.name,
        report=scan.outputs(job).get("report", ""),
        thumbnail=thumbnail(image, results[0].image),
        note=f"{len(results)} echoes were denoised together." if scan.echoes else "",
    )


def _prepare(scan: Scan, parts: list[Image], job: Job) -> tuple[Outputs, dict[str, Any]]:
    """Check a scan's outputs. Return them, and the options that are its own."""
    paths: dict[str, Any] = {role: Path(job.output, name) for role, name in scan.outputs(job).items()}
    options = _noise_options(scan, parts[0], job)
    if scan.phase:
        phase = _load(scan, scan.phase, job)[0]
        options |= {"phase": phase, "phase_units": job.phase_units}
        paths["phase"] = PhaseOutput(paths["phase"], phase, job.phase_units)
    dtype = None if scan.is_dicom and job.dicom == "dicom" else job.dtype
    # Whether the files may be replaced was settled when the batch was planned.
    outputs = Outputs(dtype=dtype, overwrite=True, **paths)
    if scan.stays_raw:
        make_folder(records := Path(job.output, scan.record_of(scan.output)).parent)
        outputs = RawOutputs(dtype=dtype, overwrite=True, records=records, **paths)
    make_folder(outputs.image.parent)
    outputs.check(parts, scan.files[:1])
    return outputs, options


def _noise_options(scan: Scan, image: Image, job: Job) -> dict[str, Any]:
    assert isinstance(job.pipeline, Pipeline)
    if scan.noise_scan is None:
        return {"noise_volumes": job.noise_volumes} if image.series_shape else {}
    if job.pipeline.noise.sigma is not None or "noise.sigma" in job.set:
        return {}
    if scan.phase and not scan.noise_phase:
        _log.warning("Its noRF scan has no phase, so the noise was estimated instead.")
        return {}
    return {"noise_scan": scan.noise_scan, "noise_phase": scan.noise_phase}


def _denoise_echoes(scan: Scan, first: Image, outputs: Outputs, options: dict[str, Any], job: Job) -> list[Result]:
    """`outputs` and `options` are the first echo's."""
    images = [first, *(_load(echo, echo.files[0], job)[0] for echo in scan.echoes)]
    check_stackable(images, [Path(echo.name).name for echo in scan.members])
    plans = [(outputs, options)]
    plans += [_prepare(echo, [image], job) for echo, image in zip(scan.echoes, images[1:], strict=True)]
    lists = {key: [own.get(key) for _, own in plans] for key in OF_EACH_SCAN}
    results = denoise_together(images, **options | lists)
    for (planned, _), image, result in zip(plans, images, results, strict=True):
        planned.write([image], [result])
    return results


def _load(scan: Scan, path: Path, job: Job) -> list[Image]:
    if scan.is_dicom:
        from lrframe.io.dicom.reading import read_files

        return read_files(scan.files)
    image = load(path)
    if not scan.is_bids or image.source is None:
        return [image]
    sources = [scan.files[0], *filter(None, [scan.phase])]
    sidecars = bids.derived_sidecars(Path(job.input), path, scan.sidecars, sources, job.given_contents)
    modality = scan.modality or None
    source = dataclasses.replace(image.source, sidecars=sidecars)
    return [dataclasses.replace(image, source=source, modality=modality, units=units_of(sidecars))]


@contextlib.contextmanager
def _collected_warnings() -> Iterator[list[str]]:
    """Keep the warnings of this thread, for the scan's row."""
    messages: list[str] = []
    thread, logger = threading.get_ident(), logging.getLogger("lrframe")

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                messages.append(record.getMessage())

    logger.addHandler(collector := Collector(logging.WARNING))
    try:
        yield messages
    finally:
        logger.removeHandler(collector)
