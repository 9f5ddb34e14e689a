"""Search a pipeline's parameters on one image, with or without a clean one."""

from lrframe.tuning.outcome import Trial, Tuning
from lrframe.tuning.search import tune

__all__ = ["Trial", "Tuning", "tune"]
