"""The engine against a plain loop, and its promises to plugins."""

import threading

import numpy as np
import pytest
import threadpoolctl
from scipy import ndimage

import lrframe
from lrframe.engine import Grid
from lrframe.engine.filters import blurred_window
from lrframe.plugin import Estimate, Similarity, Solver
from lrframe_plugins.similarity import Euclidean, Knn
from lrframe_plugins.solvers import DampedSvd, OptimalShrinkage, Svd, Wiener, Wnnm
from tests.support import SIGMA, blocks, one_stage, rms


class MeanPatch(Solver):
    def solve(self, groups):
        return np.broadcast_to(groups.patches.mean(axis=1, keepdims=True), groups.patches.shape)


class Scripted(Solver):
    """Answers with any function of the patches."""

    name = "scripted"
    answer: object

    def solve(self, groups):
        return self.answer(groups.patches)


class ScriptedMatches(Similarity):
    name = "scripted"
    answer: object

    def match(self, search):
        return self.answer(search)


def plain_loop(image, side, step, radius, group_size):
    """Average each group and blend with equal weights, with no tiles or batches."""
    patches = np.lib.stride_tricks.sliding_window_view(image.astype(float), (side,) * image.ndim)
    counts = patches.shape[: image.ndim]
    sums, weights = np.zeros(image.shape), np.zeros(image.shape)
    places = [sorted({*range(0, count, step), count - 1}) for count in counts]
    for reference in np.stack(np.meshgrid(*places), axis=-1).reshape(-1, image.ndim):
        start = np.clip(reference - radius, 0, np.array(counts) - 2 * radius - 1)
        corners = start + np.indices((2 * radius + 1,) * image.ndim).reshape(image.ndim, -1).T
        distances = ((patches[tuple(corners.T)] - patches[tuple(reference)]) ** 2).reshape(len(corners), -1).sum(1)
        members = corners[np.argsort(distances)[:group_size]]
        mean = patches[tuple(members.T)].mean(axis=0)
        for corner in members:
            box = tuple(slice(low, low + side) for low in corner)
            sums[box] += mean
            weights[box] += 1
    return sums / weights


@pytest.mark.parametrize(("shape", "side", "radius"), [((90, 131), 9, 10), ((41, 14, 43), 3, 2)])
def test_engine_agrees_with_a_plain_loop(shape, side, radius):
    _, noisy = blocks(shape)
    similarity = Knn(group_size=9, search_radius=radius)
    pipeline = one_stage(MeanPatch(), similarity, patch_size=side, step=3, blur=0, taper=0)
    result = lrframe.denoise(noisy, pipeline=pipeline, sigma=SIGMA, noise="gaussian")
    np.testing.assert_allclose(result.data, plain_loop(noisy, side, 3, radius, 9), atol=1e-3)
    assert np.isnan(result.rank).all()


@pytest.mark.parametrize("window", [np.s_[0:9, 0:12, 0:15], np.s_[3:6, 2:12, 4:9]])
def test_blur_agrees_with_scipy(window):
    image = blocks((9, 12, 15))[1]
    expected = ndimage.gaussian_filter(image, [0.5, 0.8, 1.0], mode="reflect", radius=2)[window]
    np.testing.assert_allclose(
        blurred_window(image.__getitem__, image.shape, window, np.array([0.5, 0.8, 1.0])), expected, rtol=1e-5
    )


def test_bytes_are_the_same_for_any_workers_and_memory_order():
    _, noisy = blocks((70, 50, 60))
    noisy[:9] = 0
    first = lrframe.denoise(noisy, workers=1).data.tobytes()
    for workers, array in [(2, noisy), (4, noisy), (3, np.asfortranarray(noisy))]:
        assert lrframe.denoise(array, workers=workers).data.tobytes() == first


def test_threads_are_bounded_and_blas_keeps_to_one():
    threads, blas_threads = set(), set()

    def watch(patches):
        threads.add(threading.get_ident())
        blas_threads.update(pool["num_threads"] for pool in threadpoolctl.threadpool_info() if "blas" in pool["prefix"])
        return patches / 2

    before = threadpoolctl.threadpool_info()
    lrframe.denoise(blocks((200, 200))[1], pipeline=one_stage(Scripted(answer=watch)), workers=3)
    assert len(threads) <= 3
    assert blas_threads <= {1}
    assert threadpoolctl.threadpool_info() == before


def test_an_interrupt_stops_the_workers_at_once():
    calls = []

    def interrupt(share):
        raise KeyboardInterrupt

    pipeline = one_stage(Scripted(answer=lambda patches: calls.append(len(patches)) or patches), step=2)
    with pytest.raises(KeyboardInterrupt):
        lrframe.denoise(blocks((128, 128, 128))[1], pipeline=pipeline, sigma=SIGMA, progress=interrupt, workers=2)
    assert sum(calls) < 63**3 / 20


def test_progress_rises_to_one():
    shares = []
    lrframe.denoise(blocks((40, 40, 20, 2))[1], progress=shares.append)
    assert shares == sorted(shares)
    assert 0 < shares[0] < shares[-1] == 1


def test_uneven_groups_reach_the_solver_in_batches_of_one_size():
    sizes = set()

    def uneven(search):
        corners = Knn(group_size=12).match(search)
        corners[::2, 5:] = -1
        return corners

    def mean(patches):
        sizes.add(patches.shape[1:])
        return patches.mean(axis=1, keepdims=True).repeat(patches.shape[1], axis=1)

    clean, noisy = blocks((64, 64))
    result = lrframe.denoise(noisy, pipeline=one_stage(Scripted(answer=mean), ScriptedMatches(answer=uneven)))
    assert sizes == {(5, 7, 7), (12, 7, 7)}
    assert rms(result.data - clean) < 0.8 * SIGMA


def test_iterations_are_the_stage_repeated_and_improve_wnnm():
    clean, noisy = blocks((64, 64))
    once = one_stage(Wnnm(weight=2.83), feedback=0.1, noise_scale=0.55).stages[0]
    pipelines = [[once], [once] * 4, [once.replace(iterations=4)]]
    single, repeated, iterated = (lrframe.denoise(noisy, pipeline=lrframe.Pipeline(stages=s)).data for s in pipelines)
    np.testing.assert_array_equal(iterated, repeated)
    assert rms(iterated - clean) < 0.6 * rms(single - clean)


def test_a_later_stage_sees_the_earlier_result_and_mixes_with_it():
    _, noisy = blocks((48, 48))
    first, second = one_stage().stages[0], one_stage(Wiener()).stages[0]
    runs = [[first], [second], [first, second], [first, second.replace(mix=0.25)]]
    pilot, alone, both, mixed = (lrframe.denoise(noisy, pipeline=lrframe.Pipeline(stages=s)).data for s in runs)
    assert rms(both - alone) > 0.1
    np.testing.assert_allclose(mixed, 0.75 * pilot + 0.25 * both, atol=1e-3)


def test_restore_puts_back_the_blurred_residual():
    _, noisy = blocks((40, 36, 70))
    plain, restored = (lrframe.denoise(noisy, pipeline=one_stage(restore=share)).data for share in (0, 0.5))
    smooth = ndimage.gaussian_filter(noisy - plain, 1, mode="reflect", radius=2)
    np.testing.assert_allclose(restored, plain + 0.5 * smooth, atol=1e-3)


@pytest.mark.parametrize("shape", [(70, 36, 40), (280, 50)])
def test_flatten_follows_its_formula_and_spares_edges(shape):
    clean, noisy = blocks(shape)
    plain, flattened = (
        lrframe.denoise(noisy, pipeline=one_stage(flatten=limit), sigma=SIGMA).data for limit in (0, 0.3)
    )
    detail = plain - ndimage.gaussian_filter(plain.astype(float), 2, mode="reflect", radius=4)
    ratio = ndimage.gaussian_filter(detail**2, 2, mode="reflect", radius=4) / (0.3 * SIGMA) ** 2
    np.testing.assert_allclose(flattened, plain - detail / (1 + ratio**8), atol=2e-3)
    is_flat = ndimage.maximum_filter(clean, 15) == ndimage.minimum_filter(clean, 15)
    assert rms((flattened - clean)[is_flat]) < 0.7 * rms((plain - clean)[is_flat])
    assert rms((flattened - clean)[~is_flat]) <= rms((plain - clean)[~is_flat])


@pytest.mark.parametrize(
    "solver",
    [Svd(patience=4), OptimalShrinkage(patience=4), Wiener(), DampedSvd(), DampedSvd(centre=True)],
    ids=lambda one: one.name,
)
@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((20, 21, 22), {"patch_size": [4, 3, 5], "rank_weight": 1}),
        ((40, 50), {"patch_size": [3, 18], "blend": "reference"}),
        ((40, 50), {"patch_size": 4, "similarity": Euclidean(), "feedback": 0.3, "iterations": 2}),
        ((12, 13, 14, 5), {"patch_size": 2, "series": "joint"}),
    ],
)
def test_solving_in_place_agrees_with_solving_copies(solver, shape, settings):
    class OnCopies(type(solver)):
        def solve(self, groups):
            return super().solve(groups)

    noisy, level = blocks(shape)[1], np.broadcast_to(SIGMA * np.linspace(0.9, 1.3, shape[:3][-1]), shape[:3])
    solvers = solver, OnCopies(**dict(solver))
    assert [one.can_solve_in_place for one in solvers] == [True, False]
    in_place, copied = (lrframe.denoise(noisy, pipeline=one_stage(one, **settings), sigma=level) for one in solvers)
    assert rms(in_place.data - copied.data) < 0.003 * SIGMA
    assert np.abs(in_place.rank - copied.rank).mean() < 0.01


def test_a_subclass_with_its_own_gain_gets_it():
    class MeanOnly(Svd):
        def gain(self, spectrum):
            return np.zeros_like(spectrum.eigenvalues)

    assert not lrframe.denoise(blocks((40, 40))[1], pipeline=one_stage(MeanOnly(patience=4)), sigma=SIGMA).rank.any()


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((90, 30, 40), {}),
        ((300, 60), {"pipeline": "wnnm"}),
        ((70, 20, 33, 3), {"pipeline": "best", "noise": "rician"}),
        ((70, 12, 33, 14), {"pipeline": "best"}),
        ((90, 40, 40), {"mask": np.indices((90, 40, 40))[0] % 50 > 20, "correlation": 0.4, "sigma": SIGMA}),
    ],
)
def test_slabs_of_any_thickness_give_the_same_bytes(shape, options, monkeypatch):
    _, noisy = blocks(shape)
    results = []
    for thickness in (1000, 23, 1):
        monkeypatch.setattr("lrframe.engine.run._slab_thickness", lambda *arguments, planes=thickness: planes)
        result = lrframe.denoise(noisy, **options)
        results.append(result.data.tobytes() + result.rank.tobytes())
    assert len(set(results)) == 1


@pytest.mark.parametrize(
    ("shape", "voxel_size", "patch"),
    [
        ((64, 64, 64), (1, 1, 1), [4, 4, 4]),
        ((64, 64, 64), (0.5, 0.5, 5), [6, 6, 2]),
        ((64, 64, 64), (5, 0.5, 0.5), [2, 6, 6]),
        ((64, 2, 64), (1, 1, 1), [5, 2, 6]),
        ((64, 1, 64), (1, 1, 1), [7, 1, 7]),
        ((3, 64), (1, 1), [3, 16]),
    ],
)
def test_patches_follow_the_voxel_size_and_the_room(shape, voxel_size, patch):
    assert one_stage().stages[0].layout(Grid(shape, voxel_size)).patch == patch


def test_rank_is_higher_on_edges_than_on_flat_ground():
    result = lrframe.denoise(blocks((20, 64, 96))[1], pipeline=one_stage(Svd(strength=1.3)))
    assert result.rank.shape == (20, 64, 96)
    assert result.rank[13:16, 46:50, 70:74].mean() > 1 > result.rank[:, 58:, 88:].mean()


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (lambda patches: patches * np.nan, "NaN"),
        (lambda patches: patches[:, :-1], "shape"),
        (lambda patches: None, "shape"),
        (np.zeros_like, "zeros"),
        (lambda patches: Estimate(patches, np.zeros(1000)), "ranks"),
        (lambda patches: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_faulty_solver_is_caught_and_named(answer, complaint):
    with pytest.raises(lrframe.PluginError, match=f"solver 'scripted'.*{complaint}"):
        lrframe.denoise(blocks()[1], pipeline=one_stage(Scripted(answer=answer)))


def test_a_solver_that_returns_its_input_is_reported(caplog):
    lrframe.denoise(blocks()[1], pipeline=one_stage(Scripted(answer=lambda patches: patches)))
    assert "'scripted' removed nothing" in caplog.text


@pytest.mark.parametrize(
    ("other", "complaint"), [(10**9, "outside"), (-5, "outside"), (31, "outside"), (0.5, "integers")]
)
def test_a_faulty_similarity_is_caught_and_named(other, complaint):
    faulty = ScriptedMatches(answer=lambda s: np.stack([s.references, np.full(len(s.references), other)], axis=1))
    with pytest.raises(lrframe.PluginError, match=f"similarity 'scripted'.*{complaint}"):
        lrframe.denoise(blocks()[1], pipeline=one_stage(similarity=faulty))
