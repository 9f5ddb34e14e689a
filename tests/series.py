"""Small DICOM series, written with pydicom alone."""

import numpy as np
import pydicom
from pydicom import Dataset, FileMetaDataset, uid

PATIENT = "Zzyzx^Quentin"
CLASSES = {
    "CT": uid.CTImageStorage,
    "MR": uid.MRImageStorage,
    "PT": uid.PositronEmissionTomographyImageStorage,
    "NM": uid.NuclearMedicineImageStorage,
    "US": uid.UltrasoundImageStorage,
}


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def write_file(path, pixels, *, change=None, **values):
    modality = values.get("Modality", "CT")
    is_colour = values.get("PhotometricInterpretation") == "RGB"
    header = item(
        SOPClassUID=CLASSES[modality],
        SOPInstanceUID=uid.generate_uid(),
        StudyInstanceUID="2.25.1",
        SeriesInstanceUID="2.25.2",
        FrameOfReferenceUID="2.25.3",
        SeriesNumber=4,
        Modality=modality,
        Manufacturer="Acme",
        PatientName=PATIENT,
        PatientID="Zzyzx1",
        ImageType=["ORIGINAL", "PRIMARY", "AXIAL"],
        PixelSpacing=[0.5, 0.75],
        SliceThickness=2,
    )
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    header.set_pixel_data(
        pixels,
        "RGB" if is_colour else "MONOCHROME2",
        values.get("BitsStored", 8 * pixels.itemsize),
        generate_instance_uid=False,
    )
    header.update(values)
    if change:
        change(header)
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)


def write_series(folder, slices, *, positions=None, each=lambda index: {}, prefix="", **values):
    """Write (slices, rows, columns) as axial CT, 2 mm apart, unless `values` or `each` say otherwise."""
    for index, pixels in enumerate(slices):
        position = (0, 0, 2 * index) if positions is None else positions[index]
        defaults = {
            "InstanceNumber": index + 1,
            "ImagePositionPatient": [round(float(value), 4) for value in position],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            **({"RescaleSlope": 1, "RescaleIntercept": 0} if values.get("Modality") != "MR" else {}),
        }
        write_file(folder / f"{prefix}{index:03}.dcm", pixels, **(defaults | values | each(index)))
    return folder


def ramp(count, dtype=np.int16):
    """Return slices in which no two pixels are alike."""
    return np.arange(count * 6 * 8, dtype=dtype).reshape(count, 6, 8)


def as_slices(data):
    """Turn the values of a placed image back into (..., slices, rows, columns)."""
    return data[:, ::-1].T


def read_series(folder):
    return [pydicom.dcmread(path) for path in sorted(folder.iterdir())]


def physical(folder):
    return np.stack(
        [one.pixel_array * float(one.RescaleSlope) + float(one.RescaleIntercept) for one in read_series(folder)]
    )
