"""Run a result's pipeline again on part of its image, with the noise that was found in the whole."""

import dataclasses
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

import numpy as np
from pydantic import InstanceOf

from lrframe.arrays import Array
from lrframe.denoising import denoise
from lrframe.noise import Noise
from lrframe.parts import Window
from lrframe.pipeline import NoiseSettings
from lrframe.plugin import NoiseEstimator, Observation
from lrframe.report.tissue import changed
from lrframe.result import Result
from lrframe.volumes import Volumes


class _Known(NoiseEstimator):
    """Hands over a whole description, which the options of `denoise` cannot."""

    name: ClassVar[str] = "known"
    noise: InstanceOf[Noise]

    def estimate(self, observation: Observation) -> Noise:
        return self.noise


def known_noise(noise: Noise) -> NoiseSettings:
    return NoiseSettings(estimator=_Known(noise=noise))


class Crop:
    """Part of a result. Its arrays have their spatial axes last."""

    def __init__(self, result: Result, window: Window) -> None:
        self._result, noise = result, result.noise
        part = (slice(None),) * len(result.source.series_shape) + window
        self.before, self.after = (result.source.space_last(data)[part] for data in (result.source.data, result.data))
        self.denoised = changed(self.before, self.after)
        if not isinstance(noise.sigma, float | int) and noise.sigma.ndim:
            noise = dataclasses.replace(noise, sigma=np.nan_to_num(noise.sigma[window], posinf=0).clip(0))
        self.noise = noise

    def denoise(self, values: Array) -> Array:
        """Treat values in place of `before` as the run would have."""
        result, source = self._result, self._result.source
        axes = "".join(sorted(source.axes, key=lambda letter: letter not in "tc"))
        image = dataclasses.replace(source, data=np.nan_to_num(values), axes=axes, padding=~self.denoised, record=None)
        pipeline = result.pipeline.replace(noise=known_noise(self.noise), record=None)
        with unlogged():
            # One worker, since a report is not told how many the user allows.
            return denoise(image, pipeline=pipeline, workers=1).data


@contextmanager
def unlogged() -> Iterator[None]:
    """Warnings about a further run would read as warnings about the scan."""
    logs, thread = [logging.getLogger(one.__module__) for one in (denoise, Volumes)], threading.get_ident()

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    for log in logs:
        log.addFilter(is_from_elsewhere)
    try:
        yield
    finally:
        for log in logs:
            log.removeFilter(is_from_elsewhere)
