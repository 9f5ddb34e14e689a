"""The `lrframe` command: a thin layer over the Python API."""

from lrframe.cli.commands import main

__all__ = ["main"]
