"""Arterial spin labelling: which volumes are pairs, and the perfusion map that their mean difference gives."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from lrframe._core.arrays import Array, Indices, Mask
from lrframe.image import Image
from lrframe.image.anatomy import body_threshold
from lrframe.io.contents import label_delays, volume_types

type MapDenoiser = Callable[[Image, Array, Mask], Array]
"""Takes a map, its noise level at each voxel and the voxels to denoise."""

# Labelling changes a volume by about 1%, and by under this with background suppression.
_MOST_LABEL = 0.2
# Over the usual change in brightness from one pair to the next.
_ODD_STEP = 8
_MOST_CONTRAST_LOST = 0.03
# The noise that is added to see how the denoised map follows its input, over the map's own.
_PROBE_SIZE = 0.3
# In a faint map the estimate of lost contrast is itself noisy, so it is taken at its highest.
_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class Labelling:
    """The control and label volumes of each delay. The rest are M0 scans and computed maps."""

    pairs: list[tuple[Indices, Indices]]

    @classmethod
    def of(cls, image: Image) -> Self | None:
        """None unless the image is one series that holds a pair."""
        if len(image.series_shape) != 1:
            return None
        (count,) = image.series_shape
        types = np.array(volume_types(image.source, count) or _types_by_turns(image))
        delays = np.array(label_delays(image.source, count))
        pairs = [
            (
                np.flatnonzero((types == "control") & (delays == one)),
                np.flatnonzero((types == "label") & (delays == one)),
            )
            for one in np.unique(delays)
        ]
        pairs = [pair for pair in pairs if all(map(len, pair))]
        return cls(pairs) if pairs else None

    def without_others(self, image: Image) -> Image:
        """Mark the volumes that are in no pair as holding no data, so that they stay as they are and affect nothing."""
        is_other = np.ones(image.series_shape, bool)
        is_other[np.concatenate([indices for pair in self.pairs for indices in pair])] = False
        if not is_other.any():
            return image
        padding = np.zeros(image.data.shape, bool) if image.padding is None else image.padding.copy()
        image.space_last(padding)[is_other] = True
        return dataclasses.replace(image, padding=padding)

    def keep_perfusion(self, image: Image, denoised: Array, denoise_map: MapDenoiser) -> None:
        """Shift `denoised` in place, so that its mean of control less label is the input's, denoised as a map.

        The difference is too faint in any one window for the stages to find, so they remove part of it.
        """
        source, result = image.space_last(image.data), image.space_last(denoised)
        for pair in self.pairs:
            before, after = ([_real(values[indices]) for indices in pair] for values in (source, result))
            changed = np.logical_and.reduce([np.isfinite(one).all(axis=0) for one in before])
            changed &= (before[0] != after[0]).any(axis=0)
            control, label = (np.where(changed, one, 0) for one in before)
            wanted = _perfusion(image, control, label, changed, denoise_map)
            with np.errstate(invalid="ignore"):
                shift = np.where(changed, wanted - (after[0].mean(axis=0) - after[1].mean(axis=0)), 0) / 2
            for indices, sign in zip(pair, (1, -1), strict=True):
                phase = np.exp(1j * np.nan_to_num(np.angle(result[indices]))) if result.dtype.kind == "c" else 1
                result[indices] += sign * shift * phase


def _real(values: Array) -> Array:
    return (np.abs(values) if values.dtype.kind == "c" else values).astype(np.float32)


def _types_by_turns(image: Image) -> list[str]:
    """Volumes alternate, but for any that is far from both of its neighbours in brightness."""
    means = np.array([np.abs(one[np.isfinite(one)]).sum(dtype=float) for one in image.space_last(image.data)])
    is_like_next = np.abs(np.diff(means)) <= _MOST_LABEL * np.maximum(means[1:], means[:-1])
    is_paired = np.append(is_like_next, False) | np.insert(is_like_next, 0, False)
    # Without background suppression an M0 is hardly brighter. It is the odd one out, at one end.
    if len(paired := np.flatnonzero(is_paired)) % 2 and len(paired) > 3:
        steps = np.abs(means[paired[2:]] - means[paired[:-2]])
        end = 0 if steps[0] > steps[-1] else -1
        is_paired[paired[end]] = steps[end] <= _ODD_STEP * np.median(np.delete(steps, end))
    turns = np.cumsum(is_paired) % 2
    return [("control", "label")[turn] if one else "m0scan" for one, turn in zip(is_paired, turns, strict=True)]


def _perfusion(image: Image, control: Array, label: Array, changed: Mask, denoise_map: MapDenoiser) -> Array:
    """Return the mean difference, with as much of its noise removed as costs little contrast."""
    plain, count = control.mean(axis=0) - label.mean(axis=0), min(len(control), len(label))
    brightness = control.mean(axis=0)
    body = changed & (brightness > body_threshold(brightness[changed]))
    if count < 2 or not body.any():
        return plain
    differences = control[:count] - label[:count]
    variances = differences.var(axis=0, ddof=1) / count
    signal = plain[body].var() - variances[body].mean()
    if signal <= 0 or not variances[body].any():
        return plain
    levels, noise = _local_levels(variances, changed, image.voxel_size), _noise_like_the_mean(differences)
    noise *= np.sqrt(variances[body].mean() / np.mean(np.square(noise[body])))
    removed, probed = (
        one - denoise_map(image.with_map(one), levels, changed) for one in (plain, plain + _PROBE_SIZE * noise)
    )
    # What was removed shares its noise with the map, and the rest is lost contrast (Stein's lemma).
    terms = (removed * (plain - plain[body].mean()) - noise * (probed - removed) / _PROBE_SIZE)[body]
    lost = terms.mean() + _STANDARD_ERRORS * terms.std() / np.sqrt(len(terms))
    return plain - removed * _MOST_CONTRAST_LOST / max(lost / signal, _MOST_CONTRAST_LOST)


def _local_levels(variances: Array, changed: Mask, voxel_size: tuple[float, ...]) -> Array:
    """Pulse and movement make the differences far noisier in vessels, in fluid and at edges."""
    # Imported here because SciPy's filters are slow to load.
    from scipy import ndimage

    widths = min(voxel_size) / np.array(voxel_size)
    total, share = (ndimage.gaussian_filter(one.astype(float), widths) for one in (variances, changed))
    return np.sqrt(np.divide(total, share, out=np.full_like(total, variances.max()), where=total > 0))


def _noise_like_the_mean(differences: Array) -> Array:
    """Weights that add up to nothing cancel the perfusion, and leave noise with the scan's own correlation."""
    weights = np.random.default_rng(0).standard_normal(len(differences))
    return np.tensordot((weights - weights.mean()).astype(np.float32), differences, 1)
