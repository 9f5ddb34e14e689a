"""Turn a series into images, keeping all that is needed to write it back."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from lrframe._core.arrays import Array, Mask, Shape
from lrframe._core.threads import Workers
from lrframe.errors import InputError, located
from lrframe.image import Image, Source
from lrframe.io.contents import non_image_series
from lrframe.io.dicom.codecs import check_size, decode
from lrframe.io.dicom.conversion import sidecars_of
from lrframe.io.dicom.frames import Frame, Instance
from lrframe.io.dicom.geometry import affine_of, missing_slices, pictures_of, placed_frames
from lrframe.io.dicom.philips import in_acquired_order, needs_ordering
from lrframe.io.dicom.stacks import Stack, listed
from lrframe.io.dicom.survey import Series, read_header, survey_files
from lrframe.io.dicom.tags import Tags, first_item, quietly
from lrframe.io.dicom.timing import timing_of
from lrframe.io.sidecars import units_of
from lrframe.io.storage import check_fits

DENOISED = "Denoised by lrframe"
PALETTE = "PALETTE COLOR"

_log = logging.getLogger(__name__)
_SAMPLE_SIZE = 50_000
_SPECTRAL_REGION = 3


@dataclass(frozen=True, eq=False)
class Part:
    """Where an image came from in a series."""

    series: Series
    stack: Stack
    affine: Array
    shape: Shape
    originals: dict[Instance, Array] = field(repr=False)
    """The stored values of the files that the image alone could not rebuild."""
    sample: Array = field(repr=False)
    """Some of the values as they were read, to tell how much was done to them."""


def sample_of(data: Array) -> Array:
    places = np.linspace(0, data.size - 1, min(data.size, _SAMPLE_SIZE)).astype(np.intp)
    return data[np.unravel_index(places, data.shape, order="F")]


def header_of(instance: Instance) -> Dataset:
    if instance.header is None:
        instance.header = read_header(instance.path)
    return instance.header


def stored_type(header: Dataset) -> np.dtype:
    tags = Tags(header)
    return np.dtype(f"{'ui'[tags.number('PixelRepresentation') > 0]}{max(int(tags.number('BitsAllocated')) // 8, 1)}")


def padding_range(header: Dataset) -> tuple[int, int] | None:
    """Return the lowest and highest stored value that mean "outside the image"."""
    tags, dtype = Tags(header), stored_type(header)
    ends = [*_stored_numbers(tags, "PixelPaddingValue"), *_stored_numbers(tags, "PixelPaddingRangeLimit")]
    if not ends or "PixelPaddingValue" not in header or tags.number("SamplesPerPixel", 1) > 1:
        return None
    # Writers mix up the signed and unsigned forms, so take the bits.
    values = np.array(ends).astype(np.int16 if dtype.kind == "i" else np.uint16)
    return int(values.min()), int(values.max())


def _stored_numbers(tags: Tags, keyword: str) -> list[int]:
    return [int(value) for value in tags.numbers(keyword)[:1]]


def read_series(series: Series, path: Path, stacks: list[Stack]) -> list[Image]:
    """Return an image for each of some of the series' stacks."""
    if others := [
        f"{number} ({one.kind})" for number, one in enumerate(series.stacks, 1) if not any(one is s for s in stacks)
    ]:
        _log.info("Left as it is: part %s of series %s.", listed(others), series.label)
    with quietly():
        canvases = list(map(_canvas_for, stacks))
        wanted = defaultdict(list)
        for canvas in canvases:
            for frame, place in placed_frames(canvas.stack):
                wanted[frame.instance].append((canvas, frame, place))

        def read_instance(instance: Instance) -> Array | None:
            with _using(instance):
                header, stored = _read_pixels(instance)
                padding, shown = padding_range(header), stored
                if is_palette := Tags(header).word("PhotometricInterpretation") == PALETTE:
                    shown = apply_color_lut(stored, header)
                for canvas, frame, place in wanted[instance]:
                    canvas.paint(place, frame, shown[frame.place], None if is_palette else padding)
            return stored if len(series.stacks) > 1 or is_palette or _has_spare(stored, wanted[instance]) else None

        instances = series.instances
        with Workers() as workers:
            kept = zip(instances, workers.map(read_instance, instances), strict=True)
            originals = {instance: stored for instance, stored in kept if stored is not None}
        return [canvas.image(series, path, originals) for canvas in canvases]


def read_files(paths: list[Path]) -> list[Image]:
    """Return the main parts of the one series that some files hold."""
    found = survey_files(paths, to_load=True)
    if len(found) != 1:
        raise InputError("its files have changed since they were listed")
    return read_series(found[0], paths[0].parent, found[0].main_stacks)


@contextmanager
def _using(instance: Instance) -> Iterator[None]:
    with located(f"{instance.path.name} cannot be used"):
        try:
            yield
        except InputError, MemoryError:
            raise
        except Exception as error:
            raise InputError(f"it is truncated or damaged ({type(error).__name__})") from error


def _canvas_for(stack: Stack) -> _Canvas:
    first = stack.first.instance
    with _using(first):
        check_size(header_of(first), first.size)
    if needs_ordering(stack, Tags(header_of(first))):
        for frame in stack.frames:
            with _using(frame.instance):
                header_of(frame.instance)
        stack = in_acquired_order(stack)
    return _Canvas(stack, header_of(stack.first.instance))


def _read_pixels(instance: Instance) -> tuple[Dataset, Array]:
    header = header_of(instance)
    stored = decode(header)
    del header.PixelData
    for tag in [tag for tag, element in header.items() if element.value is None]:
        # Loads any other long value now, so that saving does not need the file.
        header.get_item(tag)
    return header, stored


def _has_spare(stored: Array, uses: list[tuple[_Canvas, Frame, Shape]]) -> bool:
    """Tell whether a mosaic's unused tiles hold anything."""
    frames = [frame for _, frame, _ in uses]
    if frames[0].shape == stored.shape[1:3]:
        return False
    return bool(np.count_nonzero(stored) > sum(np.count_nonzero(stored[frame.place]) for frame in frames))


class _Canvas:
    """The values of one stack, filled in file by file."""

    def __init__(self, stack: Stack, header: Dataset) -> None:
        self.stack, self._header = stack, header
        is_colour = stack.first.is_colour
        in_space = stack.spatial_shape
        self._axes = "xyz"[: len(in_space)] + "t" * len(stack.series_shape) + "c" * is_colour
        shape = in_space + stack.series_shape + (3,) * is_colour
        check_fits(shape, stored_type(header))
        self._data = np.empty(shape, np.promote_types(stored_type(header), np.float32), order="F")
        # Pages that no padding touches take no memory.
        self._padding: Mask = np.zeros(shape, bool, order="F")
        self._has_padding = False
        self._pictures, self._padded = pictures_of(self._data, stack), pictures_of(self._padding, stack)

    def paint(self, place: Shape, frame: Frame, stored: Array, padding: tuple[int, int] | None) -> None:
        picture = self._pictures[place]
        if stored.shape != picture.shape:
            raise InputError(f"its pixels do not fit its photometric interpretation, {frame.colour}")
        if frame.slope == 1 and frame.intercept.is_integer():
            np.add(stored, frame.intercept, out=picture, dtype=picture.dtype)
        else:
            picture[...] = stored * frame.slope + frame.intercept
        if padding is not None:
            low, high = padding
            is_padding = stored == low if low == high else (stored >= low) & (stored <= high)
            if is_padding.any():
                self._padded[place], self._has_padding = is_padding, True

    def image(self, series: Series, path: Path, originals: dict[Instance, Array]) -> Image:
        stack = self.stack
        affine, misfit = affine_of(stack)
        if stack.is_placed and (gaps := missing_slices(stack)):
            _log.warning("In series %s, %s.", series.label, gaps)
        self._exclude_spectra()
        timing = timing_of(stack, series.modality)
        labelling = tuple(frame.labelling for frame in stack.slices[0])
        is_asl = {"control", "label"} <= {kind for kind, _ in labelling}
        sidecars, notes = sidecars_of(stack, affine, series.modality, timing, is_asl=is_asl)
        part = Part(series, stack, affine.copy(), self._data.shape, originals, sample_of(self._data))
        contents = "asl" if is_asl else stack.first.contents
        source = Source(
            path,
            stored_type(self._header),
            has_geometry=stack.is_placed,
            details=part,
            sidecars=sidecars,
            is_dicom=True,
            seconds=timing.seconds,
            misfit=misfit,
            notes=tuple(notes),
            contents=non_image_series(stack.kind, stack.first.is_derived, series.description) or contents,
            labelling=labelling if is_asl else (),
        )
        of_frame = first_item(first_item(self._header, "PerFrameFunctionalGroupsSequence"), "DerivationImageSequence")
        derivation = Tags(of_frame, self._header).word("DerivationDescription")
        return Image(
            self._data,
            affine,
            self._axes,
            source,
            record=f"# {DENOISED}\n" if derivation.startswith(DENOISED) else None,
            modality=series.modality or None,
            padding=self._padding if self._has_padding else None,
            units=units_of(sidecars),
            frame=Tags(self._header).word("FrameOfReferenceUID"),
        )

    def _exclude_spectra(self) -> None:
        """The Doppler spectrum on an ultrasound screen is a graph."""
        for region in map(Tags, self._header.get("SequenceOfUltrasoundRegions") or []):
            if region.number("RegionSpatialFormat") == _SPECTRAL_REGION and not self.stack.is_placed:
                rows, columns = (
                    slice(
                        int(region.number(f"RegionLocationMin{axis}0")),
                        int(region.number(f"RegionLocationMax{axis}1")) + 1,
                    )
                    for axis in "YX"
                )
                self._padding[rows, columns], self._has_padding = True, True
