"""Bring files in retired forms up to what a PACS takes today: big endian, and ACR-NEMA's missing attributes."""

import copy
import re

import numpy as np
from pydicom import Dataset, uid
from pydicom.datadict import DicomDictionary

from lrframe.io.dicom.tags import Tags

_WORD_SIZES = {"OW": 2, "OF": 4, "OL": 4, "OD": 8, "OV": 8}
_CLASSES = {"CT": uid.CTImageStorage, "MR": uid.MRImageStorage}
_RENAMED = {"ImagePosition": "ImagePositionPatient", "ImageOrientation": "ImageOrientationPatient"}
_MAY_BE_EMPTY = (
    "AccessionNumber",
    "AcquisitionNumber",
    "InstanceNumber",
    "Laterality",
    "PatientBirthDate",
    "PatientID",
    "PatientName",
    "PatientSex",
    "PositionReferenceIndicator",
    "ReferringPhysicianName",
    "StudyDate",
    "StudyID",
    "StudyTime",
)


def to_little_endian(header: Dataset) -> Dataset:
    """Return a copy in which every value has been parsed, so that it can be written in either order."""
    header = copy.deepcopy(header)
    for element in header.iterall():
        if (size := _WORD_SIZES.get(element.VR)) and element.value:
            element.value = np.frombuffer(element.value, f"u{size}").byteswap().tobytes()
    header.set_original_encoding(False, True, header.original_character_set)
    return header


def modernise(header: Dataset, study_uid: str, space_uid: str) -> None:
    """Give a file from before DICOM 3 its class and what that requires. Any other is left as it is."""
    tags = Tags(header)
    if tags.word("SOPClassUID"):
        return
    header.SOPClassUID = _CLASSES.get(tags.word("Modality"), uid.SecondaryCaptureImageStorage)
    missing: dict[str, object] = {
        **dict.fromkeys(_MAY_BE_EMPTY),
        **{new: tags.words(old) for old, new in _RENAMED.items() if old in header},
        "FrameOfReferenceUID": space_uid,
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL" if tags.word("Modality") == "CT" else "OTHER"],
        "PhotometricInterpretation": "MONOCHROME2",
        "SamplesPerPixel": 1,
        "StudyInstanceUID": study_uid,
    }
    header.update({keyword: value for keyword, value in missing.items() if keyword not in header})
    for element in list(header.elements()):
        representation = DicomDictionary.get(element.tag, [None])[0]
        if representation in ("DA", "TM") and isinstance(element.value, bytes):
            separator = r"\." if representation == "DA" else ":"
            header.add_new(element.tag, representation, re.sub(separator, "", element.value.decode("latin-1").strip()))
