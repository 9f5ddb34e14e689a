"""What the files say that the values are: b-values, DICOM header, NIfTI intent, sidecar and BIDS name."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lrframe.errors import InputError
from lrframe.image import Contents, ContentsName, Image, Source
from lrframe.io.formats import Nifti, Pair, format_of, known_suffix
from lrframe.io.sidecars import applies_to, facts_of, name_parts, read_sidecar

UNWEIGHTED = 50.0
"""The b-value, in s/mm², under which a volume counts as b = 0."""

NON_IMAGES: dict[ContentsName, str] = {
    "map": "a computed map",
    "labels": "a label map",
    "phase": "a phase image",
    "vectors": "a vector field",
    "statistic": "a statistical map",
}
"""What each is called in a message."""

_IMAGE_TYPES: dict[str, ContentsName] = {"DIFFUSION": "diffusion", "ASL": "asl", "FMRI": "fmri"}
# In order of precedence: ASL and PET may have a task too.
_SIDECAR_KEYS: dict[str, ContentsName] = {
    "ArterialSpinLabelingType": "asl",
    "PostLabelingDelay": "asl",
    "FrameTimesStart": "dynamic",
    "TaskName": "fmri",
}
_SUFFIXES_BY_CONTENTS: dict[ContentsName, str] = {
    "image": "T1w T2w PDw T2starw FLAIR inplaneT1 inplaneT2 PDT2 angio T2star FLASH PD sbref epi m0scan noRF "
    "magnitude magnitude1 magnitude2 TB1DAM TB1EPI TB1AFI TB1SRGE RB1COR",
    "diffusion": "dwi",
    "fmri": "bold cbv",
    "asl": "asl",
    "dynamic": "pet",
    "contrasts": "MEGRE MESE VFA IRT1 MP2RAGE MPM MTS MTR",
    "map": "T1map T2map T2starmap R1map R2map R2starmap PDmap MTRmap MTsat UNIT1 T1rho MWFmap MTVmap Chimap S0map "
    "M0map ADC FA colFA expADC trace fieldmap TB1map RB1map TB1TFL TB1RFM cbf deltam",
    "phase": "phase phase1 phase2 phasediff",
    "labels": "dseg probseg mask defacemask",
}
BIDS_SUFFIXES = {suffix: name for name, suffixes in _SUFFIXES_BY_CONTENTS.items() for suffix in suffixes.split()}
# Of an MR image type. Philips calls a phase a "PHASE MAP", so phase comes first.
_NON_IMAGE_TYPES: dict[ContentsName, re.Pattern[str]] = {
    "phase": re.compile("P|PHASE|PHASE MAP|VELOCITY"),
    "map": re.compile(
        "(T[12]|B[01])_(UNSPECIFIED|SE|FFE|IR)|E?ADC|FA|TRACEW|COLFA|TENSOR.*|(.*[ _]|T1|T2|B0|B1)?MAP|FIELDMAPHZ"
        "|R2_STAR|T2_STAR|FF|FAT_FRAC.*|R?CB[FV]|MTT|TTP|SUB|SUBTRACTION|UNI"
    ),
}
# FA with a number is a flip angle.
_MAP_DESCRIPTION = re.compile(
    r"(^|[^a-z])([de]?ADC|FA(?![ _=]*\d)|CB[FV]|apparent diffusion|fractional aniso\w*)($|[^a-z0-9])", re.IGNORECASE
)
# From nifti1.h. Codes 2006 to 2009 and 2016 to 2018 are the warps of FSL's fnirt and topup.
_INTENTS: dict[int, ContentsName] = {
    **dict.fromkeys(range(2, 25), "statistic"),
    **dict.fromkeys((1001, 1011, 2005), "map"),
    **dict.fromkeys((1002, 1003, 2002), "labels"),
    **dict.fromkeys((*range(1004, 1011), *range(2006, 2010), *range(2016, 2019)), "vectors"),
}
_DYNAMIC_MODALITIES = ("PT", "NM", "CT", "US", "XA", "RF")


def non_image_type(image_type: Iterable[object]) -> ContentsName | None:
    """Return "phase" or "map" if the terms of an Image Type, after its first two, say so."""
    terms = list(map(str, image_type))
    return next((name for name, pattern in _NON_IMAGE_TYPES.items() if any(map(pattern.fullmatch, terms))), None)


def non_image_series(kind: str, is_derived: bool, description: str) -> ContentsName | None:
    """Read the kind of a DICOM series' frames. Some scanners name a map only in the description of a derived series."""
    if kind == "phase":
        return "phase"
    return "map" if kind == "map" or (is_derived and _MAP_DESCRIPTION.search(description)) else None


def bids_contents(path: Path) -> Contents | None:
    """Return what a BIDS name says."""
    entities, suffix = name_parts(path)
    if not (entities and entities[0].startswith(("sub-", "tpl-"))):
        return None
    if "part-phase" in entities:
        return Contents("phase", "its name has part-phase")
    return Contents(BIDS_SUFFIXES[suffix], f"its name ends in {suffix}") if suffix in BIDS_SUFFIXES else None


def contents_of_type(image_type: Iterable[object]) -> ContentsName | None:
    """Read DICOM's Image Type, which converters copy into the sidecar."""
    words = set(map(str, image_type))
    return next((name for word, name in _IMAGE_TYPES.items() if word in words), None)


def stated_contents(image: Image, given: ContentsName | None = None) -> Contents | None:
    """Return what the user or else the files say, if anything."""
    count = math.prod(image.frames_shape)
    # Of a series, "image" only denies that it is a map or the like.
    if given and (given != "image" or count == 1):
        return Contents(given, "you said so")
    if not given and (found := _non_image(image)):
        return found
    if count == 1:
        return Contents("image", "it is a single image")
    if max(_b_values(image.source) or [0]) >= UNWEIGHTED:
        return Contents("diffusion", "it has b-values")
    if image.source and (found := _in_headers(image.source, count)):
        return found
    if image.modality in _DYNAMIC_MODALITIES:
        return Contents("dynamic", f"its modality is {image.modality}")
    return None


def is_stated_scan(image: Image) -> bool:
    """Tell whether the files vouch that the values are as a scanner measured them."""
    if (source := image.source) is None:
        return False
    is_original = _image_type(source)[:1] == ["ORIGINAL"]
    return source.is_dicom or is_original or image.modality == "CT" or bids_contents(source.path) is not None


def _non_image(image: Image) -> Contents | None:
    if (source := image.source) is None:
        return None
    if source.contents in NON_IMAGES:
        return Contents(source.contents, f"its {'DICOM ' * source.is_dicom}header says so")
    if source.is_dicom:
        return None
    if isinstance(format_of(source.path), Nifti | Pair):
        # Imported here because nibabel is slow to load.
        from lrframe.io.nifti import header_of

        if (header := header_of(image)) is not None and (code := int(header["intent_code"])) in _INTENTS:
            return Contents(_INTENTS[code], f"its NIfTI intent code is {code}")
    if typed := sidecar_contents(facts_of(source.sidecars), image.modality):
        return typed
    named = bids_contents(source.path)
    return named if named and named.name in NON_IMAGES else None


def sidecar_contents(facts: dict[str, Any], modality: str | None) -> Contents | None:
    """Return what the values are, if a sidecar says that they are no image."""
    terms = facts.get("ImageType")
    if modality in ("MR", None) and isinstance(terms, list) and (typed := non_image_type(terms[2:])):
        return Contents(typed, "its sidecar's ImageType says so")
    return None


def _image_type(source: Source) -> list[object]:
    terms = facts_of(source.sidecars).get("ImageType")
    return terms if isinstance(terms, list) else []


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
    if source.contents and source.contents not in NON_IMAGES:
        return Contents(source.contents, "its DICOM header says so")
    facts = facts_of(source.sidecars)
    for key, name in _SIDECAR_KEYS.items():
        if key in facts:
            return Contents(name, f"its sidecar has {key}")
    suffix = "" if source.is_dicom else name_parts(source.path)[1]
    if (named := BIDS_SUFFIXES.get(suffix, "image")) not in ("image", *NON_IMAGES):
        return Contents(named, f"its name ends in {suffix}")
    if typed := contents_of_type(_image_type(source)):
        return Contents(typed, "its sidecar's ImageType says so")
    if isinstance(echoes := facts.get("EchoTime"), list) and len(set(map(str, echoes))) == count:
        return Contents("contrasts", "each volume has its own echo time")
    return None


def asl_context_name(image: Path) -> Path:
    stem = image.name[: len(image.name) - len(known_suffix(image) or "")]
    return image.with_name(stem.removesuffix("_asl") + "_aslcontext.tsv")


def asl_context_for(image: Image, path: Path) -> dict[Path, bytes]:
    """Return the aslcontext.tsv that must go beside a file, if only a DICOM header told controls from labels."""
    source = image.source
    if not (source and source.sidecars and len(source.labelling) == math.prod(image.series_shape)):
        return {}
    lines = ["volume_type", *(kind or "n/a" for kind, _ in source.labelling)]
    return {asl_context_name(path): "".join(f"{line}\n" for line in lines).encode()}


def asl_context_of(image: Path) -> Path | None:
    """Return the aslcontext.tsv that has a scan's name, or that it inherits under BIDS."""
    stem = image.name.partition(".")[0]
    for own in (asl_context_name(image), image.with_name(stem.removesuffix("asl") + "aslcontext.tsv")):
        if own.is_file():
            return own
    if not (stem.startswith("sub-") and stem.endswith("_asl")):
        return None
    for folder in image.absolute().parents:
        fitting = [path for path in folder.glob("*aslcontext.tsv") if applies_to(path, image, suffix="aslcontext")]
        if fitting or not folder.name.startswith(("perf", "ses-", "sub-")):
            return max(fitting, key=lambda path: len(path.name), default=None)
    return None


def volume_types(source: Source | None, count: int) -> list[str] | None:
    """Return what each volume of an ASL series is, from its header or the aslcontext.tsv that BIDS puts beside it."""
    if source and len(source.labelling) == count:
        return [kind for kind, _ in source.labelling]
    if source is None or source.is_dicom or (path := asl_context_of(source.path)) is None:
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
    """Return a word for each volume's post-labelling delay. They are alike unless the files list them."""
    if source and len(source.labelling) == count:
        return [delay for _, delay in source.labelling]
    delays = facts_of(source.sidecars).get("PostLabelingDelay") if source else None
    return list(map(str, delays)) if isinstance(delays, list) and len(delays) == count else [""] * count
