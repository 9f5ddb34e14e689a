"""`lrframe complete`, `upsample` and `reconstruct`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lrframe
from lrframe.cli import options
from lrframe.cli.options import app
from lrframe.cli.terminal import explained_failures, log_to_terminal, progress_bar, say
from lrframe.errors import InputError

_File = Annotated[Path, Argument(metavar="OUT", help="A file, whose ending sets the format.")]
_Sigma = Annotated[float | None, Option(metavar="S", help="Noise level in IN's units. Default: estimated.")]
_Prior = Annotated[str, Option(metavar="P", help="The prior: a pipeline's name or file.")]


@app.command()
@explained_failures()
def complete(
    source: options.Scan,
    target: options.Target,
    mask: Annotated[Path | None, Option(metavar="M", help="Also fill where this image is not zero.")] = None,
    method: Annotated[str, Option(metavar="W", help="global, local, or auto for the better of the two.")] = "auto",
    dtype: options.Dtype = None,
    series: options.Series = None,
    axes: options.Axes = None,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Fill in NaN or masked voxels. The error is estimated on held-out voxels."""
    from lrframe.jobs.outputs import Outputs

    log_to_terminal(quiet)
    image = lrframe.load(source, series=series)
    Outputs(target, dtype=dtype, overwrite=overwrite).check([image], filter(None, [source, mask]))
    with progress_bar(quiet, "Completing") as progress:
        done = lrframe.complete(image, mask=mask, method=method, axes=axes, workers=workers, progress=progress)
    lrframe.save(done.image, target, dtype=dtype, overwrite=overwrite)
    if not quiet:
        say(f"{done}. Wrote {target}.")


@app.command()
@explained_failures()
def upsample(
    sources: Annotated[list[Path], Argument(metavar="IN", help="A stack of thick slices, or several of one contrast.")],
    target: _File,
    voxel_size: Annotated[
        float | None, Option(metavar="MM", help="The size to give coarser axes. Default: the finest in IN.")
    ] = None,
    profile: Annotated[str, Option(metavar="P", help="The slice profile: box or gaussian.")] = "box",
    thickness: Annotated[
        float | None, Option(metavar="MM", help="The profile's width. Default: from the files, else the spacing.")
    ] = None,
    guide: Annotated[Path | None, Option(metavar="G", help="A finer scan of another contrast, to match on.")] = None,
    sigma: _Sigma = None,
    pipeline: _Prior = "restoration",
    dtype: options.Dtype = None,
    series: options.Series = None,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Make thick slices thin, with low rank as the prior. The new detail is inferred, not measured."""
    from lrframe.denoising.inputs import paths_among
    from lrframe.jobs.outputs import Outputs
    from lrframe.restoration.stacks import as_stacks, fine_grid

    log_to_terminal(quiet)
    _refuse_dicom(target)
    images = as_stacks([lrframe.load(source, series=series) for source in sources])
    inputs = [*sources, *paths_among({"guide": guide, "pipeline": pipeline})]
    Outputs(target, dtype=dtype, overwrite=overwrite).check([fine_grid(images, voxel_size)], inputs)
    with progress_bar(quiet, "Upsampling") as progress:
        done = lrframe.upsample(
            images,
            voxel_size=voxel_size,
            profile=profile,
            thickness=thickness,
            guide=guide,
            sigma=sigma,
            pipeline=pipeline,
            workers=workers,
            progress=progress,
        )
    lrframe.save(done.image, target, dtype=dtype, overwrite=overwrite)
    if not quiet:
        sizes = " x ".join(f"{size:.3g}" for size in done.image.voxel_size)
        say(f"{done}. Wrote {target}, with voxels of {sizes} mm. The new detail is inferred, not measured.")


@app.command()
@explained_failures()
def reconstruct(
    source: Annotated[
        Path,
        Argument(
            metavar="IN",
            help="Cartesian k-space (ISMRMRD, fastMRI's .h5, BART's .cfl, or a complex .npy), or a parallel-beam "
            "sinogram of shape (detector, view).",
        ),
    ],
    target: _File,
    axes: Annotated[
        str | None,
        Option(
            metavar="A",
            help="A letter for each axis of a k-space array: x for the readout, y and z for phase encodings, s for "
            "separate slices, c for coils, t for frames. Default: xy, xyc, xyzc or xyzct.",
        ),
    ] = None,
    keep_phase: Annotated[bool, Option("--complex", help="Write a complex image, not its magnitude.")] = False,
    arc: Annotated[
        float | None, Option(metavar="DEGREES", help="A sinogram's views are spread from 0 up to this. Default: 180.")
    ] = None,
    sigma: _Sigma = None,
    pipeline: Annotated[
        str | None, Option(metavar="P", help="The prior. Default: kspace, or restoration for a sinogram.")
    ] = None,
    dtype: options.Dtype = None,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Make an image from k-space or a sinogram. If they are undersampled, fine detail is inferred."""
    from dataclasses import replace

    import numpy as np

    from lrframe.denoising.inputs import paths_among
    from lrframe.jobs.outputs import Outputs
    from lrframe.restoration.kspace.files import bart_files

    log_to_terminal(quiet)
    _refuse_dicom(target)
    blank = lrframe.Image(np.zeros((2, 2), np.complex64 if keep_phase else np.float32))
    Outputs(target, dtype=dtype, overwrite=overwrite).check(
        [blank], [source, *bart_files(source), *paths_among({"pipeline": pipeline})]
    )
    with progress_bar(quiet, "Reconstructing") as progress:
        done = lrframe.reconstruct(
            source, axes=axes, arc=arc, sigma=sigma, pipeline=pipeline, workers=workers, progress=progress
        )
    image = replace(done.image, data=np.abs(done.data)) if np.iscomplexobj(done.data) and not keep_phase else done.image
    lrframe.save(image, target, dtype=dtype, overwrite=overwrite)
    if not quiet:
        say(f"{done}. Wrote {target}. Fine detail is inferred, not measured.")


def _refuse_dicom(target: Path) -> None:
    from lrframe.io.names import is_dicom_target

    if is_dicom_target(target):
        raise InputError(f"{target}: new slices cannot be written as DICOM; name a file, such as out.nii.gz")
