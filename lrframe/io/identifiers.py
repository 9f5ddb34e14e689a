"""Leave what could identify a patient out of a JSON sidecar, or out of a header's keys in that form."""

import functools
import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_log = logging.getLogger(__name__)
_PROFILE = Path(__file__).with_name("confidential_attributes.txt")
# Weight and size give a PET scan's SUV. The others, from BIDS, dcm2niix and Slicer, only look like identifiers.
_KEPT = re.compile(
    r"patient(weight|size|position|orientation)|0010(1020|1030)|(multipart|cogatlas|cogpo|(software)?rr)id"
    r"|subjectartefactdescription|segment\d+id"
)
# Converters and people name the profile's attributes in their own ways, as in ScanDate or subject_name.
_OTHER_NAMES = re.compile(
    r"^(other)?(patient|subject|participant)|(patient|subject|participant|first|last|family|given|full|sur)name"
    r"|(?<!up)(?<!candi)(?<!vali)date|birth|timestamp|comment|serial(n|$)|address|email|phonenumber|telephone"
    r"|physician|reviewer|evaluator|procedurestep|^operator|accession|institution|hospital|(instance|study|series)uid"
    r"|commandhistory|^(pat|pt|subj?|person)name|^(volunteer|proband)|initials$"
)
_OTHER_WORDS = {"id", "ids", "uid", "uids", "guid", "uuid", "mrn", "ssn", "dob", "age", "sex", "gender", "phone"}
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_TAG = re.compile(r"(?:0?x)?([0-9a-f]{4})(?:0?x)?([0-9a-f]{4})")
# MITK, 3D Slicer and MINC spell attributes as DICOM_0010_0020, DICOM.StationName and dicom_0x0010:el_0x0020.
_DICOM_PREFIX = re.compile(r"^dicom[^a-z0-9]", re.IGNORECASE)
_TAG_IN_KEY = re.compile(r"(?<![a-z0-9])(?:0x)?([0-9a-f]{4})[^a-z0-9](?:el_)?(?:0x)?([0-9a-f]{4})(?![a-z0-9])")
_CURVES_AND_OVERLAYS = re.compile(r"50......|60..[34]000")
_IDENTIFYING_TEXT = re.compile(
    r"^(19|20)\d\d([-/.]?)(0[1-9]|1[0-2])\2[0-3]\d($|[T ]?\d\d:?\d\d)"  # a date, perhaps with a time
    r"|(?<!\d)(?<!\d\.)(?!1\.2\.840\.10008\.)([012](\.\d+){5}|2\.25\.\d{10})"  # a UID, but not the standard's own
    r"|^[^\W\d]{2}[\w '-]{0,62}\^[^\W\d]{2}"  # a name as DICOM writes it
    r"|(?<![\d.])(?<!ses-)((19|20)\d\d-[01]\d-[0-3]\d|[0-3]?\d[/.][0-3]?\d[/.](19|20)\d\d(?!\.?\d))"  # a date within
    r"|\w@[\w-]+\.[A-Za-z]{2}"  # an e-mail address
    r"|^(/(?!sub-|ses-|func/|dwi/|perf/)[^/]+/|[A-Za-z]:[/\\]|\\\\\w)"  # a full path
)
# What these keys hold may come up again in free text.
_NAMING = re.compile(
    r"(other)?(patient|subject|participant)(birth)?(name|id|date)s?|(first|last|family|given|full|sur)name"
    r"|001000[123]0|mrn|accessionnumber"
)
# Analysis needs these, and they may well repeat a name such as "sub-01" or "Siemens^Phantom".
_NEEDED = re.compile(r"intendedfor|b0field|multipartid|(raw)?sources|task|manufacturer|modality|imagetype|units|tracer")
_SHORTEST_WORD, _SHORTEST_NUMBER = 3, 5
# "Jane Doe" has the form of "Spin Echo", so only its key can tell which it is. These name a part of an acquisition.
_TECHNICAL = re.compile(
    r"(type|method|technique|mode|scheme|units|direction|version|shape|string|regimen|strategy|kernel|filter|scanner)s?$"
    r"|^(anaesthesia|bodypart|instructions|labeling|modeof|pharmaceutical|recon|resolution|sample|segment)"
    r"|coil|contrast|correction|encoding|orientation|sequence|software"
)
_NAME_WORD = re.compile(r"[^\W\d_]+(?:[-'\u2019.][^\W\d_]+)*\.?")
_PARTICLES = {"al", "bin", "da", "de", "del", "den", "der", "di", "du", "la", "le", "van", "von"}
_LONGEST_NAME, _MOST_NAME_WORDS = 64, 5


# Outputs are planned several times, and the user is told once.
@functools.lru_cache(maxsize=1)
def without_identifiers(content: bytes) -> bytes:
    """Return a JSON sidecar as it is or, if it could identify the patient, without the entries that could."""
    dropped: set[str] = set()
    names = _names_in(content)

    def keep_others(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table = {key.lower(): value for key, value in pairs}
        is_element, is_attribute = _is_identifying_element(table), _is_known_element(table)
        unsafe = {
            key
            for key, value in pairs
            if is_element
            or _is_identifying_key(key)
            or is_identifying_value([key, value])
            or _repeats(names, key, value)
            or (any(map(_reads_as_name, _texts_in(value))) and not (is_attribute or _is_explained(key)))
        }
        dropped.update("..." if is_identifying_value(key) else key for key in unsafe)
        return {key: value for key, value in pairs if key not in unsafe}

    document = json.loads(content, object_pairs_hook=keep_others, strict=False)
    if is_identifying_value(document):
        document = keep_others([("its list", document)])
    if not dropped:
        return content
    _log.info("The output's metadata leaves out %s.", ", ".join(sorted(dropped)))
    return json.dumps(document, indent=2).encode() + b"\n"


def _names_in(content: bytes) -> set[str]:
    """Return the words of the patient's names and numbers, wherever a sidecar gives them."""
    names: set[str] = set()

    def collect(pairs: list[tuple[str, Any]]) -> list[Any]:
        for key, value in pairs:
            if _NAMING.fullmatch(_plain(_DICOM_PREFIX.sub("", key))):
                names.update(_words_of(str(value) if isinstance(value, int) else value))
        # In DICOM's own JSON, a value lies in a table beside its type.
        return [value for _, value in pairs]

    json.loads(content, object_pairs_hook=collect, strict=False)
    return {name for name in names if len(name) >= (_SHORTEST_NUMBER if name.isdecimal() else _SHORTEST_WORD)}


def _repeats(names: set[str], key: str, value: Any) -> bool:
    return bool(names) and not names.isdisjoint(_words_of(value)) and not _NEEDED.match(_plain(key))


def _reads_as_name(text: str) -> bool:
    """Tell whether a text is like "Jane Doe", "DOE, J." or "van_Dyk_Ann"."""
    if len(text) > _LONGEST_NAME:
        return False
    words = [word for word in re.findall(r"[^\s,_]+", text) if word not in _PARTICLES]
    return 2 <= len(words) <= _MOST_NAME_WORDS and all(_NAME_WORD.fullmatch(w) and not w[0].islower() for w in words)


def _is_explained(key: str) -> bool:
    """Tell whether a key is known to hold something other than a person's name."""
    name = _plain(key := _DICOM_PREFIX.sub("", key))
    if _NEEDED.match(name) or _TECHNICAL.search(name) or _TAG.fullmatch(name) or _TAG_IN_KEY.search(key.lower()):
        return True
    from pydicom.datadict import keyword_dict

    return key.replace(" ", "") in keyword_dict


def _words_of(value: Any) -> set[str]:
    return {word for text in _texts_in(value) for word in re.findall(r"[^\W\d_]+|\d+", text.casefold())}


def _texts_in(value: Any) -> Iterator[str]:
    """Yield a text, or those in a list at any depth. Tables are filtered by their keys."""
    waiting = [value]
    while waiting:
        if isinstance(one := waiting.pop(), list):
            waiting += one
        elif isinstance(one, str):
            yield one


@functools.lru_cache(maxsize=4096)
def _is_identifying_key(key: str) -> bool:
    key, is_attribute = _DICOM_PREFIX.subn("", key)
    if is_attribute and (tags := _TAG_IN_KEY.findall(key.lower())):
        return any(_is_in_profile(group + element) for group, element in tags)
    if _KEPT.fullmatch(name := _plain(key)):
        return False
    words = map(str.lower, _WORD.findall(key))
    return _is_in_profile(name) or bool(_OTHER_NAMES.search(name)) or not _OTHER_WORDS.isdisjoint(words)


def _is_identifying_element(table: dict[str, Any]) -> bool:
    """Tell whether a table is one attribute, with its name or type beside its value, that is to go."""
    names = map(_plain, _labels_of(table))
    return "value" in table and (table.get("vr") in ("PN", "DA", "DT") or any(map(_is_in_profile, names)))


def _is_known_element(table: dict[str, Any]) -> bool:
    return "value" in table and ("vr" in table or any(map(_is_explained, _labels_of(table))))


def _labels_of(table: dict[str, Any]) -> list[str]:
    return [str(table[key]) for key in ("tag", "keyword", "name", "key") if key in table]


def is_identifying_value(value: Any) -> bool:
    """Tell whether a text, or any in a list, is a name or a full path, or holds a date, a UID or an e-mail address."""
    return any(map(_IDENTIFYING_TEXT.search, _texts_in(value)))


def _is_in_profile(name: str) -> bool:
    if tag := _TAG.fullmatch(name):
        name, is_private = tag[1] + tag[2], int(tag[1], 16) % 2
        if is_private or _CURVES_AND_OVERLAYS.fullmatch(name):
            return True
    return name in _profile() and not _KEPT.fullmatch(name)


def _plain(key: str) -> str:
    """Spell "Patient's Name" as "patientname", and "(0010,0010)" as "00100010"."""
    return re.sub(r"'s\b|[^a-z0-9]", "", key.lower())


@functools.cache
def _profile() -> frozenset[str]:
    """Return the tags and the keywords."""
    rows = (row for row in _PROFILE.read_text(encoding="ascii").lower().splitlines() if not row.startswith("#"))
    return frozenset(word for row in rows for word in row.split())
