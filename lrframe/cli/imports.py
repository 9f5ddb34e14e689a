"""Spare a command an import that it does not need."""

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path

from lrframe.io.formats import Nifti


def load_nibabel_for(paths: Iterable[Path]) -> None:
    """If these are NIfTI files, import nibabel without the pydicom that it would load, a tenth of a small run.

    nibabel needs it only to parse a header's DICOM extension, which lrframe copies as bytes. The library never does
    this, since its caller may want that.
    """
    if "pydicom" in sys.modules or not all(path.name.lower().endswith(Nifti.suffixes) for path in paths):
        return
    sys.modules["pydicom"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("nibabel")
    finally:
        del sys.modules["pydicom"]
