"""For each distribution, a transform after which the noise's standard deviation is sigma, and its unbiased inverse."""

import math
from dataclasses import dataclass

import numpy as np

from lrframe.arrays import Array, Floats, Mask
from lrframe.noise import chi

_ANSCOMBE = 3 / 8
_DARK_TAIL = 1.5
_DEEPEST_DIP = 8.0
_MEAN_WIDTH, _MEAN_ROUNDS = 9.0, 3
_DARKEST = 1e-6


@dataclass(frozen=True)
class Gaussian:
    """Additive noise, and the pattern for the rest. Methods take one volume, and may return it."""

    sigma: Array

    def forward(self, values: Floats, usable: Mask) -> Floats:
        return values

    def inverse(self, expected: Floats, noisy: Floats, usable: Mask) -> Floats:
        return expected

    def spread(self, signal: Floats) -> Array:
        """Return the noise level in the image's units."""
        return self.sigma


@dataclass(frozen=True)
class Chi(Gaussian):
    coils: int

    def forward(self, values: Floats, usable: Mask) -> Floats:
        scaled = values / self.sigma
        stable = chi.stabilise(scaled, self.coils) * self.sigma
        # Squaring would turn a clearly negative value bright. As NaN it is left as it was.
        stable[scaled < -1] = np.nan
        return stable

    def inverse(self, expected: Floats, noisy: Floats, usable: Mask) -> Floats:
        return chi.unbiased_inverse(expected / self.sigma, self.coils) * self.sigma


@dataclass(frozen=True)
class Poisson(Gaussian):
    """Variance ``sigma**2 * (signal + offset)``, by the generalised Anscombe transform."""

    offset: float

    def forward(self, values: Floats, usable: Mask) -> Floats:
        # Values too low for the model become NaN, and so are left as they were.
        return 2 * np.sqrt(values + self.offset + _ANSCOMBE * self.sigma**2)

    def inverse(self, expected: Floats, noisy: Floats, usable: Mask) -> Floats:
        # Mäkitalo and Foi's closed form, in counts.
        d, root = np.maximum(expected / self.sigma, 2 * math.sqrt(_ANSCOMBE)), math.sqrt(1.5)
        counts = np.maximum(d * d / 4 - 1 / 8 + (root / 4 + (5 * root / (8 * d) - 11 / 8) / d) / d, 0)
        return counts * self.sigma**2 - self.offset

    def spread(self, signal: Floats) -> Array:
        return self.sigma * np.sqrt(np.maximum(signal + self.offset, 0))


class LogSpeckle(Gaussian):
    """Speckle after log compression: additive, with a long dark tail that would be left as specks."""

    def forward(self, values: Floats, usable: Mask) -> Floats:
        # Imported here because it is slow to load and most images have no speckle.
        from scipy import ndimage

        nearby = ndimage.median_filter(np.where(usable, values, -np.inf), 3, axes=(0, 1))
        # A dip much deeper than speckle's is structure.
        lift = nearby - _DARK_TAIL * self.sigma - values
        return np.where((lift > 0) & (lift < _DEEPEST_DIP * self.sigma), values + lift, values)

    def inverse(self, expected: Floats, noisy: Floats, usable: Mask) -> Floats:
        return expected + np.float32(np.mean(noisy - expected, where=usable, dtype=float))


class Speckle(LogSpeckle):
    """Multiplicative noise. Sigma is the standard deviation of the logarithm."""

    def forward(self, values: Floats, usable: Mask) -> Floats:
        return super().forward(speckle_logarithm(values, usable), usable)

    def inverse(self, expected: Floats, noisy: Floats, usable: Mask) -> Floats:
        from scipy import ndimage

        # The mean of a logarithm falls short by a factor that depends on the looks, so take it from the image.
        # Averaging ratios, not values, keeps a dark region from following its bright neighbours.
        estimate, share = np.exp(expected), ndimage.gaussian_filter(usable.astype(np.float32), _MEAN_WIDTH)
        for _ in range(_MEAN_ROUNDS):
            estimate *= ndimage.gaussian_filter(np.where(usable, noisy / estimate, 0), _MEAN_WIDTH) / share
        # Ratios fall a little short in bright regions with blurred edges.
        wanted, found = (np.sum(values, where=usable, dtype=float) for values in (noisy, estimate))
        return estimate * np.float32(wanted / found)

    def spread(self, signal: Floats) -> Array:
        return self.sigma * signal


def speckle_logarithm(values: Floats, usable: Mask) -> Floats:
    """Take the logarithm, with zeros raised to half the smallest value seen."""
    smallest = values.min(where=usable & (values > 0), initial=np.inf)
    darkest = max(smallest / 2, _DARKEST * values.max(where=usable, initial=0))
    return np.log(np.maximum(values, darkest if np.isfinite(darkest) else 1))
