"""Clean stacks of four slices, finer than the scanner's grid: cut from real volumes, or drawn."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

import lrframe
from lrframe.plugin import Array
from lrframe_plugins.noise.features import DEPTH

FINE = 192
_Z, _Y, _X = (axis.astype(np.float32) for axis in np.ogrid[:DEPTH, :FINE, :FINE])


class Volume(NamedTuple):
    values: Array
    """From 0 to about 1."""
    is_isotropic: bool
    is_head: bool


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def real_volumes(folder: Path) -> list[Volume]:
    volumes = []
    for path in sorted(folder.glob("*.nii.gz")):
        image = lrframe.load(path)
        values = image.data.astype(np.float32)
        # Noise left in the anatomy would teach the network to overlook noise.
        diagonal = np.diff(np.diff(values, 2, axis=0), 2, axis=1)[values[1:-1, 1:-1] > values.mean()] / 6
        values = lrframe.denoise(image, sigma=float(np.median(np.abs(diagonal))) / 0.6745, noise="gaussian").data
        low, high = np.quantile(values, [0.01, 0.995])
        copies = 4 if "brain" in path.name else 2 if values.size > 1e6 else 1
        values = ((values - low) / (high - low)).clip(0).astype(np.float32)
        is_head = "brain" in path.name or "macaque" in path.name
        volumes += [Volume(values, bool(np.ptp(image.voxel_size) < 0.2), is_head)] * copies
    return volumes


class Sculptor:
    """Makes one stack."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        # In fine pixels. Zero is a phantom that does not change from slice to slice.
        self._slice_gap = 0.0 if rng.random() < 0.1 else log_uniform(rng, 0.7, 9)

    def stack(self, volumes: list[Volume]) -> Array:
        """Return (DEPTH, FINE, FINE), from 0 to about 1."""
        rng, kind = self._rng, self._rng.random()
        if kind < 0.16:
            # A whole head in a few dozen voxels, as in EPI, has anatomy as fine as its noise.
            heads = [volume for volume in volumes if volume.is_head]
            image = self._cut(heads[rng.integers(len(heads))], rng.uniform(1.2, 3.2))
        elif kind < 0.48:
            image = self._cut(volumes[rng.integers(len(volumes))], log_uniform(rng, 0.25, 2.4))
        else:
            image = self._folds() if kind < 0.65 else np.full((DEPTH, FINE, FINE), rng.uniform(0.1, 1), np.float32)
            self._add_organs(image, int(rng.integers(0, 5) if kind < 0.78 else rng.integers(5, 50)))
        if rng.random() < 0.3:
            image += self._vessels()
        if rng.random() < 0.45:
            texture = self._field(rng.uniform(0.9, 2.0), log_uniform(rng, 0.01, 0.15))
            image *= np.exp(log_uniform(rng, 0.003, 0.15) * texture * (self._patches() if rng.random() < 0.6 else 1))
        if rng.random() < 0.35:
            image *= self._specks()
        if rng.random() < 0.12:
            image += self._bars()
        return self._in_air(image.clip(0)) if rng.random() < (0.25 if kind < 0.48 else 0.65) else image.clip(0)

    def _cut(self, source: Volume, step: float) -> Array:
        """`step` is a fine pixel's width, in the source's voxels."""
        rng, is_isotropic = self._rng, source.is_isotropic
        volume = source.values.transpose(rng.permutation(3) if is_isotropic else (2, 0, 1))
        turn = rng.uniform(0, 2 * np.pi)
        gap = min(self._slice_gap * step, 5) if is_isotropic else rng.choice([0.3, 0.6, 1, 1])
        centre = rng.uniform(0.25, 0.7, 3) * volume.shape
        matrix = step * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        slices = []
        for place in centre[0] + gap * np.arange(-1, DEPTH - 1):
            weights = np.clip((1 + max(gap, 1)) / 2 - np.abs(np.arange(len(volume)) - place), 0, 1)
            plane = np.average(volume[weights > 0], axis=0, weights=weights[weights > 0]).astype(np.float32)
            plane = ndimage.gaussian_filter(plane, 0.4 * step) if step > 1 else plane
            offset = centre[1:] - matrix @ [FINE / 2, FINE / 2]
            order = 3 if step < 0.7 else 1
            slices.append(ndimage.affine_transform(plane, matrix, offset, (FINE, FINE), order=order, mode="mirror"))
        image = np.stack(slices)
        if rng.random() < 0.4:
            image = np.interp(image, np.linspace(0, 1.2, 6), [0, *rng.random(5)]).astype(np.float32)
        return image

    def _field(self, slope: float, knee: float, cut: float = np.inf) -> Array:
        """Return a random field of unit variance, whose fine detail changes soonest from slice to slice."""
        rng = self._rng
        radius = np.hypot(fft.fftfreq(FINE)[:, None], fft.rfftfreq(FINE)).astype(np.float32)
        real, imaginary, tilt = rng.standard_normal((3, *radius.shape), np.float32)
        amplitude = (radius + knee) ** -slope * np.exp(-((radius / cut) ** 2))
        turn = 2 * np.pi * 0.7 * self._slice_gap * radius * tilt
        steps = np.stack([(real + 1j * imaginary) * amplitude, *[np.cos(turn) + 1j * np.sin(turn)] * (DEPTH - 1)])
        field = fft.irfft2(np.cumprod(steps, axis=0))
        return (field - field.mean()) / field.std()

    def _patches(self) -> Array:
        return np.clip(3 * (self._field(2, 0.02, 0.04) - self._rng.normal(0, 0.7)), 0, 1)

    def _folds(self) -> Array:
        """Draw bands of a few tissues that wind like a cortex."""
        rng, frequency = self._rng, log_uniform(self._rng, 0.012, 0.18)
        field = self._field(rng.uniform(-1, 1), frequency / 3, frequency)
        field += rng.uniform(0, 1.2) * self._field(1, 0.01, 0.015)
        borders, softness = np.sort(rng.normal(0, 0.9, rng.integers(2, 5))), frequency * log_uniform(rng, 2, 10)
        values = rng.random(len(borders) + 1)
        image = np.full_like(field, values[0])
        for border, rise in zip(borders, np.diff(values), strict=True):
            image += np.float32(rise) * np.clip((field - np.float32(border)) / softness + 0.5, 0, 1)
        return image

    def _add_organs(self, image: Array, count: int) -> None:
        rng, waviness = self._rng, 6 * self._rng.random() ** 2
        y, x = (axis + waviness * self._field(2.2, 0.01) for axis in (_Y, _X))
        for radius in sorted((log_uniform(rng, 1, 90) for _ in range(count)), reverse=True):
            centre, turn, stretch = rng.uniform(0, FINE, 2), rng.uniform(0, np.pi), np.exp(2.5 * rng.random() ** 3)
            box = np.s_[:, *(slice(max(int(at - radius - 15), 0), int(at + radius + 15)) for at in centre)]
            dy, dx = y[box] - float(centre[0]), x[box] - float(centre[1])
            cos, sin = float(np.cos(turn)), float(np.sin(turn))
            dz = (_Z - 1.5) * self._slice_gap * (rng.random() < 0.75) + rng.uniform(-0.7, 0.7) * radius
            distance = np.sqrt((dy * cos + dx * sin) ** 2 + ((dx * cos - dy * sin) * float(stretch)) ** 2 + dz**2)
            edge = float(stretch) * (1 if rng.random() < 0.6 else log_uniform(rng, 1, 10))
            inside = np.clip((radius - distance) / edge + 0.5, 0, 1)
            image[box] += inside * (rng.random() - image[box]) * log_uniform(rng, 0.02, 1.5)

    def _vessels(self) -> Array:
        """Draw tubes where two fields are both zero, or sheets where one is."""
        rng, frequency = self._rng, log_uniform(self._rng, 0.015, 0.12)
        distance = sum(self._field(0, 1, frequency) ** 2 for _ in range(rng.integers(1, 3)))
        width = frequency * rng.uniform(2, 8)
        return np.exp(-np.minimum(distance / width**2, 30)) * self._patches() * float(rng.normal(0, 0.25))

    def _specks(self) -> Array:
        """Draw veins or bubbles, mostly dark and smaller than a voxel. Only their skew tells them from noise."""
        rng, density = self._rng, log_uniform(self._rng, 0.003, 0.15)
        strengths = -np.log1p(-rng.random((DEPTH, FINE, FINE), np.float32))
        specks = np.maximum(strengths + np.float32(np.log(density)), 0)
        for index in range(1, DEPTH):
            specks[index] = np.where(rng.random((FINE, FINE)) < 0.5**self._slice_gap, specks[index - 1], specks[index])
        specks = ndimage.gaussian_filter(specks, (0, *rng.uniform(0.2, 1.0, 2)))
        return np.exp(np.maximum(-specks * log_uniform(rng, 0.03, 1.0), -3) * (1 if rng.random() < 0.85 else -0.3))

    def _bars(self) -> Array:
        rng = self._rng
        turn, frequency = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)]), rng.uniform(0.05, 0.35)
        waves = np.sin(2 * np.pi * frequency * (_Y * np.cos(turn) + _X * np.sin(turn))).astype(np.float32)
        return log_uniform(rng, 0.003, 0.4) * waves * self._patches()

    def _in_air(self, image: Array) -> Array:
        """Cut out a body, perhaps with a scalp or a phantom's wall."""
        rng, radius = self._rng, log_uniform(self._rng, 20, 110)
        centre, squeeze = rng.uniform(0.35, 0.65, 2) * FINE, rng.uniform(0.8, 1.25)
        depth = radius - np.hypot((_Y - centre[0]) * squeeze, (_X - centre[1]) / squeeze)
        depth = depth + (_Z * self._slice_gap * rng.normal(0, 0.4) + 3 * rng.random() ** 3 * self._field(2.5, 0.01))
        depth = depth.astype(np.float32) / (1 if rng.random() < 0.7 else log_uniform(rng, 1, 5))
        for inset in np.sort(rng.uniform(2, 14, rng.choice([0, 0, 1, 2, 3])))[::-1]:
            image += (1.6 * rng.random() ** 2 - image) * np.clip(float(inset) - depth, 0, 1)
        return image * np.clip(depth, 0, 1)
