import nibabel
import numpy as np
import pydicom
import pytest
from scipy import ndimage

import lrframe
from lrframe import phantoms
from tests.series import as_slices, item, physical, ramp, read_series, write_file, write_series
from tests.support import blocks, rms


@pytest.fixture
def scan(tmp_path):
    clean, noisy = blocks((8, 40, 36))
    extras = {"LargestImagePixelValue": b"\xff\0", "IconImageSequence": [item(Rows=1)], "SeriesDescription": "x" * 64}

    def add_private_tag(header):
        header["LargestImagePixelValue"].VR, header.LargestImagePixelValue = "SS", 255
        header.private_block(0x0041, "Acme", create=True).add_new(1, "LO", "kept")

    return write_series(tmp_path / "in", np.rint(noisy).astype(np.int16), change=add_private_tag, **extras), clean


def test_the_output_is_a_derived_series_beside_its_source(scan, command, tmp_path):
    folder, clean = scan
    before = {path: path.read_bytes() for path in folder.iterdir()}
    outcome = command("denoise", "in", "out")
    assert outcome.exit_code == 0
    assert rms(physical(tmp_path / "out") - clean) < 1.5
    sources, outputs = read_series(folder), read_series(tmp_path / "out")
    assert len({one.SOPInstanceUID for one in sources + outputs}) == 16
    assert len({one.SeriesInstanceUID for one in sources + outputs}) == 2
    for source, output in zip(sources, outputs, strict=True):
        for keyword in (
            "SOPClassUID",
            "StudyInstanceUID",
            "FrameOfReferenceUID",
            "ImagePositionPatient",
            "RescaleSlope",
        ):
            assert output[keyword] == source[keyword]
        assert output.ImageType == ["DERIVED", "SECONDARY", "AXIAL"]
        assert output.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
        assert output.file_meta.MediaStorageSOPInstanceUID == output.SOPInstanceUID
        assert "sigma" in output.DerivationDescription and len(output.SeriesDescription) == 64
        assert output[0x00411001].value == "kept"
        assert "LargestImagePixelValue" not in output and "IconImageSequence" not in output
    assert before == {path: path.read_bytes() for path in folder.iterdir()}
    assert "Zzyzx" not in outcome.stderr + (tmp_path / "out.lrframe.toml").read_text()
    assert "denoised this image before" in command("denoise", "out", "twice").stderr


def test_the_same_result_has_the_same_bytes_and_another_has_other_uids(scan, command, tmp_path):
    for name, options in {"a": [], "b": ["--workers", 1], "c": ["--pipeline", "fast"]}.items():
        command("denoise", "in", name, *options)
    assert (tmp_path / "a/003.dcm").read_bytes() == (tmp_path / "b/003.dcm").read_bytes()
    assert read_series(tmp_path / "a")[0].SeriesInstanceUID != read_series(tmp_path / "c")[0].SeriesInstanceUID


def test_only_earlier_output_is_ever_replaced(scan, command, tmp_path):
    (tmp_path / "out").mkdir()
    assert command("denoise", "in", "out").exit_code == 0
    assert "already exists" in command("denoise", "in", "out").stderr
    assert command("denoise", "in", "out", "--overwrite").exit_code == 0
    (tmp_path / "out/thesis.txt").write_text("mine")
    assert "thesis.txt" in command("denoise", "in", "out", "--overwrite").stderr
    for target in ("in", "."):
        assert command("denoise", "in", target, "--overwrite").exit_code == 2
    assert (tmp_path / "out/thesis.txt").exists() and len(list(scan[0].iterdir())) == 8


def test_a_failure_leaves_no_folder(scan, tmp_path, monkeypatch):
    image, write, calls = lrframe.load(scan[0]), pydicom.dcmwrite, iter(range(99))

    def fill_the_disk(*arguments, **options):
        if next(calls) == 5:
            raise OSError(28, "No space left on device")
        write(*arguments, **options)

    monkeypatch.setattr(pydicom, "dcmwrite", fill_the_disk)
    with pytest.raises(lrframe.InputError, match="No space"):
        lrframe.save(image, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize("modality", ["CT", "PT"])
@pytest.mark.parametrize(
    ("dtype", "bits", "shift"), [(np.uint16, 12, -20.4), (np.uint16, 12, 4000.4), (np.int16, 16, 4e4)]
)
def test_values_past_the_stored_range_are_kept_where_the_class_has_a_slope(modality, dtype, bits, shift, tmp_path):
    image = lrframe.load(write_series(tmp_path / "in", ramp(3, dtype), BitsStored=bits, Modality=modality))
    lrframe.save(image.with_data(image.data + shift), tmp_path / "out")
    np.testing.assert_allclose(physical(tmp_path / "out"), ramp(3) + shift, atol=0.62)
    assert {one.RescaleIntercept for one in read_series(tmp_path / "out")} == {0}


def test_values_that_cannot_be_stored_are_counted_or_refused(tmp_path, caplog):
    image = lrframe.load(write_series(tmp_path / "in", ramp(3, np.uint16), BitsStored=12, Modality="MR"))
    lrframe.save(image.with_data(image.data - 2.6), tmp_path / "out")
    np.testing.assert_array_equal(read_series(tmp_path / "out")[0].pixel_array, np.maximum(ramp(1)[0] - 3, 0))
    assert "3 values lie outside" in caplog.text
    for values, complaint in [(image.data * 100, "units"), (np.where(image.data == 77, np.nan, image.data), "NaN")]:
        with pytest.raises(lrframe.InputError, match=complaint):
            lrframe.save(image.with_data(values), tmp_path / "refused")


def test_noise_finer_than_a_step_is_not_rounded_back_in(tmp_path):
    clean = phantoms.head((12, 48, 48)) / 10
    stored = np.rint(phantoms.with_noise(clean, 0.6)).astype(np.int16)
    stored[:, :4] = -2000
    folder = write_series(
        tmp_path / "in", stored, change=lambda header: header.add_new("PixelPaddingValue", "SS", -2000)
    )
    result = lrframe.denoise(folder)
    lrframe.save(result.image, tmp_path / "out")
    assert rms(physical(tmp_path / "out") - as_slices(result.data)) < 0.03
    np.testing.assert_array_equal(lrframe.load(tmp_path / "out").padding, result.image.padding)


def test_padding_is_left_out_and_no_pixel_strays_into_it(tmp_path):
    clean, noisy = blocks((6, 40, 40))
    stored = np.rint(noisy).astype(np.uint16)
    stored[:, ::5, ::7] = np.arange(3000, 3006)

    def pad(header):
        header.add_new("PixelPaddingValue", "US", 3005)
        header.add_new("PixelPaddingRangeLimit", "US", 3000)

    result = lrframe.denoise(write_series(tmp_path / "in", stored, change=pad))
    is_padding = stored >= 3000
    assert rms((as_slices(result.data) - clean)[~is_padding]) < 2.5
    as_slices(result.data)[0, 1, 1:3] = 3000.9, 3004
    lrframe.save(result.image, tmp_path / "out")
    saved = physical(tmp_path / "out")
    np.testing.assert_array_equal(saved[is_padding], stored[is_padding])
    assert saved[0, 1, 1:3].tolist() == [2999, 3006]


def test_every_part_is_denoised_alone_and_phase_is_copied(command, tmp_path):
    clean, noisy = blocks((6, 40, 40))
    stored, mr = np.rint(noisy).astype(np.uint16), {"Modality": "MR"}
    write_series(tmp_path / "in", stored, prefix="a", **mr)
    write_series(tmp_path / "in", stored, prefix="b", ImageOrientationPatient=[1, 0, 0, 0, 0.8, 0.6], **mr)
    write_series(tmp_path / "in", stored, prefix="c", ImageType=["ORIGINAL", "PRIMARY", "P"], **mr)
    assert "2 parts" in command("denoise", "in", "out.nii").stderr
    assert command("denoise", "in", "out").exit_code == 0
    axial, oblique, phase = np.split(np.stack([one.pixel_array for one in read_series(tmp_path / "out")]), 3)
    assert max(rms(axial - clean), rms(oblique - clean)) < 2
    np.testing.assert_array_equal(phase, stored)


def test_a_nifti_in_any_axis_order_goes_back_like_its_series(scan, command, tmp_path):
    command("denoise", "in", "clean.nii")
    turned = nibabel.load(tmp_path / "clean.nii").as_reoriented([[2, -1], [0, 1], [1, -1]])
    nibabel.save(turned, tmp_path / "turned.nii")
    assert "--like" in command("convert", "turned.nii", "out").stderr
    assert command("convert", "turned.nii", "out", "--like", "in").exit_code == 0
    assert command("denoise", "clean.nii", "again", "--like", "in").exit_code == 0
    for name in ("out", "again"):
        np.testing.assert_allclose(physical(tmp_path / name), as_slices(lrframe.load("clean.nii").data), atol=0.501)
    nibabel.save(nibabel.Nifti1Image(turned.get_fdata(), turned.affine + np.eye(4, k=3)), tmp_path / "moved.nii")
    assert "another grid" in command("convert", "moved.nii", "moved", "--like", "in").stderr


def test_text_and_colour_on_an_ultrasound_screen_are_untouched(tmp_path):
    rng = np.random.default_rng(0)
    speckle = np.hypot(*ndimage.gaussian_filter(rng.standard_normal((2, 200, 240)), (0, 1, 1)))
    screen = np.zeros((200, 240, 3), np.uint8)
    screen[40:, 30:210] = np.clip(140 + 25 * np.log(speckle), 0, 255)[40:, 30:210, None]
    drawn = np.zeros((200, 240), bool)
    for row, column in [(10, 10), (10, 24), (80, 100), (80, 114)]:
        drawn[row : row + 12, column] = drawn[row : row + 12 : 5, column : column + 8] = True
    screen[drawn], screen[140:160, 60:90] = 220, rng.integers(0, 90, (20, 30, 3)) + np.array([160, 0, 0])
    drawn[140:160, 60:90] = True
    write_file(tmp_path / "in.dcm", screen, Modality="US", PhotometricInterpretation="RGB")
    lrframe.denoise_file(tmp_path / "in.dcm", tmp_path / "out.dcm")
    output = pydicom.dcmread(tmp_path / "out.dcm").pixel_array
    np.testing.assert_array_equal(output[drawn], screen[drawn])
    tissue = np.s_[110:190, 120:200]
    assert output[tissue].std() < 0.6 * screen[tissue].std()
    assert not np.ptp(output[tissue], axis=-1).any()
