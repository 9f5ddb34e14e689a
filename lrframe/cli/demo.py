"""`lrframe demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from lrframe.cli.options import Overwrite, app
from lrframe.cli.terminal import explained_failures, progress_bar


@app.command()
@explained_failures()
def demo(
    folder: Annotated[Path, Argument(metavar="[FOLDER]", help="Where to write.")] = Path("lrframe-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Try lrframe on a noisy phantom. It writes the images, a picture and a report."""
    from lrframe.report.demo import run_demo

    with progress_bar(quiet=False) as progress:
        summary = run_demo(folder, overwrite=overwrite, progress=progress)
    print(summary)
