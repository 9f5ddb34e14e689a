"""A suite of restorations and fusions, each scored beside a simple peer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from pydantic import model_validator
from scipy import ndimage

import lrframe
from lrframe import metrics, phantoms
from lrframe._core.arrays import Array
from lrframe._core.settings import Settings, parameter
from lrframe.errors import InputError, located, suggest
from lrframe.io import tables
from lrframe.pipeline.files import check_outline
from lrframe.restoration.fusion import display_range, grey_levels
from lrframe.validation.acquisitions import ACQUISITIONS
from lrframe.validation.globs import existing_file
from lrframe.validation.images import ImageSettings
from lrframe.validation.suite import each_table

MEASURES = ("gain", "sharpness", "lesions")
# In voxels, and as a share of the image's range.
_LESION_WIDTHS, _LESION_CONTRAST = (3, 4, 5), 0.15


class Restoration(Settings):
    """A clean image, and how it is measured before it is restored."""

    problem: Literal["blur", "slices", "sinogram", "kspace", "fusion"] = parameter(
        "blur", "For `restore`, `upsample`, `reconstruct` (two kinds) or `fuse`."
    )
    path: str | None = parameter(
        None, "A clean image, relative to the suite's folder. A 2-D problem takes its middle slice. Default: a phantom."
    )
    other: str | None = parameter(None, "For fusion, a second scan on the same grid. Default: one like a PET.")
    shape: list[int] = parameter([96, 112], "The head phantom's size.")
    factor: float | None = parameter(
        None,
        "The blur's deviation in voxels (1.2), the slices averaged into one (3), the degrees between views (3), or "
        "the step between k-space lines (4), beside 20 central ones.",
        ge=0.5,
        le=32,
    )
    sigma: float = parameter(0.0, "The noise added to the measurements. lrframe is not told it.", ge=0)
    floors: dict[str, float] = parameter({}, "The least gain (dB over the peer), sharpness and lesions.")

    @model_validator(mode="after")
    def _applies(self) -> Self:
        if self.problem != "fusion" and self.other is not None:
            raise ValueError("'other' is only for fusion")
        if self.problem == "fusion" and (self.factor or self.sigma or "gain" in self.floors):
            raise ValueError("fusion has no 'factor', 'sigma' or gain")
        if self.problem == "slices" and (self.factor or 2) not in range(2, 33):
            raise ValueError("'factor' should be a whole number of slices, and at least 2")
        if unknown := next((name for name in self.floors if name not in MEASURES), None):
            raise ValueError(f"floors: unknown key '{unknown}'; {suggest(unknown, MEASURES)}")
        return self

    def truth(self) -> Array:
        source = {"path": self.path} if self.path else {"phantom": "head", "shape": self.shape}
        values = ImageSettings(**source).image().data.squeeze().astype(np.float32)
        wanted = values.ndim if self.problem == "fusion" else ACQUISITIONS[self.problem].dimensions
        if not wanted <= values.ndim <= 3:
            raise InputError(f"the problem '{self.problem}' cannot take an image of shape {values.shape}")
        return values[..., values.shape[2] // 2] if values.ndim > wanted else values


@dataclass(frozen=True)
class Comparison:
    """Each pair is lrframe's, then the peer's."""

    label: str
    peer: str
    figures: dict[str, list[float]]
    failures: list[str]
    pictures: list[Array]
    """A slice of the truth with its lesions, and of the two results."""

    def __str__(self) -> str:
        rows = [f"{name:<12}{ours:>10.2f}{theirs:>18.2f}" for name, (ours, theirs) in self.figures.items()]
        failures = [f"FAILED: {failure}" for failure in self.failures]
        return "\n".join(["", self.label, f"{'lrframe':>22}{self.peer:>18}", *rows, *failures])


def restorations_in(document: Mapping[str, Any], folder: Path) -> list[Restoration]:
    def build(table: dict[str, Any]) -> Restoration:
        case = Restoration(**table)
        files = {key: str(existing_file(name, folder)) for key in ("path", "other") if (name := getattr(case, key))}
        case = case.replace(**files)
        case.truth()
        return case

    check_outline(document, required=("restoration",), optional=("description",))
    return each_table(document, "restoration", build)


def compare(case: Restoration, workers: int | None) -> Comparison:
    truth = case.truth()
    label = f"{case.problem}: {Path(case.path).name if case.path else 'head'}" + f", noise {case.sigma:g}" * (
        case.sigma > 0
    )
    if case.problem == "fusion":
        truth, peer = grey_levels(truth, *display_range(truth)), "average"
    added = phantoms.lesions(truth > truth.mean(), _LESION_WIDTHS, [_LESION_CONTRAST * float(np.ptp(truth))])
    with located(label):
        if case.problem == "fusion":
            plain, marked = (_fused(one, truth, case.other) for one in (truth, truth + added))
        else:
            peer, _, factor, run = ACQUISITIONS[case.problem]
            plain, marked = (run(one, case.factor or factor, case.sigma, workers) for one in (truth, truth + added))
    figures = {
        "psnr": [metrics.psnr(truth, one) for one in plain],
        "sharpness": [metrics.edge_sharpness(truth, one) for one in plain],
        "lesions": [metrics.contrast_kept(added, *pair) for pair in zip(marked, plain, strict=True)],
    }
    ours = {name: pair[0] for name, pair in figures.items()} | {"gain": figures["psnr"][0] - figures["psnr"][1]}
    if case.problem == "fusion":
        del figures["psnr"]
    failures = [
        f"{name} {ours[name]:.3f} is under {floor:g}" for name, floor in case.floors.items() if not ours[name] >= floor
    ]
    shown = np.s_[:, np.abs(added).sum(axis=(0, 2)).argmax()] if truth.ndim == 3 else ...
    return Comparison(label, peer, figures, failures, [one[shown].T for one in (truth + added, *marked)])


def _fused(first: Array, truth: Array, other: str | None) -> tuple[Array, Array]:
    """Only the first scan has the lesions. By default the second is like a PET: blurred, and bright in grey matter."""
    uptake = ndimage.gaussian_filter(np.sin(math.pi * truth / truth.max()) ** 4, 2)
    second = lrframe.load(other).data.squeeze() if other else uptake
    if second.shape != first.shape:
        raise InputError(f"'other' has shape {second.shape}, and should have {first.shape}")
    return lrframe.fuse(first, second).data, (first + grey_levels(second, *display_range(second))) / 2


def write_csv(results: Sequence[Comparison], file: BinaryIO) -> None:
    rows = [
        [one.label, name, round(ours, 4), one.peer, round(theirs, 4), "; ".join(one.failures)]
        for one in results
        for name, (ours, theirs) in one.figures.items()
    ]
    tables.write_csv(file, ["problem", "measure", "score", "peer", "peer_score", "failures"], rows)


@matplotlib.rc_context({"text.parse_math": False})
def draw(results: Sequence[Comparison], file: BinaryIO) -> None:
    figure = Figure((9, 3.2 * len(results)), layout="constrained")
    for row, one in zip(figure.subplots(len(results), 3, squeeze=False), results, strict=True):
        black, white = display_range(one.pictures[0])
        for axes, title, picture in zip(row, (f"truth ({one.label})", "lrframe", one.peer), one.pictures, strict=True):
            axes.imshow(picture, "gray", vmin=black, vmax=white, origin="lower", interpolation="nearest")
            axes.set_title(title, fontsize=10)
            axes.set_axis_off()
    figure.savefig(file, format="png", dpi=100)
