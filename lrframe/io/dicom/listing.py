"""List series, and pick the ones that a user names. Nothing here shows who the patient is."""

from lrframe.errors import InputError
from lrframe.io.dicom.geometry import affine_of
from lrframe.io.dicom.stacks import Stack
from lrframe.io.dicom.survey import Series

_MOST_LISTED = 60


def choose(found: list[Series], wanted: str | int | None) -> tuple[Series, int | None]:
    """Return the series, and the index of its part if one is named."""
    if not found:
        raise InputError("holds no DICOM image")
    if wanted is None:
        if len(found) > 1:
            raise InputError(f"holds {len(found)} series; pick one with --series, or --series all\n{_brief(found)}")
        return found[0], None
    name = str(wanted).strip().lower()
    label, _, part = name.partition(".")
    matches = [series for series in found if name in (series.label, series.uid)]
    if len(matches) == 1:
        return matches[0], None
    for series in found:
        if series.label == label and part.isdecimal() and 1 <= int(part) <= len(series.stacks):
            return series, int(part) - 1
    raise InputError(
        f"--series {wanted}: does not match exactly one series; pick a name from the first column\n{_brief(found)}"
    )


def _brief(found: list[Series]) -> str:
    return table(found[:_MOST_LISTED]) + "\n...and more: see lrframe info" * (len(found) > _MOST_LISTED)


def table(found: list[Series]) -> str:
    studies = {study: str(number) for number, study in enumerate(dict.fromkeys(one.study for one in found), start=1)}
    rows = [("series", "study", "modality", "files", "shape", "voxel, mm", "description")]
    for series in found:
        start = (series.label, studies[series.study], series.modality, str(len(series.paths)))
        try:
            stacks = series.stacks
        except InputError as error:
            rows.append((*start, "", "", f"{series.description} ({error})"))
            continue
        if len(stacks) == 1:
            rows.append((*start, *_cells(stacks[0], series.description)))
            continue
        rows.append((*start, "", "", series.description))
        for number, stack in enumerate(stacks, start=1):
            rows.append((f"  {series.label}.{number}", "", "", "", *_cells(stack, stack.kind)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def _cells(stack: Stack, description: str) -> tuple[str, str, str]:
    affine, misfit = affine_of(stack)
    shape = stack.spatial_shape
    sizes = [f"{sum(affine[:3, axis] ** 2) ** 0.5:.3g}" for axis in range(len(shape))]
    return (
        " x ".join(map(str, shape + stack.series_shape)),
        " x ".join(sizes) if stack.first.spacing else "",
        f"{description} ({misfit})".strip() if misfit else description,
    )
