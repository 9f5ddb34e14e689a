"""The clean images of a suite, and the noise that it adds."""

import math
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import model_validator
from scipy import ndimage

from lrframe import phantoms
from lrframe.arrays import Array
from lrframe.errors import InputError, located
from lrframe.image import Image
from lrframe.io import load
from lrframe.settings import Settings, parameter
from lrframe.validation import scanners

_MAX_PHANTOM_VALUES = 2**26
_KEYS_OF_MODELS = {
    "gaussian": {"percent", "sigma", "filter", "amount", "varying"},
    "rician": {"percent", "sigma", "filter", "amount", "varying"},
    "noncentral-chi": {"percent", "sigma", "filter", "amount", "varying", "coils"},
    "poisson": {"counts", "grain"},
    "speckle": {"grain"},
    "ct": {"counts"},
}


class ImageSettings(Settings):
    """A clean image."""

    path: str | None = parameter(None, "A file, relative to the suite's. ${NAME} is an environment variable.")
    phantom: Literal["head", "inserts", "spheres", "diffusion", "activation"] | None = parameter(
        None, "Instead of a file: a T1 head, CT inserts, 4:1 PET spheres, or a diffusion or fMRI series."
    )
    shape: list[int] = parameter([64, 72, 56], "The phantom's size, in 2-D or 3-D.")
    volumes: int = parameter(32, "In a phantom that is a series.", ge=2)
    foreground: float | None = parameter(None, "Score only where the clean image is over this. Default: everywhere.")
    name: str | None = parameter(None, "For the report. Default: the file's or the phantom's.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.phantom is None):
            raise ValueError("give either 'path' or 'phantom'")
        is_series = self.phantom in ("diffusion", "activation")
        if len(self.shape) not in ((3,) if is_series else (2, 3)) or min(self.shape) < 1:
            raise ValueError(f"shape = {self.shape}: should be 3 lengths, or 2 for a picture")
        if math.prod(self.shape) * (self.volumes if is_series else 1) > _MAX_PHANTOM_VALUES:
            raise ValueError(f"a phantom has {_MAX_PHANTOM_VALUES:,} values at most")
        return self

    @property
    def label(self) -> str:
        return self.name or (Path(self.path).name if self.path else f"{self.phantom} {'x'.join(map(str, self.shape))}")

    def image(self) -> Image:
        image = load(self.path) if self.path else Image(self._phantom().astype(np.float32))
        values = image.data
        with located(self.label):
            if values.dtype.kind == "c" or not np.isfinite(values).all() or np.ptp(values) == 0:
                raise InputError("a clean image must be real, finite and not constant")
            if self.foreground is not None and values.max() <= self.foreground:
                raise InputError(f"no voxel is over foreground = {self.foreground:g}")
        return image

    def _phantom(self) -> Array:
        shape = tuple(self.shape)
        match self.phantom:
            case "inserts":
                labels = phantoms.balls(shape[:2], [shape[0] / 6] * 4)
                picture = ndimage.gaussian_filter(np.array([-1000.0, 0, 10, -50, 300, 60])[labels], 0.7)
                return np.broadcast_to(picture.T, shape[::-1]).T
            case "spheres":
                return np.array([0.0, 1] + [4] * 6)[phantoms.balls(shape, [2, 3, 4, 5, 6, 8])]
            case "diffusion":
                return phantoms.diffusion(phantoms.head(shape), self.volumes)[0]
            case "activation":
                return phantoms.activation(phantoms.head(shape), self.volumes)[0]
            case _:
                return phantoms.head(shape)


class AddedNoise(Settings):
    """Noise to add to each image."""

    model: Literal["gaussian", "rician", "noncentral-chi", "poisson", "speckle", "ct"] = parameter(
        "gaussian", "The distribution. ct takes Hounsfield units through a Poisson sinogram and back-projection."
    )
    percent: float | None = parameter(None, "Sigma, as a percentage of the clean image's range.", gt=0)
    sigma: float | None = parameter(None, "Sigma in the image's units, instead.", gt=0)
    coils: int = parameter(8, "For noncentral-chi.", ge=1, le=64)
    filter: scanners.Filter | None = parameter(None, "Applied to signal and noise alike.")
    amount: float = parameter(0.7, "The blur's width in voxels, or the share of k-space sampled.", gt=0, le=10)
    varying: float = parameter(1.0, "How many times higher the level is in the middle than in the corners.", ge=1)
    counts: float = parameter(1.0, "For poisson, per unit of the image; for ct, photons per ray.", gt=0, le=1e12)
    grain: float = parameter(0.0, "For poisson and speckle, the width of the point spread in voxels.", ge=0, le=10)
    blind: bool = parameter(False, "Leave the noise for the pipeline to find. Any but even white noise always is.")
    seed: int = parameter(0, "For the noise.", ge=0)

    @model_validator(mode="after")
    def _keys_fit_the_model(self) -> Self:
        keys = _KEYS_OF_MODELS[self.model]
        if unused := self.model_fields_set - keys - {"model", "blind", "seed"}:
            raise ValueError(f"'{min(unused)}' does not apply to {self.model} noise")
        if "sigma" in keys and (self.percent is None) == (self.sigma is None):
            raise ValueError("give either 'percent' or 'sigma'")
        return self

    @property
    def is_blind(self) -> bool:
        return self.blind or self.model not in ("gaussian", "rician") or self.filter is not None or self.varying > 1

    @property
    def label(self) -> str:
        given = [key for key in type(self).model_fields if key in self.model_fields_set & _KEYS_OF_MODELS[self.model]]
        return " ".join([self.model, *(f"{key}={getattr(self, key)}" for key in given), *["blind"] * self.is_blind])

    def level(self, image: Image) -> float:
        """Return sigma, or 0 for a model that has none."""
        return self.sigma or (self.percent or 0) / 100 * float(np.ptp(image.data))

    def acquire(self, image: Image, values: Array) -> scanners.Scan:
        """Scan some values with the noise that suits `image`."""
        if self.model == "poisson":
            return scanners.emission(values, self.counts, blur=self.grain, rng=self.seed)
        if self.model == "speckle":
            return scanners.speckle(values, blur=self.grain, rng=self.seed)
        if self.model == "ct":
            if values.shape[0] != values.shape[1]:
                raise InputError(f"ct noise needs square slices, not {values.shape[:2]}")
            return scanners.ct(values, self.counts, pixel_mm=image.voxel_size[0], rng=self.seed)
        in_space = tuple(length if axis in image.spatial_axes else 1 for axis, length in enumerate(values.shape))
        sigma = self.level(image) * scanners.ramp(in_space, self.varying)
        response = self.filter and scanners.transfer(in_space, self.filter, self.amount)
        coils = {"gaussian": 0, "rician": 1}.get(self.model, self.coils)
        return scanners.mri(values, sigma, coils=coils, response=response, rng=self.seed)
