"""DICOM series in and out: files -> frames -> stacks -> images, and back as a derived series."""
