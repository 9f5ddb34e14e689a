"""The .json, .bval and .bvec files that travel with a scan."""

import functools
import json
import logging
import re
from pathlib import Path
from typing import Any

from lrframe.errors import InputError
from lrframe.io.units import units_named

SIDECAR_SUFFIXES = (".json", ".bval", ".bvec")
MAX_BYTES = 2**26

_log = logging.getLogger(__name__)
# What converters copy from DICOM headers when told not to anonymise.
_IDENTIFYING_KEY = re.compile(
    r"(Other)?Patient(?!Position|Orientation|Weight|Size).*|.*Physician.*|Operator.*|Accession.*|StudyID"
    r"|(Study|Series|SOP|MediaStorageSOP)InstanceUID|(Acquisition|Study|Series|Content)Date(Time)?",
    re.IGNORECASE,
)


def read_sidecars(folder: Path, stem: str) -> dict[str, bytes]:
    sidecars = {}
    for suffix in SIDECAR_SUFFIXES:
        paths = (folder / (stem + spelling) for spelling in (suffix, suffix.upper()))
        if path := next(filter(Path.is_file, paths), None):
            sidecars[suffix] = read_sidecar(path)
    return sidecars


def read_sidecar(path: Path) -> bytes:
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
    return _text(sidecars, "Modality").upper() or None


def units_of(sidecars: dict[str, bytes]) -> str | None:
    return units_named(_text(sidecars, "Units"), modality_of(sidecars))


def facts_of(sidecars: dict[str, bytes]) -> dict[str, Any]:
    document = json.loads(sidecars.get(".json", b"{}"), strict=False)
    return document if isinstance(document, dict) else {}


def _text(sidecars: dict[str, bytes], key: str) -> str:
    value = facts_of(sidecars).get(key)
    return value if isinstance(value, str) else ""


# Outputs are planned several times, and the user is told once.
@functools.lru_cache(maxsize=1)
def without_identifiers(content: bytes) -> bytes:
    """Return a JSON sidecar as it is or, if it identifies the patient, without the keys that do."""
    dropped: set[str] = set()

    def keep_others(table: dict[str, Any]) -> dict[str, Any]:
        dropped.update(filter(_IDENTIFYING_KEY.fullmatch, table))
        return {key: value for key, value in table.items() if key not in dropped}

    document = json.loads(content, object_hook=keep_others, strict=False)
    if not dropped:
        return content
    _log.info("The copy of the .json sidecar leaves out %s.", ", ".join(sorted(dropped)))
    return json.dumps(document, indent=2).encode() + b"\n"
