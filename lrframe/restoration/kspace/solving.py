"""Solve for each slice or slab, with the coil maps and the Fourier transform as the operator."""

import logging
import math

import numpy as np
from scipy import fft

from lrframe._core.arrays import Array, Floats, Mask
from lrframe._core.limits import require_memory
from lrframe._core.threads import Workers
from lrframe.engine import Progress
from lrframe.errors import InputError, located
from lrframe.image import Image
from lrframe.restoration.inverse import WORKING_COPIES, Inverse, Schedule
from lrframe.restoration.kspace.coils import calibration_in, coil_maps, mean_of, noise_in, virtual_coils
from lrframe.restoration.kspace.scan import Scan, to_space
from lrframe.restoration.operators import Layout, PipelineLike, Restored, is_poor_fit, unit_of

_log = logging.getLogger(__name__)
# Coils leave less open than most operators do, so few and gentle rounds suffice.
_SCHEDULE = Schedule(rounds=10, steps=3, first_level=0.5, deepest_fall=0.05, trust=0.5, last_trust=1.0)
# Of one frame's k-space, and of all frames'.
_FRAME_COPIES, _SAMPLE_COPIES = 4, 3
# In noise levels. With many coils, a sound result leaves a little less than the noise unexplained.
_POOR_FIT = 1.15
_RECORD = "# Reconstructed by lrframe from k-space. Detail that was not sampled is inferred, not measured.\n"


def solve(scan: Scan, sigma: float | None, pipeline: PipelineLike, workers: int | None, progress: Progress) -> Restored:
    slices, frames, coils, *shape = scan.samples.shape
    values, fits = np.zeros((slices, frames, *shape), np.complex64), []
    copies = coils * (_FRAME_COPIES + _SAMPLE_COPIES * frames) + WORKING_COPIES * frames + 2 * slices * frames
    require_memory(8.0 * copies * math.prod(shape), "reconstructing")
    with Workers(workers) as pool:
        for number in range(slices):
            with located(f"slice {number + 1}" if slices > 1 else "cannot reconstruct"):
                part = _Slab(scan, number, sigma, pool)
            values[number] = part.solve(pipeline, lambda share: progress((number + share) / slices))  # noqa: B023
            fits.append((part.problem.sigma * part.unit, part.misfit * part.unit, part.is_poor))
    if not values.any():
        raise InputError("no signal stands out from the noise in the centre of k-space")
    if any(is_poor for *_, is_poor in fits):
        _log.warning(
            "The result fits k-space worse than its noise allows. Check for motion, and for anatomy that is "
            "wider than the field of view."
        )
    sigma, misfit, _ = np.sqrt(np.mean(np.square(fits), axis=0)).tolist()
    return Restored(scan.image(values, _RECORD), sigma, misfit)


class _Slab:
    """One slice or slab with all its frames, as whitened virtual coils see it."""

    def __init__(self, scan: Scan, number: int, sigma: float | None, workers: Workers) -> None:
        frames, self._workers = scan.samples[number], workers
        mean = mean_of(frames)
        strongest = max(frames, key=lambda coils: np.abs(coils).max())
        calibration, box = calibration_in([strongest, mean] if scan.calibration is None else [scan.calibration[number]])
        covariance, is_known = noise_in(frames)
        # A noise scan has a bandwidth and a gain of its own, so it does not give the level.
        there, back = virtual_coils(calibration[:, *box], covariance if scan.covariance is None else scan.covariance)
        self.unit = unit_of(strongest)
        level = (math.sqrt(np.trace(covariance).real / len(covariance) / 2) if sigma is None else sigma) / self.unit

        def virtual(coils: Array) -> Array:
            return np.tensordot(there, (coils / self.unit).astype(np.complex64, copy=False), 1)

        self._maps = coil_maps(virtual(calibration), box, level, workers)
        # The image is scaled for maps that have unit norm over the real coils.
        self._scale = np.sqrt(sum(np.abs(np.tensordot(row, self._maps, 1)) ** 2 for row in back))
        # Frames that lack the centre of k-space borrow it from the others to begin with.
        start = np.sum(self._maps.conj() * to_space(virtual(mean), (1, 2, 3)), axis=0)
        sampled = frames.any(axis=1)
        # Along a fully sampled axis the data are transformed once, and the operator need not be.
        self._axes = tuple(axis for axis in (1, 2, 3) if (sampled != sampled.take([0], axis)).any()) or (3,)
        self._places = [np.flatnonzero(one) for one in fft.ifftshift(sampled, self._axes)]
        measured = [
            self._sample(to_space(virtual(coils), (1, 2, 3)), places)
            for coils, places in zip(frames, self._places, strict=True)
        ]
        self._shape = (len(frames), *frames.shape[2:])
        axes = "txy" if self._shape[3] == 1 else "txyz"
        self._layout = Layout(Image(np.empty(self._shape[: len(axes)], np.complex64), scan.affine, axes))
        support: Mask = self._layout.grid.view(self._scale.reshape(self._layout.grid.shape) > 0)
        self.problem = Inverse(
            self._forward,
            self._adjoint,
            np.concatenate(measured).view(np.float32),
            self._layout.shape,
            level,
            is_sigma_known=is_known or sigma is not None,
            schedule=_SCHEDULE,
            start=self._layout.as_volumes(np.broadcast_to(start, self._shape).reshape(self._shape[: len(axes)])),
            gain=1.0,
            support=np.ascontiguousarray(support),
        )

    def solve(self, pipeline: PipelineLike, progress: Progress) -> Array:
        volumes = self.problem.solve(self._layout.prior(pipeline, self._workers), progress)
        self.misfit, peak = self.problem.misfit(volumes), unit_of(volumes)
        self.is_poor = is_poor_fit(self.misfit / peak, self.problem.sigma / peak, _POOR_FIT)
        return self._layout.as_data(volumes).reshape(self._shape) * (self._scale * self.unit)

    def _sample(self, coils: Array, places: Array) -> Array:
        spectra = fft.fftn(coils, axes=self._axes, norm="ortho", overwrite_x=True, workers=self._workers.count)
        return spectra.reshape(len(coils), -1).take(places, axis=1).ravel()

    def _forward(self, volumes: Floats) -> Floats:
        frames = self._layout.as_data(volumes).reshape(self._shape)
        parts = [self._sample(self._maps * frame, places) for frame, places in zip(frames, self._places, strict=True)]
        return np.concatenate(parts).view(np.float32)

    def _adjoint(self, values: Floats) -> Floats:
        coils, frames = len(self._maps), np.empty(self._shape, np.complex64)
        parts = np.split(values.view(np.complex64), np.cumsum([coils * len(places) for places in self._places])[:-1])
        for frame, places, part in zip(frames, self._places, parts, strict=True):
            spectra = np.zeros_like(self._maps)
            for spectrum, own in zip(spectra.reshape(coils, -1), part.reshape(coils, -1), strict=True):
                spectrum[places] = own.conj()
            # The conjugate of an inverse transform is a forward one, so the maps need no conjugate copy.
            seen = fft.fftn(spectra, axes=self._axes, norm="ortho", overwrite_x=True, workers=self._workers.count)
            seen *= self._maps
            frame[...] = seen.sum(axis=0).conj()
        return self._layout.as_volumes(frames.reshape(len(frames), *self._layout.grid.shape))
