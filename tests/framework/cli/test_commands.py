import os
import pty
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import nibabel
import numpy as np
import PIL.Image
import pytest

import lrframe
from lrframe import phantoms
from lrframe.denoising import verdict
from tests.support import blocks, data_file, rms

PROGRAM = [sys.executable, "-m", "lrframe"]


@pytest.fixture
def scan(tmp_path):
    noisy = phantoms.with_noise(phantoms.head((40, 44, 30)), 10, "rician")
    nibabel.Nifti1Image(noisy, np.diag([1.0, 1, 2, 1])).to_filename(tmp_path / "in.nii.gz")
    return "in.nii.gz"


def test_the_record_repeats_the_run_exactly(command, scan):
    assert command("denoise", scan, "a.nii.gz", "--set", "stage.1.patch_size=4").exit_code == 0
    record = tomllib.loads(Path("a.nii.gz.lrframe.toml").read_text())
    assert record["record"]["noise"]["model"] == "rician"
    assert record["record"]["noise"]["sigma"] == pytest.approx(10, rel=0.1)
    assert command("denoise", scan, "b.nii.gz", "--pipeline", "a.nii.gz.lrframe.toml", "--workers", 1).exit_code == 0
    assert Path("a.nii.gz").read_bytes() == Path("b.nii.gz").read_bytes()


def test_options_mean_what_they_mean_in_python(command, scan):
    mask = np.zeros((40, 44, 30), np.uint8)
    mask[5:30] = 1
    np.save("mask.npy", mask)
    options = ["--pipeline", "fast", "--sigma", 8, "--noise", "gaussian", "--mask", "mask.npy", "--quiet"]
    outcome = command("denoise", scan, "out.npy", *options)
    expected = lrframe.denoise(lrframe.load(scan), pipeline="fast", sigma=8, noise="gaussian", mask=mask)
    np.testing.assert_array_equal(np.load("out.npy"), expected.data)
    assert outcome.output == ""


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["absent.nii", "out.nii"], "absent.nii: no such file"),
        (["in.nii.gz"], "name the output too"),
        (["in.nii.gz", "taken.nii"], "taken.nii: already exists"),
        (["in.nii.gz", "in.nii.gz", "--overwrite"], "is an input"),
        (["in.nii.gz", "absent/out.nii"], "does not exist"),
        (["in.nii.gz", "/proc/out.nii"], "cannot be written"),
        (["in.nii.gz", "out.jpg"], "unknown file type"),
        (["in.nii.gz", "out.png"], "a PNG holds"),
        (["in.nii.gz", "out.nii", "--mask", "mask.nii"], "another grid"),
        (["in.nii.gz", "out.nii", "--sigma", "1,5"], "neither a number"),
        (["in.nii.gz", "out.nii", "--dtype", "flaot32"], "did you mean 'float32'"),
        (["in.nii.gz", "out.nii", "--pipeline", "absent.toml"], "absent.toml: cannot be read"),
        (["in.nii.gz", "out.nii", "--set", "patchsize=3"], "did you mean 'patch_size'"),
    ],
)
def test_bad_input_gets_one_message_before_any_work(command, scan, monkeypatch, words, complaint):
    Path("taken.nii").write_text("precious")
    nibabel.Nifti1Image(np.ones((40, 44, 30), np.uint8), np.eye(4)).to_filename("mask.nii")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr("lrframe.engine.sweep.Sweep.advance", lambda *arguments: pytest.fail("the work was started"))
    outcome = command("denoise", *words)
    assert outcome.exit_code == 2
    assert complaint in outcome.stderr
    assert len(outcome.output.splitlines()) == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_phase_in_other_units_than_those_given_is_refused(command, scan):
    np.save("phase.npy", np.random.default_rng(0).uniform(-np.pi, np.pi, (40, 44, 30)))
    outcome = command("denoise", scan, "out.nii", "--phase", "phase.npy", "--phase-units", "signed-4096")
    assert outcome.exit_code == 2 and "a full cycle in units 'radians', not in 'signed-4096'" in outcome.stderr


def test_nifti_is_denoised_without_pydicom_and_keeps_its_dicom_extension(tmp_path):
    element = b"\x08\x00\x60\x00CS\x10\x00MR" + b" " * 14
    image = nibabel.Nifti1Image(phantoms.with_noise(phantoms.head((32, 32)), 10), np.eye(4))
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(2, element))
    image.to_filename(tmp_path / "in.nii")
    words = [sys.executable, "-X", "importtime", "-m", "lrframe", "denoise", "in.nii", "out.nii"]
    imported = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert "nibabel.nifti1" in imported and "pydicom.dataset" not in imported
    assert element in (tmp_path / "out.nii").read_bytes()


def test_help_cuts_no_summary_short(command):
    assert "..." not in command("--help").stdout.partition("Commands:")[2]


def test_overwrite_replaces_a_file(command, scan):
    Path("out.nii").write_text("old")
    assert command("denoise", scan, "out.nii", "--overwrite").exit_code == 0
    assert nibabel.load("out.nii").shape == (40, 44, 30)


def test_pipelines_are_listed_and_print_as_usable_files(command):
    assert {"fast", "default", "best"} <= {line.split()[0] for line in command("pipelines").stdout.splitlines()}
    Path("copy.toml").write_text(command("pipelines", "best").stdout)
    assert lrframe.Pipeline.load("copy.toml") == lrframe.Pipeline.load("best")


def test_demo_writes_a_picture_and_a_cleaner_volume(command):
    assert command("demo").exit_code == 0
    assert np.asarray(PIL.Image.open("lrframe-demo/before-after.png")).std() > 30
    before, after = (lrframe.load(f"lrframe-demo/{name}.nii.gz").data for name in ("noisy", "denoised"))
    assert rms(after - phantoms.head()) < 0.3 * rms(before - phantoms.head())
    assert command("demo").exit_code == 2


def test_the_main_job_on_a_real_scan(command):
    source = data_file("noisy/t1_siemens.nii.gz")
    assert command("denoise", source, "out.nii.gz").exit_code == 0
    before, after = nibabel.load(source), nibabel.load("out.nii.gz")
    np.testing.assert_array_equal(after.affine, before.affine)
    tissue = before.get_fdata() > 100
    removed = (before.get_fdata() - after.get_fdata())[tissue]
    assert 0.5 < removed.std() < 5
    assert np.diff(after.get_fdata()[:8, :8]).std() < 0.4 * np.diff(before.get_fdata()[:8, :8]).std()
    assert abs(removed.mean()) < 0.005 * before.get_fdata()[tissue].mean()


def test_help_loads_nothing_heavy():
    outcome = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"], capture_output=True, text=True
    )
    assert "denoise" in outcome.stdout
    assert "numpy" not in outcome.stderr


def test_a_terminal_shows_progress_and_ctrl_c_leaves_nothing(tmp_path):
    np.save(tmp_path / "in.npy", blocks((128, 128, 128))[1])
    ours, theirs = pty.openpty()
    words = ["denoise", "in.npy", "out.npy", "--pipeline", "best", "--set", "iterations=100"]
    process = subprocess.Popen(
        [*PROGRAM, *words],
        cwd=tmp_path,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm"},
        # A shell starts background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(theirs)
    try:
        shown = b""
        while shown.count(b"Denoising") < 10:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 130
    finally:
        process.kill()
        os.close(ours)
    assert [path.name for path in tmp_path.iterdir()] == ["in.npy"]


def test_a_report_adds_no_second_verdict(command, scan, monkeypatch):
    judge, calls = verdict._as_a_whole, []
    monkeypatch.setattr(verdict, "_as_a_whole", lambda *given: calls.append(judge(*given)) or calls[-1])
    said = command("denoise", scan, "out.nii", "--report", "page.html").stderr
    assert len(calls) == 1 and said.count(str(calls[0])) == 1
