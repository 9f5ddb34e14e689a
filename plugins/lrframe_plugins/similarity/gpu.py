"""The GPU forms of the measures. Each array has the references as its last axis, and a thread takes one column."""

import numpy as np

from lrframe.cuda import Gpu, card_kernel, own_indices
from lrframe.plugin import DeviceArray, Search, box_offsets
from lrframe_plugins.similarity.distances import Metric, measure_patches
from lrframe_plugins.similarity.selection import bracket_smallest, list_members

_CANDIDATES_PER_THREAD = 16


def nearest_on_gpu(gpu: Gpu, search: Search, size: int) -> DeviceArray:
    """Do as `nearest` does, by squared distance."""
    count, candidates, size = len(search.references), search.window_size, min(size, search.window_size)
    if size == 1:
        return gpu.put(search.references[None])
    corners = gpu.empty(size, count, dtype=np.intp)
    with gpu.scratch():
        references, windows, offsets = _put_windows(gpu, search)
        voxels, image = gpu.put(search.patch_offsets), search.guide.reshape(search.guide.size)
        patches, distances = gpu.empty(voxels.size, count), gpu.empty(candidates, count)
        _copy_patches[count](image, references, voxels, patches)
        parts = -(-candidates // _CANDIDATES_PER_THREAD)
        _measure[parts * count](image, windows, offsets, voxels, patches, parts, distances)
        _select[count](distances, references, windows, offsets, gpu.empty(candidates, count, dtype=np.int32), corners)
    return corners


def whole_windows(gpu: Gpu, search: Search) -> DeviceArray:
    """Group each reference with all its candidates."""
    corners = gpu.empty(search.window_size, len(search.references), dtype=np.intp)
    _list_windows[len(search.references)](*_put_windows(gpu, search), corners)
    return corners


def _put_windows(gpu: Gpu, search: Search) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
    offsets = box_offsets(search.window_shape, search.guide.shape)
    return gpu.put(search.references), gpu.put(search.window_corners), gpu.put(offsets)


@card_kernel
def _copy_patches(image: DeviceArray, corners: DeviceArray, voxels: DeviceArray, patches: DeviceArray) -> None:
    for group in own_indices(len(corners)):
        for voxel in range(len(voxels)):
            patches[voxel, group] = image[corners[group] + voxels[voxel]]


@card_kernel
def _measure(
    image: DeviceArray,
    windows: DeviceArray,
    offsets: DeviceArray,
    voxels: DeviceArray,
    patches: DeviceArray,
    parts: int,
    distances: DeviceArray,
) -> None:
    for own in own_indices(parts * len(windows)):
        first, group = own // len(windows) * _CANDIDATES_PER_THREAD, own % len(windows)
        part, region = slice(first, first + _CANDIDATES_PER_THREAD), image[windows[group] :]
        measure_patches(
            region, offsets[part], voxels, patches[:, group], None, Metric.SQUARED.value, distances[part, group]
        )


@card_kernel
def _select(
    distances: DeviceArray,
    references: DeviceArray,
    windows: DeviceArray,
    offsets: DeviceArray,
    chosen: DeviceArray,
    corners: DeviceArray,
) -> None:
    for group in own_indices(len(references)):
        corners[0, group] = references[group]
        low, high = bracket_smallest(distances[:, group], np.float32(len(corners)), len(corners))
        list_members(distances[:, group], low, high, windows[group], offsets, chosen[:, group], corners[:, group])


@card_kernel
def _list_windows(references: DeviceArray, windows: DeviceArray, offsets: DeviceArray, corners: DeviceArray) -> None:
    for group in own_indices(len(references)):
        corners[0, group] = references[group]
        for member in range(1, len(offsets)):
            corner = windows[group] + offsets[member]
            corners[member, group] = windows[group] if corner == references[group] else corner
