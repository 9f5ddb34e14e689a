"""Run the network over a volume, and pool what it says by how sure it is."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from lrframe.plugin import Array, Mask, body_threshold
from lrframe_plugins.noise.distribution import Distribution
from lrframe_plugins.noise.features import SIDE, Blocks, darkest_quarter, describe, equal_neighbours, log_spread
from lrframe_plugins.noise.lattice import Lattice
from lrframe_plugins.noise.network import Network, bell, shipped_weights
from lrframe_plugins.noise.patches import means_of, sample_patches

_BLOCKS_AT_ONCE, _BODY_PATCHES = 1000, 1000
# The network reads low where it is unsure. Beyond a small error, about that error is added back.
_SMALL_ERROR, _GIVEN_BACK, _MOST_GIVEN_BACK = 0.04, 1.1, 1.0
_WILD = 100
# What the network gets wrong in a whole region, and so cannot be averaged away. All are in logarithms.
_LEAST_ERROR, _LEVEL_ERROR, _POWER_ERROR = 0.03, 0.05, 0.09
# In blocks: across layers, and within them.
_WIDTHS = (2.0, 0.25, 0.25)


@dataclass(frozen=True)
class Survey:
    """Arrays have the lattice's shape, or a row for each layer."""

    lattice: Lattice
    log_sigma: Array
    weight: Array
    """The inverse of the expected squared error. 0 for a block that holds no data."""
    log_spectrum: Array
    log_profile: Array
    layer_weight: Array
    mean: Array
    """Of the block's values, as the network saw them."""
    variance: Array
    """Of those values: noise and anatomy together."""
    plateau: Array
    """The share of the block's pixels that repeat the one before."""
    _: KW_ONLY
    map_error: float = _LEVEL_ERROR
    layer_width: float = _WIDTHS[0]
    """A map is smoothed over this many blocks across the layers."""

    @classmethod
    def of(
        cls, volume: Array, usable: Mask, lattice: Lattice, distribution: Distribution, run: Callable[..., Any]
    ) -> Self:
        """`run` is like `map`, and may use threads."""
        network = Network(shipped_weights(), overlap=tuple(max(1 / stride, 1) for stride in lattice.strides[1:]))

        patches = sample_patches(volume[None], usable[None], _BODY_PATCHES)
        threshold = body_threshold(means_of(patches))
        # One wild voxel would outweigh every block that the network pools with its own.
        low, high = np.quantile(patches.astype(float), [0.005, 0.995]) if len(patches) else (0, 0)
        farthest = max(-low, high) + _WILD * (high - low)

        def read(layers: slice) -> list[Array]:
            is_usable = np.asarray(lattice.cut(usable, layers).all(axis=(3, 4, 5)))
            values = lattice.cut(volume, layers)[is_usable]
            if not (is_tame := np.abs(values).max(axis=(1, 2, 3), initial=0) <= farthest).all():
                is_usable[is_usable.copy()], values = is_tame, values[is_tame]
            # The network is not quite the same both ways round, so it sees every layer the same way round.
            is_turned = _is_rougher_down(values, is_usable)
            turned = is_turned[np.nonzero(is_usable)[0]]
            values[turned] = values[turned].swapaxes(2, 3)
            blocks = describe(distribution.stabilised(values), is_usable, is_log_speckle=distribution.is_speckle)
            is_body = blocks.is_valid.copy()
            is_body[is_usable] &= darkest_quarter(values) > threshold
            spread = log_spread(blocks)
            highest = None if distribution.is_speckle else spread
            measured = blocks.mean, np.exp(2 * spread, dtype=float), equal_neighbours(blocks)
            found = _weighed(network, blocks, highest)
            if not np.array_equal(is_body, blocks.is_valid):
                # Air can be far quieter than the body, or masked away. So the body is read again without it.
                found = _joined(found, _weighed(network, blocks._replace(is_valid=is_body), highest))
            spectra = found.log_spectrum.reshape(-1, SIDE, SIDE)
            spectra = np.where(is_turned[:, None, None], spectra.mT, spectra)
            return [*found._replace(log_spectrum=spectra.reshape(-1, SIDE**2)), *measured]

        layers, rows, columns = lattice.shape
        step = math.ceil(_BLOCKS_AT_ONCE / (rows * columns))
        parts = run(read, [slice(first, first + step) for first in range(0, layers, step)])
        return cls(lattice, *map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def of_each(
        cls, pairs: list[tuple[Array, Mask]], lattice: Lattice, distribution: Distribution, run: Callable[..., Any]
    ) -> list[Self]:
        """Survey some volumes, each with its usable voxels. Threads take a volume each, or share a single one."""
        if len(pairs) == 1:
            return [cls.of(*pairs[0], lattice, distribution, run)]
        return list(run(lambda pair: cls.of(pair[0], pair[1], lattice, distribution, map), pairs))

    @classmethod
    def pooled(cls, surveys: list[Self]) -> Self:
        """Average the surveys of several volumes."""

        def mean(name: str, by: str) -> Array:
            values, weights = (np.array([getattr(survey, key) for survey in surveys]) for key in (name, by))
            weights = weights.reshape(weights.shape + (1,) * (values.ndim - weights.ndim)) + 1e-12
            return np.sum(values * weights, axis=0) / weights.sum(axis=0)

        means: dict[str, Any] = {name: mean(name, "weight") for name in ("log_sigma", "mean", "variance", "plateau")}
        means |= {name: mean(name, "layer_weight") for name in ("log_spectrum", "log_profile")}
        sums: dict[str, Any] = {name: sum(getattr(one, name) for one in surveys) for name in ("weight", "layer_weight")}
        return cls(surveys[0].lattice, **means, **sums)

    @property
    def has_noise(self) -> bool:
        """Whether blocks vary from pixel to pixel, and not only at the edges of a drawing."""
        plateaus = self.plateau[self.weight > 0]
        return len(plateaus) > 0 and bool(np.quantile(plateaus, 0.01) < 0.5)

    def divided(self, by: Array | float) -> Self:
        return replace(self, log_sigma=self.log_sigma - np.log(by), variance=self.variance / by**2)

    def levels(self) -> Array:
        """Return the smooth level at every block. It is constant if it varies no more than the network errs."""
        centre = np.average(self.log_sigma, weights=self.weight)
        deviations = self.smoothed(self.log_sigma - centre)
        return np.exp(
            centre + deviations * share_beyond_error(np.average(deviations**2, weights=self.weight), self.map_error)
        )

    def smoothed(self, values: Array) -> Array:
        sums, widths = np.stack([self.weight * values, self.weight]), (self.layer_width, *_WIDTHS[1:])
        for length, stride, width in zip(self.lattice.shape, self.lattice.strides, widths, strict=True):
            sums = np.tensordot(sums, bell(length, width / stride), (1, 0))
        return sums[0] / sums[1]

    def spectrum(self) -> Array | None:
        """Return the spectrum in the image's axes, or None if it is as flat as the network can tell."""
        parts = []
        for logarithms in (self.log_profile[:, : self.lattice.depth], self.log_spectrum):
            logarithm = np.average(logarithms, axis=0, weights=self.layer_weight)
            parts.append(np.exp(logarithm * share_beyond_error(logarithm.var(), _POWER_ERROR)))
        spectrum = np.multiply.outer(parts[0], parts[1].reshape(SIDE, SIDE))
        return self.lattice.in_image_axes(spectrum / spectrum.mean()) if np.ptp(spectrum) else None


def _is_rougher_down(values: Array, is_usable: Mask) -> Mask:
    """Tell for each layer whether its blocks, as a rule, vary more down their columns than along their rows."""
    first = values[:, 0].astype(float)
    down, along = (np.abs(np.diff(first, axis=axis)).sum(axis=(1, 2)) for axis in (1, 2))
    leanings = np.zeros(is_usable.shape)
    leanings[is_usable] = (down - along) / np.maximum(down + along, np.finfo(float).tiny)
    return leanings.sum(axis=(1, 2)) > 0


class _Weighed(NamedTuple):
    log_sigma: Array
    weight: Array
    log_spectrum: Array
    log_profile: Array
    layer_weight: Array


def _weighed(network: Network, blocks: Blocks, highest: Array | None) -> _Weighed:
    """No error is added back beyond the level `highest`.

    Without one it is taken off: where speckle leaves the network unsure, its grain is as coarse as the anatomy.
    """
    # An empty layer is read as if all its blocks were valid, and then gets no weight.
    reading = network.read(blocks._replace(is_valid=blocks.is_valid | ~blocks.is_valid.any(axis=(1, 2), keepdims=True)))
    error = np.exp(reading.log_error, dtype=float)
    shift = np.clip(_GIVEN_BACK * (error - _SMALL_ERROR), 0, _MOST_GIVEN_BACK)
    log_sigma = reading.log_sigma + (-shift if highest is None else np.clip(highest - reading.log_sigma, 0, shift))
    weight = blocks.is_valid / (error + _LEAST_ERROR) ** 2
    layer_weight = blocks.is_valid.sum(axis=(1, 2)) / (np.exp(reading.log_spectrum_error) + _LEAST_ERROR) ** 2
    return _Weighed(log_sigma, weight, reading.log_spectrum, reading.log_profile, layer_weight)


def _joined(whole: _Weighed, body: _Weighed) -> _Weighed:
    share = body.weight / (body.weight + whole.weight + 1e-12)
    layer_share = (body.layer_weight / (body.layer_weight + whole.layer_weight + 1e-12))[:, None]
    return _Weighed(
        whole.log_sigma + share * (body.log_sigma - whole.log_sigma),
        whole.weight + share * (body.weight - whole.weight),
        whole.log_spectrum + layer_share * (body.log_spectrum - whole.log_spectrum),
        whole.log_profile + layer_share * (body.log_profile - whole.log_profile),
        whole.layer_weight + body.layer_weight,
    )


def share_beyond_error(variance: float, error: float) -> float:
    """Return the share of some deviations to keep: none up to the size of the error, and soon nearly all."""
    return max(1 - (error**2 / max(variance, 1e-12)) ** 2, 0)
