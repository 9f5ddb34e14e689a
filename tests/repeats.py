"""The sets of repeated real scans, and the noise that their differences show."""

import tomllib
from pathlib import Path

import numpy as np
from scipy import ndimage, signal

from tests.support import ROOT

SUITE = ROOT / "datasets/repeats.toml"
NAMES = [Path(image["repeats"]).name.split(".")[0] for image in tomllib.loads(SUITE.read_text())["image"]]
# The level map averages about this many squared deviations, which leaves it 4% off.
SAMPLES = 300
LAGS = 5


def true_noise(repeats, mask):
    """Return the level map and the autocorrelation of the differences between repeats."""
    count = repeats.shape[-1]
    deviations = repeats - repeats.mean(axis=-1, keepdims=True, dtype=float)
    # The score ignores an offset, so a drift in brightness is no noise.
    deviations -= deviations[mask].mean(axis=0)
    variance = np.square(deviations).sum(axis=-1) / (count - 1)
    width = np.sqrt(SAMPLES / (count - 1) / (4 * np.pi))
    # Edges that flicker lie outside the mask, and should not raise the level inside it.
    weights = np.where(mask, 1, 1e-3)
    weighted, total = (ndimage.gaussian_filter(part, width, axes=(0, 1)) for part in (weights * variance, weights))
    level = np.sqrt(weighted / total)
    # A level of zero would leave voxels out.
    level = np.maximum(level, 0.1 * np.median(level[mask]))
    pairs = np.rint(lagged_sums(mask.astype(float)))
    products = np.mean([lagged_sums(mask * one / level) for one in np.moveaxis(deviations, -1, 0)], axis=0)
    autocorrelation = np.where(pairs > 0, products / np.maximum(pairs, 1), 0)
    return level, autocorrelation / autocorrelation.max()


def lagged_sums(values):
    near = tuple(slice(length - 1 - min(LAGS, length - 1), length + min(LAGS, length - 1)) for length in values.shape)
    return signal.correlate(values, values, method="fft")[near]
