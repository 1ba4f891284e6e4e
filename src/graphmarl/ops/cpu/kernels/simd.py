"""A float32 vector type for numba, so that kernels can keep their sums in registers.

LLVM splits a vector into whatever registers the processor has. Vectors support + - * / with each
other and with scalars.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from graphmarl.jit import jit_inline

LANES = 16  # the default vector length: one AVX-512 register, or two of AVX2's
Vector = Any  # as it appears in kernels' annotations


class VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(ir.FloatType(), lanes)
        super().__init__(f"float32x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


def _get_pointer(context: Any, builder: Any, signature: Any, arguments: Any, vector: VectorType) -> Any:
    """Return a vector pointer to `array[row, column]`, which are the first three `arguments`."""
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = [context.cast(builder, arguments[position], signature.args[position], types.intp) for position in (1, 2)]
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, array_type, array, index), vector.llvm.as_pointer()
    )


def _is_matrix(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.ndim == 2 and array.layout == "C")


@intrinsic(prefer_literal=True)
def load(_typing: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Return `array[row, column : column + lanes]`, where `lanes` is a constant."""
    if not (_is_matrix(array) and isinstance(lanes, types.IntegerLiteral)):
        return None
    vector = VectorType(lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, signature, arguments, vector), align=4, typ=vector.llvm)

    return vector(array, row, column, lanes), generate


@intrinsic
def store(_typing: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write `vector` at `array[row, column:]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _get_pointer(context, builder, signature, arguments, vector), align=4)

    return (types.void(array, row, column, vector), generate) if _is_matrix(array) else None


@intrinsic
def add_to(_typing: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Add `vector` to `array[row, column:]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_pointer(context, builder, signature, arguments, vector)
        previous = builder.load(pointer, align=4, typ=vector.llvm)
        builder.store(builder.fadd(previous, arguments[3], flags=["contract"]), pointer, align=4)

    return (types.void(array, row, column, vector), generate) if _is_matrix(array) else None


@intrinsic(prefer_literal=True)
def zeros(_typing: Any, lanes: Any) -> Any:
    vector = VectorType(lanes.literal_value)
    return vector(lanes), lambda *_: vector.llvm(None)


@intrinsic
def reduce_sum(_typing: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        float_type = ir.FloatType()
        name, function_type = (
            f"llvm.vector.reduce.fadd.v{vector.lanes}f32",
            ir.FunctionType(float_type, [float_type, vector.llvm]),
        )
        reduce = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(reduce, [float_type(-0.0), arguments[0]], fastmath=["reassoc"])

    return types.float32(vector), generate


def _define_lanewise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """Return an intrinsic of two vectors, or of a vector and a scalar, whose LLVM code `emit` generates."""

    @intrinsic
    def function(_typing: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, VectorType) else right

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def broadcast_scalar(value: Any, value_type: Any) -> Any:
                if value_type == vector:
                    return value
                number = context.cast(builder, value, value_type, types.float32)
                first_lane = builder.insert_element(vector.llvm(ir.Undefined), number, ir.IntType(32)(0))
                return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(ir.IntType(32), vector.lanes)(None))

            return emit(builder, *(broadcast_scalar(*pair) for pair in zip(arguments, signature.args, strict=True)))

        return vector(left, right), generate

    return function


def _define_operator(instruction: str, *operators: Any) -> None:
    function = _define_lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    def select_implementation(left: Any, right: Any) -> Any:
        if isinstance(left, VectorType) or isinstance(right, VectorType):
            return lambda left, right: function(left, right)  # noqa: PLW0108 (overload requires a Python function)
        return None

    for python_operator in operators:
        overload(python_operator, strict=False, jit_options={"forceinline": True})(select_implementation)


def _scale_by_power_of_two(builder: Any, value: Any, power: Any) -> Any:
    integers = ir.VectorType(ir.IntType(32), value.type.count)
    exponent = builder.shl(builder.fptosi(power, integers), integers(23))
    return builder.bitcast(builder.add(builder.bitcast(value, integers), exponent), value.type)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub)
_define_operator("fmul", operator.mul)
_define_operator("fdiv", operator.truediv)
maximum = _define_lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
minimum = _define_lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
where_positive = _define_lanewise(
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, a.type(None)), b, b.type(None))
)
_ldexp = _define_lanewise(_scale_by_power_of_two)

_LN2 = math.log(2)
_ROUNDING_OFFSET = 1.5 * 2**23  # adding this to a float32 rounds it to an integer


@jit_inline
def exp(x: Vector) -> Vector:
    """Return e^x with a relative error below 2e-7. `x` is clamped to [-40, 40]."""
    x = minimum(maximum(x, -40.0), 40.0)
    power = (x * (1 / _LN2) + _ROUNDING_OFFSET) - _ROUNDING_OFFSET
    remainder = power * -_LN2 + x  # e^x = 2^power * e^remainder, with |remainder| < 0.35
    high_terms = 1 / 6 + remainder * (1 / 24 + remainder * (1 / 120 + remainder * (1 / 720)))
    series = 1 + remainder * (1 + remainder * (1 / 2 + remainder * high_terms))
    return _ldexp(series, power)


@jit_inline
def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp(0 - x))


@jit_inline
def tanh(x: Vector) -> Vector:
    return 2 * sigmoid(x + x) - 1
