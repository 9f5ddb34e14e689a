"""Simulated acquisitions. Each takes a clean image and returns what a scanner would show, with and without noise."""

from typing import Literal, NamedTuple

import numpy as np
from scipy import fft, ndimage
from skimage.transform import iradon, radon

from lrframe._core.arrays import Array, Floats, Shape

type Filter = Literal["blur", "zero-fill", "partial-fourier"]

_WATER_PER_MM = 0.02


class Scan(NamedTuple):
    truth: Floats
    noisy: Floats


def _scan(truth: Array, noisy: Array) -> Scan:
    return Scan(truth.astype(np.float32), noisy.astype(np.float32))


def transfer(shape: Shape, kind: Filter, amount: float) -> Array:
    """Return a filter over the FFT's frequencies.

    `amount` is the Gaussian's width in voxels, or the share of k-space that is sampled: along the first two axes
    for zero-filling, and along the first for partial Fourier.
    """
    frequencies = np.meshgrid(*map(fft.fftfreq, shape), indexing="ij")
    if kind == "blur":
        return np.exp(-2 * (np.pi * amount) ** 2 * np.sum(np.square(frequencies), axis=0))
    if kind == "zero-fill":
        return (np.abs(frequencies[:2]).max(axis=0) <= amount / 2).astype(float)
    return (frequencies[0] >= 0.5 - amount).astype(float)


def ramp(shape: Shape, ratio: float) -> Array:
    """Return a level with mean near 1 that is `ratio` times as high in the middle as in the corners."""
    places = np.meshgrid(*(np.linspace(-1, 1, length) for length in shape), indexing="ij")
    bump = np.exp(-np.sum(np.square(places), axis=0))
    return (1 + (ratio - 1) * (bump - bump.min()) / (np.ptp(bump) or 1)) * 2 / (1 + ratio)


def mri(clean: Array, sigma: float | Array, *, coils: int = 0, response: Array | None = None, rng: int = 0) -> Scan:
    """Add noise of level `sigma`, filtered like the signal. With `coils`, take their root sum of squares."""
    generator = np.random.default_rng(rng)

    def filtered(values: Array) -> Array:
        return values if response is None else fft.ifftn(fft.fftn(values) * response)

    def noise() -> Array:
        white = generator.standard_normal(clean.shape) + 1j * generator.standard_normal(clean.shape)
        return sigma * filtered(white) / (1 if response is None else np.sqrt(np.mean(response**2)))

    signal = filtered(clean)
    if not coils:
        return _scan(signal.real, (signal + noise()).real)
    squares = np.abs(signal + noise()) ** 2 + sum(np.abs(noise()) ** 2 for _ in range(coils - 1))
    return _scan(np.abs(signal), np.sqrt(squares))


def ct(hounsfield: Array, photons: float, *, pixel_mm: float = 1.0, rng: int = 0) -> Scan:
    """Count photons along rays through each square slice (the first two axes), and back-project."""
    generator = np.random.default_rng(rng)
    size, water = len(hounsfield), _WATER_PER_MM * pixel_mm
    angles = np.linspace(0, 180, size, endpoint=False)
    truths, noisy = [], []

    def reconstruct(sinogram: Array) -> Array:
        return 1000 * (iradon(sinogram, angles, size, "shepp-logan", circle=False) / water - 1)

    previous = None
    for picture in np.moveaxis(hounsfield.reshape(size, size, -1), 2, 0):
        if previous is None or not np.array_equal(picture, previous):
            sinogram = radon(water * np.maximum(1 + picture / 1000, 0), angles, circle=False)
            truth, previous = reconstruct(sinogram), picture
        counts = np.maximum(generator.poisson(photons * np.exp(-sinogram)), 1)
        truths.append(truth)
        noisy.append(reconstruct(np.log(photons / counts)))
    return _scan(*(np.stack(slices, axis=-1).reshape(hounsfield.shape) for slices in (truths, noisy)))


def emission(activity: Array, counts: float, *, blur: float = 0.0, read_noise: float = 0.0, rng: int = 0) -> Scan:
    """Draw `counts` per unit of activity, blur them as a reconstruction does, and add any Gaussian read noise."""
    generator = np.random.default_rng(rng)
    detected = generator.poisson(np.maximum(activity, 0) * counts) / counts
    widths = [blur * (axis < 3) for axis in range(activity.ndim)]
    noisy = ndimage.gaussian_filter(detected, widths) + read_noise * generator.standard_normal(activity.shape)
    return _scan(ndimage.gaussian_filter(activity.astype(float), widths), noisy)


def speckle(echogenicity: Array, *, looks: int = 1, blur: float = 0.0, rng: int = 0) -> Scan:
    """Multiply by the envelope of fully developed speckle, with mean 1, averaged over `looks`."""
    fields = np.random.default_rng(rng).standard_normal((2, looks, *echogenicity.shape))
    fields = ndimage.gaussian_filter(fields, [0, 0, *[blur] * echogenicity.ndim], mode="wrap")
    envelope = np.hypot(*fields).mean(axis=0)
    return _scan(echogenicity, echogenicity * envelope / envelope.mean())
