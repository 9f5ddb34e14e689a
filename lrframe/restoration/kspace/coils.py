"""The coils' noise and sensitivities. K-space is (coil, x, y, z), or (frame, coil, x, y, z)."""

import functools
import math

import numpy as np
from scipy import ndimage

from lrframe._core.arrays import Array, Floats, Mask, Shape
from lrframe._core.threads import Workers
from lrframe.errors import InputError
from lrframe.restoration.kspace.espirit import leading_maps, signal_kernels
from lrframe.restoration.kspace.scan import middle, to_space

Box = tuple[slice, ...]

_FEWEST_LINES, _MOST_LINES = 8, 24
_MOST_COILS, _LEAST_COIL_POWER = 12, 1e-4
_FEWEST_NOISE_LINES, _MOST_NOISE_LINES, _MOST_NOISE_SAMPLES = 8, 512, 20_000
_SAMPLES_PER_COIL, _AIR_RATIO = 10, 1.5
_LEAST_EIGENVALUE = 0.003
# Maps are smooth, so they are found on a coarse grid and interpolated.
_COARSE_SIDE = 40
_WIDEST_KERNEL = 6
_LEAST_SUPPORT = 0.8


def noise_in(frames: Array) -> tuple[Array, bool]:
    """Return the coils' noise covariance, and whether it was measured. If not, it is an upper bound.

    After a transform along the readout, a row that crosses only air is as strong in outer lines as in inner ones.
    """
    coils, sampled = frames.shape[1], frames.any(axis=1)
    lengths, runs = sampled.sum(axis=1), np.count_nonzero(np.diff(sampled, axis=1, prepend=False, append=False), axis=1)
    # Whole lines: one unbroken run of samples, and as long as any.
    frame, y, z = _centre_first(
        np.argwhere((runs == 2) & (lengths >= 0.9 * lengths.max())), frames.shape[3:], _MOST_NOISE_LINES
    )
    rows = to_space(frames[frame, :, :, y, z].astype(complex), (2,)).transpose(2, 0, 1)
    inner, outer = np.split(rows * math.sqrt(len(rows) / lengths.max()), [len(frame) // 2], axis=1)
    inner_power, power = (np.sum(np.abs(one) ** 2, axis=(1, 2)) / max(one[0].size, 1) for one in (inner, outer))
    is_air = (inner_power < _AIR_RATIO * power) & (len(frame) >= _FEWEST_NOISE_LINES)
    if is_air.sum() * outer.shape[1] >= _SAMPLES_PER_COIL * coils:
        # The receiver's filter weakens the outermost rows.
        scales = np.sqrt(np.quantile(power[is_air], 0.75) / power[is_air])
        return _covariance(outer[is_air] * scales[:, None, None]), True
    frame, x, y, z = _centre_first(np.argwhere(sampled), frames.shape[2:], _MOST_NOISE_SAMPLES)
    samples = frames[frame, :, x, y, z][len(frame) // 2 :].astype(complex)
    return np.eye(coils) * np.median(np.linalg.eigvalsh(_covariance(samples))).clip(0), False


def _centre_first(places: Array, shape: Shape, most: int) -> Array:
    """Thin out rows of (frame, *place), sort them by their distance from the centre, and return the columns."""
    places = places[:: len(places) // most + 1]
    return places[np.linalg.norm(places[:, 1:] / shape - 0.5, axis=1).argsort()].T


def _covariance(samples: Array) -> Array:
    samples = samples.reshape(-1, samples.shape[-1])
    return samples.T @ samples.conj() / len(samples)


def virtual_coils(centre: Array, covariance: Array) -> tuple[Array, Array]:
    """Return a matrix that whitens the coils and keeps their strongest combinations, and the matrix back.

    The mean power of the noise stays as it is.
    """
    values, vectors = np.linalg.eigh(covariance)
    values = values / values.mean() if values.mean() > 0 else np.ones_like(values)
    roots = np.sqrt(np.maximum(values, _LEAST_EIGENVALUE))
    whiten, colour = vectors.conj().T / roots[:, None], vectors * roots
    powers, axes = np.linalg.eigh(_covariance(centre.reshape(len(centre), -1).T @ whiten.T))
    kept = axes[:, powers > _LEAST_COIL_POWER * powers[-1]][:, ::-1][:, :_MOST_COILS]
    return (kept.conj().T @ whiten).astype(np.complex64), (colour @ kept).astype(np.complex64)


def mean_of(frames: Array) -> Array:
    """Average each sample over the frames that have it."""
    return frames.sum(axis=0) / frames.any(axis=1).sum(axis=0, dtype=np.float32).clip(1)


def calibration_in(candidates: list[Array]) -> tuple[Array, Box]:
    """Return the first k-space whose centre is sampled well enough for coil maps, and that centre."""
    for coils in candidates:
        box = _full_centre(np.asarray(coils.any(axis=0)))
        if (lines := _lines_in(box, coils)) >= _FEWEST_LINES:
            return coils, box
    raise InputError(
        f"k-space has too few calibration lines: the coil maps need {_FEWEST_LINES} neighbouring lines through "
        f"its centre, and it has {lines}"
    )


def _full_centre(sampled: Mask) -> Box:
    """Grow a box from the centre, a side at a time, while all of it is sampled."""
    box = [middle(length, 1) for length in sampled.shape]
    if not sampled[*box].all():
        return (slice(0, 0),) * 3
    for turn in range(6 * max(sampled.shape)):
        axis, is_upper = divmod(turn % 6, 2)
        grown = slice(max(box[axis].start - (not is_upper), 0), min(box[axis].stop + is_upper, sampled.shape[axis]))
        trial = [*box[:axis], grown, *box[axis + 1 :]]
        if grown != box[axis] and (axis == 2 or grown.stop - grown.start <= _MOST_LINES) and sampled[*trial].all():
            box = trial
    return tuple(box)


def _across(box: Box, coils: Array) -> int:
    """Return an axis that is sampled from end to end. Maps are found in each plane across it."""
    return 2 if box[2].stop - box[2].start == coils.shape[3] else 0


def _lines_in(box: Box, coils: Array) -> int:
    return min(part.stop - part.start for axis, part in enumerate(box) if axis != _across(box, coils))


def coil_maps(coils: Array, box: Box, sigma: float, workers: Workers) -> Array:
    """Return maps of unit norm by ESPIRiT (Uecker et al., 2014), which are zero where there is no signal.

    They take on the image's smooth phase, which leaves the image nearly real, and so lower in rank.
    """
    across, width = _across(box, coils), min(_lines_in(box, coils), _MOST_LINES)
    starts = [
        min(max(n // 2 - width // 2, one.start), one.stop - width) for n, one in zip(coils.shape[1:], box, strict=True)
    ]
    square = [slice(None) if axis == across else slice(start, start + width) for axis, start in enumerate(starts)]
    planes = np.moveaxis(to_space(coils[:, *square], (across + 1,)), across + 1, 0)
    maps = np.empty(coils.shape, np.complex64)
    targets = np.moveaxis(maps, across + 1, 0)
    workers.each(lambda at: np.copyto(targets[at], _espirit(planes[at], targets.shape[2:], sigma)), range(len(planes)))
    window = math.prod(np.ix_(*(np.hanning(part.stop - part.start + 2)[1:-1] for part in box)))
    tapered, blurred = np.zeros((2, *coils.shape[1:]), np.complex64)
    for coil, sensitivity in zip(coils, maps, strict=True):
        tapered[box] = coil[box] * window
        blurred += sensitivity.conj() * to_space(tapered, (0, 1, 2))
    maps *= np.exp(1j * np.angle(blurred))
    return maps


def _espirit(square: Array, shape: Shape, sigma: float) -> Array:
    kernels = signal_kernels(square, min(square.shape[1] // 4 + 1, _WIDEST_KERNEL), sigma)
    if not len(kernels):
        return np.zeros((len(square), *shape), np.complex64)
    maps, eigenvalues = leading_maps(kernels, _COARSE_SIDE)
    rows, columns = map(_enlarging, shape)
    maps = rows @ maps @ columns.T
    is_inside = rows @ eigenvalues @ columns.T > _LEAST_SUPPORT
    return maps * (is_inside / np.linalg.norm(maps, axis=0).clip(1e-6))


@functools.cache
def _enlarging(length: int) -> Floats:
    """Return the matrix that interpolates from the coarse grid, by periodic cubic splines."""
    places = (np.arange(length) - length // 2) * _COARSE_SIDE / length + _COARSE_SIDE // 2
    units = np.eye(_COARSE_SIDE, dtype=np.float32)
    return np.stack([ndimage.map_coordinates(unit, [places], mode="grid-wrap") for unit in units], axis=1)
