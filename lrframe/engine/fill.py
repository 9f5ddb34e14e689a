"""Stand in for voxels that hold no data, so that patches across their border behave like any other."""

import itertools

import numpy as np

from lrframe._core.arrays import Array, Floats, Indices, Mask, Shape
from lrframe._core.chunks import Window, parts_of, spans, widened, within
from lrframe._core.threads import Workers
from lrframe.linalg import kernel
from lrframe.noise.maps import Map

_DEPTH = {2: 64, 3: 16}
# In depths. A part's margins are filled twice, so it is small only if threads would be idle. The result is the same.
_SMALL_PART, _LARGE_PART = 4, 14
_WAITING, _QUEUED, _FILLED = 0, 1, 2
# A prime, so that the noise does not repeat in step with rows or slices.
_NOISE_LENGTH = 65_537
_SHIFT_PER_PART = 7919


def fill_gaps(volumes: Floats, usable: Mask, workers: Workers) -> None:
    """Replace, in place, what (volumes, *shape) hold outside `usable`."""
    if usable.all():
        return
    depth = _DEPTH[volumes.ndim - 1]
    parts = _parts(volumes.shape[1:], depth * (_SMALL_PART if len(volumes) < workers.count else _LARGE_PART))
    workers.each(
        lambda task: _extend_within(volumes[task[0]], usable[task[0]], depth, task[1]),
        itertools.product(range(len(volumes)), parts),
    )


def extend_smoothly(volume: Floats, usable: Mask, depth: int) -> None:
    """Continue the usable voxels for `depth` voxels outwards. What lies further out becomes zero."""
    for part in _parts(volume.shape, depth * _LARGE_PART):
        _extend_within(volume, usable, depth, part)


def _parts(shape: Shape, side: int) -> list[Window]:
    return list(itertools.product(*(spans(length, side) for length in shape[:-1]), [slice(0, shape[-1])]))


def _extend_within(volume: Floats, usable: Mask, depth: int, part: Window) -> None:
    if usable[part].all():
        return
    window, inside = widened(part, [depth] * volume.ndim, volume.shape), (slice(1, -1),) * volume.ndim
    # A rim gives every voxel the same neighbours.
    shape = [length + 2 for length in usable[window].shape]
    values, states = np.zeros(shape, np.float32), np.full(shape, _QUEUED, np.uint8)
    np.copyto(values[inside], volume[window], where=usable[window])
    np.multiply(usable[window], np.uint8(_FILLED), out=states[inside])
    steps = np.array(list(itertools.product((-1, 0, 1), repeat=volume.ndim)))
    around = steps @ states.strides
    _grow(values.ravel(), states.ravel(), around[np.abs(steps).sum(axis=1) == 1], around, depth)
    np.copyto(volume[part], values[inside][within(part, window)], where=~usable[part])


def add_noise_outside(volumes: Floats, usable: Mask, level: Map | None, workers: Workers) -> None:
    noise = np.random.default_rng(0).standard_normal(_NOISE_LENGTH, np.float32)

    def add_to_part(task: tuple[int, Window]) -> None:
        number, part = task
        if not usable[part].all():
            repeated = np.resize(np.roll(noise, number * _SHIFT_PER_PART), usable[part].shape)
            repeated *= ~usable[part]
            volumes[part] += repeated if level is None else repeated * level[part[1:]]

    workers.each(add_to_part, enumerate(parts_of(volumes.shape, batch_axes=1)))


@kernel
def _grow(values: Floats, states: Array, faces: Indices, around: Indices, depth: int) -> None:
    """Fill layer after layer, giving each voxel the mean of its filled neighbours. The others hold zero."""
    touching, first, last = np.zeros(len(states), np.bool_), around[-1], len(states) + around[0]
    for face in faces:
        for voxel in range(first, last):
            touching[np.uintp(voxel)] |= states[np.uintp(voxel + face)] == _FILLED
    queue, start, end = np.empty(len(states), np.int32), 0, 0
    for voxel in range(first, last):
        if touching[voxel] and states[voxel] == _WAITING:
            queue[end], states[voxel], end = voxel, _QUEUED, end + 1
    for _ in range(depth):
        layer, start = queue[start:end], end
        means = np.empty(len(layer), np.float32)
        for position, voxel in enumerate(layer):
            total, count = 0.0, 0
            for offset in around:
                near = np.uintp(voxel + offset)
                total, count = total + values[near], count + (states[near] == _FILLED)
                if states[near] == _WAITING:
                    queue[end], states[near], end = near, _QUEUED, end + 1
            means[position] = total / count
        for position, voxel in enumerate(layer):
            values[voxel], states[voxel] = means[position], _FILLED
