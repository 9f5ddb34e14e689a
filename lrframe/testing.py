"""Contract checks for plugins. Each raises AssertionError, naming the plugin and the promise that it broke."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from lrframe import phantoms
from lrframe.arrays import Array, Floats, Shape
from lrframe.denoising import denoise
from lrframe.engine import Stage
from lrframe.engine.checks import checked_estimate, checked_features, checked_matches
from lrframe.errors import PluginError
from lrframe.pipeline import Pipeline
from lrframe.plugin import (
    Exploration,
    Groups,
    NoiseEstimator,
    Observation,
    Plugin,
    Search,
    Similarity,
    Solver,
    Tuner,
    box_offsets,
)
from lrframe.registry import installed

__all__ = ["check_noise_estimator", "check_plugin", "check_similarity", "check_solver", "check_tuner"]

_GROUP_SHAPES = [(5, 24, 6, 6), (3, 40, 3, 4, 4), (1, 1, 3, 3), (2, 2, 1, 5), (17, 7, 2, 1, 3)]
_SEARCHES = [((24, 30), (5, 5), (6, 6)), ((10, 12, 14), (3, 4, 4), (2, 3, 3)), ((4, 4), (4, 4), (3, 3))]


def check_plugin(plugin: Plugin | type[Plugin]) -> None:
    """Run every check for a plugin of any kind. A class is checked with its default parameters."""
    plugin = plugin() if isinstance(plugin, type) else plugin
    if isinstance(plugin, Solver):
        check_solver(plugin)
    elif isinstance(plugin, Similarity):
        check_similarity(plugin)
    elif isinstance(plugin, NoiseEstimator):
        check_noise_estimator(plugin)
    elif isinstance(plugin, Tuner):
        check_tuner(plugin)
    else:
        raise TypeError(f"{plugin!r} is not a plugin")


def check_solver(solver: Solver) -> None:
    """Check shapes, finiteness and determinism on ordinary and degenerate groups, then scaling in a pipeline."""
    with _as_assertions():
        for shape in _GROUP_SHAPES:
            for case, patches in _groups(shape).items():
                first, *others = _on_threads(_solved, solver, patches)
                _require(solver, np.isfinite(first).all(), f"returned NaN or infinity for {case} groups of {shape}")
                _require_same(solver, first, others)
        _check_scaling(solver, Stage(similarity=installed().find("similarity", "knn").target(), solver=solver))


def check_similarity(similarity: Similarity) -> None:
    """Check groups and determinism on ordinary and constant images, then scaling in a pipeline."""
    with _as_assertions():
        for shape, patch, radius in _SEARCHES:
            for guide in (phantoms.with_noise(phantoms.head(shape) / 20, 1), np.zeros(shape, np.float32)):
                features = checked_features(similarity, guide, _labels(guide))
                corners = box_offsets(tuple(np.subtract(shape, patch) + 1), shape)
                search = Search(guide, corners[::7].copy(), patch, radius, features)
                before = guide.copy()
                first, *others = (groups for groups, _ in _on_threads(checked_matches, similarity, search))
                _require(similarity, np.array_equal(guide, before), "changed the guide")
                _require_same(similarity, first, others)
                for group, candidates in zip(first, search.candidates(), strict=True):
                    members = group[group >= 0]
                    _require(similarity, len(set(members)) == len(members), "put a patch in a group twice")
                    _require(similarity, np.isin(members, candidates).all(), "chose a patch outside the window")
        _check_scaling(similarity, Stage(similarity=similarity, solver=installed().find("solver", "nnm").target()))


def check_noise_estimator(estimator: NoiseEstimator) -> None:
    """Check the level found for white noise, its scaling and determinism, and that unusable voxels do not count."""

    def level(image: Array, usable: Array | bool = True, sigma: float | None = None) -> float:
        observation = Observation(image[None].copy(), np.broadcast_to(usable, image.shape)[None].copy(), sigma=sigma)
        with _as_assertions(), estimator.blamed():
            return float(np.median(estimator.estimate(observation).sigma))

    for shape in [(160, 160), (48, 48, 48)]:
        noisy = phantoms.with_noise(phantoms.head(shape), 12)
        found = level(noisy)
        _require(estimator, 6 < found < 24, f"found sigma {found:.3g} for white noise of 12")
        _require_same(estimator, np.array(found), [np.array(level(noisy))])
        _require(estimator, np.isclose(level(noisy * 1e-6), found * 1e-6, rtol=0.01, atol=0), "does not scale")
        _require(estimator, level(noisy, sigma=3.0) == 3, "ignored the sigma that was given")
        usable = np.indices(shape)[0] > shape[0] // 3
        with_gaps = [level(np.where(usable, noisy, np.float32(filler)), usable) for filler in (0, np.nan)]
        _require(estimator, with_gaps[0] == with_gaps[1], "depends on voxels that are not usable")
        _require(estimator, 0 <= level(np.ones(shape, np.float32)) < 1e-3, "found noise in a constant image")


def check_tuner(tuner: Tuner) -> None:
    """Check that it visits all of a small space, never a point twice and always alike, though some trials fail."""
    for sizes, is_ordered in [((4, 3), (True, False)), ((1, 3), (True, True))]:
        points, losses = [(0, 0)], [0.0]
        while len(points) < sizes[0] * sizes[1]:
            exploration = Exploration(sizes, is_ordered, np.array(points), np.array(losses), trials=8, seed=0)
            with _as_assertions():
                point, again = (tuner.checked_proposal(exploration) for _ in range(2))
            _require_same(tuner, np.array(point), [np.array(again)])
            points.append((point[0], point[1]))
            losses.append(np.inf if point[1] == 1 else (point[0] - 2) ** 2 - point[1])


def _groups(shape: Shape) -> dict[str, Floats]:
    rng = np.random.default_rng(0)
    noise, patch = rng.standard_normal(shape), rng.standard_normal((shape[0], 1, *shape[2:]))
    signal = patch * rng.standard_normal(shape[:2] + (1,) * len(shape[2:]))
    cases = {
        "ordinary": 10 + 5 * signal + noise,
        "all-zero": np.zeros(shape),
        "constant": np.full(shape, -7),
        "identical": np.broadcast_to(patch, shape),
        "high-contrast": 1e5 * signal + noise,
    }
    return {case: np.ascontiguousarray(patches, np.float32) for case, patches in cases.items()}


def _labels(image: Array) -> Floats:
    return (image > np.median(image)).astype(np.float32)


def _check_scaling(plugin: Plugin, stage: Stage) -> None:
    noisy = phantoms.with_noise(phantoms.head((48, 48)), 10)
    labels = _labels(noisy) if stage.similarity.needs_labels else None
    # A power of two changes no rounding.
    plain, scaled = (
        denoise(noisy * factor, pipeline=Pipeline(stages=[stage]), sigma=10 * factor, noise="gaussian", labels=labels)
        for factor in (1, 2**-20)
    )
    _require(plugin, np.allclose(scaled.data * 2**20, plain.data, atol=0.01), "does not scale with the image")


def _solved(solver: Solver, patches: Floats) -> Floats:
    return checked_estimate(solver, Groups(patches.copy(), patches.copy() if solver.needs_pilot else None))[0]


def _on_threads(function: Callable[..., Any], *arguments: object) -> list[Any]:
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda _: function(*arguments), range(3)))


def _require_same(plugin: Plugin, first: Array, others: list[Array]) -> None:
    same = all(np.array_equal(first, other) for other in others)
    _require(plugin, same, "gave different answers to the same input; seed any generator, and keep no state")


def _require(plugin: Plugin, condition: object, complaint: str) -> None:
    if not condition:
        raise AssertionError(str(plugin.fault(complaint)))


@contextmanager
def _as_assertions() -> Iterator[None]:
    try:
        yield
    except PluginError as error:
        raise AssertionError(str(error)) from error
