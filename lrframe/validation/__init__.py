"""Score pipelines on images with a known truth."""

from lrframe.validation.run import Score, run_suite
from lrframe.validation.suite import Suite, load_suite

__all__ = ["Score", "Suite", "load_suite", "run_suite"]
