"""`lrframe denoise`, and `lrframe noise`, which stops after its first step."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import lrframe
from lrframe.cli.options import (
    Assignments,
    Axes,
    Coils,
    Contents,
    Device,
    Dtype,
    Like,
    MaskFile,
    Memory,
    Modality,
    NoiseModel,
    NoiseVolumes,
    Overwrite,
    PhaseUnits,
    Quiet,
    Scan,
    Series,
    Sigma,
    SigmaFactor,
    Strength,
    Workers,
    app,
    number_or_path,
)
from lrframe.cli.terminal import explained_failures, log_to_terminal, progress_bar, say


@app.command()
@explained_failures()
def denoise(
    sources: Annotated[
        list[Path],
        Argument(
            metavar="IN",
            default_factory=list,
            show_default=False,
            help="An image file, DICOM, or - for an MRtrix pipe. Or several files.",
        ),
    ],
    target: Annotated[
        Path, Argument(metavar="OUT", help="A file, whose ending sets the format, a folder for DICOM or several, or -.")
    ],
    pipeline: Annotated[
        str | None, Option(metavar="P", help="fast, default, best, another name, or a file. With --pilot: wiener.")
    ] = None,
    assignments: Assignments = None,
    strength: Strength = None,
    sigma: Sigma = None,
    sigma_factor: SigmaFactor = None,
    modality: Modality = None,
    contents: Contents = None,
    noise: NoiseModel = None,
    coils: Coils = None,
    noise_scan: Annotated[
        list[Path] | None, Option(metavar="F", help="Take the noise from a scan with no signal.")
    ] = None,
    noise_phase: Annotated[list[Path] | None, Option(metavar="F", help="The phase of the noise scan.")] = None,
    noise_volumes: NoiseVolumes = None,
    phase: Annotated[
        list[Path] | None, Option(metavar="F", help="The phase of each magnitude IN. It is written beside OUT.")
    ] = None,
    phase_units: PhaseUnits = None,
    mask: MaskFile = None,
    guide: Annotated[Path | None, Option(metavar="G", help="Match patches on this image too, on any grid.")] = None,
    labels: Annotated[Path | None, Option(metavar="L", help="A segmentation, for the semantic measure.")] = None,
    pilot: Annotated[
        Path | None, Option(metavar="F", help="Another method's result, such as a network's, to guide a Wiener filter.")
    ] = None,
    noise_map: Annotated[Path | None, Option(metavar="F", help="Also write the noise level at each voxel.")] = None,
    rank_map: Annotated[Path | None, Option(metavar="F", help="Also write the rank kept at each voxel.")] = None,
    residual: Annotated[Path | None, Option(metavar="F", help="Also write the input minus the output.")] = None,
    report: Annotated[Path | None, Option(metavar="R.html", help="Also write a page that shows what was done.")] = None,
    dtype: Dtype = None,
    series: Series = None,
    like: Like = None,
    axes: Axes = None,
    device: Device = "cpu",
    workers: Workers = None,
    memory: Memory = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Denoise an image, or several together. A record of the run goes beside the result."""
    from lrframe.cli.imports import load_nibabel_for
    from lrframe.cli.pipes import PIPE, piped_input, piped_output
    from lrframe.denoising.inputs import options_of_each
    from lrframe.denoising.pilot import default_pipeline
    from lrframe.pipeline.overrides import parse_assignments

    log_to_terminal(quiet)
    if not sources:
        raise lrframe.InputError(f"name the output too, as in: lrframe denoise {target} OUT")
    load_nibabel_for(sources)
    with ExitStack() as stack:
        sources = [stack.enter_context(piped_input(source)) for source in sources]
        is_single = len(sources) == 1 and "," not in (series or "")
        if target == PIPE and (phase or not is_single):
            raise lrframe.InputError("-: a pipe takes one image, so with --phase or several scans name OUT instead")
        overrides, level = parse_assignments(assignments or []), number_or_path(sigma)
        chosen = lrframe.Pipeline.load(default_pipeline(pilot) if pipeline is None else pipeline)
        of_each: dict[str, Any] = {"phase": phase or None, "noise_scan": noise_scan or None}
        of_each["noise_phase"] = noise_phase or None
        if is_single:
            run, (of_each,) = partial(lrframe.denoise_file, sources[0]), options_of_each(of_each, 1)
        else:
            run = partial(lrframe.denoise_files, sources)
        target, progress = stack.enter_context(piped_output(target)), stack.enter_context(progress_bar(quiet))
        run(
            target,
            series=series,
            like=like,
            noise_map=noise_map,
            rank_map=rank_map,
            residual=residual,
            report=report,
            dtype=dtype,
            overwrite=overwrite,
            pipeline=chosen,
            strength=strength,
            sigma=level,
            sigma_factor=sigma_factor,
            modality=modality,
            contents=contents,
            noise=noise,
            coils=coils,
            noise_volumes=noise_volumes,
            **of_each,
            phase_units=phase_units,
            mask=mask,
            guide=guide,
            labels=labels,
            pilot=pilot,
            axes=axes,
            overrides=overrides,
            device=device,
            workers=workers,
            memory=memory,
            progress=progress,
        )


@app.command("noise")
@explained_failures()
def show_noise(
    source: Scan,
    series: Series = None,
    modality: Modality = None,
    noise: NoiseModel = None,
    coils: Coils = None,
    mask: MaskFile = None,
    axes: Axes = None,
    plot: Annotated[Path | None, Option(metavar="P.png", help="Default: IN's name and -noise.png, here.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Print and plot the noise found in an image."""
    from lrframe.denoising.inputs import as_image
    from lrframe.io.atomic import check_writable, written_together
    from lrframe.io.guard import protect
    from lrframe.report.noise_plot import draw_noise

    image = as_image(lrframe.load(source, series=series), axes, None)
    plot = plot or Path(f"{source.resolve().name.partition('.')[0]}-noise.png")
    if plot.suffix.lower() != ".png":
        raise lrframe.InputError(f"{plot}: the plot's name should end in .png")
    protect(filter(None, [mask]))
    check_writable(plot, overwrite)
    found = lrframe.estimate_noise(image, modality=modality, noise=noise, coils=coils, mask=mask)
    print(f"Found {found}.")
    with written_together() as create:
        draw_noise(image, found, create(plot))
    say(f"Wrote {plot}.")
