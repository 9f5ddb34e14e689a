"""Convert between stored numbers and physical values."""

import logging
from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from lrframe._core.arrays import Array, Shape
from lrframe._core.chunks import layers_of, parts_of, spans
from lrframe._core.limits import require_memory
from lrframe._core.threads import Workers
from lrframe.errors import InputError, suggest
from lrframe.image import Image

_log = logging.getLogger(__name__)
_SLAB_VALUES, _CACHE_LINE = 2**20, 64
LARGEST_EXACT = 2**53
"""Up to here, float64 holds every whole number."""
_TYPES = ["float32", "float64", "complex64", "complex128", "uint8", "int8", "uint16", "int16", "uint32", "int32"]
_TYPES += ["uint64", "int64"]


def check_fits(shape: Shape, dtype: np.dtype) -> None:
    """Refuse a header that claims more than memory holds, before anything is allocated."""
    size = np.prod(shape, dtype=float) * (dtype.itemsize + _physical_type(dtype).itemsize)
    require_memory(size, f"the header claims {' x '.join(map(str, shape))} values, which")


def to_physical(stored: Array, slope: float = 1.0, intercept: float = 0.0) -> Array:
    """Return floats wide enough for every stored value. Integers too large for any float stay integers."""
    if stored.dtype.kind not in "biufc":
        raise InputError(f"holds {stored.dtype} values, not plain numbers")
    physical = _physical_type(stored.dtype)
    if (slope, intercept) != (1, 0):
        values = np.empty_like(stored, physical)
        for layer in layers_of(stored.shape, stored.ndim - 1):
            values[layer] = stored[layer] * np.float64(slope) + intercept
        return values
    if stored.dtype.kind in "iu" and stored.itemsize > 4 and max(int(stored.max()), -int(stored.min())) > LARGEST_EXACT:
        physical = np.dtype(stored.dtype.name)
    return stored.astype(physical, copy=False)


def _physical_type(stored: np.dtype) -> np.dtype:
    return np.promote_types(stored, np.float32) if stored.kind in "biufc" else stored


def storage_type(image: Image, wanted: DTypeLike | None) -> np.dtype | None:
    """Check that a type that the user asked for can hold the image."""
    if wanted is None:
        return None
    try:
        dtype = np.dtype(wanted)
    except TypeError:
        dtype = None
    if dtype is None or dtype.name not in _TYPES:
        raise InputError(f"cannot store values as {wanted}; {suggest(wanted, _TYPES)}")
    if image.data.dtype.kind == "c" and dtype.kind != "c":
        raise InputError(f"complex values cannot be stored as {dtype}")
    if dtype.kind in "iu" and not np.isfinite(image.data).all():
        raise InputError(f"NaN and infinite values cannot be stored as {dtype}; use float32")
    return np.dtype(dtype.name)


def exact_type(image: Image, wanted: np.dtype | None) -> np.dtype:
    """Return the type asked for, or else single precision, unless the values are of a wider type."""
    if wanted is not None:
        return wanted
    values = image.data
    if (single := _physical_type(values.dtype)) in (np.float32, np.complex64):
        return single
    if values.dtype.kind in "iu":
        return np.dtype(values.dtype.name)
    if values.dtype.kind == "f" and image.source and image.source.dtype.kind in "iu":
        # Wide integers are loaded as float64, and go back as they came if they are still whole.
        whole = np.dtype(image.source.dtype.name)
        with np.errstate(invalid="ignore"):
            if all(np.array_equal(values[part].astype(whole), values[part]) for part in parts_of(values.shape)):
                return whole
    return np.dtype(np.complex128 if values.dtype.kind == "c" else np.float64)


def to_stored(values: Array, dtype: np.dtype, slope: float = 1.0, intercept: float = 0.0) -> Array:
    """Convert with rounding. What does not fit an integer type is clipped and counted, never wrapped.

    >>> to_stored(np.array([[1.4, 2.6]]), np.dtype("int16")).tolist()
    [[1, 3]]
    """
    if dtype.kind not in "iu":
        try:
            with np.errstate(over="raise"):
                return values.astype(dtype, copy=False)
        except FloatingPointError:
            raise InputError(f"some values are too large for {dtype}; use float64") from None
    limits, stored, count = np.iinfo(dtype), np.empty_like(values, dtype), 0
    precise = np.promote_types(_physical_type(values.dtype), _physical_type(dtype))
    for part in parts_of(values.shape):
        steps = values[part] if (slope, intercept) == (1, 0) else (values[part] - np.float64(intercept)) / slope
        if steps.dtype.kind not in "iu":
            steps = np.rint(steps, dtype=np.promote_types(precise, _physical_type(steps.dtype)))
        # A float holds a type's largest value plus one, but not always the value itself.
        is_low, is_high = steps < limits.min, steps >= limits.max + 1
        with np.errstate(invalid="ignore"):
            stored[part] = steps
        if outside := int(np.count_nonzero(is_low | is_high)):
            stored[part][is_low], stored[part][is_high], count = limits.min, limits.max, count + outside
    if count:
        _log.warning("%d values lie outside the range of %s and were clipped to it.", count, dtype)
    return stored


def space_first(image: Image) -> Array:
    """Return the values with their axes as most formats want them: three of space before any others.

    >>> space_first(Image(np.zeros((5, 8, 9)), axes="txy")).shape
    (8, 9, 1, 5)
    """
    count = len(image.spatial_axes)
    data = np.moveaxis(image.data, image.spatial_axes, range(count))
    return np.expand_dims(data, 2) if count == 2 and data.ndim > 2 else data


def in_file_order(values: Array, dtype: np.dtype) -> Iterator[memoryview]:
    """Yield an array's bytes in C order. Slabs that must be transposed are, on another thread, part by part."""

    def arranged(slab: Array) -> memoryview:
        copy = np.empty(slab.shape, dtype)
        for part in parts_of(slab.shape):
            copy[part] = slab[part]
        return copy.ravel().view(np.uint8).data

    # Values that share a cache line must go together, unless a plane is large enough to be worth a task alone.
    is_interleaved = abs(values.strides[0]) < _CACHE_LINE
    thickness = max(
        _SLAB_VALUES // values[0].size, min(_CACHE_LINE // values.itemsize, len(values) // 32) * is_interleaved
    )
    with Workers(2) as workers:
        yield from workers.map(arranged, (values[span] for span in spans(len(values), thickness)), ahead=2)
