"""The spatial pyramid (Lazebnik, Schmid and Ponce, 2006)."""

from dataclasses import dataclass

import numpy as np

from sdtool.core.arrays import Array, Shape
from sdtool.steps.base import Step, require, require_maps


@dataclass(frozen=True, eq=False)
class Pyramid(Step):
    """Sums over 1, 4, 16, ... cells, coarsest first, divided by the number of positions.

    They are weighted so that two rows' histogram intersection is their pyramid match kernel.
    """

    operation = "pyramid"

    levels: int

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape, "a pyramid")
        require(
            0 < self.levels <= min(shape[:2]).bit_length(),
            f"a pyramid of {self.levels} levels does not fit maps of {shape[0]}x{shape[1]}",
        )
        return (shape[2] * (4**self.levels - 1) // 3,)

    def signed(self, input_signed: bool) -> bool:
        return input_signed

    def __call__(self, batch: Array) -> Array:
        count, height, width, channels = batch.shape
        side = 2 ** (self.levels - 1)
        lines = np.array([part.sum(1) for part in np.split(batch, _cuts(height, side), 1)])
        cells = np.array([part.sum(2) for part in np.split(lines, _cuts(width, side), 2)])
        cells = cells.transpose(2, 1, 0, 3) / np.float32(height * width)
        parts = []
        for level in range(self.levels):
            n = 2**level
            sums = cells.reshape(count, n, side // n, n, side // n, channels).sum((2, 4))
            parts.append(sums.reshape(count, -1) * np.float32(2.0 ** (max(level, 1) - self.levels)))
        return np.concatenate(parts, 1)


def _cuts(length: int, cells: int) -> Array:
    return np.arange(1, cells) * length // cells
