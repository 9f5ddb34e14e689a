"""An image as a stack of real volumes, and which of their voxels hold data."""

import logging

import numpy as np

from lrframe.arrays import Array, Mask
from lrframe.engine import usable_voxels
from lrframe.errors import InputError
from lrframe.image import Image

_log = logging.getLogger(__name__)


class Volumes:
    """A copy of an image's values as (volumes, *spatial_shape).

    A complex image loses its smooth phase, and gives its real parts followed by its imaginary ones.
    """

    def __init__(self, image: Image, mask: Mask | None) -> None:
        self._image = image
        self.is_complex = image.data.dtype.kind == "c"
        self.series_shape = (2,) * self.is_complex + image.series_shape
        try:
            with np.errstate(over="raise"):
                values = image.space_last(image.data).astype(np.complex64 if self.is_complex else np.float32, "C")
        except FloatingPointError:
            raise InputError("the image holds values too large for float32; rescale it first") from None
        values = values.reshape(-1, *image.spatial_shape)
        if count := values.size - np.count_nonzero(np.isfinite(values)):
            _log.warning("%d voxels are NaN or infinite, and stay so.", count)
        self.values: Array = values
        self.usable: Mask = np.stack([usable_voxels(volume, mask) for volume in values])
        if self.is_complex:
            # Imported here because it is slow to load and most images are real.
            from lrframe.noise.phase import smooth_phase

            self._original = values
            self._phasors = np.stack(list(map(smooth_phase, values, self.usable)))
            with np.errstate(invalid="ignore"):
                flattened = values * self._phasors.conj()
            self.values = np.concatenate([flattened.real, flattened.imag])
            self.usable = np.concatenate([self.usable] * 2)

    def assemble(self) -> Array:
        """Return `values` in the image's form."""
        values: Array = self.values
        if self.is_complex:
            with np.errstate(invalid="ignore"):
                real, imaginary = np.split(values, 2)
                changed = np.logical_and(*np.split(self.usable, 2))
                values = np.where(changed, (real + np.complex64(1j) * imaginary) * self._phasors, self._original)
        values = values.reshape(self._image.series_shape + self._image.spatial_shape)
        return np.moveaxis(values, range(-len(self._image.spatial_axes), 0), self._image.spatial_axes)
