"""Judge a result by its residual, which should look like the image's noise and like nothing else."""

import dataclasses
import functools
import math
from dataclasses import dataclass

import numpy as np

from lrframe.anatomy import body_threshold
from lrframe.arrays import Array, Shape
from lrframe.denoising import estimate_noise
from lrframe.noise import Noise, cosine_matrix
from lrframe.noise.maps import values_at
from lrframe.result import Result

GOOD, TOO_LITTLE, TOO_MUCH = "good", "too little removed", "anatomy in the residual"

_BLOCK_SIDE = {1: 32, 2: 8, 3: 5}
_MOST_BLOCKS, _LEAST_BLOCKS = 1500, 60
_COARSE_SHARE = 0.1
_LEAST_REMOVED, _MOST_COARSE = 0.35, 1.15
_LEAST_LEVEL, _MOST_LEVEL = 0.5, 2.0


@dataclass(frozen=True)
class Verdict:
    """The figures are from small blocks inside the body, against the noise that the image itself shows."""

    name: str
    """One of "good", "too little removed" and "anatomy in the residual"."""
    explanation: str
    removed: float
    """The residual's standard deviation over the noise's. Near 0.9 if the noise has gone, and nothing else."""
    coarse: float
    """The same at the coarsest scales of a block, where anatomy would be. It should be under 1."""
    snr: float
    """The median signal over the noise."""

    def __str__(self) -> str:
        return f"{self.name.capitalize()}. {self.explanation}"


def assess(result: Result) -> Verdict:
    """Tell whether too little was removed, or too much. A level that was given is checked by estimating it anew."""
    noise, level = result.noise, 1.0
    if result.is_level_given and (blind := estimate_noise(result.source)).typical_sigma:
        noise = blind
    shape = _block_shape(result.source.spatial_shape, noise)
    before, after, corners = _blocks(result, shape)
    spreads = _spreads(noise, after, corners)
    if not (len(before) and noise.typical_sigma and before.shape[1] > 1 and (spreads > 0).any()):
        return Verdict(TOO_LITTLE, "The image is unchanged: no noise could be measured in it.", 0.0, 0.0, math.nan)
    if noise is not result.noise:
        level = float(np.median(_spreads(result.noise, after, corners)) / np.median(spreads[spreads > 0]))
    live = spreads > 0
    removed, coarse = _energies((before - after)[live] / spreads[live, None], shape, noise)
    figures = removed, coarse, float(np.median(np.abs(after[live].mean(axis=1)) / spreads[live]))
    given = f" The level that was given is {level:.1f} times the one found in the image; try without it."
    advice = given * (not _LEAST_LEVEL < level < _MOST_LEVEL)
    if coarse > _MOST_COARSE or level >= _MOST_LEVEL:
        found = f"At coarse scales the residual is {coarse:.1f} times the noise, and detail may be lost."
        return Verdict(TOO_MUCH, found + (advice or " Try a lower --sigma."), *figures)
    if removed < _LEAST_REMOVED or level <= _LEAST_LEVEL:
        found = f"The residual is only {removed:.0%} of the noise."
        return Verdict(TOO_LITTLE, found + (advice or " If noise still shows, give a higher --sigma."), *figures)
    return Verdict(
        GOOD, f"The residual is {removed:.0%} of the noise, and has no more coarse detail than noise.", *figures
    )


def _block_shape(shape: Shape, noise: Noise) -> Shape:
    if noise.spectrum is not None and all(np.less_equal(noise.spectrum.shape, shape)):
        return noise.spectrum.shape
    side = _BLOCK_SIDE[max(1, sum(length > 1 for length in shape))]
    return tuple(min(side, length) for length in shape)


def _blocks(result: Result, shape: Shape) -> tuple[Array, Array, tuple[Array, ...]]:
    """Return the input and the output in blocks that lie in the body and were denoised, and the blocks' corners."""
    image, rng = result.source, np.random.default_rng(0)
    count = int(np.clip(image.data.size / math.prod(shape), _LEAST_BLOCKS, _MOST_BLOCKS))
    rooms = [*image.series_shape, *(np.subtract(image.spatial_shape, shape) + 1)]
    places = tuple(rng.integers(rooms, size=(count, len(rooms))).T)
    axes = tuple(range(-len(shape), 0))
    before, after = (
        np.lib.stride_tricks.sliding_window_view(image.space_last(data), shape, axes)[places].reshape(count, -1)
        for data in (image.data, result.data)
    )
    before, after = (np.abs(values) if values.dtype.kind == "c" else values.astype(float) for values in (before, after))
    kept = np.isfinite(before).all(axis=1)
    if (was_denoised := kept & (np.mean(before != after, axis=1) > 0.9)).any():
        kept = was_denoised
    means = np.where(kept[:, None], after, 0).mean(axis=1)
    kept &= means > body_threshold(means[kept])
    return before[kept], after[kept], tuple(along[kept] for along in places[-len(shape) :])


def _spreads(noise: Noise, after: Array, corners: tuple[Array, ...]) -> Array:
    if not isinstance(noise.sigma, float | int):
        noise = dataclasses.replace(noise, sigma=values_at(noise.sigma, corners))
    return np.nan_to_num(noise.spread(after.mean(axis=1)))


def _energies(residuals: Array, shape: Shape, noise: Noise) -> tuple[float, float]:
    """Leave out each block's mean, which also holds the bias that was taken from a magnitude."""
    spectrum = noise.spectrum if noise.spectrum is not None and noise.spectrum.shape == shape else np.ones(shape)
    basis, order = _cosines(shape)
    found, expected = np.square(residuals @ basis.T).mean(axis=0)[order], spectrum.ravel()[order]
    coarse = slice(math.ceil(_COARSE_SHARE * len(order)))
    return math.sqrt(found.sum() / expected.sum()), math.sqrt(found[coarse].sum() / expected[coarse].sum())


@functools.lru_cache(maxsize=8)
def _cosines(shape: Shape) -> tuple[Array, Array]:
    """Return a block's basis, and all but its mean from coarse to fine."""
    frequencies = sum(np.ix_(*((np.arange(side) / side) ** 2 for side in shape)))
    return functools.reduce(np.kron, map(cosine_matrix, shape)), np.argsort(np.ravel(frequencies), kind="stable")[1:]
