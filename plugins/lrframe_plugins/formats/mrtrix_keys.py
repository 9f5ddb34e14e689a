"""The keys of an MRtrix header that describe the scan, to and from a JSON sidecar."""

import json
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from lrframe.io import as_json, facts_of, without_identifiers
from lrframe.plugin import Array, Image
from lrframe_plugins.formats.common import sidecars_of

type Keys = dict[str, list[str]]
"""The lines of each key."""

STRUCTURE = ("dim", "vox", "layout", "datatype", "transform", "scaling", "file")
# MRtrix puts the patient's name and date of birth in comments, and folders' names in command_history.
_NOT_FACTS = (*STRUCTURE, "dw_scheme", "comments", "command_history", "mrtrix_version")
_DIRECTIONS = ("PhaseEncodingDirection", "SliceEncodingDirection")
_ALWAYS_TEXT = ("SoftwareVersions", "ManufacturersModelName", "ConversionSoftwareVersion")


def as_numbers(line: str) -> list[float]:
    return [float(word) for word in line.replace(",", " ").split()]


def as_line(numbers: Iterable[float]) -> str:
    return ",".join(f"{number + 0:.15g}" for number in numbers)


def json_sidecar(keys: Keys, to_header: Array) -> dict[str, bytes]:
    """`to_header` is the 3 x 3 matrix from the image's axes to the header's."""
    facts = _turned(_facts(keys), to_header.T)
    return {".json": as_json(facts)} if facts else {}


def facts_in(sidecars: dict[str, bytes]) -> dict[str, Any]:
    """Return the entries of a JSON sidecar that a header can and may hold."""
    facts = facts_of({".json": without_identifiers(sidecars.get(".json", b"{}"))})
    return {
        key: value for key, value in facts.items() if re.fullmatch(r"\w[\w .-]*", key) and key.lower() not in _NOT_FACTS
    }


def keys_to_write(image: Image, original: Keys, to_header: Array) -> Keys:
    before, facts = _facts(original), _turned(facts_in(sidecars_of(image)), to_header)
    keys = {
        key: original[key] if key in before and before[key] == fact else _lines(fact) for key, fact in facts.items()
    }
    history = [_program(line) for line in original.get("command_history", [])]
    own = "lrframe denoise" if "[record." in (image.record or "") else "lrframe"
    return keys | {"command_history": [*filter(None, history), own]}


def _program(command: str) -> str:
    """Keep the name and version of a command, but not its arguments or its path."""
    if command in ("lrframe", "lrframe denoise"):
        return command
    name = re.match(r"(?:/\S*/)?([a-z0-9_]+) ", command)
    version = re.search(r"  \(version=[\w.-]+\)$", command)
    return name[1] + version[0] if name and version else ""


def _facts(keys: Keys) -> dict[str, Any]:
    facts = {key: [_parsed(key, line) for line in lines] for key, lines in keys.items() if key not in _NOT_FACTS}
    return {key: values if len(values) > 1 or key == "pe_scheme" else values[0] for key, values in facts.items()}


def _parsed(key: str, line: str) -> Any:
    for text in () if key in _ALWAYS_TEXT and not line.startswith('"') else (line, f"[{line}]"):
        try:
            return json.loads(text, parse_constant=_refuse, parse_float=_finite)
        except ValueError:
            continue
    return line


def _refuse(word: str) -> None:
    raise ValueError(f"JSON has no {word}")


def _finite(word: str) -> float:
    if not math.isfinite(number := float(word)):
        _refuse(word)
    return number


def _lines(fact: Any) -> list[str]:
    """As in MRtrix, a list of numbers takes one line, and a table or a list of words takes several."""
    is_several = isinstance(fact, list) and len(fact) > 1 and all(isinstance(item, list | str) for item in fact)
    return [_line(item) for item in fact] if is_several else [_line(fact)]


def _line(fact: Any) -> str:
    if isinstance(fact, str) and fact.isprintable() and "#" not in fact and _parsed("", fact.strip() or "0") == fact:
        return fact
    # A # would start a comment.
    text = json.dumps(fact, separators=(",", ":")).replace("#", r"\u0023")
    is_row = isinstance(fact, list) and len(fact) > 1 and all(type(item) in (int, float) for item in fact)
    return text[1:-1] if is_row else text


def _turned(facts: dict[str, Any], matrix: Array) -> dict[str, Any]:
    """Restate the keys that name voxel axes, for axes that `matrix` swaps and reverses."""
    if np.array_equal(matrix, np.eye(3)):
        return facts
    facts = ({"SliceEncodingDirection": "k"} if "SliceTiming" in facts else {}) | facts
    for key in (key for key in _DIRECTIONS if re.fullmatch("[ijk]-?", str(facts.get(key)))):
        vector = matrix[:, "ijk".index(facts[key][0])] * (-1 if "-" in facts[key] else 1)
        facts[key] = "ijk"[np.abs(vector).argmax()] + "-" * int(vector.sum() < 0)
    # Many programs take no notice of a minus sign here.
    if str(facts.get("SliceEncodingDirection")).endswith("-") and isinstance(facts.get("SliceTiming"), list):
        facts |= {
            "SliceEncodingDirection": facts["SliceEncodingDirection"][0],
            "SliceTiming": facts["SliceTiming"][::-1],
        }
    if "pe_scheme" in facts:
        facts["pe_scheme"] = [[*np.rint(matrix @ row[:3]).astype(int).tolist(), *row[3:]] for row in facts["pe_scheme"]]
    return facts
