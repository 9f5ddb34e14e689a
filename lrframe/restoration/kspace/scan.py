"""K-space in memory, and the checks that it can be reconstructed."""

from dataclasses import dataclass, field

import numpy as np
from scipy import fft

from lrframe._core.arrays import Array, Shape
from lrframe.errors import InputError
from lrframe.image import Image

AXES = "stcxyz"
"""Separate slices, frames, coils, the readout, and two phase encodings."""
_DEFAULT_AXES = {2: "xy", 3: "xyc", 4: "xyzc", 5: "xyzct"}
_SHORTEST_SIDE = 16
_LEAST_PEAK = 2.0


@dataclass(frozen=True, eq=False)
class Scan:
    samples: Array
    """With all of `AXES`. Centred, and zero where not acquired."""
    affine: Array = field(default_factory=lambda: np.eye(4))
    """Of the image before it is cropped."""
    shown: Shape | None = None
    """How many voxels in the middle of x, y and z are wanted. The rest is oversampling."""
    covariance: Array | None = None
    """Of the coils' noise, up to a factor, if a scan measured it."""
    calibration: Array | None = None
    """(slice, coil, x, y, z), if the lines for the coil maps come from a scan of their own."""

    def __post_init__(self) -> None:
        slices, _, _, read, phase, partitions = self.samples.shape
        if min(read, phase) < _SHORTEST_SIDE:
            raise InputError(
                f"k-space has {read} x {phase} samples, and needs {_SHORTEST_SIDE} each way. Check the order of its "
                "axes, which is (read, phase, coil) unless --axes says otherwise; non-Cartesian data are not supported"
            )
        if slices > 1 and partitions > 1:
            raise InputError("k-space holds several 3-D slabs; save each in a file of its own")
        power, count = np.zeros((2, read, phase))
        for frames in self.samples:
            for coils in frames:
                sizes = np.abs(coils).sum(axis=0, dtype=float)
                power, count = power + np.sum(sizes**2, axis=-1), count + np.count_nonzero(sizes, axis=-1)
        if not np.isfinite(power).all():
            raise InputError("k-space should hold finite numbers, and zeros where it was not acquired")
        if not power.any():
            raise InputError("k-space holds only zeros")
        for other, name in ((1, "readout"), (0, "phase encoding")):
            profile = power.sum(axis=other) / np.maximum(count.sum(axis=other), 1)
            is_central = abs(profile.argmax() - len(profile) // 2) <= len(profile) / 4
            if not is_central or profile.max() < _LEAST_PEAK * profile[profile > 0].mean():
                raise InputError(
                    f"the signal does not peak in the middle of the {name}, so this is not centred Cartesian k-space. "
                    "Check --axes, and apply fftshift if the centre is in a corner; non-Cartesian data, such as "
                    "radial or spiral, are not supported"
                )

    def image(self, values: Array, record: str) -> Image:
        """Crop and place values of shape (slice, frame, x, y, z)."""
        box = [middle(*pair) for pair in zip(values.shape[2:], self.shown or values.shape[2:], strict=True)]
        values, affine = values[:, :, *box], self.affine.copy()
        affine[:, 3] = affine @ [*(part.start for part in box), 1]
        values = values.transpose(2, 3, 4, 0, 1).reshape(*values.shape[2:4], -1, values.shape[1])
        axes = "".join(letter for letter, length in zip("xyzt", values.shape, strict=True) if length > 1)
        return Image(np.ascontiguousarray(values.squeeze()), affine, axes, record=record, modality="MR")


def arranged(values: Array, axes: str | None) -> Array:
    """Give an array all of `AXES`."""
    axes = axes or _DEFAULT_AXES.get(values.ndim, "")
    if len(set(axes)) != len(axes) or len(axes) != values.ndim or not {"x", "y"} <= set(axes) <= set(AXES):
        raise InputError(
            f"--axes should have a letter for each axis of k-space, whose shape is {values.shape}: x for the readout, "
            "y and z for phase encodings, s for separate slices, c for coils and t for frames"
        )
    axes += "".join(letter for letter in AXES if letter not in axes)
    return np.expand_dims(values, tuple(range(values.ndim, len(AXES)))).transpose([axes.index(one) for one in AXES])


def middle(length: int, count: int) -> slice:
    """Return up to `count` places around the centre, which is at ``length // 2``."""
    start = length // 2 - min(count, length) // 2
    return slice(start, start + min(count, length))


def to_space(samples: Array, axes: Shape) -> Array:
    """Take the centred, orthonormal inverse Fourier transform."""
    return fft.fftshift(fft.ifftn(fft.ifftshift(samples, axes), axes=axes, norm="ortho", overwrite_x=True), axes)
