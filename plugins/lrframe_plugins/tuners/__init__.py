"""Built-in tuners."""

from lrframe.plugin import Plugin, hookimpl
from lrframe_plugins.tuners.bayesian import Bayesian, Hybrid
from lrframe_plugins.tuners.sampling import Grid, Random

__all__ = ["Bayesian", "Grid", "Hybrid", "Random"]


@hookimpl
def register_plugins() -> list[type[Plugin]]:
    return [Bayesian, Grid, Hybrid, Random]
