"""Compile the kernels whose pickled signatures come on the standard input with NVIDIA's compiler, with no card."""

import importlib
import json
import pickle
import sys
from types import SimpleNamespace

from numba import cuda
from numba.cuda import dispatcher

_HOPPER = (9, 0)

if __name__ == "__main__":
    # Numba asks the card what to compile a kernel's callees for.
    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=_HOPPER)
    compiled = {}
    for module, name, signature in pickle.load(sys.stdin.buffer):
        kernel = getattr(importlib.import_module(module), name).compiled
        compiled[f"{module}.{name}"] = cuda.compile_ptx(kernel.py_func, signature, cc=_HOPPER)[0]
    print(json.dumps(compiled))
