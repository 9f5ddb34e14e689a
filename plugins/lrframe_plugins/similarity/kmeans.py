"""Groups from clusters of patches."""

import numpy as np

from lrframe.linalg import LANES
from lrframe.plugin import Array, Floats, Indices, Search, Similarity, box_offsets, parameter
from lrframe_plugins.similarity.distances import Metric, PatchDistance
from lrframe_plugins.similarity.selection import group_size, nearest

_TRAINING_PATCHES = 2000
_PATCHES_AT_ONCE = 4096


class Kmeans(Similarity):
    """Clusters each tile's patches by Lloyd's algorithm. A group is the cluster's members closest in space."""

    name = "kmeans"
    title = "k-means clustering"

    clusters: int = parameter(16, "The number of clusters in each tile of the image.", ge=1, le=1024, search=(4, 64))
    iterations: int = parameter(5, "Iterations of Lloyd's algorithm.", ge=0, le=100)
    group_size: int = group_size()

    def match(self, search: Search) -> Indices:
        distance = PatchDistance(self.cluster(search), np.zeros(1, np.intp), Metric.UNEQUAL)

        def distances(part: Search) -> Floats:
            return distance.measure(part) + _spatial_distances(part)

        return nearest(search, distances, self.group_size, limit=0.5)

    def cluster(self, search: Search) -> Array:
        """Return the cluster of the patch at each corner, shaped like the guide."""
        patches = np.lib.stride_tricks.sliding_window_view(search.guide - search.guide.mean(), search.patch_shape)
        corners = box_offsets(search.corner_shape, search.guide.shape)
        drawn = np.random.default_rng(0).permutation(len(corners))[:_TRAINING_PATCHES]
        sample = patches[np.unravel_index(drawn, search.corner_shape)].reshape(len(drawn), -1)
        centres = sample[: self.clusters].copy()
        for _ in range(self.iterations):
            members = (_closest(sample, centres) == np.arange(len(centres))[:, None]).astype(np.float32)
            counts = members.sum(axis=1, keepdims=True)
            np.divide(members @ sample, counts, out=centres, where=counts > 0)
        labels = np.zeros(search.guide.size, np.float32)
        rows = max(1, _PATCHES_AT_ONCE * len(patches) // len(corners))
        blocks = (patches[first : first + rows].reshape(-1, sample.shape[1]) for first in range(0, len(patches), rows))
        labels[corners] = np.concatenate([_closest(block, centres) for block in blocks])
        return labels.reshape(search.guide.shape)


def _closest(patches: Floats, centres: Floats) -> Indices:
    return np.argmax(patches @ centres.T - np.vecdot(centres, centres) / 2, axis=1)


def _spatial_distances(search: Search) -> Floats:
    """Return each candidate's squared distance from its reference, under one half, laid out as by `empty_distances`."""
    shape, window = search.guide.shape, search.window_shape
    offsets = np.resize(search.references - search.window_corners, (-(-len(search.references) // LANES), 1, LANES))
    squares: Floats = np.zeros(offsets.shape, np.float32)
    for place, width in zip(np.unravel_index(offsets, shape), window, strict=True):
        along_axis = np.square(np.arange(width)[:, None] - place, dtype=np.float32)
        squares = (squares[:, :, None] + along_axis[:, None]).reshape(len(place), -1, LANES)
    return squares / np.float32(2 * sum(width**2 for width in window))
