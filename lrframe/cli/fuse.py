"""`lrframe fuse`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lrframe
from lrframe.cli import options
from lrframe.cli.options import app
from lrframe.cli.terminal import explained_failures, log_to_terminal, say
from lrframe.errors import InputError


@app.command()
@explained_failures()
def fuse(
    a: Annotated[Path, Argument(metavar="A", help="An image file, or a DICOM file, folder or .zip.")],
    b: Annotated[Path, Argument(metavar="B", help="Another scan, aligned with A. It may be on another grid.")],
    target: Annotated[Path, Argument(metavar="OUT", help="A file, whose ending sets the format. Not DICOM.")],
    series_a: Annotated[str | None, Option(metavar="S", help="The DICOM series to take from A.")] = None,
    series_b: Annotated[str | None, Option(metavar="S", help="The DICOM series to take from B.")] = None,
    dtype: Annotated[
        str | None, Option(metavar="T", help="Type to store. Default: float32, or uint8 in a PNG.")
    ] = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Show two aligned scans in one grey picture. It is for viewing, not for measuring."""
    from lrframe.io.names import is_dicom_target

    log_to_terminal(quiet)
    if is_dicom_target(target):
        raise InputError(
            f"{target}: name a file such as fused.nii.gz. "
            "A fused picture is not written as DICOM, where it would pass for a scan"
        )
    fused = lrframe.fuse(lrframe.load(a, series=series_a), lrframe.load(b, series=series_b))
    dtype = dtype or ("uint8" if target.suffix.lower() == ".png" else None)
    lrframe.save(fused.image, target, dtype=dtype, overwrite=overwrite)
    say(f"Wrote {target}. It is for viewing, not for measuring.")
