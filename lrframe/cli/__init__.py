"""The `lrframe` command: a thin layer over the Python API."""

from lrframe.cli import commands, studies, volumes
from lrframe.cli.options import app

__all__ = ["app", "commands", "main", "studies", "volumes"]


def main() -> None:
    app(prog_name="lrframe")
