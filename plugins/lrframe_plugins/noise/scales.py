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
# Texture can mislead the network by this many times the error that it expects.
_TEXTURE_ERRORS = 2.0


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
    logarithms, means = middle - np.median(middle), np.median([survey.mean for survey in surveys], axis=0)
    texture = [_as_texture(one, survey, means, weight) for one, survey in zip(logarithms, surveys, strict=True)]
    return _beyond_error(logarithms, np.hypot(_RESIDUAL_ERROR, (high - low) / 2) + texture)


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


def bounded_by_blocks(scales: Array, common: Survey, read: Callable[[list[int]], list[Survey]]) -> Array:
    """A lone b=0 cannot be predicted from the rest, so a volume counts as noisier only if its calmer blocks agree.

    `common` has the series' level, and a typical volume's means.
    """
    bounded, noisier = scales.copy(), np.flatnonzero(np.log(scales) > 2 * _SCALE_ERROR).tolist()
    for index, own in zip(noisier, read(noisier), strict=True):
        weight = np.minimum(own.weight, common.weight)
        low, middle, high = _quartiles(own.log_sigma - common.log_sigma, weight)
        # A residual that is beyond what the blocks show holds contrast of the volume's own, and so texture.
        contrast = max(np.log(scales[index]) - middle, 0)
        error = high - low + min(_as_texture(middle, own, common.mean, weight), contrast)
        bounded[index] = np.clip(_beyond_error(np.array([middle]), np.array([error]))[0], 1, scales[index])
    return np.exp(_unless_all_alike(np.log(bounded)))


def _as_texture(logarithm: float, survey: Survey, typical_means: Array, weight: Array) -> float:
    """Return how much of a volume's higher or lower level could be texture, which grows with its brightness."""
    brighter = _quartiles(np.log((np.abs(survey.mean) + 1e-30) / (np.abs(typical_means) + 1e-30)), weight)[1]
    error = _quartiles((survey.weight + 1e-12) ** -0.5, weight)[1]
    return float(np.clip(np.sign(logarithm) * brighter, 0, _TEXTURE_ERRORS * error))


def _quartiles(values: Array, weights: Array) -> Array:
    order = np.argsort(values, axis=None)
    shares = np.cumsum(weights.ravel()[order] + 1e-12)
    return np.interp(_QUARTILES, shares / shares[-1], values.ravel()[order])


def _beyond_error(logarithms: Array, errors: Array) -> Array:
    shares = [share_beyond_error(one**2, error) for one, error in zip(logarithms, errors, strict=True)]
    return np.exp(_unless_all_alike(logarithms * shares))


def _unless_all_alike(logarithms: Array) -> Array:
    return logarithms * share_beyond_error(np.max(logarithms**2), _SCALE_ERROR)
