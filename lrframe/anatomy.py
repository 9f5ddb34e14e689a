"""Tell the body from the air around it, roughly."""

import numpy as np

from lrframe.arrays import Array

_SHARE_OF_RANGE = 0.12


def body_threshold(means: Array) -> float:
    """Return the level that the local means in the body pass, and those in air do not.

    An image whose darkest part is far from both zero and CT's air has no air, and is all body.
    """
    low, high = np.quantile(means, [0.02, 0.98]) if len(means) else (0, 0)
    has_air = low < 0.35 * high
    return float(low + _SHARE_OF_RANGE * (high - low)) if has_air and high > low else -np.inf
