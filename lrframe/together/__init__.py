"""Denoise several scans on one grid together."""

from lrframe.together.files import denoise_files
from lrframe.together.scans import denoise_together

__all__ = ["denoise_files", "denoise_together"]
