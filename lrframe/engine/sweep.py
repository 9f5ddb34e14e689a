"""One pass of a stage over a volume: match, gather, solve and blend, tile by tile."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lrframe.arrays import Array, Floats, Indices, Mask
from lrframe.engine.checks import check_finite, checked_estimate, checked_features, checked_matches
from lrframe.engine.filters import blurred_window, convolve
from lrframe.engine.grid import Grid
from lrframe.engine.patches import add_at_corners, gather, scatter
from lrframe.engine.stage import RESTORE_WIDTH, Stage
from lrframe.engine.threads import Workers
from lrframe.engine.tiles import Tile, make_tiles, reference_places, slabs
from lrframe.plugin import Groups, Search

_BATCH_VALUES = 2**19
_BATCH_MULTIPLE = 32
_LEAST_NOISE_LEFT = 0.02


class _Blend(NamedTuple):
    """What one tile adds to the image."""

    sums: Floats
    weights: Floats
    ranks: Floats


@dataclass(frozen=True)
class Scene:
    """A volume of unit noise, with what else is known on its grid."""

    noisy: Floats
    usable: Mask | None = None
    guide: Floats | None = None
    """Another image to match on."""
    labels: Array | None = None

    def arranged(self, grid: Grid) -> "Scene":
        """Return the same with the engine's axes."""
        parts: dict[str, Any] = {name: part for name, part in vars(self).items() if part is not None}
        return Scene(**{name: np.ascontiguousarray(grid.view(part)) for name, part in parts.items()})


class Sweep:
    """A stage laid over a grid. Volumes here have the engine's axes and unit noise."""

    def __init__(self, stage: Stage, grid: Grid, workers: Workers) -> None:
        layout = stage.layout(grid)
        self.stage = stage
        self.patch = grid.arrange(layout.patch)
        self._radius = grid.arrange(layout.radius)
        self.places = reference_places(grid.arrange(grid.shape), self.patch, grid.arrange(layout.step))
        self.tiles = make_tiles(self.places, self.patch, self._radius)
        self._workers = workers
        self._tapers = [_taper(side, stage.taper) for side in self.patch]
        self._patch_taper = functools.reduce(np.multiply.outer, self._tapers)
        sizes = [grid.voxel_size[axis] for axis in grid.axes]
        self._blur_shape = np.sqrt(min(sizes) / np.array(sizes))

    def run(self, scene: Scene, pilot: Floats | None, advance: Callable[[], None]) -> tuple[Floats, Floats]:
        """Return the new estimate, and the rank at each reference. Call `advance` after each tile."""
        noisy, usable = scene.noisy, scene.usable
        whole_guide = next(image for image in (scene.guide, pilot, noisy) if image is not None)
        features = checked_features(self.stage.similarity, whole_guide, scene.labels)
        sums, weights = np.zeros_like(noisy), np.zeros_like(noisy)
        ranks = np.zeros([len(along_axis) for along_axis in self.places], np.float32)
        blends = self._workers.map(lambda tile: self._blend_tile(tile, scene, pilot, features), self.tiles)
        for tile, blend in zip(self.tiles, blends, strict=True):
            if blend is not None:
                sums[tile.window] += blend.sums
                weights[tile.window] += blend.weights
                ranks[tile.cells] = blend.ranks
            advance()
        if usable is not None:
            untouched = weights == 0
            sums[untouched], weights[untouched] = noisy[untouched], 1
        sums /= weights
        if pilot is not None and self.stage.mix != 1:
            sums -= pilot
            sums *= self.stage.mix
            sums += pilot
        if self.stage.restore:
            self._restore(sums, np.subtract(noisy, sums, out=weights))
        return sums, ranks

    def _restore(self, estimate: Floats, removed: Floats) -> None:
        """Put back a share of the smooth part of what was removed: little of the noise is there, but lesions are."""
        widths = RESTORE_WIDTH * self._blur_shape

        def restore_slab(slab: tuple[slice, ...]) -> None:
            estimate[slab] += self.stage.restore * blurred_window(removed, slab, widths)

        list(self._workers.map(restore_slab, slabs(estimate.shape)))

    def _blend_tile(self, tile: Tile, scene: Scene, pilot: Floats | None, features: Floats | None) -> _Blend | None:
        references = tile.references()
        wanted = np.arange(len(references))
        if scene.usable is not None:
            wanted = np.flatnonzero(self._patch_means(scene.usable[tile.window].astype(np.float32), references))
            if not len(wanted):
                return None
        source, estimate, levels = self._inputs(tile, scene.noisy, pilot, references[wanted])
        guide = estimate if scene.guide is None else scene.guide[tile.window].copy()
        tile_features = None if features is None else features[:, *tile.window].copy()
        search = Search(guide, references[wanted], self.patch, self._radius, tile_features)
        corners, sizes = checked_matches(self.stage.similarity, search)

        solver = self.stage.solver
        sums, corner_weights = np.zeros_like(source), np.zeros_like(source)
        ranks = np.zeros(len(references), np.float32)
        for batch, size in self._batches(sizes):
            self._workers.check_running()
            members, scales = np.ascontiguousarray(corners[batch, :size]), np.reciprocal(levels[batch])
            groups = Groups(
                gather(source, members, self.patch, scales),
                gather(estimate, members, self.patch, scales) if solver.needs_pilot else None,
            )
            patches, rank = checked_estimate(solver, groups)
            weights = (1 + np.fmax(rank, 0)) ** -self.stage.rank_weight
            scatter(patches, members, self._patch_taper, weights * levels[batch], sums)
            add_at_corners(members, weights, corner_weights.ravel())
            ranks[wanted[batch]] = rank
        check_finite(solver, sums)
        return _Blend(sums, convolve(corner_weights, self._tapers), ranks.reshape([len(p) for p in tile.places]))

    def _inputs(
        self, tile: Tile, noisy: Floats, pilot: Floats | None, references: Indices
    ) -> tuple[Floats, Floats, Floats]:
        """Return the tile to denoise, its best estimate so far, and the noise level in each reference's group."""
        stage, source = self.stage, noisy[tile.window].copy()
        levels = np.ones(len(references), np.float32)
        if pilot is None:
            if stage.blur == 0:
                return source, source, levels
            return source, blurred_window(noisy, tile.window, stage.blur * self._blur_shape), levels
        estimate = pilot[tile.window].copy()
        if stage.feedback < 1:
            removed = (source - estimate) * (1 - stage.feedback)
            source -= removed
            levels = np.sqrt(np.abs(1 - self._patch_means(np.square(removed), references)))
        return source, estimate, np.maximum(levels * stage.noise_scale, _LEAST_NOISE_LEFT)

    def _patch_means(self, window: Floats, corners: Indices) -> Floats:
        patches = gather(window, corners.reshape(-1, 1), self.patch, np.ones(len(corners), np.float32))
        return patches.reshape(len(corners), -1).mean(axis=1)

    def _batches(self, sizes: Indices) -> Iterator[tuple[Indices, int]]:
        """Yield which groups go together, and their common size."""
        for size in np.flatnonzero(np.bincount(sizes)).tolist():
            alike = np.flatnonzero(sizes == size)
            length = max(1, _BATCH_VALUES // (size * self._patch_taper.size * _BATCH_MULTIPLE)) * _BATCH_MULTIPLE
            for first in range(0, len(alike), length):
                yield alike[first : first + length], size


def _taper(side: int, strength: float) -> Floats:
    """Return a bell over one side of a patch: flat at strength 0, a squared cosine at 1."""
    return (np.cos(np.pi * ((np.arange(side) + 0.5) / side - 0.5)) ** (2 * strength)).astype(np.float32)
