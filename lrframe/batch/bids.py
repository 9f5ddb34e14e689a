"""What BIDS asks of a raw dataset's names and sidecars, and of a derivative's."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

import lrframe
from lrframe.arrays import Array
from lrframe.errors import InputError
from lrframe.io.names import known_suffix
from lrframe.io.sidecars import SIDECAR_SUFFIXES, read_sidecar
from lrframe.phase_output import as_phase_name

DESCRIPTION = "dataset_description.json"
IGNORED = "*.lrframe.toml\n*.html\n*.csv\n"

_RUNS = ("bold", "cbv", "dwi")
_LEFT_ALONE = {
    "a label map": "dseg|probseg|mask|defacemask",
    "a phase image": "phase|phase1|phase2|phasediff",
    "a computed map": ".*map|ADC|FA|colFA|trace|expADC|cbf|deltam|UNIT1",
    "a scan with no signal": "noRF",
}


def is_dataset(root: Path) -> bool:
    return (root / DESCRIPTION).is_file()


def _parts(path: Path) -> tuple[set[str], str]:
    """Return a name's entities, and its suffix."""
    *entities, suffix = path.name.partition(".")[0].split("_")
    return set(entities), suffix


def reason_to_skip(path: Path) -> str | None:
    entities, suffix = _parts(path)
    if "part-phase" in entities:
        return "a phase image, which goes with its magnitude"
    return next((reason for reason, pattern in _LEFT_ALONE.items() if re.fullmatch(pattern, suffix)), None)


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
        entities, suffix = _parts(image)
        folders = [self._root / parent for parent in reversed(image.relative_to(self._root).parents)]
        return [
            path
            for folder in folders
            for path in self._listing(folder)
            if _parts(path)[1] == suffix and _parts(path)[0] <= entities
        ]

    def _listing(self, folder: Path) -> list[Path]:
        if folder not in self._listings:
            found = (path for path in folder.iterdir() if path.suffix in SIDECAR_SUFFIXES)
            self._listings[folder] = sorted(found, key=lambda path: len(path.name))
        return self._listings[folder]


def derived_sidecars(root: Path, image: Path, sources: list[Path]) -> dict[str, bytes]:
    """Return all that applies to an image, in its own sidecars, since the derivative has none to inherit."""
    sidecars: dict[str, bytes] = {}
    facts: dict[str, Any] = {"SkullStripped": False}
    for path in Inheritance(root).sidecars(image):
        sidecars[path.suffix] = read_sidecar(path)
        if path.suffix == ".json" and isinstance(table := json.loads(sidecars[".json"], strict=False), dict):
            facts |= table
    # These name files of the raw dataset.
    facts.pop("IntendedFor", None)
    facts["Sources"] = [f"bids:raw:{path.relative_to(root).as_posix()}" for path in sources]
    return sidecars | {".json": json.dumps(facts, indent=2).encode() + b"\n"}


def phase_units(angles: Array, sidecar: bytes) -> str:
    """BIDS allows radians or arbitrary units. Of the arbitrary ones, a full turn in the scanner's integers is known."""
    low, high = float(np.nanmin(angles)), float(np.nanmax(angles))
    if json.loads(sidecar).get("Units") == "rad" or 1.9 * np.pi < high - low < 2.01 * np.pi:
        return "radians"
    for units, (least, most) in {"signed-4096": (-4096, 4096), "unsigned-4096": (0, 4096)}.items():
        if least <= low and high <= most and high - low > 0.95 * (most - least):
            return units
    raise InputError(f"the phase runs from {low:g} to {high:g} in unknown units; give --phase-units")


def description(source: Path, target: Path) -> bytes:
    facts = {
        "Name": "Denoised by lrframe",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "lrframe", "Version": lrframe.__version__}],
        "DatasetLinks": {"raw": Path(os.path.relpath(source, target)).as_posix()},
    }
    return json.dumps(facts, indent=2).encode() + b"\n"
