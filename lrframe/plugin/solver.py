"""Solvers: how a group of noisy patches becomes a clean one."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lrframe._core.arrays import Array, DeviceArray, Floats
from lrframe._core.settings import parameter
from lrframe.plugin.base import Plugin

if TYPE_CHECKING:
    from lrframe.cuda import Gpu
    from lrframe.linalg import GroupsInPlace


@dataclass(frozen=True)
class Groups:
    """A batch of equally large groups, scaled so that their noise is white with variance 1."""

    patches: Floats
    """(groups, patches, *patch_shape), with the reference first. In a joint stage the series axes follow."""
    pilot: Floats | None = None
    """The same patches from the best estimate so far, for a solver that sets `needs_pilot`."""

    @property
    def matrices(self) -> Floats:
        """The patches as (groups, patches, voxels)."""
        return self.patches.reshape(*self.patches.shape[:2], -1)


@dataclass(frozen=True)
class Estimate:
    """A solver's answer for a batch."""

    patches: Array
    """Shaped like `Groups.patches` or `Groups.matrices`."""
    rank: Array | None = None
    """(groups,): the components kept, which need not be whole. Groups of low rank count more in the blend."""


class Solver(Plugin):
    """Removes the noise from groups of similar patches."""

    kind: ClassVar[str] = "solver"
    needs_pilot: ClassVar[bool] = False

    @abstractmethod
    def solve(self, groups: Groups) -> Estimate | Array:
        """Return the clean patches, alone or with their ranks."""

    @property
    def can_solve_in_place(self) -> bool:
        return self._keeps_in_step("solve", "solve_in_place")

    def solve_in_place(self, groups: GroupsInPlace) -> None:
        """Optionally do as `solve` does with a kernel of `lrframe.linalg` that needs no copy of the patches."""
        raise NotImplementedError

    @property
    def has_gpu_form(self) -> bool:
        return self._keeps_in_step("solve", "solve_on_card")

    def solve_on_card(self, gpu: Gpu, patches: DeviceArray, pilot: DeviceArray | None) -> tuple[DeviceArray, Array]:
        """Optionally do as `solve` does on (patches, voxels, groups). The ranks come back as a NumPy array."""
        raise NotImplementedError


def noise_edge(rows: Array | int, columns: Array | int) -> Array:
    """Return the largest squared singular value expected of a matrix of unit noise (Marchenko and Pastur, 1967)."""
    return (np.sqrt(rows) + np.sqrt(columns)) ** 2


@dataclass(frozen=True)
class Spectrum:
    """The squared singular values of a batch of groups."""

    eigenvalues: Floats
    """(groups, min(patches, voxels)), in descending order."""
    patches: int
    voxels: int
    centred: bool = True

    @property
    def sides(self) -> tuple[int, int]:
        """The shorter and the longer side of the noise matrix. Removing the mean costs one row."""
        rows = max(self.patches - self.centred, 1)
        return min(rows, self.voxels), max(rows, self.voxels)

    @property
    def noise_edge(self) -> float:
        """The largest eigenvalue that noise alone is expected to give."""
        return float(noise_edge(*self.sides))


class SpectralSolver(Solver):
    """A solver that scales each singular value. It supplies the gains, and the batched kernels do the rest."""

    centre: bool = parameter(True, "Take the mean patch out first, and keep it whole.")

    @abstractmethod
    def gain(self, spectrum: Spectrum) -> Array:
        """Return a factor for each singular value, shaped like `spectrum.eigenvalues`."""

    def rank_of(self, gains: Array) -> Array:
        """Return the rank to report for each group."""
        return (gains != 0).sum(axis=1)

    def solve(self, groups: Groups) -> Estimate:
        # Imported here so that reading a file, which goes through a plugin, does not wait for Numba.
        from lrframe.linalg import shrink

        _, patches, voxels = groups.matrices.shape
        shrunk, gains = shrink(groups.patches, self._gain_for(patches, voxels), centre=self.centre)
        return Estimate(shrunk, self.rank_of(gains))

    def solve_on_card(self, gpu: Gpu, patches: DeviceArray, pilot: DeviceArray | None) -> tuple[DeviceArray, Array]:
        from lrframe.cuda import shrink_on_card

        shrunk, gains = shrink_on_card(gpu, patches, self._gain_for(*patches.shape[:2]), centre=self.centre)
        return shrunk, self.rank_of(gains)

    def _gain_for(self, patches: int, voxels: int) -> Callable[[Floats], Array]:
        return lambda values: self.gain(Spectrum(values, patches, voxels, self.centre))
