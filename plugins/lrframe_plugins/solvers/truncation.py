"""Solvers that keep some components whole and drop the rest."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from lrframe.linalg import Damping, GroupsInPlace, Truncation, damp
from lrframe.plugin import Array, SpectralSolver, Spectrum, parameter
from lrframe_plugins.solvers.common import strength
from lrframe_plugins.solvers.leading import LeadingSolver

_MOST_LEFT = 0.5


class Svd(LeadingSolver):
    """Truncated SVD, with a fixed rank or a rule for it. Only "edge" and "optimal" use `patience`."""

    name = "svd"
    title = "truncated SVD"

    rank: Literal["edge", "optimal", "aic", "energy"] | Annotated[int, Field(ge=0)] = parameter(
        "edge",
        "A number, or a rule: above the noise edge, above Gavish and Donoho's optimal threshold, "
        "by Akaike's criterion, or by a fraction of the energy.",
    )
    strength: float = strength()
    energy: float = parameter(0.8, 'For rank = "energy", the fraction of the energy to keep.', gt=0, le=1)

    @property
    def is_iterative(self) -> bool:
        return self.rank in ("edge", "optimal") and super().is_iterative

    def truncation(self, noise: Spectrum, patience: int) -> Truncation:
        return Truncation(self._threshold(noise), patience)

    def _threshold(self, noise: Spectrum) -> float:
        return self.strength * (noise.noise_edge if self.rank == "edge" else optimal_threshold(*noise.sides))

    def gain(self, spectrum: Spectrum) -> Array:
        values = spectrum.eigenvalues
        match self.rank:
            case "edge" | "optimal":
                return values > self._threshold(spectrum)
            case "energy":
                return np.cumsum(values, axis=1) - values < self.energy * values.sum(axis=1, keepdims=True)
            case "aic":
                return np.arange(values.shape[1]) < _akaike_rank(spectrum)[:, None]
            case _:
                return np.broadcast_to(np.arange(values.shape[1]) < self.rank, values.shape)


class DampedSvd(SpectralSolver):
    """Keeps the components above the noise edge whole, and damps the rest, in which faint changes hide.

    Leaving a share of them keeps that share of a hidden amplitude, but only its square of their variance. That is
    cheap in a series that varies anyway.
    """

    name = "damped-svd"
    title = "SVD with the weak components damped"

    centre: bool = parameter(False, "Take the mean patch out first, and keep it whole.")
    strength: float = strength()
    allowance: float = parameter(
        0.1,
        "Variance to leave in the damped components, relative to that of the kept ones other than the mean.",
        ge=0,
        le=1,
        search=(0.02, 0.3),
    )

    def gain(self, spectrum: Spectrum) -> Array:
        values = spectrum.eigenvalues
        is_whole = values > self.strength * spectrum.noise_edge
        varying = (values * is_whole)[:, 0 if spectrum.centred else 1 :].sum(axis=1, keepdims=True)
        rest = (np.maximum(values, 0) * ~is_whole).sum(axis=1, keepdims=True)
        return np.where(is_whole, 1, np.minimum(np.sqrt(self.allowance * varying / (rest + 1)), _MOST_LEFT))

    def rank_of(self, gains: Array) -> Array:
        return (gains == 1).sum(axis=1)

    @property
    def can_solve_in_place(self) -> bool:
        return self._keeps_in_step("gain", "solve_in_place") and super().can_solve_in_place

    def solve_in_place(self, groups: GroupsInPlace) -> None:
        noise = Spectrum(np.empty((0, 0), np.float32), *groups.sides, self.centre)
        damp(groups, Damping(self.strength * noise.noise_edge, self.allowance, _MOST_LEFT), centre=self.centre)


class Pca(SpectralSolver):
    """Keeps the principal components whose standard deviation over the group passes a threshold (Manjón, 2015)."""

    name = "pca"
    title = "thresholded PCA"
    citations = (
        "Manjón et al. (2015). MRI noise estimation and denoising using non-local PCA. Med Image Anal 22:35-47. "
        "doi:10.1016/j.media.2015.01.004",
    )

    threshold: float = parameter(
        2.2, "The standard deviation to pass, in units of sigma.", gt=0, le=100, search=(1.6, 2.8)
    )

    def gain(self, spectrum: Spectrum) -> Array:
        return spectrum.eigenvalues > self.threshold**2 * spectrum.patches


def optimal_threshold(short: int, long: int) -> float:
    """Return the squared singular value at which hard thresholding is best (Gavish and Donoho, 2014)."""
    ratio = short / long
    return long * (2 * (ratio + 1) + 8 * ratio / (ratio + 1 + math.sqrt(ratio**2 + 14 * ratio + 1)))


def _akaike_rank(spectrum: Spectrum) -> Array:
    """Wax and Kailath's criterion: weigh how equal the dropped eigenvalues are against the parameters kept."""
    short, long = spectrum.sides
    # The floor is where float32 stops resolving eigenvalues.
    smallest_first = spectrum.eigenvalues[:, short - 1 :: -1].astype(float)
    smallest_first = np.maximum(smallest_first, 1e-7 * smallest_first[:, -1:] + 1e-30)
    dropped = np.arange(1, short + 1)
    log_ratio = np.cumsum(np.log(smallest_first), axis=1) / dropped - np.log(
        np.cumsum(smallest_first, axis=1) / dropped
    )
    ranks = short - dropped
    return ranks[np.argmin(-2 * long * dropped * log_ratio + 2 * ranks * (2 * short - ranks), axis=1)]
