"""Find the scans in a tree, and name their outputs."""

import contextlib
import dataclasses
import fnmatch
import itertools
import re
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from lrframe.batch import bids, raw_copy
from lrframe.batch.cohort import TABLE, Row, files_named
from lrframe.batch.companions import files_of, find_companions
from lrframe.batch.job import EXTRAS, Job
from lrframe.batch.others import row_of_folder, rows_of_others
from lrframe.denoising.contents import reason_to_leave
from lrframe.errors import InputError
from lrframe.io.contents import asl_context_name, asl_context_of, sidecar_contents
from lrframe.io.finding import files_for, images_among, is_picture_or_array
from lrframe.io.formats import Nifti, format_of, known_suffix
from lrframe.io.names import files_under, record_path, split_name, writable_name
from lrframe.io.sidecars import SIDECAR_SUFFIXES, facts_of, read_sidecar, sidecars_beside
from lrframe.jobs.phase_output import as_phase_name

_NEVER_DICOM = (*SIDECAR_SUFFIXES, ".toml", ".tsv", ".txt", ".csv", ".html", ".pdf")


@dataclass(frozen=True)
class Scan:
    """Names are relative, with forward slashes."""

    name: str
    files: list[Path]
    """Those of one image, or of a DICOM series."""
    output: str
    is_dicom: bool = False
    phase: Path | None = None
    sidecars: list[Path] = field(default_factory=list)
    """From the most general to its own."""
    is_bids: bool = False
    stays_raw: bool = False
    """Whether it goes into a copy of its BIDS dataset, under its own name."""
    kind: str = ""
    """Outliers are sought among scans of one kind."""
    skipped: str | None = None
    """Why it is left alone."""
    noise_scan: Path | None = None
    noise_phase: Path | None = None
    echoes: tuple[Scan, ...] = ()
    """The later ones, which are denoised together with it."""
    context: Path | None = None
    """The aslcontext.tsv of an ASL series."""
    is_copied: bool = False
    """Whether it is written unchanged if it is left alone."""
    is_wanted: bool = True
    """Whether it fits the job's patterns."""
    modality: str = ""
    description: str = ""
    companions: dict[str, Path] = field(default_factory=dict)
    """Its mask, guide and labels."""
    fault: str | None = None
    """Why one of those was not found."""

    @property
    def members(self) -> list[Scan]:
        return [self, *self.echoes]

    @property
    def inputs(self) -> list[Path]:
        own = [*self.files, *filter(None, [self.phase, self.noise_scan, self.noise_phase]), *self.sidecars]
        own += filter(None, [self.context])
        own += [path for companion in self.companions.values() for path in files_of(companion)]
        return own + [path for echo in self.echoes for path in echo.inputs]

    def described(self, row: Row, root: Path) -> Row:
        """Add what is known of the source to a row."""
        files = [path for scan in self.members for path in (*scan.files, *filter(None, [scan.phase]))]
        modality = row.modality or self.modality
        return dataclasses.replace(row, files=files_named(files, root), modality=modality, description=self.description)

    def all_names(self, job: Job) -> list[str]:
        return [name for scan in self.members for name in scan.names(job)]

    def names(self, job: Job) -> list[str]:
        """Return the names of its outputs, with those that their records and sidecars would have."""
        outputs = self.outputs(job)
        names = list(outputs.values())
        for name in filter(None, map(outputs.get, ("image", "phase"))):
            names += [self.record_of(name), *(path.as_posix() for path in files_for(Path(name))[1:])]
            if not self.stays_raw and (suffix := known_suffix(Path(name))):
                names += [name[: -len(suffix)] + ending for ending in SIDECAR_SUFFIXES]
                names += [asl_context_name(Path(name)).as_posix()] * self.is_dicom
        return names

    def record_of(self, output: str) -> str:
        return raw_copy.record_name(output) if self.stays_raw else record_path(Path(output)).as_posix()

    def all_outputs(self, job: Job) -> list[str]:
        return [name for scan in self.members for name in scan.outputs(job).values()]

    def outputs(self, job: Job) -> dict[str, str]:
        """Return the name of each file or folder that the job writes for it, by role."""
        stem = self.output[: len(self.output) - len(known_suffix(Path(self.output)) or "")]
        names = {"image": self.output} | ({"phase": as_phase_name(self.output)} if self.phase else {})
        if self.stays_raw:
            stem = f"{raw_copy.RECORDS}/{stem}"
            names |= {"phase": Path(self.output).with_name(self.phase.name).as_posix()} if self.phase else {}
        if self.skipped:
            return {"image": self.output} if self.is_copied else {}
        for role in (role for role in EXTRAS if getattr(job, role)):
            word = role.replace("_", "")
            names[role] = (bids.described(stem, word, replace=True) if self.is_bids else f"{stem}_{word}") + ".nii.gz"
        return names | ({"report": stem + ".html"} if job.report else {})


def find_scans(job: Job) -> tuple[list[Scan], list[Row]]:
    """Return the scans, and rows for every other file that might be one."""
    root, is_bids = Path(job.input), bids.is_dataset(Path(job.input))
    paths, rows = _in_scope([path for path in files_under(root) if not path.is_relative_to(job.output)], root, is_bids)
    inherited = bids.Inheritance(root)
    if is_bids:
        scans = [_bids_scan(path, root, inherited, job) for path in filter(_is_nifti, paths)]
    else:
        scans = _plain_scans(paths, root, job)
    scans = [scan if scan.is_dicom else _with_sidecar_facts(scan, job) for scan in scans]
    taken = {path for scan in scans for path in scan.files}
    left = [path for path in paths if path not in taken and path.suffix.lower() not in _NEVER_DICOM]
    rows += rows_of_others(left, root, is_bids=is_bids)
    return _planned(scans, job, is_bids), rows


def participant_scans(job: Job, paths: list[Path]) -> list[Scan]:
    """Return the scans among a participant's files, for a copy of the dataset that passes as raw."""
    root, scans = Path(job.input), []
    inherited = bids.Inheritance(root)
    for path in filter(_is_nifti, paths):
        scan = _with_sidecar_facts(_bids_scan(path, root, inherited, job), job)
        skipped = "part of a field map" if path.parent.name == "fmap" else scan.skipped
        scans.append(dataclasses.replace(scan, output=scan.name, stays_raw=True, skipped=skipped, is_copied=False))
    return _planned(scans, job, is_bids=True)


def _is_nifti(path: Path) -> bool:
    return isinstance(format_of(path), Nifti)


def _planned(scans: list[Scan], job: Job, is_bids: bool) -> list[Scan]:
    scans = [dataclasses.replace(scan, is_wanted=_is_wanted(scan.name, job)) for scan in scans]
    scans = sorted(_with_companions(scans, job), key=lambda scan: scan.name)
    return _with_echoes_joined(scans) if is_bids and job.echoes_together else scans


def _in_scope(paths: list[Path], root: Path, is_bids: bool) -> tuple[list[Path], list[Row]]:
    """Return the files to look at, and a row for each folder that is left out."""
    earlier = {path.parent for path in paths if path.name == TABLE and path.parent != root}
    kept, left_out = [], defaultdict(list)
    for path in paths:
        top = path.relative_to(root).parts[0]
        if is_bids and not top.startswith("sub-"):
            left_out[root / top, "outside the sub-* folders of a BIDS dataset"].append(path)
        elif folder := next((parent for parent in path.parents if parent in earlier), None):
            left_out[folder, "the output of an earlier batch"].append(path)
        else:
            kept.append(path)
    rows = (row_of_folder(folder, files, root, note) for (folder, note), files in left_out.items())
    return kept, list(filter(None, rows))


def _with_sidecar_facts(scan: Scan, job: Job) -> Scan:
    facts = {"Modality": scan.modality, "SeriesDescription": ""}
    for path in (path for path in scan.sidecars if path.suffix.lower() == ".json"):
        # A damaged sidecar fails its scan later.
        with contextlib.suppress(InputError):
            facts |= facts_of({".json": read_sidecar(path)})
    modality, description = (str(facts[key] or "") for key in ("Modality", "SeriesDescription"))
    scan = dataclasses.replace(scan, modality=modality.upper(), description=description)
    if scan.is_bids:
        return scan
    # A map that cannot be read, such as a colour FA, is still only a map.
    found = sidecar_contents(facts, scan.modality or None)
    return dataclasses.replace(scan, skipped=reason_to_leave(found, job.given_contents))


def _with_companions(scans: list[Scan], job: Job) -> list[Scan]:
    """Give each scan its mask, guide and labels, and leave alone the scans that serve as one."""
    found = [find_companions(scan.name, job) for scan in scans]
    roles = {
        file.resolve(): role for companions, _ in found for role, path in companions.items() for file in files_of(path)
    }
    return [
        dataclasses.replace(scan, skipped=f"used as the job's {role}", is_copied=False)
        if roles and (role := roles.get(scan.files[0].resolve()))
        else dataclasses.replace(scan, companions=companions, fault=fault)
        for scan, (companions, fault) in zip(scans, found, strict=True)
    ]


def _with_echoes_joined(scans: list[Scan]) -> list[Scan]:
    groups: dict[tuple[str, bool, bool], list[Scan]] = {}
    for scan in scans:
        name = scan.name if scan.skipped else bids.without_echo(scan.name)
        groups.setdefault((name, scan.phase is None, scan.is_wanted), []).append(scan)
    return [dataclasses.replace(first, echoes=tuple(later)) for first, *later in groups.values()]


def _is_wanted(name: str, job: Job) -> bool:
    def fits(patterns: list[str]) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern.replace("\\", "/")) for pattern in patterns)

    return (not job.include or fits(job.include)) and not fits(job.exclude)


def _plain_scans(paths: list[Path], root: Path, job: Job) -> list[Scan]:
    """Pictures and arrays count only in a tree that has no other scans, or if the job's patterns pick the files."""
    images = images_among(paths)
    found = [_plain_scan(files, root) for files in images.values()]
    pictures = [scan for scan in found if is_picture_or_array(scan.files[0])]
    scans = [scan for scan in found if not is_picture_or_array(scan.files[0])]
    taken = {file for files in images.values() for file in files}
    others = [path for path in paths if path not in taken and path.suffix.lower() not in _NEVER_DICOM]
    scans += _dicom_scans(others, root, {Path(scan.name).parent for scan in scans}, job)
    return scans + [scan for scan in pictures if not scans or (job.include and _is_wanted(scan.name, job))]


def _plain_scan(files: list[Path], root: Path) -> Scan:
    path, name = files[0], files[0].relative_to(root)
    sidecars = list(sidecars_beside(path.parent, split_name(path)[0]).values())
    return Scan(name.as_posix(), files, writable_name(name).as_posix(), sidecars=sidecars, context=asl_context_of(path))


def _bids_scan(path: Path, root: Path, inherited: bids.Inheritance, job: Job) -> Scan:
    name, (stem, suffix) = path.relative_to(root), split_name(path)
    phase, noise_scan = bids.phase_of(path), bids.noise_scan_of(path)
    return Scan(
        name.as_posix(),
        [path],
        name.with_name(bids.described(stem, "denoised") + suffix).as_posix(),
        phase=phase,
        sidecars=inherited.sidecars(path) + (inherited.sidecars(phase) if phase else []),
        is_bids=True,
        kind=re.sub("(sub|ses|run)-[^_]*_", "", stem),
        skipped=bids.reason_to_skip(path, job.given_contents),
        context=asl_context_of(path),
        is_copied=bids.is_copied(path),
        modality={"pet": "PT", "ct": "", "micr": ""}.get(path.parent.name, "MR"),
        noise_scan=noise_scan,
        noise_phase=bids.phase_of(noise_scan) if noise_scan and phase else None,
    )


def _dicom_scans(paths: list[Path], root: Path, taken: set[Path], job: Job) -> list[Scan]:
    """A series lies in one folder. The same UID in another is another subject's copy, as anonymisers leave them."""
    if not paths:
        return []
    from lrframe.io.dicom.survey import survey_files

    scans = []
    for folder, files in itertools.groupby(sorted(paths, key=lambda path: path.parts[:-1]), lambda path: path.parent):
        found = survey_files(files)
        numbers = [series.number for series in found]
        for series in found:
            name = f"series-{series.number}"
            if numbers.count(series.number) > 1:
                name += f"-{zlib.crc32((series.study + series.uid).encode()):08x}"
            name = (folder.relative_to(root) / name).as_posix()
            scan = Scan(name, series.paths, name, is_dicom=True, kind=f"{series.modality} {series.description}")
            scans.append(dataclasses.replace(scan, modality=series.modality, description=series.description))
    # A series that has its folder to itself keeps the folder's name.
    homes = [Path(scan.name).parent for scan in scans]
    crowded = taken | {parent for home in (*homes, *taken) for parent in home.parents} | {Path()}
    crowded |= {home for home, later in itertools.pairwise(homes) if home == later}
    names = [scan.name if home in crowded else home.as_posix() for scan, home in zip(scans, homes, strict=True)]
    ending = ".nii.gz" * (job.dicom == "nifti")
    return [dataclasses.replace(scan, name=name, output=name + ending) for scan, name in zip(scans, names, strict=True)]
