"""Cut large arrays into parts that fit a processor's cache: threads share them, and temporaries stay small."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from lrframe._core.arrays import Indices, Shape

type Window = tuple[slice, ...]

_VALUES = 2**18
_LEAST_SIDE = 32


def parts_of(shape: Shape, *, batch_axes: int = 0) -> list[Window]:
    """Return boxes with whole rows. They are thick along each other axis but the leading `batch_axes`, so that
    transposing one, or blurring it, is quick."""
    sides = [1] * batch_axes + [min(length, _LEAST_SIDE) for length in shape[batch_axes:-1]] + [shape[-1]]
    for axis in reversed(range(len(shape) - 1)):
        sides[axis] = min(shape[axis], max(sides[axis], _VALUES * sides[axis] // max(math.prod(sides), 1)))
    return list(itertools.product(*map(spans, shape, sides, strict=True)))


def spans(length: int, most: int) -> list[slice]:
    """Cut a length into nearly equal slices of at most `most`."""
    count = -(-length // max(most, 1))
    return [slice(length * part // count, length * (part + 1) // count) for part in range(count)]


def layers_of(shape: Shape, axis: int = 0) -> list[Window]:
    """Return boxes that are cut along one axis only."""
    whole = [slice(0, length) for length in shape]
    thickness = _VALUES * shape[axis] // max(math.prod(shape), 1)
    return [(*whole[:axis], span, *whole[axis + 1 :]) for span in spans(shape[axis], thickness)]


def widened(window: Window, margins: Iterable[int], shape: Shape) -> Window:
    """Return a box with a margin along each axis, as far as an array of this shape allows."""
    along_axes = zip(window, margins, shape, strict=True)
    return tuple(slice(max(span.start - more, 0), min(span.stop + more, length)) for span, more, length in along_axes)


def within(window: Window, outer: Window) -> Window:
    """Return where a box lies in a larger one."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(window, outer, strict=True))


def even_sample(shape: Shape, count: int = 10_000) -> tuple[Indices, ...]:
    """Return the indices of about `count` voxels from all over an array, in order."""
    size = math.prod(shape)
    return np.unravel_index(np.arange(0, size, size // count | 1), shape)
