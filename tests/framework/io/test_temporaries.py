import signal
import subprocess
import sys

import numpy as np
import pytest

import lrframe
from lrframe.io.atomic import remove_leftovers
from tests.series import write_series
from tests.support import ROOT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

# Stops inside the third file, as a slow disk would.
STALLED = """
import itertools, sys, threading, pydicom, lrframe
write, count = pydicom.dcmwrite, itertools.count()
def stall(*arguments, **options):
    write(*arguments, **options)
    if next(count) == 2:
        print("stalled", flush=True)
        threading.Event().wait()
pydicom.dcmwrite = stall
"""
SAVE = "lrframe.save(lrframe.load(sys.argv[2]), sys.argv[3], overwrite=True)"
COMMAND = "import lrframe.cli; lrframe.cli.main()"


def start(program, folder):
    words = [sys.executable, "-c", program, "convert", folder / "in", folder / "out", "--overwrite"]
    return subprocess.Popen(words, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def scan(tmp_path):
    return lrframe.load(write_series(tmp_path / "in", np.ones((12, 128, 128), np.int16)))


@pytest.mark.parametrize(("program", "name"), [(COMMAND, "SIGTERM"), (COMMAND, "SIGINT"), (SAVE, "SIGHUP")])
def test_a_run_that_is_told_to_stop_leaves_only_the_earlier_output(scan, tmp_path, program, name):
    lrframe.save(scan, tmp_path / "out")
    # A shell may have started the tests with these signals ignored.
    defaults = "import signal; signal.signal(1, signal.SIG_DFL); signal.signal(2, signal.default_int_handler)\n"
    with start(STALLED + defaults + program, tmp_path) as run:
        assert run.stdout.readline() == "stalled\n" and any(tmp_path.glob(".out.*.part/*"))
        run.send_signal(number := getattr(signal, name))
        assert run.wait(60) == 128 + number
    assert names(tmp_path) == ["in", "out"] and names(tmp_path / "out") == names(tmp_path / "in")


def test_the_next_run_clears_what_a_killed_one_left_but_not_a_live_one(scan, tmp_path):
    with start(STALLED + SAVE, tmp_path) as run:
        try:
            assert run.stdout.readline() == "stalled\n"
            lrframe.save(scan, tmp_path / "out")
            remove_leftovers(tmp_path)
            assert len(list(tmp_path.glob(".out.*.part/*"))) >= 3
        finally:
            run.kill()
    lrframe.save(scan, tmp_path / "other.npy")
    assert names(tmp_path) == ["in", "other.json", "other.npy", "out"]


def test_what_another_machine_left_goes_only_with_its_own_output(scan, tmp_path):
    (staged := tmp_path / ".out.0123456789ab.part").mkdir()
    staged.with_suffix(".lock").write_text("another node\n")
    lrframe.save(scan, tmp_path / "other")
    assert staged.exists()
    lrframe.save(scan, tmp_path / "out")
    assert names(tmp_path) == ["in", "other", "out"]


def test_a_full_disk_is_explained_in_one_line(scan, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))\n"
    with start(limit + COMMAND, tmp_path) as run:
        (line,) = run.stderr.read().splitlines()
    assert run.returncode == 2 and line.endswith("cannot be written: File too large")
    assert names(tmp_path) == ["in"]
