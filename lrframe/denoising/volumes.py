"""An image as a stack of real volumes, and which of their voxels hold data."""

import functools
import logging

import numpy as np

from lrframe._core.arrays import Array, Floats, Mask
from lrframe._core.chunks import Window, parts_of
from lrframe._core.threads import Workers
from lrframe.denoising.totals import keep_totals
from lrframe.engine import Grid, drop_background, keep_features
from lrframe.errors import InputError
from lrframe.image import Image
from lrframe.noise import Noise

_log = logging.getLogger(__name__)
# Float32 cannot resolve the noise on larger values, and their rounding would swamp their neighbours.
_MAX_SIGNAL_TO_NOISE = 2.0**20


class Volumes:
    """The one working copy of an image, as (volumes, *spatial_shape). In memory its axes are in the engine's order."""

    is_complex = False

    def __init__(self, image: Image, mask: Mask | None, workers: Workers) -> None:
        self._image, self._workers = image, workers
        self.grid, self.series_shape = Grid(image.spatial_shape, image.voxel_size), image.series_shape
        self.axes = image.axes
        self._load(self._stacked(image.data), mask)

    @staticmethod
    def of(image: Image, mask: Mask | None, workers: Workers) -> Volumes:
        # Imported here because they are slow to load, and most images are neither.
        if image.data.dtype.kind == "c":
            from lrframe.denoising.complex_volumes import ComplexVolumes

            return ComplexVolumes(image, mask, workers)
        if _is_grey_in_colour(image):
            from lrframe.denoising.grey_volumes import GreyVolumes

            return GreyVolumes(image, mask, workers)
        return Volumes(image, mask, workers)

    def _stacked(self, values: Array) -> Array:
        return self._image.space_last(values).reshape(-1, *self._image.spatial_shape)

    def _load(self, source: Array, mask: Mask | None, usable: Mask | None = None) -> None:
        """Copy real volumes in. Unless `usable` says where their data are, find that out."""
        self.source = source
        self.values: Floats = self.grid.empty(len(source), np.float32)
        self.usable: Mask = self.grid.empty(len(source), bool)
        self._parts = [self.grid.unarrange(part) for part in parts_of(self.grid.view(source).shape, batch_axes=1)]
        padding = self._image.padding if usable is None and self._image.padding is not None else None
        padding = None if padding is None else self._stacked(padding)[: len(source)]
        allowed = usable if mask is None or usable is not None else mask
        allowed = None if allowed is None else np.broadcast_to(allowed, source.shape)

        def load_part(part: Window) -> int:
            try:
                with np.errstate(over="raise"):
                    self.values[part] = source[part]
            except FloatingPointError:
                raise InputError("the image holds values too large for float32; rescale it first") from None
            inside = np.isfinite(self.values[part], out=self.usable[part])
            missing = inside.size - np.count_nonzero(inside)
            if allowed is not None:
                inside &= allowed[part]
            if padding is not None:
                inside &= ~padding[part]
            return int(missing)

        if (count := sum(self._workers.map(load_part, self._parts))) and usable is None:
            _log.warning("%d voxels are NaN or infinite, and stay so.", count)
        if usable is None:
            self._workers.each(self._drop_what_is_no_data, range(len(source)))

    def _drop_what_is_no_data(self, index: int) -> None:
        volume, usable = self.grid.view(self.values[index]), self.grid.view(self.usable[index])
        # The volumes of a series are already shared among the threads.
        drop_background(volume, usable, self._workers.map if len(self.values) == 1 else map)
        if self._image.modality == "US" and volume.ndim == 2 and usable.any():
            # Imported here because SciPy's filters are slow to load.
            from lrframe.image.overlays import drawn_on

            usable &= ~drawn_on(np.where(usable, volume, volume.min(where=usable, initial=0)))

    def _parts_for(self, noise: Noise) -> list[tuple[int | slice, ...]]:
        return [*self._parts] if noise.is_pointwise else [(index,) for index in range(len(self.values))]

    def stabilise(self, noise: Noise) -> None:
        """Put the values in units of their noise. Voxels at which that makes no sense stop being usable."""

        def stabilise_part(part: Window) -> None:
            with np.errstate(all="ignore"):
                self.values[part] = stable = noise.stabilise(self.values[part], self.usable[part], part[1:], part[0])
            if not -_MAX_SIGNAL_TO_NOISE < stable.min() <= stable.max() < _MAX_SIGNAL_TO_NOISE:
                self.usable[part] &= np.abs(stable) < _MAX_SIGNAL_TO_NOISE

        self._workers.each(stabilise_part, self._parts_for(noise))

    def restore(self, noise: Noise, *, with_features: bool = False, is_stabilised: bool = True) -> None:
        """Undo `stabilise`, and give every voxel that is not usable its first value again.

        `with_features` also puts back what is plain in the source, and has been lost.
        """

        def restore_part(part: Window) -> None:
            values, usable, source = self.values[part], self.usable[part], self.source[part]
            if is_stabilised and usable.any():
                with np.errstate(all="ignore"):
                    values[...] = noise.restore(values, source, usable, part[1:], part[0])
            if not usable.all():
                np.copyto(values, source, where=~usable, casting="unsafe")

        if with_features and is_stabilised and noise.is_pointwise:
            self._keep_features(noise, is_stabilised=True)
        self._workers.each(restore_part, self._parts_for(noise))
        if with_features and not (is_stabilised and noise.is_pointwise):
            # A logarithm flattens a bright reflector into the speckle around it, so look in the image's own values.
            self._keep_features(noise, is_stabilised=False)
        if is_stabilised and noise.distribution.keeps_total:
            keep_totals(self.values, self.source, self.usable, noise.offset, self._parts, self._workers)

    def _keep_features(self, noise: Noise, *, is_stabilised: bool) -> None:
        grid, level = self.grid, noise.relative_level
        scales, is_multiplicative = noise.volume_scales(len(self.values)), noise.distribution.is_multiplicative

        def read(index: int, window: Window) -> tuple[Floats, Array]:
            part = grid.unarrange((slice(index, index + 1), *window))
            noisy = self.source[part].astype(np.float32)
            if is_stabilised:
                noisy = noise.stabilise(noisy, self.usable[part], part[1:], part[0])
                sigma = np.ones((1,) * noisy.ndim, np.float32) if level is None else level[part[1:]]
            else:
                sigma = noise.spread(self.values[part], part[1:])
            return grid.view(noisy), np.float32(scales[index]) * grid.view(sigma)

        for index, (values, usable) in enumerate(zip(grid.view(self.values), grid.view(self.usable), strict=True)):
            reader = functools.partial(read, index)
            keep_features(values, usable, reader, grid, self._workers, is_multiplicative=is_multiplicative)

    def assemble(self) -> Array:
        """Return `values` in the image's form."""
        return self._unstacked(self.values)

    def to_image(self, values: Floats) -> Array:
        """Return other volumes in the image's form, with `axes`. They may not be copied."""
        return self._unstacked(values)

    def from_image(self, data: Array) -> Array:
        """Undo `to_image`."""
        return self._stacked(data)

    def _unstacked(self, values: Array) -> Array:
        values = values.reshape(self._image.series_shape + self._image.spatial_shape)
        return np.moveaxis(values, range(-len(self._image.spatial_axes), 0), self._image.spatial_axes)


def _is_grey_in_colour(image: Image) -> bool:
    if image.axes.count("c") != 1 or image.data.shape[image.axes.index("c")] != 3:
        return False
    red, green, blue = np.moveaxis(image.data, image.axes.index("c"), 0)
    return image.modality == "US" or (np.array_equal(red, green) and np.array_equal(red, blue))
