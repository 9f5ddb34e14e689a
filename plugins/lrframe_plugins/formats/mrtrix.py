"""MRtrix images. The axes come in the order and direction in which they are stored, as in `mrconvert`'s NIfTI files."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lrframe.io import (
    as_unit_vectors,
    check_fits,
    compressing,
    gradient_sidecars,
    gradient_table,
    opened,
    read_values,
    space_first,
    to_physical,
    to_stored,
    verify_checksum,
    write_values,
)
from lrframe.plugin import Array, Format, Image, InputError, Output, Shape, Source
from lrframe_plugins.formats import mrtrix_keys
from lrframe_plugins.formats.common import details_of, seconds_of, sidecars_of, values_file
from lrframe_plugins.formats.mrtrix_keys import Keys, as_line, as_numbers

_MAGIC = b"mrtrix image"
_LONGEST_HEADER = 2**26
_GRADIENTS = (".bval", ".bvec")
# MRtrix scales b-values by the gradients' lengths if a squared length is this far from 1.
_LENGTH_TOLERANCE = 0.01
_TYPES = {f"{sign}Int{bits}": f"{sign.lower()}int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}
_TYPES |= {"Float32": "float32", "Float64": "float64", "CFloat32": "complex64", "CFloat64": "complex128"}


@dataclass(frozen=True)
class _Layout:
    """How the header's axes lie in the file."""

    ranks: Shape
    """0 for the axis that runs fastest."""
    is_reversed: tuple[bool, ...]

    @classmethod
    def plain(cls, count: int) -> _Layout:
        return cls(tuple(range(count)), (False,) * count)

    @property
    def order(self) -> list[int]:
        """The header's axis for each of the image's: those of space as they are stored, and then the others."""
        return [*np.argsort(self.ranks[:3]).tolist(), *range(3, len(self.ranks))]

    @property
    def reversed_series(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(3, len(self.ranks)) if self.is_reversed[axis])

    def image_values(self, stored: Array) -> Array:
        return np.flip(stored.transpose(self.ranks).transpose(self.order), self.reversed_series)

    def stored_values(self, values: Array) -> Array:
        return np.flip(values, self.reversed_series).transpose(np.argsort(self.order)).transpose(np.argsort(self.ranks))

    def to_header_indices(self, spatial_shape: Shape) -> Array:
        """Return the 4 x 4 matrix from the image's voxel indices to the header's."""
        matrix = np.diag([0.0, 0.0, 0.0, 1.0])
        for axis, (own, length) in enumerate(zip(self.order[:3], (*spatial_shape, 1)[:3], strict=False)):
            is_reversed = self.is_reversed[own]
            matrix[own, axis], matrix[own, 3] = (-1, length - 1) if is_reversed else (1, 0)
        if len(self.ranks) == 2:
            matrix[2, 2] = 1
        return matrix


@dataclass(frozen=True)
class _Details:
    layout: _Layout
    keys: Keys
    """As the header had them, so that what has not changed goes back letter for letter."""
    scaling: tuple[float, float]
    affine: Array
    sidecars: dict[str, bytes]


class Mrtrix(Format):
    """MRtrix images, with their strides, gradient table and other header keys: .mif, .mif.gz and .mih."""

    suffixes = (".mif", ".mif.gz", ".mih")

    def files_to_write(self, path: Path) -> list[Path]:
        return [path, path.with_suffix(".dat")] if path.suffix.lower() == ".mih" else [path]

    def files_to_read(self, path: Path) -> list[Path]:
        if path.suffix.lower() != ".mih":
            return [path]
        with path.open("rb") as file:
            return list(dict.fromkeys([path, _place_of_values(path, _read_keys(file))[0]]))

    def read(self, path: Path) -> Image:
        with opened(path) as file:
            keys = _read_keys(file)
            layout, (values_path, offset) = _layout(keys), _place_of_values(path, keys)
            if values_path == path:
                stored = _read_stored(file, offset, layout, keys)
            elif path.suffix.lower() == ".mih":
                with values_path.open("rb") as other:
                    stored = _read_stored(other, offset, layout, keys)
            else:
                raise InputError("its header names another file for its values, which only a .mih may do")
        intercept, slope = as_numbers(keys.get("scaling", ["0,1"])[-1])
        values = layout.image_values(to_physical(stored, slope, intercept))
        to_header = layout.to_header_indices(values.shape[:3])
        affine = _header_affine(keys) @ to_header
        sidecars = mrtrix_keys.json_sidecar(keys, to_header[:3, :3]) | _gradients(keys, affine, values.shape)
        details = _Details(layout, keys, (slope, intercept), affine.copy(), dict(sidecars))
        step = [*as_numbers(keys["vox"][-1]), 0, 0][3] if values.ndim > 3 else 0
        source = Source(path, stored.dtype, True, details, sidecars, seconds=step if 0 < step < math.inf else 0.0)
        return Image(values, affine, source=source)

    def choose_type(self, image: Image, wanted: np.dtype | None) -> np.dtype | None:
        _gradient_lines(image)
        return wanted

    def sidecars_in_header(self, image: Image) -> Collection[str]:
        sidecars = sidecars_of(image)
        held = [".json"] if ".json" in sidecars else []
        return [*held, *_GRADIENTS] if set(_GRADIENTS) <= set(sidecars) else held

    def write(self, image: Image, output: Output) -> None:
        values, details = space_first(image), details_of(image, _Details)
        # MRtrix warns of an image with fewer than three axes.
        values = np.atleast_3d(values)
        layout = _layout_for(details, values.ndim)
        scaling = details.scaling if details and _keeps_scaling(image, output.dtype) else (1.0, 0.0)
        stored = layout.stored_values(to_stored(values, output.dtype, *scaling))
        to_header = layout.to_header_indices(values.shape[:3])
        keys = _geometry_keys(image, layout, stored.transpose(layout.ranks).shape, to_header)
        name = next(name for name, dtype in _TYPES.items() if dtype == output.dtype.name)
        keys["datatype"] = [name + "LE" * (output.dtype.itemsize > 1)]
        if scaling != (1, 0):
            keys["scaling"] = [as_line(scaling[::-1])]
        keys |= mrtrix_keys.keys_to_write(image, details.keys if details else {}, to_header[:3, :3])
        keys["dw_scheme"] = _gradient_lines(image)
        text = _MAGIC + "".join(f"\n{key}: {line}" for key, lines in keys.items() for line in lines).encode()
        with compressing(output.files[-1], output.suffix.endswith(".gz")) as stream:
            if len(output.files) > 1:
                output.files[0].write(text + f"\nfile: {output.paths[1].name}\nEND\n".encode())
            else:
                offset = (len(text) // 16 + 3) * 16
                stream.write((text + f"\nfile: . {offset}\nEND\n".encode()).ljust(offset, b"\0"))
            write_values(stream, stored, output.dtype.newbyteorder("<"))


def _read_keys(file: Any) -> Keys:
    if file.readline(64).strip() != _MAGIC:
        raise InputError("is not an MRtrix image")
    keys: Keys = {}
    while (line := file.readline(_LONGEST_HEADER)) and line.strip() != b"END":
        if file.tell() > _LONGEST_HEADER:
            raise InputError("has a header of over 64 MiB")
        key, _, value = map(str.strip, line.decode(errors="replace").partition("#")[0].partition(":"))
        if key and value:
            keys.setdefault(key.lower() if key.lower() in mrtrix_keys.STRUCTURE else key, []).append(value)
    if missing := [key for key in ("dim", "vox", "layout", "datatype", "file") if key not in keys]:
        raise InputError(f"is damaged or truncated: its header has no '{missing[0]}'")
    return keys


def _shape(keys: Keys) -> Shape:
    return tuple(map(int, keys["dim"][-1].split(",")))


def _layout(keys: Keys) -> _Layout:
    words, shape = [word.strip() for word in keys["layout"][-1].split(",")], _shape(keys)
    ranks = tuple(abs(int(word)) for word in words)
    if min(shape) < 1 or len(shape) < 2 or len(set(ranks)) != len(shape) or len(ranks) != len(shape):
        raise InputError(f"its dim, {keys['dim'][-1]:.60}, and its layout, {keys['layout'][-1]:.60}, make no image")
    return _Layout(tuple(np.argsort(np.argsort(ranks)).tolist()), tuple(word.startswith("-") for word in words))


def _layout_for(details: _Details | None, count: int) -> _Layout:
    """A map made from a series keeps the layout of its axes of space."""
    if details is None or len(details.layout.ranks) < count:
        return _Layout.plain(count)
    ranks = np.argsort(np.argsort(details.layout.ranks[:count]))
    return _Layout(tuple(ranks.tolist()), details.layout.is_reversed[:count])


def _place_of_values(path: Path, keys: Keys) -> tuple[Path, int]:
    if len(keys["file"]) > 1:
        raise InputError("its values are spread over several files; join them with mrconvert first")
    name, _, offset = keys["file"][0].rpartition(" ")
    name, offset = (name.strip(), offset) if name and offset.isdecimal() else (keys["file"][0], "0")
    if name == "." and not int(offset):
        raise InputError("is damaged: its header does not say where the values start")
    return path if name == "." else values_file(path, name), int(offset)


def _read_stored(file: Any, offset: int, layout: _Layout, keys: Keys) -> Array:
    shape, name = tuple(np.take(_shape(keys), np.argsort(layout.ranks)).tolist()), keys["datatype"][-1].lower()
    if name == "bit":
        check_fits(shape, np.dtype(np.uint8))
        packed = read_values(file, offset, (-(-math.prod(shape) // 8),), np.dtype(np.uint8))
        stored = np.unpackbits(packed, count=math.prod(shape)).reshape(shape, order="F")
    else:
        plain = name.removesuffix("le").removesuffix("be")
        if (dtype := {key.lower(): value for key, value in _TYPES.items()}.get(plain)) is None:
            raise InputError(f"has the unknown datatype {name:.20}")
        order: Any = {"le": "<", "be": ">", "": "="}[name.removeprefix(plain)]
        stored = read_values(file, offset, shape, np.dtype(dtype).newbyteorder(order))
    verify_checksum(file)
    return stored


def _header_affine(keys: Keys) -> Array:
    """The transform leaves out the voxel size. Without one, MRtrix puts the image's centre at the origin."""
    sizes = np.array([*as_numbers(keys["vox"][-1]), 1, 1][:3], float)
    is_known = np.isfinite(sizes) & (sizes > 0)
    sizes[~is_known] = sizes[is_known].mean() if is_known.any() else 1
    affine = np.eye(4)
    affine[:3, 3] = -sizes * np.subtract((*_shape(keys), 1)[:3], 1) / 2
    if np.isfinite(rows := np.array([as_numbers(line) for line in keys.get("transform", ["nan"])[:3]])).all():
        affine[:3] = rows.reshape(3, 4)
    return affine * (*sizes, 1)


def _geometry_keys(image: Image, layout: _Layout, shape: Shape, to_header: Array) -> Keys:
    affine = image.affine @ np.linalg.inv(to_header)
    sizes = np.linalg.norm(affine[:3, :3], axis=0)
    sizes = np.where(sizes > 0, sizes, 1)
    steps = [*sizes, seconds_of(image) or math.nan, *[math.nan] * len(shape)][: len(shape)]
    strides = (f"{'+-'[is_reversed]}{rank}" for rank, is_reversed in zip(layout.ranks, layout.is_reversed, strict=True))
    return {
        "dim": [as_line(shape)],
        "vox": [as_line(steps)],
        "layout": [",".join(strides)],
        "transform": [as_line(row) for row in affine[:3] / (*sizes, 1)],
    }


def _keeps_scaling(image: Image, dtype: np.dtype) -> bool:
    """As with NIfTI, integers go back in the source's steps. A map has other units."""
    details = details_of(image, _Details)
    return dtype.kind in "iu" and details is not None and image.data.ndim == len(details.layout.ranks)


def _gradients(keys: Keys, affine: Array, shape: Shape) -> dict[str, bytes]:
    """MRtrix's table is in scanner space."""
    if "dw_scheme" not in keys:
        return {}
    table, count = np.array([as_numbers(line)[:4] for line in keys["dw_scheme"]]), (*shape, 1, 1)[3]
    if table.shape != (count, 4):
        raise InputError(
            f"its gradient table has {len(table)} rows, but it has {count} volumes; mend it with mrconvert"
        )
    vectors, b_values = np.nan_to_num(table[:, :3]), table[:, 3]
    directions, scaled = as_unit_vectors(vectors, b_values)
    squares = np.square(vectors).sum(axis=1)
    is_scaled = np.abs(np.log(squares[squares > 0])).max(initial=0) > _LENGTH_TOLERANCE
    return gradient_sidecars(directions, scaled if is_scaled else b_values, affine)


def _gradient_lines(image: Image) -> list[str]:
    sidecars, details = sidecars_of(image), details_of(image, _Details)
    if not set(_GRADIENTS) <= set(sidecars):
        return []
    is_same = details and all(sidecars[suffix] == details.sidecars.get(suffix) for suffix in _GRADIENTS)
    if details and is_same and np.array_equal(image.affine, details.affine):
        return details.keys["dw_scheme"]
    return [as_line(row) for row in gradient_table(sidecars, image.affine, (*image.series_shape, 1)[0])]
