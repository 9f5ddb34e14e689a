"""All that a compressed file holds beside the values: geometry, the NIfTI header and sidecars."""

import dataclasses
import io
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from lrframe._core.arrays import Array
from lrframe._core.chunks import parts_of
from lrframe.errors import InputError
from lrframe.image import Image, Source
from lrframe.io import nifti
from lrframe.io.identifiers import without_identifiers
from lrframe.io.pictures import PictureDetails, details_of
from lrframe.io.sidecars import MAX_BYTES, SIDECAR_SUFFIXES, units_of
from lrframe.io.storage import LARGEST_EXACT, to_physical


def stored_form(image: Image) -> tuple[np.dtype, float, float]:
    """Return the type, slope and intercept with which the image's file held its values, if they still are so."""
    values, source, header = image.data, image.source, nifti.header_of(image)
    slope, intercept = (1.0, 0.0) if header is None else nifti.scaling_of(header)
    dtype = np.dtype((values.dtype if source is None else source.dtype).name)
    if source and source.is_dicom:
        # The intercept is applied already, and may have taken the values out of the file's type.
        dtype = np.dtype(np.int16 if values.min() < 0 else np.uint16 if dtype.itemsize > 1 else np.uint8)
    if dtype.kind in "iu" and values.dtype.kind != "c":
        if dtype.itemsize > 4 and max(float(values.max()), -float(values.min())) >= LARGEST_EXACT:
            raise InputError("holds integers of over 53 bits, for which no bound can be kept")
        memory_order = values.T if values.flags.f_contiguous else values
        parts = (memory_order[part] for part in parts_of(memory_order.shape))
        form = dtype, slope, intercept
        if all(np.array_equal(to_physical(as_stored(part, *form), slope, intercept), part) for part in parts):
            return form
    is_double = dtype.kind in "fc" and dtype.itemsize > (8 if dtype.kind == "c" else 4)
    return np.promote_types(values.dtype, np.float64 if is_double else np.float32), 1.0, 0.0


def as_stored(values: Array, dtype: np.dtype, slope: float, intercept: float) -> Array:
    """Convert without a check: what an integer type cannot hold comes out wrong."""
    if dtype.kind in "iu":
        values = np.rint(values if (slope, intercept) == (1, 0) else (values - np.float64(intercept)) / slope)
    with np.errstate(invalid="ignore"):
        return values.astype(dtype, copy=False)


def describe(image: Image) -> tuple[dict[str, Any], dict[str, bytes]]:
    source, header = image.source, nifti.header_of(image)
    if source and source.misfit:
        raise InputError(f"one affine cannot hold this series, because {source.misfit}")
    if details_of(image).alpha is not None:
        raise InputError("the picture has an alpha channel, which a compressed file cannot hold")
    facts = {
        "shape": image.data.shape,
        "axes": image.axes,
        "affine": np.nan_to_num(image.affine).tolist(),
        "modality": image.modality,
    }
    sections = dict(source.sidecars) if source else {}
    if ".json" in sections:
        sections[".json"] = without_identifiers(sections[".json"])
    if header is not None:
        header.copy().write_to(buffer := io.BytesIO())
        sections["nifti"] = buffer.getvalue().ljust(int(header.get_data_offset()), b"\0")
    elif source and source.is_dicom:
        facts["dicom"] = {"has_geometry": source.has_geometry, "seconds": source.seconds}
    return facts, {name: zlib.compress(content, 9) for name, content in sections.items()}


def rebuild(data: Array, facts: dict[str, Any], sections: dict[str, bytes], path: Path) -> Image:
    def inflated(name: str) -> bytes:
        return zlib.decompressobj().decompress(sections[name], MAX_BYTES)

    dtype, affine = np.dtype(facts["dtype"]), np.array(facts["affine"], float)
    source = Source(path, dtype, details=PictureDetails(data.shape))
    if "nifti" in sections:
        source = dataclasses.replace(
            nifti.source_of(nifti.read_header(io.BytesIO(inflated("nifti"))), path, data), dtype=dtype
        )
    elif "dicom" in facts:
        source = Source(path, dtype, is_dicom=True, **facts["dicom"])
    source.sidecars.update({suffix: inflated(suffix) for suffix in SIDECAR_SUFFIXES if suffix in sections})
    return Image(data, affine, facts["axes"], source, modality=facts["modality"], units=units_of(source.sidecars))
