"""`restore`: a user's own linear operator."""

import logging
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from lrframe._core.arrays import Array, Floats, Shape
from lrframe._core.limits import require_memory
from lrframe._core.threads import Workers
from lrframe.denoising.inputs import as_image
from lrframe.engine import Grid, Progress
from lrframe.errors import InputError
from lrframe.image import Image
from lrframe.pipeline import Pipeline
from lrframe.restoration.inverse import ROUNDS_PER_MATCH, WORKING_COPIES, Inverse
from lrframe.restoration.loop import Prior

Function = Callable[[Array], Array]
PipelineLike = Pipeline | str | os.PathLike[str]

_log = logging.getLogger(__name__)
_ADJOINT_TOLERANCE, _ROUNDING = 1e-3, 1e-5
# A misfit is poor if it passes both this many noise levels and this share of the largest measurement.
_POOR_FIT, _POOR_SHARE = 2.0, 0.01
# Of the measurements' own deviation.
_ALL_ROUGH = 0.5
_SHORTEST_LONG_SIDE = 8
_MEDIAN_OF_NORMAL = 0.6745


@dataclass(frozen=True)
class Restored:
    image: Image = field(repr=False)
    sigma: float
    """The noise's standard deviation in the measurements, as given or found. If they are complex, in each part."""
    misfit: float
    """The root mean square by which the result, measured again, differs from them. It should be near or under sigma."""

    @property
    def data(self) -> Array:
        return self.image.data

    def __str__(self) -> str:
        misfit, sigma = map(self.image.in_units, (self.misfit, self.sigma))
        return f"The result fits the data to {misfit} rms, where the noise is {sigma}"


def restore(
    measured: Array,
    operator: Any,
    *,
    shape: Sequence[int] | None = None,
    pipeline: PipelineLike = "restoration",
    sigma: float | None = None,
    axes: str | None = None,
    voxel_size: Sequence[float] | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Restored:
    """Find the image that a linear operator turned into `measured`, with a pipeline as the prior.

    Parameters
    ----------
    measured : array
        Real or complex, of any shape, with white Gaussian noise.
    operator : LinearOperator, matrix or (forward, adjoint)
        `forward` takes an image to an array like `measured`, and `adjoint` is its conjugate transpose. A SciPy
        `LinearOperator` or a matrix works on both flattened in C order. The image is complex if the adjoint's is.
    shape : sequence of int
        The image's. Default: what `adjoint` returns, or that of `measured` for a square matrix or `LinearOperator`.
    pipeline : name, path or Pipeline
        Its stages run in every round.
    sigma : number
        The noise's standard deviation in `measured`, or in each of its parts if it is complex. Default: estimated.
    axes, voxel_size, workers, progress
        As for `denoise`. They describe the image.

    Examples
    --------
    >>> clean = phantoms.head((64, 64))
    >>> seen = np.random.default_rng(0).random(clean.shape) < 0.6
    >>> result = lrframe.restore(clean * seen, (lambda image: image * seen, lambda data: data * seen))
    >>> bool(np.std(result.data - clean) < 0.2 * np.std(clean))
    True
    """
    measured = np.asarray(measured)
    if measured.dtype.kind not in "biufc" or not measured.size or not np.isfinite(measured).all():
        raise InputError("the measurements should be finite numbers; let the operator leave out those that are missing")
    check_sigma(sigma)
    measured = measured.astype(np.promote_types(measured.dtype, np.float32), copy=False)
    forward, adjoint = _functions(operator, measured.shape, shape)
    back = np.asarray(adjoint(measured.copy()))
    if back.ndim < 2 or (shape is not None and back.shape != tuple(shape)):
        raise InputError(f"the adjoint returns shape {back.shape}, but an image has {shape or 'two or more axes'}")
    like = as_image(back, axes, voxel_size)
    layout = Layout(like)
    require_memory(4.0 * WORKING_COPIES * math.prod(layout.shape), "restoring")
    if (trial := np.asarray(forward(back.copy()))).shape != measured.shape:
        raise InputError(f"the operator returns shape {trial.shape}, but the measurements have {measured.shape}")
    kind, unit = np.complex64 if "c" in (measured.dtype.kind, trial.dtype.kind) else np.float32, unit_of(measured)

    def flat(values: Array) -> Floats:
        return np.array(values, kind, order="C").ravel().view(np.float32)

    problem = Inverse(
        lambda volumes: flat(forward(layout.as_data(volumes))),
        lambda values: layout.as_volumes(adjoint(values.view(kind).reshape(measured.shape).copy())),
        flat(measured / unit),
        layout.shape,
        _roughness(measured / unit) if sigma is None else sigma / unit,
        is_sigma_known=sigma is not None,
    )
    _check_adjoint(problem)
    with Workers(workers) as pool:
        # Measurements that are rough in themselves, such as random projections, do not show their noise.
        if sigma is None and problem.sigma > _ALL_ROUGH * problem.measured.std():
            problem.sigma = min(problem.sigma, problem.cross_validated_sigma(layout.prior(pipeline, pool)))
        volumes = problem.solve(layout.prior(pipeline, pool), progress or (lambda share: None))
    data = layout.as_data(volumes).astype(np.result_type(measured.real, layout.dtype), copy=False) * unit
    if is_poor_fit(misfit := problem.misfit(volumes), problem.sigma):
        _log.warning("The result fits the data far worse than their noise allows. Check how they were measured.")
    return Restored(like.with_data(data), problem.sigma * unit, misfit * unit)


class Layout:
    """Takes arrays like an image's to the engine's volumes and back. A complex volume is two real ones."""

    def __init__(self, image: Image) -> None:
        self._image, self._is_complex = image, image.data.dtype.kind == "c"
        self.grid = grid = Grid(image.spatial_shape, image.voxel_size)
        self._series_shape = (2,) * self._is_complex + image.series_shape
        self.shape = (math.prod(self._series_shape), *grid.arrange(grid.shape))
        self.dtype = np.complex64 if self._is_complex else np.float32

    def as_volumes(self, data: Array) -> Floats:
        values = self._image.space_last(np.asarray(data))
        values = np.stack([values.real, values.imag]) if self._is_complex else values
        return np.ascontiguousarray(self.grid.view(values.reshape(-1, *self.grid.shape)), np.float32)

    def as_data(self, volumes: Floats) -> Array:
        data = np.empty(self._image.data.shape, self.dtype)
        parts = [data.real, data.imag] if self._is_complex else [data]
        for part, values in zip(parts, np.split(volumes, len(parts)), strict=True):
            target = self.grid.view(self._image.space_last(part))
            target[...] = values.reshape(target.shape)
        return data

    def prior(self, pipeline: PipelineLike, workers: Workers, guide: Floats | None = None) -> Prior:
        if max(self.grid.shape) < _SHORTEST_LONG_SIDE:
            raise InputError(
                f"an image of shape {self.grid.shape} is too small to have patches that resemble each other"
            )
        pipeline = Pipeline.load(pipeline)
        guide = None if guide is None else np.ascontiguousarray(self.grid.view(guide))
        return Prior(pipeline, self.grid, self._series_shape, workers, rounds_per_match=ROUNDS_PER_MATCH, guide=guide)


def check_sigma(sigma: float | None) -> None:
    if sigma is not None and not 0 <= sigma < math.inf:
        raise InputError(f"sigma = {sigma}: should be a finite number of at least 0")


def is_poor_fit(misfit: float, sigma: float, most_sigmas: float = _POOR_FIT) -> bool:
    """Both are in the `unit_of` the measurements."""
    return misfit > max(most_sigmas * sigma, _POOR_SHARE)


def unit_of(values: Array) -> float:
    """Return a unit in which float32 can square the values."""
    return float(np.abs(values).max()) or 1.0


def _functions(operator: Any, measured_shape: Shape, shape: Sequence[int] | None) -> tuple[Function, Function]:
    if isinstance(operator, tuple | list) and len(operator) == 2 and all(map(callable, operator)):
        return operator[0], operator[1]
    try:
        matrix = aslinearoperator(operator)
        matrix.rmatvec(np.zeros(matrix.shape[0], matrix.dtype))
    except TypeError as error:
        raise InputError("the operator should be a LinearOperator, a matrix, or a pair (forward, adjoint)") from error
    except NotImplementedError as error:
        raise InputError("the LinearOperator has no adjoint; give it rmatvec") from error
    image_shape = measured_shape if shape is None else tuple(shape)
    if matrix.shape != (math.prod(measured_shape), math.prod(image_shape)) or len(image_shape) < 2:
        raise InputError(
            f"an operator of shape {matrix.shape} does not take an image of shape {image_shape} to "
            f"{math.prod(measured_shape)} measurements; give the image's shape as shape="
        )
    return (
        lambda image: matrix.matvec(image.ravel()).reshape(measured_shape),
        lambda values: matrix.rmatvec(values.ravel()).reshape(image_shape),
    )


def _check_adjoint(problem: Inverse) -> None:
    """Test that <A x, y> = <x, A* y>. With y near A x the products are large, so that a wrong scale shows."""
    rng = np.random.default_rng(1)
    image: Array = rng.standard_normal(problem.shape, np.float32)
    there: Array = problem.forward(image)
    if not (np.isfinite(there).all() and there.any()):
        raise InputError("the operator returns only zeros, or values that are not finite")
    random: Array = rng.standard_normal(there.shape, np.float32) * np.abs(there).mean()
    for values in (there, random):
        one, other = (there * values).sum(dtype=np.float64), (image * problem.adjoint(values)).sum(dtype=np.float64)
        scale = math.sqrt(np.sum(np.square(there * values, dtype=float)))
        if not math.isclose(one, other, rel_tol=_ROUNDING, abs_tol=_ADJOINT_TOLERANCE * scale):
            raise InputError(
                f"the adjoint does not match the operator: <A x, y> is {one:.6g}, but <x, adjoint(y)> is {other:.6g}. "
                "It must be the conjugate transpose, not the inverse; check its scale and its borders"
            )


def _roughness(measured: Array) -> float:
    """Return the deviation of white noise that would make the measurements as rough as they are."""
    details = np.where(measured == 0, np.nan, measured)
    for axis in np.argsort(measured.shape)[::-1][:2].tolist():
        finer = np.diff(details, 2, axis) / math.sqrt(6)
        details = finer if np.isfinite(finer).any() else details
    details = details[np.isfinite(details)]
    parts = np.abs([details.real, details.imag] if details.dtype.kind == "c" else details)
    return float(np.median(parts)) / _MEDIAN_OF_NORMAL if parts.size else 0.0
