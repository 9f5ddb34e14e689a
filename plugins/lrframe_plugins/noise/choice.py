"""Choose the distribution that the blocks bear out."""

import numpy as np

from lrframe_plugins.noise.floor import magnitude_law
from lrframe_plugins.noise.laws import Evidence, Law

_CLEARLY_BETTER = 0.8
_TINY = 1e-12
_MOST_SPECKLE_ZEROS = 0.2
_EVEN = 0.04
_AS_GOOD = 0.9
_SPECKLE_CONTRAST, _SURE_SPECKLE_CONTRAST = 0.25, 0.38
_ROUGHEST_SPECKLE = 4.5
_OFFSET_SHARES = (0.01, 0.03, 0.06, 0.12, 0.25, 0.5, 1.0)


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
    if not allow_dependent:
        return steady
    ratio = misfits[best] / max(min(misfits[gaussian], misfits[steady]), _TINY)
    # A map can mimic a law, so a law that fits as well and needs no map is the simpler account.
    is_simpler = ratio < 1 and max(evidence.unevenness(best), _EVEN) < 0.5 * evidence.unevenness(steady)
    return best if ratio < _CLEARLY_BETTER or is_simpler else steady


def best_offset(evidence: Evidence) -> Law:
    bright = float(np.quantile(np.abs(evidence.means), 0.95))
    # The transform is defined only above minus the offset.
    least = -float(np.quantile(evidence.raw[:: len(evidence.raw) // 500 + 1], 0.0005))
    offsets = sorted({max(share * bright, least) for share in _OFFSET_SHARES})
    return min((Law("poisson-gaussian", offset=offset) for offset in offsets), key=evidence.misfit)


def is_ct(evidence: Evidence, modality: str | None) -> bool:
    """With no header to say so, CT shows by its air: a part of the image at about -1000."""
    return modality == "CT" or (modality is None and -1100 < np.quantile(evidence.means, 0.02) < -700)


def is_developed_speckle(evidence: Evidence) -> bool:
    """Tell whether even the calmest bright blocks vary by a large share of their mean, and dark ones by the same."""
    means = evidence.raw.mean(axis=1, dtype=float)
    if evidence.is_negative or means.min() <= 0 or np.mean(evidence.raw == 0) > _MOST_SPECKLE_ZEROS:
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
    steps, means = np.diff(np.unique(values)), evidence.means.mean(axis=1)
    if evidence.is_negative or means.min() <= 0 or not len(steps) or steps.min() < 1e-5 * values.max():
        return None
    gain = values.max() / round(values.max() / steps.min())
    halves = np.array_split(np.argsort(means), 2)
    ratios = [
        evidence.weights[half] @ evidence.variances[half] / (evidence.weights[half] @ means[half]) for half in halves
    ]
    is_whole = np.abs(values / gain - np.rint(values / gain)).max() < 0.01
    return gain if is_whole and all(0.8 < ratio / gain < 1.25 for ratio in ratios) else None
