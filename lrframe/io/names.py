"""Tell a file's format from its name or its first bytes, and find files in a tree."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from lrframe.errors import InputError
from lrframe.io.finding import files_of
from lrframe.io.formats import all_formats, format_of, known_suffix, suffixes_in_words
from lrframe.io.sidecars import SIDECAR_SUFFIXES

DICOM_SUFFIXES = (".dcm", ".ima")
FUSED = "Fused by lrframe: for viewing, not for measuring"
"""In the record and the header of a picture whose values are only grey levels."""
RECORD_SUFFIX = ".lrframe.toml"
PIPED_NAME = "lrframe-piped-image.mif"
"""What an output is called until it is passed into a pipe."""

_COMPANIONS = (*SIDECAR_SUFFIXES, RECORD_SUFFIX)
_MOST_LISTED = 2000
_PREAMBLE = 128
# With no preamble, a file starts with an early element of group 0, 2 or 8, in either byte order.
_FIRST_TAG = re.compile(rb"[\x02\x08]\x00[\x00-\x20]\x00|\x00\x08\x00[\x00-\x20]|\x00{4}\x04\x00{3}")


def split_name(path: Path) -> tuple[str, str]:
    if (suffix := known_suffix(path)) is None:
        if path.suffix.lower() == ".lrz":
            raise InputError("is a compressed file; use lrframe decompress, or lrframe compress to write one")
        raise InputError(f"unknown file type; it should end in {suffixes_in_words(to_write=False)} or .dcm")
    return path.name[: -len(suffix)], suffix


def writable_name(path: Path) -> Path:
    """Return the name for an image's result: its own, or a NIfTI's if its format is only read."""
    plugin = format_of(path)
    return path if plugin is None or plugin.can_write else path.with_name(split_name(path)[0] + ".nii.gz")


def record_path(path: Path) -> Path:
    path = Path(os.path.normpath(path.absolute())) if path.name in ("", "..") else path
    return path.with_name(path.name + RECORD_SUFFIX)


def starts_like_dicom(file: BinaryIO) -> bool:
    start = file.read(_PREAMBLE + 4)
    return start[_PREAMBLE:] == b"DICM" or bool(_FIRST_TAG.match(start))


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


def in_words(output: Path) -> str:
    return "the image to the pipe" if output.name == PIPED_NAME else str(output)


def is_dicom_source(path: Path) -> bool:
    """DICOM files have any name, so a name that says nothing leaves it to the contents."""
    if path.is_dir() or path.suffix.lower() in DICOM_SUFFIXES or is_zip(path):
        return True
    # Some scanners end their DICOM files in .img, as the values of a pair do.
    if (files := files_of(path)) and files[0].exists():
        return False
    with path.open("rb") as file:
        return starts_like_dicom(file)


def is_dicom_target(path: Path) -> bool:
    """A .dcm file, or a folder: one that exists, or a name that does not end like a file's."""
    looks_like_file = known_suffix(path) or re.fullmatch(r"\.[a-z]{2,4}[0-9]?", path.suffix.lower())
    return path.suffix.lower() in DICOM_SUFFIXES or not looks_like_file or (path.is_dir() and not known_suffix(path))


def files_with_stem(folder: Path, stem: str) -> list[Path]:
    """Return the files in a folder that have this stem and may be images.

    In a crowded folder each possible name is tried instead, so that a cohort's time grows only with its size.
    """
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in itertools.islice(entries, _MOST_LISTED)]
    except OSError:
        return []
    if len(names) == _MOST_LISTED:
        cases = (zip(suffix, suffix.upper(), strict=True) for kind in all_formats() for suffix in kind.suffixes)
        names = [stem + "".join(letters) for pairs in cases for letters in itertools.product(*pairs)]
    fitting = {name for name in names if name.startswith(stem + ".") and not name.lower().endswith(_COMPANIONS)}
    return [folder / name for name in sorted(fitting) if (folder / name).is_file()]


def files_under(folder: Path) -> Iterator[Path]:
    """Yield the ordinary files in a tree, in order. Hidden files and folders are left out.

    A broken link with an image's name, as DataLad leaves until a file is fetched, is yielded so that it is missed.
    """
    seen = set()
    for root, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        # A link may lead back into the tree.
        seen.add(os.path.realpath(root))
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and os.path.realpath(Path(root, name)) not in seen
        )
        paths = (Path(root, name) for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if path.is_file() or (known_suffix(path) and not path.exists()))


def _refuse(error: OSError) -> None:
    if Path(error.filename).name not in ("lost+found", "System Volume Information"):
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from error
