"""No matching at all."""

from typing import TYPE_CHECKING

import numpy as np

from lrframe.plugin import CardArray, Indices, Search, Similarity

if TYPE_CHECKING:
    from lrframe.cuda import Card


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

    def match_on_card(self, card: "Card", search: Search) -> CardArray:
        from lrframe_plugins.similarity.on_card import whole_windows

        return whole_windows(card, search)
