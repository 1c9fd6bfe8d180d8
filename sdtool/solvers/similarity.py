"""Distances and kernel values between batches and a fixed set of rows."""

import numpy as np

from sdtool.core.arrays import Array, floats, slices
from sdtool.core.workers import Workers
from sdtool.kernels.matmul import Packed
from sdtool.kernels.similarity import gaussian, intersections, least_distances
from sdtool.kernels.vector import BLOCK


def kernel_origin(rows: Array, gamma: float | None) -> Array:
    """What to subtract from all rows. Distances from dot products are most exact near the mean."""
    return np.zeros(rows.shape[1], np.float32) if gamma is None else floats(rows.mean(0, float))


class Similarity:
    def __init__(self, rows: Array):
        self.packed = Packed(rows.T)
        self.norms = np.zeros(len(self.packed.blocks) * BLOCK, np.float32)
        self.norms[: len(rows)] = np.vecdot(rows, rows)

    def kernel(self, batch: Array, gamma: float | None) -> Array:
        """The Gaussian kernel, or histogram intersection if `gamma` is None."""
        if gamma is None:
            values = intersections(floats(batch), self.packed.blocks)
        else:
            values = self.packed.padded_product(batch)
            gaussian(values, np.vecdot(batch, batch), self.norms, float(gamma))
        return values[:, : self.packed.columns]

    def least_distances(self, batch: Array, bounds: Array) -> Array:
        """Each row's least squared distance between each two bounds, less its own squared norm."""
        return least_distances(self.packed.padded_product(batch), self.norms, bounds)


def kernel_matrix(rows: Array, gamma: float | None, workers: Workers) -> Array:
    """Of all pairs of rows. Only one triangle is computed."""
    rows = rows - kernel_origin(rows, gamma)
    matrix = np.empty((len(rows), len(rows)), np.float32)

    def fill(part: slice) -> None:
        values = Similarity(rows[part]).kernel(rows[part.start :], gamma)
        matrix[part.start :, part], matrix[part, part.start :] = values, values.T

    workers.run(fill, slices(len(rows), 256))
    return matrix
