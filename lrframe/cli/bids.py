"""`lrframe bids`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lrframe
from lrframe.cli import batch, options
from lrframe.cli.options import app
from lrframe.cli.terminal import explained_failures, log_to_terminal, progress_bar
from lrframe.errors import InputError


@app.command()
@explained_failures()
def bids(
    source: Annotated[Path, Argument(metavar="IN_DIR", help="A raw BIDS dataset.")],
    target: Annotated[Path, Argument(metavar="OUT_DIR", help="The folder for its denoised copy.")],
    level: Annotated[str, Argument(metavar="LEVEL", help="participant, to denoise; then group, for the cohort page.")],
    # BIDS Apps take several labels after one option, which reach a command as further arguments.
    more_participants: Annotated[list[str] | None, Argument(metavar="L", hidden=True)] = None,
    participants: Annotated[
        list[str] | None,
        Option("--participant-label", "--participant_label", metavar="L...", help="As in 01 02. Default: everyone."),
    ] = None,
    pipeline: options.PipelineName = "default",
    assignments: options.Assignments = None,
    strength: options.Strength = None,
    sigma_factor: options.SigmaFactor = None,
    include: batch.Include = None,
    exclude: batch.Exclude = None,
    mask: batch.Masks = None,
    guide: batch.Guides = None,
    labels: batch.Labels = None,
    phase_units: options.PhaseUnits = None,
    noise_volumes: options.NoiseVolumes = None,
    report: batch.Reports = False,
    dry_run: batch.DryRun = False,
    device: options.Device = "cpu",
    workers: Annotated[
        int | None, Option("--workers", "--nprocs", "--n_cpus", metavar="N", help="Threads. Default: every core.")
    ] = None,
    memory: options.Memory = None,
    overwrite: batch.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Write a denoised copy of a BIDS dataset. It suits fMRIPrep or QSIPrep. Exit status 1 if any scan fails."""
    from lrframe.batch import run_group, run_participants
    from lrframe.batch.cohort import PAGE
    from lrframe.pipeline.overrides import parse_assignments

    if level not in ("participant", "group"):
        raise InputError(f"the level is participant or group, not '{level}'")
    if more_participants and not participants:
        raise InputError(f"unexpected argument '{more_participants[0]}'; put --participant-label before labels")
    log_to_terminal(quiet, only="lrframe.batch")
    chosen = [*(participants or []), *(more_participants or [])]
    job = lrframe.Job(
        input=str(source), output=str(target), pipeline=pipeline, set=parse_assignments(assignments or [])
    )
    job = job.replace(include=include or [], exclude=exclude or [], mask=mask, guide=guide, labels=labels)
    job = job.replace(strength=strength, sigma_factor=sigma_factor, noise_volumes=noise_volumes)
    job = job.replace(phase_units=phase_units, report=report, device=device)
    if level == "group":
        if dry_run:
            raise InputError("--dry-run is for the participant level")
        batch.tell_cohort(run_group(job, chosen, overwrite=overwrite), target / PAGE, dry_run=False, quiet=quiet)
        return
    with progress_bar(quiet or dry_run) as progress:
        cohort = run_participants(
            job, chosen, dry_run=dry_run, overwrite=overwrite, workers=workers, memory=memory, progress=progress
        )
    batch.tell_cohort(cohort, None, dry_run=dry_run, quiet=quiet)
