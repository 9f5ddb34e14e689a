"""Separable filters on tiles."""

import functools
import math
from collections.abc import Callable

import numpy as np

from lrframe._core.arrays import Array, Floats, Indices, Shape
from lrframe._core.chunks import Window, widened
from lrframe.linalg import LANES, inline, kernel, load, load_first, store, store_first

_SINGLE_TAP = np.ones(1, np.float32)


def spread_over_boxes(values: Floats, taps: tuple[Floats, ...]) -> Floats:
    """Spread each voxel over the box that starts at it, with one set of symmetric taps for each axis."""
    firsts = [len(along) // 2 + 1 - len(along) for along in taps]
    return sampled_filter(values, taps, tuple(map(slice, firsts, np.add(firsts, values.shape).tolist(), strict=True)))


def blur_radius(width: float) -> int:
    return math.ceil(2 * width)


@functools.lru_cache(maxsize=256)
def gaussian_taps(width: float, radius: int) -> Floats:
    """Do not modify the result."""
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2)
    return (bell / bell.sum()).astype(np.float32)


def blur_taps(widths: Array) -> tuple[Floats, ...]:
    """Return a Gaussian for each axis, all of one length."""
    return tuple(gaussian_taps(width, blur_radius(max(widths))) for width in widths)


def blurred_window(read: Callable[[Window], Floats], shape: Shape, window: Window, widths: Array) -> Floats:
    """Return a part of an image under a Gaussian, with the image mirrored at its borders. `read` gives any part."""
    radius = blur_radius(max(widths))
    if not radius:
        return read(window).copy()
    wanted = [(part.start - radius, part.stop + radius, length) for part, length in zip(window, shape, strict=True)]
    values = read(widened(window, [radius] * len(shape), shape))
    for axis, (low, high, length) in enumerate(wanted):
        if low < 0 or high > length:
            values = values.take(_mirrored(values.shape[axis], max(-low, 0), max(high - length, 0)), axis)
    return sampled_filter(values, blur_taps(widths), tuple(slice(radius, length - radius) for length in values.shape))


@functools.lru_cache(maxsize=256)
def _mirrored(length: int, before: int, after: int) -> Indices:
    return np.pad(np.arange(length), (before, after), mode="symmetric")


def sampled_filter(values: Floats, taps: tuple[Floats, ...], samples: Window) -> Floats:
    """Return `samples` of a filtered array, which has zeros past its borders. Other rows are skipped.

    A sample may lie before the array's start, as far as the taps reach.
    """
    if values.ndim == 2:
        return sampled_filter(values[None], (_SINGLE_TAP, *taps), (slice(0, 1), *samples))[0]
    spans = tuple((span.start, span.stop, span.step or 1) for span in samples)
    filtered = np.empty([len(range(*span)) for span in spans], np.float32)
    _filter_rows(np.ascontiguousarray(values, np.float32).ravel(), values.shape, taps, spans, filtered.ravel())
    return filtered


@kernel
def _filter_rows(
    values: Floats, shape: Shape, taps: tuple[Floats, ...], spans: tuple[Shape, ...], filtered: Floats
) -> None:
    """Correlate with centred taps along each of three axes, at the (start, stop, step) in `spans`. Arrays are flat."""
    (depth, height, width), (across, down, along), (first, last, step) = shape, taps, spans[2]
    # Not literals, for each of which `_add_runs` would be compiled again.
    zero, one, lead, written = int(np.intp(0)), int(np.intp(1)), len(along), 0
    plane, row = np.empty(height * width, np.float32), np.zeros(width + 2 * lead, np.float32)
    dense, count = np.empty(last - first, np.float32), len(range(first, last, step))
    for z in range(spans[0][0], spans[0][1], spans[0][2]):
        _add_runs(values, zero, depth, len(plane), z, across, plane, zero, len(plane))
        for y in range(spans[1][0], spans[1][1], spans[1][2]):
            _add_runs(plane, zero, height, width, y, down, row, lead, width)
            _add_runs(row, lead + first - lead // 2, lead, one, lead // 2, along, dense, zero, len(dense))
            if step == 1:
                for x in range(count):
                    filtered[np.uintp(written + x)] = dense[x]
            else:
                for x in range(count):
                    filtered[written + x] = dense[x * step]
            written += count


@inline
def _add_runs(
    source: Floats, start: int, count: int, stride: int, centre: int, taps: Floats, target: Floats, to: int, length: int
) -> None:
    """Weigh and add the runs of values around run `centre`. There are `count`, each `stride` after the one before."""
    first = centre - len(taps) // 2
    low, high = max(-first, 0), min(count - first, len(taps))
    origin, whole = start + first * stride, length // LANES * LANES
    for done in range(0, whole, LANES):
        total = load(source, origin + done + low * stride) * taps[low]
        for tap in range(low + 1, high):
            total += load(source, origin + done + tap * stride) * taps[np.uintp(tap)]
        store(target, to + done, total)
    if whole < length:
        total = load_first(source, origin + whole + low * stride, length - whole, LANES) * taps[low]
        for tap in range(low + 1, high):
            total += load_first(source, origin + whole + tap * stride, length - whole, LANES) * taps[np.uintp(tap)]
        store_first(target, to + whole, length - whole, total)
