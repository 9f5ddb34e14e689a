"""Built-in solvers."""

from lrframe.plugin import Plugin, hookimpl
from lrframe_plugins.solvers.shrinkage import OptimalShrinkage, Svd, Wnnm
from lrframe_plugins.solvers.wiener import Wiener

__all__ = ["OptimalShrinkage", "Svd", "Wiener", "Wnnm"]


@hookimpl
def register_plugins() -> list[type[Plugin]]:
    return [OptimalShrinkage, Svd, Wiener, Wnnm]
