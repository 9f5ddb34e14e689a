"""Passes that change each voxel of the result so far by what lies around it."""

import itertools
from abc import ABC, abstractmethod

import numpy as np

from lrframe._core.arrays import Floats
from lrframe._core.chunks import Window, spans, widened, within
from lrframe._core.threads import Workers
from lrframe.engine.filters import blur_radius, blurred_window
from lrframe.engine.planes import Planes
from lrframe.engine.rounds import Flattening, Restoration, flat_share
from lrframe.noise.maps import Map

# Large enough that little of the work goes on a part's margins.
_PART = {2: (256, 1024), 3: (64, 64, 256)}


class TouchUp(ABC):
    """A pass that reads the planes within `reach` of those that it hands on."""

    def __init__(self, noisy: Floats, reach: int, workers: Workers) -> None:
        self._noisy, self._reach, self._workers = noisy, reach, workers
        self._estimate, self._done = Planes(noisy.shape[1:], workers), 0

    @property
    def lag(self) -> int:
        return 2 * self._reach

    def advance(self, planes: Floats, thickness: int) -> Floats:
        estimate, (length, *plane, volumes) = self._estimate, self._noisy.shape
        estimate.append(planes)
        start = self._done
        self._done = stop = length if estimate.stop == length else max(start, estimate.stop - self._reach)
        result = np.empty((stop - start, *plane, volumes), np.float32)

        def touch_up(task: tuple[Window, int]) -> None:
            part, volume = task
            window = (slice(part[0].start + start, part[0].stop + start), *part[1:])
            np.add(estimate[window][..., volume], self._change(window, volume), out=result[part][..., volume])

        parts = itertools.product(*map(spans, result.shape[:-1], _PART[1 + len(plane)], strict=True))
        self._workers.each(touch_up, itertools.product(parts, range(volumes)))
        estimate.take_until(stop if stop == length else stop - self._reach)
        return result

    @abstractmethod
    def _change(self, window: Window, volume: int) -> Floats:
        """Return what to add to a part of one volume."""


class PutBack(TouchUp):
    """Carries out a `Restoration`."""

    def __init__(self, noisy: Floats, restoration: Restoration, workers: Workers) -> None:
        super().__init__(noisy, blur_radius(max(restoration.widths)), workers)
        self._share, self._widths = restoration

    def _change(self, window: Window, volume: int) -> Floats:
        def removed(box: Window) -> Floats:
            return self._noisy[box][..., volume] - self._estimate[box][..., volume]

        smooth = blurred_window(removed, self._noisy.shape[:-1], window, self._widths)
        smooth *= np.float32(self._share)
        return smooth


class Flatten(TouchUp):
    """Carries out a `Flattening`."""

    def __init__(self, noisy: Floats, flattening: Flattening, level: Map | None, workers: Workers) -> None:
        super().__init__(noisy, 2 * blur_radius(max(flattening.widths)), workers)
        (self._limit, self._widths), self._level = flattening, level

    def _change(self, window: Window, volume: int) -> Floats:
        shape = self._noisy.shape[:-1]
        around = widened(window, [self._reach // 2] * len(shape), shape)
        change = blurred_window(lambda box: self._estimate[box][..., volume], shape, around, self._widths)
        change -= self._estimate[around][..., volume]
        ratio = blurred_window(lambda box: np.square(change[within(box, around)]), shape, window, self._widths)
        ratio /= np.square(np.float32(self._limit) * (1 if self._level is None else self._level[window]))
        with np.errstate(over="ignore"):
            return change[within(window, around)] * flat_share(ratio)
