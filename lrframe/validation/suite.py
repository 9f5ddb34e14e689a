"""A suite file: images, noise, pipelines and floors."""

import importlib.resources
import itertools
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import model_validator

from lrframe.errors import InputError, located, suggest
from lrframe.pipeline import Pipeline
from lrframe.pipeline.files import as_table, check_outline, read_document
from lrframe.registry import PIPELINE, Registry, installed
from lrframe.settings import Settings, parameter

Built = TypeVar("Built")
_MAX_PHANTOM_VOXELS = 2**26


class ImageSettings(Settings):
    """A clean image."""

    path: str | None = parameter(None, "A file, relative to the suite's. ${NAME} is an environment variable.")
    phantom: Literal["head"] | None = parameter(None, "A built-in phantom, instead of a file.")
    shape: list[int] = parameter([64, 72, 56], "The phantom's size, in 2-D or 3-D.")
    foreground: float | None = parameter(None, "Score only where the clean image is over this. Default: everywhere.")
    name: str | None = parameter(None, "For the report. Default: the file's or the phantom's.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.phantom is None):
            raise ValueError("give either 'path' or 'phantom'")
        if len(self.shape) not in (2, 3) or min(self.shape) < 1 or math.prod(self.shape) > _MAX_PHANTOM_VOXELS:
            raise ValueError(
                f"shape = {self.shape}: should be 2 or 3 lengths, of {_MAX_PHANTOM_VOXELS:,} voxels at most"
            )
        return self

    @property
    def label(self) -> str:
        return self.name or (Path(self.path).name if self.path else f"{self.phantom} {'x'.join(map(str, self.shape))}")


class AddedNoise(Settings):
    """Noise to add to each image."""

    model: Literal["gaussian", "rician"] = parameter("gaussian", "The distribution.")
    percent: float | None = parameter(None, "Sigma, as a percentage of the clean image's range.", gt=0)
    sigma: float | None = parameter(None, "Sigma in the image's units, instead.", gt=0)
    blind: bool = parameter(False, "Leave the model and sigma for the pipeline to find.")
    seed: int = parameter(0, "For the noise.", ge=0)

    @model_validator(mode="after")
    def _one_level(self) -> Self:
        if (self.percent is None) == (self.sigma is None):
            raise ValueError("give either 'percent' or 'sigma'")
        return self

    @property
    def label(self) -> str:
        level = f"{self.percent:g}%" if self.percent else f"{self.sigma:g}"
        return f"{self.model} {level}{' blind' * self.blind}"


class Floors(Settings):
    """What each result must reach. Anything left out is only reported."""

    psnr: float | None = parameter(None, "Least PSNR in dB.")
    gain: float | None = parameter(None, "Least rise in PSNR over the noisy image.")
    ssim: float | None = parameter(None, "Least structural similarity.")
    bias: float | None = parameter(None, "Largest mean error, either way, in units of sigma.", ge=0)
    sharpness: float | None = parameter(None, "Least share of the gradient kept on edges.")
    lesions: float | None = parameter(None, "Least share of small lesions' contrast kept.")


class Methods(Settings):
    """A pipeline, or every pairing of some measures and solvers."""

    name: str | None = parameter(None, "A pipeline's name, or its file relative to the suite's.")
    similarities: list[Any] = parameter([], "Measures to pair, by name or as tables.")
    solvers: list[Any] = parameter([], "Solvers to pair with each.")
    floors: dict[str, Any] = parameter({}, "Floors for these pipelines, over the suite's.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [bool(self.similarities), bool(self.solvers)] != [self.name is None] * 2:
            raise ValueError("give either 'name', or both 'similarities' and 'solvers'")
        return self


@dataclass(frozen=True)
class Candidate:
    label: str
    pipeline: Pipeline
    floors: Floors


@dataclass(frozen=True)
class Suite:
    """Every candidate runs on every image under every noise."""

    name: str
    images: list[ImageSettings]
    noises: list[AddedNoise]
    candidates: list[Candidate]


def load_suite(name_or_path: str | os.PathLike[str], *, registry: Registry | None = None) -> Suite:
    """Read a shipped suite by name, or a suite file."""
    path = _locate(name_or_path)
    with located(path):
        document = read_document(path)
        check_outline(document, required=("image", "noise", "pipeline"), optional=("description", "floors"))
        with located("floors"):
            floors = Floors(**as_table(document.get("floors", {})))
        images = _each(document, "image", lambda table: _with_full_path(ImageSettings(**table), path.parent))
        noises = _each(document, "noise", lambda table: AddedNoise(**table))
        groups = _each(
            document,
            "pipeline",
            lambda table: _candidates(Methods(**table), floors, path.parent, registry or installed()),
        )
    return Suite(path.stem, images, noises, list(itertools.chain(*groups)))


def _locate(name_or_path: str | os.PathLike[str]) -> Path:
    path = Path(name_or_path)
    if path.is_file() or str(name_or_path) != path.stem:
        return path
    files = [Path(str(file)) for file in importlib.resources.files("lrframe_datasets").iterdir()]
    shipped = {file.stem: file for file in files if file.suffix == ".toml"}
    if path.name not in shipped:
        raise InputError(f"unknown suite '{path.name}'; {suggest(path.name, shipped)}")
    return shipped[path.name]


def _each(document: Mapping[str, Any], key: str, build: Callable[[dict[str, Any]], Built]) -> list[Built]:
    built = []
    for number, table in enumerate(document[key], start=1):
        with located(f"{key} {number}"):
            built.append(build(as_table(table)))
    return built


def _with_full_path(image: ImageSettings, folder: Path) -> ImageSettings:
    if image.path is None:
        return image
    path = folder / os.path.expandvars(image.path)
    if not path.is_file():
        raise InputError(f"{path}: no such file" + "; set the environment variable that it names" * ("$" in str(path)))
    return image.replace(path=str(path))


def _candidates(methods: Methods, floors: Floors, folder: Path, registry: Registry) -> list[Candidate]:
    with located("floors"):
        floors = floors.replace(**methods.floors)
    if methods.name is not None:
        is_file = methods.name not in registry.names(PIPELINE) and methods.name != Path(methods.name).stem
        pipeline = Pipeline.load(folder / methods.name if is_file else methods.name, registry=registry)
        return [Candidate(methods.name, pipeline, floors)]
    candidates = []
    for similarity, solver in itertools.product(methods.similarities, methods.solvers):
        pipeline = Pipeline.from_document({"stage": [{"similarity": similarity, "solver": solver}]}, registry=registry)
        candidates.append(Candidate(f"{_label(similarity)} + {_label(solver)}", pipeline, floors))
    return candidates


def _label(plugin: str | dict[str, Any]) -> str:
    if isinstance(plugin, str):
        return plugin
    return " ".join([plugin["name"], *(f"{key}={value}" for key, value in plugin.items() if key != "name")])
