"""The geometry of a sliding window along one axis."""

from dataclasses import dataclass

import numpy as np

from sdtool.core.arrays import Array, ceil_div
from sdtool.steps.base import require

BORDERS = ("reflect", "zero", "wrap", "valid")
OUTSIDE = -1


@dataclass(frozen=True)
class Window:
    size: int
    stride: int = 1
    border: str = "reflect"

    def __post_init__(self) -> None:
        require(self.border in BORDERS, f"{self.border!r} is not a border")
        for value in (self.size, self.stride):
            require(isinstance(value, int) and value > 0, f"{value!r} is not a size or a stride")

    def count(self, length: int) -> int:
        """How many places the window takes."""
        if self.border == "valid":
            return (length - self.size) // self.stride + 1
        return ceil_div(length, self.stride)

    def first(self, length: int) -> int:
        """Where the first window starts, so that the grid is centred."""
        return (length - (self.count(length) - 1) * self.stride - self.size) // 2

    def covered(self, length: int, places: range | None = None) -> Array:
        """The source of each position from the first of those windows to the last, or OUTSIDE."""
        places = places or range(self.count(length))
        start = self.first(length) + places.start * self.stride
        positions = start + np.arange((len(places) - 1) * self.stride + self.size)
        if self.border == "wrap":
            return positions % length
        if self.border == "reflect":
            period = max(2 * length - 2, 1)
            return np.minimum(positions % period, -positions % period)
        return np.where((positions >= 0) & (positions < length), positions, OUTSIDE)

    def reads(self, length: int, places: range) -> Array:
        covered = self.covered(length, places)
        return np.unique(covered[covered != OUTSIDE])


def extended(batch: Array, lines: Array, columns: Array) -> Array:
    """The images at those lines and columns, with zeros where either is OUTSIDE."""
    signal = batch.take(lines, 1).take(columns, 2)
    signal[:, lines == OUTSIDE] = 0
    signal[:, :, columns == OUTSIDE] = 0
    return signal
