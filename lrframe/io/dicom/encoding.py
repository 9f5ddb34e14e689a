"""Turn physical values back into stored integers, keeping the source's scale unless the result needs another."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels import apply_color_lut
from pydicom.valuerep import format_number_as_ds

from lrframe._core.arrays import Array, Mask
from lrframe.errors import InputError
from lrframe.io.dicom.frames import Frame, Instance
from lrframe.io.dicom.reading import PALETTE, header_of, padding_range, stored_type
from lrframe.io.dicom.tags import Tags
from lrframe.io.dicom.vendors import stored_values_are_named

# The classes whose definitions have a free slope, and allow 16 bits with or without a sign.
_RESCALABLE = (
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.EnhancedMRImageStorage,
    uid.EnhancedPETImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedPETImageStorage,
    uid.PositronEmissionTomographyImageStorage,
)
# Rounding adds a twelfth of a squared step, which shows once the noise that was removed is only a few steps.
_FEW_STEPS = 3.0
_FINEST = 16
_LARGEST_OVERSHOOT = 0.25


class Picture(NamedTuple):
    """New values for one frame."""

    frame: Frame
    values: Array
    padding: Mask | None


@dataclass(frozen=True)
class Encoding:
    """How one file stores its values."""

    dtype: np.dtype
    bits: int
    factor: float = 1.0
    """New stored steps in one of the source's."""

    @classmethod
    def of(cls, header: Dataset) -> Encoding:
        dtype = stored_type(header)
        return cls(dtype, int(Tags(header).number("BitsStored", 8 * dtype.itemsize)))

    @property
    def limits(self) -> tuple[int, int]:
        return (-(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1) if self.dtype.kind == "i" else (0, 2**self.bits - 1)

    def slope(self, source: float) -> float:
        """Return the slope as the header will hold it, in 16 characters."""
        return source if self.factor == 1 else float(format_number_as_ds(source / self.factor))

    def padding(self, header: Dataset) -> tuple[int, ...] | None:
        ends = padding_range(header)
        return ends and tuple(round(end * self.factor) for end in ends)


def choose_encodings(
    instances: list[Instance], pictures: Mapping[Instance, list[Picture]], change: float | None
) -> dict[Instance, Encoding]:
    """`change` is the root mean square of what was done to the values, or None if the scale must stay."""
    encodings = {instance: Encoding.of(header_of(instance)) for instance in instances}
    header, source = header_of(instances[0]), encodings[instances[0]]
    if Tags(header).word("PhotometricInterpretation") == PALETTE:
        return encodings
    spans = {instance: _span(instance, pictures[instance]) for instance in pictures}
    low, high = float(np.min(list(spans.values()))), float(np.max(list(spans.values())))
    if not math.isfinite(low + high):
        raise InputError("NaN and infinite values cannot be stored in DICOM")
    least, most = source.limits
    fits = least <= round(low) and round(high) <= most
    if change is None or not _is_rescalable(header):
        if max(least - low, high - most) > _LARGEST_OVERSHOOT * (most - least):
            raise InputError(
                f"the values need stored numbers from {low:.0f} to {high:.0f}, but the series holds {least} to {most}; "
                "are they in its units? Write NIfTI to keep them"
            )
        return encodings
    step = np.median([abs(picture.frame.slope) for group in pictures.values() for picture in group])
    is_too_coarse = 0 < change < _FEW_STEPS * step
    if fits and not is_too_coarse:
        return encodings
    wide = Encoding(np.dtype(np.int16 if round(low) < 0 or source.dtype.kind == "i" else np.uint16), 16)
    room = {instance: wide.limits[1] / max(-span[0], span[1], 1e-9) for instance, span in spans.items()}
    factor = 2 ** int(math.log2(np.clip(min(room.values()), 1, _FINEST))) if is_too_coarse else 1
    return {instance: Encoding(wide.dtype, 16, min(factor, room[instance])) for instance in instances}


def _is_rescalable(header: Dataset) -> bool:
    tags = Tags(header)
    is_grey = tags.word("PhotometricInterpretation").startswith("MONOCHROME") and tags.number("BitsAllocated") == 16
    has_slope = bool(rescales_in(header))
    return tags.word("SOPClassUID") in _RESCALABLE and is_grey and has_slope and not stored_values_are_named(header)


def rescales_in(header: Dataset) -> list[Dataset]:
    """Return every dataset in a file that holds a slope for its pixels."""
    groups = [*header.get("SharedFunctionalGroupsSequence", []), *header.get("PerFrameFunctionalGroupsSequence", [])]
    holders = [header, *(item for group in groups for item in group.get("PixelValueTransformationSequence", []))]
    return [holder for holder in holders if "RescaleSlope" in holder]


def _span(instance: Instance, pictures: list[Picture]) -> tuple[float, float]:
    """Return the range of a file's new values, in the source's stored steps."""
    header = header_of(instance)
    ends = [
        (float(extreme) - frame.intercept) / frame.slope
        for frame, values, _ in pictures
        for extreme in (values.min(), values.max())
    ]
    ends += padding_range(header) or []
    return float(np.min(ends)), float(np.max(ends))


def encode(header: Dataset, pictures: list[Picture], original: Array | None, encoding: Encoding) -> tuple[Array, int]:
    """Return a file's stored values as (frames, rows, columns[, 3]), and how many had to be clipped."""
    tags = Tags(header)
    shape = [int(tags.number(keyword)) or 1 for keyword in ("NumberOfFrames", "Rows", "Columns")]
    shape += [3] * (tags.number("SamplesPerPixel", 1) > 1)
    stored = np.zeros(shape, encoding.dtype) if original is None else original.astype(encoding.dtype)
    clipped = 0
    for picture in pictures:
        if picture.frame.colour == PALETTE:
            _match_palette(stored[picture.frame.place], picture.values, header, encoding)
        else:
            stored[picture.frame.place], count = _rounded(picture, encoding, encoding.padding(header))
            clipped += count
    return stored, clipped


def _rounded(picture: Picture, encoding: Encoding, padding: tuple[int, ...] | None) -> tuple[Array, int]:
    frame, (least, most) = picture.frame, encoding.limits
    steps = np.subtract(picture.values, frame.intercept, dtype=float)
    steps /= encoding.slope(frame.slope)
    rounded = np.rint(steps)
    clipped = 0
    if rounded.min() < least or rounded.max() > most:
        clipped = int(np.count_nonzero((rounded < least) | (rounded > most)))
        np.clip(rounded, least, most, out=rounded)
    if padding is not None:
        low, high = padding
        looks_padded = (rounded >= low) & (rounded <= high)
        is_padding = np.zeros_like(looks_padded) if picture.padding is None else picture.padding
        rounded[is_padding & ~looks_padded] = low
        # A real pixel that took a padding value would vanish in a viewer.
        strayed = looks_padded & ~is_padding
        goes_up = (high < most) & ((steps[strayed] >= (low + high) / 2) | (low <= least))
        rounded[strayed] = np.where(goes_up, high + 1, low - 1)
    return rounded, clipped


def _match_palette(indices: Array, colours: Array, header: Dataset, encoding: Encoding) -> None:
    """Give each pixel whose colour has changed the nearest entry of the palette."""
    from scipy.spatial import KDTree

    palette = apply_color_lut(np.arange(encoding.limits[1] + 1, dtype=indices.dtype), header)
    changed = (palette[indices] != np.rint(colours)).any(axis=-1)
    indices[changed] = KDTree(palette).query(colours[changed])[1]
