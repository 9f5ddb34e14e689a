"""The work on one tile: match, gather, solve and blend."""

import functools
import math
from typing import NamedTuple

import numpy as np

from lrframe._core.arrays import Array, Floats, Indices, Shape
from lrframe._core.chunks import Window
from lrframe._core.threads import Workers, cleared
from lrframe.engine.checks import check_finite, checked_features, checked_matches
from lrframe.engine.cores import blended_part, core_first
from lrframe.engine.filters import blurred_window, spread_over_boxes
from lrframe.engine.grid import Grid
from lrframe.engine.patches import add_at_corners, contiguous_copy, gather
from lrframe.engine.planes import Planes
from lrframe.engine.rounds import Inputs, inputs_of_round
from lrframe.engine.scene import Scene, principal_axes
from lrframe.engine.solving import InPlace, OnCopies
from lrframe.engine.stage import Stage
from lrframe.engine.tiles import Tile, make_tiles, reference_places
from lrframe.linalg import LANES
from lrframe.linalg.groups import group_weights
from lrframe.plugin import Search, Similarity

_TILE_VALUES = 2**18
# Copies that a thread may hold: of a tile, with the results that wait to be added, and of each lane's search window.
_TILE_COPIES, _WINDOW_COPIES = 8, 3

type Selection = slice
"""The volumes that are denoised together."""


class Blend(NamedTuple):
    """What one tile adds to the image."""

    sums: Floats
    weights: Floats
    ranks: Floats


class Blender:
    """A stage laid over a scene."""

    def __init__(self, stage: Stage, scene: Scene, grid: Grid, workers: Workers) -> None:
        layout = stage.layout(grid)
        self.stage, self.scene = stage, scene
        self.noisy, self.usable = np.moveaxis(scene.volumes, 0, -1), scene.usable
        self.patch, self.radius = grid.arrange(layout.patch), grid.arrange(layout.radius)
        self.places = reference_places(grid.arrange(grid.shape), self.patch, grid.arrange(layout.step))
        count = len(scene.volumes)
        self.tapers = tuple(_taper(side, stage.taper) for side in self.patch)
        series = scene.series_shape if stage.series == "joint" else ()
        self.channels, is_in_place = math.prod(series), stage.solver.can_solve_in_place
        # In place, Python runs only once for each tile, so larger ones leave less of the work to a single thread.
        room = _TILE_VALUES / (math.prod(layout.step) * self.channels) if is_in_place else 0
        self.tiles = make_tiles(self.places, self.patch, self.radius, self.noisy[0].size, room)
        self.selections = [slice(first, first + self.channels) for first in range(0, count, self.channels)]
        # A voxel's series lies along its row, so a patch of a series is a patch with longer rows.
        self._long_patch = self._with_long_rows(self.patch)
        self.long_taper = functools.reduce(np.multiply.outer, self.tapers).repeat(self.channels, axis=-1)
        self.core, self.blended = blended_part(stage, layout, grid)
        solving = InPlace if is_in_place else OnCopies
        self._solving = solving(stage, self.long_taper, self.patch, series, self.blended, workers)
        self.blur_widths = stage.blur * grid.blur_shape
        is_matched_jointly = self.channels > 1 and scene.guide is None and not stage.similarity.fills_window
        self.first_component = principal_axes(scene.volumes)[0].astype(np.float32) if is_matched_jointly else None

    @property
    def needs_whole_image(self) -> bool:
        return type(self.stage.similarity).features is not Similarity.features

    @property
    def values_per_group(self) -> int:
        window = math.prod(2 * reach + 1 for reach in self.radius)
        return min(self.stage.similarity.largest_group or window, window) * self.long_taper.size

    @property
    def bytes_per_thread(self) -> int:
        tile = self.channels * max(math.prod(tile.shape) for tile in self.tiles)
        groups = max(math.prod(map(len, tile.places)) for tile in self.tiles)
        window = math.prod(map(min, np.multiply(self.radius, 2) + self.patch, self.noisy.shape[:-1], strict=True))
        values = (_TILE_COPIES + self._solving.tile_copies) * tile + _WINDOW_COPIES * LANES * window
        values += self._solving.working_values(self.values_per_group, groups)
        return int(4 * values + 8 * groups * self.values_per_group // self.long_taper.size)

    def features(self, pilot: Planes | None, volumes: Selection) -> Floats | None:
        if not self.needs_whole_image:
            return None
        whole = tuple(slice(0, length) for length in self.noisy.shape[:-1])
        guide = np.ascontiguousarray(self._read_guide(whole, volumes, pilot))
        return checked_features(self.stage.similarity, guide, self.scene.labels)

    def blend(self, tile: Tile, volumes: Selection, pilot: Planes | None, features: Floats | None) -> Blend | None:
        references = tile.references()
        wanted = self._touching_data(tile, references)
        if not len(wanted):
            return None
        tile_features = None if features is None else features[:, *tile.window].copy()
        search = Search(self._guide(tile, volumes, pilot), references[wanted], self.patch, self.radius, tile_features)
        ranks, inputs = np.zeros(len(references), np.float32), self._inputs(tile, volumes, pilot, search)
        sums, corner_weights, ranks[wanted] = self._solve(search, *self._matches(tile, volumes, search), inputs)
        check_finite(self.stage.solver, sums)
        weights = spread_over_boxes(corner_weights, self.tapers)
        return Blend(sums.reshape(*tile.shape, -1), weights, ranks.reshape([len(along) for along in tile.places]))

    def covered_boxes(self, image: Floats, references: Indices) -> tuple[Indices, Shape]:
        """Return the corners and the shape of the boxes that the references' groups are sure to cover."""
        if not self.stage.similarity.fills_window:
            return references, self.patch
        windows = Search(image, references, self.patch, self.radius)
        return windows.window_corners, tuple(np.add(windows.window_shape, self.patch) - 1)

    def _matches(self, tile: Tile, volumes: Selection, search: Search) -> tuple[Array, Indices]:
        if self.core is not None:
            return core_first(search, self.core), np.full(len(search.references), search.window_size)
        if (kept := self.scene.matches) is None:
            return checked_matches(self.stage.similarity, search)
        key = (id(self.stage), self.scene.guide is None, volumes.start, *(cells.start for cells in tile.cells))
        if key not in kept:
            corners, sizes = checked_matches(self.stage.similarity, search)
            kept[key] = corners.astype(np.min_scalar_type(search.guide.size)), sizes
        return kept[key]

    def _solve(
        self, search: Search, corners: Array, sizes: Indices, inputs: Inputs[Floats]
    ) -> tuple[Floats, Floats, Floats]:
        """Return the weighted sums of the clean patches, the weights at their corners, and each group's rank."""
        corners, ranks = np.asarray(corners, np.intp), np.empty(len(corners), np.float32)
        sums = self._solving.solve(corners, sizes, inputs, ranks)
        blended = np.minimum(sizes, self.blended)
        corner_weights = cleared(search.guide.shape)
        add_at_corners(corners, blended, group_weights(ranks, self.stage.rank_weight), corner_weights.ravel())
        return sums, corner_weights, ranks

    def _touching_data(self, tile: Tile, references: Indices) -> Indices:
        """Return which references are needed to cover the usable voxels."""
        if self.usable is None or self.usable[tile.window].all():
            return np.arange(len(references))
        usable = self.usable[tile.window].astype(np.float32)
        return np.flatnonzero(_box_means(usable, *self.covered_boxes(usable, references)))

    def _read_guide(self, window: Window, volumes: Selection, pilot: Planes | None) -> Floats:
        if self.scene.guide is not None:
            return self.scene.guide[window]
        best = (self.noisy if pilot is None else pilot)[window][..., volumes]
        return best[..., 0] if self.first_component is None else np.ascontiguousarray(best) @ self.first_component

    def _guide(self, tile: Tile, volumes: Selection, pilot: Planes | None) -> Floats:
        if pilot is None and self.scene.guide is None:
            return self._blurred(tile, volumes)
        return self._read_guide(tile.window, volumes, pilot).copy()

    def _blurred(self, tile: Tile, volumes: Selection) -> Floats:
        read = functools.partial(self._read_guide, volumes=volumes, pilot=None)
        return blurred_window(read, self.noisy.shape[:-1], tile.window, self.blur_widths)

    def _inputs(self, tile: Tile, volumes: Selection, pilot: Planes | None, search: Search) -> Inputs[Floats]:
        """Return a tile's values, with a voxel's volumes along its row."""
        variances = np.ones(len(search.references), np.float32)
        if (level := self.scene.level) is not None:
            variances = _box_means(np.square(level[tile.window], order="C"), search.references, self.patch)

        def take_out(noisy: Floats, estimate: Floats, share: float) -> tuple[Floats, Floats]:
            removed = (noisy - estimate) * share
            noisy -= removed
            return noisy, _box_means(np.square(removed), search.references * self.channels, self._long_patch)

        noisy = self._rows(self.noisy[tile.window][..., volumes])
        estimate = None if pilot is None else self._rows(pilot[tile.window][..., volumes])
        blurred = functools.partial(self._blurred_volumes, tile, volumes)
        return inputs_of_round(self.stage, noisy, estimate, variances, take_out=take_out, blurred=blurred)

    def _blurred_volumes(self, tile: Tile, volumes: Selection) -> Floats:
        channels = [
            blurred_window(volume.__getitem__, volume.shape, tile.window, self.blur_widths)
            for volume in self.scene.volumes[volumes]
        ]
        return self._rows(np.stack(channels, axis=-1))

    def _rows(self, window: Floats) -> Floats:
        """Copy a window that has the volumes as its last axis."""
        return contiguous_copy(window).reshape(self._with_long_rows(window.shape[:-1]))

    def _with_long_rows(self, shape: Shape) -> Shape:
        return (*shape[:-1], shape[-1] * self.channels)


def _box_means(window: Floats, corners: Indices, box: Shape) -> Floats:
    boxes = gather(window, corners.reshape(-1, 1), box, np.ones(len(corners), np.float32))
    return boxes.reshape(len(corners), -1).mean(axis=1)


def _taper(side: int, strength: float) -> Floats:
    """Return a bell over one side of a patch: flat at strength 0, a squared cosine at 1."""
    return (np.cos(np.pi * ((np.arange(side) + 0.5) / side - 0.5)) ** (2 * strength)).astype(np.float32)
