"""Code arrays of small integers with an adaptive binary range coder. docs/compression.md specifies the stream.

Each value is predicted from the magnitudes of neighbours that came before it. One function walks the array for both
directions, so the encoder and the decoder cannot disagree. All arithmetic is in integers.
"""

import math

import numpy as np

from lrframe._core.arrays import Array, Shape
from lrframe.errors import InputError
from lrframe.linalg import inline, kernel

LARGEST = 2**30

_LOW, _RANGE, _POSITION, _IS_DECODING = range(4)
_TOP, _BOTTOM = 1 << 32, 1 << 24
_ONE = 1 << 16
_SLOWEST = 200
_LEVELS, _FAR_LEVELS = 32, 12
_UNARY = 6
# Models in a context: the unary bits, then one for each length of the rest.
_MODELS = _UNARY + 32
_FLAG_CONTEXTS = 16


def encode(values: Array, outer_axes: int) -> bytes:
    """The first `outer_axes` count blocks, and the others lie within a block."""
    values = np.ascontiguousarray(values, np.int32)
    stream = np.empty(np.count_nonzero(values) * 3 // 2 + values.size // 8 + 64, np.uint8)
    if (length := _walk_array(values, outer_axes, stream, False)) > len(stream):
        _walk_array(values, outer_axes, stream := np.empty(length, np.uint8), False)
    return stream[:length].tobytes()


def decode(content: bytes, shape: Shape, outer_axes: int) -> Array:
    values = np.zeros(shape, np.int32)
    if _walk_array(values, outer_axes, np.frombuffer(content, np.uint8).copy(), True) != len(content):
        raise InputError("a stream has the wrong length")
    return values


def _walk_array(values: Array, outer_axes: int, stream: Array, is_decoding: bool) -> int:
    outer, inner = values.shape[:outer_axes], values.shape[outer_axes:]
    models = np.zeros((_FLAG_CONTEXTS + _LEVELS * _FAR_LEVELS, _MODELS, 2), np.int32)
    models[..., 0] = _ONE // 2
    rows = values.reshape(math.prod(outer), -1, inner[-1])
    # A last, empty block and row stand for the neighbours that do not exist.
    magnitudes = np.zeros((len(rows) + 1, rows[0].size + inner[-1]), np.uint8)
    state = np.array([0, _TOP - 1, 0, is_decoding], np.int64)
    near = np.hstack([_neighbours(inner[:-1], 1), _neighbours(inner[:-1], 2)])
    return _walk(rows, magnitudes, _neighbours(outer, 1), near, _level_table(), models, state, stream)


def _neighbours(shape: Shape, distance: int) -> Array:
    """Return, for each entry and each axis longer than 1, the flat index of the entry that far before it."""
    size = math.prod(shape)
    places = np.arange(size, dtype=np.int32).reshape(shape)
    earlier = np.full((*shape, sum(length > 1 for length in shape)), size, np.int32)
    for column, axis in enumerate(axis for axis, length in enumerate(shape) if length > 1):
        np.moveaxis(earlier[..., column], axis, 0)[distance:] = np.moveaxis(places, axis, 0)[:-distance]
    return earlier.reshape(size, -1)


def _level_table() -> Array:
    """Map a sum to its level: itself up to 7, then four levels to each doubling."""
    sums = np.arange(1024)
    doublings = np.maximum(np.frexp(sums)[1] - 3, 0)
    return np.minimum(4 * doublings + (sums >> doublings), _LEVELS - 1).astype(np.int32)


@kernel
def _walk(
    rows: Array, magnitudes: Array, far: Array, near: Array, levels: Array, models: Array, state: Array, stream: Array
) -> int:
    """Code (blocks, rows, columns), and return the length of the stream, even if it has no room for all of it."""
    if state[_IS_DECODING]:
        for _ in range(4):
            state[_LOW] = state[_LOW] << 8 | _next_byte(state, stream)
    blocks, count, width = rows.shape
    half = near.shape[1] // 2
    for block in range(blocks):
        own = magnitudes[block]
        for row in range(count):
            # Most rows are all zeros, as the rows beside them tell.
            first, busy, total = row * width, 0, 0
            for axis in range(half):
                busy += 2 * _any(own, near[row, axis] * width, width)
            for other in far[block]:
                busy += _any(magnitudes[other], first, width)
            for column in range(width):
                total |= rows[block, row, column]
            if not _code_bit(state, stream, models[min(busy, _FLAG_CONTEXTS - 1), int(row == 0)], int(total != 0)):
                continue
            last = second_last = 0
            for column in range(width):
                place, within, beside = first + column, 2 * last + second_last, 0
                for axis in range(half):
                    within += 2 * own[near[row, axis] * width + column] + own[near[row, half + axis] * width + column]
                for other in far[block]:
                    beside += magnitudes[other, place]
                context = levels[min(within + beside, 1023)] * _FAR_LEVELS + _FAR_LEVELS * beside // (
                    within + beside + 1
                )
                value = _code_value(state, stream, models[_FLAG_CONTEXTS + context], rows[block, row, column])
                last, second_last = min(abs(value), 255), last
                rows[block, row, column], own[place] = value, last
    if not state[_IS_DECODING]:
        for _ in range(4):
            _shift_out(state, stream)
    return state[_POSITION]


@inline
def _any(magnitudes: Array, first: int, width: int) -> int:
    total = 0
    for place in range(first, first + width):
        total |= magnitudes[place]
    return int(total != 0)


@inline
def _code_value(state: Array, stream: Array, models: Array, value: int) -> int:
    """Code small magnitudes in unary, larger ones by their length and then their bits, and last the sign."""
    wanted, magnitude = abs(value), 0
    while magnitude < _UNARY and _code_bit(state, stream, models[magnitude], int(wanted > magnitude)):
        magnitude += 1
    if magnitude == _UNARY:
        rest, length, found = wanted - _UNARY + 1, 0, 1
        while length < 30 and _code_bit(state, stream, models[_UNARY + length], int(rest >> length > 1)):
            length += 1
        for shift in range(length - 1, -1, -1):
            found = found << 1 | _code_with(state, stream, _ONE // 2, rest >> shift & 1)
        magnitude += found - 1
    return -magnitude if magnitude and _code_with(state, stream, _ONE // 2, int(value < 0)) else magnitude


@inline
def _code_bit(state: Array, stream: Array, model: Array, bit: int) -> int:
    """A model is the chance of a zero, and how many bits it has seen. It learns fast at first."""
    bit = _code_with(state, stream, min(max(model[0], 16), _ONE - 16), bit)
    divisor = np.uint32(model[1] + 2)
    model[0] += -np.int32(np.uint32(model[0]) // divisor) if bit else np.int32(np.uint32(_ONE - model[0]) // divisor)
    model[1] = min(model[1] + 1, _SLOWEST)
    return bit


@inline
def _code_with(state: Array, stream: Array, chance_of_zero: int, bit: int) -> int:
    """Write `bit`, or read one. A decoder's low end is its code's distance above the encoder's."""
    split = (state[_RANGE] >> 16) * chance_of_zero
    if state[_IS_DECODING]:
        bit = int(state[_LOW] >= split)
        state[_LOW] -= split * bit
    else:
        state[_LOW] += split * bit
    state[_RANGE] = state[_RANGE] - split if bit else split
    while state[_RANGE] < _BOTTOM:
        state[_RANGE] <<= 8
        if state[_IS_DECODING]:
            state[_LOW] = (state[_LOW] << 8 | _next_byte(state, stream)) & (_TOP - 1)
        else:
            _shift_out(state, stream)
    return bit


@inline
def _next_byte(state: Array, stream: Array) -> int:
    state[_POSITION] += 1
    return stream[state[_POSITION] - 1] if state[_POSITION] <= len(stream) else 0


@inline
def _shift_out(state: Array, stream: Array) -> None:
    carry, position = state[_LOW] >> 32, state[_POSITION]
    if position < len(stream):
        stream[position] = state[_LOW] >> 24 & 255
        while carry:
            position -= 1
            carry += stream[position]
            stream[position], carry = carry & 255, carry >> 8
    state[_LOW], state[_POSITION] = state[_LOW] << 8 & (_TOP - 1), state[_POSITION] + 1
