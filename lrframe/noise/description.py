"""A distribution, a level and a correlation: all that the rest of lrframe knows about noise."""

import dataclasses
import functools
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from lrframe._core.arrays import Array, Floats, Mask
from lrframe._core.chunks import Window
from lrframe.image import as_figures
from lrframe.noise.maps import Map, SmoothMap, values_at
from lrframe.noise.spectrum import neighbour_correlation

if TYPE_CHECKING:
    from lrframe.plugin.distribution import Distribution

_SAMPLE_SIZE = 10_000


class Level(NamedTuple):
    """What a distribution is told of the noise in some values."""

    sigma: Array
    """Broadcasts to the values."""
    coils: int = 1
    offset: float = 0.0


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
    """The name of the distribution."""
    sigma: float | Map
    """The level, as a number or a map. A very large map may be kept coarse: `numpy.asarray` spells it out.

    It is the standard deviation after the distribution's transform, and so not always in the image's units.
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
    plugin: Distribution | None = field(default=None, repr=False)
    """The distribution with its parameters, which lrframe fills in too."""

    @functools.cached_property
    def distribution(self) -> Distribution:
        if self.plugin is not None and self.plugin.name == self.model:
            return self.plugin
        # Imported here because plugins import this module.
        from lrframe.plugin.registry import installed

        return installed().find("distribution", self.model).target()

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
        return self.distribution.is_pointwise

    def biased(self, clean: Array, levels: Array) -> Array:
        """Return about the mean that a scan of a clean signal has, under noise of these levels."""
        return self.distribution.mean(clean, self._at(levels))

    def narrowed(self, mean: Array, levels: Array) -> Array:
        """Return the standard deviation of a scan's values that have this mean."""
        return levels * self.distribution.narrowing(mean, self._at(levels))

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
        facts |= {key: getattr(self, key) for key in self.distribution.uses}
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
        if not self.typical_sigma:
            return np.full(volume.shape, np.inf, np.float32)
        stable = self._checked("stabilise", volume, usable, level=self._level(window, which))
        return stable / np.float32(self.typical_sigma)

    def restore(
        self, estimate: Floats, noisy: Floats, usable: Mask, window: Window = (), which: slice | None = None
    ) -> Floats:
        """Turn a denoised `stabilise` result into the signal behind it, free of the distribution's bias."""
        scaled = estimate * np.float32(self.typical_sigma)
        return self._checked("restore", scaled, noisy, usable, level=self._level(window, which))

    def before_measuring(self, volume: Floats, usable: Mask) -> Floats:
        """Return a volume in which the noise is even, though its level is not yet known."""
        return self._checked("stabilise", volume, usable, level=self._at(np.zeros((), np.float32)))

    def volume_scales(self, count: int) -> Array:
        """Return each volume's level over `sigma`."""
        return np.ones(count) if self.covariance is None else np.sqrt(np.diag(self.covariance))[:count]

    def spread(self, signal: Floats, window: Window = ()) -> Floats:
        """Return the noise level in the image's units at each voxel of a clean volume, or of a `window` of it."""
        with self.distribution.blamed():
            levels = self.distribution.spread(signal, self._level(window))
            return np.broadcast_to(levels, signal.shape).astype(np.float32)

    def spread_at(self, signal: Array, places: tuple[Array, ...]) -> Floats:
        """Return the same at some voxels, given the signal there."""
        sigma = self.sigma if isinstance(self.sigma, float | int) else values_at(self.sigma, places)
        return dataclasses.replace(self, sigma=sigma).spread(signal)

    def _level(self, window: Window, which: slice | None = None) -> Level:
        level: Any = self.sigma
        sigma = np.asarray(level[window] if window and np.ndim(level) else level, np.float32)
        if self.covariance is not None and which is not None and self.is_pointwise:
            scales = self.volume_scales(len(self.covariance))[which].astype(np.float32)
            sigma = sigma * scales.reshape(-1, *[1] * len(window))
        return self._at(sigma)

    def _at(self, sigma: Array) -> Level:
        return Level(sigma, self.coils, float(self.offset))

    def _checked(self, method: str, *arrays: Array, level: Level) -> Floats:
        """Call a method of the distribution. The first array holds the values, and the last which are usable."""
        distribution, values, usable = self.distribution, arrays[0], arrays[-1]
        with distribution.blamed():
            answer = getattr(distribution, method)(*arrays, level)
        if not isinstance(answer, np.ndarray) or answer.shape != values.shape or answer.dtype.kind != "f":
            raise distribution.fault(f"returned something other than real values of shape {values.shape} from {method}")
        if answer is not values and np.isnan(answer.min(initial=0)):
            # Where a map has no level nothing is denoised, so NaN does no harm there.
            has_level = level.sigma > 0 if level.sigma.ndim else True
            if (np.isnan(answer) & usable & np.isfinite(values) & has_level).any():
                raise distribution.fault(f"returned NaN from {method}; give infinity for values that it cannot produce")
        return answer
