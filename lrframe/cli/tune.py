"""`lrframe tune`."""

import itertools
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import lrframe
from lrframe.cli import options
from lrframe.cli.options import app, number_or_path
from lrframe.cli.terminal import explained_failures, log_to_terminal, progress_bar, say


@app.command()
@explained_failures()
def tune(
    sources: Annotated[
        list[Path],
        Argument(metavar="IN", help="An image file, or a DICOM file or folder. Or several of a protocol."),
    ],
    output: Annotated[Path, Option(metavar="P.toml", help="The pipeline to write. P.csv and P.png go beside it.")],
    pipeline: options.PipelineName = "default",
    trials: Annotated[int, Option(metavar="N", help="Pipelines to try, counting the starting one.")] = 30,
    tuner: Annotated[
        list[str] | None,
        Option(metavar="T", help="hybrid (the default), random, bayesian, grid or a plugin. Repeat it to compare."),
    ] = None,
    search: Annotated[
        list[str] | None,
        Option(metavar="KEY[=LOW:HIGH|=A,B]", help="A key to search. Repeatable. Default: patch and group sizes."),
    ] = None,
    reference: Annotated[
        list[Path] | None, Option(metavar="F", help="The same image without noise. Give one for each scan.")
    ] = None,
    repeats: Annotated[
        bool, Option("--repeats", help="IN holds repeats of one scan. Score the first against the mean of the others.")
    ] = False,
    objective: Annotated[
        str | None,
        Option(metavar="O", help="A metric. Default: psnr with --reference, error_left with --repeats, else risk."),
    ] = None,
    whole: Annotated[bool, Option("--whole", help="Score whole scans, not crops. This is slower.")] = False,
    seconds: Annotated[float | None, Option("--time", metavar="SECONDS", help="Start no trial after this.")] = None,
    seed: Annotated[int, Option(metavar="N", help="For the crops, the random draws and the tuner.")] = 0,
    sigma: options.Sigma = None,
    modality: options.Modality = None,
    contents: options.Contents = None,
    noise: options.NoiseModel = None,
    coils: options.Coils = None,
    mask: Annotated[
        list[Path] | None, Option(metavar="M", help="Use only where this image is not zero. One, or one for each scan.")
    ] = None,
    guide: Annotated[list[Path] | None, Option(metavar="G", help="Match patches on this image.")] = None,
    labels: Annotated[list[Path] | None, Option(metavar="L", help="A segmentation, for the semantic measure.")] = None,
    phase: Annotated[list[Path] | None, Option(metavar="F", help="The phase of each magnitude IN.")] = None,
    phase_units: options.PhaseUnits = None,
    noise_scan: Annotated[list[Path] | None, Option(metavar="F", help="A scan with no signal.")] = None,
    noise_phase: Annotated[list[Path] | None, Option(metavar="F", help="The phase of the noise scan.")] = None,
    noise_volumes: options.NoiseVolumes = None,
    series: options.Series = None,
    axes: options.Axes = None,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Search for a better pipeline for a protocol. No clean image is needed. An interrupted search resumes."""
    from lrframe.denoising.inputs import paths_among
    from lrframe.io.guard import protect
    from lrframe.tuning.outcome import check_outputs
    from lrframe.tuning.space import parse_search

    log_to_terminal(quiet)
    level = number_or_path(sigma)
    of_each = {"reference": reference, "mask": mask, "guide": guide, "labels": labels, "phase": phase}
    of_each |= {"noise_scan": noise_scan, "noise_phase": noise_phase}
    lists: dict[str, Any] = {key: paths for key, paths in of_each.items() if paths}
    protect(itertools.chain(sources, *lists.values(), paths_among({"sigma": sigma, "pipeline": pipeline})))
    check_outputs(output, overwrite)
    journal = output.with_name(f"{output.name}.trials.part")
    with progress_bar(quiet, "Tuning") as progress:
        tuning = lrframe.tune(
            # Paths are read one at a time, which keeps the memory low.
            [lrframe.load(source, series=series) if series else source for source in sources],
            pipeline=pipeline,
            trials=trials,
            tuner=tuner or "hybrid",
            search=parse_search(search or []),
            repeats=repeats,
            objective=objective,
            whole=whole,
            seconds=seconds,
            seed=seed,
            journal=journal,
            sigma=level,
            contents=contents,
            noise=noise,
            coils=coils,
            modality=modality,
            noise_volumes=noise_volumes,
            phase_units=phase_units,
            **lists,
            axes=axes,
            workers=workers,
            progress=progress,
        )
    tuning.save(output, overwrite=overwrite)
    journal.unlink(missing_ok=True)
    say(f"{tuning}\nWrote {output}, with its table and plot.")
