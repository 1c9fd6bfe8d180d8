"""Scatter and Gram matrices of rows that need not fit in memory, and ridge regression on them."""

import numpy as np

from sdtool.core.arrays import Array, floats, slices
from sdtool.core.rows import Rows

PRODUCT_ROWS = 512  # fewer rows a block would leave the products waiting on memory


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


class Ridge:
    """`min ‖w‖² / (2C) + Σ (w·x + b - y)²` with y = ±1, in the smaller of its two forms."""

    def __init__(self, rows: Rows, labels: Array):
        self.rows, self.mean = rows, rows.mean()
        targets = np.where(labels[:, None] == np.arange(labels.max() + 1), 1.0, -1.0)
        self.target_mean = targets.mean(0)
        self.dual = len(rows) < rows.width
        if self.dual:
            self.matrix, self.right = gram_matrix(rows, self.mean), targets - self.target_mean
        else:
            self.matrix = scatter_matrix(rows, self.mean)
            self.right = combine_rows(rows, self.mean, targets - self.target_mean)
        self.spread = float(np.trace(self.matrix)) / len(rows)

    def solve(self, cost: float) -> tuple[Array, Array]:
        from scipy import linalg

        # Float32 products leave errors of this order, which could make the matrix indefinite.
        noise = 1e-6 * self.matrix.diagonal().max() * len(self.matrix) ** 0.5
        shifted = self.matrix.copy()
        shifted[np.diag_indices_from(shifted)] += max(0.5 / cost, noise)
        factor = linalg.cho_factor(shifted.T, overwrite_a=True, check_finite=False)
        weights = linalg.cho_solve(factor, self.right, check_finite=False)
        if self.dual:
            weights = combine_rows(self.rows, self.mean, weights)
        return floats(weights), floats(self.target_mean - self.mean @ weights)
