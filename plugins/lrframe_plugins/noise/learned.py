"""The default estimator: a small network reads the level and the spectrum from blocks of the image."""

import dataclasses
import functools
import math

import numpy as np

from lrframe.noise import Map, Noise, neighbour_correlation
from lrframe.plugin import Array, Mask, NoiseEstimator, Observation, parameter
from lrframe_plugins.distributions.chi import chi_floor
from lrframe_plugins.noise import series
from lrframe_plugins.noise.distribution import Distribution, count_gain, speckle_contrast
from lrframe_plugins.noise.flat_patches import white_level
from lrframe_plugins.noise.floor import Floor, find_floor
from lrframe_plugins.noise.lattice import Lattice
from lrframe_plugins.noise.patches import sample_patches
from lrframe_plugins.noise.scales import channel_scales
from lrframe_plugins.noise.survey import Survey

_GAUSSIAN = Distribution("gaussian")
_PATCHES = 1500
_FEWEST_BLOCKS, _LEAST_AREA = 4, 16 * 16
_FAINT_SPECKLE, _DEVELOPED_SPECKLE = 0.18, 0.3
# Against the level that the network reads, which is less sure with several coils.
_FLOOR_PULL, _HIGHEST_FLOOR, _FALSE_FLOOR = 0.08, 1.35, 1.5
_CEILING = 1.02
_CT_QUIET_GRAINS = 6.0


class Learned(NoiseEstimator):
    """Finds the level, its map and the correlation with a small network that was trained on simulated scanners.

    The network only weighs the energies that it measures in blocks of the image. It never makes a pixel.
    """

    name = "learned"

    blocks: int = parameter(1500, "Blocks to read, at least. A large image gets more.", ge=100, le=1_000_000)

    def estimate(self, observation: Observation) -> Noise:
        scan = _Scan(observation, self.blocks)
        distribution = scan.distribution()
        noise = Noise(distribution.model, 0.0, None, distribution.coils, distribution.offset)
        if observation.sigma is None or observation.spectrum is None:
            noise = scan.measured(noise, distribution)
        return noise if observation.sigma is None else dataclasses.replace(noise, sigma=observation.sigma)


class _Scan:
    """One image, and what has been measured in it so far."""

    def __init__(self, observation: Observation, blocks: int) -> None:
        self._observation, self._least_blocks = observation, blocks
        self._surveys: dict[Distribution, list[Survey]] = {}

    def distribution(self) -> Distribution:
        observation = self._observation
        stated = Distribution.stated(observation)
        if stated is None:
            return self._inferred()
        if stated.is_speckle and observation.model is None and observation.sigma is not None:
            return stated
        if stated.is_speckle and observation.model != "log-speckle":
            # A scanner's own ultrasound is nearly always compressed, so there the evidence must be stronger.
            least = _DEVELOPED_SPECKLE if observation.modality == "US" else _FAINT_SPECKLE
            is_given = observation.sigma is not None and not observation.has_negatives
            return Distribution("speckle" if is_given or speckle_contrast(self._patches) > least else "log-speckle")
        if stated.model == "rician" and observation.model is None and observation.sigma is None:
            return self._magnitude() or stated
        has_more_to_find = stated.model in ("poisson-gaussian", "noncentral-chi")
        return stated.completed(observation, self._patches) if has_more_to_find else stated

    def _inferred(self) -> Distribution:
        sigma = self._observation.sigma
        if self._observation.has_negatives:
            return _GAUSSIAN
        if sigma is not None:
            floor = self._floor
            fits = floor and floor.coils == 1 and 0.7 * np.nanmin(sigma) < floor.sigma < 1.4 * np.nanmax(sigma)
            return Distribution("rician") if fits else _GAUSSIAN
        if count_gain(self._patches):
            return Distribution("poisson")
        if speckle_contrast(self._patches) > _FAINT_SPECKLE and (surveys := self._each_volume(_GAUSSIAN)):
            # Anatomy can have that contrast too, but the network does not take it for noise.
            survey = Survey.pooled(surveys)
            if np.quantile(survey.levels()[survey.weight > 0] / survey.mean[survey.weight > 0], 0.25) > _FAINT_SPECKLE:
                return Distribution("speckle")
        return self._magnitude() or _GAUSSIAN

    def _magnitude(self) -> Distribution | None:
        """Return the distribution that the floor shows. Dark tissue can look like one, but then it is too high."""
        if (floor := self._floor) is None or not (surveys := self._each_volume(_GAUSSIAN)):
            return None
        survey = Survey.pooled(surveys)
        levels, means = survey.levels()[survey.weight > 0], survey.mean[survey.weight > 0]
        if floor.sigma > _HIGHEST_FLOOR * np.median(levels):
            return None
        # Speckle is shaped like a floor at every brightness. Removing that bias would remove the tissue.
        bright = means >= np.quantile(means, 0.8)
        if np.median(levels[bright]) > max(2 * floor.sigma, _FAINT_SPECKLE * np.median(means[bright])):
            return None
        return Distribution("rician" if floor.coils == 1 else "noncentral-chi", floor.coils)

    def measured(self, noise: Noise, distribution: Distribution) -> Noise:
        """Fill in the level, the spectrum, and how they vary over a series."""
        quiet = self._quiet_components(distribution)
        is_even = quiet is None or quiet[1] is None
        if is_even and distribution.model == "poisson" and (gain := count_gain(self._patches)):
            return dataclasses.replace(noise, sigma=math.sqrt(gain))
        survey, covariance = quiet or self._volumes_together(distribution)
        if survey is None:
            return dataclasses.replace(noise, sigma=white_level(distribution.stabilised(self._patches)))
        if not survey.has_noise:
            return noise
        if self._observation.is_noise_only and distribution.is_magnitude:
            floors = np.log(survey.mean / chi_floor(distribution.coils), where=survey.weight > 0, out=survey.log_sigma)
            survey = dataclasses.replace(survey, log_sigma=floors)
        levels, spectrum = survey.levels(), survey.spectrum()
        # The darkest air is in the quietest volumes, so it tells the common level only if that is theirs.
        is_common = covariance is None or np.allclose(np.quantile(np.diag(covariance), [0, 0.5]), 1, atol=0.02)
        if distribution.is_magnitude and is_common:
            if not quiet and np.ptp(levels):
                levels = np.minimum(levels, _most_noise(survey, spectrum, distribution, levels))
            levels = self._calibrated(levels, distribution)
        elif not (quiet or np.ptp(levels)) and spectrum is None and covariance is None:
            # Anatomy only adds to what the flattest patches show of even, white noise.
            levels = np.minimum(levels, _CEILING * white_level(distribution.stabilised(self._patches)))
        sigma: float | Map = survey.lattice.to_map(levels) if np.ptp(levels) else float(levels.flat[0])
        return dataclasses.replace(
            noise,
            sigma=sigma,
            spectrum=spectrum,
            covariance=covariance,
            quiet_scale=_quiet_scale(spectrum) if spectrum is not None and self._is_ct else None,
            is_lasting=distribution.is_speckle and not self._observation.is_colour,
        )

    def _calibrated(self, levels: Array, distribution: Distribution) -> Array:
        """The mean of a magnitude's darkest air gives the level far more exactly than any variance.

        Levels within the network's error of it take its value, as do those a little under it, since air is quietest.
        """
        if (floor := self._floor) is None or floor.coils != distribution.coils:
            return levels
        # Dark tissue can pass for a floor, so one that is far above the level counts less, and then not at all.
        levels = levels * np.interp(floor.sigma / levels, [1, _HIGHEST_FLOOR, _FALSE_FLOOR], [1, _HIGHEST_FLOOR, 1])
        excess = np.log(levels / floor.sigma)
        error = _FLOOR_PULL if floor.coils == 1 else math.log(_HIGHEST_FLOOR)
        return floor.sigma * np.exp(excess * (1 - (error / np.maximum(np.abs(excess), error)) ** 4))

    def _quiet_components(self, distribution: Distribution) -> tuple[Survey, Array | None] | None:
        """Measure a series where it holds least signal. Speckle lasts from frame to frame, so it is not there."""
        observation, (volumes, usable) = self._observation, self._live
        if not self._is_series or distribution.is_speckle or observation.is_noise_only:
            return None
        own = self._each_volume(distribution) if len(volumes) < series.LONG_SERIES else None
        if own is not None and len(own) < len(volumes):
            return None
        read = functools.partial(self._read, distribution=_GAUSSIAN)
        everywhere = np.asarray(usable.all(axis=0))
        found = series.Series(volumes, everywhere, distribution, read, observation.map).measured(own)
        if found is None:
            return None
        # A frame that is nearly blank takes after its neighbours.
        scales = np.interp(np.arange(len(self._is_live)), np.flatnonzero(self._is_live), found[1])
        return found[0], np.diag(scales**2) if np.ptp(scales) else None

    def _volumes_together(self, distribution: Distribution) -> tuple[Survey | None, Array | None]:
        observation = self._observation
        if not (surveys := self._each_volume(distribution)):
            return None, None
        if len(surveys) < len(observation.volumes) or distribution.is_speckle:
            return Survey.pooled(surveys), None
        axes = np.eye(len(surveys))
        if observation.is_colour and not distribution.counts_events:
            # Channels share most of their noise, but brightness and hue do not.
            everywhere = np.asarray(observation.usable.all(axis=0))
            axes = series.principal_axes(observation.volumes, everywhere)
            with np.errstate(invalid="ignore", over="ignore"):
                rotated = np.tensordot(axes.astype(np.float32), observation.volumes, 1)
            others = self._read(rotated, np.broadcast_to(everywhere, rotated.shape), _GAUSSIAN)
            surveys, axes = (others, axes) if len(others) == len(surveys) else (surveys, np.eye(len(surveys)))
        scales = channel_scales(surveys)
        pooled = Survey.pooled([survey.divided(scale) for survey, scale in zip(surveys, scales, strict=True)])
        return pooled, axes.T * scales**2 @ axes if np.ptp(scales) else None

    def _each_volume(self, distribution: Distribution) -> list[Survey]:
        """Survey every volume of a short series, or a few of a long one."""
        seen_as = distribution if distribution.is_speckle or distribution.counts_events else _GAUSSIAN
        if seen_as not in self._surveys:
            volumes, usable = self._live
            some = slice(None, None, 1 if len(volumes) < series.LONG_SERIES else len(volumes) // 3)
            surveys = self._read(volumes[some], usable[some], seen_as)
            # In a smaller field the network cannot tell edges from noise.
            self._surveys[seen_as] = [survey for survey in surveys if survey.lattice.area >= _LEAST_AREA]
        return self._surveys[seen_as]

    def _read(self, volumes: Array, usable: Mask, distribution: Distribution) -> list[Survey]:
        """Return the surveys of the volumes in which enough blocks fit."""
        observation = self._observation
        voxel_size = observation.voxel_size or (1.0,) * (volumes.ndim - 1)
        anywhere = usable[0] if len(usable) == 1 else np.asarray(usable.any(axis=0))
        if (lattice := Lattice.over(anywhere, voxel_size, self._least_blocks / len(volumes))) is None:
            return []
        surveys = Survey.of_each(list(zip(volumes, usable, strict=True)), lattice, distribution, observation.map)
        return [survey for survey in surveys if np.count_nonzero(survey.weight) >= _FEWEST_BLOCKS]

    @functools.cached_property
    def _is_live(self) -> Mask:
        """A blank volume would leave no voxel that is usable in all of them."""
        usable = self._observation.usable
        counts = np.array([np.count_nonzero(volume) for volume in usable] if len(usable) > 1 else [1])
        return counts >= counts.max() / 2

    @functools.cached_property
    def _live(self) -> tuple[Array, Mask]:
        volumes, usable, is_live = self._observation.volumes, self._observation.usable, self._is_live
        return (volumes, usable) if is_live.all() else (volumes[is_live], usable[is_live])

    @property
    def _is_series(self) -> bool:
        """The channels of one picture are not, nor the two parts of one complex volume."""
        observation = self._observation
        return not observation.is_colour and int(self._is_live.sum()) > 1 + observation.is_complex

    @functools.cached_property
    def _patches(self) -> Array:
        return sample_patches(self._observation.volumes, self._observation.usable, _PATCHES)

    @functools.cached_property
    def _floor(self) -> Floor | None:
        """Large patches tell the floor from faint signal better, where the air has room for them."""
        if (floor := find_floor(self._patches)) is None:
            return None
        sample = functools.partial(sample_patches, self._observation.volumes, self._observation.usable)
        # The floor of several coils is high. Whether it is removed must not hang on the luck of a small sample.
        if floor.coils > 1 and find_floor(sample(4 * _PATCHES)) is None:
            return None
        return find_floor(sample(_PATCHES // 2, voxels=512)) or (floor if floor.coils == 1 else None)

    @property
    def _is_ct(self) -> bool:
        """With no header to say so, CT shows by its air: a part of the image at about -1000."""
        if self._observation.modality is not None or not self._observation.has_negatives:
            return self._observation.modality == "CT"
        return bool(-1100 < np.quantile(self._patches, 0.02) < -700)


def _most_noise(survey: Survey, spectrum: Array | None, distribution: Distribution, levels: Array) -> Array:
    """Return the level at which noise alone would explain the blocks' variance.

    The network allows for the narrower spread of a magnitude near its floor, but has to guess the number of coils.
    """
    in_mean = 0 if spectrum is None else spectrum.flat[0] / spectrum.size
    variances = survey.variance / distribution.variance(survey.mean, levels) / (1 - in_mean)
    return _CEILING * np.sqrt(survey.smoothed(variances))


def _quiet_scale(spectrum: Array) -> float:
    """Back-projection's ramp filter leaves next to no noise at several times the width of its grain."""
    return _CT_QUIET_GRAINS * math.sqrt(-0.25 / math.log(np.clip(max(neighbour_correlation(spectrum)), 0.2, 0.9)))
