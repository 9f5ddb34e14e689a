"""Similarity measures: which patches belong together."""

import functools
import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lrframe._core.arrays import Array, DeviceArray, Floats, Indices, Shape
from lrframe._core.settings import SearchExtent, parameter
from lrframe.plugin.base import Plugin

if TYPE_CHECKING:
    from lrframe.cuda import Gpu


@functools.lru_cache(maxsize=256)
def box_offsets(box: Shape, shape: Shape) -> Indices:
    """Return the flat offsets of a box's voxels from its first, in a C-ordered array of `shape`. Do not modify."""
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return functools.reduce(
        np.add.outer, map(np.arange, [0] * len(box), np.multiply(box, steps), steps, strict=True)
    ).ravel()


@dataclass(frozen=True)
class Search:
    """One tile's matching task. A patch is named by its corner: the flat index in `guide` of its first voxel."""

    guide: Floats
    """The 2-D or 3-D image to match on, in units of the noise level."""
    references: Indices
    """The corner of each patch that needs a group."""
    patch_shape: Shape
    radius: Shape
    """How far a match may lie from its reference, along each axis."""
    features: Floats | None = None
    """The tile's part of what `Similarity.features` returned."""

    @property
    def patch_offsets(self) -> Indices:
        """Offsets such that ``guide.ravel()[corner + patch_offsets]`` is a patch."""
        return box_offsets(self.patch_shape, self.guide.shape)

    @functools.cached_property
    def corner_shape(self) -> Shape:
        """How many places a patch can take along each axis."""
        return tuple(length - side + 1 for length, side in zip(self.guide.shape, self.patch_shape, strict=True))

    @functools.cached_property
    def window_shape(self) -> Shape:
        """How many candidates a reference has along each axis."""
        return tuple(min(2 * reach + 1, count) for reach, count in zip(self.radius, self.corner_shape, strict=True))

    @property
    def window_size(self) -> int:
        return math.prod(self.window_shape)

    @functools.cached_property
    def window_corners(self) -> Indices:
        """Each reference's first candidate. At a border the window moves inwards and keeps its size."""
        places = np.unravel_index(self.references, self.guide.shape)
        starts = [
            np.minimum(np.maximum(place - reach, 0), count - width)
            for place, reach, count, width in zip(
                places, self.radius, self.corner_shape, self.window_shape, strict=True
            )
        ]
        return np.ravel_multi_index(starts, self.guide.shape)

    def candidates(self) -> Indices:
        """Return the corners in each reference's window, as (references, window_size)."""
        return self.window_corners[:, None] + box_offsets(self.window_shape, self.guide.shape)


class Similarity(Plugin):
    """Groups each reference patch with others like it."""

    kind: ClassVar[str] = "similarity"
    fills_window: ClassVar[bool] = False
    """Whether a group is its whole window, so that references may lie further apart than a patch."""

    search_radius: SearchExtent = parameter(
        None, 'How far to look, in voxels, or "image". Default: 4 in 3-D, 15 in 2-D.', search=(2, 20)
    )

    @property
    def needs_labels(self) -> bool:
        """Whether `features` uses the user's label image."""
        return False

    @property
    def largest_group(self) -> int | None:
        """The most patches in a group, which sets the memory to allow. None is the whole window.

        By default it is the parameter ``group_size``, in a measure that declares one.
        """
        return dict(self).get("group_size")

    def features(self, guide: Floats, labels: Array | None) -> Array | None:
        """Optionally work out (channels, *guide.shape) maps from the whole image, once for each pass."""
        return None

    @abstractmethod
    def match(self, search: Search) -> Indices:
        """Return a row of corners for each reference, with the reference first. Pad shorter groups with -1."""

    @property
    def has_gpu_form(self) -> bool:
        return self._keeps_in_step("match", "match_on_card") and type(self).features is Similarity.features

    def match_on_card(self, gpu: Gpu, search: Search) -> DeviceArray:
        """Optionally do as `match` does, with `search.guide` on the GPU. Return full (members, references) there."""
        raise NotImplementedError
