"""Whether stages can run where they are asked to."""

import importlib.util
from collections.abc import Iterable

import numba

from lrframe.engine.stage import AnyStage, Stage
from lrframe.errors import InputError, suggest

_DEVICES = ("cpu", "cuda")


def check_device(device: str, stages: Iterable[AnyStage]) -> None:
    if device not in _DEVICES:
        raise InputError(f"unknown device '{device}'; {suggest(device, _DEVICES)}")
    if device == "cpu":
        return
    # A whole-image step gets NumPy arrays on any device.
    for stage in (one for one in stages if isinstance(one, Stage)):
        for plugin in (stage.similarity, stage.solver):
            if not plugin.has_gpu_form:
                raise InputError(f"{plugin.kind} '{plugin.name}' has no GPU form; choose another, or use --device cpu")
    if not numba.config.ENABLE_CUDASIM:
        _require_gpu()


def _require_gpu() -> None:
    if importlib.util.find_spec("numba_cuda") is None:
        raise InputError("--device cuda needs the 'cuda' extra, as in pip install '.[cuda]'")
    from numba import cuda

    if not cuda.is_available():
        raise InputError(
            "--device cuda found no NVIDIA GPU that it can use; "
            "check that nvidia-smi lists one and that CUDA_VISIBLE_DEVICES allows it, or use --device cpu"
        )
