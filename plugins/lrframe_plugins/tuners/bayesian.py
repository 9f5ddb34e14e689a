"""Bayesian optimisation. This is the one module that uses scikit-optimize, which is no longer kept up."""

import warnings

import numpy as np

from lrframe.plugin import Array, Exploration, Indices, Tuner, parameter

_CANDIDATES = 500
_NEAR_THE_BEST = 3
# Losses this many dB over the best are all just bad: their size must not set the model's scale.
_KNEE = 0.15


class Bayesian(Tuner):
    """Takes the point with the greatest expected improvement under a Gaussian process."""

    name = "bayesian"

    def propose(self, exploration: Exploration) -> Indices:
        is_scored = np.isfinite(exploration.losses)
        if is_scored.sum() < 2 or not np.ptp(exploration.losses[is_scored]):
            return exploration.untried(1)[0]
        # Imported here because it takes a second to load.
        from skopt.acquisition import gaussian_ei
        from skopt.learning import GaussianProcessRegressor
        from skopt.learning.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

        known = np.where(is_scored, exploration.losses, np.quantile(exploration.losses[is_scored], 0.7))
        values = np.log1p((known - known.min()) / _KNEE)
        places, candidates = _features(exploration.points, exploration), _candidates(exploration)
        kernel = ConstantKernel(1.0, (0.3, 30)) * Matern(np.ones(places.shape[1]), (0.25, 4), nu=2.5)
        model = GaussianProcessRegressor(kernel + WhiteKernel(0.01, (1e-3, 0.3)), normalize_y=True)
        with warnings.catch_warnings():
            # A length scale at one of its limits is expected.
            warnings.simplefilter("ignore")
            model.fit(places, values)
            return candidates[np.argmax(gaussian_ei(_features(candidates, exploration), model, values.min(), xi=0))]


class Hybrid(Bayesian):
    """Random search first, then Bayesian optimisation from its results."""

    name = "hybrid"

    random_trials: int = parameter(5, "Points to draw at random first.", ge=0)

    def propose(self, exploration: Exploration) -> Indices:
        if len(exploration.points) <= self.random_trials:
            return exploration.untried(1)[0]
        return super().propose(exploration)


def _features(points: Indices, exploration: Exploration) -> Array:
    """Scale numbers to the unit interval, and give each name an axis of its own."""
    columns = [
        along[:, None] / max(size - 1, 1) if is_ordered else np.eye(size)[along]
        for along, size, is_ordered in zip(points.T, exploration.sizes, exploration.is_ordered, strict=True)
    ]
    return np.hstack(columns)


def _candidates(exploration: Exploration) -> Indices:
    """Return untried points from all over, and from around the best so far."""
    rng, count = exploration.rng, len(exploration.sizes)
    best = exploration.points[np.argsort(exploration.losses)[:_NEAR_THE_BEST]]
    steps = rng.integers(-2, 3, (_CANDIDATES, count)) * (rng.random((_CANDIDATES, count)) < 0.5)
    near = np.clip(best[rng.integers(len(best), size=_CANDIDATES)] + steps, 0, np.subtract(exploration.sizes, 1))
    new = [point for point in near if tuple(point.tolist()) not in exploration.tried]
    return np.vstack([exploration.untried(_CANDIDATES), *new])
