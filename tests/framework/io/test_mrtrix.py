"""MRtrix's images and pipes, against MRtrix's own commands."""

import json
import os
import select
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import nibabel
import numpy as np
import pytest

import lrframe
from tests.framework.io.oblique import (
    AFFINE,
    MIRRORED,
    QUICK,
    SERIES,
    assert_same_in_space,
    run,
    table,
    write_nifti,
)
from tests.support import data_file, program

pytestmark = pytest.mark.usefixtures("command")
LRFRAME = shlex.join([sys.executable, "-m", "lrframe"])
FACTS = {
    "PhaseEncodingDirection": "j-",
    "SliceEncodingDirection": "k",
    "SliceTiming": [round(0.1 * number, 1) for number in range(11)],
    "TotalReadoutTime": 0.0625,
}


def write_diffusion(name, *options, affine=AFFINE):
    write_nifti("source", affine=affine, gradients=True)
    Path("source.json").write_text(json.dumps(FACTS))
    run(
        "mrconvert",
        "source.nii",
        name,
        "-fslgrad",
        "source.bvec",
        "source.bval",
        "-json_import",
        "source.json",
        *options,
    )


def header_of(name):
    return Path(name).read_bytes().partition(b"\nEND\n")[0].decode()


@pytest.mark.parametrize("strides", ["1,2,3,4", "-2,-3,4,1", "3,-1,-2,4", "-4,2,3,-1"])
@pytest.mark.parametrize("ending", [".mif", ".mif.gz", ".mih"])
def test_strides_and_gradients_are_read_as_mrconvert_exports_them_and_kept(strides, ending):
    write_diffusion(name := f"in{ending}", "-strides", strides)
    # Asked for a NIfTI, mrconvert would store reversed volumes in reverse.
    volumes_last = ["-strides", "-3,1,2,4"] if strides.endswith("-1") else []
    run("mrconvert", name, "theirs.nii", *volumes_last, "-export_grad_fsl", "theirs.bvec", "theirs.bval")
    image, theirs = lrframe.load(name), nibabel.load("theirs.nii")
    assert_same_in_space(image, "source.nii")
    assert np.array_equal(image.data, theirs.get_fdata())
    assert image.source.seconds == 2.5
    for suffix in (".bval", ".bvec"):
        np.testing.assert_allclose(table(image.source.sidecars[suffix]), np.loadtxt(f"theirs{suffix}"), atol=1e-5)
    lrframe.save(image, out := f"out{ending}")
    for option in ("-strides", "-size", "-spacing", "-transform", "-dwgrad", "-petable"):
        np.testing.assert_allclose(*(table(run("mrinfo", one, option)) for one in (name, out)), atol=1e-9)
    run("mrconvert", out, "back.nii", *volumes_last)
    assert_same_in_space("back.nii", "source.nii")
    assert not list(Path().glob("out.[bj]*"))


@pytest.mark.parametrize("affine", [AFFINE, MIRRORED, AFFINE[:, [2, 0, 1, 3]] @ np.diag([1, -1, -1, 1])])
def test_sidecars_go_into_the_header_and_out_again_in_the_right_frame(command, affine):
    write_diffusion("theirs.mif", affine=affine)
    assert command("convert", "source.nii", "ours.mif").exit_code == 0
    for option in ("-dwgrad", "-petable", "-transform"):
        np.testing.assert_allclose(
            *(table(run("mrinfo", one, option)) for one in ("ours.mif", "theirs.mif")), atol=1e-4
        )
    assert command("convert", "theirs.mif", "theirs.nii").exit_code == 0
    np.testing.assert_allclose(nibabel.load("theirs.nii").affine, affine, atol=1e-4)
    assert nibabel.load("theirs.nii").header["pixdim"][4] == 2.5
    np.testing.assert_allclose(np.loadtxt("theirs.bvec"), np.loadtxt("source.bvec"), atol=1e-5)
    assert json.loads(Path("theirs.json").read_text()) == FACTS


@pytest.mark.parametrize("kind", ["int8", "uint16be", "int32le", "uint64", "float32be", "float64", "cfloat32", "bit"])
def test_every_data_type(kind):
    write_nifti("source", values := SERIES % (2 if kind == "bit" else 100))
    run("mrconvert", "source.nii", "in.mif", "-datatype", kind)
    image = lrframe.load("in.mif")
    assert np.array_equal(image.data, values)
    lrframe.save(image, "out.mif", dtype=image.source.dtype)
    run("mrconvert", "out.mif", "back.nii")
    assert np.array_equal(nibabel.load("back.nii").dataobj, values)


def test_scaling_is_applied_and_kept_for_integers():
    write_nifti("source", SERIES / 4 - 100)
    run("mrconvert", "source.nii", "in.mif", "-datatype", "int16", "-scaling", "-100,0.25")
    image = lrframe.load("in.mif")
    assert np.array_equal(image.data, SERIES / 4 - 100)
    lrframe.save(image, "out.mif", dtype="int16")
    assert run("mrinfo", "out.mif", "-offset", "-multiplier").split() == ["-100", "0.25"]
    run("mrconvert", "out.mif", "back.nii", "-datatype", "float32")
    assert_same_in_space("back.nii", "source.nii")


def test_short_gradients_lower_the_b_value_as_in_mrtrix():
    write_diffusion("unit.mif")
    lines = header_of("unit.mif").splitlines()
    second = [line for line in lines if line.startswith("dw_scheme")][1]
    Path("in.mif").write_bytes(
        Path("unit.mif").read_bytes().replace(second.encode(), b"dw_scheme: 0.5,0,0,1000".ljust(len(second)))
    )
    b_values = table(lrframe.load("in.mif").source.sidecars[".bval"])
    np.testing.assert_allclose(b_values, table(run("mrinfo", "in.mif", "-dwgrad"))[:, 3], rtol=1e-5)
    assert b_values[1] == 250


def test_keys_stay_but_what_could_identify_the_patient_does_not(command):
    Path("Doe_Jane").symlink_to(data_file("dicom/mr_siemens_mosaic/in"))
    run("mrconvert", "Doe_Jane", "in.mif", "-set_property", "PatientID", "4711", "-set_property", "coil", "head, 32")
    before = header_of("in.mif")
    assert command("denoise", "in.mif", "out.mif", "--noise-map", "map.mif", *QUICK).exit_code == 0
    assert command("convert", "in.mif", "out2.nii").exit_code == 0
    written = header_of("out.mif") + header_of("map.mif") + Path("out2.json").read_text()
    for private in ("Doe_Jane", "Test^Regression", "01/01/1970", "18/09/2018", "PatientID"):
        assert private in before
        assert private not in written
    for key in ("EchoTime", "SliceTiming", "PhaseEncodingDirection", "coil"):
        assert run("mrinfo", "out.mif", "-property", key) == run("mrinfo", "in.mif", "-property", key) != ""
    assert [line.split()[0] for line in run("mrinfo", "out.mif", "-property", "command_history").splitlines()] == [
        "mrconvert",
        "lrframe",
    ]
    assert np.array_equal(*(table(run("mrinfo", name, "-transform")) for name in ("map.mif", "in.mif")))


def test_another_scans_json_is_not_taken_on(command):
    write_diffusion("in.mif")
    Path("out.json").write_text('{"Modality": "CT"}')
    assert "would be taken for a sidecar" in command("convert", "in.mif", "out.mif").stderr
    assert command("convert", "in.mif", "out.mif", "--overwrite").exit_code == 0
    assert lrframe.load("out.mif").modality == "MR"


def test_a_sidecars_text_stays_text():
    write_nifti("in")
    facts = {"Note": "a # b\nfile: . 0\nEND", "Number": "12", "Terms": ["A", "B"], "One": [1], "Table": {"a": [1, 2]}}
    Path("in.json").write_text(json.dumps(facts | {"dim": "1,1", "bad\nkey": 1}))
    lrframe.save(lrframe.load("in.nii"), "out.mif")
    assert run("mrinfo", "out.mif", "-size").split() == ["9", "10", "11", "5"]
    assert json.loads(lrframe.load("out.mif").source.sidecars[".json"]) == facts


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (b"mrtrix image", b"mrtrix trees", "not an MRtrix image"),
        (b"dim: 9,10,11,5", b"dim: 9,10,99,5", "truncated"),
        (b"dim: 9,10,11,5", b"dim: 9,10,11,4", "5 rows, but it has 4 volumes"),
        (b"+0,+1,+2,+3", b"+0,+1,+1,+3", "layout"),
        (b"Float32LE", b"Float99LE", "unknown datatype"),
        (b"file: . ", b"file: ../a ", "outside its own folder"),
    ],
)
def test_a_damaged_header_is_explained(old, new, complaint):
    write_diffusion("good.mif")
    Path("bad.mif").write_bytes(Path("good.mif").read_bytes().replace(old, new))
    with pytest.raises(lrframe.InputError, match=f"bad.mif: .*{complaint}"):
        lrframe.load("bad.mif")


def shell(line):
    program("mrconvert")
    Path("pipes").mkdir(exist_ok=True)
    environment = os.environ | {"MRTRIX_TMPFILE_DIR": str(Path("pipes").absolute())}
    return subprocess.run(["bash", "-o", "pipefail", "-c", line], env=environment, capture_output=True, text=True)


def test_a_pipe_gives_what_files_give_and_leaves_nothing(command):
    write_diffusion("in.mif", "-strides", "-2,-3,4,1")
    outcome = shell(f"mrconvert in.mif - | {LRFRAME} denoise - - {shlex.join(QUICK)} | mrdegibbs - out.mif")
    assert outcome.returncode == 0, outcome.stderr
    assert not list(Path("pipes").iterdir())
    assert command("denoise", "in.mif", "clean.mif", *QUICK).exit_code == 0
    run("mrdegibbs", "clean.mif", "expected.mif")
    assert np.array_equal(lrframe.load("out.mif").data, lrframe.load("expected.mif").data)
    for option in ("-dwgrad", "-petable"):
        np.testing.assert_allclose(*(table(run("mrinfo", name, option)) for name in ("out.mif", "in.mif")), atol=1e-6)


def test_a_broken_pipe_is_explained_and_only_temporary_files_are_deleted():
    write_diffusion("in.mif")
    assert "no image came through the pipe" in shell(f"true | {LRFRAME} convert - a.nii").stderr
    assert "unknown file type" in shell(f"mrconvert in.mif - | {LRFRAME} convert - a.xyz").stderr
    outcome = shell(f"echo in.mif | {LRFRAME} convert - - | true")
    assert (outcome.returncode, "ended without taking" in outcome.stderr) == (2, True)
    assert Path("in.mif").exists()
    assert not list(Path("pipes").iterdir())


def test_a_stopped_run_removes_the_piped_image():
    write_diffusion("in.mif")
    Path("in.mif").rename(piped := Path("mrtrix-tmp-abcdef.mif"))
    # The second image never comes, so the run waits with the first in hand.
    words = [sys.executable, "-m", "lrframe", "denoise", "-", "-", "out"]
    with subprocess.Popen(words, stdin=(pipe := os.pipe())[0]) as process:
        os.write(pipe[1], f"{piped}\n".encode())
        while select.select([pipe[0]], [], [], 0)[0] and process.poll() is None:
            time.sleep(0.02)
        time.sleep(0.5)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    for end in pipe:
        os.close(end)
    assert not piped.exists()
