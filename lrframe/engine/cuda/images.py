"""Sums and separable filters of whole images."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from lrframe._core.arrays import Array, DeviceArray, Floats, Shape
from lrframe.cuda import Gpu, card_kernel, own_indices
from lrframe.engine.filters import blur_radius, blur_taps
from lrframe.engine.rounds import Flattening, flat_share
from lrframe.linalg import inline

_flat_share = inline(flat_share)


def zeros(gpu: Gpu, size: int) -> DeviceArray:
    values = gpu.empty(size)
    _clear[size](values)
    return values


def add_scaled(base: DeviceArray, other: DeviceArray, factor: float, out: DeviceArray) -> DeviceArray:
    """Set and return ``out = base + factor * other``."""
    _add_scaled[out.size](base, other, float(factor), out)
    return out


def blurred(gpu: Gpu, volumes: DeviceArray, shape: Shape, widths: Array) -> DeviceArray:
    """Return volumes under a Gaussian, mirrored at their borders."""
    radius = blur_radius(max(widths))
    return _filtered(gpu, volumes, shape, blur_taps(widths), radius, "symmetric") if radius else volumes


def flatten(gpu: Gpu, volumes: DeviceArray, shape: Shape, how: Flattening, level: DeviceArray | None) -> None:
    with gpu.scratch():
        detail = blurred(gpu, volumes, shape, how.widths)
        add_scaled(volumes, detail, -1, detail)
        _square[detail.size](detail, squares := gpu.empty(detail.size))
        level = gpu.put(np.ones(1, np.float32)) if level is None else level
        _flatten[detail.size](detail, blurred(gpu, squares, shape, how.widths), level, float(how.limit), volumes)


def spread_over_patches(gpu: Gpu, at_corners: DeviceArray, shape: Shape, tapers: Sequence[Floats]) -> DeviceArray:
    """Spread each voxel over the patch that starts at it."""
    # No patch starts in the last voxels of an axis, so wrapping round brings in zeros.
    return _filtered(gpu, at_corners, shape, tapers, 0, "wrap")


def _filtered(
    gpu: Gpu, values: DeviceArray, shape: Shape, taps: Sequence[Floats], ahead: int, mode: Literal["symmetric", "wrap"]
) -> DeviceArray:
    result = gpu.empty(values.size)
    with gpu.scratch():
        # The axes write to these in turn, the last of them to the result.
        targets = result, gpu.empty(values.size)
        for axis, (length, weights) in enumerate(zip(shape, taps, strict=True)):
            padded = np.pad(np.arange(length), (len(weights) - 1 - ahead, ahead), mode)
            out, stride = targets[(len(shape) - 1 - axis) % 2], math.prod(shape[axis + 1 :])
            _convolve[out.size](values, gpu.put(padded), gpu.put(weights[::-1]), length, stride, out)
            values = out
    return result


@card_kernel
def _clear(values: DeviceArray) -> None:
    for voxel in own_indices(len(values)):
        values[voxel] = 0.0


@card_kernel
def _add_scaled(base: DeviceArray, other: DeviceArray, factor: float, out: DeviceArray) -> None:
    for voxel in own_indices(len(out)):
        out[voxel] = base[voxel] + factor * other[voxel]


@card_kernel
def _square(values: DeviceArray, out: DeviceArray) -> None:
    for voxel in own_indices(len(out)):
        out[voxel] = values[voxel] * values[voxel]


@card_kernel
def _flatten(detail: DeviceArray, energy: DeviceArray, level: DeviceArray, limit: float, volumes: DeviceArray) -> None:
    for voxel in own_indices(len(volumes)):
        bar = limit * level[voxel % len(level)]
        volumes[voxel] -= detail[voxel] * _flat_share(energy[voxel] / (bar * bar))


@card_kernel
def _convolve(
    values: DeviceArray, padded: DeviceArray, taps: DeviceArray, length: int, stride: int, out: DeviceArray
) -> None:
    """Filter along one axis. `padded` lists the places on it, with those that stand in beyond its ends."""
    for voxel in own_indices(len(out)):
        place, total = voxel // stride % length, 0.0
        for tap in range(len(taps)):
            total += taps[tap] * values[voxel + (padded[place + tap] - place) * stride]
        out[voxel] = total
