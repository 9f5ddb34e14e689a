"""What goes with a stack into other formats: sidecars as dcm2niix and BIDS have them, with no identifiers."""

import numpy as np

from lrframe._core.arrays import Array
from lrframe.io.contents import UNWEIGHTED
from lrframe.io.dicom.diffusion import NO_DIRECTION, doubt_about_directions
from lrframe.io.dicom.frames import Frame, tags_of
from lrframe.io.dicom.geometry import LPS_TO_RAS
from lrframe.io.dicom.stacks import Stack
from lrframe.io.dicom.timing import Timing
from lrframe.io.dicom.vendors import Vendor
from lrframe.io.gradients import gradient_sidecars
from lrframe.io.sidecars import as_json
from lrframe.io.units import units_named

_NOT_FOUND = "were not found. An anonymiser may have removed the private tags that held them"


def sidecars_of(
    stack: Stack, affine: Array, modality: str, timing: Timing, *, is_asl: bool
) -> tuple[dict[str, bytes], list[str]]:
    """Return the sidecars by extension, and what a user who converts the stack should be told."""
    facts: dict[str, object] = {"Modality": modality}
    if stack.kind in ("map", "phase"):
        facts["ImageType"] = ["DERIVED", "PRIMARY", stack.kind.upper()]
    elif is_asl:
        facts["ImageType"] = ["DERIVED" if stack.first.is_derived else "ORIGINAL", "PRIMARY", "ASL"]
    if units := _units(stack.first, modality):
        facts["Units"] = units
    echoes = list(dict.fromkeys(frame.echo[0] / 1000 for frame in stack.slices[0]))
    if modality == "MR" and any(echoes):
        facts["EchoTime"] = echoes if len(echoes) > 1 else echoes[0]
    tables, note = _gradient_tables(stack, affine)
    sidecars = {".json": as_json(facts | timing.facts), **tables}
    return sidecars, [*timing.notes, *filter(None, [note])]


def _gradient_tables(stack: Stack, affine: Array) -> tuple[dict[str, bytes], str | None]:
    volumes = stack.slices[0]
    if not any(frame.b_value for frame in volumes):
        is_lost = len(volumes) > 1 and stack.first.contents == "diffusion" and stack.first.b_value is None
        return {}, f"No .bval or .bvec is written: the b-values {_NOT_FOUND}." if is_lost else None
    b_values = np.array([frame.b_value or 0 for frame in volumes], float)
    weighted = [frame for frame in volumes if (frame.b_value or 0) >= UNWEIGHTED]
    if not (stack.is_placed and all(frame.gradient for frame in weighted)):
        return gradient_sidecars(None, b_values, affine), f"No .bvec is written: the directions {_NOT_FOUND}."
    directions = np.array([frame.gradient or NO_DIRECTION for frame in volumes]) @ LPS_TO_RAS[:3, :3]
    tables = gradient_sidecars(directions, b_values, affine)
    if not weighted or not any(weighted[0].gradient):
        return tables, "The .bvec holds zeros: the files give these images no direction." if weighted else None
    tags = tags_of(weighted[0])
    doubt = doubt_about_directions(tags, Vendor(tags))
    return tables, doubt and f"Check the .bvec against the anatomy: {doubt}."


def _units(frame: Frame, modality: str) -> str | None:
    *_, rescale_type, units = frame.quantity
    if units.isalnum():
        return units
    if modality != "CT":
        return units_named(rescale_type, modality)
    # A CT that names no units is read as being in HU, which a localiser and a derived map are not.
    return "arbitrary" if frame.kind == "localiser" else units_named(rescale_type, modality) or "arbitrary"
