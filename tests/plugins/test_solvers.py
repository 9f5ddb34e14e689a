import numpy as np
import pytest

import lrframe
from lrframe import phantoms
from lrframe.metrics import psnr
from lrframe.plugin import Groups
from lrframe_plugins import solvers
from tests.plugins.definitions import solve_by_definition
from tests.support import one_stage, rms, sample_groups

DEFAULTS = [plugin() for plugin in solvers.register_plugins() if plugin.name != "tensor-mppca"]
VARIANTS = [
    *(solvers.Svd(rank=rank) for rank in (0, 3, "optimal", "aic", "energy")),
    solvers.Svd(patience=12),
    solvers.OptimalShrinkage(patience=20),
    solvers.Wnnm(weight=2.83),
    solvers.SchattenP(power=0.7),
    solvers.Rsvd(sketch_size=6, power_iterations=0),
    solvers.Hooi(iterations=3),
]


@pytest.mark.parametrize("shape", [(40, 4, 4, 4), (70, 7, 7), (30, 3, 4, 5)])
@pytest.mark.parametrize("solver", DEFAULTS + VARIANTS, ids=lambda solver: solver.name)
def test_solver_agrees_with_its_definition(solver, shape):
    patches = sample_groups(19, shape)
    solved = solver.solve(Groups(patches.copy(), patches)).patches.reshape(patches.shape)
    errors = [rms(ours - solve_by_definition(solver, group)) for ours, group in zip(solved, patches, strict=True)]
    # Rounding can put a value on the other side of a threshold.
    assert np.quantile(errors, 0.85) < 2e-3
    assert max(errors) < 0.2


def test_rpca_removes_impulses_that_svd_keeps():
    clean = phantoms.head((96, 96))
    noisy = phantoms.with_noise(clean, 5) + 150 * (np.random.default_rng(1).random(clean.shape) < 0.01)
    robust, plain = (
        psnr(clean, lrframe.denoise(noisy, pipeline=one_stage(solver), sigma=5).data)
        for solver in (solvers.Rpca(), solvers.Svd())
    )
    assert robust > plain + 3
