"""The linear filter that would be best if the pilot were the truth."""

from typing import TYPE_CHECKING

from lrframe.linalg import GroupsInPlace, ridge_filter, ridge_filter_in_place
from lrframe.plugin import Array, DeviceArray, Estimate, Groups, Solver, parameter

if TYPE_CHECKING:
    from lrframe.cuda import Gpu


class Wiener(Solver):
    """Wiener filter with the pilot group's covariance: gain s² / (s² + strength * longer side)."""

    name = "wiener"
    title = "Wiener filtering with the pilot's covariance"
    needs_pilot = True

    strength: float = parameter(1.0, "Factor on the noise variance.", gt=0, le=100, search=(0.2, 1.5))

    def solve(self, groups: Groups) -> Estimate:
        assert groups.pilot is not None
        return Estimate(*ridge_filter(groups.patches, groups.pilot, self._ridge(*groups.matrices.shape[1:])))

    def solve_in_place(self, groups: GroupsInPlace) -> None:
        ridge_filter_in_place(groups, self._ridge(*groups.sides))

    def solve_on_card(self, gpu: Gpu, patches: DeviceArray, pilot: DeviceArray | None) -> tuple[DeviceArray, Array]:
        from lrframe.cuda import ridge_filter_on_card

        return ridge_filter_on_card(gpu, patches, pilot, self._ridge(*patches.shape[:2]))

    def _ridge(self, patches: int, voxels: int) -> float:
        return self.strength * max(patches, voxels)
