"""The noise of a series, read in the mixtures of its volumes that hold least signal."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lrframe.plugin import Array, Indices, Mask
from lrframe_plugins.noise.distribution import Distribution
from lrframe_plugins.noise.lattice import Lattice
from lrframe_plugins.noise.scales import bounded_by_blocks, scales_from_blocks, scales_from_residuals
from lrframe_plugins.noise.survey import Survey

LONG_SERIES = 11
_MOST_COMPONENTS = 4
# The work grows with the cube of the volumes, so a longer series is dealt at random into sets of this size.
_MOST_TOGETHER = 400
_SAMPLED_VOXELS, _VOXELS_FOR_SCALES = 20_000, 4000
_MEAN_VOLUMES, _VOXELS_AT_ONCE = 24, 2**16
# In logarithms: how far a component's spread may be from its noise if no quieter one differs, and a map's error then.
_SPREAD_ERROR, _MAP_ERROR = 0.15, 0.03
_LAYER_WIDTH = 0.6
# Two variances of one block's noise differ by less than this factor.
_LOCAL_MARGIN = 1.15


@dataclass(frozen=True)
class Series:
    volumes: Array
    usable: Mask
    """The voxels that hold data in every volume."""
    distribution: Distribution
    read: Callable[[Array, Mask], list[Survey]]
    """Surveys some volumes as if their noise were Gaussian."""
    run: Callable[..., Any]
    """Like `map`. It may use threads."""

    def measured(self, own: list[Survey] | None) -> tuple[Survey, Array] | None:
        """Return the common level, and each volume's over it. None with too few voxels or independent volumes.

        A short series comes with a survey of each volume, since so few cannot predict one another.
        """
        count, voxels = len(self.volumes), int(np.count_nonzero(self.usable))
        sets = np.array_split(np.random.default_rng(0).permutation(count), math.ceil(count / _MOST_TOGETHER))
        sets = [np.sort(chosen) for chosen in sets]
        if voxels < 2 * len(sets[0]):
            return None
        sampled, columns = _sampled_columns(self.volumes, self.usable)
        scales, means = np.empty((2, count))
        for chosen in sets:
            sample = np.array([columns[index].take(sampled) for index in chosen], float)
            covariance = np.cov(sample, bias=True)
            values = np.linalg.eigvalsh(covariance)
            if (quiet := values[len(chosen) // 4]) <= 1e-12 * values[-1]:
                return None
            few = sample[:, :: len(sampled) // _VOXELS_FOR_SCALES | 1]
            regular, means[chosen] = covariance + 1e-3 * quiet * np.eye(len(chosen)), few.mean(axis=1)
            scales[chosen] = scales_from_blocks(own) if own else scales_from_residuals(few, regular, self.distribution)
        # Counts vary more in a brighter frame, whatever its level.
        spreads = scales * np.sqrt(self.distribution.variance(means, np.inf) if self.distribution.counts_events else 1)
        # The last set stands for all in the common level.
        of_set, excess = _quiet_weights(covariance, spreads[chosen], len(sampled), voxels)
        weights = np.zeros((len(of_set), count))
        weights[:, chosen] = of_set
        if (survey := self._read_components(weights, excess, spreads)) is None:
            return None
        survey = survey.divided(self._spread_per_sigma(survey, weights, scales))
        if own is None:
            typical = self.volumes[np.argmin(np.abs(np.log(scales)))]
            with np.errstate(invalid="ignore", over="ignore"):
                means = self.distribution.stabilised(survey.lattice.cut(typical)).mean(axis=(3, 4, 5))
            common = replace(survey, mean=np.where(survey.weight > 0, means, 0))
            scales = bounded_by_blocks(scales, common, functools.partial(self._read_volumes, survey.lattice))
        return survey, scales

    def _read_volumes(self, lattice: Lattice, indices: list[int]) -> list[Survey]:
        pairs = [(self.volumes[index], self.usable) for index in indices]
        return Survey.of_each(pairs, lattice, self.distribution, self.run)

    def _read_components(self, weights: Array, excess: float, spreads: Array) -> Survey | None:
        """`excess` is the logarithm of their variance over the quietest component's, which only signal explains."""
        columns, order = _as_columns(self.volumes)
        components, single = np.empty((len(weights), columns.shape[1]), np.float32), weights.astype(np.float32)

        def mix(first: int) -> None:
            part = np.s_[:, first : first + _VOXELS_AT_ONCE]
            with np.errstate(invalid="ignore", over="ignore"):
                np.matmul(single, columns[part], out=components[part])

        list(self.run(mix, range(0, columns.shape[1], _VOXELS_AT_ONCE)))
        components = components.reshape(-1, *np.take(self.usable.shape, order)).transpose(0, *(1 + np.argsort(order)))
        if not (surveys := self.read(components, np.broadcast_to(self.usable, components.shape))):
            return None
        survey = Survey.pooled(surveys)
        has_data = survey.weight > 0
        with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
            variances = np.mean([survey.lattice.cut(one).var(axis=(3, 4, 5)) for one in components], axis=0)
            if len(spreads) < LONG_SERIES:
                least = self._least_variances(survey.lattice, spreads, has_data)
                # Where a volume is constant, as in air that was set to zero, one mixture has no noise at all.
                variances = np.where(least > 1e-6 * variances, np.minimum(variances, _LOCAL_MARGIN * least), variances)
            direct = np.where(has_data, np.log(variances) / 2, 0)
        # Components of equal variance hold only noise. That counts most where the network is unsure.
        weight = survey.weight / len(surveys)
        share = 1 / (1 + weight * (_SPREAD_ERROR + 2 * excess) ** 2)
        survey = replace(survey, log_sigma=survey.log_sigma + share * (direct - survey.log_sigma))
        if excess < _SPREAD_ERROR:
            survey = replace(survey, map_error=_MAP_ERROR, layer_width=_LAYER_WIDTH)
        # The level cannot be above the components' own spread.
        return survey.divided(max(np.sqrt(np.mean(survey.levels()[has_data] ** 2) / variances[has_data].mean()), 1))

    def _least_variances(self, lattice: Lattice, spreads: Array, has_data: Mask) -> Array:
        """Return each block's variance in its own quietest mixture of the volumes.

        A few diffusion directions differ equally in every mixture over a whole head, but not within one tract.
        Each half of a block chooses the mixture for the other, so that none is quiet by chance.
        """
        blocks = np.stack([lattice.cut(volume)[has_data] for volume in self.volumes], axis=1)
        halves = np.array([half.reshape(*blocks.shape[:2], -1) for half in np.split(blocks, 2, axis=3)], float)
        halves = (halves - halves.mean(axis=3, keepdims=True)) / spreads[:, None]
        covariances = halves @ halves.mT / (halves.shape[3] - 1)
        quietest = np.linalg.eigh(covariances)[1][::-1, :, :, 0]
        variances = np.full(has_data.shape, np.nan)
        variances[has_data] = np.einsum("hbv,hbvw,hbw->b", quietest, covariances, quietest) / 2
        return variances

    def _spread_per_sigma(self, survey: Survey, weights: Array, scales: Array) -> Array | float:
        """Return the components' standard deviation in each block, over the distribution's sigma."""
        if not (self.distribution.counts_events or self.distribution.is_magnitude):
            return 1.0
        # Each run of volumes is stood for by its middle one, whose scale and brightness go together.
        runs = np.array_split(np.arange(len(scales)), min(len(scales), _MEAN_VOLUMES))
        some = [run[len(run) // 2] for run in runs]

        def block_means(index: int) -> Array:
            with np.errstate(invalid="ignore", over="ignore"):
                return survey.lattice.cut(self.volumes[index])[..., ::2, ::2].mean(axis=(3, 4, 5))

        means = np.array(list(self.run(block_means, some)))
        means = np.where(survey.weight > 0, means, np.median(means[:, survey.weight > 0]))
        shares = np.square(weights * scales).mean(axis=0)
        spread: Array | float = 1.0
        for _ in range(4 if self.distribution.is_magnitude else 1):
            sigmas = np.multiply.outer(scales[some], survey.divided(spread).levels())
            variances = self.distribution.variance(means, sigmas)
            spread = np.sqrt(np.tensordot([shares[run].sum() for run in runs], variances, 1))
        return spread


def _sampled_columns(volumes: Array, usable: Mask) -> tuple[Indices, Array]:
    """Return voxels from all over the usable part, and the (volumes, voxels) that they index."""
    voxels = np.flatnonzero(usable)
    places = np.unravel_index(voxels[:: len(voxels) // _SAMPLED_VOXELS + 1], usable.shape)
    columns, order = _as_columns(volumes)
    return np.ravel_multi_index([places[axis] for axis in order], [usable.shape[axis] for axis in order]), columns


def _as_columns(volumes: Array) -> tuple[Array, Array]:
    """Flatten the spatial axes in the order in which they lie in memory, which copies nothing. Return that too."""
    order = np.argsort(volumes.strides[1:], kind="stable")[::-1]
    return volumes.transpose(0, *(1 + order)).reshape(len(volumes), -1), order


def _quiet_weights(covariance: Array, spreads: Array, sampled: int, voxels: int) -> tuple[Array, float]:
    """Return a few principal axes from the lower half of the spectrum, as rows, and how far from flat it is there.

    They are rescaled by the Marchenko-Pastur law, as in Gavish and Donoho's estimate of the noise level.
    """
    count = len(covariance)
    values, vectors = np.linalg.eigh(covariance / np.outer(spreads, spreads))
    chosen = count // 4 + np.arange(np.clip(count // 4, 1, _MOST_COMPONENTS))
    quantiles = _marchenko_pastur_quantiles((np.arange(count) + 0.5) / count, count / sampled)
    flattened = np.maximum(values / quantiles, 1e-12 * values[-1])
    # The directions were chosen for being quiet on the sample, and so are only on that part of the image.
    expected = 1 + (quantiles[chosen] - 1) * sampled / voxels
    weights = (vectors[:, chosen] / spreads[:, None] / np.sqrt(expected)).T
    return weights, abs(math.log(flattened[max(chosen[0], 1)] / flattened[0]))


def _marchenko_pastur_quantiles(shares: Array, ratio: float) -> Array:
    low, high = (1 - math.sqrt(ratio)) ** 2, (1 + math.sqrt(ratio)) ** 2
    places = np.linspace(low, high, 400)[1:-1]
    density = np.sqrt((high - places) * (places - low)) / places
    return np.interp(shares, np.cumsum(density) / density.sum(), places)


def principal_axes(volumes: Array, usable: Mask) -> Array:
    """Return the rotation that makes a few volumes uncorrelated, with an axis in each row."""
    sample = volumes[:, usable][:, :: np.count_nonzero(usable) // _SAMPLED_VOXELS | 1]
    return np.linalg.eigh(np.cov(sample))[1].T
