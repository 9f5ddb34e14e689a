"""Each volume's noise level over the typical one's. Volumes share a level unless the evidence is beyond its error."""

from collections.abc import Callable

import numpy as np

from lrframe.plugin import Array
from lrframe_plugins.noise.distribution import Distribution
from lrframe_plugins.noise.survey import Survey, share_beyond_error

# In logarithms.
_SCALE_ERROR, _RESIDUAL_ERROR = 0.08, 0.05
_QUARTILES = (0.25, 0.5, 0.75)
_ROUNDS = 4


def channel_scales(surveys: list[Survey]) -> Array:
    """For the channels of one picture. They are all 1 if they differ no more than the network errs."""
    common = Survey.pooled(surveys).log_sigma
    logarithms = np.array([np.average(survey.log_sigma - common, weights=survey.weight) for survey in surveys])
    return np.exp(_unless_all_alike(logarithms - np.median(logarithms)))


def scales_from_blocks(surveys: list[Survey]) -> Array:
    """Compare the volumes block by block. More noise raises every block alike, and more texture only some."""
    common = np.median([survey.log_sigma for survey in surveys], axis=0)
    weight = np.min([survey.weight for survey in surveys], axis=0)
    low, middle, high = np.transpose([_quartiles(survey.log_sigma - common, weight) for survey in surveys])
    return _beyond_error(middle - np.median(middle), np.hypot(_RESIDUAL_ERROR, (high - low) / 2))


def scales_from_residuals(sample: Array, covariance: Array, distribution: Distribution) -> Array:
    """Measure what the other volumes cannot predict of each, in some voxels. It may hold contrast as well as noise."""
    precision = np.linalg.inv(covariance)
    regression = precision / np.diag(precision)[:, None]
    residuals = regression @ (sample - sample.mean(axis=1, keepdims=True))
    squares, signal = np.square(residuals), sample - residuals
    # Pulsing fluid and moving edges must not outweigh the rest.
    weights = 1 / (1 + np.mean(squares / squares.mean(axis=1, keepdims=True), axis=0))
    measured = np.average(squares, axis=1, weights=weights)
    sigmas = np.sqrt(measured)
    for _ in range(_ROUNDS):
        # A residual also holds the noise of the volumes that predict it.
        own = sigmas**2 * np.average(distribution.variance(signal, sigmas[:, None]), axis=1, weights=weights)
        borrowed = np.square(regression) @ own / own
        sigmas *= np.sqrt(measured / (own * borrowed))
    # The more of it is borrowed, the less it says of the volume itself.
    return _beyond_error(np.log(sigmas / np.median(sigmas)), _RESIDUAL_ERROR + np.log(borrowed) / 4)


def bounded_by_blocks(scales: Array, common: Survey, read: Callable[[int], Survey]) -> Array:
    """A lone b=0 cannot be predicted from the rest, so a volume counts as noisier only if its calmer blocks agree."""
    bounded = scales.copy()
    for index in np.flatnonzero(np.log(scales) > 2 * _SCALE_ERROR).tolist():
        own = read(index)
        low, middle, high = _quartiles(own.log_sigma - common.log_sigma, np.minimum(own.weight, common.weight))
        bounded[index] = np.clip(_beyond_error(np.array([middle]), np.array([high - low]))[0], 1, scales[index])
    return np.exp(_unless_all_alike(np.log(bounded)))


def _quartiles(values: Array, weights: Array) -> Array:
    order = np.argsort(values, axis=None)
    shares = np.cumsum(weights.ravel()[order] + 1e-12)
    return np.interp(_QUARTILES, shares / shares[-1], values.ravel()[order])


def _beyond_error(logarithms: Array, errors: Array) -> Array:
    shares = [share_beyond_error(one**2, error) for one, error in zip(logarithms, errors, strict=True)]
    return np.exp(_unless_all_alike(logarithms * shares))


def _unless_all_alike(logarithms: Array) -> Array:
    return logarithms * share_beyond_error(np.max(logarithms**2), _SCALE_ERROR)
