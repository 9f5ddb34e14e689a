"""Judge a result by the flattest tissue in it, which shows how much noise the scan can hold and how much is left."""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from lrframe._core.arrays import Array, Shape
from lrframe.denoising.prepare import estimate_noise
from lrframe.denoising.result import Result
from lrframe.image import Image
from lrframe.image.anatomy import Patches, body_threshold
from lrframe.noise import Noise, cosine_matrix, neighbour_correlation

GOOD, TOO_LITTLE, TOO_MUCH = "good", "too little removed", "anatomy in the residual"

_PATCH = {1: (32,), 2: (8, 8), 3: (4, 4, 2)}
_MOST_PATCHES, _FEWEST_PATCHES, _VOXELS_PER_PATCH = 4000, 200, 8
_PROBES, _LEAST_CHANGED = 1000, 0.1
_FLAT_SHARE, _DETAILED_SHARE, _COARSE_SHARE = 1 / 7, 1 / 3, 1 / 4
_LEAST_ROOM, _MOST_COARSE = 0.6, 1.25
_ALL_GONE, _NONE_GONE, _UNTOUCHED = 0.35, 0.8, 0.9
# Noise piles patches up at one energy, where anatomy spreads them out.
_WIDEST_PILE = 1.6
_MOST_CLIPPED = 0.3
# No noise but speckle's has a dark tail. Veins and bubbles as fine as noise do.
_DARKEST_SKEW = -0.4
# Once they are surely what was measured, the level says nothing of the noise, and only a small share of it is safe.
_SURELY_SPECKS, _SAFE_AMONG_SPECKS = -0.55, 0.2
# A patch holds few grains of speckle, so the flattest have only this share of the level.
_SPECKLE_ROOM = 0.65
_CLEARLY_OFF, _A_LITTLE_LOW = 2.0, 0.75
_VOLUME_PATCHES, _FEWEST_IN_A_VOLUME = 600, 70
_NAMED_VOLUMES = 5


@dataclass(frozen=True)
class Verdict:
    """The figures are from small patches inside the body, and are those of a run at full strength."""

    name: str
    """One of "good", "too little removed" and "anatomy in the residual"."""
    explanation: str
    removed: float
    """The residual's standard deviation divided by the noise level used. Near 0.9 if all the noise has gone."""
    coarse: float
    """The same where the image has most detail, divided by the noise in uniform tissue. It should be under 1."""
    snr: float
    """The median signal divided by the noise level."""
    left: float = 1.0
    """The fraction of the fine variation in uniform tissue that is still there."""
    safe_factor: float = 1.0
    """What the level should be multiplied by to spare the anatomy. Under 1 only if some was removed."""

    def __str__(self) -> str:
        return f"{self.name.capitalize()}. {self.explanation}"


# A run, its report and its last message all ask for the verdict.
_verdicts: WeakKeyDictionary[Result, dict[bool, Verdict]] = WeakKeyDictionary()


def assess(result: Result, *, by_volume: bool = True) -> Verdict:
    """Tell whether too little was removed, or too much, without trusting the noise level that the run used.

    Where no tissue is flat enough to tell, a level that was given is compared with the default estimate.
    With `by_volume`, each volume of a series is judged too.

    Examples
    --------
    >>> noisy = phantoms.with_noise(phantoms.head((128, 128)), sigma=10)
    >>> lrframe.assess(lrframe.denoise(noisy)).name
    'good'
    >>> lrframe.assess(lrframe.denoise(noisy, sigma=2)).name
    'too little removed'
    """
    known = _verdicts.setdefault(result, {})
    if False not in known:
        known[False] = _judged(result)
    if by_volume and True not in known:
        whole = known[False]
        known[True] = _with_odd_volumes(whole, _each_volume(result)) if whole.name == GOOD else whole
    return known[by_volume]


def _judged(result: Result) -> Verdict:
    image = result.source
    scattered = functools.partial(Patches.scattered, image.series_shape, image.spatial_shape)
    # Padding and masks must not leave the body with fewer patches.
    probes = scattered((1,) * len(image.spatial_shape), _PROBES)
    changed = max(float(np.mean(np.not_equal(*_before_and_after(result, probes)))), _LEAST_CHANGED)
    count = np.clip(image.data.size / _VOXELS_PER_PATCH, _FEWEST_PATCHES, _MOST_PATCHES / changed)
    everywhere = scattered(_patch_shape(result), int(count))
    if (body := _Body.of(result, everywhere)) is None:
        return Verdict(TOO_LITTLE, "The image is unchanged: no noise could be measured in it.", 0.0, 0.0, math.nan)
    return _as_a_whole(result, body)


def removed_by_volume(result: Result) -> Array:
    """Return `Verdict.removed` for each volume of a series. NaN where too little of the body was denoised to tell."""
    return np.array([body.evidence.removed if body else np.nan for body in _each_volume(result)])


def _as_a_whole(result: Result, body: _Body) -> Verdict:
    patches, clean, levels, evidence, skew = body
    room, coarse, left = evidence.room, evidence.coarse, evidence.left
    # Each falls smoothly from 1, so that like scans are treated alike.
    by_specks = _SAFE_AMONG_SPECKS ** float(np.interp(skew, [_SURELY_SPECKS, _DARKEST_SKEW], [1, 0]))
    safe_factor = min(max(room, (room / _LEAST_ROOM) ** 3), (_MOST_COARSE / max(coarse, 1e-9)) ** 2, by_specks)
    figures = evidence.removed, coarse, body.snr, left, safe_factor

    given = 1.0
    if result.is_level_given and left > _ALL_GONE and (blind := estimate_noise(result.source)).typical_sigma:
        given = float(np.median(levels) / np.median(_as_measured(blind, result.source, clean, patches)[1]))
    if room < _LEAST_ROOM or given > _CLEARLY_OFF:
        excess = max(1 / room, given)
        words = f"The noise level used was {excess:.1f} times the noise in the image, so faint detail may be lost."
        return Verdict(TOO_MUCH, words + _advice(result, 1 / excess), *figures)
    if coarse > _MOST_COARSE:
        words = f"Edges and detail changed by {coarse:.1f} times the noise, so some may be lost."
        return Verdict(TOO_MUCH, words + _advice(result, safe_factor), *figures)
    if skew < _DARKEST_SKEW:
        words = "Dark specks that do not look like noise were removed. They may be small veins."
        return Verdict(TOO_MUCH, words + _advice(result, safe_factor), *figures)
    is_low = given < (_A_LITTLE_LOW if left > _UNTOUCHED else 1 / _CLEARLY_OFF)
    if is_low or (left > _NONE_GONE and evidence.is_piled):
        words = f"Uniform tissue still has {min(left, 1):.0%} of its fine variation, which looks like noise."
        return Verdict(TOO_LITTLE, words + _advice(result, 1 / given if is_low else room), *figures)
    if left > _NONE_GONE:
        return Verdict(GOOD, "The noise is small compared with this image's fine detail, which was kept.", *figures)
    words = f"Fine variation in uniform tissue fell by {1 - left:.0%}, and edges changed by about the noise or less."
    return Verdict(GOOD, words, *figures)


def _each_volume(result: Result) -> list[_Body | None]:
    image = result.source
    if "c" in image.axes or math.prod(image.series_shape) == 1:
        return []
    places = Patches.scattered((), image.spatial_shape, _patch_shape(result), _VOLUME_PATCHES)
    found = []
    for index in np.ndindex(image.series_shape):
        corners = np.vstack([np.repeat(np.c_[list(index)], _VOLUME_PATCHES, axis=1), places.corners])
        body = _Body.of(result, replace(places, corners=corners))
        found.append(body if body and len(body.levels) >= _FEWEST_IN_A_VOLUME else None)
    return found


def _with_odd_volumes(verdict: Verdict, volumes: list[_Body | None]) -> Verdict:
    """A few volumes, such as a lone b=0, hardly show in the whole."""
    bodies = {number: body for number, body in enumerate(volumes, start=1) if body}
    judged = {number: body.evidence for number, body in bodies.items()}
    # One volume has few patches, and there are many volumes, so each must be further off than the whole.
    excess = {number: max(one.coarse / _MOST_COARSE, _LEAST_ROOM / one.room) for number, one in judged.items()}
    if harmed := [number for number in judged if excess[number] > _MOST_COARSE]:
        words = f"{_named(harmed)} changed by more than noise explains, so detail may be lost there."
        return replace(verdict, name=TOO_MUCH, explanation=words)
    room, snr = np.median([(body.evidence.room, body.snr) for body in bodies.values()] or [(1, 1)], axis=0)
    # Texture grows with a volume's brightness, and noise does not.
    usual = {number: max(room, 1) * max(body.snr / (snr or 1), 1) for number, body in bodies.items()}
    noisy = [number for number, one in judged.items() if one.room > _CLEARLY_OFF * usual[number] and one.is_piled]
    if kept := [number for number in noisy if judged[number].left > _NONE_GONE]:
        words = f"{_named(kept)} kept much more fine variation than the others, and it looks like noise."
        return replace(verdict, name=TOO_LITTLE, explanation=words)
    return verdict


def _named(numbers: list[int]) -> str:
    more = f" and {len(numbers) - _NAMED_VOLUMES} more" * (len(numbers) > _NAMED_VOLUMES)
    return f"Volume{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:_NAMED_VOLUMES]))}{more}"


class _Body(NamedTuple):
    """Patches in the body that were denoised and have a level."""

    patches: Patches
    clean: Array
    levels: Array
    evidence: _Evidence
    skew: float
    """Of the residual, less three times what chance could give. 0 under speckle."""

    @property
    def snr(self) -> float:
        return float(np.median(np.abs(self.clean.mean(axis=1)) / self.levels))

    @classmethod
    def of(cls, result: Result, patches: Patches) -> _Body | None:
        overlap = max(patches.corners.shape[1] * math.prod(patches.shape) / result.data.size, 1)
        patches, before, clean = _denoised_body(result, patches)
        after, levels = _as_measured(result.noise, result.source, clean, patches)
        if not (live := levels > 0).any() or before.shape[1] < 4:
            return None
        basis = _cosines(patches.shape) / math.sqrt(_share_beside_mean(result.noise, patches.shape))
        coefficients = (np.einsum("pv,cv->pc", values[live], basis) / levels[live, None] for values in (before, after))
        # What was under a magnitude's floor has become zero, and cannot be given its bias again.
        residuals = np.where(clean == 0, 0, before - after)[live] / levels[live, None]
        skew = _sure_skew(residuals, overlap) if result.noise.is_pointwise else 0.0
        return cls(
            patches.only(live),
            clean[live],
            levels[live],
            _Evidence(*coefficients, is_speckle=not result.noise.is_pointwise),
            skew,
        )


def _sure_skew(residuals: Array, overlap: float) -> float:
    """A residual far under the level does no harm whatever its shape, so it counts for less.

    A voxel is in `overlap` patches.
    """
    deviations = np.clip(residuals - residuals.mean(axis=1, keepdims=True), -5, 5)
    squares = np.square(deviations)
    chance = math.sqrt(6 * overlap / squares.size)
    return float(np.mean(squares * deviations) / max(squares.mean(), 0.5**2) ** 1.5 + 3 * chance)


class _Evidence:
    """Cosine coefficients of patches, from coarse to fine, in units of the level that the run took."""

    def __init__(self, before: Array, after: Array, *, is_speckle: bool) -> None:
        fine = np.s_[:, int(_COARSE_SHARE * before.shape[1]) :]
        residual, by_detail = _energy(before - after), np.argsort(_energy(after))
        flat = by_detail[: math.ceil(_FLAT_SHARE * len(after))]
        detailed = by_detail[-math.ceil(_DETAILED_SHARE * len(after)) :]
        grain = np.maximum(_energy(before[fine])[flat], 1e-20)
        # The flat patches' residual shows how the noise is shared between the fine frequencies and the rest.
        whole_over_fine = (residual[flat].mean() + 1e-20) / (_energy((before - after)[fine])[flat].mean() + 1e-20)
        self.room = math.sqrt(np.median(grain) * whole_over_fine) / (_SPECKLE_ROOM if is_speckle else 1)
        """The most noise that flat tissue can hold."""
        self.left = math.sqrt(np.median(_energy(after[fine])[flat] / grain))
        self.removed = math.sqrt(residual.mean())
        self.coarse = math.sqrt(residual[detailed].mean()) / min(self.room, 1)
        lowest, low = np.sqrt(np.quantile(_energy(after[fine]), [0.08, 0.4]))
        self.is_piled = bool(low < _WIDEST_PILE * lowest)


def _energy(coefficients: Array) -> Array:
    return np.square(coefficients).mean(axis=1)


def _advice(result: Result, factor: float) -> str:
    if factor > 1 and "backed_off" in (result.pipeline.record or {}).get("noise", {}):
        return " The level was lowered on purpose, because a higher one removed anatomy."
    factor *= result.pipeline.noise.sigma_factor or 1
    return f" Try --sigma-factor {factor:.2g}" + ", or let lrframe estimate the level" * result.is_level_given + "."


def _denoised_body(result: Result, patches: Patches) -> tuple[Patches, Array, Array]:
    """Return the patches that lie in the body and were denoised, with the input and the output at full strength."""
    before, after = _before_and_after(result, patches)
    kept = np.isfinite(before).all(axis=1) & (np.mean(before != after, axis=1) > 0.9)
    # Saturated and clipped voxels have lost their noise, and say nothing of the rest.
    for extreme in (before.min(axis=1), before.max(axis=1)):
        kept &= np.mean(before == extreme[:, None], axis=1) < _MOST_CLIPPED
    with np.errstate(invalid="ignore"):
        after = result.at_full_strength(before, after)
    means = np.where(kept[:, None], after, 0).mean(axis=1)
    kept &= means > body_threshold(means[kept])
    return patches.only(kept), before[kept], after[kept]


def _before_and_after(result: Result, patches: Patches) -> list[Array]:
    both = (patches.of(result.source.space_last(data)) for data in (result.source.data, result.data))
    return [np.abs(values) if values.dtype.kind == "c" else values.astype(float) for values in both]


def _patch_shape(result: Result) -> Shape:
    """A patch is thinnest across the slices."""
    shape, voxel_size = result.source.spatial_shape, result.source.voxel_size
    axes = sorted((axis for axis, length in enumerate(shape) if length > 1), key=lambda a: (voxel_size[a], -shape[a]))
    sides = dict(zip(axes, _PATCH[max(len(axes), 1)], strict=False))
    return tuple(min(sides.get(axis, 1), length) for axis, length in enumerate(shape))


def _as_measured(noise: Noise, image: Image, clean: Array, patches: Patches) -> tuple[Array, Array]:
    """Return the mean and, for each patch, the standard deviation that a scan of some clean patches would have."""
    levels = np.nan_to_num(noise.spread_at(clean.mean(axis=1), patches.centres))
    if noise.covariance is not None and "c" not in image.axes and image.series_shape:
        scales = noise.volume_scales(math.prod(image.series_shape)).reshape(image.series_shape)
        levels = levels * scales[tuple(patches.corners[: scales.ndim])]
    # Near the floor a magnitude is biased, and varies less than its channels do.
    biased = noise.biased(clean, levels.astype(float)[:, None])
    return biased, noise.narrowed(biased.mean(axis=1), levels)


def _share_beside_mean(noise: Noise, shape: Shape) -> float:
    """Correlated noise moves a patch as a whole. Return the variance that it leaves for each other coefficient."""
    if noise.spectrum is None:
        return 1.0
    if noise.spectrum.shape == shape:
        return float(noise.spectrum.ravel()[1:].mean())
    in_mean = math.prod(
        np.mean(np.clip(correlation, 0, 0.98) ** np.subtract.outer(np.arange(side), np.arange(side)) ** 2)
        for correlation, side in zip(neighbour_correlation(noise.spectrum), shape, strict=True)
    )
    return float((1 - in_mean) / (1 - 1 / math.prod(shape)))


@functools.lru_cache(maxsize=8)
def _cosines(shape: Shape) -> Array:
    """Return a patch's basis from coarse to fine, less its mean."""
    frequencies = sum(np.ix_(*((np.arange(side) / side) ** 2 for side in shape)))
    return functools.reduce(np.kron, map(cosine_matrix, shape))[np.argsort(np.ravel(frequencies), kind="stable")[1:]]
