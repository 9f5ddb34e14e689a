"""What a stage means, on any device: the order of its passes, what a round denoises, and how its result counts.

With y the noisy image and p the pilot, which is the result so far, one round does this:

    source = y - (1 - feedback) (y - p)
    level  = noise_scale sqrt(|variance - mean((y - source)^2)|)
    result = p + mix (denoise(source, level) - p)

With no pilot, the source is y at its own level, and the result is not mixed.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lrframe._core.arrays import Array, Floats
from lrframe.engine.grid import Grid
from lrframe.engine.scene import Scene
from lrframe.engine.stage import AnyStage, Stage

_RESTORE_WIDTH, _FLATTEN_WIDTH = 1.0, 2.0
_LEAST_NOISE_LEFT = 0.02


class Round(NamedTuple):
    """Match, solve and blend once, with the stage at this place in the list."""

    stage: int
    has_pilot: bool


class Restoration(NamedTuple):
    """Add ``share * blur(y - p)`` to the result so far. The Gaussian has a width in voxels along each axis."""

    share: float
    widths: Array


class Flattening(NamedTuple):
    """Take the detail ``d = p - blur(p)`` out of the result so far, where ``blur(d^2)`` is under ``(limit level)^2``.

    A group's mean keeps the noise on which its patches were matched. On flat ground that is all the detail there is.
    """

    limit: float
    widths: Array


type AnyPass = Round | Restoration | Flattening


def flat_share(ratio: Any) -> Any:
    """Return how much of the detail goes, given its energy over the limit's: all under 0.7, and none over 1.5."""
    square = ratio * ratio
    fourth = square * square
    return np.float32(1) / (np.float32(1) + fourth * fourth)


def schedule(stages: Sequence[Stage], scene: Scene, grid: Grid) -> list[AnyPass]:
    """Return the passes over the image, in order."""
    passes: list[AnyPass] = []
    for index, stage in enumerate(stages):
        for _ in range(stage.iterations):
            passes.append(Round(index, has_pilot=bool(passes) or scene.pilot is not None))
            if stage.restore:
                # Little of the noise is in the smooth part of what was removed, but faint lesions are.
                passes.append(Restoration(stage.restore, _RESTORE_WIDTH * grid.blur_shape))
            # In a series, faint and smooth components hold its changes.
            if stage.flatten and (len(scene.volumes) == 1 or scene.is_unrelated):
                passes.append(Flattening(stage.flatten, _FLATTEN_WIDTH * grid.blur_shape))
    if scene.quiet_scale:
        passes.append(Restoration(1.0, scene.quiet_scale * grid.blur_shape))
    return passes


class Inputs[Values](NamedTuple):
    """What a round denoises."""

    source: Values
    pilot: Values | None
    """Only for a solver that needs one."""
    levels: Floats
    """The noise's standard deviation in each group."""


def inputs_of_round[Values](
    stage: AnyStage,
    noisy: Values,
    pilot: Values | None,
    variances: Floats,
    *,
    take_out: Callable[[Values, Values, float], tuple[Values, Floats]],
    blurred: Callable[[], Values] | None = None,
) -> Inputs[Values]:
    """Work out what a round denoises, given the noise variance in each group and a device's own arithmetic.

    ``take_out(y, p, share)`` returns ``y - share (y - p)``, and the mean square of ``share (y - p)`` in each group.
    ``blurred()`` returns y under the stage's blur, which stands in for a pilot that a solver needs and lacks.
    """
    needs_pilot = isinstance(stage, Stage) and stage.solver.needs_pilot
    if pilot is None:
        return Inputs(noisy, blurred() if needs_pilot and blurred else None, np.sqrt(variances))
    source = noisy
    taken_out: Floats | float = 0.0
    if stage.feedback < 1:
        source, taken_out = take_out(noisy, pilot, 1 - stage.feedback)
    # The iterative regularisation of WNNM (Gu et al., 2014), with noise_scale as its factor on the level.
    left = np.sqrt(np.abs(variances - taken_out)) * stage.noise_scale
    return Inputs(source, pilot if needs_pilot else None, np.maximum(left, _LEAST_NOISE_LEFT * np.sqrt(variances)))


def share_of_result(stage: AnyStage, *, has_pilot: bool) -> float:
    """Return the weight of a round's result in its average with the pilot."""
    return float(stage.mix) if has_pilot else 1.0


def mix_with_pilot(stage: AnyStage, result: Floats, pilot: Floats | None) -> None:
    """Take that average in place, on the CPU."""
    if pilot is not None and (share := share_of_result(stage, has_pilot=True)) != 1:
        result -= pilot
        result *= share
        result += pilot
