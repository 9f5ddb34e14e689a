"""The floor that noise leaves in the dark parts of a magnitude image."""

import math
from typing import NamedTuple

import numpy as np

from lrframe.plugin import Array
from lrframe_plugins.distributions.chi import chi_floor

_FEWEST_PATCHES = 8
# Of the patches. A little air can show that there is a floor, but not how many coils made it.
_LEAST_SHARE, _LEAST_RICIAN_SHARE = 0.08, 0.015
_FEWEST_COILS, _MOST_COILS = 0.7, 64


class Floor(NamedTuple):
    coils: int
    sigma: float


def find_floor(patches: Array, *, is_expected: bool = False) -> Floor | None:
    """Fit a chi distribution to the darkest plateau, where the squared magnitude has ``mean² / variance = coils``.

    None if there is no plateau, or if it is not skewed like a chi distribution, as a raised background is not.
    Where a floor is expected, any clear skew will do.
    """
    if floor := _fitted(patches, _LEAST_SHARE, is_expected):
        return floor
    floor = _fitted(patches, _LEAST_RICIAN_SHARE, is_expected=False)
    return floor if floor and floor.coils == 1 else None


def _fitted(patches: Array, share: float, is_expected: bool) -> Floor | None:
    floor = _darkest_plateau(patches.astype(float), share) if len(patches) else patches
    if len(floor) < max(_FEWEST_PATCHES, share * len(patches)) or floor.min() < 0:
        return None
    level = floor.mean()
    floor = floor / level
    spread, error = floor.std(), math.sqrt(6 / floor.size)
    skew, found = np.mean((floor - 1) ** 3) / spread**3, np.mean(floor**2) ** 2 / np.var(floor**2)
    is_chi = abs(skew - spread * (1 + 0.21 / found)) < 0.12 * spread + 3 * error
    if found < _FEWEST_COILS or skew < 4 * error or not (is_chi or is_expected):
        return None
    coils = min(round(found), _MOST_COILS)
    sigma = float(level / chi_floor(coils))
    return Floor(coils, sigma) if coils == 1 or _widens_above(patches, level + 3 * sigma, spread * level) else None


def _widens_above(patches: Array, height: float, floor_spread: float) -> bool:
    """Well above the floor a chi's variance is twice what it is there, where a Gaussian's is the same."""
    values = patches.reshape(len(patches), -1)
    above = values[values.mean(axis=1) > height]
    return len(above) < _FEWEST_PATCHES or bool(np.quantile(above.std(axis=1), 0.15) > 1.05 * floor_spread)


def coils_in_noise_scan(patches: Array) -> int:
    """Here every patch is floor, though its level may vary from one to the next."""
    squares = np.square(patches.reshape(len(patches), -1), dtype=float)
    relative = np.var(squares / squares.mean(axis=1, keepdims=True), axis=1, ddof=1)
    return min(max(round(1 / relative.mean()), 1), _MOST_COILS)


def _darkest_plateau(patches: Array, share: float) -> Array:
    voxels = tuple(range(1, patches.ndim))
    means = patches.mean(axis=voxels)
    dark = patches[means <= np.quantile(means, share)]
    level, spread = np.median(dark.mean(axis=voxels)), np.median(dark.std(axis=voxels))
    # Neighbours that are alike make fewer independent voxels, and so a wider scatter of the means.
    steps = [np.median(np.diff(dark, axis=axis).std(axis=voxels)) for axis in voxels if dark.shape[axis] > 1]
    independent = dark[0].size * np.prod(np.clip(np.square(steps) / (2 * spread**2), 0.3, 1))
    # A few voxels of tissue hardly move a patch's mean, but would swamp the moments.
    is_calm = patches.max(axis=voxels) < level + 5.5 * spread
    for _ in range(6):
        on_floor = is_calm & (np.abs(means - level) < 1.8 * spread / math.sqrt(independent))
        level = means[on_floor].mean() if on_floor.any() else level
    return patches[on_floor]
