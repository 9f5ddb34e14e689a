"""Blending only the core of each local window."""

import itertools

import numpy as np
import pytest

import lrframe
from lrframe_plugins.similarity import Knn, Window
from lrframe_plugins.solvers import Svd
from tests.support import one_stage


def series(shape):
    rng = np.random.default_rng(0)
    return (10 * rng.random((*shape, 2)) @ rng.random((2, 12)) + rng.standard_normal((*shape, 12))).astype(np.float32)


def denoised(noisy, **settings):
    solver = Svd(centre=False, patience=settings.pop("patience", None))
    pipeline = one_stage(solver, series="joint", patch_size=1, rank_weight=0, **settings)
    return lrframe.denoise(noisy, pipeline=pipeline, sigma=1, noise="gaussian", contents="contrasts").data


def box(centre, reach, shape):
    """At a border it moves inwards."""
    starts = np.clip(np.subtract(centre, reach), 0, np.maximum(np.subtract(shape, 2 * reach + 1), 0))
    return tuple(slice(start, start + 2 * reach + 1) for start in starts)


@pytest.mark.parametrize("patience", [None, 12])
@pytest.mark.parametrize(("shape", "step"), [((9, 11, 12), 3), ((8, 7, 2), 2), ((14, 13, 1), 3)])
def test_each_voxel_comes_from_the_windows_whose_core_holds_it(shape, step, patience):
    noisy = series(shape)
    sums, counts = np.zeros(noisy.shape), np.zeros((*shape, 1))
    for centre in itertools.product(*({*range(0, length, step), length - 1} for length in shape)):
        window, core = noisy[box(centre, 2, shape)].reshape(-1, 12), box(centre, 1, shape)
        _, values, vectors = np.linalg.svd(window.astype(float), full_matrices=False)
        basis = vectors[values > np.sqrt(window.shape).sum()]
        sums[core] += noisy[core] @ basis.T @ basis
        counts[core] += 1
    result = denoised(noisy, similarity=Window(search_radius=[2, 2, 2]), step=step, blend="core", patience=patience)
    np.testing.assert_allclose(result, sums / counts, atol=0.01)


def test_the_core_of_a_matched_group_is_its_reference():
    noisy = series((6, 7, 8))
    core, reference = (denoised(noisy, similarity=Knn(), step=1, blend=blend) for blend in ("core", "reference"))
    np.testing.assert_array_equal(core, reference)
