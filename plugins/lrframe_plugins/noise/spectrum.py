"""The noise's spectrum, from the flattest blocks.

Anatomy swamps the lowest frequencies even there. But a scanner's filters act along each axis, so the spectrum along
one axis can be read where the others are at high frequency, and the anatomy is not. The product of those profiles
caps what is measured at low frequency.
"""

import functools
import math

import numpy as np

from lrframe.noise import neighbour_correlation
from lrframe.plugin import Array, Mask, Shape

_WHITE = 0.08
_WHITE_AXIS = 0.05
_OTHERS_HIGH = 0.5
_STEEPEST = 1.5
_EXCESS_ALLOWED = 0.2
_LEAST_FLAT_SHARE = 0.08
_LEAST_FLAT_BLOCKS = 60


def flattest(detail: Array, count: int) -> Mask:
    """Choose the blocks whose mean of `count` whitened squares noise could give, or failing that the lowest."""
    share = max(_LEAST_FLAT_SHARE, min(1, _LEAST_FLAT_BLOCKS / len(detail)))
    return detail <= max(1 + 1.5 * math.sqrt(2 / count), np.quantile(detail, share))


def grain_width(spectrum: Array) -> float:
    """Return the width of the Gaussian blur that would correlate neighbours as much."""
    return math.sqrt(-0.25 / math.log(np.clip(max(neighbour_correlation(spectrum)), 0.2, 0.9)))


def fit_spectrum(variances: Array, block_count: float, *, capped: bool = True) -> Array | None:
    """Turn measured variances, shaped like a block, into a spectrum in the same units. None if they look white."""
    shape = variances.shape
    if sum(side > 1 for side in shape) < 2 or variances.size < 16:
        return None
    variances = _without_steps(np.maximum(variances, 1e-7 * variances.max()))
    highs = [_others_high(shape, axis) for axis in range(len(shape))]
    profiles = [np.moveaxis(variances, axis, -1)[high].mean(axis=0) for axis, high in enumerate(highs)]
    correlations = np.array([neighbour_correlation(profile)[0] for profile in profiles])
    chance = 3 / np.sqrt([block_count * high.sum() * side for high, side in zip(highs, shape, strict=True)])
    if np.all(np.abs(correlations) < _WHITE + chance):
        return None
    is_white = np.abs(correlations) < _WHITE_AXIS + chance
    profiles = [np.ones_like(profile) if white else profile for profile, white in zip(profiles, is_white, strict=True)]
    product = functools.reduce(np.multiply.outer, profiles)
    trusted = sum(np.ix_(*(np.arange(side) / side for side in shape))) >= _OTHERS_HIGH
    product = product * variances[trusted].sum() / product[trusted].sum()
    return product * np.exp(
        np.minimum(_smooth(np.log(variances / product), is_white), _EXCESS_ALLOWED if capped else np.inf)
    )


def _without_steps(variances: Array) -> Array:
    """Cap the coefficients that vary along one axis alone by their neighbours.

    They also hold the steps between slices, which are there in every block of a thin stack.
    """
    if variances.ndim < 3 or min(variances.shape) < 2:
        return variances
    for axis in range(3):
        lines = np.moveaxis(variances, axis, 0)
        lines[:, 0, 0] = np.minimum(lines[:, 0, 0], _STEEPEST * np.maximum(lines[:, 0, 1], lines[:, 1, 0]))
    return variances


def _others_high(shape: Shape, axis: int) -> Mask:
    others = [np.arange(side) / side for other, side in enumerate(shape) if other != axis]
    frequencies = np.asarray(sum(np.ix_(*others)))
    return frequencies >= min(_OTHERS_HIGH, frequencies.max())


def _smooth(excess: Array, is_white: Mask) -> Array:
    """Average over neighbouring frequencies, and over the upper ones of a white axis. The mean's is left out."""
    weights = np.ones_like(excess)
    weights.flat[0] = 1e-9
    sums = excess * weights
    for side, white in zip(excess.shape, is_white, strict=True):
        orders = np.arange(side)
        bell = np.exp(-(np.subtract.outer(orders, orders) ** 2.0))
        if white:
            bell = np.broadcast_to(orders[:, None] >= side // 3, bell.shape).astype(float)
        sums, weights = (np.tensordot(part, bell, (0, 0)) for part in (sums, weights))
    return sums / weights
