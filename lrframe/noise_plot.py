"""A picture of the noise found in an image."""

from typing import BinaryIO

import numpy as np
from matplotlib.figure import Figure

from lrframe.arrays import Array
from lrframe.image import Image
from lrframe.noise import Noise


def draw_noise(image: Image, noise: Noise, file: BinaryIO) -> None:
    """Show the middle slice, the noise level there, and the spectrum along each axis."""
    volume = image.space_last(image.data).reshape(-1, *image.spatial_shape)[0]
    volume = np.nan_to_num(np.abs(volume) if volume.dtype.kind == "c" else volume, posinf=0, neginf=0)
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    figure.suptitle(str(noise))
    picture, level, spectra = figure.subplots(1, 3)
    low, high = np.percentile(volume, [0.5, 99.5])
    picture.imshow(_middle_slice(volume), cmap="gray", vmin=low, vmax=high)
    figure.colorbar(level.imshow(_middle_slice(noise.spread(volume)), vmin=0), label="standard deviation")
    for plot, title in ((picture, "Image"), (level, "Noise level")):
        plot.set_title(title)
        plot.set_axis_off()
    spectrum = np.ones((4,) * volume.ndim) if noise.spectrum is None else noise.spectrum
    for axis, side in enumerate(spectrum.shape):
        profile = np.moveaxis(spectrum, axis, 0).reshape(side, -1).mean(axis=1)
        spectra.plot(np.arange(side) / (2 * side), profile, "o-", label=f"axis {axis}")
    spectra.set(title="Noise spectrum", xlabel="cycles per voxel", ylabel="power, over white noise's", ylim=(0, None))
    spectra.legend()
    figure.savefig(file, format="png", dpi=100)


def _middle_slice(volume: Array) -> Array:
    """Cut across the shortest axis."""
    if volume.ndim == 2:
        return volume
    axis = int(np.argmin(volume.shape))
    return np.take(volume, volume.shape[axis] // 2, axis)
