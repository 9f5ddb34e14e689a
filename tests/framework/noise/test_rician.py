import numpy as np
import pytest
from scipy import stats

import lrframe
from lrframe import phantoms
from lrframe.noise import rician


@pytest.mark.parametrize("signal", [0.5, 1, 2, 5, 11.9, 12.5, 25])
def test_inverse_and_variance_agree_with_scipys_rice_distribution(signal):
    rice = stats.rice(signal)
    mean = rice.expect(lambda z: np.sqrt(max(z * z - 0.5, 0)), lb=max(0, signal - 9), ub=signal + 9)
    assert rician.unbiased_inverse(np.float32([mean]))[0] == pytest.approx(signal, abs=0.01)
    assert rician.variance_at(rice.mean()) == pytest.approx(rice.var(), abs=0.005)


@pytest.mark.parametrize("signal", [2, 4, 30])
def test_stabilised_variance_is_one(signal):
    magnitudes = phantoms.with_noise(np.full(200_000, signal, np.float32), 1, "rician")
    assert rician.stabilise(magnitudes).var() == pytest.approx(1, abs=0.025)


def test_bias_is_removed_from_plateaus_blind():
    clean = np.repeat(np.float32([0, 10, 20, 80]), 20)[:, None, None] * np.ones((1, 32, 32), np.float32)
    result = lrframe.denoise(phantoms.with_noise(clean, 10, "rician"))
    means = result.data.reshape(4, 20, -1)[:, 4:-4].mean(axis=(1, 2))
    assert result.noise.model == "rician"
    assert means[0] < 3
    np.testing.assert_allclose(means[1:], [10, 20, 80], rtol=0.04)
