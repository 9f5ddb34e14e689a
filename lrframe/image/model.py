"""An image in memory: values in physical units, with their geometry."""

import dataclasses
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from lrframe._core.arrays import Array, Mask, Shape
from lrframe.errors import InputError

SPATIAL_AXES = "xyz"

type ContentsName = Literal[
    "image", "diffusion", "fmri", "asl", "dynamic", "contrasts", "map", "labels", "phase", "vectors", "statistic"
]


class Contents(NamedTuple):
    """What an image's values are, and how that is known."""

    name: ContentsName
    reason: str


@dataclass(frozen=True, eq=False)
class Source:
    """What a file held beside its values, kept so that saving can put it back."""

    path: Path
    dtype: np.dtype[Any]
    """The type in which values were stored."""
    has_geometry: bool = False
    """Whether the file placed the image in space."""
    details: Any = None
    """Known only to the format that read it."""
    sidecars: dict[str, bytes] = field(default_factory=dict, repr=False)
    """The contents of companion files, by extension."""
    is_dicom: bool = False
    seconds: float = 0.0
    """Between the volumes of a series, if the format has no header that goes back out."""
    misfit: str | None = None
    """Why the affine only approximates the geometry."""
    notes: tuple[str, ...] = ()
    """What is lost if the image is saved in another format."""
    contents: ContentsName | None = None
    """What the header says that the values are."""
    labelling: tuple[tuple[str, str], ...] = ()
    """For each volume of an ASL series, if the header says: "control" or "label", and a word for its delay."""


@dataclass(frozen=True, eq=False)
class Image:
    """Values, geometry and the meaning of each axis.

    Examples
    --------
    >>> cine = lrframe.Image(np.zeros((64, 64, 20)), axes="xyt")
    >>> cine.spatial_shape, cine.series_shape
    ((64, 64), (20,))
    """

    data: Array = field(repr=False)
    affine: Array = field(default_factory=lambda: np.eye(4))
    """4 x 4, from indices along the spatial axes to RAS millimetres."""
    axes: str = ""
    """A letter for each axis: x, y and z for space, t for a series, c for colour. Default: space, then series."""
    source: Source | None = field(default=None, repr=False)
    record: str | None = field(default=None, repr=False)
    """How the image was made, as the text of a pipeline file. It is saved beside the image."""

    modality: str | None = None
    """As DICOM spells it: MR, CT, PT, NM, US and so on. A hint for finding the noise."""
    padding: Mask | None = field(default=None, repr=False)
    """Shaped like `data`: the voxels that the file says are no part of the picture. They are never changed."""
    units: str | None = None
    """What the values are measured in, if the file says: HU, Bq/ml, SUV and so on."""
    frame: str | None = field(default=None, repr=False)
    """The frame of reference, such as DICOM's UID for it. Empty if there is none. Default: the header's."""

    def __post_init__(self) -> None:
        data = np.asarray(self.data)
        if data.dtype.kind not in "biufc" or data.ndim < 2 or data.size == 0:
            raise InputError(f"an image needs numbers along two or more axes; got {data.dtype} of shape {data.shape}")
        axes = self.axes or (SPATIAL_AXES + "t" * data.ndim)[: data.ndim]
        if len(axes) != data.ndim or not re.fullmatch("xyz?", "".join(sorted(re.sub("[tc]", "", axes)))):
            raise InputError(
                f"axes = {axes!r} does not describe shape {data.shape}: give a letter for each axis, "
                "with x, y and perhaps z once each, t for a series and c for colour"
            )
        if self.padding is not None and self.padding.shape != data.shape:
            raise InputError(f"padding of shape {self.padding.shape} does not fit values of shape {data.shape}")
        if np.shape(self.affine) != (4, 4):
            raise InputError(f"the affine should be 4 x 4, not of shape {np.shape(self.affine)}")
        for name, value in {"data": data, "axes": axes, "affine": np.asarray(self.affine, float)}.items():
            object.__setattr__(self, name, value)

    @property
    def spatial_axes(self) -> Shape:
        return tuple(axis for axis, letter in enumerate(self.axes) if letter in SPATIAL_AXES)

    @property
    def spatial_shape(self) -> Shape:
        return tuple(self.data.shape[axis] for axis in self.spatial_axes)

    @property
    def series_shape(self) -> Shape:
        return tuple(length for axis, length in enumerate(self.data.shape) if axis not in self.spatial_axes)

    @property
    def frames_shape(self) -> Shape:
        """The series' shape without colour."""
        return tuple(length for letter, length in zip(self.axes, self.data.shape, strict=True) if letter == "t")

    @property
    def voxel_size(self) -> tuple[float, ...]:
        """The spacing along each spatial axis. Cubic if the affine gives none."""
        sizes = np.linalg.norm(self.affine[:3, : len(self.spatial_axes)], axis=0)
        return tuple(sizes.tolist()) if np.all((sizes > 0) & np.isfinite(sizes)) else (1.0,) * len(sizes)

    def in_units(self, value: float) -> str:
        """Write a value of this image, as in "9.52 HU" or "1,750 Bq/ml"."""
        return f"{as_figures(value)} {self.units}" if self.units else as_figures(value)

    def space_last(self, values: Array) -> Array:
        """View an array shaped like `data` with its spatial axes last."""
        return np.moveaxis(values, self.spatial_axes, range(-len(self.spatial_axes), 0))

    def with_map(self, values: Array) -> Image:
        """Return one volume on the same spatial grid, such as a noise map, with no sidecars."""
        return Image(
            values, self.affine, re.sub("[tc]", "", self.axes), self.without_sidecars().source, frame=self.frame
        )

    def without_sidecars(self) -> Image:
        return dataclasses.replace(self, source=self.source and dataclasses.replace(self.source, sidecars={}, notes=()))

    def with_data(self, data: Array, *, record: str | None = None) -> Image:
        """Return other values with the same geometry and header."""
        if np.shape(data) != self.data.shape:
            raise InputError(f"values of shape {np.shape(data)} do not fit an image of shape {self.data.shape}")
        return dataclasses.replace(self, data=data, record=record)


def as_figures(value: float) -> str:
    """Write three significant figures, or a whole number if that has more."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
