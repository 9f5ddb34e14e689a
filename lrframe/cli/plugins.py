"""`lrframe plugins`, `lrframe pipelines` and `lrframe new-plugin`."""

from typing import Annotated

from typer import Argument

from lrframe.cli.options import app
from lrframe.cli.terminal import explained_failures


@app.command()
@explained_failures()
def plugins() -> None:
    """List the plugins and their parameters. Any that failed to load are named too."""
    from lrframe.cli.listings import print_plugins
    from lrframe.plugin.registry import installed

    print_plugins(installed())


@app.command()
@explained_failures()
def pipelines(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Print this pipeline's file.")] = None,
) -> None:
    """List the named pipelines, or print one."""
    from lrframe.cli.listings import print_pipelines
    from lrframe.plugin.registry import PIPELINE, installed

    if name is None:
        print_pipelines(installed())
    else:
        print(installed().find(PIPELINE, name).target.read_text(encoding="utf-8-sig"), end="")


@app.command()
@explained_failures()
def new_plugin(
    kind: Annotated[str, Argument(metavar="KIND", help="Such as solver, similarity, step or metric.")],
    name: Annotated[str, Argument(metavar="NAME", help="The plugin's name, and the folder to write.")],
) -> None:
    """Write a plugin package to start from. It has tests, and a suite that compares it with default."""
    from lrframe import scaffold

    folder = scaffold.new_plugin(kind, name)
    print(f"Wrote {folder}. Next: cd {folder} && pip install -e . pytest && pytest")
