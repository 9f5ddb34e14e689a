"""The noise power spectrum of the input and of the output, measured in their flattest tissue."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lrframe._core.arrays import Array
from lrframe._core.chunks import spans
from lrframe.denoising.result import Result
from lrframe.image.views import shown_values
from lrframe.report.scale import Scale
from lrframe.report.tissue import body_level, changed

_SIDES = (8, 16, 32)
_MOST_TRIED, _LEAST_SQUARES, _BATCH_VALUES = 4000, 12, 2**17
_FIRST_SHARE, _FLAT_FACTOR, _MOST_ROUGHER = 0.03, 1.7, 1.25


@dataclass(frozen=True, eq=False)
class Spectra:
    frequencies: Array
    """In cycles per unit of the image's `Scale`."""
    power: Array
    """(2, frequencies): before and after, averaged over directions, in the values' units squared times an area."""
    deviations: Array
    """The standard deviation before and after: the root of the spectrum's integral."""
    side: int
    count: int


def noise_spectra(result: Result) -> Spectra | None:
    """Measure both spectra in the plane of the slices, or return None if there is too little flat tissue.

    The spectrum of an n x n square, less its best plane and under a Hann window w, is ``dx dy |DFT|^2 / sum(w^2)``.
    It owes nothing to the noise estimate, and so counts any texture of the tissue as noise.
    """
    shape, spacing = result.source.spatial_shape, Scale.of(result.source).spacing
    long_axes = [axis for axis, length in enumerate(shape) if length >= _SIDES[-1]]
    if len(long_axes) < 2:
        return None
    plane = min(itertools.combinations(long_axes, 2), key=lambda axes: _coarseness(*(spacing[axis] for axis in axes)))
    before, after = (np.moveaxis(shown_values(image), plane, (-2, -1)) for image in (result.source, result.image))
    level = body_level(before, after)
    chosen = smallest = _flat_squares(before, after, level, _SIDES[0])
    if chosen.shape[1] < _LEAST_SQUARES:
        return None
    for side in _SIDES[1:]:
        # Larger squares resolve more frequencies, but if they are rougher they hold anatomy.
        if (
            side <= min(before.shape[-2:])
            and (squares := _flat_squares(before, after, level, side)).shape[1] >= _LEAST_SQUARES
        ):
            chosen = squares if _roughness(squares[1]) <= _MOST_ROUGHER * _roughness(smallest[1]) else chosen
    return spectra_of(chosen, spacing[plane[0]], spacing[plane[1]])


def _roughness(squares: Array) -> float:
    """Return the standard deviation within the smallest squares that these can be cut into."""
    side, parts = _SIDES[0], squares.shape[-1] // _SIDES[0]
    return float(without_planes(squares.reshape(-1, parts, side, parts, side).swapaxes(2, 3)).std())


def _coarseness(down: float, across: float) -> tuple[float, float]:
    """Slices are reconstructed with square pixels, and are seldom thinner than those."""
    return round(abs(math.log(down / across)), 2), round(math.log(down * across), 2)


def _flat_squares(before: Array, after: Array, level: float, side: int) -> Array:
    """Return (2, squares, side, side) over the body's `level`, each less its best plane. They overlap by half."""
    corners = np.array(before.shape)
    steps = np.ones_like(corners)
    corners[-2:], steps[-2:] = (corners[-2:] - side) // (side // 2) + 1, side // 2
    chosen = np.random.default_rng(0).choice(corners.prod(), min(corners.prod(), _MOST_TRIED), replace=False)
    places = np.transpose(np.unravel_index(chosen, corners)) * steps
    windows = [sliding_window_view(sliding_window_view(values, side, -2), side, -2) for values in (before, after)]
    kept, variances = [], []
    for span in spans(len(places), _BATCH_VALUES // side**2):
        squares = np.array([one[*places[span].T] for one in windows], float)
        usable = np.isfinite(squares).all(axis=(0, 2, 3)) & (changed(*squares).mean(axis=(1, 2)) > 0.9)
        usable[usable] = squares[1, usable].mean(axis=(1, 2)) > level
        kept.append(places[span][usable])
        variances.append(without_planes(squares[1, usable]).var(axis=(1, 2)))
    calmest = np.concatenate(kept)[_calmest(np.concatenate(variances))]
    return without_planes(np.array([one[*calmest.T] for one in windows], float))


def _calmest(variances: Array) -> Array:
    """Start with the lowest variances, and take in more while they lie near the median of those taken.

    A fixed share would hold anatomy in a brain, and in a uniform phantom only noise that happens to be low.
    """
    order = np.argsort(variances)
    ranked, count = variances[order], min(max(_LEAST_SQUARES, int(_FIRST_SHARE * len(order))), len(order))
    while count and (more := np.searchsorted(ranked, _FLAT_FACTOR * ranked[count // 2], "right")) > count:
        count = int(more)
    return order[:count]


def _planes(side: int) -> Array:
    """Return an orthonormal basis of the planes over a square, as (3, side * side)."""
    return np.linalg.qr(np.vstack([np.ones(side**2), np.indices((side, side)).reshape(2, -1)]).T)[0].T


def without_planes(squares: Array) -> Array:
    planes = _planes(squares.shape[-1])
    values = squares.reshape(-1, planes.shape[1])
    return (values - values @ planes.T @ planes).reshape(squares.shape)


def spectra_of(squares: Array, down: float, across: float) -> Spectra:
    """Take (images, squares, side, side), each square less its best plane, and the spacing of its pixels."""
    _, count, side, _ = squares.shape
    hann = np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 2
    window = np.outer(hann, hann) / np.sum(hann**2)
    variances = np.mean(np.abs(np.fft.fft2(squares * window)) ** 2, axis=1)
    # Make up for the share of white noise that went with the planes.
    variances /= 1 - np.sum(np.abs(np.fft.fft2(_planes(side).reshape(3, side, side) * window)) ** 2, axis=0)
    radii = np.hypot(np.fft.fftfreq(side, down)[:, None], np.fft.fftfreq(side, across))
    rings = np.rint(radii * side * min(down, across))
    members = [rings == ring for ring in range(1, side // 2 + 1)]
    power = down * across * np.transpose([variances[:, ring].mean(axis=1) for ring in members])
    frequencies = np.array([radii[ring].mean() for ring in members])
    return Spectra(frequencies, power, np.sqrt(variances.mean(axis=(1, 2))), side, count)
