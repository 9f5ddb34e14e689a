"""Load and save an image with its companion files, in the format that its name gives."""

import contextlib
import dataclasses
import hashlib
import importlib
import logging
import os
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np
from numpy.typing import DTypeLike

from lrframe.errors import InputError, located
from lrframe.image import Image
from lrframe.io.atomic import check_writable, written_together
from lrframe.io.sidecars import SIDECAR_SUFFIXES, modality_of, read_sidecars, without_identifiers
from lrframe.io.storage import storage_type

_log = logging.getLogger(__name__)
RECORD_SUFFIX = ".lrframe.toml"
_MODULES = {".nii.gz": "nifti", ".nii": "nifti", ".png": "png", ".tif": "tiff", ".tiff": "tiff", ".npy": "npy"}


class Format(Protocol):
    """What each format's module provides."""

    def read(self, path: Path) -> Image: ...

    def choose_type(self, image: Image, wanted: np.dtype | None) -> np.dtype:
        """Return the type to store, or refuse an image that the format cannot hold."""

    def write(self, image: Image, dtype: np.dtype, file: BinaryIO, suffix: str) -> None: ...


def load(path: str | os.PathLike[str]) -> Image:
    """Read a NIfTI, PNG, TIFF or .npy file. Values come in physical units, never reoriented."""
    path = Path(path)
    with located(path):
        if not path.is_file():
            raise InputError("is a folder, not an image file" if path.is_dir() else "no such file")
        stem, suffix = _split_name(path)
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
    image.source.sidecars.update(read_sidecars(path.parent, stem))
    return dataclasses.replace(image, modality=modality_of(image.source.sidecars), record=_read_record(path))


def _read_record(path: Path) -> str | None:
    """Return the record beside a file, unless the file has been replaced since."""
    with contextlib.suppress(OSError):
        text = _record_path(path).read_text(encoding="utf-8-sig", errors="replace")
        if text.endswith(seal := _seal(path)):
            return text.removesuffix(seal)
    return None


def _seal(path: Path | str) -> str:
    with Path(path).open("rb") as file:
        return f"\n# This describes the file with SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()}\n"


def save(
    image: Image, path: str | os.PathLike[str], *, dtype: DTypeLike | None = None, overwrite: bool = False
) -> None:
    """Write an image with its sidecars and its record. All of them appear, or none.

    Values are stored as float32 unless `dtype` says otherwise; a PNG keeps the bit depth of its source.
    Integers are rounded, and values that do not fit are clipped and counted in a warning.
    """
    path = Path(path)
    stored, companions = _plan(image, path, dtype, overwrite, with_record=image.record is not None)
    (stem, suffix), replaces = _split_name(path), path.exists()
    with written_together() as create:
        file = create(path)
        with located(path):
            _format(suffix).write(image, stored, file, suffix)
        file.flush()
        for companion, content in companions.items():
            create(companion).write(content + (_seal(file.name).encode() if companion == _record_path(path) else b""))
    for extension in set(SIDECAR_SUFFIXES) - set(image.source.sidecars if image.source else ()):
        if replaces and (stale := path.with_name(stem + extension)).exists():
            _log.warning("%s was there before, and does not come from this image.", stale)
    if image.record is None:
        # A record left by the file that was replaced would describe the wrong image.
        _record_path(path).unlink(missing_ok=True)


def check_output(
    image: Image, path: str | os.PathLike[str], *, dtype: DTypeLike | None = None, overwrite: bool = False
) -> None:
    """Raise now whatever saving the denoised `image` would raise after the work."""
    _plan(image, Path(path), dtype, overwrite, with_record=True)


def _plan(
    image: Image, path: Path, dtype: DTypeLike | None, overwrite: bool, *, with_record: bool
) -> tuple[np.dtype, dict[Path, bytes]]:
    """Return the type to store and the companion files to write, having checked that all can be written."""
    if not isinstance(image, Image):
        raise InputError(f"save takes an Image, such as result.image or Image(array), not {type(image).__name__}")
    with located(path):
        if path.is_dir():
            raise InputError("is a folder; name a file")
        stem, suffix = _split_name(path)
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
        companions[_record_path(path)] = (image.record or "").encode()
    for companion in companions:
        check_writable(companion, overwrite)
    return stored, companions


def _record_path(path: Path) -> Path:
    return path.with_name(path.name + RECORD_SUFFIX)


def _split_name(path: Path) -> tuple[str, str]:
    for suffix in _MODULES:
        if path.name.lower().endswith(suffix):
            return path.name[: -len(suffix)], suffix
    raise InputError(f"unknown file type; the name should end in one of {', '.join(_MODULES)}")


def _format(suffix: str) -> Format:
    # Each format's library loads only when it is needed.
    return importlib.import_module(f"lrframe.io.{_MODULES[suffix]}")
