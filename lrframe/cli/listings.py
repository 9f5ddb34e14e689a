"""Print what is installed."""

import textwrap

from lrframe._core.describe import describe_parameters, summary
from lrframe.errors import InputError, PluginError
from lrframe.pipeline.files import read_document
from lrframe.plugin.registry import PIPELINE, Registry

_WIDTH = 100


def print_plugins(registry: Registry) -> None:
    """List every plugin, then fail if two share a name."""
    entries = sorted((entry for entry in registry.entries if entry.kind != PIPELINE), key=lambda e: (e.kind, e.name))
    for entry in entries:
        print(f"{entry.kind} {entry.name}  [{entry.provider}]")
        _print_indented(summary(entry.target), 2)
        for field in describe_parameters(entry.target):
            _print_indented(f"{field.name} = {field.default}  ({field.values})", 4)
            _print_indented(field.help, 8)
        print()
    for provider, error in registry.failures.items():
        print(f"Failed to load {provider}: {error}")
    for entry in entries:
        registry.find(entry.kind, entry.name)


def print_pipelines(registry: Registry) -> None:
    width = max(map(len, names := registry.names(PIPELINE)), default=0)
    for name in names:
        try:
            description = read_document(registry.find(PIPELINE, name).target).get("description", "")
        except (InputError, PluginError) as error:
            description = f"Cannot be used: {error}"
        print(f"{name:<{width}}  {description}")


def _print_indented(text: str, depth: int) -> None:
    if text:
        print(textwrap.fill(text, _WIDTH, initial_indent=" " * depth, subsequent_indent=" " * depth))
