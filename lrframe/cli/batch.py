"""`lrframe batch`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import lrframe
from lrframe.cli import options
from lrframe.cli.options import app
from lrframe.cli.terminal import explained_failures, log_to_terminal, progress_bar

if TYPE_CHECKING:
    from lrframe.batch import Cohort

Include = Annotated[list[str] | None, Option(metavar="PATTERN", help="Denoise only these scans. Repeatable.")]
Exclude = Annotated[list[str] | None, Option(metavar="PATTERN", help="Do not denoise these scans. Repeatable.")]
Masks = Annotated[
    str | None,
    Option(
        "--mask",
        metavar="PATH",
        help="Each scan's mask. The path may hold *, {folder}, {name}, {stem}, {subject} and {session}.",
    ),
]
Guides = Annotated[str | None, Option("--guide", metavar="PATH", help="Each scan's guide, found as the mask is.")]
Labels = Annotated[str | None, Option("--labels", metavar="PATH", help="Each scan's labels, found as the mask is.")]
Reports = Annotated[bool, Option("--report", help="Also write a page for each scan.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only list what would be done.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Also replace files that are not as lrframe wrote them.")]


@app.command()
@explained_failures()
def batch(
    source: Annotated[Path, Argument(metavar="IN_DIR", help="A tree of NIfTI files and DICOM series, or a job file.")],
    target: Annotated[Path | None, Argument(metavar="[OUT_DIR]", help="The folder to write.")] = None,
    pipeline: Annotated[
        str | None, Option(metavar="P", help="A name or a file. Default: the job's, or default.")
    ] = None,
    assignments: options.Assignments = None,
    strength: options.Strength = None,
    sigma_factor: options.SigmaFactor = None,
    modality: options.Modality = None,
    contents: options.Contents = None,
    include: Include = None,
    exclude: Exclude = None,
    mask: Masks = None,
    guide: Guides = None,
    labels: Labels = None,
    phase_units: options.PhaseUnits = None,
    noise_volumes: options.NoiseVolumes = None,
    report: Reports = False,
    dry_run: DryRun = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    device: Annotated[str | None, Option(metavar="D", help="cpu or cuda. Default: the job's, or cpu.")] = None,
    workers: options.Workers = None,
    memory: options.Memory = None,
    overwrite: Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Denoise a cohort, or what is left of it. Exit status 1 if any scan fails."""
    from lrframe.batch.cohort import PAGE
    from lrframe.pipeline.overrides import parse_assignments

    # A scan's own warnings come with its name, in its row.
    log_to_terminal(quiet, only="lrframe.batch")
    job = lrframe.Job.load(source) if source.is_file() else lrframe.Job(input=str(source))
    changes: dict[str, object] = {"output": target, "pipeline": pipeline, "include": include, "exclude": exclude}
    changes |= {"phase_units": phase_units, "report": report, "set": job.set | parse_assignments(assignments or [])}
    changes |= {"device": device, "modality": modality, "contents": contents}
    changes |= {"mask": mask, "guide": guide, "labels": labels}
    job = job.replace(**{key: value for key, value in changes.items() if value})
    numbers = {"strength": strength, "sigma_factor": sigma_factor, "noise_volumes": noise_volumes}
    job = job.replace(**{key: value for key, value in numbers.items() if value is not None})
    with progress_bar(quiet or dry_run) as progress:
        cohort = lrframe.run_batch(
            job,
            dry_run=dry_run,
            overwrite=overwrite,
            scheduler=scheduler,
            workers=workers,
            memory=memory,
            progress=progress,
        )
    tell_cohort(cohort, None if dry_run else Path(job.output, PAGE), dry_run=dry_run, quiet=quiet)


def tell_cohort(cohort: Cohort, page: Path | None, *, dry_run: bool, quiet: bool) -> None:
    """Print the outcome, and exit with status 1 if any scan failed."""
    for row in cohort.rows if dry_run else cohort.failed:
        line = f"{row.status}: {row.input}" + (f" -> {row.output}" if row.output else f" ({row.note})")
        typer.echo(_printable(line), err=not dry_run)
    if not quiet:
        print(_printable(f"{cohort} See {page}.") if page else cohort)
    if cohort.failed:
        raise typer.Exit(1)


def _printable(text: str) -> str:
    """A file's name need not be valid UTF-8."""
    return text.encode(errors="backslashreplace").decode()
