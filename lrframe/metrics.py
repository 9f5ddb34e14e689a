"""Measures of a result against the truth."""

import numpy as np

from lrframe.arrays import Array, Mask


def psnr(clean: Array, estimate: Array, *, peak: float | None = None, mask: Mask | None = None) -> float:
    """Return the peak signal-to-noise ratio in dB. The peak is the clean image's range unless given."""
    errors = np.subtract(estimate, clean, dtype=np.float64)
    mean_square = np.mean(np.square(errors if mask is None else errors[mask]))
    return float(10 * np.log10((peak or float(np.ptp(clean))) ** 2 / mean_square)) if mean_square else np.inf
