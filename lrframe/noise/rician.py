"""The Rice distribution of magnitude images. Every value here is in units of sigma."""

import functools
import math

import numpy as np

from lrframe.arrays import Array, Floats

FLOOR = math.sqrt(math.pi / 2)
"""The mean magnitude where there is no signal."""

# Past this signal the closed forms used below are good to 1e-3.
_LAST_SIGNAL = 12.0
_TABLE_STEP = 1 / 256


def stabilise(magnitude: Floats) -> Floats:
    """Return ``sqrt(max(z**2 - 1/2, 0))``, whose variance is within 2% of 1 from a signal of 2 up."""
    squares = np.square(magnitude)
    squares -= 0.5
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def unbiased_inverse(expected: Floats) -> Floats:
    """Return the signal whose stabilised magnitude has this mean, or 0 if none has one so low."""
    # The squared signal is smooth in the mean, and differs from its square by a bounded amount.
    table = _square_excess()
    nearest = np.clip(expected * (1 / _TABLE_STEP) + 0.5, 0, len(table) - 1).astype(np.int16)
    squares = np.square(np.maximum(expected, 0))
    squares += table[nearest]
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def variance_at(mean: Array) -> Array:
    """Return the variance of magnitudes that have this mean."""
    signals, magnitudes, weights = _quadrature()
    means = weights @ magnitudes
    return np.interp(mean, means, 2 + signals**2 - means**2, right=1.0)


@functools.cache
def _quadrature() -> tuple[Array, Array, Array]:
    """Return signals, magnitudes, and the probability of each magnitude given each signal."""
    signals = _LAST_SIGNAL * np.linspace(0, 1, 80) ** 1.5
    magnitudes = np.arange(0.02, _LAST_SIGNAL + 7, 0.04)
    density = magnitudes * np.exp(-(magnitudes**2 + signals[:, None] ** 2) / 2) * np.i0(magnitudes * signals[:, None])
    return signals, magnitudes, density / density.sum(axis=1, keepdims=True)


@functools.cache
def _square_excess() -> Floats:
    """Tabulate signal**2 - mean**2 against the mean of the stabilised magnitude."""
    signals, magnitudes, weights = _quadrature()
    means = weights @ stabilise(magnitudes)
    return np.interp(np.arange(0, _LAST_SIGNAL, _TABLE_STEP), means, signals**2 - means**2).astype(np.float32)
