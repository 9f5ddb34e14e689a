"""Install the project outside its checkout, as users do, and run the main job there."""

import os
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import pytest

from tests.support import ROOT, SIGMA, blocks, rms


def run(*words, **options):
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True, **options).stdout


def install(requirement, folder):
    """Install into a new environment that borrows this one's libraries, but not its lrframe."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-deps", requirement)
    packages = next(folder.glob("lib/*/site-packages"))
    for library in os.scandir(sysconfig.get_path("purelib")):
        if "lrframe" not in library.name and not (packages / library.name).exists():
            (packages / library.name).symlink_to(library.path)
    return packages


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source") / "lrframe"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Snapshot"]):
        run("git", *words, cwd=folder)
    return folder


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_simultaneous_first_runs_from_an_untouched_install(route, repository, tmp_path):
    requirement = f"git+{repository.as_uri()}"
    if route == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
        requirement = next(tmp_path.glob("*.whl"))
    packages = install(requirement, tmp_path / "env")
    installed = set(packages.glob("lrframe*/**/*"))
    clean, noisy = blocks()
    np.save(tmp_path / "in.npy", noisy)
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    environment.pop("PYTHONPATH", None)

    def start(output):
        words = [tmp_path / "env/bin/lrframe", "denoise", "in.npy", output]
        return subprocess.Popen(words, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True)

    messages = [process.communicate()[1] for process in [start("a.npy"), start("b.npy")]]
    assert "Compiling" in "".join(messages)
    assert "Compiling" not in start("c.npy").communicate()[1]
    assert len({(tmp_path / name).read_bytes() for name in ("a.npy", "b.npy", "c.npy")}) == 1
    assert rms(np.load(tmp_path / "a.npy") - clean) < 0.35 * SIGMA
    listed = subprocess.run([tmp_path / "env/bin/lrframe", "validate", "phantomz"], cwd=tmp_path, capture_output=True)
    assert b"did you mean 'phantoms'" in listed.stderr
    assert set(packages.glob("lrframe*/**/*")) == installed


def test_the_run_script_installs_only_when_it_must(tmp_path):
    """A stand-in for Python logs what would be installed, and fails while the file `offline` exists."""
    root, python = tmp_path / "a clone", tmp_path / "python3.99"
    (root / ".venv/bin").mkdir(parents=True)
    shutil.copy(ROOT / "run", root)
    (root / ".python-version").write_text("3.99\n")
    (root / "pyproject.toml").write_text("first")
    python.write_text('#!/bin/sh\n[ "$2" = venv ] || { test ! -e offline && shift $(($# - 1)) && echo "$1" >>log; }')
    python.chmod(0o755)
    (root / ".venv/bin/python").symlink_to(python)
    for name in ("lrframe", "pytest"):
        (root / ".venv/bin" / name).symlink_to(shutil.which("echo"))

    def start(*words):
        return run(root / "run", *words, cwd=tmp_path, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})

    (tmp_path / "offline").touch()
    with pytest.raises(subprocess.CalledProcessError):
        start("lrframe")
    (tmp_path / "offline").unlink()
    assert start("lrframe", "a  scan") == start("lrframe", "a  scan") == "a  scan\n"
    start("pytest")
    (root / "pyproject.toml").write_text("second")
    start("lrframe")
    assert (tmp_path / "log").read_text().splitlines() == [str(root), f"{root}[test]", str(root)]
