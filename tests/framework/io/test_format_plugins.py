"""File formats as plugins."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lrframe
from lrframe.io import to_stored
from lrframe.plugin import Format
from lrframe.plugin.registry import installed
from lrframe.testing import check_plugin
from tests.support import SIGMA, blocks, rms

QUICK = ["--pipeline", "total-variation"]


class TwoFiles(Format):
    suffixes = (".head2", ".body2")

    def files_to_write(self, path):
        return [path.with_suffix(suffix) for suffix in self.suffixes]

    def read(self, path):
        affine, values = map(np.load, self.files_to_read(path))
        return lrframe.Image(values, affine)

    def write(self, image, output):
        np.save(output.files[0], image.affine)
        np.save(output.files[1], to_stored(image.data, output.dtype))


class OnlyReads(Format):
    suffixes = (".only",)

    def read(self, path):
        return lrframe.Image(np.load(path))


class LosesTheAffine(TwoFiles):
    def read(self, path):
        return lrframe.Image(super().read(path).data)


class Transposes(TwoFiles):
    def write(self, image, output):
        super().write(lrframe.Image(image.data.T, image.affine), output)


class Stamps(TwoFiles):
    def write(self, image, output):
        super().write(image, output)
        output.files[0].write(os.urandom(8))


class TakesNifti(TwoFiles):
    suffixes = (".my.nii",)


class FailsHalfWay(TwoFiles):
    def write(self, image, output):
        output.files[0].write(b"start")
        raise KeyError("lost")


@pytest.fixture
def install(monkeypatch):
    monkeypatch.setattr(installed(), "entries", list(installed().entries))
    return installed().add


@pytest.mark.parametrize(
    ("plugin", "complaint"),
    [
        (LosesTheAffine, "changes the affine"),
        (Transposes, "changes float32 values"),
        (Stamps, "different bytes"),
        (TakesNifti, "lrframe reads itself"),
        (FailsHalfWay, "KeyError"),
    ],
)
def test_the_checks_catch_faults(plugin, complaint):
    check_plugin(TwoFiles)
    with pytest.raises(AssertionError, match=f"'{plugin.name}'.*{complaint}"):
        check_plugin(plugin)


def test_a_plugin_gets_floats_sidecars_a_record_and_the_guard(command, install):
    install(TwoFiles)
    clean, noisy = blocks((16, 16, 16))
    lrframe.save(lrframe.Image(noisy, np.diag([2, 2, 3, 1])), "in.head2", dtype="int16")
    Path("in.json").write_text('{"Modality": "CT"}')
    assert lrframe.load("in.body2").data.dtype == np.float32
    assert command("denoise", "in.head2", "out.head2", *QUICK).exit_code == 0
    result = lrframe.load("out.body2")
    assert (result.voxel_size, result.units) == ((2, 2, 3), "HU")
    assert result.record
    assert rms(result.data - clean) < 0.8 * SIGMA
    assert "never overwritten" in command("denoise", "in.head2", "in.body2", "--overwrite").stderr
    assert "two outputs" in command("denoise", "in.head2", "a.head2", "--residual", "a.body2").stderr
    Path("in.body2").unlink()
    assert "in.body2, is missing" in command("info", "in.head2").stderr


def test_a_failing_writer_is_named_and_leaves_nothing(tmp_path, install):
    install(FailsHalfWay)
    with pytest.raises(lrframe.PluginError, match="format 'failshalfway' failed with KeyError"):
        lrframe.save(lrframe.Image(np.ones((4, 4))), tmp_path / "out.head2")
    assert not list(tmp_path.iterdir())


def test_two_formats_cannot_share_an_ending(tmp_path, install):
    install(TwoFiles)
    install(Stamps)
    with pytest.raises(lrframe.PluginError, match="'twofiles' and 'stamps' both claim"):
        lrframe.save(lrframe.Image(np.ones((4, 4))), tmp_path / "out.head2")


def test_a_batch_finds_every_installed_format(command, install):
    install(TwoFiles)
    install(OnlyReads)
    Path("in").mkdir()
    noisy = blocks((16, 16, 16))[1]
    for name in ("a.head2", "b.npy", "c.npy"):
        lrframe.save(lrframe.Image(noisy), Path("in", name))
    Path("in/b.npy").rename("in/b.only")
    assert "read but not written" in command("convert", "in/c.npy", "c.only").stderr
    assert "2 done, 1 skipped" in command("batch", "in", "out", *QUICK).stdout
    assert np.array_equal(lrframe.load("out/a.head2").data, lrframe.load("out/b.nii.gz").data)
    lrframe.save(lrframe.Image(noisy + 1), "in/a.head2", overwrite=True)
    assert command("batch", "in", "out", *QUICK).exit_code == 0
    assert lrframe.load("out/a.head2").data.mean() == pytest.approx(noisy.mean() + 1, abs=0.2)
    assert command("batch", "in", "arrays", "--include", "*.npy", *QUICK).exit_code == 0
    assert Path("arrays/c.npy").exists()


def test_a_nifti_is_read_and_written_without_loading_other_plugins(tmp_path):
    code = (
        "import sys, numpy, lrframe; lrframe.save(lrframe.Image(numpy.ones((4, 4))), 'a.nii'); lrframe.load('a.nii');"
        "import lrframe.cli; lrframe.cli.app(['convert', 'a.nii', 'b.nii'], standalone_mode=False);"
        "print([name for name in ('numba', 'lrframe_plugins') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "[]\n"


def test_a_new_format_passes_its_tests_installs_and_is_used(command):
    assert command("new-plugin", "format", "my-idea").exit_code == 0
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd="my-idea", check=True)
    subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", "./my-idea"], check=True)
    np.save("in.npy", values := blocks((8, 8, 8))[1])
    path = os.pathsep.join(["site", os.environ.get("PYTHONPATH", "")])
    for words in (["in.npy", "a.MY-IDEA"], ["a.MY-IDEA", "out.npy"]):
        subprocess.run(
            [sys.executable, "-m", "lrframe", "convert", *words], env=os.environ | {"PYTHONPATH": path}, check=True
        )
    assert np.array_equal(np.load("out.npy"), values)
