"""What BIDS asks of a raw dataset's names and sidecars, and of a derivative's."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

import lrframe
from lrframe.batch.link_labels import with_safe_labels
from lrframe.denoising.contents import reason_to_leave
from lrframe.io.contents import bids_contents
from lrframe.io.formats import known_suffix
from lrframe.io.sidecars import SIDECAR_SUFFIXES, applies_to, name_parts, read_sidecar
from lrframe.jobs.phase_output import as_phase_name

DESCRIPTION = "dataset_description.json"
# BIDS has no suffix for a noise map, a rank map or a residual.
_NOT_IN_BIDS = ("noisemap", "rankmap", "residual")
IGNORED = "*.lrframe.toml\n*.html\n*.csv\n" + "".join(f"*desc-{word}_*\n*{word.title()}_*\n" for word in _NOT_IN_BIDS)

_RUNS = ("bold", "cbv", "dwi")


def is_dataset(root: Path) -> bool:
    return (root / DESCRIPTION).is_file()


def _parts(path: Path) -> tuple[set[str], str]:
    entities, suffix = name_parts(path)
    return set(entities), suffix


def reason_to_skip(path: Path, given: str | None) -> str | None:
    """Say why a file is left alone, if its name shows it. `given` is the job's contents."""
    entities, suffix = _parts(path)
    if "part-phase" in entities:
        return "a phase image, which goes with its magnitude"
    return "a scan with no signal" if suffix == "noRF" else reason_to_leave(bids_contents(path), given)


def is_copied(path: Path) -> bool:
    """A field map is of use only beside its magnitude, so the derivative needs both."""
    return path.parent.name == "fmap" and not path.name.partition(".")[0].endswith("mask") and "_part-" not in path.name


def phase_of(magnitude: Path) -> Path | None:
    if "part-mag" not in _parts(magnitude)[0]:
        return None
    stem = as_phase_name(magnitude.name[: -len(known_suffix(magnitude) or "")])
    return next(filter(Path.is_file, (magnitude.with_name(stem + ending) for ending in (".nii.gz", ".nii"))), None)


def noise_scan_of(image: Path) -> Path | None:
    """Return the magnitude of the noRF scan beside a functional or diffusion run, whose entities the run has too."""
    (entities, suffix), found = _parts(image), []
    for path in sorted(image.parent.glob("*_noRF.nii*")):
        own = _parts(path)[0] - {"part-mag"}
        is_meant = f"mod-{suffix}" in own or suffix in _RUNS
        if is_meant and own <= entities | {f"mod-{suffix}"} and known_suffix(path):
            found.append((len(own), path))
    return max(found)[1] if found else None


def without_echo(name: str) -> str:
    return re.sub("_echo-[0-9]+(?=_[^/]*$)", "", name)


def described(stem: str, word: str, *, replace: bool = False) -> str:
    """Put a word in the name's `desc` entity, which comes last."""
    start, _, suffix = stem.rpartition("_")
    if "_desc-" not in start:
        return f"{start}_desc-{word}_{suffix}"
    earlier = re.sub("[dD]enoised$", "", start) if replace else start
    return f"{earlier}{word if earlier.endswith('-') else word.capitalize()}_{suffix}"


class Inheritance:
    """A sidecar applies to every file at or under its folder that has its suffix and all of its entities."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._listings: dict[Path, list[Path]] = {}

    def sidecars(self, image: Path) -> list[Path]:
        folders = [self._root / parent for parent in reversed(image.relative_to(self._root).parents)]
        return [path for folder in folders for path in self._listing(folder) if applies_to(path, image)]

    def _listing(self, folder: Path) -> list[Path]:
        if folder not in self._listings:
            found = (path for path in folder.iterdir() if path.suffix.lower() in SIDECAR_SUFFIXES)
            self._listings[folder] = sorted(found, key=lambda path: len(path.name))
        return self._listings[folder]


def derived_sidecars(
    root: Path, image: Path, found: list[Path], sources: list[Path], given: str | None
) -> dict[str, bytes]:
    """Return all that applies to an image, in its own sidecars, since the derivative has none to inherit.

    `found` are the sidecars of a magnitude and its phase, either of which `image` may be.
    """
    applying = (path for path in dict.fromkeys(found) if applies_to(path, image))
    sidecars: dict[str, bytes] = {}
    facts: dict[str, Any] = {"SkullStripped": False}
    for path in sorted(applying, key=lambda path: (len(path.parts), len(path.name))):
        sidecars[suffix := path.suffix.lower()] = read_sidecar(path)
        if suffix == ".json" and isinstance(table := json.loads(sidecars[".json"], strict=False), dict):
            facts |= table
    facts = with_safe_labels(facts, root, image)
    if links := facts.get("IntendedFor"):
        subject = image.relative_to(root).parts[0]
        relinked = [_relinked(str(link), root, subject, given) for link in np.ravel(links)]
        facts["IntendedFor"] = relinked if isinstance(links, list) else relinked[0]
    facts["Sources"] = [f"bids:raw:{path.relative_to(root).as_posix()}" for path in sources]
    return sidecars | {".json": json.dumps(facts, indent=2).encode() + b"\n"}


def _relinked(link: str, root: Path, subject: str, given: str | None) -> str:
    """Point a link at the denoised scan, or at the raw one if there is none. It is a BIDS URI, or under the subject."""
    if link.startswith("bids:") and not link.startswith("bids::"):
        return link
    link = link.replace("\\", "/")
    name = link.removeprefix("bids::") if link.startswith("bids::") else f"{subject}/{link}"
    path, ending = root / name, known_suffix(Path(name))
    is_phase = "_part-phase_" in name and path.with_name(path.name.replace("_part-phase_", "_part-mag_")).exists()
    is_written = is_phase or is_copied(path) or not reason_to_skip(path, given)
    if not (ending and name.startswith("sub-") and os.path.lexists(path) and is_written):
        return f"bids:raw:{name}"
    folder, slash, _ = link.rpartition("/")
    return folder + slash + described(path.name[: -len(ending)], "denoised") + path.name[-len(ending) :]


def link_to(source: Path, target: Path) -> str:
    try:
        return Path(os.path.relpath(source, target)).as_posix()
    except ValueError:
        # No relative path leads from one Windows drive to another.
        return source.as_uri()


def description(source: Path, target: Path) -> bytes:
    facts = {
        "Name": "Denoised by lrframe",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "lrframe", "Version": lrframe.__version__}],
        "DatasetLinks": {"raw": link_to(source, target)},
    }
    return json.dumps(facts, indent=2).encode() + b"\n"
