"""Measures that compare the patches' values."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from lrframe.plugin import DeviceArray, Floats, Indices, Search, Shape, Similarity, parameter
from lrframe_plugins.similarity.distances import Metric, PatchDistance
from lrframe_plugins.similarity.selection import group_size, nearest, nearest_by_squares

if TYPE_CHECKING:
    from lrframe.cuda import Gpu

_LEAST_COMPARED = 9


@dataclass(frozen=True)
class _ThinnedSearch(Search):
    """A search whose patches have only a lattice of their voxels."""

    thinning: int = 1

    @property
    def patch_offsets(self) -> Indices:
        return super().patch_offsets[_lattice(self.patch_shape, self.thinning)]


@functools.cache
def _lattice(patch: Shape, thinning: int) -> Indices:
    """Return one in `thinning` of a patch's voxels, spread evenly and alike along every axis."""
    odd_coordinates = (np.indices(patch) % 2).sum(axis=0)
    voxels = np.flatnonzero(odd_coordinates % {1: 1, 2: 2, 4: 3}[thinning] == 0)
    return voxels if thinning == 1 or len(voxels) >= _LEAST_COMPARED else _lattice(patch, thinning // 2)


class Knn(Similarity):
    """The nearest patches by squared distance, in a window or over the whole image."""

    name = "knn"
    title = "block matching on squared distance"
    citations = (
        "Dabov et al. (2007). Image denoising by sparse 3-D transform-domain collaborative filtering. IEEE Trans "
        "Image Process 16:2080-2095. doi:10.1109/TIP.2007.901238",
    )

    group_size: int = group_size()
    thinning: Literal[1, 2, 4] = parameter(
        1,
        f"Compare only one voxel in so many, unless that leaves fewer than {_LEAST_COMPARED}. It is faster, and loses "
        "little on a blurred image or a pilot.",
    )

    def match(self, search: Search) -> Indices:
        return nearest_by_squares(self._thinned(search), self.group_size)

    def match_on_card(self, gpu: Gpu, search: Search) -> DeviceArray:
        from lrframe_plugins.similarity.gpu import nearest_on_gpu

        return nearest_on_gpu(gpu, self._thinned(search), self.group_size)

    def _thinned(self, search: Search) -> Search:
        return _ThinnedSearch(
            search.guide, search.references, search.patch_shape, search.radius, thinning=self.thinning
        )


class Euclidean(Similarity):
    """Every patch within a distance that scales with the noise, so that groups differ in size."""

    name = "euclidean"
    title = "a threshold on squared distance"

    threshold: float = parameter(
        3.0, "The largest mean squared difference, in units of the noise variance.", gt=0, search=(0.3, 6)
    )
    group_size: int = group_size()

    def match(self, search: Search) -> Indices:
        distance = PatchDistance(search.guide, search.patch_offsets)
        return nearest(search, distance.measure, self.group_size, self.threshold * len(search.patch_offsets))


class WeightedEuclidean(Similarity):
    """The nearest patches by a squared distance in which the centre counts most."""

    name = "weighted-euclidean"
    title = "centre-weighted squared distance"

    width: float = parameter(
        0.35, "The width of the Gaussian weights, as a fraction of the patch's side.", gt=0, search=(0.2, 1)
    )
    group_size: int = group_size()

    def match(self, search: Search) -> Indices:
        places = np.meshgrid(*[(np.arange(side) + 0.5) / side - 0.5 for side in search.patch_shape], indexing="ij")
        squares = np.sum(np.square(places), axis=0).ravel()
        weights = np.exp((squares.min() - squares) / (2 * self.width**2))
        distance = PatchDistance(search.guide, search.patch_offsets)
        return nearest(search, lambda part: distance.measure(part, weights), self.group_size)


class BlockMatching(Similarity):
    """The nearest patches by the sum of absolute differences, which outliers sway less."""

    name = "block-matching"
    title = "block matching on absolute differences"

    group_size: int = group_size()

    def match(self, search: Search) -> Indices:
        return nearest(
            search, PatchDistance(search.guide, search.patch_offsets, Metric.ABSOLUTE).measure, self.group_size
        )


class WeightedPatch(Similarity):
    """The nearest patches, with each voxel's difference weighted by the reference's relative gradient there.

    The usual statement weights only the reference, so that a patch would not match itself. Here both are weighted.
    """

    name = "weighted-patch"
    title = "gradient-weighted distance"

    floor: float = parameter(0.3, "The weight where the gradient is zero.", ge=0, le=1, search=(0, 0.8))
    group_size: int = group_size()

    def match(self, search: Search) -> Indices:
        guide = search.guide
        squares = sum(np.square(np.gradient(guide, axis=axis)) for axis in range(guide.ndim) if guide.shape[axis] > 1)
        steepness = np.sqrt(squares + np.full_like(guide, 1e-12)).ravel()
        distance = PatchDistance(guide, search.patch_offsets)

        def distances(part: Search) -> Floats:
            gradients = steepness[part.references[:, None] + part.patch_offsets]
            weights = self.floor + (1 - self.floor) * gradients / gradients.max(axis=1, keepdims=True)
            return distance.measure(part, np.square(weights))

        return nearest(search, distances, self.group_size)
