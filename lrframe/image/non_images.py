"""Recognise labels, phase, vectors, statistics and maps by their values and names, where no header says."""

import functools
import re
from typing import NamedTuple

import numpy as np

from lrframe._core.arrays import Array
from lrframe.image import Contents, Image

_SAMPLE_SIZE = 30_000
# The share of a typical value's voxels that lie in a row of three alike. Scans stay under 0.2, and atlases pass 0.5.
_FLAT, _FLAT_IF_NAMED = 0.4, 0.2
# Of the voxels that are not zero. Scaling a scan to its 99th percentile leaves a hundredth at 1.
_CERTAIN_SHARE = 0.25
_UNIT_TOLERANCE, _RANGE_TOLERANCE = 1e-3, 0.004
_SIGNED_TURNS, _UNSIGNED_TURNS = (np.pi, 4096), (2 * np.pi, 4096)

# These are matched against a name in lower case, whose words are joined by underscores.
_LABEL_NAME = re.compile(r"mask|seg|parc|roi|label|atlas|lesion")
_FRACTION_NAME = re.compile(r"(^|_)(pve|prob[a-z]*|tpm|[a-z]*mask|seg)\d*(_|$)|posteriors|^(m?w)?c[1-6](?!_)")
_PHASE_NAME = re.compile(r"(^|_)(ph|pha|phase|phasediff)\d*(_|$)")
_VECTOR_NAME = re.compile(r"(warp|warpcoef|field|vectors?|peaks|tensor|(^|_)v[123])$")
_FOD_NAME = re.compile(r"fod|odf")
_HARMONIC_COUNTS = [((order + 1) * (order + 2) // 2,) for order in range(2, 14, 2)]
_STATISTIC_NAME = re.compile(r"(^|_)([ztf]stat\d*|[ztp]_?map|(var)?cope\d+)$|^(spm[tf]|con|beta)_\d{4}$")
_MAP_NAME = re.compile(r"(map(hz)?|(^|_)(e?adc|(col)?fa|md|r?cb[fv]|mtsat|t1rho|qsm)|dti.*_(l[123]|mo|rd|ad))$")


class _Sample(NamedTuple):
    """Finite values from all over an image."""

    values: Array
    is_flat: Array
    """Whether both of a value's neighbours along one axis equal it."""

    @classmethod
    def of(cls, image: Image) -> _Sample:
        places, has_neighbours = _places_in_threes(image.data.shape, tuple(image.spatial_axes))
        before, values, after = (image.data[one] for one in places)
        is_finite = np.isfinite(values)
        return cls(
            values[is_finite].astype(float), ((before == values) & (values == after) & has_neighbours)[is_finite]
        )

    @property
    def flatness(self) -> float:
        """In a label map most values form flat regions. In a scan only padding and saturation do."""
        if (self.values != np.rint(self.values)).any():
            return 0.0
        _, which, counts = np.unique(self.values, return_inverse=True, return_counts=True)
        if len(counts) < 2:
            return 0.0
        # The commonest value is the background, or a mask's inside.
        kept = np.argsort(counts)[:-1]
        shares = np.bincount(which, self.is_flat)[kept] / counts[kept]
        return float(np.quantile(shares, 0.5, weights=np.sqrt(counts[kept]), method="inverted_cdf"))


# A run asks several times, and a batch has many scans of one shape.
@functools.lru_cache(maxsize=2)
def _places_in_threes(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[list[tuple[Array, ...]], bool]:
    """Return random places between their two neighbours along one of the axes, and whether any is long enough."""
    rng = np.random.default_rng(0)
    places = rng.integers(shape, size=(_SAMPLE_SIZE, len(shape))).T
    long_axes = [axis for axis in axes if shape[axis] > 2]
    step = np.arange(len(shape))[:, None] == rng.choice(long_axes or [-1], _SAMPLE_SIZE)
    return [tuple((places + side * step) % np.c_[[*shape]]) for side in (-1, 0, 1)], bool(long_axes)


def non_image_contents(image: Image, *, is_scan: bool) -> Contents | None:
    """Return what the values are if they are no image. If the files say that it `is_scan`, only flat regions count."""
    if image.source is None or image.data.dtype.kind == "c" or not len((sample := _Sample.of(image)).values):
        return None
    if (flatness := sample.flatness) > _FLAT:
        return Contents("labels", "its values are whole numbers in flat regions")
    if is_scan or "c" in image.axes:
        return None
    name = re.sub("[^a-z0-9]+", "_", image.source.path.name.lower().removesuffix(".gz").rpartition(".")[0])
    return _by_values(image, sample.values) or _by_name(name, image, sample.values, flatness)


def _by_values(image: Image, values: Array) -> Contents | None:
    if len(image.frames_shape) == 2 and image.frames_shape[0] == 1 < image.frames_shape[1] and _has_signs(values):
        return Contents("vectors", "it has components along NIfTI's fifth axis")
    if image.series_shape == (3,) and _has_unit_length(image):
        return Contents("vectors", "its three volumes form vectors of length 1")
    if any(_spans(values, -half, half) for half in _SIGNED_TURNS):
        return Contents("phase", "its values span exactly one cycle")
    if _are_fractions(values) and np.mean(values[values != 0] == 1) > _CERTAIN_SHARE:
        return Contents("labels", "its values are those of a mask, or tissue fractions")
    return None


def _by_name(name: str, image: Image, values: Array, flatness: float) -> Contents | None:
    """Scans too have names such as asl_label, T1_roi and venous_phase, so such a word needs values that fit it."""
    if (flatness > _FLAT_IF_NAMED and _LABEL_NAME.search(name)) or (
        _are_fractions(values) and _FRACTION_NAME.search(name)
    ):
        return Contents("labels", "its name and its values say so")
    is_turn = any(_spans(values, 0, turn) for turn in _UNSIGNED_TURNS)
    # A CT has both signs too, but no symmetry.
    is_symmetric = abs(values.max() + values.min()) < 0.1 * values.max()
    if name.endswith("_ph") or (_PHASE_NAME.search(name) and (is_turn or is_symmetric)):
        return Contents("phase", "its name says so")
    if _VECTOR_NAME.search(name) and image.series_shape[-1:] in ((3,), (6,), (9,)) and _has_signs(values):
        return Contents("vectors", "its name and its shape say so")
    if _FOD_NAME.search(name) and image.series_shape in _HARMONIC_COUNTS and _has_signs(values):
        return Contents("vectors", "its name and its shape say that it holds fibre orientations")
    if _STATISTIC_NAME.search(name):
        return Contents("statistic", "its name says so")
    return Contents("map", "its name says so") if _MAP_NAME.search(name) else None


def _has_signs(values: Array) -> bool:
    return bool(values.min() < 0 < values.max() and -values.min() > 0.1 * values.max())


def _spans(values: Array, low: float, high: float) -> bool:
    """Noise in the air takes a phase to both ends of its range, and never past them."""
    margins = np.array([values.min() - low, high - values.max()]) / (high - low)
    return bool((margins > -1e-6).all() and (margins < _RANGE_TOLERANCE).all())


def _are_fractions(values: Array) -> bool:
    # A scale factor in the header may take 255 a little past 1.
    return bool(values.min() >= 0 and 0.5 < values.max() < 1 + 1e-5)


def _has_unit_length(image: Image) -> bool:
    places = np.random.default_rng(0).integers(image.spatial_shape, size=(_SAMPLE_SIZE, len(image.spatial_axes)))
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(image.space_last(image.data)[:, *places.T].astype(float), axis=0)
    lengths = lengths[lengths > 0]
    return bool(len(lengths) and np.mean(np.abs(lengths - 1) < _UNIT_TOLERANCE) > 0.9)
