"""`lrframe compress` and `lrframe decompress`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lrframe
from lrframe.cli import options
from lrframe.cli.options import app
from lrframe.cli.terminal import explained_failures, say


@app.command()
@explained_failures()
def compress(
    source: options.Scan,
    target: Annotated[Path, Argument(metavar="OUT", help="The file to write, usually ending in .lrz.")],
    error: Annotated[float | None, Option(metavar="E", help="The relative error (Frobenius norm), as in 0.03.")] = None,
    max_error: Annotated[
        float | None, Option(metavar="M", help="The largest error at any voxel, in its units.")
    ] = None,
    ratio: Annotated[float | None, Option(metavar="R", help="How many times smaller than IN to make OUT.")] = None,
    blocks: Annotated[str, Option(metavar="B", help="auto, global, or a block's side in voxels.")] = "auto",
    series: options.Series = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Compress an image, with a limit on the error. Give one of --error, --max-error and --ratio."""
    from lrframe.compression.writing import check_target

    image, side = lrframe.load(source, series=series), int(blocks) if blocks.isdecimal() else blocks
    check_target(target, overwrite)
    compressed = lrframe.compress(image, error=error, max_error=max_error, ratio=ratio, blocks=side)
    compressed.save(target, overwrite=overwrite)
    say(f"Wrote {target}: {compressed}.")


@app.command()
@explained_failures()
def decompress(
    source: Annotated[Path, Argument(metavar="IN", help="A file that `lrframe compress` wrote.")],
    target: Annotated[Path, Argument(metavar="OUT", help="A file, whose ending sets the format.")],
    overwrite: options.Overwrite = False,
) -> None:
    """Write a compressed image out again. It gets back its header and its data type."""
    from lrframe.io.files import type_as_stored
    from lrframe.jobs.outputs import Outputs

    image = lrframe.decompress(source)
    dtype = type_as_stored(image, target)
    Outputs(target, dtype=dtype, overwrite=overwrite).check([image], [source])
    lrframe.save(image, target, dtype=dtype, overwrite=overwrite)
    say(f"Wrote {target}.")
