"""Explicit float32 vectors for numba, as wide as the host's registers.

Vectors take `+ - * /`, `abs`, `min` and `max`, with each other and with scalars. Loads and stores
address a C-contiguous array by flat offset, and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from sdtool.core.arrays import Array
from sdtool.kernels.jit import CPU_FEATURES, inlined, kernel

_FEATURES = CPU_FEATURES.split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
REGISTERS = 32 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 16
BLOCK = 2 * LANES  # a wide vector: two registers, to share each broadcast between two multiplies

Vector = Any
_INT32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, lanes: int):
        self.lanes = lanes
        self.llvm = ir.VectorType(ir.FloatType(), lanes)
        super().__init__(f"float32x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType):
        super().__init__(manager, vector, vector.llvm)


NARROW, WIDE = VectorType(LANES), VectorType(BLOCK)


def emit_address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def emit_load(builder: Any, address: Any, vector: VectorType) -> Any:
    return builder.load(builder.bitcast(address, vector.llvm.as_pointer()), align=4)


def emit_store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=4)


def emit_splat(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, lanes), None))


def emit_call(builder: Any, name: str, result: Any, *arguments: Any, flags: Any = ()) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, fastmath=flags)


def is_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _loader(vector: VectorType) -> Any:
    @intrinsic
    def load(_: Any, array: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, __: Any, values: Any) -> Any:
            return emit_load(builder, emit_address(context, builder, array, *values), vector)

        return (vector(array, types.intp), emit) if is_floats(array) else None

    return load


def _splatter(vector: VectorType) -> Any:
    @intrinsic
    def splat(_: Any, scalar: Any) -> Any:
        return vector(types.float32), lambda _, b, __, v: emit_splat(b, v[0], vector.lanes)

    return splat


load, load_wide = _loader(NARROW), _loader(WIDE)
splat, splat_wide = _splatter(NARROW), _splatter(WIDE)


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, values: Any) -> None:
        emit_store(builder, emit_address(context, builder, array, *values[:2]), values[2])

    return (types.void(array, types.intp, vector), emit) if is_floats(array) else None


def _emit_mask(builder: Any, count: Any, lanes: int) -> Any:
    positions = ir.Constant(ir.VectorType(_INT32, lanes), list(range(lanes)))
    return builder.icmp_signed(
        "<", positions, emit_splat(builder, builder.trunc(count, _INT32), lanes)
    )


@intrinsic
def load_first(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """A wide vector of `count` values and then zeros. Nothing past them is touched."""

    def emit(context: Any, builder: Any, __: Any, values: Any) -> Any:
        address = emit_address(context, builder, array, *values[:2])
        mask, zeros = _emit_mask(builder, values[2], BLOCK), ir.Constant(WIDE.llvm, None)
        name = f"llvm.masked.load.v{BLOCK}f32.p0"
        return emit_call(builder, name, WIDE.llvm, address, _INT32(4), mask, zeros)

    return (WIDE(array, types.intp, types.intp), emit) if is_floats(array) else None


@intrinsic
def store_first(_: Any, array: Any, offset: Any, vector: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, values: Any) -> None:
        address = emit_address(context, builder, array, *values[:2])
        mask = _emit_mask(builder, values[3], vector.lanes)
        name = f"llvm.masked.store.v{vector.lanes}f32.p0"
        emit_call(builder, name, ir.VoidType(), values[2], address, _INT32(4), mask)

    return (types.void(array, types.intp, vector, types.intp), emit) if is_floats(array) else None


def _binary(function: Any, emit_operation: Callable[[Any, Any, Any], Any]) -> None:
    @intrinsic
    def operate(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, VectorType) else right

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [
                value if kind == vector else emit_splat(builder, value, vector.lanes)
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return emit_operation(builder, *operands)

        return vector(*(k if k == vector else types.float32 for k in (left, right))), emit

    @overload(function, jit_options={"forceinline": True})
    def _(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return operate(left, right)

        return implementation if VectorType in (type(left), type(right)) else None


_FUSE = ("contract",)
for _add in (operator.add, operator.iadd):
    _binary(_add, lambda builder, x, y: builder.fadd(x, y, flags=_FUSE))
_binary(operator.sub, lambda builder, x, y: builder.fsub(x, y, flags=_FUSE))
_binary(operator.mul, lambda builder, x, y: builder.fmul(x, y, flags=_FUSE))
_binary(operator.truediv, lambda builder, x, y: builder.fdiv(x, y))
# A NaN on the left comes through, so that a rectifier cannot hide one.
_binary(max, lambda builder, x, y: builder.select(builder.fcmp_ordered(">", y, x), y, x))
_binary(min, lambda builder, x, y: builder.select(builder.fcmp_ordered("<", y, x), y, x))


def _lanewise(name: str) -> Any:
    @intrinsic
    def operate(_: Any, vector: Any) -> Any:
        full_name = f"llvm.{name}.v{vector.lanes}f32"
        return vector(vector), lambda _, b, __, v: emit_call(b, full_name, vector.llvm, v[0])

    return operate


_magnitude, _nearest, sqrt = _lanewise("fabs"), _lanewise("rint"), _lanewise("sqrt")


@overload(abs, jit_options={"forceinline": True})
def _abs(vector: Any) -> Any:
    def implementation(vector: Any) -> Any:
        return _magnitude(vector)

    return implementation if isinstance(vector, VectorType) else None


def _reduction(name: str, *start: float) -> Any:
    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            full_name, scalar = f"llvm.vector.reduce.{name}.v{vector.lanes}f32", ir.FloatType()
            return emit_call(
                builder, full_name, scalar, *map(scalar, start), *values, flags=["fast"]
            )

        return types.float32(vector), emit

    return reduce


total, largest = _reduction("fadd", 0.0), _reduction("fmax")


@intrinsic
def first_equal(_: Any, vector: Any, scalar: Any) -> Any:
    """The first lane that holds `scalar`, or else the last lane."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        equal = builder.fcmp_ordered("==", values[0], emit_splat(builder, values[1], vector.lanes))
        bits = builder.zext(builder.bitcast(equal, ir.IntType(vector.lanes)), ir.IntType(64))
        return builder.cttz(builder.or_(bits, bits.type(1 << vector.lanes - 1)), cgutils.true_bit)

    return types.int64(vector, types.float32), emit


@intrinsic
def _power_of_two(_: Any, whole: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        integers = ir.VectorType(_INT32, whole.lanes)
        exponent = builder.add(builder.fptosi(values[0], integers), integers([127] * whole.lanes))
        return builder.bitcast(builder.shl(exponent, integers([23] * whole.lanes)), whole.llvm)

    return whole(whole), emit


@inlined
def exp(x: Vector) -> Vector:
    """To 2e-7, relatively. The range is clipped well short of slow subnormal numbers."""
    x = min(max(x, -60.0), 60.0)
    whole = _nearest(x * 1.4426950408889634)
    rest = x - whole * 0.693359375 + whole * 2.1219444005469057e-4  # ln 2, in two parts
    series = 1 / 24 + rest * (1 / 120 + rest * (1 / 720))
    series = 1.0 + rest * (1.0 + rest * (1 / 2 + rest * (1 / 6 + rest * series)))
    return series * _power_of_two(whole)


@kernel
def scratch(size: int) -> Array:
    """Zeros that start on a cache line."""
    spare = np.zeros(size + 16, np.float32)
    start = (64 - np.intp(spare.ctypes.data % 64)) // 4
    return spare[start : start + size]
