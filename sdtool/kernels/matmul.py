"""Matrix products whose rows come out bit for bit the same in any batch, which BLAS's do not."""

import numpy as np

from sdtool.core.arrays import Array, floats
from sdtool.kernels.jit import kernel
from sdtool.kernels.tile import TILE, add_products, add_scaled, pack_columns, store_tile, zero_tile
from sdtool.kernels.vector import BLOCK

DEPTH = 256  # of a panel of the right matrix, which stays in the first-level cache
HEIGHT = 24 * TILE  # of a panel of the left one, which stays in the second


class Packed:
    """A right-hand matrix, laid out once for many products."""

    def __init__(self, matrix: Array):
        self.depth, self.columns = matrix.shape
        self.blocks = pack_columns(matrix)

    def padded_product(self, rows: Array) -> Array:
        """`rows @ matrix`, contiguous, with zero columns up to a multiple of BLOCK."""
        if rows.shape[1] != self.depth:
            raise ValueError(f"rows of {rows.shape[1]} values cannot multiply {self.depth}")
        return _multiply(floats(rows), self.blocks)[: len(rows)]

    def product(self, rows: Array) -> Array:
        return self.padded_product(rows)[:, : self.columns]


@kernel
def _multiply(left: Array, right: Array) -> Array:
    count, depth = left.shape
    width = len(right) * BLOCK
    out = np.empty((-(-count // TILE) * TILE, width), np.float32)
    starts = np.minimum(np.arange(len(out)), count - 1) * depth
    for top in range(0, len(out), HEIGHT):
        for done in range(0, depth, DEPTH):
            taps = np.arange(done, min(done + DEPTH, depth))
            for block in range(len(right)):
                panel = (block * depth + done) * BLOCK
                for row in range(top, min(top + HEIGHT, len(out)), TILE):
                    at = row * width + block * BLOCK
                    tile = add_products(zero_tile(), left, starts, row, taps, right, panel)
                    if done:
                        tile = add_scaled(tile, 1.0, out, at, width)
                    store_tile(out, at, width, tile)
    return out
