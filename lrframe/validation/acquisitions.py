"""Measure a clean image too coarsely, and restore it both by lrframe and by a simple peer."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage
from skimage.restoration import wiener
from skimage.transform import iradon, radon

import lrframe
from lrframe import phantoms
from lrframe._core.arrays import Array
from lrframe.image import Image
from lrframe.metrics import psnr

_COILS, _CALIBRATION_LINES = 8, 20


class Acquisition(NamedTuple):
    peer: str
    dimensions: int
    factor: float
    """How coarse it is by default."""
    run: Callable[[Array, float, float, int | None], tuple[Array, Array]]
    """Takes the truth, the factor, the noise level and the workers. Returns lrframe's result, then the peer's."""


def blurred(truth: Array, width: float, sigma: float, workers: int | None) -> tuple[Array, Array]:
    def blur(image: Array) -> Array:
        return ndimage.gaussian_filter(image, width, mode="wrap")

    measured, point = phantoms.with_noise(blur(truth), sigma), np.zeros(truth.shape)
    point[*np.array(truth.shape) // 2] = 1
    filtered = (wiener(measured, blur(point), balance, clip=False) for balance in np.geomspace(1e-5, 1, 11))
    best = max(filtered, key=lambda image: psnr(truth, image))
    return lrframe.restore(measured, (blur, blur), workers=workers).data, best


def thick_slices(truth: Array, factor: float, sigma: float, workers: int | None) -> tuple[Array, Array]:
    count = round(factor)
    whole = np.pad(truth, [(0, 0), (0, 0), (0, -truth.shape[2] % count)], "edge")
    thick = phantoms.with_noise(whole.reshape(*truth.shape[:2], -1, count).mean(axis=-1), sigma)
    thin = lrframe.upsample(Image(thick, np.diag([1, 1, count, 1])), workers=workers).data
    splines = ndimage.zoom(thick, (1, 1, count), mode="reflect", grid_mode=True)
    return thin[..., : truth.shape[2]], splines[..., : truth.shape[2]]


def few_views(truth: Array, spacing: float, sigma: float, workers: int | None) -> tuple[Array, Array]:
    angles = np.arange(0, 180, spacing)
    sinogram = phantoms.with_noise(radon(truth.astype(float), angles, circle=False), sigma)
    starts = len(sinogram) // 2 - np.array(truth.shape) // 2
    box = tuple(map(slice, starts, starts + truth.shape, strict=True))
    return lrframe.reconstruct(sinogram, angles=angles, workers=workers).data[box], iradon(sinogram, angles)[box]


def coil_kspace(truth: Array, sigma: float) -> Array:
    """Return (read, phase, coil) k-space from a ring of wires around the image, which is given a smooth phase."""
    x, y = np.meshgrid(*(np.linspace(-1, 1, length) for length in truth.shape), indexing="ij")
    maps = 1 / ((x + 1j * y)[..., None] - 1.5 * np.exp(2j * np.pi * np.arange(_COILS) / _COILS))
    coils = maps / np.linalg.norm(maps, axis=-1, keepdims=True) * (truth * np.exp(1j * (x + np.sin(2 * y))))[..., None]
    clean = fft.fftshift(fft.fftn(fft.ifftshift(coils, (0, 1)), axes=(0, 1), norm="ortho"), (0, 1))
    return phantoms.with_noise(clean.real, sigma) + 1j * phantoms.with_noise(clean.imag, sigma, rng=1)


def skipped_lines(truth: Array, factor: float, sigma: float, workers: int | None) -> tuple[Array, Array]:
    lines = np.arange(truth.shape[1]) - truth.shape[1] // 2
    is_sampled = (lines % math.ceil(factor) == 0) | (np.abs(lines + 0.5) < _CALIBRATION_LINES / 2)
    kspace = coil_kspace(truth, sigma) * is_sampled[:, None]
    zero_filled = fft.fftshift(np.linalg.norm(fft.ifftn(kspace, axes=(0, 1), norm="ortho"), axis=-1))
    return np.abs(lrframe.reconstruct(kspace, workers=workers).data), zero_filled


ACQUISITIONS = {
    "blur": Acquisition("Wiener filter", 2, 1.2, blurred),
    "slices": Acquisition("cubic splines", 3, 3, thick_slices),
    "sinogram": Acquisition("back-projection", 2, 3, few_views),
    "kspace": Acquisition("zero filling", 2, 4, skipped_lines),
}
