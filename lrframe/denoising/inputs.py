"""Check what a caller passes to `denoise`, and bring it to one form."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lrframe._core.arrays import Array, Mask, Shape
from lrframe.denoising.alignment import resampled
from lrframe.denoising.objects import kind_of
from lrframe.denoising.objects.companions import plain
from lrframe.errors import InputError, located
from lrframe.image import Image
from lrframe.image.grids import check_same_grid, has_geometry, in_axis_order, lies_elsewhere
from lrframe.io import load
from lrframe.io.phase_units import full_turn

type ImageLike = Any
"""An Image, an array, a path, or an object of nibabel, SimpleITK, ANTsPy, xarray or PyTorch."""

OF_EACH_SCAN = ("phase", "noise_scan", "noise_phase")
_MAY_NAME_FILES = (*OF_EACH_SCAN, "mask", "sigma", "guide", "labels", "pilot", "like", "reference", "pipeline")


def paths_among(options: dict[str, Any]) -> list[Path]:
    """Return the files that a run reads beside the scan."""
    paths = {key: Path(value) for key in _MAY_NAME_FILES if isinstance(value := options.get(key), str | os.PathLike)}
    # A pipeline's name may also be that of a folder.
    return [path for key, path in paths.items() if key != "pipeline" or path.is_file()]


def as_image(image: ImageLike, axes: str | None, voxel_size: Sequence[float] | None) -> Image:
    if isinstance(image, str | os.PathLike):
        image = load(image)
    elif kind := kind_of(image):
        image = kind.to_image(image, axes)
    elif np.ma.isMaskedArray(image):
        raise InputError("the image is a masked array; pass its data, and the voxels to denoise as mask=")
    if not isinstance(image, Image):
        image = Image(image, axes=axes or "")
    elif axes:
        image = dataclasses.replace(image, axes=axes)
    if voxel_size is None:
        return image
    sizes = np.asarray(voxel_size, float)
    if sizes.shape != (len(image.spatial_axes),) or not np.all((sizes > 0) & np.isfinite(sizes)):
        raise InputError(f"voxel_size = {voxel_size}: should be {len(image.spatial_axes)} positive numbers")
    affine = image.affine.copy()
    affine[:, : len(sizes)] *= sizes / image.voxel_size
    # Other voxel sizes put the image where no other scan has it.
    return dataclasses.replace(image, affine=affine, frame=image.frame if np.allclose(affine, image.affine) else "")


def as_mask(mask: ImageLike, image: Image, *, may_resample: bool = True) -> Mask:
    values = _on_grid(mask, image, "mask", may_resample=may_resample)
    return (values != 0) & ~np.isnan(values)


def as_sigma_map(sigma: ImageLike, image: Image) -> Array:
    if isinstance(sigma, np.ndarray) and sigma.ndim in (image.data.ndim, len(image.spatial_axes)):
        sigma = _broadcast(image.space_last(sigma) if sigma.ndim == image.data.ndim else sigma, image.spatial_shape)
    values = _on_grid(sigma, image, "sigma map")
    if values.dtype.kind == "c" or np.any(values[np.isfinite(values)] < 0):
        raise InputError("the sigma map holds negative or complex values")
    return values.astype(np.float32)


def _broadcast(values: Array, shape: Shape) -> Array:
    """Repeat values along their axes of length 1, if that gives `shape`."""
    with contextlib.suppress(ValueError):
        return np.broadcast_to(values.reshape(values.shape[-len(shape) :]), shape)
    return values


def as_volume_sigmas(sigma: Any, image: Image) -> Array | None:
    """Return a level for each volume, if `sigma` has the image's axes and varies along the series alone."""
    if not (isinstance(sigma, np.ndarray) and image.series_shape and sigma.ndim == image.data.ndim):
        return None
    if image.space_last(sigma).shape != image.series_shape + (1,) * len(image.spatial_axes):
        return None
    if not np.all((sigma > 0) & np.isfinite(sigma)):
        raise InputError("the sigma of each volume should be positive and finite")
    return np.tile(image.space_last(sigma).ravel().astype(float), 2 if image.data.dtype.kind == "c" else 1)


def with_phase(magnitude: Image, phase: ImageLike, units: str | None) -> Image:
    """Join a magnitude and a phase into a complex image."""
    given = as_image(phase, None, None) if not isinstance(phase, np.ndarray) else magnitude.with_data(phase)
    given = in_axis_order(given, magnitude)
    angles = given.data
    if angles.shape != magnitude.data.shape or "c" in (angles.dtype.kind, magnitude.data.dtype.kind):
        raise InputError(
            f"magnitude and phase must be real and of one shape, not {magnitude.data.shape}, {angles.shape}"
        )
    _on_grid(given.with_map(np.broadcast_to(0, given.spatial_shape)), magnitude, "phase")
    turn = full_turn(given, units)
    # A voxel with no phase is left as it is, like any other that holds no data.
    values = magnitude.data * np.exp(2j * np.pi / turn * angles.astype(np.float32))
    return dataclasses.replace(magnitude, data=values.astype(np.complex64))


def as_noise_scan(scan: ImageLike | None, phase: ImageLike | None, units: str | None, image: Image) -> ImageLike | None:
    """An array takes the image's axes if they fit it."""
    if isinstance(scan, np.ndarray) and scan.ndim == image.data.ndim:
        alike = as_image(scan, image.axes, None)
        scan = alike if alike.spatial_shape == image.spatial_shape else scan
    if phase is None:
        return scan
    if scan is None:
        raise InputError("the phase of a noise scan was given, but no noise scan")
    with located("the noise scan"):
        return with_phase(as_image(scan, None, None), phase, units)


def options_of_each(options: dict[str, Any], count: int, keys: Sequence[str] = OF_EACH_SCAN) -> list[dict[str, Any]]:
    """Give each of several scans its own of the options in `keys`. One value serves all, but no phase or reference."""
    each = [dict(options) for _ in range(count)]
    for key in (key for key in keys if options.get(key) is not None):
        values = options[key] if isinstance(options[key], list | tuple) else [options[key]]
        if len(values) != count and (key in ("phase", "reference") or len(values) != 1):
            raise InputError(f"give one --{key.replace('_', '-')} for each scan: there are {len(values)} for {count}")
        for index, own in enumerate(each):
            own[key] = values[index % len(values)]
    return each


def as_guide(guide: ImageLike, image: Image) -> Array:
    """Scale the guide to at most 1. It is NaN where it has no data."""
    values = _on_grid(guide, image, "guide", may_resample=True)
    if values.dtype.kind == "c" or np.isinf(values).any() or np.isnan(values).all():
        raise InputError("the guide holds complex or infinite values, or only NaN; replace them first")
    return (values / (np.nanmax(np.abs(values, dtype=float)) or 1)).astype(np.float32)


def as_labels(labels: ImageLike, image: Image) -> Array:
    """Renumber the labels from 0, so that float32 holds each exactly."""
    values = _on_grid(labels, image, "label image", may_resample=True)
    names = np.unique(values)
    if names.dtype.kind == "c" or np.any(names != np.round(names.astype(float))):
        raise InputError("the label image holds values that are not whole numbers; resample labels by nearest voxel")
    return np.searchsorted(names, values).astype(np.float32)


def _on_grid(given: Any, image: Image, role: str, *, may_resample: bool = False) -> Array:
    """Return a mask or map with the image's spatial shape."""
    given = load(given) if isinstance(given, str | os.PathLike) else plain(given, image)
    if isinstance(given, Image):
        given = in_axis_order(given, image)
    values = given.data if isinstance(given, Image) else np.asarray(given)
    shape = image.spatial_shape
    if values.ndim == image.data.ndim and image.space_last(values).shape == (1,) * len(image.series_shape) + shape:
        values = values.reshape(shape)
    fits = _without_trailing_ones(values.shape) == _without_trailing_ones(shape)
    if may_resample and _is_placed_volume(given) and (not fits or lies_elsewhere(given, image)):
        return resampled(given, image, role)
    if values.dtype.kind not in "biufc" or not fits:
        raise InputError(f"the {role} has shape {values.shape}, but it must be one volume on the image's grid, {shape}")
    if isinstance(given, Image):
        check_same_grid(given, image, role)
    return values.reshape(shape)


def _is_placed_volume(given: Any) -> bool:
    if not isinstance(given, Image):
        return False
    return has_geometry(given) and math.prod(given.series_shape) == 1 and given.data.dtype.kind != "c"


def _without_trailing_ones(shape: Shape) -> Shape:
    return _without_trailing_ones(shape[:-1]) if shape[-1:] == (1,) else shape
