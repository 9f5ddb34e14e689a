"""One round of a stage on the GPU: match, gather, solve and blend."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from lrframe._core.arrays import DeviceArray, Floats, Indices
from lrframe.cuda import Gpu, card_kernel, own_indices
from lrframe.engine.blending import Blender
from lrframe.engine.cores import core_first
from lrframe.engine.cuda.checks import check_finite, checked_estimate, checked_matches
from lrframe.engine.cuda.images import add_scaled, blurred, spread_over_patches, zeros
from lrframe.engine.cuda.patches import gather, mean_squares, scatter
from lrframe.engine.rounds import Inputs, inputs_of_round, share_of_result
from lrframe.linalg.groups import group_weights
from lrframe.plugin import Search, box_offsets

# The patches, their pilot, the Gram matrix, and at worst as much again in eigenvectors and in coefficients.
_GROUP_COPIES = 5


class Maps(NamedTuple):
    """What a `Scene` knows beside its volumes, on the GPU."""

    usable: DeviceArray | None
    level: DeviceArray | None
    guide: DeviceArray | None


def bytes_per_group(blender: Blender) -> int:
    """Return the most scratch memory that the built-in plugins take."""
    sides = zip(blender.radius, blender.noisy.shape, strict=False)
    candidates = math.prod(min(2 * reach + 1, length) for reach, length in sides)
    return 4 * _GROUP_COPIES * blender.values_per_group + 16 * candidates


class GpuBlender:
    """Does the work of a `Blender`, on as many groups at a time as fit in `scratch_bytes`."""

    def __init__(self, blender: Blender, gpu: Gpu, maps: Maps, scratch_bytes: int) -> None:
        self._blender, self._gpu, self._maps, self._stage = blender, gpu, maps, blender.stage
        self._shape = shape = blender.noisy.shape[:-1]
        self._size, self._batch_length = math.prod(shape), max(1, scratch_bytes // bytes_per_group(blender))
        self._patch_offsets = box_offsets(blender.patch, shape)
        self._series_offsets = np.add.outer(self._patch_offsets, np.arange(blender.channels) * self._size).ravel()
        self._references = np.ravel_multi_index(np.ix_(*blender.places), shape).ravel()
        self._wanted = self._touching_data()

    def blend(self, noisy: DeviceArray, estimate: DeviceArray, *, has_pilot: bool) -> Floats:
        """Improve `estimate`, the pilot or else a copy of `noisy`. Return the ranks, averaged over the volumes."""
        ranks, selections = np.zeros(len(self._references), np.float32), self._blender.selections
        for volumes in selections:
            part = slice(volumes.start * self._size, volumes.stop * self._size)
            with self._gpu.scratch():
                ranks[self._wanted] += self._blend_volumes(noisy[part], estimate[part], has_pilot) / len(selections)
        return ranks.reshape([len(along_axis) for along_axis in self._blender.places])

    def _blend_volumes(self, noisy: DeviceArray, estimate: DeviceArray, has_pilot: bool) -> Floats:
        gpu, blender, references = self._gpu, self._blender, self._references[self._wanted]
        search = Search(
            self._guide(estimate, has_pilot).reshape(*self._shape), references, blender.patch, blender.radius
        )
        inputs = self._inputs(noisy, estimate if has_pilot else None, references)
        sums, corner_weights = zeros(gpu, noisy.size), zeros(gpu, self._size)
        ranks, batches = [], -(-len(references) // self._batch_length)
        for batch in np.array_split(np.arange(len(references)), batches):
            part = dataclasses.replace(search, references=references[batch])
            with gpu.scratch():
                ranks.append(self._add_groups(part, inputs._replace(levels=inputs.levels[batch]), sums, corner_weights))
        check_finite(gpu, self._stage.solver, sums)
        weights = spread_over_patches(gpu, corner_weights, self._shape, blender.tapers)
        _finish[sums.size](sums, weights, share_of_result(self._stage, has_pilot=has_pilot), estimate)
        return np.concatenate(ranks)

    def _add_groups(
        self, search: Search, inputs: Inputs[DeviceArray], sums: DeviceArray, corner_weights: DeviceArray
    ) -> Floats:
        """Add one batch to the sums, and return its ranks."""
        gpu, stage, (source, pilot, levels) = self._gpu, self._stage, inputs
        if self._blender.core is not None:
            corners = gpu.put(core_first(search, self._blender.core).T.copy())
        else:
            corners = checked_matches(gpu, stage.similarity, search)
        offsets, scales = gpu.put(self._series_offsets), gpu.put(np.reciprocal(levels))
        pilots = None if pilot is None else gather(gpu, pilot, corners, offsets, scales)
        patches, ranks = checked_estimate(gpu, stage.solver, gather(gpu, source, corners, offsets, scales), pilots)
        corners = corners[: min(self._blender.blended, corners.shape[0])]
        factors = self._blender.long_taper.ravel(), group_weights(ranks, stage.rank_weight), levels
        scatter[corners.size](patches, corners, offsets, *map(gpu.put, factors), sums, corner_weights)
        return ranks

    def _touching_data(self) -> Indices:
        if self._maps.usable is None:
            return np.arange(len(self._references))
        corners, box = self._blender.covered_boxes(self._blender.noisy[..., 0], self._references)
        return np.flatnonzero(mean_squares(self._gpu, self._maps.usable, corners, box_offsets(box, self._shape)))

    def _guide(self, best: DeviceArray, has_pilot: bool) -> DeviceArray:
        if self._maps.guide is not None:
            return self._maps.guide
        guide = best[: self._size]
        if self._blender.first_component is not None:
            guide = zeros(self._gpu, self._size)
            for index, share in enumerate(self._blender.first_component):
                add_scaled(guide, best[index * self._size : (index + 1) * self._size], share, guide)
        return guide if has_pilot else self._blurred(guide)

    def _inputs(self, noisy: DeviceArray, pilot: DeviceArray | None, references: Indices) -> Inputs[DeviceArray]:
        gpu, stage = self._gpu, self._stage
        variances = np.ones(len(references), np.float32)
        if self._maps.level is not None:
            variances = mean_squares(gpu, self._maps.level, references, self._patch_offsets)

        def take_out(noisy: DeviceArray, estimate: DeviceArray, share: float) -> tuple[DeviceArray, Floats]:
            residual = add_scaled(noisy, estimate, -1, gpu.empty(noisy.size))
            taken_out = mean_squares(gpu, residual, references, self._series_offsets) * np.float32(share**2)
            return add_scaled(noisy, residual, -share, residual), taken_out

        return inputs_of_round(stage, noisy, pilot, variances, take_out=take_out, blurred=lambda: self._blurred(noisy))

    def _blurred(self, volumes: DeviceArray) -> DeviceArray:
        return blurred(self._gpu, volumes, self._shape, self._blender.blur_widths)


@card_kernel
def _finish(sums: DeviceArray, weights: DeviceArray, mix: float, estimate: DeviceArray) -> None:
    """Move each voxel that a patch has reached towards its weighted mean."""
    for voxel in own_indices(len(sums)):
        weight = weights[voxel % len(weights)]
        if weight > 0.0:
            estimate[voxel] += mix * (sums[voxel] / weight - estimate[voxel])
