"""A suite file: images, noise, pipelines and floors."""

import importlib.resources
import itertools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import model_validator

from lrframe.errors import InputError, located, suggest
from lrframe.pipeline import Pipeline
from lrframe.pipeline.files import as_table, check_outline, read_document
from lrframe.registry import PIPELINE, Registry, installed
from lrframe.settings import Settings, parameter
from lrframe.validation.cases import AddedNoise, ImageSettings

Built = TypeVar("Built")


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
    path = locate(name_or_path)
    with located(path):
        document = read_document(path)
        check_outline(document, required=("image", "noise", "pipeline"), optional=("description", "floors"))
        with located("floors"):
            floors = Floors(**as_table(document.get("floors", {})))
        images = each_table(document, "image", lambda table: _with_full_path(ImageSettings(**table), path.parent))
        noises = each_table(document, "noise", lambda table: AddedNoise(**table))
        groups = each_table(
            document,
            "pipeline",
            lambda table: _candidates(Methods(**table), floors, path.parent, registry or installed()),
        )
    return Suite(path.stem, images, noises, list(itertools.chain(*groups)))


def locate(name_or_path: str | os.PathLike[str]) -> Path:
    path = Path(name_or_path)
    if path.is_file() or str(name_or_path) != path.stem:
        return path
    files = [Path(str(file)) for file in importlib.resources.files("lrframe_datasets").iterdir()]
    shipped = {file.stem: file for file in files if file.suffix == ".toml"}
    if path.name not in shipped:
        raise InputError(f"unknown suite '{path.name}'; {suggest(path.name, shipped)}")
    return shipped[path.name]


def each_table(document: Mapping[str, Any], key: str, build: Callable[[dict[str, Any]], Built]) -> list[Built]:
    built = []
    for number, table in enumerate(document[key], start=1):
        with located(f"{key} {number}"):
            built.append(build(as_table(table)))
    return built


def _with_full_path(image: ImageSettings, folder: Path) -> ImageSettings:
    return image if image.path is None else image.replace(path=str(existing_file(image.path, folder)))


def existing_file(name: str, folder: Path) -> Path:
    path = folder / os.path.expandvars(name)
    if not path.is_file():
        raise InputError(f"{path}: no such file" + "; set the environment variable that it names" * ("$" in str(path)))
    return path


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
