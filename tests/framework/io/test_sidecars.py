import json
from pathlib import Path

import numpy as np
import pytest
from pydicom.datadict import DicomDictionary

import lrframe
from lrframe.io.identifiers import without_identifiers

KEPT = {
    "Modality": "PT",
    "Manufacturer": "Siemens",
    "SoftwareVersions": "5.3.1.1",
    "PatientPosition": "HFS",
    "PatientWeight": 70,
    "ImageOrientationPatientDICOM": [1, 0, 0, 0, 1, 0],
    "SliceTiming": [0, 0.5],
    "TimeZero": "10:15:00",
    "InjectedRadioactivityUnits": "MBq",
    "Units": "mm^2/s",
    "B0FieldIdentifier": "pepolar",
    "MultipartID": "dwi_1",
    "TaskName": "rest",
    "IntendedFor": ["bids::sub-01/ses-20200101/func/sub-01_task-rest_bold.nii.gz"],
    "SOPClass": "1.2.840.10008.5.1.4.1.1.4",
    "FluidAttenuated": True,
    "00180081": {"vr": "DS", "Value": [30]},
}


def filtered(document):
    return json.loads(without_identifiers(json.dumps(document).encode()))


def test_what_analysis_needs_is_kept_and_identifiers_are_not():
    keys = """ScanDate BirthDate SubjectName subject_id PATIENTNAME AdmissionID ImageComments DeviceSerialNumber
    InstitutionAddress StationName ProcedureStepDescription SeriesDescription AcquisitionTime PatientAge 00100010
    (0008,0050) 0010|1040 x00081010 00291020 60004000 CoilSerialNumber"""
    assert filtered(dict.fromkeys([*keys.split(), "Patient's Name", "Station Name"], "secret") | KEPT) == KEPT


def test_no_name_or_date_in_the_dicom_dictionary_is_kept():
    # Group 4010 is for baggage scanners.
    entries = (entry for tag, entry in DicomDictionary.items() if tag >> 16 != 0x4010)
    keys = [keyword for kind, _, _, retired, keyword in entries if kind in ("PN", "DA", "DT") and not retired]
    assert len(keys) > 100 and filtered(dict.fromkeys(keys, "secret")) == {}


@pytest.mark.parametrize(
    "inner",
    [
        {"00081140": {"vr": "SQ", "Value": [{"00081155": {"vr": "UI", "Value": ["secret"]}}]}},
        {"12340010": {"vr": "PN", "Value": [{"Alphabetic": "secret"}]}},
        [[{"PatientID": "secret"}]],
        [{"tag": "(0010,0020)", "value": "secret"}],
        {"who": "secret^Ann"},
        {"when": ["secret", "2021-03-04T10:00:00"]},
        {"from": "secret/MR.1.3.12.2.1107.5.2.43.dcm"},
        {"1.3.12.2.1107.5.2.43": "secret"},
        {"log": "secret came on 2021-03-04", "visit": "secret, 4.3.2021"},
        {"contact": "secret@example.org"},
        {"from": "/data/secret/1.dcm", "to": "D:\\secret"},
        {"PatientName": "SECRET^ANN", "label": ["t1_secret_2"]},
        {"folder": "secret_0048213", "ids": {"00100020": {"vr": "LO", "Value": ["MR0048213"]}}},
    ],
)
def test_nested_identifiers_are_found(inner):
    copy = filtered({"EchoTime": 0.03, "more": inner})
    assert copy["EchoTime"] == 0.03 and "secret" not in json.dumps(copy)


@pytest.mark.parametrize("name", ["Jane Doe", "DOE, JANE", "Doe_Jane", "J. R. O'Neil", "Zoë van der Berg", "山田 太郎"])
def test_a_name_under_an_unknown_key_is_left_out(name):
    document = {"who": name, "Name": name, "more": {"seen": ["x", name]}, "pt_name": "doe", "rig": "the blue one"}
    assert filtered(document | {"extra": [{"key": "whom", "value": name}]}) == {
        "more": {},
        "rig": "the blue one",
        "extra": [{"key": "whom"}],
    }


def test_a_term_with_the_form_of_a_name_stays_under_a_known_key():
    keys = """Anaesthesia AttenuationCorrection BodyPart BodyPartExamined CoilCombinationMethod ConvolutionKernel
    ImageTypeText Instructions LabelingLocationDescription Manufacturer ManufacturersModelName ModeOfAdministration
    PharmaceuticalName PulseSequenceType Radiopharmaceutical ReceiveCoilName ReconMethodName ScanOptions Segment0_Name
    TaskName TracerName 0008|0070 DICOM.ScanOptions"""
    document = dict.fromkeys(keys.split(), "Spin Echo") | {
        "00180022": {"vr": "CS", "Value": ["HELICAL MODE"]},
        "all": [{"name": "Scan Options", "value": "HELICAL MODE"}],
    }
    assert filtered(document) == document


def test_what_analysis_needs_is_kept_even_if_it_repeats_the_name():
    assert filtered({"PatientName": "Siemens^Rest", "PatientID": "sub-01"} | KEPT) == KEPT


@pytest.fixture
def two_scans(command):
    for name in ("dwi.nii", "t1.nii"):
        lrframe.save(lrframe.Image(np.ones((4, 4, 4), np.float32)), name)
    Path("dwi.bval").write_text("0\n")
    Path("dwi.json").write_text('{"Modality": "MR"}')
    command("convert", "dwi.nii", "out.nii")


def test_a_replaced_image_takes_its_sidecars_with_it(command, two_scans):
    Path("out.BVEC").write_text("0\n0\n0\n")
    assert "Removed out.bval" in command("convert", "t1.nii", "out.nii", "--overwrite").stderr
    assert list(Path().glob("out*")) == [Path("out.nii")]


def test_a_namesake_is_found_in_a_folder_too_crowded_to_list(command, two_scans, monkeypatch):
    Path("out.nii").rename("out.nIi")
    monkeypatch.setattr("lrframe.io.names._MOST_LISTED", 1)
    assert "would share its sidecars with out." in command("convert", "t1.nii", "out.nii.gz", "--overwrite").stderr


def test_a_new_image_does_not_adopt_sidecars(command, two_scans):
    assert "would share its sidecars with out.nii" in command("convert", "t1.nii", "out.nii.gz", "--overwrite").stderr
    Path("out.nii").unlink()
    assert "would be taken for a sidecar" in command("convert", "t1.nii", "out.nii").stderr
    assert sorted(path.name for path in Path().glob("out*")) == ["out.bval", "out.json"]


def test_b_values_mean_mr(tmp_path):
    lrframe.save(lrframe.Image(np.ones((4, 4, 4, 2), np.float32)), tmp_path / "scan.nii")
    assert lrframe.load(tmp_path / "scan.nii").modality is None
    (tmp_path / "scan.bval").write_text("0 1000")
    assert lrframe.load(tmp_path / "scan.nii").modality == "MR"
