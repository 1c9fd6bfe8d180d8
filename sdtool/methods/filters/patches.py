"""The training patches of the methods that learn from patches, and how they were normalised."""

import math
from dataclasses import dataclass

import numpy as np

from sdtool.core.arrays import Array, floats
from sdtool.core.rows import Rows
from sdtool.methods.filters.bank import Size
from sdtool.methods.training import Training, typical_value
from sdtool.methods.whiten import zca_matrix
from sdtool.steps.chain import Correlate

CONTRAST_FLOOR = 0.01  # of the patches' mean variance: flat patches stay faint


@dataclass(frozen=True)
class Patches:
    values: Array  # (count, h * w * C)
    shape: tuple[int, int, int]
    contrast_floor: float = 0.0
    mean: Array | None = None
    whitening: Array | None = None

    def correlate(self, weights: Array, bias: Array | None = None) -> Correlate:
        """The step that gives `values @ weights.T + bias` from raw images, in one correlation."""
        if self.whitening is not None:
            weights = weights @ self.whitening
            bias = (0 if bias is None else bias) - weights @ self.mean
        if self.contrast_floor:
            weights = weights - weights.mean(1, keepdims=True)
        filters = floats(weights).reshape(-1, *self.shape)
        return Correlate(
            filters, None if bias is None else floats(bias), contrast_floor=self.contrast_floor
        )


def draw_patches(
    training: Training,
    size: Size,
    count: int | None,
    usual: int,
    normalize: str,
    floor: float = 0.1,
    contrast_share: float = CONTRAST_FLOOR,
) -> Patches:
    """`normalize` is contrast (each patch's own mean and deviation), whiten, both or none."""
    shape = (*size, training.shape[2])
    count = count or min(usual, max(1000, 100_000_000 // math.prod(shape)))
    values = training.rows.patches(count, size, training.rng).reshape(count, -1)
    contrast_floor, mean, whitening = 0.0, None, None
    if normalize in ("contrast", "both"):
        values -= values.mean(1, keepdims=True)
        contrast_floor = contrast_share * typical_value(values) ** 2
        values /= np.sqrt(np.vecdot(values, values) / values.shape[1] + contrast_floor)[:, None]
    if normalize in ("whiten", "both"):
        rows = Rows.of(values, training.workers)
        mean, covariance, whitening = zca_matrix(rows, floor)
        whitening /= np.sqrt(np.vecdot(whitening @ covariance, whitening).mean())
        centre, matrix = floats(mean), floats(whitening)
        values = rows.through(lambda batch: (batch - centre) @ matrix, rows.shape).array(
            "lower --patches"
        )
    return Patches(values, shape, contrast_floor, mean, whitening)
