"""Find plugins and named pipelines. pluggy is used here, at discovery, and nowhere else."""

import functools
import importlib.metadata
import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pluggy

from lrframe.errors import InputError, PluginError, suggest
from lrframe.plugin import Plugin, hooks

PIPELINE = "pipeline"


@dataclass(frozen=True)
class Entry:
    """A plugin class or a pipeline file, with who offers it."""

    kind: str
    name: str
    target: Any
    provider: str


class Registry:
    """Plugins and pipelines by kind and name.

    Examples
    --------
    >>> "wnnm" in lrframe.Registry.discover().names("solver")
    True
    """

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.failures: dict[str, str] = {}
        """The error of each provider that could not be loaded."""

    @classmethod
    def discover(cls) -> Self:
        """Load every installed `lrframe` entry point. One that fails stops no other."""
        registry = cls()
        for point in importlib.metadata.entry_points(group=hooks.PROJECT):
            package = f"{point.dist.name} {point.dist.version}" if point.dist else "unknown package"
            provider = f"{package} ({point.value})"
            try:
                registry.add_module(point.load(), provider)
            except (Exception, SystemExit) as error:
                registry.failures[provider] = f"{type(error).__name__}: {error}"
        return registry

    def add_module(self, module: object, provider: str) -> None:
        """Add all that an object's hooks offer, or nothing if any of it is faulty."""
        manager = pluggy.PluginManager(hooks.PROJECT)
        manager.add_hookspecs(hooks)
        manager.register(module)
        manager.check_pending()
        if not manager.get_hookcallers(module):
            raise PluginError("it has no register_plugins or register_pipelines function marked with @hookimpl")
        entries = [_entry(plugin, provider) for offer in manager.hook.register_plugins() for plugin in offer]
        for offer in manager.hook.register_pipelines():
            entries += [Entry(PIPELINE, path.stem, path, provider) for path in map(Path, offer)]
        self._add(entries)

    def add(self, plugin: type[Plugin]) -> None:
        """Make one plugin class known by its name."""
        self._add([_entry(plugin, f"{plugin.__module__}.{plugin.__qualname__}")])

    def preferring(self, plugins: Iterable[type[Plugin]]) -> Registry:
        """Return a copy in which these classes, installed or not, own their names."""
        preferred = {(plugin.kind, plugin.name): plugin for plugin in plugins}
        registry = Registry()
        registry.failures = self.failures
        registry.entries = [entry for entry in self.entries if (entry.kind, entry.name) not in preferred]
        for plugin in preferred.values():
            registry.add(plugin)
        return registry

    def _add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if all(entry.target != known.target for known in self.entries):
                self.entries.append(entry)

    def names(self, kind: str) -> list[str]:
        return sorted({entry.name for entry in self.entries if entry.kind == kind})

    def find(self, kind: str, name: str) -> Entry:
        found = [entry for entry in self.entries if (entry.kind, entry.name) == (kind, name)]
        if len(found) > 1:
            providers = " and ".join(entry.provider for entry in found)
            raise PluginError(f"{kind} '{name}' is offered by both {providers}; uninstall or rename one")
        if not found:
            broken = "".join(f"\n{provider} failed to load: {error}" for provider, error in self.failures.items())
            raise InputError(f"unknown {kind} '{name}'; {suggest(name, self.names(kind))}{broken}")
        return found[0]

    def provider_of(self, plugin: Plugin) -> str:
        providers = (entry.provider for entry in self.entries if entry.target is type(plugin))
        return next(providers, "not installed")


def _entry(plugin: Any, provider: str) -> Entry:
    if not (isinstance(plugin, type) and issubclass(plugin, Plugin) and hasattr(plugin, "kind")):
        raise PluginError(f"{plugin!r} is not a subclass of one of the plugin kinds in lrframe.plugin")
    if inspect.isabstract(plugin):
        raise PluginError(f"{plugin.kind} '{plugin.name}' does not define {', '.join(plugin.__abstractmethods__)}")
    return Entry(plugin.kind, plugin.name, plugin, provider)


@functools.cache
def installed() -> Registry:
    """Return the registry of installed packages, found once."""
    return Registry.discover()
