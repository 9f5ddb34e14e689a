"""Makers' private tags, in small series whose right values are known."""

import dataclasses
import json

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from pydicom import encaps, uid

import lrframe
from lrframe.denoising.contents import known_contents
from lrframe.denoising.labelling import Labelling
from lrframe.io.contents import volume_types
from tests.series import as_slices, item, ramp, write_file, write_series

GE = {"Manufacturer": "GE MEDICAL SYSTEMS", "ScanningSequence": ["EP", "SE"], "InPlanePhaseEncodingDirection": "COL"}
CREATORS = {
    0x001910: "GEMS_ACQU_01",
    0x002110: "GEMS_RELA_01",
    0x002111: "SIEMENS MR SDI 02",
    0x004310: "GEMS_PARM_01",
    0x006510: "Image Private Header",
    0x200110: "Philips Imaging DD 001",
    0x200510: "Philips MR Imaging DD 001",
    0x200514: "Philips MR Imaging DD 005",
    0x200515: "Philips MR Imaging DD 006",
}


def private(elements):
    def change(header):
        for tag, (representation, value) in elements.items():
            header.add_new((tag >> 16, tag >> 8 & 0xFF), "LO", CREATORS[tag >> 8])
            header.add_new(tag, representation, value)

    return {"change": change}


def write_volumes(folder, count, each, slices=3, **values):
    """Write MR volumes whose values rise with their number. `each` takes a volume and a slice."""
    positions = [(0, 0, 2 * (index % slices)) for index in range(count * slices)]
    values = {"Modality": "MR", **values}
    return write_series(
        folder, ramp(count * slices), positions=positions, each=lambda index: each(*divmod(index, slices)), **values
    )


def converted(folder, **options):
    lrframe.save(lrframe.load(folder, **options), folder.with_name("out.nii"))
    return nibabel.load(folder.with_name("out.nii")), json.loads(folder.with_name("out.json").read_text())


def gradients(folder):
    converted(folder)
    return np.loadtxt(folder.with_name("out.bval")).tolist(), np.loadtxt(folder.with_name("out.bvec")).T


@pytest.mark.parametrize(("phase", "expected"), [("COL", [-0.36, 0.48, 0.8]), ("ROW", [-0.48, -0.36, 0.8])])
def test_ge_shells_scale_with_the_squared_length_of_the_vector(phase, expected, tmp_path, caplog):
    shells = [0, 3000, 1000, 0, 2000]

    def tags(volume, _):
        vector = np.sqrt(shells[volume] / 3000) * np.array([0.36, 0.48, 0.8])
        parts = {0x001910BB + axis: ("DS", f"{part:.4f}") for axis, part in enumerate(vector)}
        return private(parts | {0x00431039: ("IS", [10**9 + 3000 * (volume > 0), 8, 0, 0])})

    folder = write_volumes(tmp_path / "in", 5, tags, **GE | {"InPlanePhaseEncodingDirection": phase})
    b_values, vectors = gradients(folder)
    assert b_values == shells
    np.testing.assert_allclose(vectors, np.outer(np.sign(shells), expected), atol=1e-3)
    assert ("Check the .bvec" in caplog.text) == (phase == "ROW")


def test_canon_directions_come_from_the_comment(tmp_path):
    def tags(volume, _):
        return {"DiffusionBValue": 1500, "ImageComments": "b=1500(0.000,-0.445,0.895)"} if volume == 0 else {}

    folder = write_volumes(tmp_path / "in", 2, tags, Manufacturer="CANON_MEC", InPlanePhaseEncodingDirection="COL")
    b_values, vectors = gradients(folder)
    assert b_values == [1500, 0]
    np.testing.assert_allclose(vectors, [[0.445, 0, 0.895], [0, 0, 0]])


def test_the_user_is_told_when_directions_are_not_found(tmp_path, caplog):
    converted(write_volumes(tmp_path / "in", 2, lambda volume, _: {"DiffusionBValue": 800 * volume}))
    assert np.loadtxt(tmp_path / "out.bval").tolist() == [0, 800]
    assert "No .bvec" in caplog.text and not (tmp_path / "out.bvec").exists()


@pytest.mark.parametrize("is_alone", [True, False])
def test_old_philips_diffusion_is_ordered_by_its_tags_and_loses_its_trace(is_alone, tmp_path):
    table = [(0, "I", [0, 0, 0], 3), (800, "O", [1, 0, 0], 1), (800, "O", [0, 0.6, 0.8], 2), (800, "I", [0, 0, 0], 3)]
    numbers = np.random.default_rng(1).permutation(12).reshape(4, 3)

    def tags(volume, place):
        b_value, direction, vector, number = table[volume]
        elements = {0x20011003: ("FL", b_value), 0x20011004: ("CS", direction)}
        elements |= {0x200510B0 + axis: ("FL", part) for axis, part in enumerate(vector)}
        elements |= {0x20051412: ("IS", 1 + (volume > 0)), 0x20051413: ("IS", number)}
        return {"InstanceNumber": int(numbers[volume, place]), **private(elements)}

    folder = write_volumes(tmp_path / "in", 4, tags, Manufacturer="Philips Medical Systems", ScanningSequence="SE")
    for number in () if is_alone else (1, 2):
        write_series(folder, ramp(2), prefix=f"0-{number}", SeriesNumber=number, SeriesInstanceUID=f"2.25.1{number}")
    image, _ = converted(folder, series=4)
    np.testing.assert_array_equal(as_slices(image.get_fdata()), ramp(9).reshape(3, 3, 6, 8))
    assert np.loadtxt(tmp_path / "out.bval").tolist() == [0, 800, 800]
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out.bvec").T, [[0, 0, 0], [1, 0, 0], [0, -0.6, 0.8]], atol=1e-6)


@pytest.mark.parametrize(
    "elements",
    [
        lambda volume: {0x20051596: ("IS", volume + 1), 0x20051412: ("IS", 9 - volume)},
        lambda volume: {0x20011008: ("IS", volume % 2), 0x20051429: ("CS", ["CONTROL", "LABEL"][volume // 2 % 2])},
    ],
    ids=["diffusion", "labels"],
)
def test_philips_instance_and_acquisition_numbers_may_be_random(elements, tmp_path):
    numbers = np.random.default_rng(0).permutation(24).reshape(8, 3).tolist()

    def tags(volume, place):
        number = numbers[volume][place]
        order = {
            "InstanceNumber": number,
            "AcquisitionNumber": number % 5 == 0,
            "TemporalPositionIdentifier": volume // 4,
        }
        return {key: int(value) for key, value in order.items()} | private(elements(volume))

    image = lrframe.load(write_volumes(tmp_path, 8, tags, Manufacturer="Philips"))
    np.testing.assert_array_equal(as_slices(image.data), ramp(24).reshape(8, 3, 6, 8))


def test_philips_controls_and_labels_are_paired_by_their_tags_at_each_delay(tmp_path):
    def tags(volume, place):
        elements = {0x20011008: ("IS", volume % 2), 0x20051429: ("CS", ["CONTROL", "LABEL"][volume // 2 % 2])}
        return {"TemporalPositionIdentifier": volume // 4} | private(elements)

    image = lrframe.load(write_volumes(tmp_path, 8, tags, Manufacturer="Philips"))
    assert image.source.contents == "asl"
    assert np.array(Labelling.of(image).pairs).tolist() == [[[0, 4], [2, 6]], [[1, 5], [3, 7]]]
    for name, context in {"a.nii": "a_aslcontext.tsv", "sub-1_asl.nii.gz": "sub-1_aslcontext.tsv"}.items():
        lrframe.save(image, tmp_path / name)
        assert (tmp_path / context).read_text() == "volume_type\n" + "control\ncontrol\nlabel\nlabel\n" * 2
        assert volume_types(lrframe.load(tmp_path / name).source, 8) == volume_types(image.source, 8)
        assert known_contents(lrframe.load(tmp_path / name)).name == "asl"


@pytest.mark.parametrize("kind", ["1.3.46.670589.11.0.0.12.2", uid.RawDataStorage])
def test_an_object_without_pixels_is_passed_over(kind, tmp_path):
    header = pydicom.dcmread(write_series(tmp_path, ramp(3)) / "000.dcm")
    del header[0x00280100:]
    header.SOPClassUID = header.file_meta.MediaStorageSOPClassUID = kind
    header.save_as(tmp_path / "XX_0004")
    np.testing.assert_array_equal(as_slices(lrframe.load(tmp_path).data), ramp(3))


def write_grid(path, slices, volume, syntax=uid.ExplicitVRLittleEndian, has_tiles=True):
    sheet = np.concatenate([slices, np.zeros_like(slices[:1])]).reshape(2, 3, 6, 8).swapaxes(1, 2).reshape(12, 24)
    tiles = [item(ImagePositionPatient=[0, 0, -2 * k], AcquisitionTime=f"12000{volume}.{k}") for k in range(5)]
    elements = {0x00651009: ("FD", 950.0 * volume), 0x00651037: ("FD", [0.6, 0.8, 0])}
    values = {"ImageType": ["ORIGINAL", "PRIMARY", "M", "VFRAME"], "ImageOrientationPatient": [0, 1, 0, -1, 0, 0]}
    values |= private(elements | ({0x00651051: ("SQ", tiles)} if has_tiles else {}))
    values |= {"ScanningSequence": "EP", "RepetitionTime": 1000, "InstanceNumber": volume}
    write_file(path, sheet, Modality="MR", Manufacturer="UIH", **values)
    header = pydicom.dcmread(path)
    header.file_meta.TransferSyntaxUID = syntax
    header.save_as(path, enforce_file_format=True)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_a_uih_grid_is_cut_into_slices_and_written_back(syntax, tmp_path):
    volumes = ramp(10).reshape(2, 5, 6, 8)
    for number, volume in enumerate(volumes):
        write_grid(tmp_path / f"in/{number}.dcm", volume, number, syntax)
    image, facts = converted(tmp_path / "in")
    np.testing.assert_array_equal(as_slices(image.get_fdata()), volumes[:, ::-1])
    assert image.affine[2, 2:].tolist() == [2, -8]
    assert facts["SliceTiming"] == [0.4, 0.3, 0.2, 0.1, 0]
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out.bvec")[:, 1], [0.6, -0.8, 0])
    lrframe.save(lrframe.load(tmp_path / "in"), tmp_path / "back")
    assert pydicom.dcmread(tmp_path / "back/1.dcm").PixelData == pydicom.dcmread(tmp_path / "in/1.dcm").PixelData


def test_a_uih_grid_without_its_tiles_is_refused_as_such(tmp_path):
    write_grid(tmp_path / "0.dcm", ramp(5), 0, has_tiles=False)
    with pytest.raises(lrframe.InputError, match="A UIH grid needs its private tags"):
        lrframe.load(tmp_path)


def test_ge_volumes_of_reversed_polarity_are_placed_the_right_way_up(tmp_path):
    elements = {0x0019109C: ("LO", "epi_pepolar"), 0x001910B3: ("DS", 2), 0x0021104F: ("SS", 3)}
    parts = lrframe.load_parts(write_volumes(tmp_path, 4, lambda *_: private(elements), **GE))
    upright = [nibabel.as_closest_canonical(nibabel.Nifti1Image(part.data, part.affine)) for part in parts]
    np.testing.assert_allclose(upright[0].affine, upright[1].affine)
    stored = ramp(12).reshape(4, 3, 6, 8)
    for image, expected in zip(upright, (stored[::2, :, ::-1], stored[1::2]), strict=True):
        np.testing.assert_array_equal(as_slices(image.get_fdata()[::-1]), expected)


def write_acquisitions(folder, depths, **values):
    numbers = [number for number, part in enumerate(depths) for _ in part]
    positions = [(0, 0, depth) for part in depths for depth in part]
    return write_series(
        folder, ramp(len(numbers)), positions=positions, each=lambda i: {"AcquisitionNumber": numbers[i]}, **values
    )


@pytest.mark.parametrize(
    ("depths", "width", "shapes"),
    [
        ([range(0, 16, 2), range(4, 14, 2)], 2, [(8,), (5,)]),
        ([range(0, 16, 2), range(4, 14, 2), range(0, 16, 2)], 2, [(8, 2), (5,)]),
        ([range(0, 16, 2), range(14, 24, 2)], 2, [(8,), (5,)]),
        ([range(0, 12, 2), range(1, 13, 2)], 2, [(6,), (6,)]),
        ([range(0, 12, 2), range(1, 13, 2)], 1, [(12,)]),
        ([range(0, 8, 2), range(8, 16, 2)], 2, [(8,)]),
    ],
    ids=["shorter", "shorter between", "overlap", "half a slice apart", "two passes", "two slabs"],
)
def test_acquisitions_in_one_series(depths, width, shapes, tmp_path):
    parts = lrframe.load_parts(write_acquisitions(tmp_path, depths, SliceThickness=width))
    assert [part.data.shape[2:] for part in parts] == shapes
    if len(parts) > 1:
        np.testing.assert_array_equal(as_slices(parts[1].data), ramp(14)[len(depths[0]) :][: len(depths[1])])


@pytest.mark.parametrize("lost", [[17], [8], [6, 7], [5, 6], [13, 15]])
def test_lost_files_are_not_taken_for_a_shorter_acquisition(lost, tmp_path):
    write_acquisitions(tmp_path, [range(0, 12, 2)] * 3)
    for number in lost:
        (tmp_path / f"{number:03}.dcm").unlink()
    with pytest.raises(lrframe.InputError, match="a file is missing"):
        lrframe.load(tmp_path)


@pytest.mark.parametrize(
    ("times", "repetition", "step", "is_even"),
    [
        (["235950", "235958", "000006", "000014"], 5, 8, True),
        (["120000", "120002", "120005", "120007"], 2500, 2.5, True),
        (["120000", "120008", "120016", "120100"], 5, 20, False),
    ],
)
def test_the_time_step_is_that_between_volumes(times, repetition, step, is_even, tmp_path, caplog):
    def tags(volume, _):
        return {"AcquisitionNumber": volume, "AcquisitionTime": times[volume]}

    image, facts = converted(write_volumes(tmp_path / "in", 4, tags, MRAcquisitionType="3D", RepetitionTime=repetition))
    assert image.header["pixdim"][4] == facts["RepetitionTime"] == step
    assert ("unevenly timed" not in caplog.text) == is_even


def test_pet_frames_keep_their_times(tmp_path):
    def tags(volume, _):
        return {"AcquisitionTime": f"1200{[10, 20, 50][volume]}", "ActualFrameDuration": [10000, 30000, 60000][volume]}

    _, facts = converted(write_volumes(tmp_path / "in", 3, tags, Modality="PT", SeriesTime="120000"))
    assert (facts["FrameTimesStart"], facts["FrameDuration"]) == ([10, 20, 50], [10, 30, 60])


@pytest.mark.parametrize(
    ("axis", "sign", "name", "lines"), [("COL", 1, "j-", 6), ("COL", 0, "j", 6), ("ROW", 1, "i", 8)]
)
def test_siemens_readout_and_slice_times(axis, sign, name, lines, tmp_path, caplog):
    def tags(volume, place):
        time = f"12000{2 * volume + [0, 1.25, 0.625][place]:.3f}"
        return {"AcquisitionTime": time, **private({0x0021111C: ("IS", sign), 0x00211153: ("FD", 20.0)})}

    values = {"Manufacturer": "Siemens", "ScanningSequence": "EP", "InPlanePhaseEncodingDirection": axis}
    _, facts = converted(write_volumes(tmp_path / "in", 2, tags, RepetitionTime=2000, **values))
    assert (facts["PhaseEncodingDirection"], facts["SliceTiming"]) == (name, [0, 1.25, 0.625])
    assert facts["TotalReadoutTime"] == pytest.approx((lines - 1) / lines / 20)
    assert "lacks" not in caplog.text


def test_ge_readout_and_pause_are_found_and_what_is_missing_is_named(tmp_path, caplog):
    def tags(volume, place):
        elements = {0x0043102C: ("SS", 636), 0x00431083: ("DS", [0.666667, 1]), 0x0043107C: ("FL", 0.055)}
        return private(elements | {0x0021105E: ("DS", f"{volume * (2.055 + 0.5 * place):.3f}")})

    values = {"AcquisitionMatrix": [128, 0, 0, 128], "ScanOptions": "PFF", "RepetitionTime": 2000}
    image, facts = converted(write_volumes(tmp_path / "in", 2, tags, **GE, **values))
    assert facts["EffectiveEchoSpacing"] == pytest.approx(0.055332 / 127)
    assert facts["RepetitionTime"] == 2.055 == pytest.approx(image.header["pixdim"][4])
    assert (facts["SliceTiming"], facts["PhaseEncodingAxis"]) == ([0, 0.5, 1], "j")
    assert "PhaseEncodingDirection" not in facts and "lacks PhaseEncodingDirection, which" in caplog.text


@pytest.mark.parametrize("fault", [None, "swapped", "one slice swapped", "foreign"])
def test_like_checks_each_volume(fault, tmp_path):
    rng = np.random.default_rng(0)
    clean = 1000 + 200 * rng.standard_normal((3, 32, 32)) + 20 * rng.standard_normal((4, 3, 32, 32))
    noisy = (clean + 20 * rng.standard_normal(clean.shape)).astype(np.int16)
    positions = [(0, 0, 2 * (index % 3)) for index in range(12)]
    series = lrframe.load(write_series(tmp_path / "in", noisy.reshape(12, 32, 32), positions=positions, Modality="MR"))
    if fault == "foreign":
        clean[2] = rng.permutation(clean[2], axis=1)
    elif fault:
        where = 1 if "slice" in fault else slice(None)
        clean[[1, 2], where] = clean[[2, 1], where]
    image = dataclasses.replace(series, data=clean.T[:, ::-1], source=None)
    if fault:
        with pytest.raises(lrframe.InputError, match="volume 3 of" if fault == "foreign" else "volumes 2 and 3"):
            lrframe.save(image, tmp_path / "out", like=tmp_path / "in")
        assert not (tmp_path / "out").exists()
    else:
        lrframe.save(image, tmp_path / "out", like=tmp_path / "in")
        np.testing.assert_allclose(as_slices(lrframe.load(tmp_path / "out").data), clean, atol=0.501)


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_header_that_claims_more_than_the_file_holds_is_named(is_compressed, tmp_path):
    blank = np.zeros((2048, 2048), np.uint16) if is_compressed else np.zeros((6, 8), np.uint16)
    write_file(path := tmp_path / "a.dcm", blank)
    header = pydicom.dcmread(path)
    if is_compressed:
        header.file_meta.TransferSyntaxUID = uid.JPEGLSLossless
        header.PixelData = encaps.encapsulate([imagecodecs.jpegls_encode(blank)])
        header.save_as(path)
    assert lrframe.load(path).data.shape == blank.shape
    header.Rows = header.Columns = 60000
    header.save_as(path)
    with pytest.raises(lrframe.InputError, match=r"a\.dcm cannot be used.*claims 60000 x 60000 pixels, but it has"):
        lrframe.load(path)
