"""The image that is being compressed: its stored numbers, and how far other numbers are from them."""

import math

import numpy as np

from lrframe._core.arrays import Array, Mask
from lrframe._core.chunks import Window, layers_of, parts_of
from lrframe.compression import metadata
from lrframe.compression.values import Values
from lrframe.engine.fill import extend_smoothly
from lrframe.image import Image
from lrframe.io.storage import to_physical
from lrframe.tensor.algebra import squared_norm


class Original:
    """Its arrays are shaped (volumes, *spatial shape). Complex numbers count as two volumes, real parts first."""

    def __init__(self, image: Image) -> None:
        dtype, self.slope, self.intercept = metadata.stored_form(image)
        parts = image.space_last(image.data)
        parts = np.stack([parts.real, parts.imag]) if dtype.kind == "c" else parts
        numbers = np.empty(parts.shape, Values(dtype, 0, 0).real_type)
        for part in parts_of(parts.shape):
            numbers[part] = metadata.as_stored(parts[part], numbers.dtype, self.slope, self.intercept)
        self.exact = self.filled = numbers.reshape(-1, *image.spatial_shape)
        """The stored numbers, and the same with NaN and infinite ones replaced."""
        is_finite = np.isfinite(self.exact)
        self.has_specials = not is_finite.all()
        self.values = Values(dtype, *_extremes(self.exact, is_finite))
        if self.has_specials:
            self.exact = parts.reshape(self.filled.shape)
            self._fill(is_finite)
        self.unit = self.values.unit * abs(self.slope)
        """The model's unit as a physical value."""
        layers = layers_of(self.exact.shape, 1)
        self.norm = math.sqrt(math.fsum(squared_norm(self._finite_physical(one) / self.unit) for one in layers))

    def _fill(self, is_finite: Mask) -> None:
        for volume, is_known in zip(self.filled, is_finite, strict=True):
            if not is_known.all():
                smooth = np.divide(volume, np.float64(self.values.unit), out=np.empty(volume.shape, np.float32))
                extend_smoothly(smooth, is_known, 8)
                np.multiply(smooth, np.float64(self.values.unit), out=volume, where=~is_known)

    def specials(self) -> Mask:
        """Return where the values are NaN or infinite."""
        return ~np.isfinite(self.exact) if self.has_specials else np.zeros(self.exact.shape, bool)

    def _physical(self, stored: Array) -> Array:
        if (self.slope, self.intercept) != (1, 0):
            stored = to_physical(stored.astype(self.values.dtype), self.slope, self.intercept)
        return stored.astype(float, copy=False)

    def _finite_physical(self, layer: Window) -> Array:
        physical = self._physical(self.filled[layer])
        return np.where(np.isfinite(self.exact[layer]), physical, 0) if self.has_specials else physical

    def deviations(self, layer: Window, stored: Array) -> Array:
        """Return each voxel's error in physical units, as a reader of the decompressed file would find it."""
        deviations = np.abs(self._physical(stored) - self._physical(self.filled[layer]))
        if self.has_specials:
            np.copyto(deviations, 0, where=~np.isfinite(self.exact[layer]))
        return np.hypot(*np.split(deviations, 2)) if self.values.dtype.kind == "c" else deviations


def _extremes(numbers: Array, is_finite: Mask) -> tuple[float, float]:
    if not is_finite.any():
        return 0.0, 0.0
    first, where = numbers.flat[is_finite.argmax()], True if is_finite.all() else is_finite
    return float(numbers.min(where=where, initial=first)), float(numbers.max(where=where, initial=first))
