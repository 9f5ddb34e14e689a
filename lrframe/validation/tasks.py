"""Task-based image quality: the noise power spectrum, the edge response and the detectability of a small disc.

The figures are those of AAPM Task Group 233 (Samei et al., 2019). Discs are added to independent scans of one object,
so that the same method serves real repeats and simulated ones. All is measured in the plane of the first two axes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field
from scipy import ndimage

from lrframe._core.arrays import Array, Indices, Mask
from lrframe._core.settings import Settings, parameter
from lrframe.errors import InputError
from lrframe.image import Image
from lrframe.report.scale import Scale
from lrframe.report.spectra import Spectra, spectra_of, without_planes

# Small discs stand this far apart, so that a method which matches patches finds little help in their neighbours.
_LEAST_DISC_SQUARE, _DISC_SLICE_STEP = 16, 4
_DEFAULT_DISC_PIXELS = 4
_BINS_PER_PIXEL = 4


class Tasks(Settings):
    """Task-based figures for one image. Lengths are in mm, or in pixels if the file gives no size."""

    scans: int = parameter(4, "How many repeats to use at most, or how many times to draw each noise.", ge=2, le=1000)
    square: int = parameter(32, "Side in pixels of the squares for the spectrum and for edges.", ge=16, le=256)
    edge_contrasts: list[Annotated[float, Field(gt=0)]] = parameter(
        [1.0, 3.0, 10.0], "The heights of the edges, in units of sigma.", min_length=1, max_length=6
    )
    disc_diameter: float | None = parameter(None, "The diameter of the disc to detect. Default: 4 pixels.", gt=0)
    disc_contrast: float = parameter(0.5, "The contrast of the disc to detect, in units of sigma.", gt=0)

    def check(self, image: Image, mask: Mask) -> None:
        """Refuse an image in which the discs do not fit."""
        _layout(self, image, mask)


@dataclass(frozen=True, eq=False)
class EdgeResponse:
    contrast: float
    """In units of sigma."""
    distances: Array
    """Outwards from the edge."""
    profile: Array
    """The edge spread function: the mean response at each distance, over the contrast."""
    frequencies: Array
    transfer: Array
    """The task transfer function: the share of the amplitude that is kept at each frequency."""
    kept: float
    """The share of the contrast in the middle of the disc."""

    @property
    def width(self) -> float:
        """The distance over which the edge falls from 90% to 10% of its own height."""
        # Imported here because it is slow to load.
        from scipy.optimize import isotonic_regression

        falling = isotonic_regression(self.profile, increasing=False).x
        return _crossing(self.distances, falling, 0.1 * self.kept) - _crossing(self.distances, falling, 0.9 * self.kept)

    @property
    def f50(self) -> float:
        """The frequency at which the transfer falls to a half, or NaN if it never does."""
        return _crossing(self.frequencies, self.transfer, 0.5)


@dataclass(frozen=True, eq=False)
class Performance:
    """The figures of one method, or of the scans as they are."""

    spectrum: Spectra
    edges: list[EdgeResponse]
    disc_kept: float
    """The share of the small disc's contrast that is left."""
    auc: float
    """How often an observer ranks a place with the small disc over one without: the area under its ROC curve."""

    @property
    def detectability(self) -> float:
        """The index d' of a Gaussian observer with that AUC, or NaN if no choice was wrong."""
        return math.sqrt(2) * NormalDist().inv_cdf(self.auc) if 0 < self.auc < 1 else math.nan

    @property
    def mean_frequency(self) -> float:
        power = self.spectrum.power[0]
        return float(self.spectrum.frequencies @ power / power.sum()) if power.any() else math.nan


class Conditions(NamedTuple):
    """Under which the figures were measured."""

    scans: int
    sigma: float
    units: str | None
    """Of the values."""
    unit: str
    """Of length."""
    disc_count: int
    disc_diameter: float
    disc_contrast: float


class _Discs(NamedTuple):
    """Discs in squares that do not overlap."""

    places: tuple[Indices, Indices, Indices]
    """Indexing (slices, rows, columns) with these gives (discs, side, side)."""
    distances: Array
    """Of each pixel from its disc's centre."""
    radius: float
    pixel: float

    def within(self, radius: float) -> Array:
        """Return the share of each pixel that is within a radius."""
        return np.clip((radius - self.distances) / self.pixel + 0.5, 0, 1)


class Experiment:
    """Independent scans of one object, and the discs to add to them."""

    def __init__(self, tasks: Tasks, image: Image, mask: Mask, scans: Sequence[Array]) -> None:
        self.tasks, self.scans = tasks, scans
        self._image, self._scale = image, Scale.of(image)
        self._large, self._small = _layout(tasks, image, mask)
        self.sigma = math.sqrt(np.var([scan[mask] for scan in scans], axis=0, ddof=1, dtype=float).mean())
        discs = len(self._small.distances), 2 * self._small.radius, tasks.disc_contrast
        self.conditions = Conditions(len(scans), self.sigma, image.units, self._scale.unit, *discs)

    def measure(self, method: Callable[[Array], Array]) -> Performance:
        """Run a method on every scan: as it is, with large discs of each contrast, and with small ones."""
        plain = [method(scan) for scan in self.scans]
        without = self._squares(plain, self._large)
        edges = [
            self._edge(contrast, (self._with_discs(method, self._large, contrast) - without).mean(axis=0))
            for contrast in self.tasks.edge_contrasts
        ]
        present = self._with_discs(method, self._small, self.tasks.disc_contrast)
        detection = self._detection(present, self._squares(plain, self._small))
        return Performance(self._spectrum(without), edges, *detection)

    def _squares(self, images: Sequence[Array], discs: _Discs) -> Array:
        return np.array([_slices(values)[discs.places] for values in images], float)

    def _with_discs(self, method: Callable[[Array], Array], discs: _Discs, contrast: float) -> Array:
        added = np.zeros(self._image.data.shape, np.float32)
        _slices(added)[discs.places] = contrast * self.sigma * discs.within(discs.radius)
        return np.concatenate([self._squares([method(scan + added)], discs) for scan in self.scans])

    def _spectrum(self, squares: Array) -> Spectra:
        """The mean of n scans takes the anatomy away, and with it 1/n of the noise's variance."""
        noise = (squares - squares.mean(axis=0)) * math.sqrt(len(squares) / (len(squares) - 1))
        return spectra_of(without_planes(noise.reshape(1, -1, *noise.shape[-2:])), *self._scale.spacing[:2])

    def _edge(self, contrast: float, response: Array) -> EdgeResponse:
        """With S the transform of a disc and R that of the response, the transfer is ``sum(R S*) / sum(|S|²)``."""
        discs, side, spacing = self._large, self.tasks.square, self._scale.spacing
        response = response / (contrast * self.sigma)
        near = discs.distances < 2 * discs.radius
        bins = np.floor(discs.distances[near] / discs.pixel * _BINS_PER_PIXEL).astype(int)
        filled = np.unique(bins)
        distances, profile = (ndimage.mean(values[near], bins, filled) for values in (discs.distances, response))
        signal, found = np.fft.fft2(discs.within(discs.radius)), np.fft.fft2(response)
        radii = np.hypot(np.fft.fftfreq(side, spacing[0])[:, None], np.fft.fftfreq(side, spacing[1]))
        rings = np.rint(radii * side * discs.pixel).astype(int)
        energy, product = np.sum(np.abs(signal) ** 2, axis=0), np.sum(found * signal.conj(), axis=0).real
        energies, products, moments = (
            ndimage.sum_labels(values, rings, np.arange(side // 2 + 1)) for values in (energy, product, energy * radii)
        )
        kept = float(response[discs.distances < discs.radius / 2].mean())
        return EdgeResponse(contrast, distances - discs.radius, profile, moments / energies, products / energies, kept)

    def _detection(self, present: Array, absent: Array) -> tuple[float, float]:
        """Return the contrast kept and the AUC. The observer takes the disc's mean minus that of a ring around it.

        After a nonlinear method that statistic is far from Gaussian, so its mean and variance would mislead. Choices
        are counted instead, between different scans of the same place.
        """
        discs = self._small
        disc = discs.within(discs.radius)
        ring = discs.within(2 * discs.radius) - disc
        template = disc / disc.sum(axis=(1, 2), keepdims=True) - ring / ring.sum(axis=(1, 2), keepdims=True)
        yes, no = np.sum(np.array([present, absent]) * template, axis=(-2, -1))
        added = self.tasks.disc_contrast * self.sigma * np.sum(disc * template, axis=(1, 2))
        signs = [np.sign(yes - np.roll(no, shift, axis=0)).mean() for shift in range(1, len(no))]
        return float(np.mean((yes - no) / added)), float(1 + np.mean(signs)) / 2


def _layout(tasks: Tasks, image: Image, mask: Mask) -> tuple[_Discs, _Discs]:
    """Return the large discs, which run through the slices as rods, and the small ones, each in one slice."""
    if image.series_shape:
        raise InputError("needs a single picture or volume, not a series or colour")
    spacing = Scale.of(image).spacing[:2]
    diameter = tasks.disc_diameter or _DEFAULT_DISC_PIXELS * max(spacing)
    if diameter < max(spacing):
        raise InputError(f"disc_diameter = {diameter:g} is under the size of a pixel, {max(spacing):.3g}")
    inside = _slices(mask)
    large = _discs(inside, tasks.square, tasks.square / 4 * min(spacing), spacing, 1)
    if large is None:
        raise InputError(f"no square of {tasks.square} pixels fits in the mask; lower 'square', or widen the mask")
    side = max(_LEAST_DISC_SQUARE, math.ceil(2 * diameter / min(spacing)) + 4)
    small = _discs(inside, side, diameter / 2, spacing, _DISC_SLICE_STEP)
    if small is None:
        raise InputError(
            f"a disc of {diameter:g} with its surroundings does not fit in the mask; lower 'disc_diameter'"
        )
    return large, small


def _discs(inside: Mask, side: int, radius: float, spacing: Sequence[float], slice_step: int) -> _Discs | None:
    """Lay a grid of squares over the slices, at the offset that puts the most of them wholly in the mask."""
    if side > min(inside.shape[1:]):
        return None
    fits = ndimage.minimum_filter(inside, (1, side, side), mode="constant")[:, side // 2 :, side // 2 :]
    steps = np.array([slice_step, side, side])
    offsets = np.argwhere(fits) % steps
    if not len(offsets):
        return None
    offset = np.array(np.unravel_index(np.bincount(np.ravel_multi_index(offsets.T, steps)).argmax(), steps))
    corners = np.argwhere(fits[tuple(map(slice, offset, [None] * 3, steps, strict=False))]) * steps + offset
    slices, rows, columns = corners.T[..., None, None]
    down, across = np.arange(side)[:, None], np.arange(side)
    # Centres between the pixels sample the edge finely.
    centres = (side - 1) / 2 + np.random.default_rng(0).uniform(-0.5, 0.5, (2, len(corners), 1, 1))
    distances = np.hypot((down - centres[0]) * spacing[0], (across - centres[1]) * spacing[1])
    return _Discs((slices, rows + down, columns + across), distances, radius, max(spacing))


def _slices(values: Array) -> Array:
    """View a picture or a volume as (slices, rows, columns)."""
    return np.moveaxis(np.atleast_3d(values), 2, 0)


def _crossing(places: Array, values: Array, level: float) -> float:
    """Return where a curve first falls under a level, or NaN if it does not."""
    under = int(np.argmax(values < level))
    if values[under] >= level:
        return math.nan
    return float(np.interp(level, values[[under, under - 1]], places[[under, under - 1]]) if under else places[0])
