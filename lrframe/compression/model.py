"""A quantised Tucker model of some blocks. The modes within a block have a basis each, which all blocks share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lrframe._core.arrays import Array, Shape
from lrframe._core.chunks import Window, spans
from lrframe._core.limits import require_memory
from lrframe.compression import coder
from lrframe.compression.blocks import BATCH_VALUES, Blocking
from lrframe.linalg import kernel
from lrframe.tensor.algebra import mode_products
from lrframe.tensor.subspaces import leading

# Rounding towards zero a little saves more bits than it adds error.
_ROUND_UP_FROM = 0.63
_FINEST_FACTOR_BITS = 24
_SAMPLE_SIZE = 300_000
_SAMPLED_VALUES = 2**21


@dataclass(frozen=True)
class Model:
    blocking: Blocking
    step: float
    core: Array
    """Whole numbers of steps, as (*blocks, *ranks). Neighbouring blocks have much the same first coefficient, which is
    about their mean, so each is given as its difference from the one before."""
    factors: list[Array]
    """For each mode of a block, (rank, length) whole numbers. The rows, made orthonormal in turn, are its basis."""

    def layers(self) -> Iterator[tuple[Window, Array]]:
        """Yield the volumes a layer at a time, with its place in them."""
        outer = len(self.blocking.shape)
        bases = [None] * outer + list(map(basis_of, self.factors))
        firsts = np.cumsum(_first_coefficients(self.core, outer), axis=-1)

        def blocks_at(place: Window) -> Array:
            coefficients = np.multiply(self.core[place], self.step, order="C")
            _first_coefficients(coefficients, outer)[...] = firsts[place] * self.step
            return mode_products(coefficients, bases)

        return self.blocking.join(blocks_at, self.factors[0].shape[1])

    def stored(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        outer, core = len(self.blocking.shape), self.core
        header = {"sides": self.blocking.sides, "overlaps": self.blocking.overlaps, "ranks": core.shape[outer:]}
        sections = {f"factor{mode}": coder.encode(factor, 0) for mode, factor in enumerate(self.factors)}
        return header | {"step": self.step}, sections | {"core": coder.encode(core, _outer_axes(self.blocking))}

    @classmethod
    def restored(cls, header: dict[str, Any], sections: dict[str, bytes], shape: tuple[int, ...]) -> Model:
        blocking = Blocking(shape[1:], tuple(header["sides"]), tuple(header["overlaps"]))
        sizes = list(zip(header["ranks"], (shape[0], *blocking.sides), strict=True))
        if not all(0 < rank <= length for rank, length in sizes) or not all(
            0 <= 2 * overlap <= side <= length
            for overlap, side, length in zip(blocking.overlaps, blocking.sides, shape[1:], strict=True)
        ):
            raise ValueError("impossible sizes")
        require_memory(blocking.working_bytes * math.prod(shape), "decompressing")
        factors = [coder.decode(sections[f"factor{mode}"], size, 0) for mode, size in enumerate(sizes)]
        core = coder.decode(sections["core"], (*blocking.counts, *header["ranks"]), _outer_axes(blocking))
        return cls(blocking, float(header["step"]), core, factors)


def _first_coefficients(core: Array, outer: int) -> Array:
    return core.reshape(*core.shape[:outer], -1)[..., 0]


def _outer_axes(blocking: Blocking) -> int:
    """One large block is coded plane by plane."""
    count = len(blocking.shape)
    return count if math.prod(blocking.counts) > 1 else 2 * count - 1


def basis_of(factor: Array) -> Array:
    basis, triangle = np.linalg.qr(factor.T.astype(float))
    return basis * np.where(np.diag(triangle) < 0, -1, 1)


class Analysis:
    """The HOSVD of some volumes' blocks, from which a model with any step can be made.

    The blocks are cut out afresh for each model, which takes little time and saves most of the memory.
    """

    def __init__(self, volumes: Array, unit: float, blocking: Blocking) -> None:
        require_memory((blocking.working_bytes - volumes.itemsize) * volumes.size, "compressing")
        self.blocking, self._outer = blocking, len(blocking.shape)
        self._volumes, self._unit = volumes, unit
        sample, stride = self._sample()
        found = [leading(sample, mode, precise=True) for mode in range(1, sample.ndim)]
        self._bases, self._energies = [basis for basis, _ in found], [squares * stride for _, squares in found]
        self._magnitudes = _some_magnitudes(sample, self._bases)
        self._factors: list[Array] = []
        self._kept: list[tuple[Window, Array]] = []
        self._factor_step, self._least_step = math.inf, 0.0

    def _sample(self) -> tuple[Array, int]:
        """Return evenly spaced blocks, and their spacing."""
        count, block = math.prod(self.blocking.counts), (len(self._volumes), *self.blocking.sides)
        stride = min(count * math.prod(block) // _SAMPLED_VALUES, count // 200) | 1
        numbers = np.arange(count).reshape(self.blocking.counts)
        sample = np.empty((-(-count // stride), *block), np.promote_types(self._volumes.dtype, np.float32))
        for place, blocks in self.blocking.split(self._volumes, self._unit):
            is_taken = numbers[place] % stride == 0
            sample[numbers[place][is_taken] // stride] = blocks[is_taken]
        return sample, stride

    def step_for(self, rms_error: float) -> float:
        """Return about the step that leaves an error."""
        low, high = rms_error, 1e4 * rms_error
        for _ in range(12):
            step = math.sqrt(low * high)
            errors = self._magnitudes - step * np.floor(self._magnitudes / step + 1 - _ROUND_UP_FROM)
            low, high = (step, high) if np.mean(np.square(errors)) < rms_error**2 else (low, step)
        return low

    def model(self, step: float) -> Model:
        if not 0.5 < step / self._factor_step < 2:
            self._fix_factors(step)
        while True:
            step = max(step, self._least_step)
            core, largest = self._quantised(step)
            self._least_step = largest / coder.LARGEST * 4
            if step >= self._least_step:
                break
        ranks = [_used_length(core, axis) for axis in range(self._outer, core.ndim)]
        core = _cropped_in_place(core, self.blocking.counts, ranks)
        firsts = _first_coefficients(core, self._outer)
        firsts[..., 1:] = np.diff(firsts)
        return Model(self.blocking, step, core, [one[:rank] for one, rank in zip(self._factors, ranks, strict=True)])

    def _quantised(self, step: float) -> tuple[Array, float]:
        """Return the core in whole steps, and the largest magnitude before rounding."""
        core, largest = np.empty((*self.blocking.counts, *map(len, self._factors)), np.int32), 0.0
        for place, coefficients in self._kept or self._coefficients():
            steps = np.empty(coefficients.shape, np.int32)
            _quantise(coefficients.ravel(), 1 / step, steps.ravel())
            core[place], largest = steps, max(largest, float(coefficients.max()), -float(coefficients.min()))
        return core, largest

    def _coefficients(self) -> Iterator[tuple[Window, Array]]:
        bases = [None] * self._outer + [basis_of(factor).T for factor in self._factors]
        for place, blocks in self.blocking.split(self._volumes, self._unit):
            yield place, mode_products(blocks, bases)

    def _fix_factors(self, step: float) -> None:
        """Round each vector just finely enough for the energy that it carries."""
        self._factors, self._factor_step, self._kept = [], step, []
        for basis, energies in zip(self._bases, self._energies, strict=True):
            # Coarser vectors than this would make the basis sensitive to rounding.
            scales = np.clip(np.sqrt(energies) / step, 4 * math.sqrt(len(basis)), 2.0**_FINEST_FACTOR_BITS)
            self._factors.append(np.rint(basis * scales).T.astype(np.int32))
        # One large block is slow to transform, and is held whole in any case.
        if math.prod(self.blocking.counts) == 1:
            self._kept = list(self._coefficients())


def _some_magnitudes(sample: Array, bases: list[Array]) -> Array:
    """Return evenly spaced ones of the blocks' coefficients."""
    size = math.prod(basis.shape[1] for basis in bases)
    spacing, found = len(sample) * size // _SAMPLE_SIZE | 1, []
    for span in spans(len(sample), BATCH_VALUES // size):
        coefficients = mode_products(sample[span].astype(float), [None, *(basis.T for basis in bases)]).ravel()
        found.append(np.abs(coefficients[-span.start * size % spacing :: spacing]))
    return np.concatenate(found)


def _cropped_in_place(core: Array, counts: Shape, ranks: list[int]) -> Array:
    """Return the leading ranks as a contiguous array in the core's own memory. Blocks only move towards its start."""
    listed = core.reshape(-1, *core.shape[len(counts) :])
    cropped = core.ravel()[: len(listed) * math.prod(ranks)].reshape(-1, *ranks)
    if cropped.size < core.size:
        for span in spans(len(listed), BATCH_VALUES // listed[0].size):
            cropped[span] = listed[span, *map(slice, ranks)]
    return cropped.reshape(*counts, *ranks)


def _used_length(core: Array, axis: int) -> int:
    slices = np.moveaxis(core, axis, 0)
    return next((length for length in range(len(slices), 1, -1) if slices[length - 1].any()), 1)


@kernel
def _quantise(values: Array, steps_per_unit: float, out: Array) -> None:
    for index in range(len(values)):
        out[index] = int(values[index] * steps_per_unit + math.copysign(1 - _ROUND_UP_FROM, values[index]))
