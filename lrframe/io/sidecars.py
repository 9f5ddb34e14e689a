"""The .json, .bval and .bvec files that travel with a scan."""

import json
from pathlib import Path
from typing import Any

from lrframe.errors import InputError
from lrframe.io.guard import protect
from lrframe.io.units import units_named

SIDECAR_SUFFIXES = (".json", ".bval", ".bvec")
MAX_BYTES = 2**26


def spellings(folder: Path, stem: str, suffix: str) -> list[Path]:
    """Return the files of this name, with the ending in small letters or in capitals."""
    found = [path for path in (folder / (stem + suffix), folder / (stem + suffix.upper())) if path.is_file()]
    return found[:1] if len(found) == 2 and found[0].samefile(found[1]) else found


def sidecars_beside(folder: Path, stem: str) -> dict[str, Path]:
    found = {suffix: spellings(folder, stem, suffix) for suffix in SIDECAR_SUFFIXES}
    return {suffix: paths[0] for suffix, paths in found.items() if paths}


def name_parts(path: Path) -> tuple[list[str], str]:
    """Return the entities of a BIDS name, and its suffix."""
    *entities, suffix = path.name.partition(".")[0].split("_")
    return entities, suffix


def applies_to(sidecar: Path, image: Path, *, suffix: str | None = None) -> bool:
    """Under BIDS, a sidecar applies to each image at or below its folder that has its suffix and all of its entities.

    `suffix` is for a kind of sidecar that has one of its own, such as aslcontext.
    """
    (needed, own_suffix), (entities, image_suffix) = name_parts(sidecar), name_parts(image)
    return own_suffix == (suffix or image_suffix) and set(needed) <= set(entities)


def read_sidecars(folder: Path, stem: str, *, in_header: dict[str, bytes] | None = None) -> dict[str, bytes]:
    """Where the image's own header and a file beside it say the same thing, the header counts."""
    beside = {suffix: read_sidecar(path) for suffix, path in sidecars_beside(folder, stem).items()}
    in_header = in_header or {}
    sidecars = beside | in_header
    if ".json" in beside and ".json" in in_header:
        facts = facts_of(beside) | facts_of(in_header)
        sidecars[".json"] = beside[".json"] if facts == facts_of(beside) else as_json(facts)
    return sidecars


def as_json(facts: dict[str, Any]) -> bytes:
    return json.dumps(facts, indent=2).encode() + b"\n"


def read_sidecar(path: Path) -> bytes:
    protect([path])
    try:
        if path.stat().st_size <= MAX_BYTES:
            content = path.read_bytes()
            if path.suffix.lower() == ".json":
                json.loads(content, strict=False)
            return content
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON ({error}); mend it or move it away") from error
    raise InputError(f"{path}: is over 64 MiB, too large for a sidecar")


def modality_of(sidecars: dict[str, bytes]) -> str | None:
    return _text(sidecars, "Modality").upper() or ("MR" if ".bval" in sidecars else None)


def units_of(sidecars: dict[str, bytes]) -> str | None:
    return units_named(_text(sidecars, "Units"), modality_of(sidecars))


def facts_of(sidecars: dict[str, bytes]) -> dict[str, Any]:
    document = json.loads(sidecars.get(".json", b"{}"), strict=False)
    return document if isinstance(document, dict) else {}


def _text(sidecars: dict[str, bytes], key: str) -> str:
    value = facts_of(sidecars).get(key)
    return value if isinstance(value, str) else ""
