"""Fit a level and a spectrum to an image's blocks, each in turn."""

import math
from dataclasses import dataclass, replace

import numpy as np

from lrframe.noise import Noise, neighbour_correlation
from lrframe.plugin import Array, Mask, Observation
from lrframe_plugins.noise import series
from lrframe_plugins.noise.blocks import Blocks, sample_blocks
from lrframe_plugins.noise.laws import Evidence, Law
from lrframe_plugins.noise.level import Energies, Smoother, to_image
from lrframe_plugins.noise.spectrum import fit_spectrum, flattest

_FEWEST_BLOCKS = 8
_ROUNDS = 3
_MEAN_VOLUMES = 8
# Noise this far under the values is their rounding to float32.
_ROUNDING = 1e-6
_LARGE_GRAIN = 0.6
_DIM_WEIGHT = 0.3
_CALMEST = 0.005
# Noise piles the quietest blocks up at one energy: their lower quartile is 1.2 to 1.5 times their 5th percentile.
_WIDEST_PILE, _WIDEST_SMOOTH_PILE = 1.7, 3.4
_ROUGHEST, _ROUGHEST_WHITE = 1.25, 3.0


@dataclass(frozen=True)
class Sample:
    """Blocks in which to measure the noise, and the image at the same places."""

    blocks: Blocks
    white: Energies
    """The blocks' energies if the noise is white."""
    means: Array
    """(blocks, volumes)."""
    raw: Array
    is_negative: bool
    is_white: bool
    is_signal_free: bool = False
    short_series: int = 0
    """How many volumes, if they are few enough to find their covariance from the blocks."""
    covariance: Array | None = None

    @classmethod
    def of(cls, observation: Observation, most: int, *, large: bool = False) -> "Sample | None":
        """Return None if there is no noise to measure."""
        volumes, usable = observation.volumes, observation.usable
        counts = np.array([np.count_nonzero(volume) for volume in usable])
        if not (is_live := counts >= counts.max() / 2).all():
            # A blank volume would leave no voxel that is usable in all of them.
            live = cls.of(replace(observation, volumes=volumes[is_live], usable=usable[is_live]), most, large=large)
            return live and replace(live, short_series=0, covariance=None)
        is_negative = observation.has_negatives
        is_white = observation.spectrum is not None and np.ptp(observation.spectrum) == 0
        is_long = len(volumes) >= series.LONG_SERIES
        everywhere = np.asarray(usable.all(axis=0))
        # Speckle lasts from frame to frame, so it is not in the quiet components.
        if (
            is_long
            and not (observation.is_speckled or observation.is_noise_only)
            and (components := series.noise_components(volumes, everywhere))
        ):
            quiet, covariance = components
            blocks = sample_blocks(quiet, np.broadcast_to(everywhere, quiet.shape), most)
            some = volumes[np.linspace(0, len(volumes) - 1, _MEAN_VOLUMES + 2).astype(int)[1:-1]]
            means = blocks.means_of(some)
            if white := _measurable_energies(blocks, means):
                return cls(blocks, white, means, blocks.values_of(some), is_negative, is_white, True, 0, covariance)
        blocks = sample_blocks(volumes, usable, most, large=large)
        if not (white := _measurable_energies(blocks, blocks.means)):
            return None
        count = 0 if is_long or len(volumes) == 1 else len(volumes)
        means = blocks.means[:, None] * (not observation.is_noise_only)
        return cls(blocks, white, means, blocks.values, is_negative, is_white, observation.is_noise_only, count)

    @property
    def bright(self) -> Mask:
        brightness = self.means.mean(axis=1)
        return brightness >= min(brightness.mean(), np.quantile(brightness, 0.9))


def _measurable_energies(blocks: Blocks, means: Array) -> Energies | None:
    """Return the blocks' energies as for white noise, or None if they show no noise."""
    if len(blocks) < _FEWEST_BLOCKS or blocks.values.shape[1] < 3:
        return None
    white = Energies.of(blocks, np.ones(blocks.lattice.block))
    return white if math.sqrt(np.median(white.fine)) * blocks.scale > _ROUNDING * np.median(np.abs(means)) else None


class Fit:
    """One attempt at a description.

    Scanners often suppress the noise in air, so the tissue is measured if it can be. If not, the attempt starts from
    white noise and takes the quietest blocks anywhere.
    """

    def __init__(self, sample: Sample, *, in_tissue: bool, may_be_correlated: bool = True) -> None:
        self._sample, self._blocks, self._covariance = sample, sample.blocks, sample.covariance
        self._may_be_correlated = may_be_correlated and not sample.is_white
        self._bright = sample.bright
        self._measured = np.flatnonzero(self._bright if in_tissue else np.ones(len(sample.blocks), bool))
        self._spectrum: Array | None = None
        self._is_capped = True
        self._energies = sample.white
        if in_tissue:
            # The whitest blocks, each scaled by its own fine energy, give a first spectrum.
            for _ in range(2):
                whitest = np.flatnonzero(self._energies.flatness >= np.quantile(self._energies.flatness, 0.85))
                self._measure_spectrum(whitest, self._energies.fine)

    @property
    def has_large_grain(self) -> bool:
        """Whether the blocks of a picture hold too few grains of noise to measure it well."""
        if self._spectrum is None or sum(side > 1 for side in self._spectrum.shape) > 2:
            return False
        return max(neighbour_correlation(self._spectrum)) > _LARGE_GRAIN and not self._sample.is_signal_free

    def evidence(self) -> Evidence:
        sample, energies = self._sample, self._energies
        weights = energies.flatness * np.where(self._bright, 1, _DIM_WEIGHT) + 1e-9
        return Evidence(
            sample.means,
            energies.fine * self._blocks.scale**2,
            weights,
            Smoother(self._blocks, weights),
            sample.raw,
            sample.is_negative,
            chance=2 / len(energies.fine_coefficients),
            mean_variance=1.0 if self._spectrum is None else float(self._spectrum.flat[0]),
        )

    def describe(self, law: Law) -> tuple[Noise, bool]:
        """Return the noise under a law, and whether the blocks bear it out."""
        blocks = self._blocks
        # The logarithm of speckle has sharp dips on smooth grains, so its spectrum is no product of profiles.
        self._is_capped = law.model != "log-speckle"
        for _ in range(2):
            evidence = self.evidence()
            on_lattice = evidence.smoother.level_map(np.log(evidence.sigmas(law)), math.sqrt(evidence.chance) / 2)
            sigmas = np.exp(on_lattice.ravel()[blocks.cell])
            levels = sigmas**2 * law.shares(self._sample.means, sigmas) / blocks.scale**2
            if self._sample.short_series:
                levels = levels * self._volume_variances(levels, evidence.weights)
            was_white = self._spectrum is None
            factor = self._refine(levels)
            if was_white and self._spectrum is None:
                break
        sigma = np.exp(on_lattice) * math.sqrt(factor)
        stands = self._sample.is_signal_free or self._stands(evidence.misfit(law) / evidence.chance, levels)
        if not stands and self._spectrum is None:
            # No block of the tissue is flat. The map is then the air's level, which is too low, or the anatomy's.
            calmest = np.quantile(evidence.sigmas(law)[self._bright], _CALMEST)
            sigma = np.full_like(sigma, min(sigma.max(), calmest * (1 + math.sqrt(evidence.chance))))
        if law.floor_sigma and not np.ptp(sigma) and 0.85 < law.floor_sigma / sigma.flat[0] < 1.15:
            sigma = np.full_like(sigma, law.floor_sigma)
        level = to_image(blocks, sigma) if np.ptp(sigma) else float(sigma.flat[0])
        return Noise(law.model, level, self._spectrum, law.coils, law.offset, self._covariance), stands

    def _stands(self, roughness: float, levels: Array) -> bool:
        """Anatomy makes the fine energy rough, and leaves no pile of blocks at one coarse energy."""
        if self._spectrum is None:
            return roughness < _ROUGHEST_WHITE
        lowest, low = np.quantile((self._energies.coarse / levels)[self._measured], [0.05, 0.25])
        is_piled = low < (_WIDEST_SMOOTH_PILE if roughness < _ROUGHEST else _WIDEST_PILE) * lowest
        return bool(is_piled) and not self._has_whiter_blocks(self._spectrum)

    def _has_whiter_blocks(self, spectrum: Array) -> bool:
        """Tell whether some blocks have less coarse energy, for their fine, than this noise could leave them."""
        white = self._sample.white
        coarse, fine = np.split(spectrum.ravel()[self._blocks.by_frequency], [white.coarse_count])
        chance = math.sqrt(sum(2 * np.sum(part**2) / np.sum(part) ** 2 for part in (coarse, fine)))
        whitest = np.quantile((white.coarse / white.fine)[self._measured], 0.01)
        return math.log(coarse.mean() / fine.mean() / whitest) > 2.5 * chance + 0.4

    def _volume_variances(self, levels: Array, weights: Array) -> Array | float:
        fine = self._blocks.coefficients[:, self._energies.fine_coefficients] / np.sqrt(levels)[:, None]
        self._covariance = series.volume_covariance(self._blocks, fine, weights, self._sample.short_series)
        return 1.0 if self._covariance is None else np.diag(self._covariance)[self._blocks.volume]

    def _refine(self, levels: Array) -> float:
        """Measure the spectrum on blocks that are flat for their level. Return the factor by which the levels are off.

        Blocks are chosen by their coarse detail and measured by their fine, so that the choice biases nothing.
        """
        chosen = self._measured
        for rounds_left in range(_ROUNDS, -1, -1):
            energies = self._energies
            coarse, fine = energies.coarse[chosen] / levels[chosen], energies.fine[chosen] / levels[chosen]
            # The median of a mean of squared normals, after Wilson and Hilferty.
            median_share = (1 - 2 / (9 * len(energies.fine_coefficients))) ** 3
            factor = np.median(fine) / median_share
            for _ in range(3):
                is_flat = flattest(coarse / factor, energies.coarse_count)
                factor = np.median(fine[is_flat]) / median_share
            if not rounds_left:
                break
            was_white = self._spectrum is None
            total = self._measure_spectrum(chosen[is_flat & (fine <= 3 * factor)], levels)
            if total and rounds_left == 1:
                return total
            if was_white and self._spectrum is None:
                break
        return float(factor)

    def _measure_spectrum(self, chosen: Array, levels: Array) -> float | None:
        """Fit the spectrum to some blocks. Unless it is white, return the variance that it implies, over the levels."""
        if not self._may_be_correlated:
            return None
        lattice = self._blocks.lattice
        weights = np.zeros(len(levels), np.float32)
        weights[chosen] = 1 / (len(chosen) * levels[chosen])
        independent = len(chosen) * min(1, math.prod(lattice.stride) / math.prod(lattice.block))
        fitted = fit_spectrum(
            (weights @ self._blocks.squares).reshape(lattice.block).astype(float), independent, capped=self._is_capped
        )
        if fitted is None:
            self._spectrum, self._energies = None, self._sample.white
            return None
        self._spectrum = fitted / fitted.mean()
        self._energies = Energies.of(self._blocks, self._spectrum)
        return float(fitted.mean())
