"""One cache line of numbers, 16 float32 or 8 float64, that a kernel treats as one and keeps in registers.

The type is LLVM's generic vector, which becomes whatever registers the CPU has. It takes `+`, `-`, `*` and `/`,
with its like or with a number. A wide vector is four lines, which hides the latency of a chain of additions.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

#: Bytes in a vector.
LINE = 64
#: Numbers in a vector of float32, and in a wide vector of float64.
LANES = 16
WIDE = 32


def empty_lanes(*shape: int, dtype: type = np.float64, wide: bool = False) -> np.ndarray:
    """Return an array of the shape (*shape, lanes) in which every vector starts a cache line."""
    lanes = WIDE if wide else LINE // np.dtype(dtype).itemsize
    size = math.prod(shape) * lanes * np.dtype(dtype).itemsize
    spare = np.empty(size + LINE, np.uint8)
    start = -spare.ctypes.data % LINE
    return spare[start : start + size].view(dtype).reshape(*shape, lanes)


class _Lanes(types.Type):
    def __init__(self, number: Any, count: int | None = None) -> None:
        self.number = number
        self.count = count or 8 * LINE // number.bitwidth
        super().__init__(f"sincell_sc.Lanes({number}, {self.count})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        number = manager.lookup(kind.number).get_value_type()
        super().__init__(manager, kind, ir.VectorType(number, kind.count))


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return `array[row, column, :]` of a C-ordered array."""
    return _Lanes(array.dtype)(array, types.intp, types.intp), _load


@intrinsic
def load_wide(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return the same of an array whose last axis is `WIDE`."""
    return _Lanes(array.dtype, WIDE)(array, types.intp, types.intp), _load


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """Set `array[row, column, :]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments, arguments[3].type), align=4)

    return (types.none(array, types.intp, types.intp, value), generate) if value.number == array.dtype else None


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """Return a float32 or float64 `number` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(builder, arguments[0], context.get_value_type(signature.return_type))

    return _Lanes(number)(number), generate


@intrinsic
def total(_: Any, value: Any) -> Any:
    """Return the sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while (half := vector.type.count // 2) > 0:
            vector = builder.fadd(*(_pick(builder, vector, vector, range(at, at + half)) for at in (0, half)))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return value.number(value), generate


@intrinsic
def at_most(_: Any, left: Any, right: Any) -> Any:
    """Return an integer with the bit of each lane set in which `left <= right`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        holds = builder.fcmp_ordered("<=", *arguments)
        return builder.zext(builder.bitcast(holds, ir.IntType(holds.type.count)), ir.IntType(64))

    return types.int64(left, left), generate


@intrinsic
def where(_: Any, bits: Any, chosen: Any, other: Any) -> Any:
    """Return `chosen` in the lanes whose bit is set, and `other` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count = arguments[1].type.count
        mask = builder.bitcast(builder.trunc(arguments[0], ir.IntType(count)), ir.VectorType(ir.IntType(1), count))
        return builder.select(mask, *arguments[1:])

    return chosen(types.int64, chosen, chosen), generate


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    """Return the larger number in each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return left(left, left), generate


@intrinsic
def smaller(_: Any, left: Any, right: Any) -> Any:
    """Return the smaller number in each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments), *arguments)

    return left(left, left), generate


@intrinsic
def square(_: Any, value: Any) -> Any:
    """Return the squares, rounded as scalar code rounds them: they are not fused with an addition."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(arguments[0], arguments[0])

    return value(value), generate


@intrinsic
def shifted(_: Any, before: Any, value: Any) -> Any:
    """Return `value` moved up by one lane, with the last number of `before` in the first."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count = arguments[0].type.count
        return _pick(builder, arguments[0], arguments[1], range(count - 1, 2 * count - 1))

    return value(value, value), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the place of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of `array[index]`, which may lie past the end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *map(flag, (0, 3, 1))]
        )

    return types.none(array, types.intp), generate


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = context.get_value_type(signature.return_type)
    return builder.load(_address(context, builder, signature, arguments, vector), align=4)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    position = builder.add(builder.mul(arguments[1], builder.extract_value(array.shape, 1)), arguments[2])
    address = builder.gep(array.data, [builder.mul(position, position.type(vector.count))])
    return builder.bitcast(address, vector.as_pointer())


def _pick(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def _spread(builder: Any, value: Any, vector: Any) -> Any:
    if value.type == vector:
        return value
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return _pick(builder, first, first, [0] * vector.count)


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, _Lanes) else right

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = (_spread(builder, each, context.get_value_type(lanes)) for each in arguments)
            return getattr(builder, instruction)(*operands, flags=["contract"])  # a * b + c may be one instruction

        return lanes(*(lanes if each == lanes else lanes.number for each in (left, right))), generate

    @overload(operation)
    def choose(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if isinstance(left, _Lanes) or isinstance(right, _Lanes) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
