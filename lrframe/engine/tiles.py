"""Cut the grid of reference patches into tiles. Tiles depend on the image and the stage alone, never on the workers."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from lrframe._core.arrays import Indices, Shape

# Large tiles waste less on their margins and hold the interpreter lock less, and many tiles keep many threads busy.
_REFERENCES_PER_SIDE = {2: (24, 32), 3: (8, 12)}
_WANTED_TILES = 40
_FLAT_PLANES = 4
_LARGE_PLANE = 2**17


@dataclass(frozen=True)
class Tile:
    """A block of reference patches, and the part of the image that their groups can reach."""

    cells: tuple[slice, ...]
    """The references, as a part of the reference grid."""
    window: tuple[slice, ...]
    places: tuple[Indices, ...]
    """The references' coordinates in the window, along each axis."""

    @functools.cached_property
    def shape(self) -> Shape:
        return tuple(part.stop - part.start for part in self.window)

    def references(self) -> Indices:
        """Return the references' corners, as flat indices in the window."""
        corners = self.places[0]
        for along, length in zip(self.places[1:], self.shape[1:], strict=True):
            corners = np.add.outer(corners * length, along)
        return corners.ravel()


def reference_places(shape: Shape, patch: Shape, step: Shape) -> list[Indices]:
    """Return where reference patches start along each axis. The last ends at the border."""
    return [
        np.append(np.arange(0, length - side, stride), length - side)
        for length, side, stride in zip(shape, patch, step, strict=True)
    ]


def make_tiles(places: list[Indices], patch: Shape, radius: Shape, plane_size: int, room: float) -> list[Tile]:
    """Return the tiles row by row. A pass holds a row's planes in memory, so large planes get flatter tiles.

    If there is `room` for more references in a tile than usual, large images use it.
    """
    dimensions = len(places)
    side, (least, most) = (
        (math.prod(map(len, places)) / _WANTED_TILES) ** (1 / dimensions),
        _REFERENCES_PER_SIDE[dimensions],
    )
    per_side = [round(np.clip(side, least, max(most, room ** (1 / dimensions))))] * dimensions
    if plane_size > _LARGE_PLANE and dimensions == 3:
        per_side = [_FLAT_PLANES, *[round(max(most, math.sqrt(room / _FLAT_PLANES)))] * 2]
    spans = [_cut_axis(*along_axis) for along_axis in zip(places, patch, radius, per_side, strict=True)]
    return [Tile(*zip(*parts, strict=True)) for parts in itertools.product(*spans)]


def _cut_axis(places: Indices, side: int, radius: int, per_side: int) -> list[tuple[slice, slice, Indices]]:
    last = int(places[-1])
    # Tiles of few different shapes share their tables of offsets.
    size = -(-len(places) // max(1, round(len(places) / per_side)))
    spans = []
    for first, stop in itertools.pairwise([*range(0, len(places), size), len(places)]):
        low = max(0, min(int(places[first]) - radius, last - 2 * radius))
        high = min(last, max(int(places[stop - 1]) + radius, 2 * radius))
        spans.append((slice(first, stop), slice(low, high + side), places[first:stop] - low))
    return spans
