"""The hooks by which a package offers plugins and pipelines."""

from collections.abc import Iterable
from pathlib import Path

import pluggy

from lrframe.plugin.base import Plugin

PROJECT = "lrframe"
hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


@_hookspec
def register_plugins() -> Iterable[type[Plugin]]:
    """Return plugin classes."""
    return ()


@_hookspec
def register_pipelines() -> Iterable[Path]:
    """Return pipeline files. Each is known by its name without the extension."""
    return ()
