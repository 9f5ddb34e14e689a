"""The files that `lrframe denoise` writes."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lrframe.errors import InputError
from lrframe.image import Image
from lrframe.io import check_output, save
from lrframe.result import Result


@dataclass(frozen=True)
class Outputs:
    image: Path
    noise_map: Path | None
    rank_map: Path | None
    residual: Path | None
    dtype: str | None
    overwrite: bool

    def check(self, source: Image, inputs: Iterable[object]) -> None:
        """Raise now whatever writing would raise after the work. The source's path comes first in `inputs`."""
        extras = [path for path in (self.noise_map, self.rank_map, self.residual) if path]
        sources = [path.resolve() for path in inputs if isinstance(path, Path)]
        taken = list(sources)
        for path in (self.image, *extras):
            if path.resolve() in taken:
                raise InputError(
                    f"{path}: is an input or another output, and is never overwritten; choose another name"
                )
            taken.append(path.resolve())
        for path in sources[1:]:
            if source.source and source.source.sidecars and _stem(path) == _stem(self.image.resolve()):
                raise InputError(f"{self.image}: its sidecars would be those of {path.name}; choose another name")
        check_output(source, self.image, dtype=self.dtype, overwrite=self.overwrite)
        blank = source.with_map(np.broadcast_to(np.float32(0), source.spatial_shape))
        for path in extras:
            if path.suffix.lower() == ".png":
                raise InputError(f"{path}: maps and residuals are not whole numbers; use .tif, .npy or .nii.gz")
            check_output(blank, path, dtype="float32", overwrite=self.overwrite)

    def write(self, source: Image, result: Result) -> None:
        image = result.image
        if image.data.dtype.kind != source.data.dtype.kind and image.data.dtype.kind == "c":
            # A magnitude that came with its phase goes back as a magnitude. Where the phase was NaN, it is unchanged.
            magnitude = np.abs(image.data)
            image = image.with_data(np.where(np.isnan(magnitude), source.data, magnitude), record=image.record)
        if self.noise_map:
            save(source.with_map(result.sigma), self.noise_map, overwrite=self.overwrite)
        if self.rank_map:
            save(source.with_map(result.rank), self.rank_map, overwrite=self.overwrite)
        if self.residual:
            with np.errstate(invalid="ignore"):
                residual = source.with_data(source.data - image.data).without_sidecars()
            save(residual, self.residual, overwrite=self.overwrite)
        save(image, self.image, dtype=self.dtype, overwrite=self.overwrite)


def _stem(path: Path) -> Path:
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).with_suffix("")
