"""The `lrframe` command: a thin layer over the Python API.

Each command imports what it needs when it runs, so that help is quick.
"""

import atexit
import gc
import importlib
from typing import Annotated

import typer
from typer import Option

import lrframe
from lrframe.cli.options import app
from lrframe.cli.terminal import log_to_terminal

__all__ = ["app", "main"]

# Importing a module adds its commands, and help lists them in this order.
_FAMILIES = ("denoise", "files", "demo", "batch", "bids", "tune", "validate", "compress", "restore", "fuse", "plugins")
for _family in _FAMILIES:
    importlib.import_module(f"lrframe.cli.{_family}")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"lrframe {lrframe.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    log_to_terminal()


def main() -> None:
    # Imports make some 300,000 objects and no garbage. Searching them, then and at exit, takes a third of a small run.
    gc.set_threshold(400_000, 2, 2)
    atexit.register(gc.freeze)
    app(prog_name="lrframe")
