"""Score the results on one scan's crops, with or without a reference."""

import functools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lrframe._core.arrays import Array, Floats
from lrframe.plugin import Comparison, Metric
from lrframe.tuning.crops import Crop
from lrframe.tuning.scans import Reference, Scan

# Smaller probes give a noisier estimate, and larger ones measure the risk at a higher level than the image's.
_PROBE = 0.3
_CELLS = 64
# How far the noise's true variance may lie under and over its estimate, which errs low to spare the anatomy.
_VARIANCE_UNDER, _VARIANCE_OVER = 0.03, 0.1
_LEAST_RATIO = 0.1
_TINY = 1e-30


@dataclass(frozen=True)
class Measure:
    errors: list[float]
    """The mean error in each of some cells, if the objective is a sum over voxels."""
    score: float | None = None
    """The metric's value, if there is a reference."""
    optimism: float = 0.0
    """The risk's correction for the noise that the result follows: twice their covariance."""


class Gain(NamedTuple):
    """An improvement over the starting pipeline, with its two standard errors. All are in dB."""

    value: float
    sampling_error: float = 0.0
    level_error: float = 0.0
    """From the estimate of the noise level. Scans of one protocol share it, so it does not average out."""


class Objective(ABC):
    inputs: list[list[Floats]]
    """What to denoise: one or more versions of each crop."""
    noise_factor = 1.0
    """The noise in the inputs over that in the crops."""

    @abstractmethod
    def measure(self, results: list[list[Floats]]) -> Measure: ...

    @abstractmethod
    def gain(self, measure: Measure, start: Measure) -> Gain: ...


class Risk(Objective):
    """The mean squared error, estimated from the noisy image alone (Recorrupted-to-Recorrupted, in pairs).

    With w drawn like the noise, y + a w and y - w / a have independent noise whatever its correlation. So the distance
    from f(y + a w) to y - w / a is the error of f plus a constant, even if f has jumps, as matching gives it. Averaging
    over w and -w cancels most of the estimate's scatter.
    """

    noise_factor = math.hypot(1, _PROBE)

    def __init__(self, crops: list[Crop], rng: np.random.Generator) -> None:
        self._crops, self._probes = crops, [crop.drawn_noise(rng) for crop in crops]
        self.inputs = [
            [crop.values + np.float32(sign * _PROBE) * probe for crop, probe in zip(crops, self._probes, strict=True)]
            for sign in (1, -1)
        ]

    def measure(self, results: list[list[Floats]]) -> Measure:
        errors, optimisms = [], []
        with np.errstate(invalid="ignore", over="ignore"):
            for crop, probe, raised, lowered in zip(self._crops, self._probes, *results, strict=True):
                optimism = (raised - lowered) * probe / _PROBE
                distance = (np.square(raised - crop.values) + np.square(lowered - crop.values)) / 2
                errors.append((distance + optimism - np.square(probe))[crop.scored] * crop.noise.typical_sigma**2)
                optimisms.append(optimism[crop.scored] * crop.noise.typical_sigma**2)
        scored = np.concatenate(errors)
        cells = [float(cell.mean(dtype=float)) for cell in np.array_split(scored, min(_CELLS, len(scored)))]
        return Measure(cells, optimism=float(np.concatenate(optimisms).mean(dtype=float)))

    def gain(self, measure: Measure, start: Measure) -> Gain:
        changes = np.subtract(measure.errors, start.errors)
        # A small error in the level swamps the risk itself, but not the differences. No filter errs much less than
        # the noise that it lets through, which bounds the scale of the differences.
        scale = max(float(np.mean(start.errors)), 0.4 * start.optimism, 1e-3)
        ratio = 1 + float(changes.mean()) / scale
        if ratio < _LEAST_RATIO:
            # An estimate can fall below zero. Bend it to stay positive, so that such candidates keep their order.
            ratio = _LEAST_RATIO**2 / (2 * _LEAST_RATIO - ratio)
        # A candidate that lets more noise through looks too good if the estimate is low, and the reverse.
        let_through = measure.optimism - start.optimism
        standard_errors = (
            changes.std() / math.sqrt(max(len(changes) - 1, 1)),
            max(_VARIANCE_OVER * let_through, -_VARIANCE_UNDER * let_through),
        )
        return Gain(-10 * math.log10(ratio), *(10 * math.log10(1 + error / scale / ratio) for error in standard_errors))


class ReferenceScore(Objective):
    """A metric against a clean image or a mean of repeats. It sees the crops side by side, as one image."""

    def __init__(self, crops: list[Crop], scan: Scan, reference: Reference, metric: Metric) -> None:
        self.inputs = [[crop.values for crop in crops]]
        self._crops, self._noise, self._metric = crops, scan.noise, metric
        self._sources = [scan.volumes.source[:, *crop.window].astype(np.float32) for crop in crops]
        self._is_clean = reference.averaged == math.inf
        self._compared = functools.partial(
            Comparison,
            reference=self._joined([reference.values[:, *crop.window] for crop in crops]),
            noisy=self._joined(self._sources),
            mask=self._joined([crop.scored for crop in crops]),
            peak=float(np.ptp(reference.values)) or 1.0,
            sigma=scan.noise.typical_sigma,
            averaged=reference.averaged,
            voxel_size=scan.volumes.grid.voxel_size,
        )

    def _joined(self, parts: list[Array]) -> Array:
        along = 1 + int(np.argmax(self._crops[0].grid.shape))
        return np.nan_to_num(np.concatenate(parts, axis=along), copy=False, posinf=0, neginf=0)

    def _restored(self, crop: Crop, source: Floats, result: Floats) -> Floats:
        values = source.copy()
        for index, (estimate, usable) in enumerate(zip(result * crop.noise.typical_sigma, crop.usable, strict=True)):
            with np.errstate(all="ignore"):
                restored = self._noise.restore(estimate, source[index], usable, crop.window, np.s_[index : index + 1])
            np.copyto(values[index], restored.reshape(usable.shape), where=usable)
        return values

    def measure(self, results: list[list[Floats]]) -> Measure:
        comparison = self._compared(
            self._joined(list(map(self._restored, self._crops, self._sources, results[0], strict=True)))
        )
        # Against repeats, a map of errors would count the reference's noise too.
        errors = self._metric.checked_error_map(comparison) if self._is_clean else None
        means = [] if errors is None else [float(errors[comparison.mask].mean(dtype=float))]
        return Measure(means, self._metric.checked_score(comparison))

    def gain(self, measure: Measure, start: Measure) -> Gain:
        """Put any metric on one scale, so that a tuner can tell a large change from a small one."""
        if measure.errors and start.errors:
            return Gain(10 * math.log10(max(start.errors[0], _TINY) / max(measure.errors[0], _TINY)))
        after, before = (self._metric.loss(one.score or 0.0) for one in (measure, start))
        if before > 0 and after > 0:
            return Gain(20 * math.log10(before) - 20 * math.log10(after))
        # The same to first order, for scores that have no logarithm.
        return Gain(0.0 if after == before else 20 / math.log(10) * (before - after) / (abs(before) or 1))
