"""Find the coarsest model of an image that keeps a bound, by decoding each try."""

import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from lrframe._core.arrays import Array, Mask
from lrframe._core.chunks import Window
from lrframe.compression import coder, container, metadata
from lrframe.compression.choices import analysed, largest_within
from lrframe.compression.model import Analysis, Model
from lrframe.compression.original import Original
from lrframe.compression.values import encode_corrections, encode_exceptions
from lrframe.engine import Grid
from lrframe.errors import InputError
from lrframe.image import Image
from lrframe.tensor.algebra import squared_norm

# Another processor may round the last bit of a decoded value the other way.
_MARGIN = 1 - 1e-6
_STEPS_PER_MAX_ERROR = (0.5, 0.9, 1.6, 3.0)
# In units of the largest value. A model can be no finer, and need be no coarser.
_FINEST, _COARSEST = 1e-15, 1e3


class Outcome(NamedTuple):
    content: bytes
    error: float
    max_error: float


class Encoder:
    def __init__(self, image: Image) -> None:
        self._grid = Grid(image.spatial_shape, image.voxel_size)
        self._header, self._sections = metadata.describe(image)
        self._original = original = Original(image)
        self._values = values = original.values
        self._header |= {"dtype": values.dtype.name, "range": [values.low, values.high]}
        self._header |= {"slope": original.slope, "intercept": original.intercept}
        self._specials = self._exceptions(original.specials())

    def _exceptions(self, is_exception: Mask) -> dict[str, bytes]:
        return {"exceptions": encode_exceptions(self._original.exact, is_exception)} if is_exception.any() else {}

    def _analysed(self, rms_error: float, blocks: int | str) -> Analysis:
        return analysed(self._original.filled, self._values.unit, self._grid, rms_error, blocks)

    def _rms(self, error: float) -> float:
        return max(error * self._original.norm / math.sqrt(self._original.exact.size), 1e-12)

    def _packed(self, header: dict[str, Any], sections: dict[str, bytes]) -> bytes:
        return container.pack(self._header | header, self._sections | sections)

    def _packed_alone(self, model: Model) -> bytes:
        header, sections = model.stored()
        return self._packed(header, sections | self._specials)

    def _decoded(self, model: Model) -> Iterator[tuple[Window, Array]]:
        return ((layer, self._values.finished(modelled)) for layer, modelled in model.layers())

    def _errors(self, deviations: Iterable[Array]) -> tuple[float, float]:
        """Return the relative error and the largest one."""
        squares, largest = 0.0, 0.0
        for part in deviations:
            squares, largest = squares + squared_norm(part / self._original.unit), max(largest, float(part.max()))
        return math.sqrt(squares) / (self._original.norm or 1), largest

    def _errors_of(self, model: Model) -> tuple[float, float]:
        return self._errors(self._original.deviations(*decoded) for decoded in self._decoded(model))

    def within_error(self, error: float, blocks: int | str) -> Outcome:
        analysis = self._analysed(self._rms(error), blocks)

        def attempt(step: float) -> tuple[float, Outcome | None]:
            errors = self._errors_of(model := analysis.model(step))
            cost = errors[0] / (error * _MARGIN)
            return cost, Outcome(self._packed_alone(model), *errors) if cost <= 1 else None

        return largest_within(attempt, analysis.step_for(self._rms(error))) or self.within_max_error(0.0, blocks)

    def within_size(self, size: float, blocks: int | str) -> Outcome:
        analysis = self._analysed(self._rms(0.02), blocks)

        def attempt(fineness: float) -> tuple[float, bytes]:
            content = self._packed_alone(analysis.model(1 / fineness))
            return len(content) / size, content

        if not (content := largest_within(attempt, 1 / analysis.step_for(self._rms(0.02)))):
            raise InputError(f"no file of {size:,.0f} bytes can hold this image and its header; ask for a lower ratio")
        return Outcome(
            content, *self._errors_of(Model.restored(*container.unpack(content), self._original.exact.shape))
        )

    def within_max_error(self, bound: float, blocks: int | str) -> Outcome:
        """A model takes most of the way, and whole steps of nearly twice the bound do the rest."""
        reach = bound / abs(self._original.slope) / math.sqrt(1 + (self._values.dtype.kind == "c"))
        reach = min(reach, _COARSEST * self._values.unit, sys.float_info.max / 2)
        step = 2 * math.floor(reach) + 1 if self._values.is_whole else 2 * reach * (1 - 1e-4)
        scale = max(max(reach, self._values.is_whole) / self._values.unit, _FINEST) if step else _COARSEST
        analysis = self._analysed(scale / 3, blocks)
        # Without steps, every value is kept as an exception, and no model helps.
        shares = _STEPS_PER_MAX_ERROR if step else _STEPS_PER_MAX_ERROR[-1:]
        outcomes = (self._corrected(analysis, share * scale, step, bound) for share in shares)
        return min(outcomes, key=lambda outcome: len(outcome.content))

    def _corrected(self, analysis: Analysis, model_step: float, step: float, bound: float) -> Outcome:
        model = analysis.model(model_step)
        header, sections = model.stored()
        steps, is_exception = np.zeros(self._original.exact.shape if step else 0, np.int8), self._original.specials()

        def correct(layer: Window, stored: Array) -> Array:
            nonlocal steps
            if step:
                errors = np.nan_to_num(self._original.exact[layer] - stored, posinf=0, neginf=0)
                with np.errstate(over="ignore"):
                    needed = np.clip(np.rint(errors / step), -coder.LARGEST, coder.LARGEST)
                # A byte is nearly always enough.
                steps = steps.astype(np.int32, copy=False) if np.abs(needed).max() > 127 else steps
                steps[layer], stored = needed, self._values.corrected(stored, needed, step)
            deviations = self._original.deviations(layer, stored)
            if (strays := deviations > bound * (1 if self._values.is_whole else _MARGIN)).any():
                # A complex voxel strays in both of its parts.
                is_exception[layer] |= np.concatenate([strays] * (len(stored) // len(strays)))
                deviations[strays] = 0
            return deviations

        errors = self._errors(correct(*decoded) for decoded in self._decoded(model))
        del model
        if step:
            header, sections = header | {"correction": step}, sections | {"corrections": encode_corrections(steps)}
        return Outcome(self._packed(header, sections | self._exceptions(is_exception)), *errors)
