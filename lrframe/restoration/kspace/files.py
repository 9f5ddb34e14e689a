"""Read k-space from a file."""

import math
from pathlib import Path

import numpy as np

from lrframe._core.arrays import Array
from lrframe._core.limits import require_memory
from lrframe.errors import InputError, located
from lrframe.restoration.kspace.scan import Scan, arranged

_HDF5, _BART = (".h5", ".hdf5", ".mrd", ".ismrmrd"), (".cfl", ".hdr")
_BART_SLICES = 13


def is_raw(path: Path) -> bool:
    """Tell whether only k-space comes in such a file. A .hdr may also belong to an image."""
    return path.suffix.lower() in (*_HDF5, ".cfl", ".npz") or _bart_pair(path)[0].is_file()


def bart_files(path: Path) -> list[Path]:
    return [one for one in _bart_pair(path) if one.is_file()]


def read_raw(path: Path, axes: str | None) -> Scan:
    with located(path):
        if not path.is_file() and not _bart_pair(path)[0].is_file():
            raise InputError("no such file")
        try:
            return _read(path, axes)
        except InputError:
            raise
        except ModuleNotFoundError as error:
            raise InputError(f"needs {error.name}, which the 'kspace' extra has: pip install '.[kspace]'") from error
        except Exception as error:
            raise InputError(f"cannot be read as k-space ({error})") from error


def _read(path: Path, axes: str | None) -> Scan:
    if path.suffix.lower() == ".npz":
        with np.load(path) as file:
            return Scan(arranged(_complex(file[file.files[0] if len(file.files) == 1 else "kspace"]), axes))
    if axes:
        raise InputError("the format fixes the order of the axes; leave out --axes")
    if path.suffix.lower() not in _HDF5:
        return _read_bart(*_bart_pair(path))
    from lrframe.restoration.kspace.ismrmrd import read_hdf5

    return read_hdf5(path)


def _complex(values: Array) -> Array:
    if values.dtype.kind != "c":
        raise InputError(f"k-space should be complex, not {values.dtype}")
    return values


def _bart_pair(path: Path) -> tuple[Path, Path]:
    """BART names the two files by either one, or by their stem."""
    stem = path.with_suffix("") if path.suffix.lower() in _BART else path
    data, header = (Path(f"{stem}{ending.upper() if path.suffix.isupper() else ending}") for ending in _BART)
    return data, header


def _read_bart(data: Path, header: Path) -> Scan:
    lines = [line.strip() for line in header.read_text("utf-8-sig").splitlines()]
    shape = [int(word) for word in lines[lines.index("# Dimensions") + 1].split()]
    shape += [1] * (_BART_SLICES + 1 - len(shape))
    if (size := data.stat().st_size) != 8 * math.prod(shape):
        raise InputError(f"holds {size:,} bytes, but {header.name} describes {8 * math.prod(shape):,}")
    if shape[0] == 1 and min(shape[1:3]) > 1:
        raise InputError("has one sample along the readout, as BART's non-Cartesian data do, which are not supported")
    require_memory(size, "reading k-space")
    values = np.moveaxis(np.fromfile(data, "<c8").reshape(shape, order="F"), _BART_SLICES, 4)
    return Scan(arranged(values.reshape(*values.shape[:5], -1, order="F"), "xyzcst"))
