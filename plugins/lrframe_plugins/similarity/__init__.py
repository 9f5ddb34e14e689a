"""Built-in similarity measures."""

from lrframe.plugin import Plugin, hookimpl
from lrframe_plugins.similarity.knn import Knn

__all__ = ["Knn"]


@hookimpl
def register_plugins() -> list[type[Plugin]]:
    return [Knn]
