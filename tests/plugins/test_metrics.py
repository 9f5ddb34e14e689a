"""The built-in metrics against independent references, and the checks of the metric contract."""

import numpy as np
import pytest
from skimage import metrics as reference

from lrframe import phantoms
from lrframe.metrics import local_ssim
from lrframe.plugin import Comparison, Metric
from lrframe.testing import check_plugin
from lrframe_plugins import metrics

CLEAN = phantoms.head((64, 56))
NOISY = phantoms.with_noise(CLEAN, 10)
ESTIMATE = CLEAN + 0.5 * (NOISY - CLEAN) - 3
# scikit-image leaves the border out of its mean SSIM.
INNER = np.pad(np.ones((58, 50), bool), 3)
COMPARISON = Comparison(ESTIMATE[None], CLEAN[None], NOISY[None], INNER[None], peak=255, sigma=10)


@pytest.mark.parametrize("metric", metrics.register_plugins())
def test_built_ins_keep_the_contract(metric):
    check_plugin(metric)


def test_scores_match_independent_references():
    clean, estimate, noisy = (values[INNER].astype(float) for values in (CLEAN, ESTIMATE, NOISY))
    before, after = (reference.peak_signal_noise_ratio(clean, one, data_range=255) for one in (noisy, estimate))
    expected = {
        metrics.Psnr: after,
        metrics.Gain: after - before,
        metrics.Rmse: reference.mean_squared_error(clean, estimate) ** 0.5,
        metrics.Mae: np.linalg.norm(estimate - clean, 1) / len(clean),
        metrics.Bias: (estimate.mean() - clean.mean()) / 10,
        metrics.ErrorLeft: 0.5,
        metrics.Ssim: reference.structural_similarity(CLEAN.astype(float), ESTIMATE.astype(float), data_range=255),
    }
    assert {metric: metric().checked_score(COMPARISON) for metric in expected} == pytest.approx(expected, rel=1e-5)
    assert -10 * np.log10(metrics.Psnr().checked_error_map(COMPARISON)[0, INNER].mean()) == pytest.approx(after)


class Backwards(Metric):
    def score(self, comparison):
        return np.abs(comparison.estimate - comparison.reference).mean()


class NotANumber(Metric):
    def score(self, comparison):
        return np.nan


class WholeMap(Metric):
    def score(self, comparison):
        return comparison.estimate - comparison.reference


class InPlace(Metric):
    def score(self, comparison):
        comparison.estimate[...] -= comparison.reference


class MaskedMap(metrics.Mae):
    def error_map(self, comparison):
        return super().error_map(comparison)[0]

    def score(self, comparison):
        return 1.0


class SimilarityMap(metrics.Ssim):
    def error_map(self, comparison):
        return 1 - super().error_map(comparison)


@pytest.mark.parametrize(
    ("metric", "complaint"),
    [
        (Backwards, "higher_is_better"),
        (NotANumber, "NaN"),
        (WholeMap, "not one real number"),
        (InPlace, "read-only"),
        (MaskedMap, "error map of shape"),
        (SimilarityMap, "not lower for a better result"),
    ],
)
def test_the_checks_catch_faults(metric, complaint):
    with pytest.raises(AssertionError, match=f"metric '{metric.name}'.*{complaint}"):
        check_plugin(metric)


@pytest.mark.parametrize("shape", [(40, 150, 60), (700, 500)])
def test_a_large_images_ssim_has_no_seams(shape):
    clean, estimate = np.random.default_rng(0).normal(size=(2, *shape)).cumsum(axis=0)
    _, expected = reference.structural_similarity(clean, estimate, data_range=5, full=True)
    np.testing.assert_allclose(local_ssim(clean, estimate, 5), expected, atol=1e-9)
