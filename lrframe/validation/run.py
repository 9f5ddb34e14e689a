"""Run a suite."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from lrframe import metrics, phantoms
from lrframe.arrays import Array, Floats
from lrframe.denoising import denoise
from lrframe.errors import InputError, PluginError, located
from lrframe.image import Image
from lrframe.io import load
from lrframe.pipeline import Pipeline
from lrframe.validation.suite import AddedNoise, Candidate, Floors, ImageSettings, Suite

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
        clean = _clean_image(settings)
        for noise in suite.noises:
            trial = _Trial(clean, settings, noise, workers)
            for candidate in suite.candidates:
                yield Score(settings.label, noise.label, candidate.label, *trial.score(candidate))


def _clean_image(settings: ImageSettings) -> Image:
    image = load(settings.path) if settings.path else Image(phantoms.head(tuple(settings.shape)))
    values = image.data
    with located(settings.label):
        if values.dtype.kind == "c" or not np.isfinite(values).all() or np.ptp(values) == 0:
            raise InputError("a clean image must be real, finite and not constant")
        if settings.foreground is not None and values.max() <= settings.foreground:
            raise InputError(f"no voxel is over foreground = {settings.foreground:g}")
    return image


class _Trial:
    """One image under one noise, with and without lesions."""

    def __init__(self, clean: Image, settings: ImageSettings, noise: AddedNoise, workers: int | None) -> None:
        self._clean, self._noise, self._workers = clean, noise, workers
        self._scored = clean.data > (-np.inf if settings.foreground is None else settings.foreground)
        self._sigma = noise.sigma or (noise.percent or 0) / 100 * float(np.ptp(clean.data))
        # A dark lesion needs signal to take away.
        self._lesions = self._sigma * phantoms.lesions(self._scored & (clean.data > clean.data.min() + 3 * self._sigma))
        self._noisy, self._noisy_with_lesions = (
            phantoms.with_noise(truth, self._sigma, noise.model, rng=noise.seed)
            for truth in (clean.data, clean.data + self._lesions)
        )

    def score(self, candidate: Candidate) -> tuple[dict[str, float], list[str]]:
        try:
            with located(candidate.label):
                measures = self._measure(candidate.pipeline)
        except PluginError as error:
            return dict.fromkeys(MEASURES, np.nan), [str(error)]
        return measures, _shortfalls(measures, candidate.floors)

    def _measure(self, pipeline: Pipeline) -> dict[str, float]:
        clean, scored = self._clean.data, self._scored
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
            "lesions": metrics.contrast_kept(self._lesions, with_lesions, result),
            "seconds": seconds,
        }

    def _denoise(self, noisy: Floats, pipeline: Pipeline) -> Array:
        sigma, model = (None, None) if self._noise.blind else (self._sigma, self._noise.model)
        image = self._clean.with_data(noisy)
        return denoise(image, pipeline=pipeline, sigma=sigma, noise=model, workers=self._workers).data


def _shortfalls(measures: dict[str, float], floors: Floors) -> list[str]:
    shortfalls = []
    for name, floor in floors.to_table().items():
        if name == "bias" and not abs(measures[name]) <= floor:
            shortfalls.append(f"bias {measures[name]:.3f} is beyond {floor:g}")
        elif name != "bias" and not measures[name] >= floor:
            shortfalls.append(f"{name} {measures[name]:.3f} is under {floor:g}")
    return shortfalls
