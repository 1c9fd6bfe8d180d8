"""Scatter and Gram matrices of rows that need not fit in memory."""

import numpy as np

from sdtool.core.arrays import Array, floats, slices
from sdtool.core.rows import Rows

PRODUCT_ROWS = 512  # fewer rows a block would leave the products waiting on memory


def rounding_noise(products: Array) -> float:
    """Float32 leaves errors of this order, which could make a matrix of products indefinite."""
    return float(1e-6 * products.diagonal().max() * len(products) ** 0.5)


def scatter_matrix(rows: Rows, mean: Array) -> Array:
    """`Σ (x - mean)(x - mean)ᵀ`"""
    rows.workers.require(40 * rows.width**2, f"the covariance of {rows.width:,} features")
    centre = floats(mean)

    def product(batch: Array, _: slice) -> Array:
        centred = batch - centre
        return centred.T @ centred

    return rows.in_blocks_of(PRODUCT_ROWS).sum(product, "covariance")


def gram_matrix(rows: Rows, mean: Array) -> Array:
    """`(x - mean)·(y - mean)` for each pair of rows."""
    rows.workers.require(32 * len(rows) ** 2, f"the Gram matrix of {len(rows):,} rows")
    centre, blocks = floats(mean), rows.in_blocks_of(PRODUCT_ROWS).blocks()
    gram = np.empty((len(rows), len(rows)))

    def fill(first: slice) -> None:
        left = rows.read(first) - centre
        gram[first, first] = left @ left.T
        for second in blocks[: blocks.index(first)]:
            gram[first, second] = left @ (rows.read(second) - centre).T
            gram[second, first] = gram[first, second].T

    rows.workers.run(fill, blocks[::-1], "Gram matrix")
    return gram


def combine_rows(rows: Rows, mean: Array, amounts: Array) -> Array:
    """`(rows - mean)ᵀ @ amounts`, with the threads sharing the columns of the wide result."""
    out, centre, amounts = (
        np.zeros((rows.width, amounts.shape[1]), np.float32),
        floats(mean),
        floats(amounts),
    )
    for part in rows.in_blocks_of(PRODUCT_ROWS).blocks():
        batch = rows.read(part)

        def add(features: slice, batch: Array = batch, part: slice = part) -> None:
            out[features] += (batch[:, features] - centre[features]).T @ amounts[part]

        rows.workers.run(add, slices(rows.width, 2048))
    return out
