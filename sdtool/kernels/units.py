"""The hot loops of Boltzmann machines, whose states are mostly zeros."""

import numpy as np

from sdtool.core.arrays import Array
from sdtool.kernels.jit import inlined, kernel
from sdtool.kernels.tile import TILE, add_scaled, store_tile, zero_tile
from sdtool.kernels.vector import BLOCK, exp, load_first, store_first


@kernel
def add_sparse_product(left: Array, right: Array, scale: float, out: Array) -> None:
    """`out += scale * left @ right`, at a cost that follows the non-zeros of `left`."""
    count, depth = left.shape
    width = right.shape[1]
    ends, used = np.empty(count, np.intp), 0
    offsets, values = np.empty(count * depth + 1, np.int32), np.empty(count * depth + 1, np.float32)
    for row in range(count):
        for i in range(depth):
            offsets[used], values[used] = i * width, scale * left[row, i]
            used += left[row, i] != 0
        ends[row] = used
    whole = width // (TILE * BLOCK) * TILE * BLOCK
    for column in range(0, whole, TILE * BLOCK):
        for row in range(count):
            tile = add_scaled(zero_tile(), 1.0, out, row * width + column, BLOCK)
            for i in range(ends[row - 1] if row else 0, ends[row]):
                tile = add_scaled(tile, values[i], right, offsets[i] + column, BLOCK)
            store_tile(out, row * width + column, BLOCK, tile)
    for column in range(whole, width, 2 * BLOCK):
        rest = width - column
        for row in range(count):
            at = row * width + column
            first, second = load_first(out, at, rest), load_first(out, at + BLOCK, rest - BLOCK)
            for i in range(ends[row - 1] if row else 0, ends[row]):
                first += values[i] * load_first(right, offsets[i] + column, rest)
                second += values[i] * load_first(right, offsets[i] + column + BLOCK, rest - BLOCK)
            store_first(out, at, first, rest)
            store_first(out, at + BLOCK, second, rest - BLOCK)


@kernel
def sigmoid(values: Array) -> None:
    for at in range(0, values.size, BLOCK):
        rest = values.size - at
        store_first(values, at, 1.0 / (1.0 + exp(0.0 - load_first(values, at, rest))), rest)


@kernel
def coin_flips(chances: Array, seed: int) -> Array:
    """1 with each chance, or else 0. SplitMix64 (Steele, Lea and Flood, 2014) vectorises."""
    flat, out = chances.reshape(-1), np.empty(chances.size, np.float32)
    for i in range(len(flat)):
        z = np.uint64(seed) + np.uint64(i) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        out[i] = np.float32(np.int32(z >> np.uint64(40))) < flat[i] * np.float32(2**24)
    return out.reshape(chances.shape)


@kernel
def transpose(source: Array, out: Array) -> None:
    """`out[:] = source.T`, in strips that stay in cache."""
    for top in range(0, len(source), 16):
        for column in range(np.uintp(source.shape[1])):
            for row in range(np.uintp(top), np.uintp(min(top + 16, len(source)))):
                out[column, row] = source[row, column]


@inlined
def _logistic(field: float) -> float:
    return 1 / (1 + np.exp(-field))


@kernel
def settle(fields: Array, lateral: Array, states: Array, uniforms: Array) -> None:
    """Update a layer's units in turn, as they hear each other: by sampling, or by mean field.

    `fields` is their whole input, and is kept up to date. Mean field has no `uniforms`.
    """
    for row in range(len(states)):
        field = fields[row]
        for unit in range(len(field)):
            new = np.float32(_logistic(field[unit]))
            if uniforms.size:
                new = np.float32(uniforms[row, unit] < new)
            change, states[row, unit] = new - states[row, unit], new
            if change != 0:
                for other in range(len(field)):
                    field[other] += change * lateral[unit, other]
