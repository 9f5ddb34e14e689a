"""Move `Lanes` to and from float32 arrays. Nothing here checks bounds."""

import math
from typing import Any, Literal

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from lrframe._core.arrays import Floats
from lrframe.linalg.simd.lanes import LANES, LaneMask, Lanes, call_llvm, count_set, spread

_INT32, _BYTE, _FLOAT = ir.IntType(32), ir.IntType(8), ir.FloatType()
_CACHE_LINE = 64


def aligned_empty(*shape: int) -> Floats:
    """Allocate float32 values starting on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    raw = np.empty(size + _CACHE_LINE // 4, np.float32)
    skip = -raw.__array_interface__["data"][0] % _CACHE_LINE // 4
    return raw[skip : skip + size].reshape(shape)


def _address(context: Any, builder: ir.IRBuilder, kind: types.Array, array: ir.Value, start: ir.Value) -> ir.Value:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [start])


def _lane_numbers(width: int) -> ir.Constant:
    return ir.VectorType(_INT32, width)(list(range(width)))


def _first_lanes(builder: ir.IRBuilder, count: ir.Value, width: int) -> ir.Value:
    return builder.icmp_signed("<", _lane_numbers(width), spread(builder, builder.trunc(count, _INT32), width))


def _load_masked(builder: ir.IRBuilder, address: ir.Value, mask: ir.Value, element: ir.Type = _FLOAT) -> ir.Value:
    vector, alignment = ir.VectorType(element, mask.type.count), _INT32(4 if element == _FLOAT else 1)
    pointer, name = builder.bitcast(address, vector.as_pointer()), f"v{vector.count}{element.intrinsic_name}"
    return call_llvm(builder, f"masked.load.{name}.p0", vector, pointer, alignment, mask, vector(None))


def _store_masked(builder: ir.IRBuilder, address: ir.Value, mask: ir.Value, value: ir.Value) -> None:
    pointer = builder.bitcast(address, value.type.as_pointer())
    call_llvm(builder, f"masked.store.v{value.type.count}f32.p0", ir.VoidType(), value, pointer, _INT32(4), mask)


@intrinsic(prefer_literal=True)
def lanes_view(typing_context: Any, array: types.Array, first: Any, width: Any) -> Any:
    """View ``array[..., first:first + width]`` as an array of `Lanes` with one axis less."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    result = types.Array(Lanes(width.literal_value), array.ndim - 1, "A", aligned=False)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        source = context.make_array(array)(context, builder, values[0])
        view = context.make_array(result)(context, builder)
        populate_array(
            view,
            data=builder.bitcast(builder.gep(source.data, [values[1]]), view.data.type),
            shape=cgutils.unpack_tuple(builder, source.shape)[:-1],
            strides=cgutils.unpack_tuple(builder, source.strides)[:-1],
            itemsize=4 * width.literal_value,
            meminfo=None,
        )
        return view._getvalue()

    return result(array, types.intp, width), emit


@intrinsic
def packed(typing_context: Any, lanes: types.Array) -> Any:
    """Promise that a row of `Lanes` has no gaps, so that indexing it needs no multiplication."""
    return lanes.copy(layout="C")(lanes), lambda context, builder, signature, values: values[0]


@intrinsic
def load(typing_context: Any, array: types.Array, start: Any) -> Any:
    """Read `LANES` consecutive values from flat position `start`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        vector = ir.VectorType(ir.FloatType(), LANES)
        return builder.load(builder.bitcast(_address(context, builder, array, *values), vector.as_pointer()), align=4)

    return Lanes(LANES)(array, types.intp), emit


@intrinsic
def store(typing_context: Any, array: types.Array, start: Any, value: Any) -> Any:
    """Write `LANES` consecutive values from flat position `start`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, *values[:2])
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=4)

    return types.none(array, types.intp, Lanes(LANES)), emit


@intrinsic(prefer_literal=True)
def load_first(typing_context: Any, array: types.Array, start: Any, count: Any, width: Any) -> Any:
    """Read up to `count` consecutive values into `width` lanes. The other lanes are zero."""
    if not isinstance(width, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        mask = _first_lanes(builder, values[2], width.literal_value)
        return _load_masked(builder, _address(context, builder, array, *values[:2]), mask)

    return Lanes(width.literal_value)(array, types.intp, types.intp, width), emit


@intrinsic
def load_flags(typing_context: Any, array: types.Array, start: Any, count: Any) -> Any:
    """Read up to `count` consecutive booleans, as a mask for `where`. The other lanes are false."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        address = _address(context, builder, array, *values[:2])
        flags = _load_masked(builder, address, _first_lanes(builder, values[2], LANES), _BYTE)
        return builder.icmp_unsigned("!=", flags, flags.type(None))

    return LaneMask(LANES)(array, types.intp, types.intp), emit


@intrinsic
def store_first(typing_context: Any, array: types.Array, start: Any, count: Any, value: Lanes) -> Any:
    """Write up to `count` lanes as consecutive values."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        mask = _first_lanes(builder, values[2], value.width)
        _store_masked(builder, _address(context, builder, array, *values[:2]), mask, values[3])

    return types.none(array, types.intp, types.intp, value), emit


@intrinsic
def append_lanes(typing_context: Any, array: types.Array, length: Any, first: Any, mask: LaneMask) -> Any:
    """Append ``first + lane`` to an int32 array for each true lane, and return the new length."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        numbers = builder.add(spread(builder, values[2], mask.width), _lane_numbers(mask.width))
        address = _address(context, builder, array, *values[:2])
        call_llvm(builder, f"masked.compressstore.v{mask.width}i32", ir.VoidType(), numbers, address, values[3])
        return builder.add(values[1], count_set(builder, values[3]))

    return types.intp(array, types.intp, types.int32, mask), emit


def _transposed(builder: ir.IRBuilder, vectors: list[ir.Value]) -> list[ir.Value]:
    """Transpose a square of vectors in registers, by shuffles that are one instruction on any width of processor."""
    lanes = range(LANES)

    def shuffled(first: int, second: int, order: list[int]) -> ir.Value:
        return builder.shuffle_vector(vectors[first], vectors[second], ir.VectorType(_INT32, LANES)(order))

    # Two perfect shuffles transpose each square of 4 x 4.
    zips = [[lane // 4 * 4 + half + lane % 4 // 2 + LANES * (lane % 2) for lane in lanes] for half in (0, 2)]
    for _ in range(2):
        vectors = [shuffled(i, i + 2, order) for i in lanes if i % 4 < 2 for order in zips]
    # Then squares of 4, and of 8, swap places across the diagonal.
    for side in (4, 8):
        swaps = [[lane & ~side | own | (LANES if lane & side else 0) for lane in lanes] for own in (0, side)]
        vectors = [shuffled(i & ~side, i | side, swaps[bool(i & side)]) for i in lanes]
    return vectors


def _square_mover(direction: Literal["read", "write", "add"]) -> Any:
    def move_square(typing_context: Any, plain: Any, starts: Any, offset: Any, count: Any, row: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
            array, lane_starts, shift, length, lane_row = values
            mask = _first_lanes(builder, length, LANES)
            shifted, in_plain, in_lanes = _address(context, builder, plain, array, shift), [], []
            for lane in map(shift.type, range(LANES)):
                start = builder.load(_address(context, builder, starts, lane_starts, lane))
                in_plain.append(builder.gep(shifted, [start]))
                in_lanes.append(_address(context, builder, row, lane_row, lane))
            if direction == "read":
                vectors = _transposed(builder, [_load_masked(builder, address, mask) for address in in_plain])
                for address, vector in zip(in_lanes, vectors, strict=True):
                    builder.store(vector, address, align=4)
                return
            vectors = _transposed(builder, [builder.load(address, align=4) for address in in_lanes])
            for address, vector in zip(in_plain, vectors, strict=True):
                if direction == "write":
                    _store_masked(builder, address, mask, vector)
                    continue
                # A load that follows a masked store to the same place stalls, so add zeros instead.
                pointer, kept = (
                    builder.bitcast(address, vector.type.as_pointer()),
                    builder.select(mask, vector, vector.type(None)),
                )
                builder.store(builder.fadd(builder.load(pointer, align=4), kept), pointer, align=4)

        return types.none(plain, starts, types.intp, types.intp, row), emit

    return intrinsic(move_square)


read_square = _square_mover("read")
"""``row[j][lane] = plain.flat[starts[lane] + offset + j]`` for ``j < min(count, LANES)``."""

write_square = _square_mover("write")
"""The reverse of `read_square`. All three need `LANES` elements of room in `row`."""

add_square = _square_mover("add")
"""As `write_square`, but adding, one lane after another, so that the lanes' places may overlap. `plain` needs
`LANES` spare values at its end."""
