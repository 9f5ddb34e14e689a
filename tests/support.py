"""Data and small pipelines that many tests share."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import lrframe
from lrframe import phantoms
from lrframe_plugins.similarity import Knn
from lrframe_plugins.solvers import Svd

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("LRFRAME_DATA", ROOT.parent / "shared" / "data"))
SIGMA = 5.0


def data_file(name):
    if not DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no real scans at {DATA}; set LRFRAME_DATA")
    return DATA / name


def program(name):
    """Return the path of a program that .ci/run installs."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return path or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def blocks(shape=(32, 32, 32), seed=0):
    """Return a piecewise-constant image with a mean near 100, and the same under Gaussian noise."""
    clean = np.full(shape, 80, np.float32)
    clean[tuple(slice(length // 4, length - length // 4) for length in shape)] = 140
    clean[tuple(slice(0, -(-length // 3)) for length in shape)] = 110
    return clean, clean + SIGMA * np.random.default_rng(seed).standard_normal(shape, np.float32)


def rms(values):
    return float(np.sqrt(np.mean(np.abs(values) ** 2)))


def one_stage(solver=None, similarity=None, **settings):
    stage = lrframe.Stage(similarity=similarity or Knn(group_size=32), solver=solver or Svd(), **settings)
    return lrframe.Pipeline(stages=[stage])


def sample_groups(count, shape):
    """Return groups of neighbouring patches from a phantom under unit noise."""
    members, *patch = shape
    image = phantoms.with_noise(phantoms.head((48,) * len(patch)) / 10, 1)
    patches = np.lib.stride_tricks.sliding_window_view(image, patch)
    rng = np.random.default_rng(0)
    box = (5, 5, 5) if len(patch) == 3 else (12, 12)
    offsets = np.indices(box).reshape(len(box), -1).T
    corners = [rng.integers(4, 30, len(box)) + rng.permutation(offsets)[:members] for _ in range(count)]
    return np.array([patches[tuple(group.T)] for group in corners])
