"""Tell data from what is not: NaN, infinities, zero-filled background and padding."""

import numpy as np

from lrframe.arrays import Array, Mask

_LEAST_REGION = 64
_SOLID_VOXELS = 1000
# Past a clean edge the next voxel is hardly ever zero again. Among chance zeros that join up, a third or more are.
_SPECKLED = 0.2


def usable_voxels(volume: Array, mask: Mask | None) -> Mask:
    """Return the voxels to denoise: finite, inside the mask, and not background."""
    usable = np.isfinite(volume)
    if mask is not None:
        usable &= mask
    fillers: list[complex] = [0]
    # CT pads the corners of its field of view with a value under air's.
    if volume.dtype.kind != "c" and (least := volume.min(where=usable, initial=0)) < 0:
        fillers.append(least)
    for filler in fillers:
        filled = (volume == filler) & usable
        if np.count_nonzero(filled) >= min(_LEAST_REGION, filled.size):
            usable &= ~_background(filled)
    return usable


def _background(zeros: Mask) -> Mask:
    """Find the large connected regions of zeros, unless chance joined them, as in low counts or clipped noise."""
    # Imported here because it is slow to load and many images have no zeros.
    from scipy import ndimage

    labels, _ = ndimage.label(zeros)
    is_large = np.bincount(labels[zeros]) >= min(_LEAST_REGION, zeros.size)
    regions = is_large[labels]
    if not _is_speckled(regions, zeros):
        return regions
    long_axes = [axis for axis, length in enumerate(zeros.shape) if length > 1]
    side = round(_SOLID_VOXELS ** (1 / len(long_axes))) | 1
    solid = ndimage.maximum_filter(ndimage.minimum_filter(zeros, side), side)
    for axis in long_axes:
        solid |= zeros.all(axis=tuple(other for other in range(zeros.ndim) if other != axis), keepdims=True)
    return solid


def _is_speckled(regions: Mask, zeros: Mask) -> bool:
    edges = specks = 0
    for axis in range(zeros.ndim):
        inside, is_zero = np.moveaxis(regions, axis, 0), np.moveaxis(zeros, axis, 0)
        at_edge = inside[:-2] & ~is_zero[1:-1]
        edges += int(np.count_nonzero(at_edge))
        specks += int(np.count_nonzero(at_edge & is_zero[2:]))
    return specks > _SPECKLED * edges
