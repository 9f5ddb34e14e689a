"""Image files in and out. Formats know nothing of the algorithms."""

from lrframe.io.files import check_output, holds_dicom, load, load_parts, save

__all__ = ["check_output", "holds_dicom", "load", "load_parts", "save"]
