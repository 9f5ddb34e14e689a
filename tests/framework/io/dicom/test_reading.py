import shutil

import nibabel
import numpy as np
import pydicom
import pytest
from pydicom import uid

import lrframe
from tests.series import as_slices, item, ramp, write_file, write_series


def test_slices_are_ordered_by_position_and_placed_in_the_patient(tmp_path):
    along, down = np.array([0, 0.8, 0.6]), np.array([0, 0.6, -0.8])
    step, order = 3 * np.cross(along, down) + 0.5 * down, [2, 0, 3, 1]
    positions = [np.array([10, -20, 30]) + place * step for place in order]
    write_series(tmp_path, ramp(4)[order], positions=positions, ImageOrientationPatient=[*along, *down])
    image = lrframe.load(tmp_path)
    np.testing.assert_array_equal(as_slices(image.data), ramp(4))
    voxel = np.argwhere(image.data == ramp(4)[3, 2, 5])[0]
    expected = np.array([10, -20, 30]) + 3 * step + 2 * 0.5 * down + 5 * 0.75 * along
    np.testing.assert_allclose((image.affine @ [*voxel, 1])[:3], expected * [-1, -1, 1], atol=1e-3)
    lrframe.save(image, tmp_path / "out.nii")
    saved = nibabel.load(tmp_path / "out.nii")
    np.testing.assert_allclose(saved.affine, image.affine, atol=1e-5)
    assert saved.header["qform_code"] == 0


@pytest.mark.parametrize("slopes", [[1, 0.37, 2.5], [1.5e-8, 2e-8, 3e-8]])
def test_each_slice_has_its_own_rescale(slopes, tmp_path):
    write_series(tmp_path, ramp(3), each=lambda i: {"RescaleSlope": slopes[i], "RescaleIntercept": -i * slopes[i]})
    expected = (ramp(3) - np.arange(3)[:, None, None]) * np.array(slopes)[:, None, None]
    np.testing.assert_allclose(as_slices(lrframe.load(tmp_path).data), expected, rtol=1e-6)


def test_stray_files_and_odd_names_change_nothing(tmp_path):
    folder = write_series(tmp_path / "in", ramp(4))
    (folder / "deeper").mkdir()
    (folder / "000.dcm").rename(folder / "deeper/IM0")
    (folder / "001.dcm").rename(folder / "001.DCM")
    bare = pydicom.dcmread(folder / "002.dcm")
    bare.preamble, bare.file_meta = None, pydicom.FileMetaDataset()
    bare.save_as(folder / "002.dcm", implicit_vr=False)
    for name, content in {"notes.txt": b"hello", "Thumbs.db": bytes(999), "._003.dcm": b"\0\5", "empty": b""}.items():
        (folder / name).write_bytes(content)
    report = item(SOPClassUID=uid.BasicTextSRStorage, SOPInstanceUID="2.25.9", Modality="SR")
    report.save_as(folder / "report.dcm", implicit_vr=True, enforce_file_format=True)
    np.testing.assert_array_equal(as_slices(lrframe.load(folder).data), ramp(4))


@pytest.mark.parametrize("key", ["InstanceNumber", "TemporalPositionIdentifier", "AcquisitionNumber", "EchoTime"])
def test_repeated_positions_become_a_series(key, tmp_path):
    def numbers(index):
        return {"InstanceNumber": index % 3, key: 10 - index // 3}

    write_series(tmp_path, ramp(6), positions=[(0, 0, index % 3) for index in range(6)], each=numbers, Modality="MR")
    np.testing.assert_array_equal(as_slices(lrframe.load(tmp_path).data), ramp(6).reshape(2, 3, 6, 8)[::-1])


def test_drift_and_rounding_leave_a_series_whole(tmp_path):
    def tags(index):
        spacing = [0.9375, 0.93749999][index % 2]
        return {"AcquisitionNumber": index // 3, "TriggerTime": 410 - index // 3, "PixelSpacing": [spacing] * 2}

    write_series(tmp_path, ramp(6), positions=[(0, 0, 2 * (i % 3) + 0.15 * (i // 3)) for i in range(6)], each=tags)
    np.testing.assert_array_equal(as_slices(lrframe.load(tmp_path).data), ramp(6).reshape(2, 3, 6, 8))


def test_two_quantities_at_the_same_positions_are_two_parts(tmp_path):
    for prefix in ("HU", "MGML"):
        write_series(tmp_path, ramp(3), prefix=prefix, RescaleType=prefix)
    assert [part.data.shape for part in lrframe.load_parts(tmp_path)] == [(8, 6, 3)] * 2


def test_echoes_and_times_get_an_axis_each(tmp_path):
    write_series(tmp_path, ramp(6), positions=np.zeros((6, 3)), each=lambda i: {"EchoTime": 5 + i % 2}, Modality="MR")
    image = lrframe.load(tmp_path)
    assert image.axes == "xyztt"
    np.testing.assert_array_equal(image.data[0, -1, 0], ramp(6)[:, 0, 0].reshape(3, 2))


def test_phase_is_never_mixed_with_magnitude(tmp_path):
    write_series(tmp_path, ramp(3) + 500, prefix="a", Modality="MR", ImageType=["ORIGINAL", "PRIMARY", "P"])
    write_series(tmp_path, ramp(3), prefix="b", Modality="MR", ImageType=["ORIGINAL", "PRIMARY", "M"])
    (magnitude,) = lrframe.load_parts(tmp_path)
    np.testing.assert_array_equal(as_slices(magnitude.data), ramp(3))
    np.testing.assert_array_equal(as_slices(lrframe.load(tmp_path, series="4.2").data), ramp(3) + 500)


def test_shuffled_diffusion_files_are_matched_by_gradient_and_the_trace_is_set_apart(tmp_path):
    weights = [(0, [0, 0, 0]), (1000, [1, 0, 0]), (1000, [0, 0.6, 0.8]), (1000, [0, 0, 0])]

    def tags(index):
        b_value, gradient = weights[index % 4]
        number = index if index < 4 else 20 - index
        return {"DiffusionBValue": b_value, "DiffusionGradientOrientation": gradient, "InstanceNumber": number}

    folder = write_series(
        tmp_path / "in", ramp(8), positions=[(0, 0, i // 4) for i in range(8)], each=tags, Modality="MR"
    )
    image = lrframe.load(folder)
    np.testing.assert_array_equal(image.data[0, -1], ramp(8)[:, 0, 0].reshape(2, 4)[:, :3])
    lrframe.save(image, tmp_path / "out.nii")
    assert np.loadtxt(tmp_path / "out.bval").tolist() == [0, 1000, 1000]
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out.bvec").T, [[0, 0, 0], [1, 0, 0], [0, -0.6, 0.8]])


def test_a_gamma_camera_volume_is_placed_from_its_first_slice(tmp_path):
    detector = item(ImagePositionPatient=[0, 0, 10], ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    tags = {"FrameIncrementPointer": 0x00540080, "SliceVector": [1, 2, 3], "SpacingBetweenSlices": -4}
    write_file(tmp_path / "nm", ramp(3), Modality="NM", DetectorInformationSequence=[detector], **tags)
    image = lrframe.load(tmp_path / "nm")
    np.testing.assert_array_equal(as_slices(image.data), ramp(3)[::-1])
    np.testing.assert_allclose(image.affine[2, 2:], [4, 2])


@pytest.mark.parametrize(("error", "fits"), [(0.09, True), (0.13, False)])
def test_small_position_errors_still_fit_one_affine(error, fits, tmp_path):
    positions = [(0, 0, 2 * (index + error * (-1) ** index)) for index in range(9)]
    image = lrframe.load(write_series(tmp_path / "in", ramp(9), positions=positions))
    lrframe.save(image, tmp_path / "dicom")
    if fits:
        assert np.abs(image.affine[2, 2] * np.arange(9) + image.affine[2, 3] - np.array(positions)[:, 2]).max() < 0.2
        lrframe.save(image, tmp_path / "out.nii")
    else:
        with pytest.raises(lrframe.InputError, match=r"unevenly placed.*write DICOM"):
            lrframe.save(image, tmp_path / "out.nii")


def test_a_missing_slice_is_named(tmp_path, caplog):
    folder = write_series(tmp_path / "in", ramp(6))
    (folder / "003.dcm").unlink()
    with pytest.raises(lrframe.InputError, match=r"missing: 1 between 002\.dcm and 004\.dcm"):
        lrframe.save(lrframe.load(folder), tmp_path / "out.nii")
    assert "between 002.dcm and 004.dcm" in caplog.text


def test_a_file_missing_from_a_series_is_named(tmp_path):
    write_series(tmp_path, ramp(8), positions=[(0, 0, index % 3) for index in range(8)])
    with pytest.raises(lrframe.InputError, match=r"slice 3 of 3 has 2 images \(002\.dcm, 005\.dcm\)"):
        lrframe.load(tmp_path)


def test_duplicates_are_named(tmp_path, caplog):
    write_series(tmp_path, ramp(4))
    shutil.copy(tmp_path / "001.dcm", tmp_path / "001 (1).dcm")
    np.testing.assert_array_equal(as_slices(lrframe.load(tmp_path).data), ramp(4))
    assert "001 (1).dcm" in caplog.text
    write_series(tmp_path, ramp(1) + 1, prefix="again")
    with pytest.raises(lrframe.InputError, match=r"000\.dcm, again000\.dcm are duplicates"):
        lrframe.load(tmp_path)


@pytest.mark.parametrize("length", [0, 100, 140, 200, 450, 700, -98, -40])
def test_a_truncated_last_slice_is_named(length, tmp_path):
    path = write_series(tmp_path, ramp(3)) / "002.dcm"
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(lrframe.InputError, match=r"002\.dcm cannot be used.*truncated"):
        lrframe.load(tmp_path)


def test_tiles_that_are_not_understood_are_refused(tmp_path):
    write_series(tmp_path, ramp(2), Modality="MR", ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"])
    with pytest.raises(lrframe.InputError, match="tiled slices"):
        lrframe.load(tmp_path)


def test_several_series_are_listed_without_the_patient(command, tmp_path):
    write_series(tmp_path / "in", ramp(2), SeriesDescription="Head \x1b[31m")
    write_series(tmp_path / "in", ramp(3), prefix="b", SeriesNumber=7, SeriesInstanceUID="2.25.7")
    refusal, listing = command("denoise", "in", "out"), command("info", "in")
    assert (refusal.exit_code, listing.exit_code) == (2, 0)
    for text in (refusal.stderr, listing.stdout):
        assert "8 x 6 x 2" in text and "8 x 6 x 3" in text and "Head" in text
        assert "Zzyzx" not in text and "2.25" not in text and "\x1b" not in text
    assert lrframe.load("in", series=7).data.shape == lrframe.load("in", series="2.25.7").data.shape == (8, 6, 3)
    assert command("denoise", "in", "out", "--series", "all").exit_code == 0
    assert [len(list((tmp_path / "out" / name).iterdir())) for name in "47"] == [2, 3]
