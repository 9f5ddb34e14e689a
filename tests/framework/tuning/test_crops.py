import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

import lrframe
from lrframe import phantoms
from lrframe.tuning import crops
from lrframe_plugins.similarity import Knn
from tests.support import one_stage

KNOWN_NOISE = {"sigma": 15, "noise": "gaussian"}


@pytest.fixture(autouse=True)
def small_crops(monkeypatch):
    monkeypatch.setattr(crops, "_LEAST_VOXELS", 0)
    monkeypatch.setattr(crops, "_LEAST_IN_A_SERIES", 4000)


def test_crops_score_nearly_like_the_whole_image():
    clean = phantoms.head((160, 160))
    noisy, start = phantoms.with_noise(clean, 15), one_stage(similarity=Knn(group_size=16, search_radius=3))
    options = {"pipeline": start, "reference": clean, "mask": np.ones(clean.shape), "trials": 1, **KNOWN_NOISE}
    result = lrframe.denoise(noisy, pipeline=start, **KNOWN_NOISE).data
    expected = peak_signal_noise_ratio(clean, result, data_range=np.ptp(clean))
    assert lrframe.tune(noisy, whole=True, **options).trials[0].score == pytest.approx(expected, abs=0.01)
    assert 0.01 < abs(lrframe.tune(noisy, **options).trials[0].score - expected) < 1


@pytest.mark.parametrize(("role", "similarity", "gain"), [("guide", "knn", 0.5), ("labels", "semantic", 1)])
def test_crops_carry_their_own_part_of_a_guide_or_labels(role, similarity, gain):
    clean = 100 + 25.0 * (np.random.default_rng(0).random((50, 50)) < 0.5).repeat(3, 0).repeat(3, 1)
    changes = {"similarity": similarity, "similarity.group_size": 8, "similarity.search_radius": 3}
    start = one_stage(patch_size=2, step=2, blur=0).override(changes)
    noisy, options = phantoms.with_noise(clean, 15), {"pipeline": start, "reference": clean, "trials": 1, **KNOWN_NOISE}
    aligned, shifted = (
        lrframe.tune(noisy, **options, **{role: values}).trials[0].score for values in (clean, np.roll(clean, 30, 0))
    )
    assert aligned > shifted + gain


@pytest.mark.parametrize("slices", range(1, 12))
def test_lesions_fit_a_slab_of_any_thickness(slices):
    assert phantoms.lesions(np.ones((30, 30, slices), bool)).any()
