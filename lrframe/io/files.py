"""Load and save an image in the format that its path gives."""

import contextlib
import functools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from lrframe.errors import InputError, located
from lrframe.image import Image
from lrframe.io import single
from lrframe.io.archives import unpacked
from lrframe.io.atomic import check_folder_writable, check_writable, written_together
from lrframe.io.formats import Nifti, Pair, format_of, suffixes_in_words
from lrframe.io.guard import check_not_input, protect, protecting
from lrframe.io.names import DICOM_SUFFIXES, is_dicom_source, is_dicom_target, record_path

type PathLike = str | os.PathLike[str]

_log = logging.getLogger(__name__)


def load(path: PathLike, *, series: str | int | None = None) -> Image:
    """Read a file of any installed format, or a DICOM file, folder, DICOMDIR or .zip. Values come in physical units.

    `series` picks one of several DICOM series, or a part of one, by its name in `lrframe info`. Of a series with
    several parts, such as magnitude and phase, this returns the main one.

    Examples
    --------
    >>> lrframe.save(lrframe.Image(phantoms.head((32, 32, 16))), "scan.nii.gz")
    >>> image = lrframe.load("scan.nii.gz")
    >>> image.data.shape, image.axes
    ((32, 32, 16), 'xyz')
    """
    return _load(Path(path), series, only_main=True)[0]


def load_parts(path: PathLike, *, series: str | int | None = None) -> list[Image]:
    """As `load`, but return every part of a DICOM series that is worth denoising.

    Examples
    --------
    >>> lrframe.save(lrframe.Image(phantoms.head((32, 32, 16))), "scan.nii.gz")
    >>> [part.data.shape for part in lrframe.load_parts("scan.nii.gz")]
    [(32, 32, 16)]
    """
    return _load(Path(path), series, only_main=False)


def load_scan(source: Path, series: str | int | None, like: PathLike | None) -> list[Image]:
    """With `like`, it is that folder from which `series` picks."""
    return [on_grid_of(load(source), load(like, series=series))] if like else load_parts(source, series=series)


def _load(path: Path, wanted: str | int | None, *, only_main: bool) -> list[Image]:
    if not holds_dicom(path):
        if wanted is not None:
            raise InputError(f"{path}: is not DICOM, so --series has nothing to pick from")
        return [single.read(path)]
    # Each format's library loads only when it is needed.
    from lrframe.io.dicom import listing, reading, survey

    with unpacked(path) as place, located(path):
        series, part = listing.choose(survey.survey(place, to_load=True), wanted)
        protect(series.paths)
        stacks = series.main_stacks if part is None else [series.stacks[part]]
        if only_main and len(stacks) > 1:
            _log.warning("Series %s has %d parts, and this is the first; see lrframe info.", series.label, len(stacks))
        return reading.read_series(series, path, stacks[:1] if only_main else stacks)


@contextlib.contextmanager
def each_series(path: Path, target: Path, *, overwrite: bool) -> Iterator[list[tuple[str, Callable[[], list[Image]]]]]:
    """Check that a folder can take every series under `path`. Yield their labels, with functions that load them."""
    from lrframe.io.dicom import listing, reading, replacing, survey

    if not holds_dicom(path) or not is_dicom_target(target) or target.suffix.lower() in DICOM_SUFFIXES:
        raise InputError("--series all needs DICOM as its input, and a folder as its output")
    with unpacked(path) as place:
        with located(path):
            found = survey.survey(place)
            listing.choose(found[:1], None)
        with protecting(file for series in found for file in series.paths):
            check = functools.partial(replacing.check_only_these_series, labels={series.label for series in found})
            check_folder_writable(target, overwrite, check)
        yield [(series.label, functools.partial(reading.read_files, series.paths)) for series in found]


def holds_dicom(path: Path) -> bool:
    with located(path):
        try:
            if not (path.is_file() or path.is_dir()):
                raise InputError("no such file")
            return is_dicom_source(path)
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}") from error


def save(
    image: Image | Sequence[Image],
    path: PathLike,
    *,
    dtype: DTypeLike | None = None,
    overwrite: bool = False,
    like: Image | PathLike | None = None,
) -> None:
    """Write an image with its sidecars and its record. All of them appear, or none.

    Values are stored as float32, or in their own type if that is wider, unless `dtype` says otherwise. A PNG keeps
    the bit depth of its source. Integers are rounded, and values that do not fit are clipped and counted in a warning.

    A folder or a .dcm file as `path` gives a derived DICOM series. The image must come from DICOM, or be on the grid
    of the series given as `like`. Several parts of one series can be saved together.

    Examples
    --------
    >>> lrframe.save(lrframe.Image(np.full((8, 8), 2.7)), "scan.nii.gz", dtype="int16")
    >>> float(lrframe.load("scan.nii.gz").data[0, 0])
    3.0
    """
    path, images = Path(path), _as_images(image, like)
    check_output(images, path, dtype=dtype, overwrite=overwrite, with_record=images[0].record is not None)
    if not is_dicom_target(path):
        single.write(images[0], path, dtype, overwrite)
        return
    from lrframe.io.dicom.writing import write_series

    write_series(images, path)
    with written_together(removing=[record_path(path)]) as create:
        if (record := images[0].record) and len(images) == 1 and "stage]]" in record:
            create(record_path(path)).write(record.encode())


def check_output(
    image: Image | Sequence[Image],
    path: PathLike,
    *,
    dtype: DTypeLike | None = None,
    overwrite: bool = False,
    with_record: bool = True,
) -> None:
    """Raise now whatever saving the denoised `image` would raise after the work."""
    path, images = Path(path), _as_images(image, None)
    is_from_dicom = images[0].source is not None and images[0].source.is_dicom
    if not is_dicom_target(path):
        if len(images) > 1:
            raise InputError(
                f"{path}: one file cannot hold the {len(images)} parts of this series; name a folder to write DICOM, "
                "or pick a part with --series (see lrframe info)"
            )
        single.plan(images[0], path, dtype, overwrite, with_record=with_record)
    elif not is_from_dicom:
        problem = "is a folder" if path.is_dir() else "unknown file type"
        raise InputError(
            f"{path}: {problem}; name a file that ends in one of {suffixes_in_words(to_write=True)}. "
            "To write DICOM, give the series that the image came from with --like"
        )
    elif dtype is not None:
        raise InputError(f"{path}: DICOM keeps the type of its source, so --dtype cannot be used")
    else:
        from lrframe.io.dicom.writing import check_target

        check_target(images, path, overwrite)
        check_not_input(record_path(path))
        if with_record:
            check_writable(record_path(path), overwrite or not path.exists())


def type_as_stored(image: Image, path: Path) -> np.dtype | None:
    """Return the type of the image's source, unless that needs a slope and the format of `path` has none."""
    # Imported here because nibabel is slow to load.
    from lrframe.io import nifti

    kind, header = format_of(path), nifti.header_of(image)
    if image.source and (isinstance(kind, Nifti | Pair) or header is None or nifti.scaling_of(header) == (1, 0)):
        return image.source.dtype
    return None


def _as_images(image: Image | Sequence[Image], like: Image | PathLike | None) -> list[Image]:
    images = list(image) if isinstance(image, list | tuple) and image else [image]
    checked = [one for one in images if isinstance(one, Image)]
    if len(checked) < len(images):
        raise InputError(f"save takes an Image, such as result.image or Image(array), not {type(image).__name__}")
    if like is None:
        return checked
    model = like if isinstance(like, Image) else load(like)
    return [on_grid_of(one, model) for one in checked]


def on_grid_of(image: Image, series: Image) -> Image:
    """Give an image the header of the DICOM series that it came from."""
    from lrframe.io.dicom.like import placed_like

    return placed_like(image, series)
