"""Cut volumes into overlapping blocks by an orthogonal transform, and put them back. Both go slab by slab."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from lrframe._core.arrays import Array, Shape
from lrframe._core.chunks import Window, layers_of, spans
from lrframe.linalg import kernel

WORKING_BYTES = 12
"""For each value, apart from the image and one slab."""
BATCH_VALUES = 2**16
"""So many fit a processor's cache."""
_SLAB_VALUES, _SLAB_BYTES = 2**18, 36


@dataclass(frozen=True)
class Blocking:
    """Takes (volumes, *shape) to (*blocks along each axis, volumes, *sides). One block is the global case."""

    shape: Shape
    sides: Shape
    overlaps: Shape
    """How many voxels on each side of a border are mixed."""

    @classmethod
    def near(cls, shape: Shape, sides: Shape, overlap: float) -> Blocking:
        """Adjust the sides so that little padding is needed."""
        even = tuple(-(-length // max(1, round(length / side))) for length, side in zip(shape, sides, strict=True))
        return cls(shape, even, tuple(int(side * overlap / 2) for side in even))

    @property
    def counts(self) -> Shape:
        return tuple(-(-length // side) for length, side in zip(self.shape, self.sides, strict=True))

    @property
    def working_bytes(self) -> float:
        """For each value."""
        return WORKING_BYTES + _SLAB_BYTES / max(self.counts)

    def split(self, volumes: Array, unit: float) -> Iterator[tuple[Window, Array]]:
        """Yield a few blocks at a time, in multiples of `unit`, with their place among all blocks."""
        axis, count = self._slab_axis, len(volumes)
        side, overlap = self.sides[axis], self.overlaps[axis]
        missing = np.multiply(self.counts, self.sides) - self.shape
        rows = np.pad(np.arange(self.shape[axis]), (0, missing[axis]), mode="symmetric")
        missing[axis] = 0
        for span in self._slabs(count):
            lead = overlap if span.start else 0
            slab = volumes[:, *self._along(rows[span.start * side - lead : span.stop * side + overlap])]
            slab = np.pad(slab, [(0, 0), *((0, more) for more in missing)], mode="symmetric")
            slab = np.divide(slab, unit, dtype=float, order="C")
            self._mix_borders(slab, lead, 1)
            # Copies, so that no slab outlives its turn.
            yield from ((place, blocks.copy()) for place, blocks in self._batches(slab, lead, span))

    def join(self, blocks_at: Callable[[Window], Array], count: int) -> Iterator[tuple[Window, Array]]:
        """Yield a layer of all `count` volumes at a time, with its place in them."""
        axis = self._slab_axis
        side, overlap = self.sides[axis], self.overlaps[axis]
        # The rows before a border are finished only with the slab after it.
        waiting: Array | float = 0.0
        for span in self._slabs(count):
            lead = overlap if span.start else 0
            start, stop = span.start * side - lead, span.stop * side
            shape = list(np.multiply(self.counts, self.sides))
            shape[axis] = stop - start
            slab = np.empty((count, *shape))
            slab[:, *self._along(slice(lead))] = waiting
            for place, blocks in self._batches(slab, lead, span):
                blocks[...] = blocks_at(place)
            waiting = slab[:, *self._along(slice(stop - start - overlap, None))].copy()
            self._mix_borders(slab, lead, -1)
            finished = list(self.shape)
            finished[axis] = min(stop - overlap * (span.stop < self.counts[axis]), self.shape[axis]) - start
            for layer in layers_of((count, *finished), 1):
                yield _shifted(layer, 1 + axis, start), slab[layer].copy()
            del slab, blocks

    @property
    def _slab_axis(self) -> int:
        """The first with enough blocks to make a slab small, because slabs across later axes are slower to copy."""
        return int(np.argmax(np.minimum(self.counts, 8)))

    def _along(self, index: slice | Array) -> list[slice | Array]:
        return [*[slice(None)] * self._slab_axis, index]

    def _slabs(self, count: int) -> list[slice]:
        blocks = self.counts[self._slab_axis]
        return spans(blocks, _SLAB_VALUES * blocks // (count * math.prod(self.shape)))

    def _batches(self, slab: Array, lead: int, span: slice) -> Iterator[tuple[Window, Array]]:
        """Yield views of the blocks in a slab, as many at a time as fit a processor's cache."""
        axis, counts, end = self._slab_axis, list(self.counts), 2 * len(self.shape) + 1
        counts[axis] = span.stop - span.start
        own = slab[:, *self._along(slice(lead, lead + counts[axis] * self.sides[axis]))]
        interleaved = own.reshape(len(slab), *np.ravel([counts, self.sides], order="F"))
        blocks = interleaved.transpose(*range(1, end, 2), 0, *range(2, end, 2))
        whole, longest = [slice(0, length) for length in counts], int(np.argmax(counts))
        for batch in spans(counts[longest], BATCH_VALUES * counts[longest] // blocks.size):
            place = (*whole[:longest], batch, *whole[longest + 1 :])
            yield _shifted(place, axis, span.start), blocks[place]

    def _mix_borders(self, slab: Array, lead: int, direction: int) -> None:
        """Rotate each voxel near a border with its mirror image, as a lapped transform does, so no seams show."""
        for axis, (side, overlap) in enumerate(zip(self.sides, self.overlaps, strict=True)):
            stack = slab.reshape(math.prod(slab.shape[: axis + 1]), slab.shape[axis + 1], -1)
            angles = direction * np.pi / 4 * (1 - (np.arange(overlap) + 0.5) / max(overlap, 1))
            first = lead if lead and axis == self._slab_axis else side
            _rotate_pairs(stack, first, side, np.cos(angles), np.sin(angles))


def _shifted(window: Window, axis: int, distance: int) -> Window:
    return (*window[:axis], slice(window[axis].start + distance, window[axis].stop + distance), *window[axis + 1 :])


@kernel
def _rotate_pairs(stack: Array, first: int, side: int, cosines: Array, sines: Array) -> None:
    for lines in stack:
        for border in range(first, len(lines), side):
            for depth in range(len(cosines)):
                for column in range(lines.shape[1]):
                    after, before = lines[border + depth, column], lines[border - 1 - depth, column]
                    lines[border + depth, column] = cosines[depth] * after + sines[depth] * before
                    lines[border - 1 - depth, column] = cosines[depth] * before - sines[depth] * after
