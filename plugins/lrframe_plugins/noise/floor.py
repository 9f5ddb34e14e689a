"""The floor that noise leaves in the dark parts of a magnitude image."""

import math

import numpy as np

from lrframe.noise import chi_floor
from lrframe.plugin import Array

_FEWEST_PATCHES = 8
_DARK, _CALM = 3.0, 1.25
_MOST_COILS = 64
_LEAST_FLOOR_SHARE = 0.08


def has_rician_floor(scaled: Array) -> bool:
    """Tell whether dark patches, in units of sigma, are near the Rician floor but not under it, and seldom zero.

    Without dark patches the two models hardly differ.
    """
    scaled = scaled.reshape(len(scaled), math.prod(scaled.shape[1:]))
    dark = scaled[(scaled.mean(axis=1) < _DARK) & (scaled.std(axis=1) < _CALM)]
    if len(dark) < _FEWEST_PATCHES:
        return False
    means = dark.mean(axis=1)
    under_floor = means < 0.8 * chi_floor(1) - 2 * 0.655 / math.sqrt(dark.shape[1])
    # Gaussian noise would take this share of the voxels below zero (a logistic stands in for the normal).
    expected_zeros = np.mean(1 / (1 + np.exp(1.7 * means)))
    return bool(under_floor.mean() < 0.1 and np.mean(dark <= 0) < 0.5 * expected_zeros)


def count_coils(patches: Array, *, is_all_floor: bool = False) -> int | None:
    """Count the coils on the darkest plateau, where the squared magnitude has ``mean² / variance = coils``.

    None if the plateau is not skewed like a chi distribution, as a raised Gaussian background is not.
    """
    if len(patches) < _FEWEST_PATCHES:
        return None
    floor = patches.reshape(len(patches), -1).astype(float)
    floor = floor if is_all_floor else _darkest_plateau(floor)
    if len(floor) < _FEWEST_PATCHES:
        return None
    floor = floor / floor.mean()
    spread, error = floor.std(), math.sqrt(6 / floor.size)
    skew = np.mean((floor - 1) ** 3) / spread**3
    if not (is_all_floor or (skew > 4 * error and abs(skew - spread) < 0.25 * spread + 3 * error)):
        return None
    return min(max(round(np.mean(floor**2) ** 2 / np.var(floor**2)), 1), _MOST_COILS)


def _darkest_plateau(patches: Array) -> Array:
    means = patches.mean(axis=1)
    dark = patches[means <= np.quantile(means, _LEAST_FLOOR_SHARE)]
    level, spread = np.median(dark.mean(axis=1)), np.median(dark.std(axis=1))
    # A few voxels of tissue hardly move a patch's mean, but would swamp the moments.
    is_calm = patches.max(axis=1) < level + 5.5 * spread
    for _ in range(4):
        on_floor = is_calm & (np.abs(means - level) < 3 * spread / math.sqrt(patches.shape[1]))
        level = means[on_floor].mean() if on_floor.any() else level
    return patches[on_floor]
