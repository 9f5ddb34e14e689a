"""Find an image's noise, from what the user gave and an estimator plugin."""

import dataclasses
import functools
import logging
import numbers
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lrframe._core.arrays import Array, Mask
from lrframe._core.threads import Workers
from lrframe.denoising.inputs import ImageLike, as_image, as_sigma_map, as_volume_sigmas
from lrframe.denoising.volumes import Volumes
from lrframe.errors import InputError
from lrframe.image import Image
from lrframe.image.anatomy import Patches, body_threshold
from lrframe.noise import Noise, spectrum_of
from lrframe.noise.description import BodyLevel
from lrframe.noise.maps import SmoothMap
from lrframe.pipeline import NoiseSettings
from lrframe.pipeline.model import DEFAULT_ESTIMATOR
from lrframe.plugin import Distribution, NoiseEstimator, Observation
from lrframe.plugin.registry import Registry

_log = logging.getLogger(__name__)
_BODY_PATCHES = 2000
_LAGS = np.arange(-5, 6)


@dataclass(frozen=True)
class Given:
    """What the user said about the noise: settings, and arrays that no pipeline file holds."""

    settings: NoiseSettings
    sigma_map: Array | None = None
    autocorrelation: Array | None = None
    noise_scan: Image | None = None
    volume_sigmas: Array | None = None

    @classmethod
    def combine(cls, settings: NoiseSettings, image: Image, noise_scan: ImageLike | None, **options: Any) -> Self:
        """Lay a call's options over a pipeline's settings."""
        options = {key: value for key, value in options.items() if value is not None}
        sigma_map = autocorrelation = scan = None
        if isinstance(model := options.get("model"), Distribution):
            options |= {"model": model.name, "parameters": dict(model) or None, "known_as": type(model)}
        elif options.get("model", settings.model) != settings.model:
            options["parameters"] = None
        volume_sigmas = as_volume_sigmas(options.get("sigma"), image)
        if isinstance(sigma := options.get("sigma"), np.ndarray) and sigma.ndim == 0:
            options["sigma"] = float(sigma)
        elif volume_sigmas is not None:
            options["sigma"] = float(np.median(volume_sigmas))
            if options.get("model", settings.model) == "auto":
                options["model"] = "gaussian"
        elif not isinstance(sigma, numbers.Real | None):
            sigma_map, options["sigma"] = as_sigma_map(sigma, image), None
        if isinstance(options.get("correlation"), np.ndarray):
            autocorrelation, options["correlation"] = options["correlation"], None
            sides = autocorrelation.shape
            if (
                len(sides) != len(image.spatial_axes)
                or not all(side % 2 for side in sides)
                or not autocorrelation.max() > 0
            ):
                raise InputError("an autocorrelation needs an odd side for each spatial axis, with lag 0 in the middle")
        if noise_scan is not None:
            scan = as_image(noise_scan, None, None)
            if scan.spatial_shape != image.spatial_shape:
                raise InputError(f"the noise scan has grid {scan.spatial_shape}, not the image's {image.spatial_shape}")
        settings = settings.replace(**options)
        if scan is not None and (sigma_map is not None or settings.sigma is not None):
            raise InputError("give a sigma or a noise scan, not both; noise volumes count as a noise scan")
        return cls(settings, sigma_map, autocorrelation, scan, volume_sigmas)

    @property
    def arrays(self) -> dict[str, Array | None]:
        scan = None if self.noise_scan is None else self.noise_scan.data
        return {
            "sigma_map": self.sigma_map,
            "volume_sigmas": self.volume_sigmas,
            "autocorrelation": self.autocorrelation,
            "noise_scan": scan,
        }

    @property
    def has_level(self) -> bool:
        return not (self.settings.sigma is None and self.sigma_map is None and self.noise_scan is None)

    @property
    def is_blind(self) -> bool:
        """Whether the level is the default estimator's alone."""
        return not self.has_level and self.settings.sigma_factor in (None, 1) and self.settings.estimator is None

    def with_modality(self, image: Image) -> Image:
        return dataclasses.replace(image, modality=self.settings.modality) if self.settings.modality else image

    def narrow(self, mask: Mask | None) -> Mask | None:
        """Leave out the voxels for which a sigma map has no level."""
        if self.sigma_map is None:
            return mask
        has_level = np.isfinite(self.sigma_map) & (self.sigma_map > 0)
        if count := has_level.size - np.count_nonzero(has_level):
            _log.warning("%d voxels have no positive, finite level in the sigma map, and stay unchanged.", count)
        return has_level if mask is None else mask & has_level

    def spectrum(self, dimensions: int) -> Array | None:
        """Return the spectrum, or None if it is to be estimated."""
        correlation = self.settings.correlation
        if self.autocorrelation is not None:
            return spectrum_of(self.autocorrelation)
        if correlation == "auto" or (correlation is None and self.settings.sigma is None):
            return None
        if correlation is None or not np.any(correlation):
            return np.ones((1,) * dimensions)
        if np.shape(correlation) not in ((), (dimensions,)):
            raise InputError(f"correlation = {correlation}: should be one number, or {dimensions}")
        # A Gaussian autocorrelation is fixed by its value at lag 1.
        along_axes = np.broadcast_to(correlation, dimensions)[:, None] ** _LAGS**2
        return spectrum_of(functools.reduce(np.multiply.outer, along_axes))


def find_noise(volumes: Volumes, given: Given, image: Image, registry: Registry, workers: Workers) -> Noise:
    settings = given.settings
    if stated := settings.distribution(registry):
        _check_fit(stated, volumes, given)
    seen = volumes if given.noise_scan is None else Volumes.of(given.noise_scan, None, workers)
    values, usable = seen.values, seen.usable
    model = "gaussian" if volumes.is_complex else stated.name if stated else None
    if stated and not stated.is_known_to_estimators:
        unmeasured = Noise(stated.name, 0.0, plugin=stated)
        with np.errstate(all="ignore"):
            values = np.stack([unmeasured.before_measuring(*pair) for pair in zip(values, usable, strict=True)])
        usable, model = usable & np.isfinite(values), "gaussian"
    channels = image.data.shape[image.axes.index("c")] if image.axes.count("c") == 1 else 1
    observation = Observation(
        values,
        usable,
        model=model,
        sigma=settings.sigma if given.sigma_map is None else given.sigma_map,
        spectrum=given.spectrum(seen.values.ndim - 1),
        coils=settings.coils,
        modality=image.modality,
        is_noise_only=seen is not volumes,
        is_colour=channels > 1 and seen.series_shape == (channels,),
        voxel_size=image.voxel_size,
        map=workers.map,
        is_complex=seen.is_complex,
    )
    if seen is not volumes and volumes.is_complex != seen.is_complex:
        raise InputError("the image and the noise scan must both be complex, or neither; see --phase and --noise-phase")
    estimator = settings.estimator or registry.find(NoiseEstimator.kind, DEFAULT_ESTIMATOR).target()
    with estimator.blamed():
        found = _checked(estimator.estimate(observation), observation, estimator, stated)
    is_stated = stated and found.model not in stated.other_forms
    plugin: Any = stated if is_stated else registry.find(Distribution.kind, found.model).target()
    found = dataclasses.replace(found, model=plugin.name, plugin=plugin)
    if given.volume_sigmas is not None:
        found = dataclasses.replace(found, covariance=np.diag(np.square(given.volume_sigmas / found.typical_sigma)))
    found = dataclasses.replace(found, in_body=_level_in_body(found, volumes, image.units))
    return found.scaled(settings.sigma_factor) if settings.sigma_factor else found


def _check_fit(stated: Distribution, volumes: Volumes, given: Given) -> None:
    name = stated.name
    if volumes.is_complex and name != "gaussian":
        raise InputError(f"the noise in complex data is gaussian, not {name}")
    if given.noise_scan is not None and (stated.follows_signal or not stated.is_pointwise):
        raise InputError(f"{name} noise depends on the signal, so a scan with no signal cannot give its level")
    if given.volume_sigmas is not None and not stated.is_pointwise:
        raise InputError(f"{name} has one level for all volumes; give sigma as a number")
    if not stated.allows_negatives and Observation(volumes.values, volumes.usable).has_negatives:
        count = np.count_nonzero((volumes.values < 0) & volumes.usable)
        raise InputError(f"{name} data cannot be negative, but {count} voxels are; use another noise model")


def _level_in_body(noise: Noise, volumes: Volumes, units: str | None) -> BodyLevel:
    levels = np.array([noise.typical_sigma])
    if np.ndim(noise.sigma) or noise.distribution.follows_signal:
        count, *shape = volumes.values.shape
        sides = tuple(min(length, 3) for length in shape)
        patches = Patches.scattered((count,), tuple(shape), sides, _BODY_PATCHES)
        patches = patches.only(np.asarray(patches.of(volumes.usable).all(axis=1)))
        means = patches.of(volumes.values).mean(axis=1, dtype=float)
        in_body = noise.spread_at(means, patches.centres)[means > body_threshold(means)]
        levels = in_body if len(in_body) else levels
    typical, low, high = np.quantile(levels, [0.5, 0.05, 0.95]).tolist()
    return BodyLevel(typical, low, high, units)


def _checked(found: Noise, observation: Observation, estimator: NoiseEstimator, stated: Distribution | None) -> Noise:
    """Check an estimator's answer, and make sure that what was given stands."""
    count, *shape = observation.volumes.shape
    if not isinstance(found, Noise) or np.shape(found.sigma) not in ((), tuple(shape)):
        raise estimator.fault("returned something other than a Noise with a number or a map on the image's grid")
    levels = found.sigma if isinstance(found.sigma, SmoothMap) else np.asarray(found.sigma)
    if observation.sigma is None and not 0 <= levels.min() <= levels.max() < np.inf:
        raise estimator.fault("returned a sigma that is negative, NaN or infinite")
    if found.spectrum is not None and not (found.spectrum.ndim == len(shape) and 0 < found.spectrum.sum() < np.inf):
        raise estimator.fault(
            "returned a spectrum that is not finite and positive, with one axis for each of the image's"
        )
    if found.covariance is not None and not (
        found.covariance.shape == (count, count) and np.isfinite(found.covariance).all()
    ):
        raise estimator.fault(f"returned a covariance that is not a finite {count} x {count} matrix")
    fixed = {key: getattr(observation, key) for key in ("model", "sigma", "spectrum", "coils")}
    if stated and found.model in stated.other_forms:
        del fixed["model"]
    found = dataclasses.replace(found, **{key: value for key, value in fixed.items() if value is not None})
    is_white = found.spectrum is None or np.ptp(found.spectrum) < 1e-6
    covariance = None if observation.is_noise_only else found.covariance
    return dataclasses.replace(found, spectrum=None if is_white else found.spectrum, covariance=covariance)
