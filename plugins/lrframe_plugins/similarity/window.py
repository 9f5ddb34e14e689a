"""No matching at all."""

from typing import TYPE_CHECKING

import numpy as np

from lrframe.plugin import DeviceArray, Indices, Search, Similarity

if TYPE_CHECKING:
    from lrframe.cuda import Gpu


class Window(Similarity):
    """Every patch in the window. With patches of one voxel in a joint stage, these are the local windows of MP-PCA."""

    name = "window"
    title = "local windows"
    fills_window = True

    def match(self, search: Search) -> Indices:
        corners = search.candidates()
        own = np.argmax(corners == search.references[:, None], axis=1)
        corners[np.arange(len(corners)), own] = corners[:, 0]
        corners[:, 0] = search.references
        return corners

    def match_on_card(self, gpu: Gpu, search: Search) -> DeviceArray:
        from lrframe_plugins.similarity.gpu import whole_windows

        return whole_windows(gpu, search)
