"""Find the setting that just keeps a bound, in few tries."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_CLOSE_ENOUGH, _MOST_TRIES = 0.985, 40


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
