"""NumPy's .npy files. Pickled objects are never loaded."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from lrframe.image import Image, Source
from lrframe.io.storage import check_fits, float_type, to_physical, to_stored


def read(path: Path) -> Image:
    # Mapping checks the header against the file's length without allocating anything.
    mapped = np.lib.format.open_memmap(path, mode="r")
    check_fits(mapped.shape, mapped.dtype)
    return Image(to_physical(np.array(mapped)), source=Source(path, mapped.dtype))


choose_type = float_type


def write(image: Image, dtype: np.dtype, file: BinaryIO, suffix: str) -> None:
    np.save(file, np.ascontiguousarray(to_stored(image.data, dtype)), allow_pickle=False)
