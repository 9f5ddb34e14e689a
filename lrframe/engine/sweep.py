"""One pass of a stage over a volume: match, gather, solve and blend, tile by tile."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lrframe.arrays import Floats, Indices, Shape
from lrframe.engine.checks import check_finite, checked_estimate, checked_features, checked_matches
from lrframe.engine.filters import add_blurred, blurred_window, convolve
from lrframe.engine.grid import Grid
from lrframe.engine.patches import add_at_corners, gather, scatter
from lrframe.engine.scene import Scene
from lrframe.engine.stage import RESTORE_WIDTH, Stage
from lrframe.engine.tiles import Tile, make_tiles, reference_places
from lrframe.plugin import Groups, Search
from lrframe.threads import Workers

_BATCH_VALUES = 2**19
_BATCH_MULTIPLE = 32
_LEAST_NOISE_LEFT = 0.02


class Task(NamedTuple):
    """What one pass denoises. For a joint stage, `noisy` and `pilot` have the series axes after the spatial ones."""

    noisy: Floats
    pilot: Floats | None
    guide: Floats
    """The volume to match on."""
    is_guide_noisy: bool


class _Blend(NamedTuple):
    """What one tile adds to the image."""

    sums: Floats
    weights: Floats
    ranks: Floats


class Sweep:
    """A stage laid over a scene."""

    def __init__(self, stage: Stage, scene: Scene, grid: Grid, workers: Workers) -> None:
        layout = stage.layout(grid)
        self.stage, self._scene, self._workers = stage, scene, workers
        self.patch, self._radius = grid.arrange(layout.patch), grid.arrange(layout.radius)
        self.places = reference_places(grid.arrange(grid.shape), self.patch, grid.arrange(layout.step))
        self.tiles = make_tiles(self.places, self.patch, self._radius)
        self._tapers = [_taper(side, stage.taper) for side in self.patch]
        self._series = scene.series_shape if stage.series == "joint" else ()
        self._channels = math.prod(self._series)
        # A voxel's series lies along its row, so a patch of a series is a patch with longer rows.
        self._long_patch = self._with_long_rows(self.patch)
        self._long_taper = functools.reduce(np.multiply.outer, self._tapers).repeat(self._channels, axis=-1)
        self._blur_shape = grid.blur_shape

    def run(self, task: Task, advance: Callable[[], None]) -> tuple[Floats, Floats]:
        """Return the new estimate, and the rank at each reference. Call `advance` after each tile."""
        noisy, pilot = task.noisy, task.pilot
        features = checked_features(self.stage.similarity, task.guide, self._scene.labels)
        sums, weights = np.zeros_like(noisy), np.zeros_like(task.guide)
        ranks = np.zeros([len(along_axis) for along_axis in self.places], np.float32)
        blends = self._workers.map(lambda tile: self._blend_tile(tile, task, features), self.tiles)
        for tile, blend in zip(self.tiles, blends, strict=True):
            if blend is not None:
                sums[tile.window] += blend.sums
                weights[tile.window] += blend.weights
                ranks[tile.cells] = blend.ranks
            advance()
        if not weights.all():
            untouched = weights == 0
            sums[untouched], weights[untouched] = (noisy if pilot is None else pilot)[untouched], 1
        sums /= weights.reshape(weights.shape + (1,) * len(self._series))
        if pilot is not None and self.stage.mix != 1:
            sums -= pilot
            sums *= self.stage.mix
            sums += pilot
        if self.stage.restore:
            # Little of the noise is in the smooth part of what was removed, but faint lesions are.
            for channel in np.ndindex(self._series):
                removed = np.subtract(noisy[..., *channel], sums[..., *channel], out=weights)
                add_blurred(
                    sums[..., *channel], removed, self.stage.restore, RESTORE_WIDTH * self._blur_shape, self._workers
                )
        return sums, ranks

    def _blend_tile(self, tile: Tile, task: Task, features: Floats | None) -> _Blend | None:
        references = tile.references()
        wanted = self._touching_data(tile, references)
        if not len(wanted):
            return None
        guide = self._window(task.guide, tile, is_noisy=task.is_guide_noisy)
        tile_features = None if features is None else features[:, *tile.window].copy()
        search = Search(guide, references[wanted], self.patch, self._radius, tile_features)
        corners, sizes = checked_matches(self.stage.similarity, search)
        source, pilot, levels = self._inputs(tile, task, search)

        solver, stage = self.stage.solver, self.stage
        sums, corner_weights = np.zeros_like(source), np.zeros_like(guide)
        ranks = np.zeros(len(references), np.float32)
        for batch, size in self._batches(sizes):
            self._workers.check_running()
            members, scales = np.ascontiguousarray(corners[batch, :size]), np.reciprocal(levels[batch])
            pilots = None if pilot is None else self._gather(pilot, members, scales)
            patches, rank = checked_estimate(solver, Groups(self._gather(source, members, scales), pilots))
            if stage.blend == "reference":
                patches, members = patches[:, :1].copy(), members[:, :1].copy()
            weights = (1 + np.fmax(rank, 0)) ** -stage.rank_weight
            scatter(patches, members * self._channels, self._long_taper, weights * levels[batch], self._rows(sums))
            add_at_corners(members, weights, corner_weights.ravel())
            ranks[wanted[batch]] = rank
        check_finite(solver, sums)
        return _Blend(sums, convolve(corner_weights, self._tapers), ranks.reshape([len(p) for p in tile.places]))

    def _touching_data(self, tile: Tile, references: Indices) -> Indices:
        """Return which references are needed to cover the usable voxels."""
        if self._scene.usable is None:
            return np.arange(len(references))
        usable = self._scene.usable[tile.window].astype(np.float32)
        if self.stage.similarity.fills_window:
            windows = Search(usable, references, self.patch, self._radius)
            box = tuple(np.add(windows.window_shape, self.patch) - 1)
            return np.flatnonzero(_box_means(usable, windows.window_corners, box))
        return np.flatnonzero(_box_means(usable, references, self.patch))

    def _window(self, volume: Floats, tile: Tile, *, is_noisy: bool) -> Floats:
        if is_noisy and self.stage.blur:
            return blurred_window(volume, tile.window, self.stage.blur * self._blur_shape)
        return volume[tile.window].copy()

    def _inputs(self, tile: Tile, task: Task, search: Search) -> tuple[Floats, Floats | None, Floats]:
        """Return the tile to denoise, its pilot if the solver takes one, and the noise level in each group."""
        stage, source, level = self.stage, task.noisy[tile.window].copy(), self._scene.level
        variances = np.ones(len(search.references), np.float32)
        if level is not None:
            variances = _box_means(np.square(level[tile.window]), search.references, self.patch)
        if task.pilot is None:
            return source, self._first_pilot(tile, task) if stage.solver.needs_pilot else None, np.sqrt(variances)
        pilot, left = task.pilot[tile.window].copy(), variances
        if stage.feedback < 1:
            removed = (source - pilot) * (1 - stage.feedback)
            source -= removed
            squares = self._rows(np.square(removed))
            left = np.abs(variances - _box_means(squares, search.references * self._channels, self._long_patch))
        levels = np.maximum(np.sqrt(left) * stage.noise_scale, _LEAST_NOISE_LEFT * np.sqrt(variances))
        return source, pilot if stage.solver.needs_pilot else None, levels

    def _first_pilot(self, tile: Tile, task: Task) -> Floats:
        """With no result yet, the blurred image stands in."""
        channels = [self._window(task.noisy[..., *index], tile, is_noisy=True) for index in np.ndindex(self._series)]
        return np.stack(channels, axis=-1).reshape(tile.shape + self._series)

    def _gather(self, window: Floats, members: Indices, scales: Floats) -> Floats:
        patches = gather(self._rows(window), members * self._channels, self._long_patch, scales)
        return patches.reshape(*members.shape, *self.patch, *self._series)

    def _rows(self, window: Floats) -> Floats:
        return window.reshape(self._with_long_rows(window.shape[: len(self.patch)]))

    def _with_long_rows(self, shape: Shape) -> Shape:
        return (*shape[:-1], shape[-1] * self._channels)

    def _batches(self, sizes: Indices) -> Iterator[tuple[Indices, int]]:
        """Yield which groups go together, and their common size."""
        for size in np.flatnonzero(np.bincount(sizes)).tolist():
            alike = np.flatnonzero(sizes == size)
            length = max(1, _BATCH_VALUES // (size * self._long_taper.size * _BATCH_MULTIPLE)) * _BATCH_MULTIPLE
            for first in range(0, len(alike), length):
                yield alike[first : first + length], size


def _box_means(window: Floats, corners: Indices, box: Shape) -> Floats:
    boxes = gather(window, corners.reshape(-1, 1), box, np.ones(len(corners), np.float32))
    return boxes.reshape(len(corners), -1).mean(axis=1)


def _taper(side: int, strength: float) -> Floats:
    """Return a bell over one side of a patch: flat at strength 0, a squared cosine at 1."""
    return (np.cos(np.pi * ((np.arange(side) + 0.5) / side - 0.5)) ** (2 * strength)).astype(np.float32)
