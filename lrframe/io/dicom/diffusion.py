"""Find an image's b-value and its gradient's direction in patient coordinates, wherever its maker puts them."""

import math
import re

import numpy as np

from lrframe.io.dicom.tags import Tags, Vector
from lrframe.io.dicom.vendors import GE_ACQUISITION, GE_PARAMETERS, PHILIPS, PHILIPS_MR, UIH, Vendor

NO_DIRECTION = (0.0, 0.0, 0.0)

_CANON_COMMENT = re.compile(r"b=\d+\((-?\d\.\d+),(-?\d\.\d+),(-?\d\.\d+)\)")
# The signs of the readout, phase and slice axes in a sagittal, a coronal and an axial plane.
_SIGNS = ((-1, -1, -1), (1, -1, 1), (1, 1, 1))
_AXIAL = 2
_B_STEP = 5


def weighting(tags: Tags, vendor: Vendor) -> tuple[float | None, Vector]:
    """The gradient is empty if it is unknown, and zero for an image that is known to have no direction."""
    weight, gradient = tags.numbers("DiffusionBValue"), tags.numbers("DiffusionGradientOrientation", 3)
    if not (weight and gradient):
        private_weight, private_gradient = _private(tags, vendor, weight)
        weight, gradient = private_weight or weight, gradient or private_gradient
    if not weight:
        return None, ()
    if not weight[0] or tags.word("DiffusionDirectionality") == "ISOTROPIC":
        return weight[0], NO_DIRECTION
    if not gradient and tags.numbers("DiffusionBValueXX"):
        matrix = [[tags.number("DiffusionBValue" + "".join(sorted(a + b))) for b in "XYZ"] for a in "XYZ"]
        gradient = tuple(np.linalg.eigh(matrix)[1][:, -1].tolist())
    return weight[0], gradient if len(gradient) == 3 else ()


def doubt_about_directions(tags: Tags, vendor: Vendor) -> str | None:
    if tags.numbers("DiffusionGradientOrientation", 3):
        return None
    if vendor.is_by("CANON", "TOSHIBA") and _CANON_COMMENT.match(tags.word("ImageComments")):
        return "Canon's classic files do not say if the phase encoding was reversed, which would flip that axis"
    if _ge_vector(tags, vendor) and (_plane(tags) != _AXIAL or tags.word("InPlanePhaseEncodingDirection") != "COL"):
        return "GE's convention has been confirmed only for axial slices that are phase-encoded along their columns"
    return None


def _private(tags: Tags, vendor: Vendor, stated: Vector) -> tuple[Vector, Vector]:
    if weight := vendor.siemens(0x0C, "IS"):
        return stated or weight, vendor.siemens(0x0E, "FD")
    if vendor.is_by("SIEMENS") and "DIFFUSION" in tags.words("ImageType"):
        return stated or vendor.csa("B_value"), vendor.csa("DiffusionGradientDirection")
    if vendor.is_ge_epi:
        return _ge(tags, vendor, stated)
    # Every Philips image has a b-value, and most are not diffusion images.
    if vendor.is_by("PHILIPS") and any(weight := stated or tags.private_numbers(*PHILIPS, 0x03, "FL")):
        if tags.private_word(*PHILIPS, 0x04) == "I":
            return weight, NO_DIRECTION
        return weight, sum((tags.private_numbers(*PHILIPS_MR, offset, "FL") for offset in (0xB0, 0xB1, 0xB2)), ())
    if vendor.is_by("UIH") and (weight := tags.private_numbers(*UIH, 0x09, "FD")):
        return weight, _in_patient(tags.private_numbers(*UIH, 0x37, "FD"), tags)
    if vendor.is_by("CANON", "TOSHIBA") and (comment := _CANON_COMMENT.match(tags.word("ImageComments"))):
        phase, readout, across = map(float, comment.groups())
        return stated, _from_gradient_axes((readout, phase, across), tags)
    return (), ()


def _ge(tags: Tags, vendor: Vendor, stated: Vector) -> tuple[Vector, Vector]:
    """Every weighted image has the largest b-value, and a lower shell has a shorter vector."""
    # Some releases add a billion.
    weight = stated or tuple(b % 1e9 for b in tags.private_numbers(*GE_PARAMETERS, 0x39, "IS")[:1])
    if not (any(weight) and (vector := _ge_vector(tags, vendor))):
        return weight, ()
    if not (length := math.hypot(*vector)):
        return weight, NO_DIRECTION
    if abs(length - 1) > 0.01:
        # The vector has few digits, so one shell would otherwise get several values.
        weight = (float(_B_STEP * max(round(weight[0] * length**2 / _B_STEP), 1)),)
    return weight, _from_gradient_axes(tuple(part / length for part in vector), tags)


def _ge_vector(tags: Tags, vendor: Vendor) -> Vector:
    offsets = (0xBB, 0xBC, 0xBD) if vendor.is_ge_epi else ()
    vector = sum((tags.private_numbers(*GE_ACQUISITION, offset, "DS") for offset in offsets), ())
    return vector if len(vector) == 3 else ()


def _from_gradient_axes(vector: Vector, tags: Tags) -> Vector:
    """Convert from (readout, phase, slice)."""
    readout, phase, across = (sign * part for sign, part in zip(_SIGNS[_plane(tags)], vector, strict=True))
    in_image = {"COL": (-readout, -phase, across), "ROW": (-phase, readout, across)}
    return _in_patient(in_image.get(tags.word("InPlanePhaseEncodingDirection"), ()), tags)


def _in_patient(vector: Vector, tags: Tags) -> Vector:
    """Convert from (along a row, down a column, the normal)."""
    if len(vector) != 3 or not (axes := _axes(tags)):
        return ()
    # Slices differ in the last digits of their orientation, and yet share a gradient.
    return tuple(round(sum(map(float.__mul__, vector, parts, strict=False)), 6) for parts in zip(*axes, strict=True))


def _plane(tags: Tags) -> int:
    normal = [abs(part) for part in axes[2]] if (axes := _axes(tags)) else [0.0, 0.0, 1.0]
    return normal.index(max(normal))


def _axes(tags: Tags) -> tuple[Vector, ...]:
    if not (orientation := tags.numbers("ImageOrientationPatient", 6)):
        return ()
    a, b = orientation[:3], orientation[3:]
    return a, b, tuple(a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3))
