"""xarray's arrays, whose dimensions say by their names what they are."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from lrframe._core.arrays import Array
from lrframe.errors import InputError
from lrframe.image import SPATIAL_AXES, Image

_NAMES = {
    "x": "x col cols column columns width",
    "y": "y row rows height",
    "z": "z slice slices plane planes pln depth",
    "t": "t time times frame frames volume volumes echo echoes",
    "c": "c ch channel channels colour color rgb",
}
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names.split()}
_MILLIMETRES = {"m": 1e3, "cm": 10.0, "mm": 1.0, "um": 1e-3, "\N{MICRO SIGN}m": 1e-3, "micrometer": 1e-3, "nm": 1e-6}
# These would round the result to the steps of the input's file when it is saved.
_PACKING = ("dtype", "scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")


def to_image(array: Any, axes: str | None) -> Image:
    image = Image(array.to_numpy(), axes=axes or _axes_of(array))
    sizes = [_spacing(array, array.dims[axis]) for axis in image.spatial_axes]
    # One spacing says nothing about the voxel's shape while another is unknown.
    lacks_one = any(not size and length > 1 for size, length in zip(sizes, image.spatial_shape, strict=True))
    sizes = [1.0 if lacks_one else size or max(sizes) or 1.0 for size in sizes]
    return Image(image.data, np.diag([*sizes, 1, 1][:4]), image.axes, frame="")


def like(array: Any, data: Array) -> Any:
    result = array.copy(data=data.copy())
    result.encoding = {key: value for key, value in array.encoding.items() if key not in _PACKING}
    return result


def arranged(array: Any, scan: Any, image: Image) -> Array:
    """Return the values with the image's axes, or its spatial ones alone. An axis that they lack has length 1."""
    if not array.ndim:
        return array.to_numpy()
    if set(array.dims) <= set(getattr(scan, "dims", ())):
        places = [scan.dims.index(name) for name in array.dims]
        for name in array.dims:
            if name in array.coords and name in scan.coords and not _agree(array[name].values, scan[name].values):
                raise InputError(
                    f"its coordinates along {name!r} are not the image's; bring it onto them with reindex_like"
                )
    else:
        letters = [_LETTERS.get(str(name).lower(), "?") for name in array.dims]
        if len(set(letters)) < len(letters) or any(image.axes.count(letter) != 1 for letter in letters):
            raise InputError(
                f"its dimensions {array.dims} do not name the image's, which has axes={image.axes!r}; "
                "rename them, or pass its values in the image's order"
            )
        places = [image.axes.index(letter) for letter in letters]
    wanted = image.spatial_axes if set(places) <= set(image.spatial_axes) else range(image.data.ndim)
    lacking = tuple(index for index, axis in enumerate(wanted) if axis not in places)
    return np.expand_dims(array.to_numpy().transpose(np.argsort(places)), lacking)


def _axes_of(array: Any) -> str:
    letters = "".join(_LETTERS.get(str(name).lower(), "?") for name in array.dims)
    space = sorted(letter for letter in letters if letter in SPATIAL_AXES)
    if "?" in letters or len(space) < 2 or len(set(space)) < len(space):
        raise InputError(
            f"the dimensions {array.dims} do not say which are space; pass axes= with a letter for each: "
            "x, y and z for space, t for a series and c for colour"
        )
    # A coronal or sagittal slice is a picture like any other.
    return letters if len(space) == 3 else letters.translate(str.maketrans("".join(space), "xy"))


def _spacing(array: Any, name: Hashable) -> float:
    """Return the median step of a coordinate, or 0 if there is none."""
    if name not in array.coords or (along := array[name]).dtype.kind not in "iuf" or along.size < 2:
        return 0.0
    step = np.median(np.abs(np.diff(along.values.astype(float))))
    return float(np.nan_to_num(step)) * _MILLIMETRES.get(str(along.attrs.get("units")), 1.0)


def _agree(first: Array, second: Array) -> bool:
    if first.shape == second.shape and first.dtype.kind == second.dtype.kind == "f":
        return np.allclose(first, second, rtol=0, atol=1e-3 * np.ptp(second) / len(second))
    return np.array_equal(first, second)
