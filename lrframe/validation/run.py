"""Run a suite."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lrframe import metrics, phantoms
from lrframe.arrays import Array, Floats
from lrframe.denoising import denoise
from lrframe.errors import PluginError, located
from lrframe.image import Image
from lrframe.pipeline import Pipeline
from lrframe.validation.cases import AddedNoise, ImageSettings
from lrframe.validation.suite import Candidate, Floors, Suite

MEASURES = ("psnr", "gain", "ssim", "bias", "sharpness", "lesions", "seconds")


@dataclass(frozen=True)
class Score:
    """One pipeline's result on one image under one noise."""

    image: str
    noise: str
    pipeline: str
    measures: dict[str, float]
    """By the names in `MEASURES`. All are NaN if a plugin failed."""
    failures: list[str] = field(default_factory=list)


def run_suite(suite: Suite, *, workers: int | None = None) -> Iterator[Score]:
    """Yield each score as it is ready. A plugin that fails spoils only its own."""
    for settings in suite.images:
        clean = settings.image()
        for noise in suite.noises:
            trial = _Trial(clean, settings, noise, workers)
            for candidate in suite.candidates:
                yield Score(settings.label, noise.label, candidate.label, *trial.score(candidate))


class _Trial:
    """One image under one noise, with and without lesions."""

    def __init__(self, clean: Image, settings: ImageSettings, noise: AddedNoise, workers: int | None) -> None:
        self._image, self._noise, self._workers = clean, noise, workers
        self._scored = clean.data > (-np.inf if settings.foreground is None else settings.foreground)
        with located(f"{settings.label}, {noise.label}"):
            self._truth, self._noisy = noise.acquire(clean, clean.data)
        self._sigma = noise.level(clean) or float(np.std((self._noisy - self._truth)[self._scored]))
        # A dark lesion needs signal to take away.
        tissue = clean.space_last(self._scored & (clean.data > clean.data.min() + 3 * self._sigma))
        in_space = phantoms.lesions(tissue.reshape(-1, *clean.spatial_shape).mean(axis=0) > 0.5)
        self._lesions = np.empty_like(self._truth)
        clean.space_last(self._lesions)[...] = self._sigma * in_space
        truth, self._noisy_with_lesions = noise.acquire(clean, clean.data + self._lesions)
        self._contrast_acquired = metrics.contrast_kept(self._lesions, truth, self._truth)

    def score(self, candidate: Candidate) -> tuple[dict[str, float], list[str]]:
        try:
            with located(candidate.label):
                measures = self._measure(candidate.pipeline)
        except PluginError as error:
            return dict.fromkeys(MEASURES, np.nan), [str(error)]
        return measures, _shortfalls(measures, candidate.floors)

    def _measure(self, pipeline: Pipeline) -> dict[str, float]:
        clean, scored = self._truth, self._scored
        # The untimed run goes first, and so takes any compiling.
        with_lesions = self._denoise(self._noisy_with_lesions, pipeline)
        start = time.perf_counter()
        result = self._denoise(self._noisy, pipeline)
        seconds = time.perf_counter() - start
        psnr = metrics.psnr(clean, result, mask=scored)
        return {
            "psnr": psnr,
            "gain": psnr - metrics.psnr(clean, self._noisy, mask=scored),
            "ssim": metrics.ssim(clean, result, mask=scored),
            "bias": float(np.mean((result - clean)[scored], dtype=float)) / self._sigma,
            "sharpness": metrics.edge_sharpness(clean, result),
            "lesions": metrics.contrast_kept(self._lesions, with_lesions, result) / self._contrast_acquired,
            "seconds": seconds,
        }

    def _denoise(self, noisy: Floats, pipeline: Pipeline) -> Array:
        given: dict[str, Any] = {} if self._noise.is_blind else {"sigma": self._sigma, "noise": self._noise.model}
        image = self._image.with_data(noisy)
        return denoise(image, pipeline=pipeline, workers=self._workers, **given).data


def _shortfalls(measures: dict[str, float], floors: Floors) -> list[str]:
    shortfalls = []
    for name, floor in floors.to_table().items():
        if name == "bias" and not abs(measures[name]) <= floor:
            shortfalls.append(f"bias {measures[name]:.3f} is beyond {floor:g}")
        elif name != "bias" and not measures[name] >= floor:
            shortfalls.append(f"{name} {measures[name]:.3f} is under {floor:g}")
    return shortfalls
