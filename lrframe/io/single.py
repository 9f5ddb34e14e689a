"""Read and write the formats that hold an image in one file, with the companion files beside it."""

import contextlib
import dataclasses
import hashlib
import importlib
import logging
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np
from numpy.typing import DTypeLike

from lrframe.errors import InputError, located
from lrframe.image import Image
from lrframe.io.atomic import check_writable, written_together
from lrframe.io.names import MODULES, record_path, split_name
from lrframe.io.sidecars import SIDECAR_SUFFIXES, modality_of, read_sidecars, units_of, without_identifiers
from lrframe.io.storage import storage_type

_log = logging.getLogger(__name__)


class Format(Protocol):
    """What each format's module provides."""

    def read(self, path: Path) -> Image: ...

    def choose_type(self, image: Image, wanted: np.dtype | None) -> np.dtype:
        """Return the type to store, or refuse an image that the format cannot hold."""

    def write(self, image: Image, dtype: np.dtype, file: BinaryIO, suffix: str) -> None: ...


def read(path: Path) -> Image:
    with located(path):
        stem, suffix = split_name(path)
        try:
            image = _format(suffix).read(path)
        except (InputError, MemoryError, ImportError):
            raise
        except PermissionError as error:
            raise InputError(f"cannot be read: {error.strerror}") from error
        except Exception as error:
            # Each decoder has its own family of exceptions for a damaged file.
            raise InputError(f"is damaged, truncated or not a {suffix} file ({error})") from error
    assert image.source is not None
    sidecars = image.source.sidecars
    sidecars.update(read_sidecars(path.parent, stem))
    return dataclasses.replace(
        image, modality=modality_of(sidecars), units=units_of(sidecars), record=_read_record(path)
    )


def _read_record(path: Path) -> str | None:
    """Return the record beside a file, unless the file has been replaced since."""
    with contextlib.suppress(OSError):
        text = record_path(path).read_text(encoding="utf-8-sig", errors="replace")
        if text.endswith(seal := _seal(path)):
            return text.removesuffix(seal)
    return None


def _seal(path: Path | str) -> str:
    with Path(path).open("rb") as file:
        return f"\n# This describes the file with SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()}\n"


def write(image: Image, path: Path, dtype: DTypeLike | None, overwrite: bool) -> None:
    stored, companions = plan(image, path, dtype, overwrite, with_record=image.record is not None)
    (stem, suffix), replaces = split_name(path), path.exists()
    with written_together() as create:
        file = create(path)
        with located(path):
            _format(suffix).write(image, stored, file, suffix)
        file.flush()
        for companion, content in companions.items():
            create(companion).write(content + (_seal(file.name).encode() if companion == record_path(path) else b""))
    for extension in set(SIDECAR_SUFFIXES) - set(image.source.sidecars if image.source else ()):
        if replaces and (stale := path.with_name(stem + extension)).exists():
            _log.warning("%s was there before, and does not come from this image.", stale)
    for note in image.source.notes if image.source else ():
        _log.warning("%s", note)
    if image.record is None:
        # A record left by the file that was replaced would describe the wrong image.
        record_path(path).unlink(missing_ok=True)


def plan(
    image: Image, path: Path, dtype: DTypeLike | None, overwrite: bool, *, with_record: bool
) -> tuple[np.dtype, dict[Path, bytes]]:
    """Return the type to store and the companion files to write, having checked that all can be written."""
    with located(path):
        if path.is_dir():
            raise InputError("is a folder; name a file")
        stem, suffix = split_name(path)
        stored = _format(suffix).choose_type(image, storage_type(image, dtype))
    check_writable(path, overwrite)
    companions = {}
    sidecars = image.source.sidecars if image.source else {}
    for extension in SIDECAR_SUFFIXES:
        if extension in sidecars:
            target = path.with_name(stem + extension)
            content = without_identifiers(sidecars[extension]) if extension == ".json" else sidecars[extension]
            # Converting scan.nii to scan.npy finds the sidecars already in place.
            if not (target.is_file() and target.read_bytes() in (content, sidecars[extension])):
                companions[target] = content
    if with_record:
        companions[record_path(path)] = (image.record or "").encode()
    for companion in companions:
        check_writable(companion, overwrite)
    return stored, companions


def _format(suffix: str) -> Format:
    # Each format's library loads only when it is needed.
    return importlib.import_module(f"lrframe.io.{MODULES[suffix]}")
