"""The settings of one stage, and how they fit an image."""

import math
import re
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, InstanceOf, field_validator, model_validator

from lrframe._core.settings import Extent, PatchExtent, Settings, parameter
from lrframe.engine.grid import Grid
from lrframe.errors import InputError
from lrframe.plugin import Similarity, Solver, Step

MAX_PATCH_VOXELS = 4096
MAX_CANDIDATES = 2**21
_DEFAULT_PATCH_SIZE = {2: 7, 3: 4}
_DEFAULT_SEARCH_RADIUS = {2: 15, 3: 4}


class Stage(Settings):
    """One round of matching, solving and blending. Later stages see its result as their pilot.

    Examples
    --------
    >>> from lrframe_plugins.similarity import Knn
    >>> from lrframe_plugins.solvers import Svd
    >>> stage = lrframe.Stage(patch_size=5, similarity=Knn(group_size=48), solver=Svd())
    >>> stage.solver.name
    'svd'
    """

    name: str | None = parameter(None, "A word for the stage, as in --set stage.NAME.step=2.")
    patch_size: PatchExtent = parameter(
        None, 'Side of a patch in voxels, or "image". Default: 4 in 3-D, 7 in 2-D.', search=(3, 9)
    )
    step: PatchExtent = parameter(
        None, "Distance between reference patches. Default: 3, or less for small patches.", search=(2, 5)
    )
    similarity: InstanceOf[Similarity] = Field(description="A measure's name, or a table of name and parameters.")
    solver: InstanceOf[Solver] = Field(description="A solver's name, or a table of name and parameters.")
    series: Literal["components", "joint"] = parameter(
        "components", "Denoise each principal component of a series alone, or put the whole series in every patch."
    )
    blur: float = parameter(
        0.6,
        "With no pilot yet, match on the image blurred by a Gaussian of this many voxels.",
        ge=0,
        le=4,
        search=(0, 1),
    )
    iterations: int = parameter(1, "Times to run, each with the last result as its pilot.", ge=1, le=100)
    feedback: float = parameter(
        1.0, "The stage denoises pilot + feedback * (noisy - pilot).", ge=0, le=1, search=(0.1, 1)
    )
    noise_scale: float = parameter(
        1.0, "With a pilot, multiply the estimate of the remaining noise level by this.", gt=0, le=10, search=(0.3, 1.2)
    )
    mix: float = parameter(1.0, "The stage's result is mix * denoised + (1 - mix) * pilot.", gt=0, le=2)
    blend: Literal["group", "core", "reference"] = parameter(
        "group",
        "Which of a group's patches go back into the image. The core is the reference and, in a `window`, the "
        "patches up to half a step from it.",
    )
    restore: float = parameter(
        0.0, "Add back this fraction of the smoothed residual, which keeps faint lesions.", ge=0, le=1
    )
    flatten: float = parameter(
        0.0, "Smooth the result where its detail is under this many noise levels. Not for series.", ge=0, le=1
    )
    taper: float = parameter(0.4, "How much less weight a patch's border gets in blending than its centre.", ge=0, le=1)
    rank_weight: float = parameter(0.5, "A group's weight in blending is (1 + rank) ** -rank_weight.", ge=0, le=4)

    @field_validator("name")
    @classmethod
    def _usable_in_a_key(cls, name: str | None) -> str | None:
        return _checked_name(name, cls)

    @model_validator(mode="after")
    def _leave_no_gaps(self) -> Self:
        if self._spans_window:
            return self
        if isinstance(self.step, int) and isinstance(self.patch_size, int) and self.step > self.patch_size:
            raise ValueError(f"step = {self.step} would leave gaps between patches of size {self.patch_size}")
        return self

    @property
    def _spans_window(self) -> bool:
        return self.similarity.fills_window and self.blend != "reference"

    def layout(self, grid: Grid) -> Layout:
        """Work out this stage's sizes along each axis of an image."""
        size = self.patch_size or _DEFAULT_PATCH_SIZE[grid.dimensions]
        if size == "image":
            size = list(grid.shape)
        if isinstance(size, int):
            patch = grid.box(size, grid.shape)
        else:
            patch = list(map(min, _per_axis("patch_size", size, grid), grid.shape, strict=True))
        if math.prod(patch) > MAX_PATCH_VOXELS and tuple(patch) != grid.shape:
            raise InputError(f"patch_size = {size} gives {math.prod(patch)} voxels; the limit is {MAX_PATCH_VOXELS}")
        radii = self._radii(patch, grid)
        if self._spans_window:
            span = [side + 2 * radius for side, radius in zip(patch, radii, strict=True)]
            return Layout(patch, self._steps(span, span, grid), radii)
        return Layout(patch, self._steps(size, patch, grid), radii)

    def _radii(self, patch: list[int], grid: Grid) -> list[int]:
        corners = [length - side + 1 for length, side in zip(grid.shape, patch, strict=True)]
        radius: Extent = self.similarity.search_radius
        radius = _DEFAULT_SEARCH_RADIUS[grid.dimensions] if radius is None else radius
        if isinstance(radius, int):
            radius = [width // 2 for width in grid.box(2 * radius + 1, corners, growth=2)]
        radii = corners if radius == "image" else _per_axis("search_radius", radius, grid)
        candidates = math.prod(min(2 * reach + 1, count) for reach, count in zip(radii, corners, strict=True))
        if candidates > MAX_CANDIDATES:
            raise InputError(
                f"search_radius = {self.similarity.search_radius!r} gives each patch {candidates:,} candidates; "
                f"the limit is {MAX_CANDIDATES:,}, since time grows with their number"
            )
        return radii

    def _steps(self, size: int | list[int], patch: list[int], grid: Grid) -> list[int]:
        step = self.step or max(1, min(3, (size if isinstance(size, int) else max(size)) - 1))
        if step == "image":
            steps = patch
        elif isinstance(step, list):
            steps = _per_axis("step", step, grid)
        elif isinstance(size, int):
            steps = [max(1, round(side * step / size)) for side in patch]
        else:
            steps = [step] * len(patch)
        return list(map(min, steps, patch, strict=True))

    def resolved(self, grid: Grid) -> Self:
        """Return the stage as it runs on an image, with every size spelt out."""
        layout = self.layout(grid)
        similarity = self.similarity.replace(search_radius=layout.radius)
        return self.replace(patch_size=layout.patch, step=layout.step, similarity=similarity)


class WholeImageStage(Settings):
    """A stage that hands the whole image to a step plugin. Later stages see its result as their pilot.

    Examples
    --------
    >>> from lrframe_plugins.steps import TotalVariation
    >>> stage = lrframe.WholeImageStage(whole_image=TotalVariation(strength=0.7))
    >>> stage.whole_image.name
    'total-variation'
    """

    name: str | None = parameter(None, "A word for the stage, as in --set stage.NAME.mix=0.5.")
    whole_image: InstanceOf[Step] = Field(description="A step's name, or a table of name and parameters.")
    iterations: int = parameter(1, "Times to run, each with the last result as its pilot.", ge=1, le=100)
    feedback: float = parameter(
        0.0, "The stage denoises pilot + feedback * (noisy - pilot).", ge=0, le=1, search=(0, 1)
    )
    noise_scale: float = parameter(
        1.0, "With a pilot, multiply the estimate of the remaining noise level by this.", gt=0, le=10, search=(0.3, 1.2)
    )
    mix: float = parameter(1.0, "The stage's result is mix * denoised + (1 - mix) * pilot.", gt=0, le=2)

    @field_validator("name")
    @classmethod
    def _usable_in_a_key(cls, name: str | None) -> str | None:
        return _checked_name(name, Stage, cls)

    def resolved(self, grid: Grid) -> Self:
        """Return the stage as it runs on an image. It has no sizes to spell out."""
        return self


type AnyStage = Stage | WholeImageStage


def _checked_name(name: str | None, *kinds: type[Settings]) -> str | None:
    if name is not None and (
        not re.fullmatch(r"[^\W\d][\w-]*", name) or any(name in one.model_fields for one in kinds)
    ):
        raise ValueError("should be one word that starts with a letter, and is not a key of a stage")
    return name


@dataclass(frozen=True)
class Layout:
    """A stage's sizes in voxels, along each of the image's axes."""

    patch: list[int]
    step: list[int]
    radius: list[int]


def _per_axis(key: str, sizes: list[int], grid: Grid) -> list[int]:
    if len(sizes) != len(grid.shape):
        raise InputError(f"{key} = {sizes} has {len(sizes)} entries, but the image has {len(grid.shape)} spatial axes")
    return sizes
