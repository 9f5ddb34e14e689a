"""Solve ``measured = A x + noise`` by half-quadratic splitting, with a denoiser as the prior (Zhang et al., 2021).

A round takes ``z = denoise(x, level)``, and then the x that minimises ``|A x - measured|² + mu |x - z|²``.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.sparse.linalg import LinearOperator, cg

from lrframe._core.arrays import Floats, Mask
from lrframe.engine import Progress
from lrframe.restoration.loop import Prior, rounds
from lrframe.tensor.algebra import squared_norm

ROUNDS_PER_MATCH = 4
WORKING_COPIES = 16
"""In float32 arrays of the result's shape."""
# Of the noise's level in the image.
_LAST_LEVEL = 0.8
# An estimate follows some of the noise, so its misfit is too low a measure of it.
_MISFIT_MARGIN = 1.2
# In voxels. A blur fills what the data leave open, so that the first matches are not made on gaps or streaks.
_BLURS = (2.0, 1.0, 0.7)
_START_MU, _LEAST_MU = 0.01, 1e-3
_TOLERANCE = 0.03
_HELD_OUT = 0.1


@dataclass(frozen=True)
class Schedule:
    rounds: int = 16
    steps: int = 8
    """Of conjugate gradients, in each round."""
    first_level: float = 0.6
    """As a share of the image's deviation."""
    deepest_fall: float = 0.02
    """The last level is at least this share of the first."""
    trust: float = 0.2
    """mu is this times (sigma / level)²."""
    last_trust: float = 8.0


@dataclass
class Inverse:
    """A real problem. Estimates are (volumes, *shape) with the engine's axes, and measurements are flat."""

    forward: Callable[[Floats], Floats]
    adjoint: Callable[[Floats], Floats]
    measured: Floats
    shape: tuple[int, ...]
    sigma: float
    """The noise's standard deviation in `measured`."""
    is_sigma_known: bool = True
    """If not, `sigma` is an upper bound, and falls to what the estimates leave unexplained."""
    floor: float = -math.inf
    support: Mask | None = None
    """The voxels of a volume that may differ from zero. None is all."""
    schedule: Schedule = Schedule()
    start: Floats | None = None
    """A first estimate, which is overwritten. Default: a smooth one."""
    gain: float = 0.0
    """The root mean square of the singular values that are not bound to be zero. Default: measured."""

    def __post_init__(self) -> None:
        self._strong_gain = self.gain
        if self.gain:
            return
        response = self.forward(np.random.default_rng(0).standard_normal(self.shape, np.float32))
        most_rank = min(int(np.count_nonzero(response)), math.prod(self.shape))
        self.gain = math.sqrt(squared_norm(response) / (most_rank or 1))
        # The same mean, weighted by their squares. Weak directions hold little of the data, and so little noise.
        self._strong_gain = math.sqrt(squared_norm(self.adjoint(response)) / (squared_norm(response) or 1))

    def solve(self, prior: Prior, progress: Progress) -> Floats:
        plan = self.schedule
        estimate = self._smooth_start() if self.start is None else self._fitted(self.start, _START_MU * self.gain**2)
        if not (spread := float(estimate.std(dtype=float))) > 1e-6 * abs(estimate.mean(dtype=float)):
            return estimate
        left = iter(range(plan.rounds - 1, -1, -1))

        def advance(guess: Floats, level: float) -> Floats:
            clean = prior(guess, level, self.support)
            if self.support is not None:
                clean *= self.support
            np.maximum(clean, self.floor, out=clean)
            if not self.is_sigma_known:
                self.sigma = min(self.sigma, _MISFIT_MARGIN * self.misfit(clean))
            progress(1 - (to_go := next(left)) / plan.rounds)
            return self._fitted(clean, (plan.trust if to_go else plan.last_trust) * (self.sigma / level) ** 2)

        for estimate in rounds(advance, estimate, self._levels(plan.first_level * spread)):  # noqa: B007, B020
            pass
        return np.maximum(estimate, self.floor, out=estimate)

    def cross_validated_sigma(self, prior: Prior) -> float:
        """Try a lower noise level in each round, and return the one that best predicts measurements left out."""
        is_used = np.random.default_rng(0).random(self.measured.shape) > _HELD_OUT
        rest = replace(
            self,
            forward=lambda volumes: self.forward(volumes) * is_used,
            adjoint=lambda values: self.adjoint(values * is_used),
            measured=self.measured * is_used,
        )
        start, plan, errors = rest._smooth_start(), self.schedule, {}

        def advance(guess: Floats, level: float) -> Floats:
            clean = prior(guess, level)
            errors[level] = squared_norm((self.forward(clean) - self.measured)[~is_used])
            return rest._fitted(clean, _START_MU * self.gain**2)

        if not (first := plan.first_level * float(start.std())):
            return self.sigma
        deque(rounds(advance, start, first * np.geomspace(1, plan.deepest_fall, plan.rounds)), maxlen=0)
        # Few measurements bring only their share of noise into the image.
        share = min(np.count_nonzero(self.measured) / start.size, 1)
        return float(min(errors, key=errors.__getitem__)) * self.gain / (_LAST_LEVEL * math.sqrt(share))

    def misfit(self, estimate: Floats) -> float:
        """Return the root mean square of what an estimate leaves unexplained."""
        errors = self.forward(estimate) - self.measured
        return math.sqrt(squared_norm(errors) / (np.count_nonzero(errors) or 1))

    def _levels(self, first: float) -> Iterator[float]:
        """Fall geometrically to the noise's level in the image, as that is known at each round."""
        level = max(first, _LAST_LEVEL * self.sigma / self._strong_gain) if self.is_sigma_known else first
        for to_go in range(self.schedule.rounds - 1, -1, -1):
            yield level
            last = max(_LAST_LEVEL * self.sigma / self._strong_gain, self.schedule.deepest_fall * first)
            level *= (last / level) ** (1 / max(to_go, 1))

    def _smooth_start(self) -> Floats:
        estimate = np.ones(self.shape, np.float32)
        flat = self.forward(estimate)
        estimate *= np.dot(flat, self.measured) / max(squared_norm(flat), 1e-6 * self.gain**2 * estimate.size)
        mu = _START_MU * self.gain**2
        estimate = self._fitted(estimate, mu)
        for width in _BLURS:
            estimate = self._fitted(ndimage.gaussian_filter(estimate, width, axes=range(1, len(self.shape))), mu)
        return estimate

    def _fitted(self, near: Floats, mu: float) -> Floats:
        """Move an estimate towards the data, in place, by a few steps of conjugate gradients."""
        weight = np.float32(max(mu, _LEAST_MU * self.gain**2))

        def normal(step: Floats) -> Floats:
            return self.adjoint(self.forward(step.reshape(self.shape))).ravel() + weight * step

        pull = self.adjoint(self.measured - self.forward(near)).ravel()
        system = LinearOperator((near.size, near.size), normal, dtype=np.float32)
        near += cg(system, pull, rtol=_TOLERANCE, maxiter=self.schedule.steps)[0].reshape(self.shape)
        return near
