"""Slices of an image as grey pictures, upright and in a window that suits it."""

from dataclasses import dataclass

import imagecodecs
import numpy as np

from lrframe._core.arrays import Array
from lrframe._core.chunks import even_sample
from lrframe.image import Image
from lrframe.image.grids import has_geometry

_LONGEST_SIDE = 1024
_SAMPLE_SIZE = 100_000
_CT_WINDOWS = {"soft tissue": (-160.0, 240.0), "lung": (-1350.0, 150.0), "bone": (-500.0, 1300.0)}
_PLANES = ("sagittal", "coronal", "axial")


@dataclass(frozen=True)
class View:
    """The slices of a volume along one axis."""

    name: str
    slices: Array
    """(slices, rows, columns), from the top left."""
    aspect: float
    """The picture's width over its height."""

    @property
    def thumbnail(self) -> Array:
        """The middle slice. Averaging would hide the noise, so a large one drops pixels instead."""
        stride = -(-max(self.slices.shape[1:]) // _LONGEST_SIDE)
        return self.slices[len(self.slices) // 2, ::stride, ::stride]


def shown_volume(image: Image) -> tuple[int, ...]:
    """Return the index in the series of the volume that stands for it."""
    return tuple(length // 2 for length in image.series_shape)


def shown_values(image: Image, index: tuple[int, ...] | None = None) -> Array:
    """Return that volume or another, as a magnitude if it is complex."""
    volume = image.space_last(image.data)[index or shown_volume(image)]
    return np.abs(volume) if volume.dtype.kind == "c" else volume


def views_of(image: Image) -> list[View]:
    """Return three planes through a volume, or the one that a picture has. Anatomy is shown as radiologists see it."""
    volume, sizes = shown_values(image), list(image.voxel_size)
    if volume.ndim == 2:
        return [_view("picture", volume[None], sizes)]
    directions = image.affine[:3, :3] / sizes
    order = np.abs(directions).argmax(axis=1).tolist()
    names = [f"across axis {axis}" for axis in range(3)]
    if has_geometry(image) and sorted(order) == [0, 1, 2]:
        # Each axis then runs against RAS: to the left, the back and the feet.
        volume = np.flip(volume.transpose(order), tuple(axis for axis in range(3) if directions[axis, order[axis]] > 0))
        sizes, names = [sizes[axis] for axis in order], list(_PLANES)
    views: list[View] = []
    for axis in (2, 1, 0):
        across, down = (other for other in range(3) if other != axis)
        if min(volume.shape[across], volume.shape[down]) > 1 or not (views or axis):
            views.append(_view(names[axis], volume.transpose(axis, down, across), [sizes[down], sizes[across]]))
    return views


def _view(name: str, slices: Array, sizes: list[float]) -> View:
    return View(name, slices, slices.shape[2] * sizes[1] / (slices.shape[1] * sizes[0]))


def sample_of(volume: Array) -> Array:
    """Return values from all over a volume, at the same places in any of its shape."""
    return volume[even_sample(volume.shape, _SAMPLE_SIZE)].astype(float)


def resized(picture: Array, height: int, width: int) -> Array:
    """Drop or repeat pixels, since averaging would hide the noise."""
    rows, columns = picture.shape
    return picture[np.ix_(np.arange(height) * rows // height, np.arange(width) * columns // width)]


def windows_of(image: Image) -> dict[str, tuple[float, float]]:
    """Return the values that are black and white, by the window's name."""
    values = sample_of(shown_values(image))
    values = values[np.isfinite(values)]
    if len(inside := values[values > values.min(initial=np.inf)]):
        values = inside
    low, high = np.quantile(values, [0.005, 0.997]).tolist() if len(values) else (0.0, 1.0)
    if image.modality == "CT" or (image.modality is None and -1200 < low < -800 and high > -100):
        return _CT_WINDOWS
    return {"full range": (low, high if high > low else low + 1)}


def grey(values: Array, window: tuple[float, float]) -> Array:
    low, high = window
    inside = np.nan_to_num(values.astype(np.float32), nan=low).clip(low, high)
    return np.ascontiguousarray(np.rint((inside - low) * (255 / (high - low))).clip(0, 255), np.uint8)


def removed(before: Array, after: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(before.astype(np.float32) - after, posinf=0, neginf=0)


def residual_window(residual: Array) -> tuple[float, float]:
    changes = residual[residual != 0]
    reach = 3 * float(np.sqrt(np.mean(np.square(changes, dtype=float)))) if changes.size else 1.0
    return -reach, reach


def png(pixels: Array) -> bytes:
    # The encoder's own guess at the size is too small for a thin, noisy picture.
    return bytes(imagecodecs.png_encode(pixels, level=2, out=3 * pixels.size + 1024))


def side_by_side(source: Image, result: Image) -> bytes:
    """Return the middle slice of the input, the output and their difference, as one PNG."""
    (before, *_), (after, *_) = views_of(source), views_of(result)
    pair = before.thumbnail, after.thumbnail
    window, residual = next(iter(windows_of(source).values())), removed(*pair)
    panels = [grey(pair[0], window), grey(pair[1], window), grey(residual, residual_window(residual))]
    height = max(len(residual), 300)
    width = int(np.clip(height * before.aspect, 1, 4 * _LONGEST_SIDE))
    return png(np.hstack([resized(panel, height, width) for panel in panels]))
