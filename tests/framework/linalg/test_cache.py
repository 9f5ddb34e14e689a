"""The compile cache, in processes of their own."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

PROGRAM = """
import logging
from lrframe.linalg import kernel
from lrframe.linalg.products import four_from

logging.basicConfig(level=logging.INFO)

@kernel
def last_of_four():
    return four_from(0, 10)[3]

print(last_of_four())
"""


@pytest.fixture
def run(tmp_path):
    shutil.copytree(ROOT / "lrframe", tmp_path / "lrframe", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "program.py").write_text(PROGRAM)

    def run_program(cache):
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "program.py"]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)

    return run_program


def test_only_the_first_run_compiles_until_a_callee_changes(run, tmp_path):
    first, second = run(tmp_path / "cache"), run(tmp_path / "cache")
    assert "Compiling" in first.stderr
    assert (second.stdout, second.stderr) == ("3\n", "")
    callee = tmp_path / "lrframe/linalg/products.py"
    callee.write_text(callee.read_text().replace("first + 3", "first + 7"))
    assert run(tmp_path / "cache").stdout == "7\n"


def test_with_nowhere_to_cache_it_runs_and_leaves_the_install_alone(run, tmp_path):
    before = set(tmp_path.rglob("*"))
    outcome = run(tmp_path / "program.py" / "under a file")
    assert outcome.stdout == "3\n"
    assert "NUMBA_CACHE_DIR" in outcome.stderr
    assert set(tmp_path.rglob("*")) == before


def test_a_subroutine_imported_from_another_file_counts_as_well(run, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM.replace("lrframe.linalg.products", "helper"))
    for last in (3, 7):
        source = f"from lrframe.linalg import inline\n@inline\ndef four_from(a, b):\n    return 0, 0, 0, {last}\n"
        (tmp_path / "helper.py").write_text(source)
        assert run(tmp_path / "cache").stdout == f"{last}\n"
