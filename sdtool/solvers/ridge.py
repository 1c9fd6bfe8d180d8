"""Classification by least squares: `min ‖w‖² / (2C) + Σ (w·x + b - y)²`, with y = ±1."""

import numpy as np

from sdtool.core.arrays import Array, floats, slices
from sdtool.core.rows import Rows
from sdtool.core.workers import Workers
from sdtool.solvers.scatter import combine_rows, gram_matrix, rounding_noise, scatter_matrix

PANEL = 768  # lines of the Cholesky factor; fixed, so that it is the same at any --threads


def centred_targets(labels: Array) -> tuple[Array, Array]:
    """The targets less their mean, and that mean."""
    targets = np.where(labels[:, None] == np.arange(labels.max() + 1), 1.0, -1.0)
    return targets - targets.mean(0), targets.mean(0)


def _solve(matrix: Array, right: Array, cost: float, workers: Workers) -> Array:
    """`(matrix + I / 2C)⁻¹ right`, by a Cholesky factor whose products the threads share."""
    from scipy import linalg

    factor, panels = matrix.copy(), slices(len(matrix), PANEL)
    factor[np.diag_indices_from(factor)] += max(0.5 / cost, rounding_noise(matrix))
    for number, panel in enumerate(panels):
        done = factor[panel, : panel.start]
        corner = linalg.cholesky(factor[panel, panel] - done @ done.T, lower=True)
        factor[panel, panel], inverse = corner, linalg.inv(corner).T

        def fill(below: slice, panel: slice = panel, inverse: Array = inverse) -> None:
            known = factor[below, : panel.start] @ factor[panel, : panel.start].T
            factor[below, panel] = (factor[below, panel] - known) @ inverse

        workers.run(fill, panels[number + 1 :])
    return linalg.cho_solve((factor.T, False), right.astype(factor.dtype), check_finite=False)


class Ridge:
    """The linear problem, in the smaller of its two forms."""

    def __init__(self, rows: Rows, labels: Array):
        self.rows, self.mean = rows, rows.mean()
        targets, self.target_mean = centred_targets(labels)
        self.dual = len(rows) < rows.width
        if self.dual:
            self.matrix, self.right = gram_matrix(rows, self.mean), targets
        else:
            self.matrix = scatter_matrix(rows, self.mean)
            self.right = combine_rows(rows, self.mean, targets)

    def solve(self, cost: float) -> tuple[Array, Array]:
        weights = _solve(self.matrix, self.right, cost, self.rows.workers)
        if self.dual:
            weights = combine_rows(self.rows, self.mean, weights)
        return floats(weights), floats(self.target_mean - self.mean @ weights)


class KernelRidge:
    """With the Gaussian kernel. The offset b is left to the targets' mean."""

    def __init__(self, rows: Array, gamma: float, workers: Workers):
        from sdtool.solvers.similarity import kernel_matrix

        self.matrix, self.workers = kernel_matrix(rows, gamma, workers), workers

    def solve(self, targets: Array, cost: float) -> Array:
        return _solve(self.matrix, targets, cost, self.workers)
