"""Measures of a result against the truth."""

import math

import numpy as np

from lrframe._core.arrays import Array, Mask
from lrframe._core.chunks import spans

_SLAB_VALUES, _LEAST_SLAB = 2**18, 24


def psnr(clean: Array, estimate: Array, *, peak: float | None = None, mask: Mask | None = None) -> float:
    """Return the peak signal-to-noise ratio in dB. The peak is the clean image's range unless given."""
    errors = np.subtract(estimate, clean, dtype=np.float64)
    mean_square = np.mean(np.square(errors if mask is None else errors[mask]))
    return float(10 * np.log10((peak or float(np.ptp(clean))) ** 2 / mean_square)) if mean_square else np.inf


def error_left(
    noisy: Array, estimate: Array, reference: Array, *, averaged: float = math.inf, mask: Mask | None = None
) -> float:
    """Return the estimate's error over the noisy image's: 1 for doing nothing, and over 1 for harm.

    The reference is the mean of k = `averaged` other repeats of the noisy image, or by default free of noise. Its own
    noise is taken out: with ``noise = var(noisy - reference) / (1 + 1/k)``, the score is
    ``sqrt(var(estimate - reference) / noise - 1/k)``. A constant offset does not count.
    """
    before, after = (
        np.var(np.subtract(values, reference, dtype=float), where=True if mask is None else mask)
        for values in (noisy, estimate)
    )
    # Chance can take a very small error under zero.
    return float(np.sqrt(np.maximum(after / before * (1 + 1 / averaged) - 1 / averaged, 0)))


def ssim(clean: Array, estimate: Array, *, peak: float | None = None, mask: Mask | None = None) -> float:
    """Return the mean structural similarity, over windows of 7 voxels or what fits."""
    local = local_ssim(clean, estimate, peak or float(np.ptp(clean)))
    return float(np.mean(local if mask is None else local[mask]))


def local_ssim(clean: Array, estimate: Array, peak: float) -> Array:
    # Imported here because it is slow to load.
    from skimage.metrics import structural_similarity

    pair = np.squeeze(clean), np.squeeze(estimate)
    local = np.empty(pair[0].shape)
    window = min(7, (min(local.shape) - 1) | 1)
    # scikit-image holds sixteen arrays at once, so it is given slabs, each with the margin that its windows reach.
    axis = int(np.argmax(local.shape))
    length, before = int(local.shape[axis]), [slice(None)] * axis
    for span in spans(length, max(_LEAST_SLAB, _SLAB_VALUES * length // local.size)):
        start = max(span.start - window // 2, 0)
        slabs = (one[*before, start : span.stop + window // 2].astype(float, order="C") for one in pair)
        _, found = structural_similarity(
            *slabs, win_size=window, data_range=peak, full=True, use_sample_covariance=window > 1
        )
        local[*before, span] = found[*before, span.start - start : span.stop - start]
    return local.reshape(clean.shape)


def edge_sharpness(clean: Array, estimate: Array) -> float:
    """Return the share of the gradient that is left on the steepest twentieth of the clean image. 1 is no blur."""
    true, found = (np.stack(np.gradient(np.squeeze(image))) for image in (clean, estimate))
    squares = np.sum(np.square(true), axis=0, dtype=float)
    edges = squares >= np.quantile(squares, 0.95)
    return float(np.sum(true[:, edges] * found[:, edges], dtype=float) / squares[edges].sum())


def contrast_kept(lesions: Array, with_lesions: Array, without: Array) -> float:
    """Return the mean share of a lesion's contrast that shows between two results. Each lesion counts once."""
    # Imported here because every run loads the metrics, and few need this one.
    from scipy import ndimage

    labels, count = ndimage.label(lesions)
    inside = labels > 0
    if not count:
        return np.nan
    shares = (with_lesions[inside] - without[inside]) / lesions[inside]
    return float(np.mean(ndimage.mean(shares, labels[inside], np.arange(1, count + 1))))
