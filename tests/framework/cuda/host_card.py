"""A stand-in for `numba.cuda` that compiles the card's kernels for the CPU, as one thread with its bounds checked.

It is far faster than Numba's simulator, so it can take images large enough to score.
"""

import types

import numba
import numpy as np

from lrframe.cuda import compiler, memory, primitives
from lrframe.engine import devices

SIGNATURES = set()
"""Each kernel that has been launched, with the types of its arguments."""


class CardArray:
    """Allows only what an array on a card does."""

    def __init__(self, values):
        assert values.flags.c_contiguous
        assert values.size
        self.values, self.shape, self.size, self.dtype = values, values.shape, values.size, values.dtype

    def __getitem__(self, span):
        return CardArray(self.values[span])

    def view(self, dtype):
        return CardArray(self.values.view(dtype))

    def reshape(self, *shape):
        return CardArray(self.values.reshape(shape))

    def copy_to_device(self, values):
        np.copyto(self.values, values, "no")

    def copy_to_host(self, out=None):
        out = np.empty_like(self.values) if out is None else out
        np.copyto(out, self.values, "no")
        return out


def _device_array(shape, dtype):
    values = np.empty(shape, dtype)
    # As floats these bytes are NaN, so a read before a write shows.
    values.view(np.uint8).fill(255)
    return CardArray(values)


class _Kernel:
    def __init__(self, compiled):
        self._compiled = compiled

    def __getitem__(self, launch):
        return self._run

    def _run(self, *arguments):
        assert not any(isinstance(one, np.ndarray) for one in arguments)
        arguments = [one.values if isinstance(one, CardArray) else one for one in arguments]
        function = self._compiled.py_func
        SIGNATURES.add((function.__module__, function.__name__, tuple(map(numba.typeof, arguments))))
        self._compiled(*arguments)


def _jit(device=False, inline="never", cache=False):
    options = {"boundscheck": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    if device:
        return numba.njit(no_cpython_wrapper=True, inline=inline, **options)
    return lambda function: _Kernel(numba.njit(**options)(function))


@numba.njit
def _add(array, index, value):
    array[index] += value


def install(patch):
    """Put the stand-in in place. A kernel is compiled once, so use no other card in the same process."""
    cuda = types.ModuleType("cuda")
    cuda.jit, cuda.device_array = _jit, _device_array
    cuda.grid, cuda.gridsize = numba.njit(lambda axes: 0), numba.njit(lambda axes: 1)
    cuda.atomic = types.ModuleType("atomic")
    cuda.atomic.add = _add
    for module in (compiler, memory, primitives):
        patch.setattr(module, "cuda", cuda)
    patch.setattr(devices, "_require_gpu", lambda: None)
