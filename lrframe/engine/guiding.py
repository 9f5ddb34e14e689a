"""Use a guide without depending on it.

Groups that are matched on another image are free of this one's noise, but blind to what only this one shows. Groups
matched on the image itself have the opposite fault. So both run, and their results are averaged where they differ by
much less than the noise. Where they differ by more, as at a lesion that the guide lacks, the image's own prevails.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lrframe._core.limits import require_memory
from lrframe._core.threads import Workers
from lrframe.engine.fill import fill_gaps
from lrframe.engine.scene import Scene

_MOST_SHARE = 0.6
# In noise levels: the difference at which the guided result's share has halved.
_HALVING_DIFFERENCE = 0.6


def with_and_without_guide[Ranks](
    scene: Scene,
    run: Callable[[Scene, Callable[[float], None]], Ranks],
    workers: Workers,
    progress: Callable[[float], None],
) -> Ranks:
    """`run` denoises a scene in place. Where the guide is NaN, the result is the one without it."""
    assert scene.guide is not None
    require_memory(scene.volumes.nbytes * (1 + (scene.pilot is not None)) + 4 * scene.guide.nbytes, "using a guide")
    guide, is_covered = scene.guide.copy(), np.isfinite(scene.guide)
    fill_gaps(guide[None], is_covered[None], workers)
    pilot = None if scene.pilot is None else scene.pilot.copy()
    guided = replace(scene, volumes=scene.volumes.copy(), guide=guide, pilot=pilot)
    run(guided, lambda share: progress(share / 2))
    ranks = run(replace(scene, guide=None), lambda share: progress((1 + share) / 2))
    scale = _HALVING_DIFFERENCE * (1 if scene.level is None else np.asarray(scene.level))
    for own, step in zip(scene.volumes, guided.volumes, strict=True):
        step -= own
        np.add(own, _MOST_SHARE * step / (1 + np.square(step / scale)), out=own, where=is_covered)
    return ranks
