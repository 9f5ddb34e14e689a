"""What a user is told when the card cannot be used."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest

import lrframe
from lrframe_plugins.similarity import Euclidean, Knn
from lrframe_plugins.solvers import Hosvd, Svd
from tests.support import blocks, one_stage

NOISY = blocks((24, 24))[1]


class OwnSolve(Svd):
    def solve(self, groups):
        return groups.patches


class OwnFeatures(Knn):
    def features(self, guide, labels):
        return guide[None]


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr("lrframe.denoising.options.as_image", lambda *given: pytest.fail("the work began"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "unknown device 'gpu'"),
        ({"pipeline": one_stage(Hosvd())}, "solver 'hosvd' has no GPU form"),
        ({"pipeline": one_stage(similarity=Euclidean())}, "similarity 'euclidean' has no GPU form"),
        ({"pipeline": one_stage(OwnSolve())}, "solver 'ownsolve' has no GPU form"),
        ({"pipeline": one_stage(similarity=OwnFeatures())}, "similarity 'ownfeatures' has no GPU form"),
        ({"overrides": {"solver": "hosvd"}}, "solver 'hosvd' has no GPU form"),
    ],
)
def test_what_cannot_run_is_refused_at_once(no_work, options, message):
    with pytest.raises(lrframe.InputError, match=message):
        lrframe.denoise(NOISY, **{"device": "cuda"} | options)


def test_a_numbered_stage_is_checked_once_the_image_has_chosen_it(monkeypatch):
    monkeypatch.setattr("lrframe.engine.devices._require_gpu", lambda: None)
    with pytest.raises(lrframe.InputError, match="solver 'hosvd' has no GPU form"):
        lrframe.denoise(NOISY, device="cuda", overrides={"stage.2.solver": "hosvd"})


def test_a_missing_extra_is_named(no_work, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(lrframe.InputError, match=r"pip install '\.\[cuda\]'"):
        lrframe.denoise(NOISY, device="cuda")


@pytest.mark.skipif(importlib.util.find_spec("numba_cuda") is None, reason="the cuda extra is not installed")
@pytest.mark.parametrize("words", [("denoise", "in/scan.npy", "out.npy"), ("batch", "in", "out")], ids=lambda w: w[0])
def test_a_missing_card_is_named(tmp_path, words):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in" / "scan.npy", NOISY)
    command = [sys.executable, "-m", "lrframe", *words, "--device", "cuda"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 2
    assert "found no NVIDIA GPU" in run.stderr
    assert "Traceback" not in run.stderr


def test_the_cpu_loads_nothing_for_cuda():
    script = (
        "import sys, numpy, lrframe;"
        "lrframe.denoise(numpy.random.default_rng(0).normal(100, 5, (32, 32)));"
        "print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "lrframe.engine.run" in modules
    assert not [name for name in modules if ".cuda" in name or name.startswith(("cuda.", "numba_cuda"))]
