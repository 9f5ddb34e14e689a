"""Copy patches out of an image as (members, voxels, groups), and add them back. A thread takes one patch."""

from lrframe.arrays import CardArray, Floats, Indices
from lrframe.cuda import Card, atomic_add, card_kernel, own_indices


def gather(card: Card, image: CardArray, corners: CardArray, offsets: CardArray, scales: CardArray) -> CardArray:
    patches = card.empty(corners.shape[0], offsets.size, corners.shape[1])
    _gather[corners.size](image, corners, offsets, scales, patches)
    return patches


def mean_squares(card: Card, image: CardArray, corners: Indices, offsets: Indices) -> Floats:
    """Return the mean square of the box at each corner."""
    with card.scratch():
        means = card.empty(len(corners))
        _mean_squares[len(corners)](image, card.put(corners), card.put(offsets), means)
        return means.copy_to_host()


@card_kernel
def _gather(image: CardArray, corners: CardArray, offsets: CardArray, scales: CardArray, patches: CardArray) -> None:
    for own in own_indices(corners.size):
        member, group = own // len(scales), own % len(scales)
        corner, scale = corners[member, group], scales[group]
        for voxel in range(len(offsets)):
            patches[member, voxel, group] = image[corner + offsets[voxel]] * scale


@card_kernel
def scatter(
    patches: CardArray,
    corners: CardArray,
    offsets: CardArray,
    taper: CardArray,
    weights: CardArray,
    levels: CardArray,
    sums: CardArray,
    corner_weights: CardArray,
) -> None:
    """Add the patch at each corner to `sums`, at its group's level and weight, and that weight to the corner."""
    for own in own_indices(corners.size):
        member, group = own // len(weights), own % len(weights)
        corner, factor = corners[member, group], weights[group] * levels[group]
        atomic_add(corner_weights, corner, weights[group])
        for voxel in range(len(offsets)):
            atomic_add(sums, corner + offsets[voxel], patches[member, voxel, group] * taper[voxel] * factor)


@card_kernel
def _mean_squares(image: CardArray, corners: CardArray, offsets: CardArray, means: CardArray) -> None:
    for box in own_indices(len(corners)):
        total = 0.0
        for voxel in range(len(offsets)):
            value = image[corners[box] + offsets[voxel]]
            total += value * value
        means[box] = total / len(offsets)
