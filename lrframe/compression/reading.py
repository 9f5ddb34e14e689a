"""From a compressed file to an image."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from lrframe._core.arrays import Array, Shape
from lrframe._core.limits import require_memory
from lrframe.compression import container, metadata
from lrframe.compression.blocks import WORKING_BYTES
from lrframe.compression.model import Model
from lrframe.compression.values import Values, apply_exceptions, decode_corrections
from lrframe.errors import InputError, located
from lrframe.image import Image
from lrframe.io.guard import protect
from lrframe.io.storage import storage_type, to_physical


def decompress(source: bytes | str | os.PathLike[str]) -> Image:
    """Read what `compress` wrote. ``image.source.dtype`` is the type in which the original was stored.

    Examples
    --------
    >>> lrframe.compress(phantoms.head((64, 64)), error=0.03).save("head.lrz")
    >>> lrframe.decompress("head.lrz").data.shape
    (64, 64)
    """
    path = Path("compressed" if isinstance(source, bytes) else source)
    with located(path):
        try:
            header, sections = container.unpack(source if isinstance(source, bytes) else _contents(path))
            return metadata.rebuild(_values(header, sections), header, sections, path)
        except InputError, MemoryError:
            raise
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}") from error
        except Exception as error:
            raise InputError(f"has the right checksum, but was not written correctly ({error!r})") from error


def _contents(path: Path) -> bytes:
    protect([path])
    with path.open("rb") as file:
        start = file.read(len(container.SIGNATURE))
        return start + file.read() if start == container.SIGNATURE else start


def _stored_numbers(values: Values, header: dict[str, Any], sections: dict[str, bytes], shape: Shape) -> Array:
    model, stored = Model.restored(header, sections, shape), np.empty(shape, values.real_type)
    steps = decode_corrections(sections["corrections"], shape) if "corrections" in sections else None
    for layer, modelled in model.layers():
        numbers = values.finished(modelled)
        stored[layer] = numbers if steps is None else values.corrected(numbers, steps[layer], header["correction"])
    return stored


def _values(header: dict[str, Any], sections: dict[str, bytes]) -> Array:
    require_memory(float(WORKING_BYTES * math.prod(header["shape"])), "decompressing")
    outline = Image(np.broadcast_to(np.float32(0), header["shape"]), axes=header["axes"])
    dtype = storage_type(outline, header["dtype"])
    assert dtype is not None
    values, is_complex = Values(dtype, *header["range"]), dtype.kind == "c"
    shape = ((1 + is_complex) * math.prod(outline.series_shape), *outline.spatial_shape)
    stored = _stored_numbers(values, header, sections, shape)
    if "exceptions" in sections:
        apply_exceptions(sections["exceptions"], stored)
    data = np.empty(header["shape"], dtype)
    for target, part in zip(
        (data.real, data.imag) if is_complex else (data,), np.split(stored, 1 + is_complex), strict=True
    ):
        outline.space_last(target)[...] = part.reshape(outline.series_shape + outline.spatial_shape)
    return to_physical(data, header["slope"], header["intercept"])
