"""The register tile behind convolution and matrix products: TILE positions by BLOCK outputs."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sdtool.core.arrays import Array, aligned_zeros, ceil_div
from sdtool.kernels.jit import inlined
from sdtool.kernels.vector import (
    BLOCK,
    REGISTERS,
    WIDE,
    emit_address,
    emit_load,
    emit_splat,
    emit_store,
    load_wide,
)

TILE = 8 if REGISTERS == 32 else 6

Tile = Any
_TILE = types.UniTuple(WIDE, TILE)


def pack_columns(matrix: Array) -> Array:
    """`(..., depth, columns)` as `(blocks, ..., depth, BLOCK)`, padded with zeros."""
    columns = matrix.shape[-1]
    packed = aligned_zeros(ceil_div(columns, BLOCK), *matrix.shape[:-1], BLOCK)
    for block, start in enumerate(range(0, columns, BLOCK)):
        packed[block, ..., : columns - start] = matrix[..., start : start + BLOCK]
    return packed


def _emit_multiply_add(builder: Any, scalar: Any, vector: Any, total: Any) -> Any:
    product = builder.fmul(emit_splat(builder, scalar, BLOCK), vector, flags=["contract"])
    return builder.fadd(total, product, flags=["contract"])


def _emit_addresses(context: Any, builder: Any, kind: Any, array: Any, at: Any, step: Any) -> Any:
    offsets = [builder.add(at, builder.mul(step, step.type(row))) for row in range(TILE)]
    return [emit_address(context, builder, kind, array, offset) for offset in offsets]


@intrinsic
def zero_tile(_: Any) -> Any:
    return _TILE(), lambda _, b, *__: cgutils.pack_array(b, [ir.Constant(WIDE.llvm, None)] * TILE)


@intrinsic
def add_scaled(_: Any, tile: Any, factor: Any, array: Any, offset: Any, step: Any) -> Any:
    """`tile[p] + factor * array[offset + p * step :][:BLOCK]`"""

    def emit(context: Any, builder: Any, __: Any, values: Any) -> Any:
        addresses = _emit_addresses(context, builder, array, *values[2:])
        rows = zip(addresses, cgutils.unpack_tuple(builder, values[0]), strict=True)
        sums = [
            _emit_multiply_add(builder, values[1], emit_load(builder, a, WIDE), t) for a, t in rows
        ]
        return cgutils.pack_array(builder, sums)

    return _TILE(_TILE, types.float32, array, types.intp, types.intp), emit


@intrinsic
def store_tile(_: Any, array: Any, offset: Any, step: Any, tile: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, values: Any) -> None:
        addresses = _emit_addresses(context, builder, array, *values[:3])
        for address, row in zip(addresses, cgutils.unpack_tuple(builder, values[3]), strict=True):
            emit_store(builder, address, row)

    return types.void(array, types.intp, types.intp, _TILE), emit


@intrinsic
def _add_outer(_: Any, tile: Any, source: Any, starts: Any, first: Any, tap: Any, row: Any) -> Any:
    """`tile[p] + source[starts[first + p] + tap] * row`"""

    def emit(context: Any, builder: Any, __: Any, values: Any) -> Any:
        sums = []
        for p, total in enumerate(cgutils.unpack_tuple(builder, values[0])):
            position = builder.add(values[3], values[3].type(p))
            start = builder.load(emit_address(context, builder, starts, values[2], position))
            base = emit_address(context, builder, source, values[1], start)
            scalar = builder.load(builder.gep(base, [values[4]]))
            sums.append(_emit_multiply_add(builder, scalar, values[5], total))
        return cgutils.pack_array(builder, sums)

    return _TILE(_TILE, source, starts, types.intp, types.intp, WIDE), emit


@inlined
def add_products(
    tile: Tile, source: Array, starts: Array, first: int, taps: Array, weights: Array, at: int
) -> Tile:
    """`tile[p] + Σ_t source[starts[first + p] + taps[t]] * weights[at + t * BLOCK :][:BLOCK]`"""
    for t in range(len(taps)):
        tile = _add_outer(tile, source, starts, first, taps[t], load_wide(weights, at + t * BLOCK))
    return tile
