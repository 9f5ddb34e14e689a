"""No matching at all."""

import numpy as np

from lrframe.plugin import Indices, Search, Similarity


class Window(Similarity):
    """Every patch in the window. With patches of one voxel in a joint stage, these are the local windows of MP-PCA."""

    name = "window"
    fills_window = True

    def match(self, search: Search) -> Indices:
        corners = search.candidates()
        own = np.argmax(corners == search.references[:, None], axis=1)
        corners[np.arange(len(corners)), own] = corners[:, 0]
        corners[:, 0] = search.references
        return corners
