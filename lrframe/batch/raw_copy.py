"""What a denoised copy of a raw BIDS dataset holds beside its scans, and where lrframe's own files go in it."""

import contextlib
import dataclasses
import json
import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lrframe
from lrframe.batch import bids
from lrframe.batch.cohort import PAGE, TABLE
from lrframe.batch.link_labels import with_safe_labels
from lrframe.denoising.result import Result
from lrframe.errors import InputError
from lrframe.image import Image
from lrframe.io.atomic import make_folder
from lrframe.io.contents import BIDS_SUFFIXES
from lrframe.io.formats import known_suffix
from lrframe.io.identifiers import without_identifiers
from lrframe.io.names import DICOM_SUFFIXES, RECORD_SUFFIX, files_under, files_with_stem, record_path
from lrframe.io.sidecars import as_json, facts_of, read_sidecar
from lrframe.io.temporaries import temporary_for, uninterrupted
from lrframe.jobs.outputs import Outputs

_log = logging.getLogger(__name__)
RECORDS = "code/lrframe"
"""Beside its scan, a record would fit a script's pattern *_T1w.nii*."""
_IGNORE_FILE = ".bidsignore"
_BACKUP_ENDING = re.compile(r"(?<=\.json)(~|[._-](bak|backup|old|orig)\d*)$", re.IGNORECASE)
_NOT_COPIED = {
    "sourcedata": "not copied, as source files may identify patients",
    "derivatives": "not copied, as it was computed from the scans before denoising",
}


@dataclass(frozen=True, kw_only=True)
class RawOutputs(Outputs):
    """Writes no sidecars. The dataset's own are copied instead, so that each scan inherits what it did before."""

    records: Path

    def write(self, parts: list[Image], results: list[Result]) -> None:
        with temporary_for(self.image) as folder:
            make_folder(folder)
            phase = self.phase and dataclasses.replace(self.phase, path=folder / self.phase.path.name)
            Outputs.write(dataclasses.replace(self, image=folder / self.image.name, phase=phase), parts, results)
            with uninterrupted:
                for path in ([self.phase.path] if self.phase else []) + [self.image]:
                    record_path(folder / path.name).replace(record_path(self.records / path.name))
                    (folder / path.name).replace(path)


def record_name(name: str) -> str:
    return f"{RECORDS}/{name}{RECORD_SUFFIX}"


def participants(root: Path) -> list[str]:
    return sorted(path.name for path in root.glob("sub-*") if path.is_dir())


def shared_files(root: Path, target: Path) -> tuple[list[Path], dict[Path, str]]:
    """Return the files that belong to no participant, and why each of the other folders is not copied."""
    files, left_out, own = [], {}, {bids.DESCRIPTION, TABLE, PAGE, *participants(root)}
    for path in sorted(path for path in root.glob("[!.]*") if path.name not in own and path != target):
        if path.name in _NOT_COPIED or bids.is_dataset(path):
            left_out[path] = _NOT_COPIED.get(path.name, "not copied, as it is another dataset")
        else:
            files += files_in(path, target) if path.is_dir() else [path]
    return files, left_out


def files_in(folder: Path, target: Path) -> list[Path]:
    """Include the broken links that DataLad leaves until a file is fetched, so that they are missed."""
    broken = (path for path in folder.rglob("[!.]*") if path.is_symlink() and not path.exists())
    return sorted(path for path in {*files_under(folder), *broken} if not path.is_relative_to(target))


def is_dicom(path: Path) -> bool:
    """Recordings such as EEG can start like DICOM without a preamble, so only the ending and the preamble count."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return path.suffix.lower() in DICOM_SUFFIXES or file.read(132)[128:] == b"DICM"
    return False


def content_of(path: Path, root: Path) -> Path | bytes:
    """Return a scan's sidecar without identifiers, or any other file's path. Those describe columns such as `age`."""
    named = path.with_name(_BACKUP_ENDING.sub("", path.name))
    if named.suffix.lower() != ".json" or not (named.stem.rpartition("_")[2] in BIDS_SUFFIXES or _has_scan(named)):
        return path
    facts = facts_of({".json": (original := read_sidecar(path))})
    relabelled = with_safe_labels(facts, root, path)
    cleaned = without_identifiers(original if relabelled == facts else as_json(relabelled))
    if "IntendedFor" in facts.keys() - facts_of({".json": cleaned}).keys():
        _log.warning("%s: its IntendedFor holds a date or a UID, and is left out; rename those scans.", path.name)
    return cleaned


def _has_scan(sidecar: Path) -> bool:
    return any(map(known_suffix, files_with_stem(sidecar.parent, sidecar.stem)))


def dataset_files(root: Path, target: Path) -> dict[str, bytes]:
    """Return the files that differ from the input's. They depend on no option, so every job writes the same."""
    ignored = read_sidecar(root / _IGNORE_FILE) if (root / _IGNORE_FILE).is_file() else b""
    lines = [*ignored.removeprefix(b"\xef\xbb\xbf").splitlines(), TABLE.encode(), PAGE.encode(), b""]
    return {bids.DESCRIPTION: _description(root, target), _IGNORE_FILE: b"\n".join(lines)}


def _description(root: Path, target: Path) -> bytes:
    facts = facts_of({".json": read_sidecar(root / bids.DESCRIPTION)})
    makers = _tables(facts.get("GeneratedBy"))
    if any(maker.get("Name") == "lrframe" for maker in makers):
        raise InputError(f"{root}: lrframe has denoised this dataset already; give the original")
    told = f"Denoised the scans. {RECORDS} has a record of each; scans without one are unchanged."
    facts["GeneratedBy"] = [{"Name": "lrframe", "Version": lrframe.__version__, "Description": told}, *makers]
    facts.setdefault("DatasetType", "raw")
    if doi := facts.pop("DatasetDOI", None):
        facts["SourceDatasets"] = [*_tables(facts.get("SourceDatasets")), {"DOI": doi}]
    if isinstance(links := facts.get("DatasetLinks"), dict):
        for name, link in links.items():
            if isinstance(link, str) and ":" not in link and not link.startswith("/"):
                links[name] = bids.link_to(Path(os.path.normpath(root / link)), target)
    return json.dumps(facts, indent=2).encode() + b"\n"


def _tables(value: Any) -> list[dict[str, Any]]:
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict)]
