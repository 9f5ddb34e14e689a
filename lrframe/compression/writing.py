"""From an image to a compressed file."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path

from lrframe._core.limits import require_memory
from lrframe.compression.blocks import WORKING_BYTES
from lrframe.compression.encoder import Encoder
from lrframe.denoising.inputs import ImageLike, as_image
from lrframe.errors import InputError
from lrframe.image import Image
from lrframe.io.atomic import check_writable, written_together
from lrframe.io.formats import known_suffix
from lrframe.io.guard import check_not_input
from lrframe.io.names import DICOM_SUFFIXES
from lrframe.io.sidecars import SIDECAR_SUFFIXES


@dataclass(frozen=True)
class Compressed:
    """The errors are measured on what decompressing gives."""

    content: bytes = field(repr=False)
    error: float
    """The Frobenius norm of the difference, over the image's."""
    max_error: float
    ratio: float
    """The size of the image's file, or of the array if it has none, over this one's."""

    def __str__(self) -> str:
        errors = f"a relative error of {self.error:.4g}, and {self.max_error:.4g} at most at any voxel"
        return f"{len(self.content):,} bytes, a ratio of {self.ratio:.3g}, with {errors}"

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        check_target(Path(path), overwrite)
        with written_together() as create:
            create(Path(path)).write(self.content)


def check_target(path: Path, overwrite: bool) -> None:
    check_not_input(path)
    if known_suffix(path) or path.suffix.lower() in (*SIDECAR_SUFFIXES, *DICOM_SUFFIXES):
        raise InputError(f"{path}: a compressed file is no {path.suffix} file; end its name in .lrz")
    check_writable(path, overwrite)


def compress(
    image: ImageLike,
    *,
    error: float | None = None,
    max_error: float | None = None,
    ratio: float | None = None,
    blocks: int | str = "auto",
) -> Compressed:
    """Compress an image to meet one of three bounds. NaN and infinite values are kept exactly.

    Parameters
    ----------
    error : float
        The relative Frobenius error, in physical units.
    max_error : float
        The largest error at any voxel, in physical units.
    ratio : float
        How many times smaller than the image's file the result must be.
    blocks : ``"auto"``, ``"global"`` or a side in voxels

    Examples
    --------
    >>> compressed = lrframe.compress(phantoms.head((64, 64)), max_error=2)
    >>> compressed.max_error <= 2
    True
    >>> compressed.save("head.lrz")
    """
    if [error, max_error, ratio].count(None) != 2:
        raise InputError("give one of --error, --max-error and --ratio")
    if not (0 <= (error or 0) < 1 and 0 <= (max_error or 0) < math.inf and (ratio is None or 1 <= ratio < math.inf)):
        raise InputError(
            "the error should be from 0 to under 1, the largest error at least 0, and the ratio at least 1"
        )
    image = as_image(image, None, None)
    require_memory(float(WORKING_BYTES * image.data.size), "compressing")
    encoder, size = Encoder(image), _file_size(image)
    if ratio is not None:
        outcome = encoder.within_size(size / ratio, blocks)
    elif error:
        outcome = encoder.within_error(error, blocks)
    else:
        outcome = encoder.within_max_error(max_error or 0.0, blocks)
    return Compressed(*outcome, size / len(outcome.content))


def _file_size(image: Image) -> int:
    if image.source is None:
        return image.data.nbytes
    series = getattr(image.source.details, "series", None)
    try:
        return sum(path.stat().st_size for path in (series.paths if series else [image.source.path]))
    except OSError:
        return image.data.nbytes
