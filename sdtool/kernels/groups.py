"""Pools over neighbouring filters: their descriptor, and codes that are sparse in them."""

from typing import NamedTuple

import numpy as np

from sdtool.core.arrays import Array
from sdtool.kernels.jit import kernel
from sdtool.kernels.tile import TILE, add_products, store_tile, zero_tile
from sdtool.kernels.vector import BLOCK, load_wide, scratch, splat_wide, sqrt, store, store_first


class Banded(NamedTuple):
    """A matrix in blocks of columns, each with only the rows that are not zero in it."""

    bounds: Array
    rows: Array
    weights: Array  # (len(rows), BLOCK)


@kernel
def root_mean_squares(codes: Array, pools: Banded, out: Array) -> None:
    """`out = √(codes² @ pools)`"""
    count, width = codes.shape
    squares, sums = scratch(TILE * width), scratch(TILE * BLOCK)
    starts, flat = np.arange(TILE) * width, codes.reshape(-1)
    for first in range(0, count, TILE):
        rows = min(TILE, count - first)
        part = flat[first * width : (first + rows) * width]
        for i in range(len(part)):
            squares[i] = part[i] * part[i]
        for block in range(len(pools.bounds) - 1):
            start, stop = pools.bounds[block], pools.bounds[block + 1]
            taps = pools.rows[start:stop]
            tile = add_products(zero_tile(), squares, starts, 0, taps, pools.weights, start * BLOCK)
            store_tile(sums, 0, BLOCK, tile)
            for row in range(rows):
                at, left = (
                    (first + row) * out.shape[1] + block * BLOCK,
                    out.shape[1] - block * BLOCK,
                )
                store_first(out, at, sqrt(load_wide(sums, row * BLOCK)), left)


class Penalty(NamedTuple):
    """`weight · Σ_pools φ(Σ shares · z[members]²)`"""

    members: Array  # (pools, window)
    shares: Array  # (window,)
    weight: float
    scale: float  # φ(s) is `scale · log(1 + s / scale²)` for Cauchy, or else `√(s + scale²)`
    cauchy: bool


@kernel
def smooth_codes(
    matches: Array, start: Array, gram: Array, largest: float, penalty: Penalty, steps: int
) -> Array:
    """`min ½ zᵀGz - cᵀz + penalty(z)`, with the patches across the lanes.

    Accelerated gradient steps, with φ majorised at each by its tangent, so that the penalty is a
    diagonal quadratic. `largest` is G's largest eigenvalue.
    """
    count, width = matches.shape
    padded = -(-width // TILE) * TILE
    starts, taps = np.minimum(np.arange(padded), width - 1) * width, np.arange(width)
    match, code, ahead = scratch(width * BLOCK), scratch(width * BLOCK), scratch(width * BLOCK)
    product, stiffness = scratch(padded * BLOCK), scratch(width * BLOCK)
    members, shares, floor = penalty.members, penalty.shares, penalty.scale**2
    codes = np.empty_like(matches)
    for first in range(0, count, BLOCK):
        lanes = min(BLOCK, count - first)
        for lane in range(lanes):
            for k in range(width):
                match[k * BLOCK + lane] = matches[first + lane, k]
                code[k * BLOCK + lane] = ahead[k * BLOCK + lane] = start[first + lane, k]
        for step in range(steps):
            stiffness.fill(largest)
            for pool in range(len(members)):
                energy = splat_wide(floor)
                for j in range(len(shares)):
                    value = load_wide(ahead, members[pool, j] * BLOCK)
                    energy += value * value * shares[j]
                slope = penalty.weight / (
                    energy / (2 * penalty.scale) if penalty.cauchy else sqrt(energy)
                )
                for j in range(len(shares)):
                    at = members[pool, j] * BLOCK
                    store(stiffness, at, load_wide(stiffness, at) + slope * shares[j])
            for k in range(0, padded, TILE):
                store_tile(
                    product,
                    k * BLOCK,
                    BLOCK,
                    add_products(zero_tile(), gram, starts, k, taps, ahead, 0),
                )
            momentum = min(step / (step + 3), 0.95)
            for at in range(0, width * BLOCK, BLOCK):
                pull = (
                    load_wide(match, at) - load_wide(product, at) + largest * load_wide(ahead, at)
                )
                new = pull / load_wide(stiffness, at)
                store(ahead, at, new + momentum * (new - load_wide(code, at)))
                store(code, at, new)
        for lane in range(lanes):
            for k in range(width):
                codes[first + lane, k] = code[k * BLOCK + lane]
    return codes
