"""The batched kernels against NumPy's SVD in float64."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from lrframe.linalg import GroupsInPlace, Truncation, leading_vectors, ridge_filter, row_basis, shrink, truncate

SHAPES = [(1, 1), (1, 5), (2, 2), (5, 3), (16, 16), (17, 33), (32, 64), (64, 27), (64, 64), (100, 125), (201, 210)]


@pytest.fixture(scope="module", autouse=True)
def one_blas_thread():
    """As in a run. On these matrices LAPACK's threads mostly wait for each other, above all on a busy machine."""
    with threadpool_limits(1):
        yield


def random_matrices(count, rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.standard_normal((count, rows, 3)) @ rng.standard_normal((count, 3, columns))
    return (20 + 3 * signal + rng.standard_normal(signal.shape)).astype(np.float32)


def by_svd(matrices, gain, centre=True):
    mean = matrices.astype(float).mean(axis=1, keepdims=True) * centre
    left, values, right = np.linalg.svd(matrices - mean, full_matrices=False)
    return mean + (left * (values * gain(values**2))[:, None]) @ right


@pytest.mark.parametrize("centre", [True, False])
@pytest.mark.parametrize("count", [1, 16, 37])
@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_shrink_agrees_with_svd(rows, columns, count, centre):
    matrices, edge = random_matrices(count, rows, columns), (rows**0.5 + columns**0.5) ** 2

    def gain(values):
        return np.maximum(1 - edge / (values + 1e-9), 0)

    shrunk, gains = shrink(matrices, gain, centre=centre)
    np.testing.assert_allclose(shrunk, by_svd(matrices, gain, centre), atol=0.01)
    assert gains.shape == (count, min(rows, columns))


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_gain_sees_the_squared_singular_values_in_order(rows, columns):
    matrices = random_matrices(20, rows, columns) - 20
    _, seen = shrink(matrices, lambda values: values, centre=False)
    expected = np.linalg.svd(matrices.astype(float), compute_uv=False) ** 2
    np.testing.assert_allclose(seen, expected, atol=1e-5 * expected.max())


def degenerate_matrices(seed):
    rng = np.random.default_rng(seed)
    orthogonal = np.linalg.qr(rng.standard_normal((24, 24)))[0]
    repeated = np.tile(rng.standard_normal((2, 24)), (12, 1))
    clustered = orthogonal * np.repeat([5, 5.0001, 1], 8) @ orthogonal.T
    graded = orthogonal * np.logspace(0, -8, 24)
    one_value = np.zeros((24, 24))
    one_value[rng.integers(24), rng.integers(24)] = 1
    cases = [np.zeros((24, 24)), np.ones((24, 24)), np.eye(24), orthogonal, repeated, clustered, graded, one_value]
    return np.array(cases, np.float32)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("seed", range(10))
def test_a_gain_of_one_rebuilds_degenerate_matrices(seed, scale):
    matrices = degenerate_matrices(seed) * np.float32(scale)
    np.testing.assert_allclose(shrink(matrices, np.ones_like, centre=False)[0], matrices, atol=2e-3 * scale)


def test_weak_components_survive_beside_a_strong_one():
    rng = np.random.default_rng(1)
    matrices = random_matrices(32, 48, 64) + 100 * rng.standard_normal((32, 48, 1)) * rng.standard_normal((32, 1, 64))
    matrices = matrices.astype(np.float32)

    def gain(values):
        return np.broadcast_to(np.arange(48) < 4, values.shape)

    np.testing.assert_allclose(shrink(matrices, gain)[0], by_svd(matrices, gain), atol=0.05)


@pytest.mark.parametrize("shape", [(9, 20), (20, 9)])
def test_complex_matrices(shape):
    matrices = random_matrices(5, *shape) + 1j * random_matrices(5, *shape, seed=1)
    mean = matrices.mean(axis=1, keepdims=True)
    left, values, right = np.linalg.svd(matrices - mean, full_matrices=False)
    expected = mean + (left * (values**3 / (values**2 + 50))[:, None]) @ right
    np.testing.assert_allclose(shrink(matrices, lambda squares: squares / (squares + 50))[0], expected, atol=0.01)


@pytest.mark.parametrize("shape", [(4, 300), (40, 30), (205, 40)])
def test_leading_vectors_span_the_singular_subspace(shape):
    matrices, wanted = random_matrices(19, *shape) - 20, np.arange(19) % 4
    vectors, ranks = leading_vectors(matrices, wanted)
    left = np.linalg.svd(matrices.astype(float))[0][:, :, :3] * (np.arange(3) < wanted[:, None, None])
    np.testing.assert_allclose(vectors.mT @ vectors, left @ left.mT, atol=1e-3)
    np.testing.assert_array_equal(ranks, wanted)


def test_row_basis_spans_degenerate_matrices():
    matrices = degenerate_matrices(0)
    basis = row_basis(matrices, 24)
    np.testing.assert_allclose(matrices @ basis.mT @ basis, matrices, atol=1e-4)


def test_gains_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match="shape"):
        shrink(random_matrices(4, 5, 6), lambda values: values[:, :2])


@pytest.mark.parametrize("centre", [True, False])
@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_ridge_filter_agrees_with_a_linear_solve(rows, columns, centre):
    matrices, pilots = random_matrices(21, rows, columns) - 19, random_matrices(21, rows, columns, seed=1) - 19
    filtered, ranks = ridge_filter(matrices, pilots, 30.0, centre=centre)
    for matrix, pilot, result, rank in zip(matrices.astype(float), pilots.astype(float), filtered, ranks, strict=True):
        mean, pilot = matrix.mean(axis=0) * centre, pilot - pilot.mean(axis=0) * centre
        gram = pilot @ pilot.T if rows < columns else pilot.T @ pilot
        wiener = np.linalg.solve(gram + 30 * np.eye(len(gram)), gram)
        expected = mean + (wiener @ (matrix - mean) if rows < columns else (matrix - mean) @ wiener)
        np.testing.assert_allclose(result, expected, atol=5e-3)
        assert rank == pytest.approx(np.trace(wiener), abs=1e-2)


def test_ridge_filter_is_stable_at_extreme_contrast():
    matrices = degenerate_matrices(0) * np.float32(1e6)
    np.testing.assert_allclose(ridge_filter(matrices, matrices, 1.0)[0], matrices, atol=1e4)


def truncated(matrices, threshold, patience=4, centre=True):
    groups = GroupsInPlace.of_matrices(matrices)
    truncate(groups, Truncation(threshold, patience), centre=centre)
    return groups.matrices, groups.ranks


@pytest.mark.parametrize("centre", [True, False])
@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_lanczos_keeps_the_components_that_stand_clear(rows, columns, centre):
    matrices, threshold = random_matrices(21, rows, columns), 2 * (rows**0.5 + columns**0.5) ** 2
    result, ranks = truncated(matrices, threshold, centre=centre)
    np.testing.assert_allclose(result, by_svd(matrices, lambda values: values > threshold, centre), atol=0.01)
    values = np.linalg.svd(matrices - centre * matrices.mean(axis=1, keepdims=True), compute_uv=False)
    np.testing.assert_array_equal(ranks, (values**2 > threshold).sum(axis=1))


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("seed", range(10))
def test_lanczos_finds_repeated_and_graded_components(seed, scale):
    matrices = degenerate_matrices(seed) * np.float32(scale)
    # Singular values are resolved to 1e-3 of the largest, which is 5.
    np.testing.assert_allclose(truncated(matrices, 1e-7 * scale**2, centre=False)[0], matrices, atol=5e-3 * scale)


@pytest.mark.parametrize("mean", [3, 100])
def test_patient_lanczos_is_exact_inside_the_noise_and_beside_a_large_mean(mean):
    matrices = (mean + np.random.default_rng(0).standard_normal((32, 60, 40))).astype(np.float32)
    matrices[:16, :, 20:] = matrices[:16, :, :20]
    errors = truncated(matrices, 150, 40, centre=False)[0] - by_svd(matrices, lambda values: values > 150, False)
    assert np.quantile(np.abs(errors).max(axis=(1, 2)), 0.85) < 0.05


def test_a_truncation_does_not_depend_on_its_neighbours_in_the_batch():
    noise = np.random.default_rng(0).standard_normal((16, 40, 30), np.float32)
    mixed = np.concatenate([noise[:8], 9 * noise[8:]])
    np.testing.assert_allclose(truncated(mixed, 110)[0][:8], truncated(noise, 110)[0][:8], atol=1e-3)
