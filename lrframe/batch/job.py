"""A whole job: inputs, pipeline and outputs."""

import os
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import InstanceOf, field_validator

from lrframe._core.settings import Settings, parameter
from lrframe.errors import InputError, located
from lrframe.io.guard import check_not_input, protecting
from lrframe.pipeline import Pipeline
from lrframe.pipeline.files import FORMAT_VERSION, as_table, check_outline, locate, read_document
from lrframe.pipeline.overrides import picks_a_stage
from lrframe.plugin.registry import PIPELINE, installed

EXTRAS = ("noise_map", "rank_map", "residual")
COMPANIONS = ("mask", "guide", "labels")
_PIPELINE_KEYS = ("version", "variant", "stage", "noise")


class Job(Settings):
    """What to do to a tree of scans. In a file, paths are relative to the file.

    Examples
    --------
    >>> job = lrframe.Job(input="scans", output="denoised", pipeline="fast")
    >>> job.replace(strength=0.5).strength
    0.5
    """

    input: str = parameter("", "The folder of scans.")
    output: str = parameter("", "The folder to write.")
    pipeline: str | InstanceOf[Pipeline] = parameter("default", "A name or a file. Or put its tables in the job.")
    set: dict[str, Any] = parameter({}, "Pipeline keys to change, as with --set.")
    strength: float | None = parameter(None, "Write input + strength * (denoised - input). Default: 1.", ge=0, le=1)
    sigma_factor: float | None = parameter(None, "Multiplies each scan's noise level. Default: 1.")
    modality: str | None = parameter(None, "Of every scan: MR, CT, PT and so on. Default: from its files.")
    contents: str | None = parameter(None, "Of every scan: image, map, fmri and so on. Default: from its files.")
    include: list[str] = parameter([], "Take only the scans whose relative path fits one of these patterns.")
    exclude: list[str] = parameter([], "Leave out the scans whose relative path fits one of these.")
    mask: str | None = parameter(None, "The path of each scan's mask, such as masks/{folder}/{name}.nii.gz.")
    guide: str | None = parameter(None, "The path of each scan's guide, in the same way.")
    labels: str | None = parameter(None, "The path of each scan's label image, in the same way.")
    dicom: Literal["dicom", "nifti"] = parameter("dicom", "The format in which DICOM series are written.")
    dtype: str | None = parameter(None, "Type to store in NIfTI files. Default: float32.")
    phase_units: str | None = parameter(None, "Of BIDS phase images. Default: from the sidecar and the range.")
    noise_volumes: int | None = parameter(None, "How many volumes at the end of each series hold only noise.", ge=0)
    echoes_together: bool = parameter(True, "Denoise the echoes of a BIDS scan together.")
    device: Literal["cpu", "cuda"] = parameter("cpu", "Where the stages run.")
    noise_map: bool = parameter(False, "Also write each scan's noise level.")
    rank_map: bool = parameter(False, "Also write the rank kept.")
    residual: bool = parameter(False, "Also write the input minus the output.")
    report: bool = parameter(False, "Also write a page for each scan.")

    @field_validator("input", "output", "pipeline", *COMPANIONS, mode="before")
    @classmethod
    def _paths_as_text(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        path = Path(path)
        with located(path):
            document = read_document(path)
            check_outline(document, required=(), optional=(*cls.model_fields, *_PIPELINE_KEYS), newest=FORMAT_VERSION)
            with located("set"):
                changes = _flattened(as_table(document.get("set", {})))
            if "stage" in document or "variant" in document:
                if "pipeline" in document:
                    raise InputError("give either 'pipeline' or [[stage]] or [[variant]] tables")
                tables: dict[str, Any] = {key: document.pop(key) for key in _PIPELINE_KEYS if key in document}
                document["pipeline"] = Pipeline.from_document(tables)
            document.pop("version", None)
            changes |= _flattened(as_table(document.pop("noise", {})), "noise.")
            job = cls().replace(**document | {"set": changes})
        places = {
            key: str(path.parent / Path(value.replace("\\", "/")).expanduser())
            for key in ("input", "output", *COMPANIONS)
            if (value := getattr(job, key))
        }
        if isinstance(job.pipeline, str) and job.pipeline not in installed().names(PIPELINE):
            beside = path.parent / job.pipeline.replace("\\", "/")
            places["pipeline"] = str(beside if beside.exists() else locate(job.pipeline, installed()))
        return job.replace(**places)

    @property
    def given_contents(self) -> str | None:
        return self.contents or (self.pipeline.contents if isinstance(self.pipeline, Pipeline) else None)

    def resolved(self) -> Self:
        """Read the pipeline and make the paths absolute, so that the job means the same on any worker."""
        if not (self.input and self.output):
            raise InputError("give IN_DIR and OUT_DIR, or a job file with 'input' and 'output'")
        source, target = Path(self.input).resolve(), Path(self.output).resolve()
        if not source.is_dir():
            raise InputError(f"{self.input}: no such folder")
        with protecting([source]):
            check_not_input(Path(self.output))
        pipeline = Pipeline.load(self.pipeline)
        said = {key: value for key in ("sigma_factor", "modality") if (value := getattr(self, key)) is not None}
        strength = pipeline.strength if self.strength is None else self.strength
        pipeline = pipeline.replace(noise=pipeline.noise.replace(**said), strength=strength)
        pipeline = pipeline.replace(contents=self.contents or pipeline.contents)
        # Stages are numbered for each image, so only keys for all of them can be checked now.
        pipeline.override({key: value for key, value in self.set.items() if not picks_a_stage(key)})
        companions = {key: Path(path).expanduser().absolute() for key in COMPANIONS if (path := getattr(self, key))}
        return self.replace(input=str(source), output=str(target), pipeline=pipeline, **companions)


def _flattened(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads a dotted key as nested tables. A table with a name is a plugin, and stays one."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        is_branch = isinstance(value, dict) and "name" not in value
        flat |= _flattened(value, f"{prefix}{key}.") if is_branch else {prefix + key: value}
    return flat
