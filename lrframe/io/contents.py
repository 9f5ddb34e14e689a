"""What the files say that a series holds: its b-values, DICOM header, sidecar and BIDS name."""

import math
from collections.abc import Iterable

from lrframe.errors import InputError
from lrframe.image import Contents, ContentsName, Image, Source
from lrframe.io.sidecars import facts_of, read_sidecar

UNWEIGHTED = 50.0
"""The b-value, in s/mm², under which a volume counts as b = 0."""

_IMAGE_TYPES: dict[str, ContentsName] = {"DIFFUSION": "diffusion", "ASL": "asl", "FMRI": "fmri"}
# In order of precedence: ASL and PET may have a task too.
_SIDECAR_KEYS: dict[str, ContentsName] = {
    "ArterialSpinLabelingType": "asl",
    "PostLabelingDelay": "asl",
    "FrameTimesStart": "dynamic",
    "TaskName": "fmri",
}
_BIDS_SUFFIXES: dict[str, ContentsName] = {
    "dwi": "diffusion",
    "bold": "fmri",
    "cbv": "fmri",
    "asl": "asl",
    "pet": "dynamic",
    **dict.fromkeys(("MEGRE", "MESE", "VFA", "IRT1", "MP2RAGE", "MPM", "MTS", "MTR"), "contrasts"),
}
_DYNAMIC_MODALITIES = ("PT", "NM", "CT", "US", "XA", "RF")


def contents_of_type(image_type: Iterable[object]) -> ContentsName | None:
    """Read DICOM's Image Type, which converters copy into the sidecar."""
    words = set(map(str, image_type))
    return next((name for word, name in _IMAGE_TYPES.items() if word in words), None)


def stated_contents(image: Image, given: ContentsName | None = None) -> Contents | None:
    """Return what the user or else the files say, if anything."""
    count = math.prod(image.frames_shape)
    if given:
        return Contents(given, "you said so")
    if count == 1:
        return Contents("image", "it is a single image")
    if max(_b_values(image.source) or [0]) >= UNWEIGHTED:
        return Contents("diffusion", "it has b-values")
    if image.source and (found := _in_headers(image.source, count)):
        return found
    if image.modality in _DYNAMIC_MODALITIES:
        return Contents("dynamic", f"its modality is {image.modality}")
    return None


def check_b_values(image: Image) -> None:
    weights, count = _b_values(image.source), math.prod(image.frames_shape)
    if weights is not None and len(weights) not in (count, *image.frames_shape):
        raise InputError(
            f"the .bval file has {len(weights)} b-values, but the image has {count} volumes; mend it or move it away"
        )


def _b_values(source: Source | None) -> list[float] | None:
    if source is None or ".bval" not in source.sidecars:
        return None
    try:
        return [float(word) for word in source.sidecars[".bval"].decode("utf-8-sig").replace(",", " ").split()]
    except ValueError:
        raise InputError("the .bval file holds something other than numbers; mend it or move it away") from None


def _in_headers(source: Source, count: int) -> Contents | None:
    if source.contents:
        return Contents(source.contents, "its DICOM header says so")
    facts = facts_of(source.sidecars)
    for key, name in _SIDECAR_KEYS.items():
        if key in facts:
            return Contents(name, f"its sidecar has {key}")
    suffix = "" if source.is_dicom else source.path.name.partition(".")[0].rpartition("_")[2]
    if suffix in _BIDS_SUFFIXES:
        return Contents(_BIDS_SUFFIXES[suffix], f"its name ends in {suffix}")
    if isinstance(types := facts.get("ImageType"), list) and (typed := contents_of_type(types)):
        return Contents(typed, "its sidecar's ImageType says so")
    if isinstance(echoes := facts.get("EchoTime"), list) and len(set(map(str, echoes))) == count:
        return Contents("contrasts", "each volume has its own echo time")
    return None


def volume_types(source: Source | None, count: int) -> list[str] | None:
    """Return what each volume of an ASL series is, from the aslcontext.tsv that BIDS puts beside it."""
    if source is None or source.is_dicom:
        return None
    path = source.path.with_name(source.path.name.partition(".")[0].removesuffix("asl") + "aslcontext.tsv")
    if not path.is_file():
        return None
    lines = read_sidecar(path).decode("utf-8-sig", errors="replace").lower().splitlines()
    types = [line.split()[0] for line in lines if line.strip()][1:]
    # Scans with no signal at the end may have been split off.
    if len(types) < count or set(types[count:]) - {"norf"}:
        raise InputError(
            f"the aslcontext.tsv file lists {len(types)} volumes under its heading, but the image has {count}; "
            "mend it or move it away"
        )
    return types[:count]


def label_delays(source: Source | None, count: int) -> list[str]:
    """Return a word for each volume's post-labelling delay. They are alike unless the sidecar lists them."""
    delays = facts_of(source.sidecars).get("PostLabelingDelay") if source else None
    return list(map(str, delays)) if isinstance(delays, list) and len(delays) == count else [""] * count
