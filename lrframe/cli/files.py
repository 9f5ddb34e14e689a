"""`lrframe info` and `lrframe convert`."""

import lrframe
from lrframe.cli.options import Dtype, Like, Overwrite, Scan, Series, Target, app
from lrframe.cli.terminal import explained_failures, say


@app.command()
@explained_failures()
def info(source: Scan) -> None:
    """List DICOM series, or describe an image file. DICOM is listed from its headers alone.

    For a denoised image or its .lrframe.toml record, also write a methods paragraph with references.
    """
    from lrframe.cli.info import description
    from lrframe.cli.pipes import piped_input

    with piped_input(source) as path:
        print(description(path))


@app.command()
@explained_failures()
def convert(
    source: Scan,
    target: Target,
    series: Series = None,
    like: Like = None,
    dtype: Dtype = None,
    overwrite: Overwrite = False,
) -> None:
    """Write an image in another format. Its values stay as they are."""
    from lrframe.cli.pipes import piped_input, piped_output
    from lrframe.io.files import check_output, load_scan
    from lrframe.io.guard import protect
    from lrframe.io.names import in_words

    with piped_input(source) as path, piped_output(target) as output:
        parts = load_scan(path, series, like)
        protect(filter(None, [path, like]))
        check_output(parts, output, dtype=dtype, overwrite=overwrite)
        lrframe.save(parts, output, dtype=dtype, overwrite=overwrite)
    say(f"Wrote {in_words(output)}.")
