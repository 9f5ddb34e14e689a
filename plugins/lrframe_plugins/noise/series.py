"""Noise across the volumes of a series."""

import math

import numpy as np

from lrframe.plugin import Array, Mask
from lrframe_plugins.noise.survey import Survey, share_beyond_error

LONG_SERIES = 11
_NOISE_VOLUMES = 4
_SAMPLED_VOXELS = 20_000
_UNEQUAL_LONG = 1.6
_SCALE_ERROR = 0.08


def noise_components(volumes: Array, usable: Mask) -> tuple[Array, Array] | None:
    """Return a few principal components of a long series that hold only noise, and each volume's scale.

    They come from the lower half of the spectrum, and are rescaled by the Marchenko-Pastur law, as in Gavish and
    Donoho's estimate of the noise level. None if the series does not have enough voxels or independent volumes.
    """
    voxels = np.flatnonzero(usable)
    count = len(volumes)
    if len(voxels) < 2 * count:
        return None
    chosen = voxels[:: len(voxels) // max(_SAMPLED_VOXELS, 20 * count) + 1]
    # Spatial axes in the order in which they lie in memory, so that flattening them copies nothing.
    order = np.argsort(volumes.strides[1:], kind="stable")[::-1]
    columns = volumes.transpose(0, *(1 + order)).reshape(count, -1)
    places = np.unravel_index(chosen, usable.shape)
    arranged = [usable.shape[axis] for axis in order]
    sample = columns.take(np.ravel_multi_index([places[axis] for axis in order], arranged), axis=1).astype(float)
    sample -= sample.mean(axis=1, keepdims=True)
    covariance = sample @ sample.T / sample.shape[1]
    values = np.linalg.eigvalsh(covariance)
    if values[count // 4] <= 1e-12 * values[-1]:
        return None
    # What the other volumes cannot predict of a volume is its noise, and any contrast that it alone has.
    scales = 1 / np.sqrt(np.diag(np.linalg.inv(covariance + 1e-3 * values[count // 4] * np.eye(count))))
    low, middle, high = np.quantile(scales, [0.15, 0.5, 0.85])
    scales = scales / middle if high > _UNEQUAL_LONG * low else np.ones(count)
    _, vectors = np.linalg.eigh(covariance / np.outer(scales, scales))
    chosen = np.arange(count // 4, count // 4 + min(_NOISE_VOLUMES, count // 4))
    # The directions were chosen for being quiet on the sample, and so are only on that part of the image.
    quiet = _marchenko_pastur_quantiles((chosen + 0.5) / count, count / sample.shape[1])
    expected = 1 + (quiet - 1) * sample.shape[1] / len(voxels)
    weights = (vectors[:, chosen] / scales[:, None] / np.sqrt(expected)).T.astype(np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        components = (weights @ columns).reshape(-1, *arranged).transpose(0, *(1 + np.argsort(order)))
    return components, scales


def _marchenko_pastur_quantiles(shares: Array, ratio: float) -> Array:
    low, high = (1 - math.sqrt(ratio)) ** 2, (1 + math.sqrt(ratio)) ** 2
    places = np.linspace(low, high, 400)[1:-1]
    density = np.sqrt((high - places) * (places - low)) / places
    return np.interp(shares, np.cumsum(density) / density.sum(), places)


def principal_axes(volumes: Array, usable: Mask) -> Array:
    """Return the rotation that makes a few volumes uncorrelated, with an axis in each row."""
    sample = volumes[:, usable][:, :: np.count_nonzero(usable) // _SAMPLED_VOXELS | 1]
    return np.linalg.eigh(np.cov(sample))[1].T


def volume_scales(surveys: list[Survey]) -> Array:
    """Return each volume's level over the typical one. They are all 1 if they differ no more than the network errs."""
    common = Survey.pooled(surveys).log_sigma
    logarithms = np.array([np.average(survey.log_sigma - common, weights=survey.weight) for survey in surveys])
    logarithms -= np.median(logarithms)
    return np.exp(logarithms * share_beyond_error(np.max(logarithms**2), _SCALE_ERROR))
