"""The hot loops of classifiers that compare rows: distances, kernel values and votes."""

import numpy as np

from sdtool.core.arrays import Array
from sdtool.kernels.jit import kernel
from sdtool.kernels.vector import BLOCK, exp, largest, load_wide, splat_wide, store


@kernel
def gaussian(products: Array, row_norms: Array, column_norms: Array, gamma: float) -> None:
    """Turn `x·y` into `exp(-gamma ‖x - y‖²)`, in place."""
    width = products.shape[1]
    for row in range(len(products)):
        for column in range(0, width, BLOCK):
            at = row * width + column
            norms = load_wide(column_norms, column) + row_norms[row]  # symmetric to the last bit
            store(products, at, exp(min(2.0 * load_wide(products, at) - norms, 0.0) * gamma))


@kernel
def least_distances(products: Array, column_norms: Array, bounds: Array) -> Array:
    """Each row's least `‖y‖² - 2 x·y` among the columns between each two bounds."""
    width, least = products.shape[1], np.empty((len(products), len(bounds) - 1), np.float32)
    for row in range(len(products)):
        for span in range(len(bounds) - 1):
            start, stop, best = bounds[span], bounds[span + 1], splat_wide(-3e38)
            rest = stop - (stop - start) % BLOCK
            for column in range(start, rest, BLOCK):
                product = load_wide(products, row * width + column)
                best = max(best, 2.0 * product - load_wide(column_norms, column))
            nearest = largest(best)
            for column in range(rest, stop):
                nearest = max(nearest, np.float32(2) * products[row, column] - column_norms[column])
            least[row, span] = -nearest
    return least


@kernel
def intersections(rows: Array, blocks: Array) -> Array:
    """`Σ min(x, y)` for each row and each packed column, four rows at a time."""
    count, depth = rows.shape
    width = len(blocks) * BLOCK
    out = np.empty((count, width), np.float32)
    for block in range(len(blocks)):
        for a in range(0, count, 4):
            b, c, d = min(a + 1, count - 1), min(a + 2, count - 1), min(a + 3, count - 1)
            sum_a = sum_b = sum_c = sum_d = splat_wide(0.0)
            for i in range(depth):
                column = load_wide(blocks, (block * depth + i) * BLOCK)
                sum_a += min(column, rows[a, i])
                sum_b += min(column, rows[b, i])
                sum_c += min(column, rows[c, i])
                sum_d += min(column, rows[d, i])
            for row, result in ((a, sum_a), (b, sum_b), (c, sum_c), (d, sum_d)):
                store(out, row * width + block * BLOCK, result)
    return out


@kernel
def votes(support: Array, offsets: Array) -> Array:
    """The pairs that each class wins, plus under ½ that grows with its mean margin."""
    count, classes, _ = support.shape
    scores = np.empty((count, classes), np.float32)
    for row in range(count):
        for a in range(classes):
            wins, total = 0, np.float32(0)
            for b in range(classes):
                margin = support[row, a, b] - support[row, b, a] + offsets[a, b]
                wins, total = wins + (margin > 0), total + margin
            scores[row, a] = wins + total / (2 * (abs(total) + classes))
    return scores
