"""Slices of an image as grey pictures, upright and in a window that suits it."""

from dataclasses import dataclass

import imagecodecs
import numpy as np

from lrframe.arrays import Array
from lrframe.grids import has_geometry
from lrframe.image import Image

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


def shown_volume(image: Image) -> tuple[int, ...]:
    """Return the index in the series of the volume that stands for it."""
    return tuple(length // 2 for length in image.series_shape)


def views_of(image: Image) -> list[View]:
    """Return three planes through a volume, or the one that a picture has. Anatomy is shown as radiologists see it."""
    volume = image.space_last(image.data)[shown_volume(image)]
    volume, sizes = np.abs(volume) if volume.dtype.kind == "c" else volume, list(image.voxel_size)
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
    # Averaging would hide the noise, so a large picture drops pixels instead.
    stride = -(-max(slices.shape[1:]) // _LONGEST_SIDE)
    return View(name, slices[:, ::stride, ::stride], slices.shape[2] * sizes[1] / (slices.shape[1] * sizes[0]))


def windows_of(image: Image) -> dict[str, tuple[float, float]]:
    """Return the values that are black and white, by the window's name."""
    volume = image.space_last(image.data)[shown_volume(image)]
    places = np.unravel_index(np.arange(0, volume.size, volume.size // _SAMPLE_SIZE | 1), volume.shape)
    values = np.abs(volume[places]) if volume.dtype.kind == "c" else volume[places].astype(float)
    values = values[np.isfinite(values)]
    if len(inside := values[values > values.min(initial=np.inf)]):
        values = inside
    low, high = np.quantile(values, [0.005, 0.997]).tolist() if len(values) else (0.0, 1.0)
    if image.modality == "CT" or (image.modality is None and -1200 < low < -800 and high > -100):
        return _CT_WINDOWS
    return {"full range": (low, high if high > low else low + 1)}


def grey(values: Array, window: tuple[float, float]) -> Array:
    scaled = (np.nan_to_num(values.astype(np.float32), nan=window[0]) - window[0]) * (255 / (window[1] - window[0]))
    return np.ascontiguousarray(np.clip(np.rint(scaled), 0, 255), np.uint8)


def removed(before: Array, after: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(before.astype(np.float32) - after, posinf=0, neginf=0)


def residual_window(residual: Array) -> tuple[float, float]:
    changes = residual[residual != 0]
    reach = 3 * float(np.sqrt(np.mean(np.square(changes, dtype=float)))) if changes.size else 1.0
    return -reach, reach


def png(pixels: Array) -> bytes:
    return bytes(imagecodecs.png_encode(pixels, level=2))


def side_by_side(source: Image, result: Image) -> bytes:
    """Return the middle slice of the input, the output and their difference, as one PNG."""
    (before, *_), (after, *_) = views_of(source), views_of(result)
    pair = [view.slices[len(view.slices) // 2] for view in (before, after)]
    window, residual = next(iter(windows_of(source).values())), removed(*pair)
    panels = [grey(pair[0], window), grey(pair[1], window), grey(residual, residual_window(residual))]
    rows, columns = residual.shape
    height = max(rows, 300)
    width = int(np.clip(height * before.aspect, 1, 4 * _LONGEST_SIDE))
    nearest = np.ix_(np.arange(height) * rows // height, np.arange(width) * columns // width)
    return png(np.hstack([panel[nearest] for panel in panels]))
