"""Hold plugins to their contracts, so that a faulty one is named and cannot corrupt memory."""

import functools
import logging

import numpy as np

from lrframe._core.arrays import Array, Floats, Indices, Mask, Shape
from lrframe._core.chunks import even_sample
from lrframe.linalg import kernel
from lrframe.plugin import Estimate, Groups, Search, Similarity, Solver, Step, WholeImage

_log = logging.getLogger(__name__)
_CLEARLY_SIGNAL = 3.0
_ROUNDING = 1e-3


def checked_features(similarity: Similarity, guide: Floats, labels: Array | None) -> Floats | None:
    with similarity.blamed():
        features = similarity.features(guide, labels)
        if features is None:
            return None
        maps = np.asarray(features, np.float32)
    if maps.shape[1:] != guide.shape or not np.isfinite(maps).all():
        raise similarity.fault(f"returned features that are not finite maps of shape (channels, *{guide.shape})")
    return maps


def checked_matches(similarity: Similarity, search: Search) -> tuple[Indices, Indices]:
    """Return the corners of each group, and how many of them it has."""
    with similarity.blamed():
        corners = np.asarray(similarity.match(search))
    count = len(search.references)
    if corners.ndim != 2 or len(corners) != count or corners.size == 0 or corners.dtype.kind not in "iu":
        raise similarity.fault(
            f"returned {corners.dtype} of shape {corners.shape}; expected integers of shape ({count}, group size)"
        )
    corners = np.require(corners, np.intp, ["C", "W"])
    if np.count_nonzero(corners[:, 0] != search.references):
        raise similarity.fault("returned a group that does not start with its reference")
    sizes = np.empty(count, np.intp)
    if not _count_members(corners, _corner_mask(search.corner_shape, search.guide.shape), sizes):
        raise similarity.fault("returned a patch that lies outside the image, or one after a -1")
    return corners, sizes


def checked_estimate(solver: Solver, groups: Groups) -> tuple[Floats, Floats]:
    """Return the solved patches and their ranks, which are NaN if the solver gives none."""
    with solver.blamed():
        answer = solver.solve(groups)
        estimate = answer if isinstance(answer, Estimate) else Estimate(answer)
        patches, count = np.asarray(estimate.patches), len(groups.patches)
        if patches.shape not in (groups.patches.shape, groups.matrices.shape) or patches.dtype.kind not in "fiu":
            raise solver.fault(
                f"returned {patches.dtype} of shape {patches.shape}; expected floats of shape {groups.patches.shape}"
            )
        ranks = checked_ranks(solver, estimate.rank, count)
    return np.require(patches, np.float32, ["C", "W"]), ranks


def checked_image(step: Step, image: WholeImage) -> Array:
    shape, dtype = image.values.shape, image.values.dtype
    with step.blamed():
        result = np.asarray(step.apply(image))
    if result.shape != shape or result.dtype.kind not in ("c" if dtype.kind == "c" else "fiu"):
        raise step.fault(f"returned {result.dtype} of shape {result.shape}; expected {dtype} of shape {shape}")
    with np.errstate(over="ignore"):
        result = result.astype(dtype, copy=False)
    if not np.isfinite(result).all():
        raise step.fault("returned NaN or infinite values")
    return result


def checked_ranks(solver: Solver, given: Array | None, count: int) -> Floats:
    ranks = np.asarray(np.full(count, np.nan) if given is None else given, np.float32)
    if given is not None and (ranks.shape != (count,) or not 0 <= ranks.min() <= ranks.max() < np.inf):
        raise solver.fault(f"returned ranks that are not {count} finite numbers of at least 0")
    return ranks


def check_finite(solver: Solver, sums: Floats) -> None:
    """Check a tile's blended patches: any NaN from the solver ends up in them."""
    if not np.isfinite(sums).all():
        raise solver.fault("returned NaN or infinite values")


class EffectCheck:
    """Catches a solver that wipes the image out or leaves it as it was, from a sample of the first volume."""

    def __init__(self, solver: Solver, noisy: Floats, usable: Mask | None) -> None:
        self._solver, self._length, places = solver, len(noisy), even_sample(noisy.shape[:-1])
        self._places = places if usable is None else tuple(along[usable[places]] for along in places)
        self._before = noisy[*self._places, 0]
        self._after = np.empty_like(self._before)

    def add(self, start: int, planes: Floats) -> None:
        depths, *others = self._places
        inside = slice(*np.searchsorted(depths, [start, start + len(planes)]))
        self._after[inside] = planes[depths[inside] - start, *(along[inside] for along in others), 0]
        if start + len(planes) < self._length or not len(depths):
            return
        if not self._after.any() and np.abs(self._before).mean() > _CLEARLY_SIGNAL:
            raise self._solver.fault("returned nothing but zeros")
        if np.abs(self._after - self._before).max() < _ROUNDING < np.ptp(self._before):
            _log.warning("Solver '%s' removed nothing from the image.", self._solver.name)


@functools.lru_cache(maxsize=64)
def _corner_mask(corner_shape: Shape, shape: Shape) -> Mask:
    allowed = np.zeros(shape, bool)
    allowed[tuple(map(slice, corner_shape))] = True
    return allowed.ravel()


@kernel
def _count_members(corners: Indices, allowed: Mask, sizes: Indices) -> bool:
    """Count each row of (groups, members) `corners` up to its padding of -1, and tell whether all are `allowed`."""
    for group in range(len(corners)):
        size = corners.shape[1]
        while corners[group, size - 1] == -1:
            size -= 1
        for member in range(size):
            corner = np.uintp(corners[group, member])
            if not (corner < np.uintp(len(allowed)) and allowed[corner]):
                return False
        sizes[group] = size
    return True
