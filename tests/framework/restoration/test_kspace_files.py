from pathlib import Path

import h5py
import ismrmrd
import nibabel
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import lrframe
from lrframe import phantoms
from tests.kspace import regular, simulated, write_cfl
from tests.support import rms

# The readout is oversampled twofold.
HEADS = np.stack([np.pad(phantoms.head((32, 40), rng=number), ((16,), (0,))) for number in range(3)])
SHOWN = np.moveaxis(HEADS[:, 16:48], 0, -1)
FULL = np.stack([simulated(head, 1, coils=4, seed=number) for number, head in enumerate(HEADS)])
LINES = regular(40, 12, step=2)
KSPACE = FULL * LINES[:, None]
DIRECTIONS, CENTRE = Rotation.from_euler("xyz", [20, -35, 70], degrees=True).as_matrix(), np.array([11.0, -23, 40])


def header(trajectory="cartesian", mode="embedded"):
    def space(name, read):
        return (
            f"<{name}><matrixSize><x>{read}</x><y>40</y><z>1</z></matrixSize>"
            f"<fieldOfView_mm><x>{2 * read}</x><y>120</y><z>4</z></fieldOfView_mm></{name}>"
        )

    return (
        '<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><subjectInformation><patientName>Anonymous^Secret'
        f"</patientName></subjectInformation><encoding>{space('encodedSpace', 64)}{space('reconSpace', 32)}"
        "<encodingLimits><kspace_encoding_step_1><center>18</center></kspace_encoding_step_1></encodingLimits>"
        f"<trajectory>{trajectory}</trajectory><parallelImaging><calibrationMode>{mode}</calibrationMode>"
        "</parallelImaging></encoding></ismrmrdHeader>"
    ).encode()


def line(samples, step=0, flag=None, number=0, height=0.0, **fields):
    found = ismrmrd.Acquisition.from_array(np.ascontiguousarray(samples.T, np.complex64), **fields)
    found.idx.kspace_encode_step_1, found.idx.slice = step, number
    found.read_dir[:], found.phase_dir[:], found.slice_dir[:] = DIRECTIONS.T.tolist()
    found.position[:] = (CENTRE + height * DIRECTIONS[:, 2]).tolist()
    if flag:
        found.set_flag(flag)
    return found


def lines_of(kspace, steps, **options):
    """The first two lines and the first four samples are not acquired."""
    return [line(kspace[4:, step], step - 2, center_sample=28, **options) for step in np.flatnonzero(steps) if step > 1]


def write(path, lines, xml=None):
    with ismrmrd.File(path, "w") as file:
        file["dataset"].acquisitions = lines
    with ismrmrd.Dataset(path) as dataset:
        dataset.write_xml_header(xml or header())
    return path


def test_ismrmrd_slices_are_placed_in_the_world(command):
    noise = simulated(0 * HEADS[0], 30, coils=4).reshape(-1, 4)
    lines = [line(noise, flag=ismrmrd.ACQ_IS_NOISE_MEASUREMENT), line(noise[:60], 18, ismrmrd.ACQ_IS_NAVIGATION_DATA)]
    for number, at in enumerate([2, 0, 1]):
        lines += lines_of(KSPACE[at], LINES, number=number, height=5.0 * at)
    write("in.mrd", lines)
    output = command("reconstruct", "in.mrd", "out.nii").output
    image = nibabel.load("out.nii")
    assert "inferred" in output and rms(image.get_fdata() - SHOWN) < 0.12 * SHOWN.std()
    for voxel, offset in [((16, 20, 0), (0, 0, 0)), ((19, 10, 2), (6, -30, 10))]:
        expected = (CENTRE + DIRECTIONS @ offset) * [-1, -1, 1]
        assert nibabel.affines.apply_affine(image.affine, voxel) == pytest.approx(expected, abs=1e-3)
    assert not any(b"Secret" in path.read_bytes() for path in Path().glob("out*"))


def test_a_separate_calibration_scan_stays_out_of_the_image_and_averages_are_averaged(tmp_path):
    other = simulated(3 * ndimage.gaussian_filter(np.sqrt(HEADS[0]), 0.5), 0.1, coils=4)
    lines = lines_of(other, regular(40, 16, step=40), flag=ismrmrd.ACQ_IS_PARALLEL_CALIBRATION)
    lines += lines_of(FULL[0], regular(40, 0, step=2)) + lines_of(FULL[0], regular(40, 0, step=4))
    result = lrframe.reconstruct(write(tmp_path / "in.h5", lines, header(mode="separate")))
    assert rms(np.abs(result.data) - SHOWN[..., 0]) < 0.15 * SHOWN.std()


def test_fastmri_bart_and_arrays_agree(command):
    with h5py.File("in.h5", "w") as file:
        file["kspace"], file["ismrmrd_header"] = np.moveaxis(KSPACE[:2], -1, 1), header()
    write_cfl("in", np.moveaxis(KSPACE[:2], 0, -1).reshape(64, 40, 1, 4, *[1] * 9, 2))
    np.save("in.npy", KSPACE[:2])
    assert command("reconstruct", "in.npy", "out.npy", "--axes", "sxyc", "--complex").exit_code == 0
    expected, fast = np.load("out.npy"), lrframe.reconstruct("in.h5")
    assert rms(np.abs(expected[16:48]) - SHOWN[..., :2]) < 0.1 * SHOWN.std()
    assert rms(fast.data - expected[16:48]) < 0.01 * SHOWN.std() and fast.image.voxel_size == (2, 3, 4)
    assert rms(lrframe.reconstruct("in").data - expected) < 0.01 * SHOWN.std()
    assert command("reconstruct", "in.cfl", "in.hdr", "--overwrite").exit_code == 2
    assert Path("in.hdr").read_text().startswith("# Dimensions")


@pytest.mark.parametrize(
    ("trajectory", "heights", "flag", "message"),
    [
        ("radial", [0], None, "radial, and only Cartesian"),
        ("cartesian", [0], ismrmrd.ACQ_IS_REVERSE, "backwards"),
        ("cartesian", [0], ismrmrd.ACQ_IS_NOISE_MEASUREMENT, "no lines of an image"),
        ("cartesian", [0, 5, 12], None, "evenly spaced"),
    ],
)
def test_ismrmrd_that_would_give_a_wrong_image_is_refused(tmp_path, trajectory, heights, flag, message):
    lines = [line(FULL[0, :, 20], 18, flag, *pair) for pair in enumerate(heights)]
    with pytest.raises(lrframe.InputError, match=message):
        lrframe.reconstruct(write(tmp_path / "in.h5", lines, header(trajectory)))


def test_bad_files_are_refused(command):
    write_cfl("radial", FULL[:1])
    write_cfl("short", FULL[0, :, :, None])
    Path("short.cfl").write_bytes(bytes(80))
    Path("text.h5").write_text("no HDF5")
    messages = {"radial.cfl": "non-Cartesian", "short.hdr": "80 bytes", "text.h5": "cannot be read", "no.h5": "no such"}
    for name, message in messages.items():
        result = command("reconstruct", name, "out.nii")
        assert result.exit_code == 2 and message in result.output
