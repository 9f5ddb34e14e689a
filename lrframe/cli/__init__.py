"""The `lrframe` command: a thin layer over the Python API."""

from lrframe.cli import commands, studies
from lrframe.cli.options import app

__all__ = ["app", "commands", "main", "studies"]


def main() -> None:
    app(prog_name="lrframe")
