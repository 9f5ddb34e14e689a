"""Built-in similarity measures."""

from lrframe.plugin import Plugin, hookimpl
from lrframe_plugins.similarity.intensity import BlockMatching, Euclidean, Knn, WeightedEuclidean, WeightedPatch
from lrframe_plugins.similarity.kmeans import Kmeans
from lrframe_plugins.similarity.learned import DeepFeatures, Semantic
from lrframe_plugins.similarity.window import Window

__all__ = [
    "BlockMatching",
    "DeepFeatures",
    "Euclidean",
    "Kmeans",
    "Knn",
    "Semantic",
    "WeightedEuclidean",
    "WeightedPatch",
    "Window",
]


@hookimpl
def register_plugins() -> list[type[Plugin]]:
    return [globals()[name] for name in __all__]
