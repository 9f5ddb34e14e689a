"""How the noise's variance follows the signal, and which distribution the blocks bear out."""

import math
from dataclasses import dataclass

import numpy as np

from lrframe.noise import chi_floor, chi_variance
from lrframe.plugin import Array
from lrframe_plugins.noise.level import Smoother

_FEWEST_BLOCKS = 8
_DARK = 3.0
_CALM = 1.25
_CLEARLY_BETTER = 0.8
_EVEN = 0.04
_AS_GOOD = 0.9
_SPECKLE_CONTRAST, _SURE_SPECKLE_CONTRAST = 0.25, 0.38
_ROUGHEST_SPECKLE = 4.5
_OFFSET_SHARES = (0.01, 0.03, 0.06, 0.12, 0.25, 0.5, 1.0)
_MOST_COILS = 64


@dataclass(frozen=True)
class Law:
    model: str
    coils: int = 1
    offset: float = 0.0
    is_floored: bool = False
    """Whether values cannot go below zero, which narrows the noise near it much as in a magnitude."""

    @property
    def is_magnitude(self) -> bool:
        return self.is_floored or self.model in ("rician", "noncentral-chi")

    def shares(self, means: Array, sigma: Array | float) -> Array:
        """Return the variance over sigma squared, given each block's mean in each of some volumes."""
        if self.is_magnitude:
            return chi_variance(means / np.reshape(sigma, (-1, 1)), self.coils).mean(axis=1)
        signal = np.maximum(means + self.offset, 1e-3 * np.abs(means).mean())
        if self.model in ("poisson", "poisson-gaussian"):
            return signal.mean(axis=1)
        return np.square(signal).mean(axis=1) if self.model == "speckle" else np.ones(len(means))


@dataclass(frozen=True)
class Evidence:
    """What is known of each block before the distribution is."""

    means: Array
    """(blocks, volumes)."""
    variances: Array
    """The noise's, in the image's units."""
    weights: Array
    smoother: Smoother
    raw: Array
    """(blocks, voxels) of the image itself, for any blocks."""
    is_negative: bool
    chance: float
    """The variance that chance alone gives the logarithm of a block's variance."""
    mean_variance: float
    """The variance of a block's mean, over what white noise would give."""

    def sigmas(self, law: Law) -> Array:
        """Return the level that each block would have under a law."""
        if not law.is_magnitude:
            return np.sqrt(self.variances / law.shares(self.means, 1.0))
        # Near the floor the mean says little of the level, so start from the level of the brighter half.
        brightness = self.means.mean(axis=1)
        weights = self.weights * (brightness >= np.median(brightness))
        local = np.exp(np.average(np.log(self.variances), weights=weights) / 2)
        for _ in range(3):
            sigmas = np.sqrt(self.variances / law.shares(self.means, local))
            local = np.exp(self.smoother.at_blocks(np.log(sigmas)))
        return sigmas

    def misfit(self, law: Law) -> float:
        return self.smoother.roughness(2 * np.log(self.sigmas(law)))

    def unevenness(self, law: Law) -> float:
        """Return the relative spread of the level map that a law would need."""
        smooth = self.smoother.at_blocks(np.log(self.sigmas(law)))
        return math.sqrt(np.cov(smooth, aweights=self.weights, ddof=0))


def choose_law(evidence: Evidence, modality: str | None, *, allow_dependent: bool) -> Law:
    """Choose the distribution. Gaussian changes no mean, so any other needs evidence."""
    gaussian = Law("log-speckle") if modality == "US" else Law("gaussian", is_floored=not evidence.is_negative)
    if is_ct(evidence, modality):
        return gaussian
    if np.quantile(evidence.means.mean(axis=1) / np.sqrt(evidence.variances), 0.02) < -2:
        return gaussian
    may_be_magnitude = not evidence.is_negative and modality in (None, "MR")
    steady = (may_be_magnitude and magnitude_law(evidence)) or gaussian
    if modality == "MR":
        return steady
    if not evidence.is_negative and (modality in ("PT", "NM") or count_gain(evidence)):
        return Law("poisson")
    if is_developed_speckle(evidence):
        return Law("speckle") if allow_dependent else gaussian
    dependent = [best_offset(evidence), *([] if evidence.is_negative else [Law("poisson"), Law("speckle")])]
    misfits = {law: evidence.misfit(law) for law in {gaussian, steady, *dependent}}
    if misfits.get(Law("speckle"), 0) > _ROUGHEST_SPECKLE * evidence.chance:
        dependent.pop()
    best = min(dependent, key=lambda law: misfits[law] * (1.03 if law.offset else 1))
    if misfits[steady] > misfits[best] / _AS_GOOD:
        steady = gaussian
    ratio = misfits[best] / min(misfits[gaussian], misfits[steady])
    # A map can mimic a law, so a law that fits as well and needs no map is the simpler account.
    is_simpler = ratio < 1 and max(evidence.unevenness(best), _EVEN) < 0.5 * evidence.unevenness(steady)
    return best if allow_dependent and (ratio < _CLEARLY_BETTER or is_simpler) else steady


def best_offset(evidence: Evidence) -> Law:
    bright = float(np.quantile(np.abs(evidence.means), 0.95))
    return min((Law("poisson-gaussian", offset=share * bright) for share in _OFFSET_SHARES), key=evidence.misfit)


def is_ct(evidence: Evidence, modality: str | None) -> bool:
    """With no header to say so, CT shows by its air: a part of the image at about -1000."""
    return modality == "CT" or (modality is None and -1100 < np.quantile(evidence.means, 0.02) < -700)


def is_developed_speckle(evidence: Evidence) -> bool:
    """Tell whether even the calmest bright blocks vary by a large share of their mean, and dark ones by the same."""
    means = evidence.raw.mean(axis=1, dtype=float)
    if evidence.is_negative or means.min() <= 0:
        return False
    dark, bright = np.array_split(
        (evidence.raw.std(axis=1, dtype=float) / means)[np.argsort(means)], [len(means) * 2 // 3]
    )
    calm_dark, calm_bright = np.quantile(dark, 0.15), np.quantile(bright, 0.15)
    if calm_bright < _SPECKLE_CONTRAST or not 0.8 < calm_dark / calm_bright < 1.2:
        return False
    # Anatomy and other noise can reach the lower contrast too, so there the variance must follow the law as well.
    limit = min(1.1 * evidence.misfit(Law("gaussian")), _ROUGHEST_SPECKLE * evidence.chance)
    return calm_bright > _SURE_SPECKLE_CONTRAST or evidence.misfit(Law("speckle")) < limit


def count_gain(evidence: Evidence) -> float | None:
    """Return the value of one count, if the values are whole counts whose variance equals their mean."""
    values = evidence.raw[:: len(evidence.raw) // 500 + 1].astype(float)
    steps = np.diff(np.unique(values))
    if evidence.is_negative or not len(steps) or steps.min() < 1e-5 * values.max():
        return None
    gain = values.max() / round(values.max() / steps.min())
    means = evidence.means.mean(axis=1)
    halves = np.array_split(np.argsort(means), 2)
    ratios = [
        evidence.weights[half] @ evidence.variances[half] / (evidence.weights[half] @ means[half]) for half in halves
    ]
    is_whole = np.abs(values / gain - np.rint(values / gain)).max() < 0.01
    return gain if is_whole and all(0.8 < ratio / gain < 1.25 for ratio in ratios) else None


def magnitude_law(evidence: Evidence) -> Law | None:
    """Return the chi distribution that the dark blocks follow, if they follow one."""
    coils, is_chi = floor_coils(evidence)
    if is_chi and coils > 1:
        return Law("noncentral-chi", coils)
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


def floor_coils(evidence: Evidence) -> tuple[int, bool]:
    """Count the coils from the moments of the darkest plateau's squares, and tell whether it is shaped like a chi."""
    raw = evidence.raw
    means = raw.mean(axis=1, dtype=float)
    dark = raw[means <= np.quantile(means, 0.08)].astype(float)
    level, spread = np.median(dark.mean(axis=1)), math.sqrt(np.median(dark.var(axis=1)))
    scatter = spread * math.sqrt(evidence.mean_variance / raw.shape[1])
    # A few voxels of tissue hardly move a block's mean, but would swamp the moments.
    means[raw.max(axis=1) > level + 5.5 * spread] = np.inf
    for _ in range(4):
        on_floor = np.abs(means - level) < 2.5 * scatter
        level = means[on_floor].mean() if on_floor.any() else level
    if on_floor.sum() < _FEWEST_BLOCKS or level <= 0:
        return 1, False
    floor = raw[on_floor].ravel() / level
    coils = round(np.mean(floor**2) ** 2 / np.var(floor**2))
    # A raised Gaussian background has no skew. A chi's is close to its spread over its mean.
    deviations, error = floor - floor.mean(), math.sqrt(6 / len(floor))
    skew, expected = np.mean(deviations * deviations * deviations) / floor.std() ** 3, floor.std()
    is_skewed_alike = skew > 4 * error and abs(skew - expected) < 0.25 * expected + 3 * error
    is_plateau = on_floor.mean() > 0.08 and means[np.abs(means - level) < 5 * scatter].std() < 1.9 * scatter
    coils = min(max(coils, 1), _MOST_COILS)
    # Away from the floor a chi's variance doubles, where a Gaussian's stays.
    sigma = level / chi_floor(coils)
    ratios = evidence.variances / (sigma**2 * Law("noncentral-chi", coils).shares(evidence.means, sigma))
    weights = evidence.weights * (evidence.means.mean(axis=1) > level + 3 * sigma)
    is_wider_above = not weights.any() or np.quantile(ratios, 0.4, weights=weights, method="inverted_cdf") > 0.8
    return coils, bool(is_skewed_alike and is_plateau and is_wider_above)
