"""Compile the CPU's kernel source for CUDA, with a thread in place of each SIMD lane."""

import functools
import inspect
import logging
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import cuda
from numba.extending import is_jitted

from lrframe.cuda.primitives import ONE_LANE
from lrframe.linalg.blocks import oriented
from lrframe.linalg.simd.compiler import cache_for

_log = logging.getLogger(__name__)
_CONSTANTS = {"LANES": 1, "HAS_WIDE_REGISTERS": True}
_THREADS_PER_BLOCK = 128
# Numba warns of any smaller launch. Spare threads end at once.
_LEAST_BLOCKS = 128
# The simulator starts a Python thread for each of the GPU's, and those of one block race to swap the name `cuda`.
_SIMULATED_LAUNCH = (2, 1)


class GpuKernel:
    """A function that the GPU runs, compiled on first use: ``kernel[threads](*arguments)``."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function

    def __getitem__(self, threads: int) -> Callable[..., None]:
        blocks = max(-(-threads // _THREADS_PER_BLOCK), _LEAST_BLOCKS)
        launch = self.compiled[_SIMULATED_LAUNCH if numba.config.ENABLE_CUDASIM else (blocks, _THREADS_PER_BLOCK)]
        return lambda *arguments: launch(*map(_single_precision, arguments))

    @functools.cached_property
    def compiled(self) -> Any:
        _explain_wait()
        function, files = _translate(self.function)
        with cache_for(__file__, *sorted(files)) as can_cache:
            return cuda.jit(cache=can_cache)(function)


def card_kernel(function: Callable[..., None]) -> GpuKernel:
    """Make a kernel for the GPU out of a function that loops over `own_indices`.

    It may call any kernel or subroutine of the CPU that uses `Lanes` only through arithmetic, `where`, `any_lane`,
    `count_lanes`, `load`, `store` and `append_lanes`. There `LANES` is 1, and Python's floats are float32.
    """
    return GpuKernel(function)


class _Translation(NamedTuple):
    function: Any
    files: frozenset[str]
    """Where its source is, and that of all it calls."""


def _translate(function: Any) -> _Translation:
    """Copy a function, with the global names and the constants that it uses replaced by their forms for the GPU."""
    code, files = function.__code__, {inspect.getfile(function)}
    names = {"__name__": function.__module__}
    for name in function.__globals__.keys() & set(code.co_names):
        value = _CONSTANTS.get(name, function.__globals__[name])
        value = next((counterpart for operation, counterpart in ONE_LANE if operation is value), value)
        if is_jitted(value):
            value, callee_files = _device_function(value)
            files |= callee_files
        names[name] = _single_precision(value)
    code = code.replace(co_consts=_single_precision(code.co_consts))
    return _Translation(FunctionType(code, names), frozenset(files))


@functools.cache
def _device_function(subroutine: Any) -> _Translation:
    function, files = _translate(subroutine.py_func)
    if numba.config.ENABLE_CUDASIM and "cuda" not in function.__globals__:
        # The simulator's wrapper only supplies that name, and takes longer than most of these functions do.
        return _Translation(function, files)
    # CUDA refuses a function that returns a new view, unless it is pasted into its caller first.
    return _Translation(cuda.jit(device=True, inline="always" if subroutine is oriented else "never")(function), files)


def _single_precision(value: Any) -> Any:
    """`Lanes` round any number that they meet to float32. A plain float32 would be widened by it instead."""
    if type(value) is tuple:
        return tuple(map(_single_precision, value))
    return np.float32(value) if isinstance(value, float) else value


@functools.cache
def _explain_wait() -> None:
    _log.info("Preparing kernels for the GPU. The first run compiles them.")
