"""What solvers share that drop every component under a known threshold, and so need only the leading ones."""

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from lrframe.linalg import GroupsInPlace, Truncation, truncate
from lrframe.plugin import Array, DeviceArray, Estimate, Groups, SpectralSolver, Spectrum, parameter

if TYPE_CHECKING:
    from lrframe.cuda import Gpu


class LeadingSolver(SpectralSolver):
    """A spectral solver that can find its components by Lanczos' iteration."""

    patience: int | None = parameter(
        None,
        "Find only the components over the threshold, by Lanczos' iteration, and stop after this many steps with no "
        "new one. It is much faster, but may miss one that barely passes. Default: decompose fully.",
        ge=1,
        le=4096,
    )

    @abstractmethod
    def truncation(self, noise: Spectrum, patience: int) -> Truncation:
        """Return what `gain` does, for groups of this shape."""

    @property
    def is_iterative(self) -> bool:
        return self.patience is not None and self._keeps_in_step("gain", "truncation")

    @property
    def can_solve_in_place(self) -> bool:
        return self.is_iterative and super().can_solve_in_place

    def solve(self, groups: Groups) -> Estimate:
        if not self.is_iterative:
            return super().solve(groups)
        in_place = GroupsInPlace.of_matrices(np.require(groups.matrices, np.float32, ["C", "W"]))
        self.solve_in_place(in_place)
        return Estimate(in_place.matrices.reshape(groups.patches.shape), in_place.ranks)

    def solve_in_place(self, groups: GroupsInPlace) -> None:
        truncate(groups, self._truncation_for(*groups.sides), centre=self.centre)

    def solve_on_card(self, gpu: Gpu, patches: DeviceArray, pilot: DeviceArray | None) -> tuple[DeviceArray, Array]:
        from lrframe.cuda import truncate_on_card

        if not self.is_iterative:
            return super().solve_on_card(gpu, patches, pilot)
        return truncate_on_card(gpu, patches, self._truncation_for(*patches.shape[:2]), centre=self.centre)

    def _truncation_for(self, patches: int, voxels: int) -> Truncation:
        assert self.patience is not None
        return self.truncation(Spectrum(np.empty((0, 0), np.float32), patches, voxels, self.centre), self.patience)
