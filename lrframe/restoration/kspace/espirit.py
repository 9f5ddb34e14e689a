"""Coil maps of one plane by ESPIRiT (Uecker et al., 2014, doi:10.1002/mrm.24751)."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lrframe._core.arrays import Array

_LEAST_SINGULAR_VALUE = 0.02
# Six squarings do the work of 64 steps of power iteration.
_SQUARINGS = 6


def signal_kernels(square: Array, side: int, sigma: float) -> Array:
    """Return an orthonormal basis, (kernel, coil, side, side), of the patches in a (coil, x, y) calibration region."""
    shape = (len(square), side, side)
    patches = sliding_window_view(square, shape).reshape(-1, math.prod(shape))
    _, values, kernels = np.linalg.svd(patches, full_matrices=False)
    # Kernels of noise would make every map fit. Its singular values end here (Marchenko and Pastur, 1967).
    edge = math.sqrt(2) * sigma * np.sqrt(patches.shape).sum()
    is_signal = (values > max(edge, _LEAST_SINGULAR_VALUE * values[0])) & (values[0] > 1.01 * edge)
    return kernels[is_signal].reshape(-1, *shape)


def leading_maps(kernels: Array, length: int) -> tuple[Array, Array]:
    """Return maps of unit norm, (coil, length, length), and their eigenvalues, which are near 1 where there is signal.

    In image space, the projection on the kernels is a matrix at each pixel. Its leading eigenvector is the map.
    """
    side = kernels.shape[-1]
    turns = np.outer(np.arange(length) - length // 2, np.arange(side)) / length
    waves = np.exp(2j * np.pi * turns) / math.sqrt(side)
    in_space = np.ascontiguousarray((waves @ kernels @ waves.T).transpose(2, 3, 1, 0))
    projection = power = in_space @ in_space.conj().swapaxes(2, 3)
    for _ in range(_SQUARINGS):
        power = _normalised(power @ power, (2, 3))
    maps = _normalised(power.sum(axis=3), (2,))
    eigenvalues = np.linalg.norm(projection @ maps[..., None], axis=(2, 3))
    # An eigenvector's phase is free, so the first coil's is set to zero.
    maps *= np.exp(-1j * np.angle(maps[..., :1]))
    return np.moveaxis(maps, 2, 0).astype(np.complex64), eigenvalues.astype(np.float32)


def _normalised(values: Array, axes: tuple[int, ...]) -> Array:
    norms = np.sqrt(np.sum(values.real**2 + values.imag**2, axis=axes, keepdims=True))
    return values / np.where(norms > 0, norms, 1)
