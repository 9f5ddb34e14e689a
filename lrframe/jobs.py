"""The main job, from files to files."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from lrframe.denoising import denoise
from lrframe.errors import InputError, located
from lrframe.image import Image
from lrframe.inputs import as_image
from lrframe.io import load, load_parts, save
from lrframe.io.atomic import written_folder
from lrframe.io.files import PathLike, each_series, on_grid_of
from lrframe.limits import memory_budget
from lrframe.outputs import Outputs
from lrframe.phase_output import PhaseOutput
from lrframe.result import Result
from lrframe.verdict import GOOD, assess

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
    """
    source = Path(source)
    extras = {"noise_map": noise_map, "rank_map": rank_map, "residual": residual, "report": report}
    paths: dict[str, Any] = {role: Path(path) for role, path in extras.items() if path}
    outputs = Outputs(Path(target), dtype=dtype, overwrite=overwrite, **paths)
    with memory_budget(memory):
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


def paths_among(options: dict[str, Any]) -> list[Path]:
    """Return the files that a run reads beside the scan."""
    return [Path(value) for key, value in options.items() if key != "pipeline" and isinstance(value, str | os.PathLike)]


def tell_outcome(outputs: Outputs, results: list[Result]) -> None:
    found = "; ".join(str(result.noise) for result in results)
    phase = f" and {outputs.phase.path}" if outputs.phase and results else ""
    _log.info("Wrote %s%s%s.", outputs.image, phase, f" ({found})" if found else "")
    _tell_verdicts(results)


def tell_method(result: Result) -> None:
    (name, reason), method = result.contents, result.pipeline.variants[0].description
    if name != "image":
        _log.info("Took the series as %s: %s.%s", name, reason, f" Method: {method}." if method else "")


def _tell_verdicts(results: list[Result]) -> None:
    for verdict in map(assess, results):
        _log.log(logging.INFO if verdict.name == GOOD else logging.WARNING, "%s", verdict)


def load_scan(source: Path, series: str | int | None, like: PathLike | None) -> list[Image]:
    """With `like`, it is that folder from which `series` picks."""
    return [on_grid_of(load(source), load(like, series=series))] if like else load_parts(source, series=series)


def denoise_parts(parts: list[Image], outputs: Outputs, options: dict[str, Any]) -> list[Result]:
    options = dict(options)
    axes = options.pop("axes", None)
    if parts[0].source and parts[0].source.is_phase:
        _log.warning("This is a phase series, and is copied unchanged. To use it, give it with --phase.")
        save(parts, outputs.image, dtype=outputs.dtype, overwrite=outputs.overwrite)
        return []
    parts = [as_image(part, axes, None) for part in parts]
    results = [denoise(part, **options) for part in parts]
    for result in results:
        tell_method(result)
    outputs.write(parts, results)
    return results


def _denoise_every_series(source: Path, outputs: Outputs, options: dict[str, Any]) -> None:
    found = each_series(source, outputs.image, overwrite=outputs.overwrite)
    with written_folder(outputs.image) as folder:
        for label, read in found:
            with located(f"series {label}"):
                _log.info("Series %s...", label)
                _tell_verdicts(denoise_parts(read(), Outputs(folder / label, dtype=outputs.dtype), options))
    _log.info("Wrote %s.", outputs.image)
