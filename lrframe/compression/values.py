"""Between an image's stored numbers and the real volumes that the model describes."""

import math
import zlib
from dataclasses import dataclass

import numpy as np

from lrframe._core.arrays import Array, Shape
from lrframe._core.chunks import layers_of
from lrframe.compression import coder


@dataclass(frozen=True)
class Values:
    """What the file's header says of the stored numbers, which are shaped (volumes, *spatial shape)."""

    dtype: np.dtype
    low: float
    high: float
    """The finite extremes. Complex numbers count as two volumes, real parts first."""

    @property
    def is_whole(self) -> bool:
        return self.dtype.kind in "iu"

    @property
    def real_type(self) -> np.dtype:
        return self.dtype if self.is_whole else np.finfo(self.dtype).dtype

    @property
    def unit(self) -> float:
        """The model counts in these, so that no square overflows."""
        return 2.0 ** (math.frexp(max(abs(self.low), abs(self.high)))[1] - 1)

    def finished(self, volumes: Array) -> Array:
        """Return the nearest numbers that could be stored, in double precision."""
        values = np.multiply(volumes, self.unit)
        np.clip(values, self.low, self.high, out=values)
        return np.rint(values, out=values) if self.is_whole else values.astype(self.real_type).astype(float, copy=False)

    def corrected(self, values: Array, steps: Array, step: float) -> Array:
        return self.finished((values + steps * float(step)) / self.unit)


def encode_corrections(steps: Array) -> bytes:
    return coder.encode(steps, steps.ndim - 2)


def decode_corrections(content: bytes, shape: Shape) -> Array:
    return coder.decode(content, shape, len(shape) - 2)


def encode_exceptions(values: Array, is_exception: Array) -> bytes:
    """Keep some values exactly: NaN, infinities, and any that no correction could bring within the bound."""
    compressor = zlib.compressobj()
    pieces = [compressor.compress(np.packbits(is_exception).data)]
    for volume, is_kept in zip(values, is_exception, strict=True):
        pieces += [
            compressor.compress(volume[layer][is_kept[layer]].astype("<f8")) for layer in layers_of(volume.shape)
        ]
    return b"".join([*pieces, compressor.flush()])


def apply_exceptions(content: bytes, values: Array) -> None:
    length = -(-values.size // 8)
    raw = zlib.decompressobj().decompress(content, length + 8 * values.size)
    is_exception = np.unpackbits(np.frombuffer(raw, np.uint8, length), count=values.size).view(bool)
    values[is_exception.reshape(values.shape)] = np.frombuffer(raw, "<f8", offset=length)
