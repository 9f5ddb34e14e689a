"""Choose the blocks, and the setting that just keeps a bound."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lrframe._core.arrays import Array
from lrframe._core.threads import Workers
from lrframe.compression.blocks import Blocking
from lrframe.compression.model import Analysis
from lrframe.engine import Grid
from lrframe.errors import InputError
from lrframe.tensor.algebra import squared_norm

_LAYOUTS = {3: [(6, 1.0), (9, 0.8), (14, 0.7), (12, 0.0)], 2: [(8, 1.0), (16, 0.8), (32, 0.5)]}
"""Sides and overlaps to try, by the image's dimensions."""
_TRIAL_VALUES, _LEAST_TRIAL_SIDE = 3_000_000, 32
_LONGEST_GLOBAL_SIDE = 5000
_CLOSE_ENOUGH, _MOST_TRIES = 0.985, 40


def analysed(volumes: Array, unit: float, grid: Grid, rms_error: float, blocks: int | str) -> Analysis:
    """Return the analysis in the blocks asked for, or in those that take the fewest bytes at about an error.

    The error, like the model, counts in multiples of `unit`.
    """
    shape = grid.shape
    if blocks == "global":
        if max(shape) > _LONGEST_GLOBAL_SIDE:
            raise InputError(f"a global basis has {_LONGEST_GLOBAL_SIDE} entries at most; use blocks")
        return Analysis(volumes, unit, Blocking(shape, shape, (0,) * len(shape)))
    if blocks != "auto" and not (isinstance(blocks, int) and 2 <= blocks <= 256):
        raise InputError(f"blocks = {blocks!r}: should be auto, global, or a side from 2 to 256")
    layouts = [(blocks, 0.8)] if isinstance(blocks, int) else _LAYOUTS[grid.dimensions]
    boxes = [(tuple(grid.box(side, shape)), overlap) for side, overlap in layouts]
    if len(boxes) > 1:
        with Workers() as workers:
            sizes = list(workers.map(functools.partial(_trial_size, _middle(volumes), unit, rms_error), boxes))
        boxes = [boxes[int(np.argmin(sizes))]]
    return Analysis(volumes, unit, Blocking.near(shape, *boxes[0]))


def _middle(volumes: Array) -> Array:
    """Return the part of an image on which blocks are tried."""
    count, *shape = volumes.shape
    box = list(shape)
    while count * math.prod(box) > _TRIAL_VALUES and max(box) > _LEAST_TRIAL_SIDE:
        box[int(np.argmax(box))] = int(0.9 * max(box))
    starts = np.subtract(shape, box) // 2
    return volumes[: _TRIAL_VALUES // math.prod(box), *map(slice, starts, starts + box, strict=True)]


def _trial_size(volumes: Array, unit: float, rms_error: float, layout: tuple[tuple[int, ...], float]) -> float:
    """Return the bytes that some volumes take in some blocks, at about an error."""
    analysis = Analysis(volumes, unit, Blocking.near(volumes.shape[1:], *layout))
    model = analysis.model(analysis.step_for(rms_error))
    squares = sum(squared_norm(part - np.divide(volumes[layer], unit, dtype=float)) for layer, part in model.layers())
    # Near any working point, one bit on each coefficient that is kept halves the error.
    shortfall = math.log2(max(math.sqrt(squares / volumes.size) / rms_error, 0.1))
    return sum(map(len, model.stored()[1].values())) + shortfall * np.count_nonzero(model.core) / 2


def largest_within(attempt: Callable[[float], tuple[float, Any]], guess: float) -> Any:
    """Return the outcome at nearly the largest setting that costs 1 at most, or None. Costs rise with it."""
    within, beyond, best = (0.0, 0.0), (math.inf, math.inf), None
    for tries in range(_MOST_TRIES):
        cost, outcome = attempt(guess)
        if cost <= 1:
            if tries > 3 and cost == within[1] > 0:
                return outcome
            within, best = (guess, cost), outcome
        else:
            beyond = guess, cost
        if within[1] > _CLOSE_ENOUGH or beyond[0] < 1.003 * within[0] or (best and tries > 12):
            break
        aim = (1 + _CLOSE_ENOUGH) / 2
        if within[1] and beyond[0] < math.inf:
            share = np.clip(math.log(aim / within[1]) / math.log(beyond[1] / within[1]), 0.1, 0.9)
            guess = within[0] * (beyond[0] / within[0]) ** float(share)
        elif within[0] and beyond[0] < math.inf:
            guess = math.sqrt(within[0] * beyond[0])
        else:
            guess *= float(np.clip((aim / max(cost, 1e-9)) ** (1.5 + tries), 0.05, 20))
    return best
