"""The k nearest patches."""

from lrframe.plugin import Indices, Search, Similarity, parameter
from lrframe_plugins.similarity.search import nearest_patches


class Knn(Similarity):
    """The patches nearest to the reference by squared distance."""

    name = "knn"

    group_size: int = parameter(64, "Patches in a group.", ge=2, le=1024, search=(16, 160))

    def match(self, search: Search) -> Indices:
        return nearest_patches(search, self.group_size)
