"""A distribution and a level: all that the rest of lrframe knows about noise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lrframe.arrays import Array, Floats
from lrframe.errors import InputError, suggest
from lrframe.noise import rician


class _Transform(NamedTuple):
    """A variance-stabilising transform and its unbiased inverse, on values in units of sigma."""

    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]


_TRANSFORMS = {
    "gaussian": _Transform(lambda values: values, lambda values: values),
    "rician": _Transform(rician.stabilise, rician.unbiased_inverse),
}
MODELS = tuple(_TRANSFORMS)


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise in an image."""

    model: str
    """The distribution: one of `MODELS`."""
    sigma: float | Array
    """The standard deviation in the image's units, as a number or a map. Rician: that of each complex channel."""

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise InputError(f"unknown noise model {self.model!r}; {suggest(self.model, MODELS)}")

    def __str__(self) -> str:
        level = "from a map" if np.ndim(self.sigma) else f"{self.sigma:.4g}"
        return f"{self.model} noise, sigma {level}"

    def stabilise(self, volume: Array) -> Floats:
        """Return a copy of a volume whose noise has variance close to 1."""
        return _TRANSFORMS[self.model].forward(np.divide(volume, self.sigma, dtype=np.float32))

    def restore(self, estimate: Floats) -> Floats:
        """Turn a denoised `stabilise` result into the signal behind it, free of the distribution's bias."""
        return np.multiply(_TRANSFORMS[self.model].inverse(estimate), self.sigma, dtype=np.float32)
