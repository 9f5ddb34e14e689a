"""What the network sees of a block of 8 x 8 pixels, in one slice or four. Flips and units change none of it."""

import functools
from typing import NamedTuple

import numpy as np

from lrframe.noise import cosine_matrix
from lrframe.plugin import Array, Mask

SIDE, DEPTH = 8, 4
ENERGIES = 128
"""The first features are half the logarithms of this many energies, and the first SIDE² of them are within a slice."""
FEATURES = ENERGIES + 18

_BAND_OF_FREQUENCY = np.array([0, 1, 1, 2, 2, 3, 3, 3])
_LEAST_ENERGY = 1e-7


class Blocks(NamedTuple):
    """Each array has the blocks along its first axes."""

    features: Array
    log_scale: Array
    """The logarithm of the block's typical cosine coefficient. The features are relative to it."""
    log_brightness: Array
    mean: Array
    is_valid: Mask
    """Whether the block is wholly usable, and not constant."""


def describe(values: Array, is_usable: Mask, *, is_log_speckle: bool) -> Blocks:
    """Describe the blocks of a lattice. `values` holds those that are usable, as (blocks, 1 or DEPTH, SIDE, SIDE)."""
    depth = values.shape[1]
    flat = values.reshape(-1, depth * SIDE**2)
    low, high = flat.min(axis=1, keepdims=True), flat.max(axis=1, keepdims=True)
    varies, is_valid = (high > low)[:, 0], is_usable.copy()
    is_valid[is_usable] = varies
    features, scalars = np.zeros((*is_valid.shape, FEATURES), np.float32), np.zeros((3, *is_valid.shape), np.float32)
    if varies.any():
        flat, low, high = flat[varies], low[varies].astype(float), high[varies].astype(float)
        # Each block is brought to a range of 1, so that no square leaves float32.
        unit = (flat - low.astype(np.float32)) / (high - low).astype(np.float32)
        plateaus = [_share(unit[:, 1:] == unit[:, :-1]), _share(unit == 0), _share(unit == 1)]
        centre = unit.mean(axis=1, keepdims=True)
        unit -= centre
        energies = np.log(_energies(unit, depth) + np.float32(_LEAST_ENERGY)) / 2
        log_scale = energies[:, SIDE**2 + 1 :].mean(axis=1, keepdims=True)
        scale = np.exp(log_scale) * (high - low)
        mean = low + centre * (high - low)
        responses = (unit.reshape(-1, SIDE**2) @ _filters()[0]).reshape(len(unit), depth, -1)
        laplacian = responses[..., : (SIDE - 2) ** 2].reshape(len(unit), -1)
        columns = [
            np.clip(energies - log_scale, -6, 6),
            np.clip(_roughness(responses) - log_scale, -6, 6),
            *plateaus,
            *_moments(unit),
            *_moments(laplacian - laplacian.mean(axis=1, keepdims=True)),
            np.arcsinh(mean / scale) / 3,
            np.full_like(centre, depth > 1),
            np.full_like(centre, is_log_speckle),
        ]
        features[is_valid] = np.concatenate(columns, axis=1, dtype=np.float32)
        scalars[:, is_valid] = np.hstack([np.log(scale), np.log(np.abs(mean) + scale), mean]).T
    return Blocks(features, scalars[0], scalars[1], scalars[2], is_valid)


def equal_neighbours(blocks: Blocks) -> Array:
    """Return the share of each block's pixels that repeat the one before."""
    return blocks.features[..., ENERGIES + 8]


def log_spread(blocks: Blocks) -> Array:
    """Return the logarithm of each block's standard deviation, of noise and anatomy together."""
    return blocks.log_scale + np.log(np.exp(2 * blocks.features[..., : SIDE**2]).mean(axis=-1)) / 2


def darkest_quarter(values: Array) -> Array:
    """Return the least of the means over each block's four quarters."""
    halves = np.repeat(np.eye(2, dtype=np.float32), SIDE // 2, axis=0) * 2 / SIDE
    return (values.mean(axis=1).reshape(-1, SIDE**2) @ np.kron(halves, halves)).min(axis=1)


def squared_coefficients(values: Array, depth: int) -> Array:
    """Return the squared cosine coefficients of blocks, as (blocks, depth, SIDE²)."""
    within = (values.reshape(-1, SIDE**2) @ _basis()).reshape(-1, depth, SIDE**2)
    return np.square(within if depth == 1 else cosine_matrix(depth).astype(np.float32) @ within)


def _energies(unit: Array, depth: int) -> Array:
    """Return the energy at each frequency within the slices, then in 4 x 4 bands at each frequency across them."""
    squares = squared_coefficients(unit, depth)
    bands = (squares.reshape(-1, SIDE**2) @ _bands()).reshape(len(unit), -1)
    if depth == 1:
        # One slice has no energy in its mean. Its neighbours' stands in, so that the scale is not dragged down.
        bands[:, 0] = (bands[:, 1] + bands[:, 4]) / 2
    return np.concatenate([squares.sum(axis=1) / depth, np.tile(bands, DEPTH // depth)], axis=1)


def _roughness(responses: Array) -> Array:
    """Return two filters' mean absolute response in each quarter, sorted. An edge spares a quarter; noise does not."""
    count, depth, _ = responses.shape
    means = (np.abs(responses).reshape(count * depth, -1) @ _filters()[1]).reshape(count, depth, 2, 4).mean(axis=1)
    return np.log(np.sort(means).reshape(count, -1) + np.float32(_LEAST_ENERGY**0.5))


def _moments(unit: Array) -> list[Array]:
    squares, count = np.square(unit), unit.shape[1]
    variance = squares.mean(axis=1) + np.float32(_LEAST_ENERGY)
    skewness, kurtosis = np.vecdot(squares, unit) / variance**1.5, np.vecdot(squares, squares) / variance**2
    return [np.arcsinh(skewness / count)[:, None], np.log(kurtosis / (3 * count) + 0.01)[:, None]]


def _share(flags: Mask) -> Array:
    return flags.view(np.uint8).sum(axis=1, keepdims=True, dtype=np.uint16) / np.float32(flags.shape[1])


@functools.cache
def _basis() -> Array:
    return np.ascontiguousarray(np.kron(*[cosine_matrix(SIDE)] * 2).T, np.float32)


@functools.cache
def _bands() -> Array:
    members = np.kron(*[np.eye(4)[_BAND_OF_FREQUENCY]] * 2)
    return (members / members.sum(axis=0)).astype(np.float32)


@functools.cache
def _filters() -> tuple[Array, Array]:
    """Return the Laplacian and the product of second differences, each of unit norm, and the means over quarters."""
    second, inner = np.diff(np.eye(SIDE), 2), np.eye(SIDE)[:, 1:-1]
    filters = np.hstack([np.kron(second, inner) + np.kron(inner, second), np.kron(second, second)])
    halves = np.repeat(np.eye(2), 3, axis=0) / 3
    quarters = np.kron(np.eye(2), np.kron(halves, halves))
    return (filters / np.linalg.norm(filters, axis=0)).astype(np.float32), quarters.astype(np.float32)
