"""Put back the contrast of small features that are plain in the noisy image.

A stage drops whatever is in too few patches to pass its threshold, however far it stands out of the noise. So matched
filters of several widths search what was removed, and under each one that finds a feature the estimate gets back the
noisy image's mean. The tiles depend on the image's shape alone, and all are searched before any is changed.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from lrframe._core.arrays import Array, Floats, Mask
from lrframe._core.chunks import Window, spans, widened, within
from lrframe._core.threads import Workers
from lrframe.engine import peaks
from lrframe.engine.filters import gaussian_taps, sampled_filter
from lrframe.engine.grid import Grid
from lrframe.engine.peaks import MatchedFilter, Response, Tile

type Reader = Callable[[Window], tuple[Floats, Array]]
"""Gives the noisy values in a window, and their noise level."""

# Of Gaussians, in the finest voxels. The first is one voxel; the stages keep what is wider than the last.
_WIDTHS = (0.1, 0.55, 0.8, 1.2, 1.8, 2.7)
_TILE = {2: (1, 512, 512), 3: (48, 48, 192)}
_NEIGHBOURHOOD = {2: 12, 3: 4}
_USUALLY_REMOVED, _SPECKLE_MARGIN = 0.95, 1.18
# Where a background is read: all round a circle, or at a cube's faces and edges. Those along a row are in the cache,
# so they come first.
_DIRECTIONS = {
    2: [(0.0, math.sin(angle), math.cos(angle)) for angle in np.arange(16) * math.pi / 8],
    3: [step for step in itertools.product((0.0, -1.0, 1.0), repeat=3) if 0 < np.count_nonzero(step) < 3],
}


def keep_features(
    estimate: Floats, usable: Mask, read: Reader, grid: Grid, workers: Workers, *, is_multiplicative: bool
) -> None:
    """Mend one volume in place. It has the engine's axes, as have the windows that are read."""
    missing = 3 - grid.dimensions
    estimate, usable = estimate[(None,) * missing], usable[(None,) * missing]
    sizes = np.array([grid.voxel_size[axis] for axis in grid.axes])
    filters = [_matched_filter(tuple(width * sizes.min() / sizes)) for width in _WIDTHS]

    def search(core: Window) -> list[Array]:
        if not usable[core].any():
            return []
        window = widened(core, filters[-1].surround.max(axis=0), usable.shape)
        noisy, level = np.empty((2, *usable[window].shape), np.float32)
        with np.errstate(all="ignore"):
            noisy[...], level[...] = read(window[missing:])
        tile = Tile(noisy, estimate[window].copy(), usable[window].copy(), level, is_multiplicative)
        return list(_search(tile, window, within(core, window), filters, _NEIGHBOURHOOD[grid.dimensions]))

    cores = itertools.product(*map(spans, usable.shape, _TILE[grid.dimensions], strict=True))
    features = np.concatenate([np.empty(0, peaks.FEATURE), *itertools.chain(*workers.map(search, cores))])
    features = features[np.argsort(features["rank"], kind="stable")]
    # The filter that fits a feature best goes first, and last again to take back what its neighbours overshoot.
    peaks.put_back(estimate, usable, np.concatenate([features[::-1], features]), tuple(one.bell for one in filters))


@functools.lru_cache(maxsize=64)
def _matched_filter(widths: tuple[float, ...]) -> MatchedFilter:
    directions = np.array(_DIRECTIONS[len(widths)])
    widths = (_WIDTHS[0],) * (3 - len(widths)) + widths
    radii = [round(2 * width) for width in widths]
    taps = tuple(map(gaussian_taps, widths, radii, strict=True))
    strides = tuple(max(int(width + 0.4), 1) for width in widths)
    offsets = directions / np.linalg.norm(directions, axis=1, keepdims=True) * [3 * side // 2 + 1 for side in radii]
    surround = np.array(list(dict.fromkeys(map(tuple, offsets.round()))), np.intp)
    halves = [
        gaussian_taps(width / 2, round(width / 2) * (step > 1)) for width, step in zip(widths, strides, strict=True)
    ]
    bell, spot = (np.einsum("z,y,x->zyx", *along_axes) for along_axes in (taps, halves))
    return MatchedFilter(taps, bell, strides, surround, spot, float(np.linalg.norm(bell)))


def _search(
    tile: Tile, window: Window, core: Window, filters: list[MatchedFilter], neighbourhood: int
) -> Iterator[Array]:
    """Yield each filter's features in `core`, a part of the tile, which is the volume's `window`."""
    residual, first = peaks.residual(tile), tuple(span.start for span in core)
    for number, matched in enumerate(filters):
        samples = tuple(slice(span.start, span.stop, step) for span, step in zip(core, matched.strides, strict=True))
        values, usable = sampled_filter(residual, matched.taps, samples), tile.usable[samples].copy()
        # No spectrum is exact at every scale, so each filter's spread is measured.
        spread = peaks.spread_of(values, usable)
        if number == 0:
            # It is scaled up for speckle's bright tail, or where the stages have removed less of the noise than usual.
            margin = _SPECKLE_MARGIN if tile.is_multiplicative else max(_USUALLY_REMOVED / (spread or 1), 1)
        if spread:
            response = Response(values, usable, first, margin * spread, neighbourhood)
            features = peaks.find_features(tile, matched, response)
            features["place"] += [span.start for span in window]
            features["filter"] = number
            yield features
