"""A run of planes out of a volume: all that a pass holds of it at any time."""

import numpy as np

from lrframe._core.arrays import Floats, Shape
from lrframe._core.chunks import Window, layers_of, parts_of
from lrframe._core.threads import Workers


class Planes:
    """Indexed like the whole volume, whose first axis counts the planes."""

    def __init__(self, plane_shape: Shape, workers: Workers) -> None:
        self.start, self._workers = 0, workers
        self.values: Floats = np.zeros((0, *plane_shape), np.float32)

    @property
    def stop(self) -> int:
        return self.start + len(self.values)

    def __getitem__(self, window: Window) -> Floats:
        return self.values[window[0].start - self.start : window[0].stop - self.start, *window[1:]]

    def append(self, values: Floats) -> None:
        if len(values) and len(self.values):
            held = len(self.values)
            self._resize(0, held + len(values))
            copy_planes(values, self.values[held:], self._workers)
        elif len(values):
            self.values = values

    def pad_to(self, stop: int) -> None:
        """Add planes of zeros."""
        held = len(self.values)
        self._resize(0, stop - self.start)
        # The system maps memory as it is first written, which the threads can share as well.
        self._workers.each(lambda part: self.values[held:][part].fill(0), layers_of(self.values[held:].shape))

    def take_until(self, stop: int) -> Floats:
        """Give up the first planes, and return them."""
        count = max(stop - self.start, 0)
        taken = self.values[:count]
        if count:
            self.start = stop
            self._resize(count, len(self.values) - count)
        return taken

    def _resize(self, first: int, length: int) -> None:
        """Move the planes from `first` on to a new array, and leave the rest of it unset."""
        kept, self.values = self.values[first:], np.empty((length, *self.values.shape[1:]), np.float32)
        copy_planes(kept, self.values[: len(kept)], self._workers)


def copy_planes(source: Floats, target: Floats, workers: Workers) -> None:
    workers.each(lambda part: np.copyto(target[part], source[part]), parts_of(source.shape))
