import json

import numpy as np
import pydicom
import pytest

import lrframe
from tests.support import data_file


@pytest.mark.parametrize(
    ("sidecar", "units"),
    [
        ({"Modality": "PT", "Units": "BQML"}, "Bq/ml"),
        ({"Units": "kBq/mL"}, "kBq/ml"),
        ({"Modality": "PT", "Units": "GML"}, "SUV"),
        ({"Modality": "CT"}, "HU"),
        ({"Modality": "CT", "Units": "arbitrary"}, None),
        ({"Modality": "PT"}, None),
        ({"Units": "Doe^Jane"}, None),
        ({"Units": ["Hz"]}, None),
    ],
)
def test_a_sidecar_gives_known_units_only(tmp_path, sidecar, units):
    np.save(tmp_path / "scan.npy", np.eye(4))
    (tmp_path / "scan.json").write_text(json.dumps(sidecar))
    assert lrframe.load(tmp_path / "scan.npy").units == units


@pytest.mark.parametrize(
    ("name", "units"),
    [
        ("ct_classic/in", "HU"),
        ("pet_ge/in", "Bq/ml"),
        ("mr_philips_dynamic/in", None),
        ("single/ct_enhanced.dcm", None),
    ],
)
def test_dicom_units_last_through_conversion_and_compression(command, name, units):
    path = data_file(f"dicom/{name}")
    assert lrframe.load(path).units == units
    for words in (
        ("convert", path, "a.nii"),
        ("compress", "a.nii", "a.lrz", "--ratio", 8),
        ("decompress", "a.lrz", "b.nii"),
    ):
        assert command(*words).exit_code == 0
    assert lrframe.load("b.nii").units == lrframe.decompress("a.lrz").units == units


def test_a_ct_localiser_is_not_in_hounsfield_units(tmp_path):
    header = pydicom.dcmread(data_file("dicom/single/ct_padding_j2k.dcm"))
    header.ImageType = ["ORIGINAL", "PRIMARY", "LOCALIZER"]
    header.save_as(tmp_path / "scout.dcm")
    assert lrframe.load(tmp_path / "scout.dcm").units is None


def test_values_are_written_with_their_units():
    image = lrframe.Image(np.eye(2), units="Bq/ml")
    assert [image.in_units(value) for value in (1750.2, 9.517, -0.01234)] == [
        "1,750 Bq/ml",
        "9.52 Bq/ml",
        "-0.0123 Bq/ml",
    ]
    assert lrframe.Image(np.eye(2)).in_units(999.7) == "1,000"
