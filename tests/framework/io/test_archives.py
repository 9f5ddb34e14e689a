"""Zipped DICOM."""

import os
import signal
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import lrframe
from lrframe.io import archives
from tests.framework.io.oblique import QUICK
from tests.support import data_file


@pytest.fixture
def scratch(command, monkeypatch):
    """The system's temporary folder, which each test must leave empty."""
    (folder := Path("system/tmp").absolute()).mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert list(folder.parent.rglob("*")) == [folder]


@pytest.fixture
def series():
    return data_file("dicom/mr_siemens_mosaic/in")


def pack(series, name_of=lambda path: f"study/{path.name}", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile("in.zip", "w", method) as archive:
        for path in sorted(series.iterdir()):
            archive.writestr(name_of(path), path.read_bytes())
            archive.writestr(f"__MACOSX/._{path.name}", b"\0\5\26\7")
        archive.writestr("README.txt", "Exported")


def test_a_zip_gives_what_its_folder_gives(command, scratch, series):
    pack(series)
    assert command("info", "in.zip").stdout == command("info", series).stdout
    for source, target in (("in.zip", "zipped"), (series, "plain")):
        assert command("denoise", source, target, *QUICK).exit_code == 0
    zipped, plain = ({path.name: path.read_bytes() for path in Path(name).iterdir()} for name in ("zipped", "plain"))
    assert zipped.keys() == plain.keys()
    assert np.array_equal(lrframe.load("zipped").data, lrframe.load("plain").data)
    assert command("denoise", "in.zip", "every", "--series", "all", *QUICK).exit_code == 0
    assert np.array_equal(lrframe.load("every").data, lrframe.load("plain").data)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ["../../{}", "{scratch}/../{}", "..\\..\\{}", "one-name-for-all"])
def test_no_name_leads_out_of_the_private_folder_or_loses_a_file(scratch, series, name):
    pack(series, lambda path: name.format(path.name, scratch=scratch))
    with archives.unpacked(Path("in.zip")) as folder:
        assert folder.stat().st_mode & 0o077 == 0
    assert np.array_equal(lrframe.load("in.zip").data, lrframe.load(series).data)
    assert sorted(path.name for path in Path().iterdir()) == ["in.zip", "system"]


def test_bad_archives_are_explained(command, scratch, series, monkeypatch):
    pack(series, method=zipfile.ZIP_BZIP2)
    assert "other than deflate" in command("info", "in.zip").stderr
    pack(series)
    content = Path("in.zip").read_bytes()
    for damaged in (content[:5000], content[:500] + bytes(100) + content[600:]):
        Path("bad.zip").write_bytes(damaged)
        assert "bad.zip: is damaged" in command("info", "bad.zip").stderr
    monkeypatch.setattr(archives, "MOST_BYTES", 1000)
    assert "over the limit" in command("info", "in.zip").stderr


def test_sigterm_removes_the_private_folder(scratch, series):
    pack(series)
    # Python handles a signal that comes just before a sleep only after it, so the sleeps are short.
    code = (
        "import time, lrframe; from lrframe.io.dicom import survey;"
        "survey.survey = lambda *_, **__: (print(flush=True), [*map(time.sleep, [0.1] * 600)]); lrframe.load('in.zip')"
    )
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert len(list(scratch.glob("*/*/*"))) > 1
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM
