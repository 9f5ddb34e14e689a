"""`lrframe validate`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lrframe.cli.options import Overwrite, Workers, app
from lrframe.cli.terminal import explained_failures


@app.command()
@explained_failures()
def validate(
    suite: Annotated[str, Argument(metavar="SUITE", help="A suite file, or the name of a shipped one.")] = "phantoms",
    output: Annotated[
        Path | None, Option(metavar="FOLDER", help="For the tables and figures. Default: a new folder in validation/.")
    ] = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Score pipelines on real scans or with added noise. Exit status 1 if a score is too poor."""
    from lrframe.validation.outputs import validate_suite

    folder = output or Path("validation", datetime.now().strftime("%Y%m%d-%H%M%S"))
    if not validate_suite(suite, folder, overwrite=overwrite, workers=workers):
        raise typer.Exit(1)
