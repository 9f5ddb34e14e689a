"""Built-in noise estimators."""

from lrframe.plugin import Plugin, hookimpl
from lrframe_plugins.noise.flat_patches import FlatPatches
from lrframe_plugins.noise.learned import Learned

__all__ = ["FlatPatches", "Learned"]


@hookimpl
def register_plugins() -> list[type[Plugin]]:
    return [Learned, FlatPatches]
