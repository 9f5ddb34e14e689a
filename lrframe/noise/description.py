"""A distribution, a level and a correlation: all that the rest of lrframe knows about noise."""

import dataclasses
import functools
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from lrframe.arrays import Array, Floats, Mask
from lrframe.errors import InputError, suggest
from lrframe.image import as_figures
from lrframe.noise import transforms
from lrframe.noise.maps import Map, SmoothMap, values_at
from lrframe.noise.spectrum import neighbour_correlation
from lrframe.parts import Window

MODELS = ("gaussian", "rician", "noncentral-chi", "poisson", "poisson-gaussian", "speckle", "log-speckle")
_SAMPLE_SIZE = 10_000


class BodyLevel(NamedTuple):
    """The noise's standard deviation inside the body, in the image's units: its median, 5th and 95th percentiles."""

    typical: float
    low: float
    high: float
    units: str | None = None


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise in an image."""

    model: str
    """The distribution: one of `MODELS`."""
    sigma: float | Map
    """The level, as a number or a map. A very large map may be kept coarse: `numpy.asarray` spells it out.

    It is a standard deviation in the image's units; for magnitudes, that of each complex channel. Poisson noise has
    variance ``sigma**2 * (signal + offset)``. For speckle it is the standard deviation of the logarithm.
    """
    spectrum: Array | None = field(default=None, repr=False)
    """The variance of each cosine coefficient of a small block, with mean 1. None is white."""
    coils: int = 1
    offset: float = 0.0
    covariance: Array | None = field(default=None, repr=False)
    """Between the volumes of a series, over sigma squared. None is the identity."""
    quiet_scale: float | None = None
    """The width in voxels of a Gaussian under which no noise is left, as in CT. Coarser detail is kept as it is."""

    is_lasting: bool = False
    """Whether it stays from one volume to the next, as speckle does. The presets then denoise each volume alone."""
    in_body: BodyLevel | None = None
    """What messages, records and tables give. lrframe fills it in; an estimator need not."""

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise InputError(f"unknown noise model {self.model!r}; {suggest(self.model, MODELS)}")

    @functools.cached_property
    def typical_sigma(self) -> float:
        sigma = self.sigma
        if not isinstance(sigma, float | int) and sigma.ndim:
            stride = math.ceil((math.prod(sigma.shape) / _SAMPLE_SIZE) ** (1 / sigma.ndim))
            sigma = sigma[(slice(None, None, stride),) * sigma.ndim]
        for sample in map(np.ravel, (sigma, self.sigma)):
            if len(levels := sample[np.isfinite(sample) & (sample > 0)]):
                return float(np.median(levels))
        return 0.0

    @property
    def relative_level(self) -> Map | None:
        """The level over its typical value, if it varies."""
        if np.ndim(self.sigma) == 0 or not self.typical_sigma:
            return None
        if isinstance(self.sigma, SmoothMap):
            return self.sigma / self.typical_sigma
        level = np.divide(self.sigma, self.typical_sigma, dtype=np.float32)
        np.copyto(level, 1, where=~(np.isfinite(level) & (level > 0)))
        return level

    @property
    def is_pointwise(self) -> bool:
        """Whether `stabilise` and `restore` can be given any part of the volumes."""
        return "speckle" not in self.model

    @property
    def sigma_is_in_image_units(self) -> bool:
        return not self.counts_events and self.model != "speckle"

    @property
    def counts_events(self) -> bool:
        return "poisson" in self.model

    @property
    def is_magnitude(self) -> bool:
        return self.model in ("rician", "noncentral-chi")

    def biased(self, clean: Array, levels: Array) -> Array:
        """Return about the mean that a scan of a clean signal has, under noise of these levels."""
        return np.sqrt(np.square(clean) + (2 * self.coils - 1) * np.square(levels)) if self.is_magnitude else clean

    def scaled(self, factor: float) -> Self:
        """Multiply the level, and keep its map and spectrum."""
        if body := self.in_body:
            body = BodyLevel(factor * body.typical, factor * body.low, factor * body.high, body.units)
        sigma = self.sigma / (1 / factor) if isinstance(self.sigma, SmoothMap) else self.sigma * factor
        return dataclasses.replace(self, sigma=sigma, in_body=body)

    def summary(self) -> dict[str, Any]:
        """Return the description as a few plain numbers. Its sigma is `in_body`."""
        body = self.in_body or BodyLevel(self.typical_sigma, self.typical_sigma, self.typical_sigma)
        facts: dict[str, Any] = {"model": self.model, "sigma": body.typical}
        if body.units:
            facts["units"] = body.units
        if self.model == "noncentral-chi":
            facts["coils"] = self.coils
        if self.model == "poisson-gaussian":
            facts["offset"] = self.offset
        if body.high > 1.01 * body.low:
            facts["sigma_range"] = [body.low, body.high]
        if self.spectrum is not None:
            facts["correlation"] = [round(value, 2) + 0.0 for value in neighbour_correlation(self.spectrum)]
        if self.covariance is not None:
            facts["volume_scales"] = np.sqrt(np.diag(self.covariance)).round(2).tolist()
        return facts

    def __str__(self) -> str:
        facts = self.summary()
        words = f"{self.model} noise, sigma {as_figures(facts['sigma'])} {facts.get('units', '')}".rstrip()
        if "sigma_range" in facts:
            words += " in the body, varying from {} to {}".format(*map(as_figures, facts["sigma_range"]))
        if "coils" in facts:
            words += f", {self.coils} coils"
        if "correlation" in facts:
            words += ", neighbours correlated by " + " / ".join(f"{value:.2f}" for value in facts["correlation"])
        return words

    def stabilise(self, volume: Floats, usable: Mask, window: Window = (), which: slice | None = None) -> Floats:
        """Return a copy of a volume, or of a `window` of it, whose noise has the deviation `relative_level`, or 1.

        `which` places the values in a series. Their noise is then that times each volume's scale.
        """
        return self._transform(window, which).forward(volume, usable) / np.float32(self.typical_sigma)

    def restore(
        self, estimate: Floats, noisy: Floats, usable: Mask, window: Window = (), which: slice | None = None
    ) -> Floats:
        """Turn a denoised `stabilise` result into the signal behind it, free of the distribution's bias."""
        return self._transform(window, which).inverse(estimate * np.float32(self.typical_sigma), noisy, usable)

    def volume_scales(self, count: int) -> Array:
        """Return each volume's level over `sigma`."""
        return np.ones(count) if self.covariance is None else np.sqrt(np.diag(self.covariance))[:count]

    def spread(self, signal: Floats, window: Window = ()) -> Floats:
        """Return the noise level in the image's units at each voxel of a clean volume, or of a `window` of it."""
        return np.broadcast_to(self._transform(window).spread(signal), signal.shape).astype(np.float32)

    def spread_at(self, signal: Array, places: tuple[Array, ...]) -> Floats:
        """Return the same at some voxels, given the signal there."""
        sigma = self.sigma if isinstance(self.sigma, float | int) else values_at(self.sigma, places)
        return dataclasses.replace(self, sigma=sigma).spread(signal)

    def _transform(self, window: Window, which: slice | None = None) -> transforms.Gaussian:
        level: Any = self.sigma
        sigma = np.asarray(level[window] if window and np.ndim(level) else level, np.float32)
        if self.covariance is not None and which is not None and self.is_pointwise:
            scales = self.volume_scales(len(self.covariance))[which].astype(np.float32)
            sigma = sigma * scales.reshape(-1, *[1] * len(window))
        match self.model:
            case "rician" | "noncentral-chi":
                return transforms.Chi(sigma, self.coils)
            case "poisson" | "poisson-gaussian":
                return transforms.Poisson(sigma, float(self.offset))
            case "speckle":
                return transforms.Speckle(sigma)
            case "log-speckle":
                return transforms.LogSpeckle(sigma)
            case _:
                return transforms.Gaussian(sigma)
