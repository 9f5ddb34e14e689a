"""The linear filter that would be best if the pilot were the truth."""

from lrframe.linalg import ridge_filter
from lrframe.plugin import Estimate, Groups, Solver, parameter


class Wiener(Solver):
    """Wiener filter with the pilot group's covariance: gain s² / (s² + strength * longer side)."""

    name = "wiener"
    needs_pilot = True

    strength: float = parameter(1.0, "Factor on the noise variance.", gt=0, le=100, search=(0.2, 1.5))

    def solve(self, groups: Groups) -> Estimate:
        assert groups.pilot is not None
        return Estimate(*ridge_filter(groups.patches, groups.pilot, self.strength * max(groups.matrices.shape[1:])))
