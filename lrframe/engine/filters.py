"""Separable filters on tiles."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from lrframe.arrays import Array, Floats, Shape
from lrframe.linalg import LANES, kernel, load, store
from lrframe.parts import Window


def convolve(values: Floats, taps: Sequence[Floats]) -> Floats:
    """Spread each voxel over the box that starts at it, with one set of taps for each axis.

    The array is treated as flat, so what passes the end of a row lands at the start of the next.
    """
    strides = [math.prod(values.shape[axis + 1 :]) for axis in range(values.ndim)]
    lead = max(stride * (len(weights) - 1) for stride, weights in zip(strides, taps, strict=True))
    padded = np.zeros(lead + values.size + LANES, np.float32)
    padded[lead : lead + values.size].reshape(values.shape)[...] = values
    for stride, weights in zip(strides, taps, strict=True):
        _convolve_in_place(padded, lead, weights, stride)
    return padded[lead : lead + values.size].reshape(values.shape)


def blur_radius(width: float) -> int:
    return math.ceil(2 * width)


def blur_taps(widths: Array) -> list[Floats]:
    """Return a Gaussian for each axis, all of one length."""
    radius = blur_radius(max(widths))
    bells = [np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2) for width in widths]
    return [(bell / bell.sum()).astype(np.float32) for bell in bells]


def blurred_window(read: Callable[[Window], Floats], shape: Shape, window: Window, widths: Array) -> Floats:
    """Return a part of an image under a Gaussian, with the image mirrored at its borders. `read` gives any part."""
    radius = blur_radius(max(widths))
    if not radius:
        return read(window).copy()
    wanted = [(part.start - radius, part.stop + radius, length) for part, length in zip(window, shape, strict=True)]
    values = read(tuple(slice(max(low, 0), min(high, length)) for low, high, length in wanted))
    missing = [(max(-low, 0), max(high - length, 0)) for low, high, length in wanted]
    if any(map(any, missing)):
        values = np.pad(values, missing, mode="symmetric")
    smooth = convolve(values, blur_taps(widths))
    return np.ascontiguousarray(smooth[(slice(2 * radius, None),) * len(shape)])


@kernel
def _convolve_in_place(values: Floats, lead: int, taps: Floats, stride: int) -> None:
    # Going backwards, each output reads only values that have not been replaced yet.
    for start in range(lead + (len(values) - lead - LANES) // LANES * LANES, lead - 1, -LANES):
        total = load(values, start) * taps[0]
        for tap in range(1, len(taps)):
            total += load(values, start - tap * stride) * taps[tap]
        store(values, start, total)
