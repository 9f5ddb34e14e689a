"""Read and write an image through its format plugin, with the companion files beside it."""

import contextlib
import dataclasses
import functools
import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from lrframe.errors import InputError, LrframeError, located
from lrframe.image import Image, Source
from lrframe.io.atomic import check_writable, written_together
from lrframe.io.contents import asl_context_for
from lrframe.io.finding import files_of
from lrframe.io.formats import format_of, known_suffix, suffixes_in_words
from lrframe.io.guard import check_not_input, is_protected, protect
from lrframe.io.identifiers import without_identifiers
from lrframe.io.names import files_with_stem, record_path, split_name
from lrframe.io.sidecars import SIDECAR_SUFFIXES, facts_of, modality_of, read_sidecars, spellings, units_of
from lrframe.io.storage import exact_type, storage_type, to_physical
from lrframe.plugin.format import Format, Output

_log = logging.getLogger(__name__)


class Plan(NamedTuple):
    dtype: np.dtype
    companions: dict[Path, bytes]
    stale: list[Path]
    """Sidecars under the output's name that come from another image."""


def read(path: Path) -> Image:
    with located(path):
        (stem, suffix), plugin = split_name(path), _format(path)
        with _as_damage(suffix):
            files = plugin.files_to_read(path)
            protect([*files, *map(record_path, files)])
            if missing := next((file for file in files if not file.is_file()), None):
                raise InputError(f"its other file, {missing.name}, is missing")
            image = read_with(plugin, path)
    assert image.source is not None
    sidecars = read_sidecars(path.parent, stem, in_header=image.source.sidecars)
    return dataclasses.replace(
        image,
        source=dataclasses.replace(image.source, sidecars=sidecars),
        modality=modality_of(sidecars) or image.modality,
        units=units_of(sidecars) or image.units,
        record=_read_record(files),
    )


def read_with(plugin: Format, path: Path) -> Image:
    """Return what a plugin reads, as floats and with a source."""
    if not isinstance(image := plugin.read(path), Image):
        raise plugin.fault(f"returned {type(image).__name__}, not an Image")
    source = image.source or Source(path, image.data.dtype, has_geometry=plugin.has_affine)
    return dataclasses.replace(image, data=to_physical(image.data), source=source)


@contextlib.contextmanager
def _as_damage(suffix: str) -> Iterator[None]:
    try:
        with _naming_missing_packages(suffix):
            yield
    except LrframeError, MemoryError, ImportError:
        raise
    except PermissionError as error:
        raise InputError(f"cannot be read: {error.strerror}") from error
    except Exception as error:
        # Each decoder has its own family of exceptions for a damaged file.
        raise InputError(f"is damaged, truncated or not a {suffix} file ({error})") from error


@contextlib.contextmanager
def _naming_missing_packages(suffix: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"this {suffix} file needs a package that is missing; pip install {error.name}") from error


def _read_record(files: list[Path]) -> str | None:
    """Return the record beside any of an image's files, unless its values have been replaced since."""
    for path in files:
        with contextlib.suppress(OSError):
            text = record_path(path).read_text(encoding="utf-8-sig", errors="replace")
            if text.endswith(seal := _seal(files[-1])):
                return text.removesuffix(seal)
    return None


def _seal(path: Path | str) -> str:
    with Path(path).open("rb") as file:
        return f"\n# This describes the file with SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()}\n"


def write(image: Image, path: Path, dtype: DTypeLike | None, overwrite: bool) -> None:
    stored, companions, stale = plan(image, path, dtype, overwrite, with_record=image.record is not None)
    plugin = _format(path)
    paths = plugin.files_to_write(path)
    # A record left by the file that is replaced would describe the wrong image.
    with written_together(removing=[*stale, *map(record_path, paths)]) as create:
        files = [create(one) for one in paths]
        with located(path):
            _write_with(plugin, image, Output(paths, files, split_name(path)[1], stored))
        files[-1].flush()
        for companion, content in companions.items():
            seal = _seal(files[-1].name) if companion == record_path(path) else ""
            create(companion).write(content + seal.encode())
    for sidecar in stale:
        _log.warning("Removed %s, which came from another image.", sidecar)
    for note in image.source.notes if image.source else ():
        _log.warning("%s", note)


def _write_with(plugin: Format, image: Image, output: Output) -> None:
    try:
        plugin.write(image, output)
    except OSError:
        # A full disk is no fault of the plugin's.
        raise
    except Exception:
        with plugin.blamed():
            raise
    if any(file.closed for file in output.files):
        raise plugin.fault("closed a file that it was given; leave that to lrframe")


def plan(image: Image, path: Path, dtype: DTypeLike | None, overwrite: bool, *, with_record: bool) -> Plan:
    """Return what saving will do, having checked that it can and may."""
    with located(path):
        if path.is_dir():
            raise InputError("is a folder; name a file")
        plugin = _format(path)
        stored = _stored_type(plugin, image, split_name(path)[1], dtype)
    for file in (files := plugin.files_to_write(path)):
        check_writable(file, overwrite)
        check_not_input(record_path(file))
    for other in _namesakes(path.parent, split_name(path)[0], files) if files[-1].exists() else ():
        # A .mhd and a .nhdr both keep their values in a .raw.
        if files_of(other)[0] == other and _is_file_of(files[-1], other):
            raise InputError(f"{files[-1]}: holds the values of {other.name}; choose another name")
    companions, stale = _plan_sidecars(plugin, image, path, files)
    if stale and not overwrite:
        raise InputError(
            f"{stale[0]}: already exists, and would be taken for a sidecar of {path.name}; "
            "choose another name, or pass --overwrite (overwrite=True) to remove it"
        )
    companions |= asl_context_for(image, path)
    if with_record:
        companions[record_path(path)] = (image.record or "").encode()
    for companion in (*companions, *stale):
        check_writable(companion, overwrite)
    return Plan(stored, companions, stale)


def _stored_type(plugin: Format, image: Image, suffix: str, dtype: DTypeLike | None) -> np.dtype:
    if not plugin.can_write:
        raise InputError(f"{suffix} files are read but not written; use one of {suffixes_in_words(to_write=True)}")
    if plugin.has_affine and image.source and image.source.misfit:
        raise InputError(
            f"this format's one affine cannot hold this series, because {image.source.misfit}. "
            "Name a folder instead, to write DICOM"
        )
    with plugin.blamed(), _naming_missing_packages(suffix):
        return exact_type(image, plugin.choose_type(image, storage_type(image, dtype)))


def _plan_sidecars(plugin: Format, image: Image, path: Path, files: list[Path]) -> tuple[dict[Path, bytes], list[Path]]:
    """Return the sidecars to write and those to remove. Images whose names differ only in their ending share them."""
    stem, sidecars = split_name(path)[0], image.source.sidecars if image.source else {}
    others, in_header = functools.partial(_namesakes, path.parent, stem, files), plugin.sidecars_in_header(image)
    written: dict[Path, bytes] = {}
    stale: list[Path] = []
    for extension in SIDECAR_SUFFIXES:
        found = spellings(path.parent, stem, extension)
        if extension in in_header:
            # The header's gradients count alone, but a .json beside it would add its entries.
            stale += [one for one in found if extension == ".json" and _says_more(one, sidecars)]
            continue
        if (original := sidecars.get(extension)) is None:
            stale += found
            continue
        content = without_identifiers(original) if extension == ".json" else original
        # Converting scan.nii to scan.npy finds the sidecars already in place.
        present = found[0].read_bytes() if found else None
        if not (present == content or (present == original and others())):
            written[path.with_name(stem + extension)] = content
    replaces = any(map(Path.exists, (*written, *stale)))
    for other in others() if replaces or (written and is_protected(path.parent)) else ():
        # Converting scan.mif to scan.nii puts beside both what the first has in its header.
        if not replaces and image.source and _is_file_of(other, image.source.path):
            continue
        if (replaces and not path.exists()) or is_protected(other):
            raise InputError(f"{path}: would share its sidecars with {other.name}; choose another name")
    return written, stale


def _says_more(json_file: Path, sidecars: dict[str, bytes]) -> bool:
    try:
        return not facts_of({".json": json_file.read_bytes()}).keys() <= facts_of(sidecars).keys()
    except ValueError:
        return True


def _is_file_of(file: Path, source: Path) -> bool:
    return any(one.exists() and one.samefile(file) for one in files_of(source))


def _namesakes(folder: Path, stem: str, own: list[Path]) -> list[Path]:
    """Return the other images whose sidecars would have this stem."""
    paths = [
        path for path in files_with_stem(folder, stem) if not any(one.exists() and one.samefile(path) for one in own)
    ]
    return [path for path in paths if known_suffix(path) == path.name[len(stem) :].lower()]


def _format(path: Path) -> Format:
    split_name(path)
    plugin = format_of(path)
    assert plugin is not None
    return plugin
