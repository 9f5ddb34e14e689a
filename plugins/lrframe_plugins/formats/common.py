"""What several formats share."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lrframe.io import as_json, non_image_type, without_identifiers
from lrframe.plugin import Array, Image, InputError

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def details_of[Details](image: Image, kind: type[Details]) -> Details | None:
    """Return what a format kept of the file, if the image was read by that format."""
    details = image.source.details if image.source else None
    return details if isinstance(details, kind) else None


def sidecars_of(image: Image) -> dict[str, bytes]:
    return image.source.sidecars if image.source else {}


def seconds_of(image: Image) -> float:
    return image.source.seconds if image.source else 0.0


def values_file(header: Path, name: str) -> Path:
    """Return the file that a header names. One from elsewhere on the disk could end up in a result that is shared."""
    if name.split()[:1] == ["LIST"] or ("%" in name and " " in name):
        raise InputError("its values are spread over a list of files; convert it to one file first")
    path = header.parent / name
    if ".." in Path(name).parts or not path.absolute().is_relative_to(header.absolute().parent):
        raise InputError("its header names a data file outside its own folder; put the two side by side, and edit it")
    return path


def safe_keys(keys: dict[str, str]) -> dict[str, str]:
    """Leave out the keys that could identify the patient. ITK copies a DICOM series' attributes into them."""
    return json.loads(without_identifiers(as_json(keys)))


def itk_contents(keys: Mapping[str, Any], values: Array, is_vector: bool) -> Any:
    """Return what the values are, if they are no image. `is_vector` means a component for each axis of space."""
    modality, image_type = (str(keys.get(tag, "")).strip().upper() for tag in ("0008|0060", "0008|0008"))
    if modality in ("MR", "") and (named := non_image_type(image_type.split("\\")[2:])):
        return named
    # Displacements have both signs, and so has only a CT among scans.
    if (
        is_vector
        and modality != "CT"
        and values.dtype.kind == "f"
        and -np.nanmin(values) > 0.1 * abs(np.nanmax(values))
    ):
        return "vectors"
    return None


def real_type(image: Image, wanted: np.dtype | None, format_name: str) -> np.dtype | None:
    if image.data.dtype.kind == "c" or (wanted is not None and wanted.kind == "c"):
        raise InputError(f"{format_name} cannot hold complex values; use .nii.gz or .mif")
    return wanted
