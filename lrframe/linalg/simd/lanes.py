"""A SIMD value type for Numba, so that scalar-looking code works on many matrices at once.

A `Lanes` value holds one float32 from each of several independent problems. It takes arithmetic,
comparisons, `abs`, `min`, `max` and `math.sqrt`; plain numbers spread to every lane. Branches become
`where`, and a loop runs until `any_lane` says that no lane needs it.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

LANES = 16
"""Matrices in a block: the float32 values in one AVX-512 register. LLVM splits it on narrower processors."""

HAS_WIDE_REGISTERS = "+avx512f" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
"""Whether the registers hold 32 values of `LANES`. With AVX2 or NEON they hold 8."""

_SCALARS = (types.Float, types.Integer)
_FUSE_MULTIPLY_ADD = ("contract", "nsz")


class Lanes(types.Type):
    """The Numba type of `width` float32 values."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes{width}")

    def can_convert_from(self, typing_context: Any, other: types.Type) -> Any:
        return Conversion.safe if isinstance(other, _SCALARS) else None

    def unify(self, typing_context: Any, other: types.Type) -> Lanes | None:
        return self if isinstance(other, _SCALARS) else None


class LaneMask(types.Type):
    """The Numba type of a comparison between `Lanes`."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"LaneMask{width}")


@register_model(Lanes)
@register_model(LaneMask)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes | LaneMask) -> None:
        element = ir.FloatType() if isinstance(kind, Lanes) else ir.IntType(1)
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def spread(builder: ir.IRBuilder, scalar: ir.Value, width: int) -> ir.Value:
    """Emit a vector with `scalar` in every lane."""
    index = ir.IntType(32)
    vector = builder.insert_element(ir.VectorType(scalar.type, width)(ir.Undefined), scalar, index(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(index, width)([0] * width))


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Emit a call to one of LLVM's own functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), arguments)


def count_set(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
    """Emit the number of true lanes, as a 64-bit integer."""
    bits = builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64))
    return builder.ctpop(bits)


@lower_cast(types.Float, Lanes)
@lower_cast(types.Integer, Lanes)
def _spread_number(context: Any, builder: ir.IRBuilder, source: Any, target: Lanes, value: ir.Value) -> ir.Value:
    return spread(builder, context.cast(builder, value, source, types.float32), target.width)


def _define_binary(function: Any, emit: Callable[..., ir.Value], result: type = Lanes) -> None:
    def infer(left: types.Type, right: types.Type) -> Any:
        for operand in (left, right):
            if isinstance(operand, Lanes):
                return result(operand.width)(operand, operand)
        return None

    type_callable(function)(lambda context: infer)
    lower_builtin(function, Lanes, Lanes)(lambda context, builder, signature, values: emit(builder, *values))


def _define_unary(function: Any, emit: Callable[..., ir.Value]) -> None:
    type_callable(function)(lambda context: lambda value: value if isinstance(value, Lanes) else None)
    lower_builtin(function, Lanes)(lambda context, builder, signature, values: emit(builder, *values))


def _arithmetic(instruction: str) -> Callable[..., ir.Value]:
    return lambda builder, left, right: getattr(builder, instruction)(left, right, flags=_FUSE_MULTIPLY_ADD)


def _comparison(symbol: str) -> Callable[..., ir.Value]:
    return lambda builder, left, right: builder.fcmp_ordered(symbol, left, right)


def _choice(symbol: str) -> Callable[..., ir.Value]:
    return lambda builder, left, right: builder.select(builder.fcmp_ordered(symbol, left, right), left, right)


def _elementwise(name: str) -> Callable[..., ir.Value]:
    return lambda builder, value: call_llvm(builder, f"{name}.v{value.type.count}f32", value.type, value)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_binary(getattr(operator, _name), _arithmetic(_instruction))
    _define_binary(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_binary(getattr(operator, _name), _comparison(_symbol), LaneMask)
_define_binary(min, _choice("<"))
_define_binary(max, _choice(">"))
_define_unary(operator.neg, lambda builder, value: builder.fneg(value))
_define_unary(abs, _elementwise("fabs"))
_define_unary(math.sqrt, _elementwise("sqrt"))


@intrinsic
def where(typing_context: Any, mask: LaneMask, if_true: Any, if_false: Any) -> Any:
    """Choose between two values, lane by lane."""
    result = Lanes(mask.width)
    return result(mask, result, result), lambda context, builder, signature, values: builder.select(*values)


@intrinsic
def count_lanes(typing_context: Any, mask: LaneMask) -> Any:
    """Count the lanes in which a comparison holds."""
    return types.int64(mask), lambda context, builder, signature, values: count_set(builder, values[0])


@intrinsic
def sum_lanes(typing_context: Any, lanes: Lanes) -> Any:
    """Add up the lanes, by halves."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        total, index, half = values[0], ir.IntType(32), lanes.width
        while half := half // 2:
            partners = ir.VectorType(index, lanes.width)([lane ^ half for lane in range(lanes.width)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, partners))
        return builder.extract_element(total, index(0))

    return types.float32(lanes), emit


@intrinsic
def any_lane(typing_context: Any, mask: LaneMask) -> Any:
    """Tell whether a comparison holds in at least one lane."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return cgutils.is_not_null(builder, count_set(builder, values[0]))

    return types.boolean(mask), emit
