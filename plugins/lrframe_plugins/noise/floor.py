"""The floor that noise leaves in the dark parts of a magnitude image."""

import math

import numpy as np

from lrframe.noise import chi_floor
from lrframe.plugin import Array
from lrframe_plugins.noise.laws import Evidence, Law

_FEWEST_BLOCKS = 8
_DARK = 3.0
_CALM = 1.25
_MOST_COILS = 64
_LEAST_FLOOR_SHARE = 0.08


def magnitude_law(evidence: Evidence) -> Law | None:
    """Return the chi distribution that the dark blocks follow, if they follow one."""
    law, is_chi = floor_law(evidence)
    # An image that is all floor is more likely speckle than a scan of nothing.
    low, high = np.quantile(evidence.smoother.at_blocks(evidence.means.mean(axis=1)), [0.05, 0.98])
    if is_chi and law.coils > 1 and high > 1.02 * low:
        return law
    sigmas = np.exp(evidence.smoother.at_blocks(np.log(evidence.sigmas(Law("rician")))))
    return Law("rician") if has_rician_floor(evidence.raw / sigmas[:, None].astype(np.float32)) else None


def has_rician_floor(scaled: Array) -> bool:
    """Tell whether dark blocks, in units of sigma, are near the Rician floor but not under it, and seldom zero.

    Without dark blocks the two models hardly differ.
    """
    dark = scaled[scaled.mean(axis=1) < _DARK]
    dark = dark[dark.std(axis=1) < _CALM]
    if len(dark) < _FEWEST_BLOCKS:
        return False
    means = dark.mean(axis=1)
    under_floor = means < 0.8 * chi_floor(1) - 2 * 0.655 / math.sqrt(dark.shape[1])
    # Gaussian noise would take this share of the voxels below zero (a logistic stands in for the normal).
    expected_zeros = np.mean(1 / (1 + np.exp(1.7 * means)))
    return bool(under_floor.mean() < 0.1 and np.mean(dark <= 0) < 0.5 * expected_zeros)


def floor_law(evidence: Evidence, coils: int | None = None) -> tuple[Law, bool]:
    """Fit a chi distribution to the darkest plateau, by its moments, and tell whether it is shaped like one."""
    raw = evidence.raw
    means = raw.mean(axis=1, dtype=float)
    dark = raw[means <= np.quantile(means, _LEAST_FLOOR_SHARE)].astype(float)
    level, spread = np.median(dark.mean(axis=1)), math.sqrt(np.median(dark.var(axis=1)))
    mean_share = min(evidence.mean_variance / raw.shape[1], 0.9)
    scatter = spread * math.sqrt(mean_share)
    # A few voxels of tissue hardly move a block's mean, but would swamp the moments.
    is_calm = raw.max(axis=1) < level + 5.5 * spread
    for _ in range(4):
        on_floor = is_calm & (np.abs(means - level) < 2.5 * scatter)
        level = means[on_floor].mean() if on_floor.any() else level
    if on_floor.sum() < _FEWEST_BLOCKS or level <= 0:
        return Law("noncentral-chi", coils or 1), False

    floor = raw[on_floor] / level
    # Within blocks, so that faint signal in some of them does not count as noise.
    found = round(np.mean(floor**2) ** 2 * (1 - mean_share) / np.square(floor).var(axis=1).mean())
    found = min(max(found, 1), _MOST_COILS)
    darkest = np.quantile(
        evidence.smoother.reweighted(on_floor + 1e-9).at_blocks(np.where(on_floor, means, level))[on_floor], 0.25
    )
    sigma = float(darkest / chi_floor(coils or found))
    is_plateau = (
        on_floor.mean() > _LEAST_FLOOR_SHARE and np.mean(np.square(means - level)[means <= level]) < 3.5 * scatter**2
    )
    is_chi = (
        is_plateau
        and _is_skewed_like_chi(floor)
        and _widens_above(evidence, Law("noncentral-chi", coils or found), sigma)
    )
    return Law("noncentral-chi", coils or found, floor_sigma=sigma if is_chi else None), bool(is_chi)


def _is_skewed_like_chi(floor: Array) -> bool:
    """A raised Gaussian background has no skew. A chi's is close to its spread over its mean."""
    deviations, error = floor - floor.mean(), math.sqrt(6 / floor.size)
    skew, expected = np.mean(deviations * deviations * deviations) / floor.std() ** 3, floor.std() / floor.mean()
    return skew > 4 * error and abs(skew - expected) < 0.25 * expected + 3 * error


def _widens_above(evidence: Evidence, law: Law, sigma: float) -> bool:
    """Away from the floor a chi's variance doubles, where a Gaussian's stays. On it, the two must agree."""
    ratios = evidence.variances / (sigma**2 * law.shares(evidence.means, sigma))
    above = evidence.weights * (evidence.means.mean(axis=1) > (chi_floor(law.coils) + 3) * sigma)
    typical = np.quantile(ratios, 0.4, weights=above if above.any() else evidence.weights, method="inverted_cdf")
    return bool(typical > 0.8)
