"""The main job, from files to files."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from lrframe._core.limits import memory_budget
from lrframe.denoising.contents import known_contents, reason_to_leave, stays_unchanged
from lrframe.denoising.inputs import as_image, paths_among
from lrframe.denoising.options import Options
from lrframe.denoising.result import Result
from lrframe.denoising.run import denoise, unchanged_because
from lrframe.denoising.verdict import GOOD, assess
from lrframe.errors import InputError
from lrframe.image import ContentsName, Image
from lrframe.io import save
from lrframe.io.atomic import written_folder
from lrframe.io.files import PathLike, each_series, load_scan
from lrframe.io.formats import format_of
from lrframe.io.guard import protecting
from lrframe.io.names import in_words, record_path
from lrframe.jobs.outputs import Outputs
from lrframe.jobs.phase_output import PhaseOutput

_log = logging.getLogger(__name__)


def denoise_file(
    source: PathLike,
    target: PathLike,
    *,
    series: str | int | None = None,
    like: PathLike | None = None,
    noise_map: PathLike | None = None,
    rank_map: PathLike | None = None,
    residual: PathLike | None = None,
    report: PathLike | None = None,
    dtype: DTypeLike | None = None,
    overwrite: bool = False,
    memory: float | str | None = None,
    **options: Any,
) -> None:
    """Do what `lrframe denoise` does: check the outputs, load, denoise each part of the scan, and save.

    With ``series="all"``, `target` gets a folder for each DICOM series. `options` go to `denoise`.

    Examples
    --------
    >>> noisy = phantoms.with_noise(phantoms.head((128, 128)), sigma=10)
    >>> lrframe.save(lrframe.Image(noisy), "scan.nii.gz")
    >>> lrframe.denoise_file("scan.nii.gz", "clean.nii.gz", residual="residual.nii.gz")
    >>> lrframe.load("clean.nii.gz").data.shape
    (128, 128)
    """
    source = Path(source)
    extras = {"noise_map": noise_map, "rank_map": rank_map, "residual": residual, "report": report}
    paths: dict[str, Any] = {role: Path(path) for role, path in extras.items() if path}
    outputs = Outputs(Path(target), dtype=dtype, overwrite=overwrite, **paths)
    with memory_budget(memory), protecting():
        _run(source, outputs, series, like, options)


def _run(
    source: Path, outputs: Outputs, series: str | int | None, like: PathLike | None, options: dict[str, Any]
) -> None:
    if str(series).lower() == "all":
        if like or outputs.extras:
            raise InputError("--series all cannot be used with --like, maps or a report; pick one series")
        _denoise_every_series(source, outputs, options)
        return
    parts = load_scan(source, series, like)
    outputs = with_phase_output(outputs, parts, options)
    outputs.check(parts, [source, *paths_among(options | {"like": like})])
    tell_outcome(outputs, denoise_parts(parts, outputs, options))


def with_phase_output(outputs: Outputs, parts: list[Image], options: dict[str, Any]) -> Outputs:
    if options.get("phase") is None or len(parts) > 1:
        return outputs
    return replace(outputs, phase=PhaseOutput.beside(outputs.image, options["phase"], options.get("phase_units")))


def tell_outcome(outputs: Outputs, results: list[Result]) -> None:
    found = "; ".join(str(result.noise) for result in results)
    phase = f" and {outputs.phase.path}" if outputs.phase and results else ""
    _log.info("Wrote %s%s%s.", in_words(outputs.image), phase, f" ({found})" if found else "")
    _tell_verdicts(results)


def tell_method(result: Result) -> None:
    (name, reason), method = result.contents, result.pipeline.variants[0].description
    if name == "map":
        _log.info("Took it as a computed map: %s. Its values stay in their range.", reason)
    elif name != "image" and not stays_unchanged(result.contents):
        _log.info("Took the series as %s: %s.%s", name, reason, f" Method: {method}." if method else "")


def _tell_verdicts(results: list[Result]) -> None:
    for result in results:
        is_denoised_already = result.source.record is not None and not result.noise.typical_sigma
        if stays_unchanged(result.contents) or is_denoised_already:
            continue
        verdict = assess(result)
        _log.log(logging.INFO if verdict.name == GOOD else logging.WARNING, "%s", verdict)


def denoise_parts(parts: list[Image], outputs: Outputs, options: dict[str, Any]) -> list[Result]:
    options = dict(options)
    axes = options.pop("axes", None)
    parts = [as_image(part, axes, None) for part in parts]
    given = _given_contents(options)
    found = [known_contents(part, given) for part in parts]
    if found[0] and all(map(stays_unchanged, found)):
        _log.warning("%s%s", unchanged_because(found[0]), " No maps or report are written." * bool(outputs.extras))
        copy_parts(parts, outputs)
        return []
    results = [denoise(part, **options) for part in parts]
    for result in results:
        tell_method(result)
    outputs.write(parts, results)
    return results


def copy_parts(parts: list[Image], outputs: Outputs) -> None:
    """Write the values as they are and, if the format stays the same, in the type that they had."""
    source, dtype = parts[0].source, outputs.dtype
    if dtype is None and source and not source.is_dicom:
        formats = {type(format_of(path)) for path in (source.path, outputs.image)}
        dtype = source.dtype if len(formats) == 1 and source.dtype.kind in "iu" else None
    save(parts, outputs.image, dtype=dtype, overwrite=outputs.overwrite)


def reason_to_leave_parts(parts: list[Image], options: dict[str, Any]) -> str | None:
    """Say why a run over many scans does not denoise this one."""
    given = _given_contents(options)
    reasons = [reason_to_leave(known_contents(part), given) for part in parts]
    return reasons[0] if all(reasons) else None


def _given_contents(options: dict[str, Any]) -> ContentsName | None:
    pipeline = Options(pipeline=options.get("pipeline"), registry=options.get("registry")).loaded_pipeline()
    return options.get("contents") or pipeline.contents


def _denoise_every_series(source: Path, outputs: Outputs, options: dict[str, Any]) -> None:
    faults = {}
    with (
        each_series(source, outputs.image, overwrite=outputs.overwrite) as found,
        written_folder(outputs.image) as folder,
    ):
        for label, read in found:
            _log.info("Series %s...", label)
            try:
                _denoise_or_copy(read(), Outputs(folder / label, dtype=outputs.dtype), options)
            except InputError as error:
                _log.warning("Series %s failed: %s", label, error)
                faults[label] = f"series {label}: {error}"
                _carry_over(outputs.image / label, folder)
        if len(faults) == len(found):
            raise InputError("\n".join(dict.fromkeys(faults.values())))
    _log.info("Wrote %s.", outputs.image)
    if faults:
        written = f"{len(faults)} of {len(found)} series failed, and the others are in {outputs.image}"
        raise InputError("\n".join([written, *faults.values()]))


def _denoise_or_copy(parts: list[Image], outputs: Outputs, options: dict[str, Any]) -> None:
    if reason := reason_to_leave_parts(parts, options):
        _log.info("Copied unchanged, as it is %s.", reason)
        copy_parts(parts, outputs)
    else:
        _tell_verdicts(denoise_parts(parts, outputs, options))


def _carry_over(earlier: Path, folder: Path) -> None:
    """Keep the earlier result of a series that fails now, since `folder` will replace the one that holds it."""
    if earlier.is_dir():
        shutil.copytree(earlier, folder / earlier.name, dirs_exist_ok=True)
    if record_path(earlier).is_file():
        shutil.copy2(record_path(earlier), folder)
