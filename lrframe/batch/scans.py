"""Find the scans in a tree, and name their outputs."""

import dataclasses
import fnmatch
import itertools
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from lrframe.batch import bids
from lrframe.batch.cohort import TABLE
from lrframe.batch.job import EXTRAS, Job
from lrframe.io.names import MODULES, files_under, known_suffix, split_name
from lrframe.io.sidecars import SIDECAR_SUFFIXES
from lrframe.phase_output import as_phase_name

_LABEL_WORDS = re.compile(
    r"[a-z]*masks?|(a|d|prob)?seg(mentations?)?|(a|wm)parc|rois?|labels?|labelmap|parcellation|atlas"
)
_NEVER_DICOM = (*SIDECAR_SUFFIXES, ".toml", ".tsv", ".txt", ".csv", ".html", ".pdf")


@dataclass(frozen=True)
class Scan:
    """Names are relative, with forward slashes."""

    name: str
    files: list[Path]
    """A NIfTI file, or the files of a DICOM series."""
    output: str
    is_dicom: bool = False
    phase: Path | None = None
    sidecars: list[Path] = field(default_factory=list)
    """From the most general to its own."""
    is_bids: bool = False
    kind: str = ""
    """Outliers are sought among scans of one kind."""
    skipped: str | None = None
    """Why it is left alone."""
    noise_scan: Path | None = None
    noise_phase: Path | None = None
    echoes: tuple["Scan", ...] = ()
    """The later ones, which are denoised together with it."""

    @property
    def members(self) -> list["Scan"]:
        return [self, *self.echoes]

    @property
    def inputs(self) -> list[Path]:
        own = [*self.files, *filter(None, [self.phase, self.noise_scan, self.noise_phase]), *self.sidecars]
        return own + [path for echo in self.echoes for path in echo.inputs]

    def all_outputs(self, job: Job) -> list[str]:
        return [name for scan in self.members for name in scan.outputs(job).values()]

    def outputs(self, job: Job) -> dict[str, str]:
        """Return the name of each file or folder that the job writes for it, by role."""
        stem = self.output[: len(self.output) - len(known_suffix(Path(self.output)) or "")]
        names = {"image": self.output} | ({"phase": as_phase_name(self.output)} if self.phase else {})
        for role in (role for role in EXTRAS if getattr(job, role)):
            word = role.replace("_", "")
            names[role] = (bids.described(stem, word, replace=True) if self.is_bids else f"{stem}_{word}") + ".nii.gz"
        return names | ({"report": stem + ".html"} if job.report else {})


def find_scans(job: Job) -> list[Scan]:
    root, target = Path(job.input), Path(job.output)
    paths = list(files_under(root))
    outputs = {target} | {path.parent for path in paths if path.name == TABLE and path.parent != root}
    paths = [path for path in paths if outputs.isdisjoint(path.parents)]
    if is_bids := bids.is_dataset(root):
        paths = [path for path in paths if path.relative_to(root).parts[0].startswith("sub-")]
    scans, present, inherited = [], set(paths), bids.Inheritance(root)
    for path in (path for path in paths if MODULES.get(known_suffix(path) or "") == "nifti"):
        scans.append(_bids_scan(path, root, inherited) if is_bids else _plain_scan(path, root, present))
    if not is_bids:
        others = [path for path in paths if not known_suffix(path) and path.suffix.lower() not in _NEVER_DICOM]
        scans += _dicom_scans(others, root, {Path(scan.name).parent for scan in scans}, job)
    scans = sorted((scan for scan in scans if _is_wanted(scan.name, job)), key=lambda scan: scan.name)
    return _with_echoes_joined(scans) if is_bids and job.echoes_together else scans


def _with_echoes_joined(scans: list[Scan]) -> list[Scan]:
    groups: dict[tuple[str, bool], list[Scan]] = {}
    for scan in scans:
        name = scan.name if scan.skipped else bids.without_echo(scan.name)
        groups.setdefault((name, scan.phase is None), []).append(scan)
    return [dataclasses.replace(first, echoes=tuple(later)) for first, *later in groups.values()]


def _is_wanted(name: str, job: Job) -> bool:
    def fits(patterns: list[str]) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern.replace("\\", "/")) for pattern in patterns)

    return (not job.include or fits(job.include)) and not fits(job.exclude)


def _plain_scan(path: Path, root: Path, present: set[Path]) -> Scan:
    name, (stem, _) = path.relative_to(root).as_posix(), split_name(path)
    beside = (path.with_name(stem + spelling) for suffix in SIDECAR_SUFFIXES for spelling in (suffix, suffix.upper()))
    words = re.findall("[a-z]+", stem.lower())
    skipped = (
        "a label map" if any(map(_LABEL_WORDS.fullmatch, words)) else "a phase image" if words[-1:] == ["ph"] else None
    )
    return Scan(name, [path], name, sidecars=[one for one in beside if one in present], skipped=skipped)


def _bids_scan(path: Path, root: Path, inherited: bids.Inheritance) -> Scan:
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
        skipped=bids.reason_to_skip(path),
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
            scans.append(Scan(name, series.paths, name, is_dicom=True, kind=f"{series.modality} {series.description}"))
    # A series that has its folder to itself keeps the folder's name.
    homes = [Path(scan.name).parent for scan in scans]
    crowded = taken | {parent for home in (*homes, *taken) for parent in home.parents} | {Path()}
    crowded |= {home for home, later in itertools.pairwise(homes) if home == later}
    names = [scan.name if home in crowded else home.as_posix() for scan, home in zip(scans, homes, strict=True)]
    ending = ".nii.gz" * (job.dicom == "nifti")
    return [dataclasses.replace(scan, name=name, output=name + ending) for scan, name in zip(scans, names, strict=True)]
