"""Measures and solvers with their default parameters."""

import importlib.util

import numpy as np
from threadpoolctl import threadpool_limits

from lrframe import linalg, phantoms
from lrframe.metrics import psnr
from lrframe.plugin import Groups
from lrframe.plugin.registry import installed
from lrframe_plugins import solvers
from lrframe_plugins.similarity import DeepFeatures, Knn, Semantic
from tests.benchmarks.common import brainweb, heading, ours, peer_on_brainweb, reference, row, timed
from tests.plugins.definitions import solve_by_definition
from tests.support import one_stage, sample_groups

MEASURES = ["knn", "euclidean", "weighted-euclidean", "block-matching", "weighted-patch", "kmeans"]
SOLVERS = ["svd", "weighted-svd", "rsvd", "tsvd", "hosvd", "wnnm"]


def pairs():
    clean, (noisy, _, peer_seconds), find = brainweb(), peer_on_brainweb(5), installed().find
    heading("", *(f"`{solver}`" for solver in SOLVERS))
    for measure in MEASURES:
        cells = []
        for solver in SOLVERS:
            pipeline = one_stage(find("solver", solver).target(), find("similarity", measure).target())
            ours(noisy[:24, :24, :24], pipeline=pipeline, sigma=12.75)
            result, seconds = ours(noisy, pipeline=pipeline, sigma=12.75)
            gain = psnr(clean, result.data, mask=clean > 10) - psnr(clean, noisy, mask=clean > 10)
            cells.append(f"{gain:.1f} dB, {peer_seconds / seconds:.0f}x")
        row(f"`{measure}`", *cells)


@threadpool_limits.wrap(1)
def kernels():
    patches = sample_groups(128, (64, 4, 4, 4))
    heading("solver", "µs a group", "speed over a NumPy loop")
    for solver in (plugin() for plugin in solvers.register_plugins() if plugin.name != "tensor-mppca"):
        batched = min(timed(solver.solve, Groups(patches, patches))[1] for _ in range(6))
        looped = min(sum(timed(solve_by_definition, solver, group)[1] for group in patches) for _ in range(2))
        row(f"`{solver.name}`", f"{1e6 * batched / len(patches):.0f}", f"{looped / batched:.0f}x")
    square = np.ones((2048, 2048), np.float32)
    peak = 2 * 2048**3 / min(timed(np.matmul, square, square)[1] for _ in range(3))
    heading("kernel, at order 64", "GFLOP/s", f"share of BLAS's matrix product ({peak / 1e9:.0f} GFLOP/s)")
    # In cubes of the order: half a product for a Gram matrix, 4/3 to make it tridiagonal, 1 to invert it by Cholesky,
    # and 2 for a whole product.
    for name, work, arguments, cubes in [
        ("`singular_squares`", linalg.singular_squares, [patches], 1 + 4 / 3),
        ("`ridge_filter`", linalg.ridge_filter, [patches, patches, 64.0], 1 + 1 + 2),
    ]:
        rate = cubes * 64**3 * len(patches) / min(timed(work, *arguments)[1] for _ in range(20))
        row(name, f"{rate / 1e9:.0f}", f"{rate / peak:.0%}")


def learned():
    measures = {"`knn`": Knn(), "`semantic`, true labels": Semantic()}
    if importlib.util.find_spec("transformers"):
        measures |= {"`deep-features`": DeepFeatures(), "`deep-features`, `share = 1`": DeepFeatures(share=1)}
    cases = [
        (brainweb()[:, :, 90], 12.75),
        (brainweb()[:, :, 90], 38),
        (reference("reference/retina.png").data[200:456, 50:306], 12),
    ]
    heading("measure", "BrainWeb slice, 5%", "BrainWeb slice, 15%", "retina, sigma 12", "seconds")
    for name, measure in measures.items():
        scores = []
        for clean, sigma in cases:
            labels = np.digitize(clean, np.quantile(clean, [0.2, 0.4, 0.6, 0.8])) if measure.needs_labels else None
            result, seconds = ours(
                phantoms.with_noise(clean, sigma), pipeline=one_stage(None, measure), sigma=sigma, labels=labels
            )
            scores.append(f"{psnr(clean, result.data):.2f}")
        row(name, *scores, f"{seconds:.2f}")


SECTIONS = {"pairs": pairs, "kernels": kernels, "learned": learned}
