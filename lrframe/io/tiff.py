"""TIFF pictures and stacks, with the spacing that their tags or ImageJ give."""

import logging
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from lrframe.errors import InputError
from lrframe.image import Image, Source
from lrframe.io.pictures import PictureDetails, details_of, split_alpha, stored_with_alpha
from lrframe.io.storage import check_fits, float_type, to_physical

_IMAGEJ_KEYS = ("spacing", "unit", "finterval")
_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")


class _RaiseErrors(logging.Filter):
    """tifffile logs a broken chain of pages and goes on, which would silently drop slices."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            raise ValueError(record.getMessage())
        return True


def read(path: Path) -> Image:
    strict = _RaiseErrors()
    tifffile.logger().addFilter(strict)
    try:
        with tifffile.TiffFile(path) as file:
            return _read_series(path, file)
    finally:
        tifffile.logger().removeFilter(strict)


def _read_series(path: Path, file: Any) -> Image:
    if len(file.series) != 1:
        raise InputError(f"holds {len(file.series)} separate images; save them as one stack, or one to a file")
    series, page = file.series[0], file.series[0].keyframe
    check_fits(series.shape, series.dtype)
    stored, letters, alpha = series.asarray(), series.axes, None
    if "S" in letters:
        stored, letters = np.moveaxis(stored, letters.index("S"), -1), letters.replace("S", "") + "S"
    if page.photometric == PHOTOMETRIC.PALETTE:
        raise InputError("holds palette indices, not intensities; convert it to grey or RGB first")
    options: dict[str, Any] = {"resolution": page.resolution, "resolutionunit": page.resolutionunit}
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        options["photometric"] = "miniswhite"
    if len(page.extrasamples) == 1 and page.extrasamples[0] != tifffile.EXTRASAMPLE.UNSPECIFIED:
        stored, alpha = split_alpha(stored)
        letters, options["extrasamples"] = letters[: stored.ndim], page.extrasamples
    imagej = file.imagej_metadata or {}
    if imagej:
        options["metadata"] = {key: imagej[key] for key in _IMAGEJ_KEYS if key in imagej}
    axes = _axes(letters)
    options.setdefault("metadata", {})["axes"] = letters
    across, down = (1 / value if value else 1.0 for value in page.resolution)
    # Without ImageJ's spacing nothing relates the slices' distance to the pixels', so voxels count as cubes.
    spacing = {"x": across, "y": down, "z": imagej.get("spacing", across)}
    sizes = [spacing[letter] for letter in axes if letter in spacing]
    source = Source(path, stored.dtype, details=PictureDetails(stored.shape, alpha, options))
    return Image(to_physical(stored), np.diag([*sizes, 1, 1][:4]), axes, source)


def _axes(letters: str) -> str:
    """Translate tifffile's axis letters. A stack of no stated kind is a volume."""
    depth = letters.find("Z") if "Z" in letters else max(letters.rfind("Q"), letters.rfind("I"))
    kinds = {"X": "x", "Y": "y", "S": "c", "C": "c"}
    return "".join("z" if axis == depth else kinds.get(letter, "t") for axis, letter in enumerate(letters))


choose_type = float_type


def write(image: Image, dtype: np.dtype, file: BinaryIO, suffix: str) -> None:
    stored = stored_with_alpha(image, dtype)
    options = dict(details_of(image).tiff_options)
    is_rgb = image.axes.endswith("c") and image.data.shape[-1] == 3
    options.setdefault("photometric", "rgb" if is_rgb else "minisblack")
    metadata = dict(options.pop("metadata", {}))
    if details_of(image).alpha is not None:
        options.setdefault("extrasamples", ["unassalpha"])
        metadata.pop("axes", None)
    if metadata.get("axes", "").endswith("S") or "extrasamples" in options:
        options["planarconfig"] = "contig"
    imagej = any(key in metadata for key in _IMAGEJ_KEYS) and dtype.name in _IMAGEJ_TYPES and not is_rgb
    tifffile.imwrite(file, stored, imagej=imagej, metadata=metadata, **options)
