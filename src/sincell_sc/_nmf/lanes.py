"""Sixteen float32 numbers that a kernel treats as one: each lane belongs to another fit.

The type is LLVM's generic vector, which becomes whatever registers the CPU has. It takes `+`, `*` and `/`.
Kernels are cached by their own file, so clear the cache after an edit here.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 16

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def empty_lanes(*shape: int) -> np.ndarray:
    """Return an array of the shape (*shape, LANES) in which no vector straddles two cache lines."""
    size = int(np.prod(shape)) * LANES
    spare = np.empty(size + LANES, np.float32)
    start = -spare.ctypes.data % (4 * LANES) // 4
    return spare[start : start + size].reshape(*shape, LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("sincell_sc.Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes()


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return `array[row, column, :]` of a C-ordered float32 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _lanes(array, types.intp, types.intp), generate


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """Set `array[row, column, :]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.none(array, types.intp, types.intp, _lanes), generate


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """Return `number` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)([0] * LANES))

    return _lanes(types.float32), generate


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    position = builder.add(builder.mul(arguments[1], builder.extract_value(array.shape, 1)), arguments[2])
    return builder.bitcast(builder.gep(array.data, [builder.mul(position, position.type(LANES))]), _VECTOR.as_pointer())


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])  # a * b + c may be one instruction

        return _lanes(_lanes, _lanes), generate

    @overload(operation)
    def choose(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if left == right == _lanes else None


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
