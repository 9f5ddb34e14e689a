"""DICOM beside a bare pydicom loop."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
from pydicom import encaps, uid

import lrframe
from tests.benchmarks import scans
from tests.benchmarks.common import heading, ours, row, timed
from tests.support import DATA

ENCODERS = {
    uid.ExplicitVRLittleEndian: None,
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True, predictor=1, bitspersample=16),
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True),
}


def write_ct(folder, volume, syntax):
    """Give each slice the header of a real scanner's."""
    header = pydicom.dcmread(DATA / "dicom/ct_ge_tilt_uneven/in/12.dcm")
    del header.PixelPaddingValue
    header.RescaleIntercept, header.ImageOrientationPatient = -2000, [1, 0, 0, 0, 1, 0]
    folder.mkdir()
    for index, values in enumerate(volume.T):
        pixels = (values + 2000).astype(np.uint16)
        header.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        header.set_pixel_data(pixels, "MONOCHROME2", 16)
        header.ImagePositionPatient, header.InstanceNumber = [0, 0, index], index
        if encode := ENCODERS[syntax]:
            header.file_meta.TransferSyntaxUID, header.PixelData = syntax, encaps.encapsulate([encode(pixels)])
        header.save_as(folder / f"{index}.dcm")


def dicom():
    volume = scans.ct(500).data
    heading("500 slices of 512 x 512", "seconds to load", "share of a pydicom loop's time")
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for syntax in ENCODERS:
            write_ct(folder := root / syntax, volume, syntax)
            runs = range(1 if syntax.is_compressed else 3)
            loop = min(timed(lambda: [pydicom.dcmread(path).pixel_array for path in folder.iterdir()])[1] for _ in runs)
            seconds = min(timed(lrframe.load, folder)[1] for _ in runs)
            row(syntax.name.partition(",")[0], f"{seconds:.2f}", f"{seconds / loop:.2f}")
        image, reading = timed(lrframe.load, root / uid.ExplicitVRLittleEndian)
        result, denoising = ours(image)
        writing = timed(lrframe.save, result.image, root / "out")[1]
        share = (reading + writing) / (reading + denoising + writing)
        print(f"\nReading and writing take {share:.0%} of a `default` run.")
        heading("`lrframe info` on 10,000 files", "seconds")
        for maker, series in {
            "GE PET": "pet_ge",
            "Philips MR": "mr_philips_dynamic",
            "Siemens MR": "mr_siemens_multiecho",
        }.items():
            shutil.rmtree(root / "many", ignore_errors=True)
            (root / "many").mkdir()
            header = pydicom.dcmread(min((DATA / "dicom" / series / "in").iterdir()))
            for index in range(10_000):
                header.SeriesNumber, header.ImagePositionPatient = index // 100, [0, 0, index % 100]
                header.SOPInstanceUID = uid.generate_uid()
                header.save_as(root / "many" / str(index))
            row(
                maker,
                f"{timed(subprocess.check_output, [sys.executable, '-m', 'lrframe', 'info', root / 'many'])[1]:.1f}",
            )


SECTIONS = {"dicom": dicom}
