import numpy as np
import pytest
from scipy import fft, ndimage, sparse
from scipy.sparse.linalg import LinearOperator
from skimage.restoration import wiener

import lrframe
from lrframe import phantoms
from lrframe_plugins.similarity import Knn
from tests.support import one_stage, rms

HEAD = phantoms.head((64, 72))
SEEN = np.random.default_rng(0).random(HEAD.shape) < 0.6


def blur(image):
    return ndimage.gaussian_filter(image, 1.2, mode="wrap")


@pytest.mark.parametrize("unit", [1, 1e-25, 1e25])
def test_a_blur_is_undone_better_than_by_the_best_wiener_filter(unit):
    measured = phantoms.with_noise(blur(HEAD), 2).astype(float)
    result = lrframe.restore(measured * unit, (blur, blur))
    point = blur(np.pad([[1.0]], 6))
    peer = min(rms(wiener(measured, point, balance, clip=False) - HEAD) for balance in np.geomspace(1e-4, 1, 9))
    assert rms(result.data / unit - HEAD) < 0.9 * peer
    assert result.sigma / unit == pytest.approx(2, rel=0.2)
    assert result.misfit / unit == pytest.approx(rms(blur(result.data / unit) - measured), rel=1e-3)


def test_a_complex_image_comes_back_from_half_its_spectrum():
    image = HEAD * np.exp(1j * np.linspace(0, 2, 72))
    lines = (np.random.default_rng(0).random(72) < 0.45) | (np.abs(fft.fftfreq(72)) < 0.08)
    pair = (lambda x: fft.fft2(x, norm="ortho") * lines, lambda y: fft.ifft2(y * lines, norm="ortho"))
    measured = pair[0](image)
    assert rms(lrframe.restore(measured, pair).data - image) < 0.5 * rms(pair[1](measured) - image)


def test_a_matrix_a_linear_operator_and_functions_agree():
    matrix = sparse.eye_array(HEAD.size, format="csr")[SEEN.ravel()]
    operator = LinearOperator(matrix.shape, matrix.dot, matrix.T.dot)
    pair = (lambda x: x[SEEN], lambda y: (matrix.T @ y).reshape(HEAD.shape))
    first, *others = (lrframe.restore(HEAD[SEEN], one, shape=HEAD.shape).data for one in (matrix, operator, pair))
    assert rms(first - HEAD) < 0.2 * HEAD.std()
    assert all(rms(first - other) < 0.01 * HEAD.std() for other in others)


def test_matches_are_reused_between_rounds():
    calls, shares = [], []

    class Counting(Knn):
        def match(self, search):
            calls.append(len(search.references))
            return super().match(search)

    pipeline = one_stage(similarity=Counting())
    lrframe.denoise(HEAD, sigma=5, pipeline=pipeline)
    once = len(calls)
    lrframe.restore(blur(HEAD), (blur, blur), pipeline=pipeline, progress=shares.append)
    assert len(calls) - once == once * len(shares) / 4 and shares[-1] == 1


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        ((blur, lambda y: 1.02 * blur(y)), "adjoint does not match"),
        ((blur, lambda y: y), "adjoint does not match"),
        ((lambda x: np.roll(x, 1),) * 2, "adjoint does not match"),
        ((lambda x: 1j * x,) * 2, "adjoint does not match"),
        ((lambda x: blur(x) + 1, blur), "adjoint does not match"),
        ((np.zeros_like, np.zeros_like), "only zeros"),
        ((lambda x: x[1:], blur), "returns shape"),
        (LinearOperator((HEAD.size, HEAD.size), lambda x: x), "no adjoint"),
        (np.ones((HEAD.size, 5)), "shape="),
        (blur, "pair"),
    ],
)
def test_a_wrong_operator_is_refused(operator, message):
    with pytest.raises(lrframe.InputError, match=message):
        lrframe.restore(HEAD, operator)


def test_missing_measurements_whole_image_steps_and_tiny_images_are_refused():
    with pytest.raises(lrframe.InputError, match="finite"):
        lrframe.restore(np.where(SEEN, HEAD, np.nan), (blur, blur))
    with pytest.raises(lrframe.InputError, match="whole-image"):
        lrframe.restore(HEAD, (blur, blur), pipeline="total-variation")
    with pytest.raises(lrframe.InputError, match="too small"):
        lrframe.restore(np.arange(8).reshape(2, 2, 2), (blur, blur))


@pytest.mark.parametrize("sigma", [0, 4])
def test_random_projections_need_no_sigma(sigma):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((900, 2304), np.float32) / 30
    truth = phantoms.head((48, 48))
    measured = phantoms.with_noise(matrix @ truth.ravel(), sigma, rng=1)
    blind, told = (lrframe.restore(measured, matrix, shape=truth.shape, sigma=one) for one in (None, sigma))
    assert rms(blind.data - truth) < 1.15 * rms(told.data - truth)
