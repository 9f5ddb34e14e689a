"""Write images as one derived series, with a file for each of the source's."""

import logging
import os
import tomllib
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pydicom

import lrframe
from lrframe._core.threads import Workers
from lrframe.errors import InputError, located
from lrframe.image import Image
from lrframe.io.atomic import check_folder_writable, check_writable, written_folder, written_together
from lrframe.io.dicom.derived import Derivation, derived_uid
from lrframe.io.dicom.encoding import Picture, choose_encodings, encode
from lrframe.io.dicom.frames import Instance
from lrframe.io.dicom.geometry import pictures_of, placed_frames
from lrframe.io.dicom.reading import DENOISED, Part, header_of, sample_of
from lrframe.io.dicom.replacing import check_one_series
from lrframe.io.dicom.replacing import is_own_output as is_own_output
from lrframe.io.dicom.tags import quietly
from lrframe.io.guard import protecting
from lrframe.io.names import DICOM_SUFFIXES, FUSED

_log = logging.getLogger(__name__)


def check_target(images: Sequence[Image], target: Path, overwrite: bool) -> None:
    """Raise now whatever can be known before the values are."""
    with located(target):
        series = _parts_of(images)[0].series
        is_file = target.suffix.lower() in DICOM_SUFFIXES
        if is_file and len(series.instances) > 1:
            raise InputError(f"the series has {len(series.instances)} files; name a folder")
    with protecting(series.paths):
        if is_file:
            check_writable(target, overwrite)
        else:
            check_folder_writable(target, overwrite, check_one_series)


def write_series(images: Sequence[Image], target: Path) -> None:
    """Frames that are in none of the images are copied as they were."""
    with located(target), quietly():
        writer = _Writer(images)
        if target.suffix.lower() in DICOM_SUFFIXES:
            with written_together() as create:
                clipped = writer.write(0, create(target))
        else:
            with written_folder(target) as folder, Workers() as workers:
                paths = [folder / name for name in _file_names(writer.instances)]
                clipped = sum(workers.map(lambda number: writer.write_file(number, paths[number]), range(len(paths))))
    # Denoising overshoots a little beside saturated pixels. The scanner would have stored those at the limit too.
    if clipped and images[0].record is None:
        _log.warning("%d values lie outside the range that this series can store, and were clipped to it.", clipped)


def _parts_of(images: Sequence[Image]) -> list[Part]:
    parts = [image.source.details if image.source else None for image in images]
    for image, part in zip(images, parts, strict=True):
        if not isinstance(part, Part):
            raise InputError("DICOM is written from a DICOM source; give the series that it came from with --like")
        if image.data.shape != part.shape or not np.allclose(image.affine, part.affine):
            raise InputError("the image is no longer on the grid of its DICOM series")
        if image.data.dtype.kind == "c":
            raise InputError("complex values cannot be stored in DICOM; save their magnitude")
    found = [part for part in parts if isinstance(part, Part)]
    if len({part.series for part in found}) != 1 or len({id(part.stack) for part in found}) < len(found):
        raise InputError("images that are saved together must be different parts of one series, loaded together")
    return found


class _Writer:
    def __init__(self, images: Sequence[Image]) -> None:
        parts = _parts_of(images)
        series, self._originals = parts[0].series, parts[0].originals
        self.instances = series.instances
        self._pictures: dict[Instance, list[Picture]] = defaultdict(list)
        for image, part in zip(images, parts, strict=True):
            values = pictures_of(image.data, part.stack)
            padding = None if image.padding is None else pictures_of(image.padding, part.stack)
            for frame, place in placed_frames(part.stack):
                picture = Picture(frame, values[place], None if padding is None else padding[place])
                self._pictures[frame.instance].append(picture)
        # Frames that are only copied keep their scale, and may share it with the others.
        change = _change(images[0], parts[0]) if len(series.stacks) == 1 and not self._originals else None
        self._encodings = choose_encodings(self.instances, self._pictures, change)
        checksums = [_checksum(picture.values) for group in self._pictures.values() for picture in group]
        sources, description = [instance.uid for instance in self.instances], _description(images[0].record)
        series_uid = derived_uid(series.uid, series.number, sources, description, checksums)
        self._derivations = {
            True: Derivation(series_uid, description),
            False: Derivation(series_uid, "Copied unchanged by lrframe, beside images that it processed."),
        }

    def write(self, number: int, file: BinaryIO) -> int:
        instance = self.instances[number]
        pictures, encoding = self._pictures.get(instance, []), self._encodings[instance]
        stored, clipped = encode(header_of(instance), pictures, self._originals.get(instance), encoding)
        try:
            dataset = self._derivations[bool(pictures)].dataset(instance, number, stored, encoding)
            pydicom.dcmwrite(file, dataset, enforce_file_format=True)
        except OSError, MemoryError:
            raise
        except Exception as error:
            # The library's own words could quote the header.
            raise InputError(f"the header of {instance.path.name} is damaged ({type(error).__name__})") from error
        return clipped

    def write_file(self, number: int, path: Path) -> int:
        with path.open("xb") as file:
            clipped = self.write(number, file)
            file.flush()
            os.fsync(file.fileno())
        return clipped


def _checksum(values: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(values).data)


def _change(image: Image, part: Part) -> float:
    changes = sample_of(image.data).astype(float) - part.sample
    return float(np.sqrt(np.sum(changes**2) / max(np.count_nonzero(changes), 1)))


def _description(record: str | None) -> str:
    version = f" {lrframe.__version__}"
    if record is None:
        return f"Written by lrframe{version}. Not for diagnosis."
    if FUSED in record:
        return f"{FUSED}. Not for diagnosis."
    noise = tomllib.loads(record).get("record", {}).get("noise")
    found = f", for {noise['model']} noise of sigma {noise['sigma']:.4g}" if noise else ""
    return f"{DENOISED}{version} with local low-rank approximation{found}. Not for diagnosis."


def _file_names(instances: list[Instance]) -> list[str]:
    """Keep the sources' names, unless two from different folders are the same."""
    names = [instance.path.name for instance in instances]
    if len({name.lower() for name in names}) == len(names):
        return names
    return [f"{number:0{len(str(len(names)))}}.dcm" for number in range(1, len(names) + 1)]
