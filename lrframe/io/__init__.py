"""Image files in and out. Formats know nothing of the algorithms."""

from lrframe.io.files import RECORD_SUFFIX, check_output, load, save

__all__ = ["RECORD_SUFFIX", "check_output", "load", "save"]
