"""Built-in solvers."""

from lrframe.plugin import Plugin, hookimpl
from lrframe_plugins.solvers.mppca import Mppca, TensorMppca
from lrframe_plugins.solvers.robust import Rpca
from lrframe_plugins.solvers.shrinkage import Nnm, OptimalShrinkage, SchattenP, Wnnm
from lrframe_plugins.solvers.sketches import Cur, Rsvd
from lrframe_plugins.solvers.slices import SliceSvd, Tsvd
from lrframe_plugins.solvers.tensor_train import TensorTrain
from lrframe_plugins.solvers.truncation import DampedSvd, Pca, Svd
from lrframe_plugins.solvers.tucker import Glram, Hooi, Hosvd
from lrframe_plugins.solvers.weighted import WeightedSvd
from lrframe_plugins.solvers.wiener import Wiener

__all__ = [
    "Cur",
    "DampedSvd",
    "Glram",
    "Hooi",
    "Hosvd",
    "Mppca",
    "Nnm",
    "OptimalShrinkage",
    "Pca",
    "Rpca",
    "Rsvd",
    "SchattenP",
    "SliceSvd",
    "Svd",
    "TensorMppca",
    "TensorTrain",
    "Tsvd",
    "WeightedSvd",
    "Wiener",
    "Wnnm",
]


@hookimpl
def register_plugins() -> list[type[Plugin]]:
    return [globals()[name] for name in __all__]
