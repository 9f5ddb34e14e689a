"""Tell what the values are: from the option, the headers and the BIDS name, then the values, and last the name."""

import numpy as np

from lrframe._core.arrays import Array
from lrframe.denoising.volumes import Volumes
from lrframe.image import Contents, ContentsName, Image
from lrframe.image.anatomy import body_threshold
from lrframe.image.non_images import non_image_contents
from lrframe.io.contents import NON_IMAGES, is_stated_scan, stated_contents
from lrframe.noise import Noise
from lrframe.noise.maps import values_at

_SAMPLED_VOXELS = 2000
_FEWEST_VOLUMES, _FEWEST_VOXELS = 6, 8
# Over the noise's variance, with room for an error in its level.
_LEAST_EXCESS = 0.35
# Of the signal. Breathing, pulse and small movements stay under it, even in the spinal cord.
_MOST_PHYSIOLOGY = 0.1
# Between the quartiles of the volumes' noise levels. A steady run has one level.
_UNEQUAL_FRAMES = 1.5
# Nine in ten go the same way.
_STEADY_TURNS = 0.8


def known_contents(image: Image, given: ContentsName | None = None) -> Contents | None:
    """Return what the values are, or None for a series of images that only `measured_contents` can tell."""
    stated = stated_contents(image, given)
    if given or (stated and stated.name in NON_IMAGES):
        return stated
    return non_image_contents(image, is_scan=is_stated_scan(image)) or stated


def stays_unchanged(contents: Contents | None) -> bool:
    return contents is not None and contents.name in NON_IMAGES and contents.name != "map"


def reason_to_leave(contents: Contents | None, given: str | None) -> str | None:
    """Say why a run over many scans leaves one alone. `contents` is what was found, and `given` the run's option."""
    if contents is None or contents.name not in NON_IMAGES or given in ("image", contents.name):
        return None
    return f"{NON_IMAGES[contents.name]}: {contents.reason}"


def measured_contents(volumes: Volumes, noise: Noise) -> Contents:
    """Judge stabilised volumes by the median step from one to the next, which odd volumes and drift do not move."""
    series = _in_body(volumes, noise)
    if len(series) < _FEWEST_VOLUMES or series.shape[1] < _FEWEST_VOXELS:
        return Contents("contrasts", "no file says what it holds, and it is too small to tell")
    if noise.covariance is not None:
        low, high = np.sqrt(np.quantile(np.diag(noise.covariance), [0.25, 0.75]))
        if high > _UNEQUAL_FRAMES * low:
            return Contents("dynamic", "no file says what it holds, and its frames differ widely in noise")
    if _alternates(series.mean(axis=1)):
        return Contents("asl", "no file says what it holds, and its volumes are brighter and darker by turns")
    excess = np.median(_unlike_variances(series[:-1], series[1:])) - 1
    if excess > _LEAST_EXCESS + _MOST_PHYSIOLOGY**2 * np.median(np.square(series).mean(axis=1)):
        return Contents("contrasts", "no file says what it holds, and most volumes are unlike the one before")
    return Contents("fmri", "no file says what it holds, and most volumes are like the one before")


def _in_body(volumes: Volumes, noise: Noise) -> Array:
    """Return (volumes, voxels) in units of the noise, along the longest axis: time, where there are echoes too."""
    shape, longest = volumes.values.shape[1:], int(np.argmax(volumes.series_shape))
    places = tuple(np.random.default_rng(0).integers(shape, size=(_SAMPLED_VOXELS, len(shape))).T)
    line = tuple(slice(None) if axis == longest else 0 for axis in range(len(volumes.series_shape)))
    series, usable = (
        one[:, *places].reshape(*volumes.series_shape, -1)[line] for one in (volumes.values, volumes.usable)
    )
    # A blank volume would leave no voxel that is usable in all of them.
    is_live = usable.sum(axis=1) >= usable.sum(axis=1).max() / 2
    kept = usable[is_live].all(axis=0)
    live = series[is_live][:, kept].astype(float)
    if noise.relative_level is not None:
        live /= values_at(noise.relative_level, places)[kept]
    means = np.median(live, axis=0)
    return live[:, means > body_threshold(means)]


def _unlike_variances(before: Array, after: Array) -> Array:
    """Return the variance about the line through each pair of volumes, so that gain and offset do not count."""
    pairs = np.stack([before, after], axis=1)
    pairs -= pairs.mean(axis=2, keepdims=True)
    return np.linalg.eigvalsh(pairs @ pairs.mT / pairs.shape[2])[:, 0]


def _alternates(means: Array) -> bool:
    """Tell whether the brightness zigzags throughout, and by as little as labelled blood changes it."""
    turns = np.diff(means, 2) * (-1) ** np.arange(len(means) - 2)
    is_steady = abs(np.sign(turns).mean()) > _STEADY_TURNS
    return bool(is_steady and np.median(np.abs(turns)) / 2 < _MOST_PHYSIOLOGY * abs(np.median(means)))
