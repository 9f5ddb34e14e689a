"""Run all the stages on the GPU. The image goes there once, and comes back once."""

import math
import threading
from collections.abc import Callable

import numpy as np

from lrframe._core.arrays import Floats
from lrframe.cuda import Gpu
from lrframe.cuda.memory import free_bytes
from lrframe.engine.blending import Blender
from lrframe.engine.cuda.blending import GpuBlender, Maps, bytes_per_group
from lrframe.engine.cuda.images import add_scaled, blurred, flatten
from lrframe.engine.rounds import AnyPass, Restoration, Round
from lrframe.engine.scene import Scene
from lrframe.errors import InputError

# Room for tens of thousands of groups. A GPU needs about as many threads to be kept busy.
_MOST_SCRATCH = 2**33
_SHARE_OF_FREE_MEMORY = 0.8
# The noisy image, the estimate and four to work in; and as single volumes the maps, the guide and the weights.
_IMAGE_COPIES, _VOLUME_COPIES = 6, 8
# Each run sizes itself by the memory that is free, so the scans of a batch take turns.
_turn = threading.Lock()


def run_on_gpu(scene: Scene, blenders: list[Blender], plan: list[AnyPass], progress: Callable[[float], None]) -> Floats:
    """Denoise the scene's volumes in place, and return the last stage's ranks."""
    with _turn:
        image_bytes = _IMAGE_COPIES * scene.volumes.nbytes + _VOLUME_COPIES * scene.volumes[0].nbytes
        scratch_bytes = _scratch_bytes(blenders, image_bytes)
        gpu, flat = Gpu(image_bytes + scratch_bytes), scene.volumes.reshape(-1)
        noisy, known = gpu.put(flat), (scene.usable, scene.level, scene.guide)
        estimate = (
            add_scaled(noisy, noisy, 0, gpu.empty(flat.size)) if scene.pilot is None else gpu.put(scene.pilot.ravel())
        )
        maps = Maps(*(None if one is None else gpu.put(np.asarray(one, np.float32).ravel()) for one in known))
        for done, one in enumerate(plan, start=1):
            if isinstance(one, Round):
                blender = GpuBlender(blenders[one.stage], gpu, maps, scratch_bytes)
                ranks = blender.blend(noisy, estimate, has_pilot=one.has_pilot)
            elif isinstance(one, Restoration):
                with gpu.scratch():
                    removed = add_scaled(noisy, estimate, -1, gpu.empty(flat.size))
                    add_scaled(
                        estimate, blurred(gpu, removed, scene.volumes.shape[1:], one.widths), one.share, estimate
                    )
            else:
                flatten(gpu, estimate, scene.volumes.shape[1:], one, maps.level)
            progress(done / len(plan))
        estimate.copy_to_host(flat)
    return ranks


def _scratch_bytes(blenders: list[Blender], image_bytes: int) -> int:
    available, least = _SHARE_OF_FREE_MEMORY * free_bytes(), max(map(bytes_per_group, blenders))
    if image_bytes + least > available:
        raise InputError(
            f"denoising needs {(image_bytes + least) / 1e9:.2g} GB on the GPU, which can spare "
            f"{available / 1e9:.2g} GB; free some of its memory, or use --device cpu"
        )
    for_every_group = max(bytes_per_group(one) * math.prod(map(len, one.places)) for one in blenders)
    return int(min(for_every_group, _MOST_SCRATCH, available - image_bytes))
