"""Built-in noise estimators."""

from lrframe.plugin import Plugin, hookimpl
from lrframe_plugins.noise.flat_patches import FlatPatches

__all__ = ["FlatPatches"]


@hookimpl
def register_plugins() -> list[type[Plugin]]:
    return [FlatPatches]
