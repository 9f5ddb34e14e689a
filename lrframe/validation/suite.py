"""A suite file: images, noise, pipelines, metrics and floors."""

import dataclasses
import importlib.resources
import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lrframe._core.settings import Settings, parameter
from lrframe.errors import InputError, located, suggest
from lrframe.pipeline.files import as_table, check_outline, check_tables, read_document
from lrframe.plugin.registry import Registry, installed
from lrframe.validation.added_noise import AddedNoise
from lrframe.validation.candidates import Candidate, Methods, candidates_of
from lrframe.validation.globs import expand
from lrframe.validation.images import FILE_KEYS, ImageSettings
from lrframe.validation.measures import (
    DEFAULT_MEASURES,
    LESIONS,
    Measure,
    check_suits_repeats,
    checked_floors,
    find_measure,
)


class Options(Settings):
    """What applies to the whole suite. These keys go before the first table."""

    seeds: int = parameter(
        1, "How many times to draw each noise, with seeds that count up from its own.", ge=1, le=1000
    )
    baseline: str | None = parameter(None, "The label of the pipeline with which the summary compares the others.")
    metrics: list[Any] | None = parameter(
        None,
        "Metrics by name or as tables, and `lesions` and `seconds`. Any with a floor is added. "
        f"Default: {', '.join(DEFAULT_MEASURES)}, but with several seeds no lesions.",
    )
    keep_images: bool = parameter(False, "Also write every noisy and denoised image.")


@dataclass(frozen=True)
class Suite:
    """Every candidate runs on every real scan, and on every clean image under every noise and seed."""

    name: str
    images: list[ImageSettings]
    """One for each file. Their labels differ."""
    sets: dict[str, str]
    """The label of each image's [[image]] table, by its own. The files of a glob share one."""
    noises: list[AddedNoise]
    candidates: list[Candidate]
    measures: list[Measure]
    options: Options
    registry: Registry

    def measures_of(self, image: ImageSettings) -> list[Measure]:
        return [measure for measure in self.measures if image.repeats is None or measure.suits_repeats]


def load_suite(name_or_path: str | os.PathLike[str], *, registry: Registry | None = None) -> Suite:
    """Read a shipped suite by name, or a suite file, and check all that it names."""
    path, known = locate(name_or_path), registry or installed()
    with located(path):
        document = read_document(path)
        optional = ("noise", "description", "floors", *Options.model_fields)
        check_outline(document, required=("image", "pipeline"), optional=optional)
        options = Options(**{key: document[key] for key in Options.model_fields if key in document})
        tables = each_table(document, "image", lambda table: _image_table(table, known))
        only_repeats = all(table.repeats is not None for table in tables)
        noises = _noises(document, tables, options.seeds)
        floors = checked_floors(document.get("floors", {}), known, only_repeats=only_repeats)

        def candidates_in(table: dict[str, Any]) -> list[Candidate]:
            methods = Methods(**table)
            own = checked_floors(methods.floors, known, only_repeats=only_repeats)
            return candidates_of(methods, floors | own, path.parent, known)

        found = list(itertools.chain(*each_table(document, "pipeline", candidates_in)))
        labels = _distinct(candidate.label for candidate in found)
        candidates = [dataclasses.replace(one, label=label) for one, label in zip(found, labels, strict=True)]
        if options.baseline not in (None, *labels):
            raise InputError(
                f"baseline = {options.baseline!r} is not a pipeline here; {suggest(options.baseline, labels)}"
            )
        floored = [name for table in tables for name in table.floors]
        floored += [name for candidate in candidates for name in candidate.floors]
        measures = _measures(options, floored, known, only_repeats)
        images, sets = _images(tables, path.parent)
    return Suite(path.stem, images, sets, noises, candidates, measures, options, known)


def locate(name_or_path: str | os.PathLike[str]) -> Path:
    path = Path(name_or_path)
    if path.is_file() or str(name_or_path) != path.stem:
        return path
    files = [Path(str(file)) for file in importlib.resources.files("lrframe_datasets").iterdir()]
    shipped = {file.stem: file for file in files if file.suffix == ".toml"}
    if path.name not in shipped:
        raise InputError(f"unknown suite '{path.name}'; {suggest(path.name, shipped)}")
    return shipped[path.name]


def each_table[Built](document: Mapping[str, Any], key: str, build: Callable[[dict[str, Any]], Built]) -> list[Built]:
    built = []
    for number, table in enumerate(document[key], start=1):
        with located(f"{key} {number}"):
            built.append(build(as_table(table)))
    return built


def _image_table(table: dict[str, Any], registry: Registry) -> ImageSettings:
    image = ImageSettings(**table)
    checked_floors(image.floors, registry, only_repeats=image.repeats is not None)
    return image


def _images(tables: list[ImageSettings], folder: Path) -> tuple[list[ImageSettings], dict[str, str]]:
    """Return an image for each file, checked, and the label of each one's table."""
    images, sets = [], []
    set_labels = _distinct(table.label for table in tables)
    for number, (table, set_label) in enumerate(zip(tables, set_labels, strict=True), start=1):
        with located(f"image {number}"):
            patterns = {key: name for key in FILE_KEYS if (name := getattr(table, key)) is not None}
            for label, files in expand(patterns, folder):
                image = table.replace(**files, name=label or set_label)
                # Reading twice is cheap beside finding a bad file after an hour's work, and holds one image at a time.
                subject = image.subject()
                if image.tasks is not None:
                    with located(f"{image.label}: tasks"):
                        image.tasks.check(subject.image, subject.scored)
                images.append(image)
                sets.append(set_label)
    labels = _distinct(image.label for image in images)
    named = [image.replace(name=label) for image, label in zip(images, labels, strict=True)]
    return named, dict(zip(labels, sets, strict=True))


def _noises(document: Mapping[str, Any], images: list[ImageSettings], seeds: int) -> list[AddedNoise]:
    if all(image.is_real for image in images):
        if "noise" in document or seeds > 1:
            unused = "[[noise]]" if "noise" in document else "seeds"
            raise InputError(f"no image takes the {unused}: repeats and noisy scans have their own noise")
        return []
    check_tables(document, "noise")
    return each_table(document, "noise", lambda table: AddedNoise(**table))


def _measures(options: Options, floored: list[str], registry: Registry, only_repeats: bool) -> list[Measure]:
    # Lesions need a second run of every pipeline, which would double the time of a large study.
    default = [name for name in DEFAULT_MEASURES if name != LESIONS or options.seeds == 1 or name in floored]
    measures: dict[str, Measure] = {}
    with located("metrics"):
        if options.metrics == []:
            raise InputError("the list is empty; name at least one")
        for entry in options.metrics or default:
            measure = find_measure(entry, registry)
            if measures.setdefault(measure.name, measure) is not measure:
                raise InputError(f"'{measure.name}' is listed twice")
            if only_repeats and options.metrics:
                check_suits_repeats(measure)
    return [
        *measures.values(),
        *(find_measure(name, registry) for name in dict.fromkeys(floored) if name not in measures),
    ]


def _distinct(labels: Iterable[str]) -> list[str]:
    """Number any label that comes again, so that results are never pooled by accident."""
    taken: dict[str, None] = {}
    for label in labels:
        numbered = itertools.chain([label], (f"{label} ({number})" for number in itertools.count(2)))
        taken[next(one for one in numbered if one not in taken)] = None
    return list(taken)
