"""Filters on a torus, and the overlapping pools that cover it (Kavukcuoglu et al., 2009)."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sdtool.core.arrays import Array, Shape, aligned_zeros, describe_shape, slices
from sdtool.steps.base import LocalStep, Strip, require, require_maps

if TYPE_CHECKING:
    from sdtool.kernels.groups import Banded


@dataclass(frozen=True)
class Topography:
    """Filter k lies at `divmod(k, grid[1])`. A grid of one line is a ring."""

    grid: tuple[int, int]
    window: int
    stride: int

    def __post_init__(self) -> None:
        sides = [side for side in self.grid if side > 1]
        require(
            0 < self.stride <= self.window <= min(sides, default=1),
            f"a window of {self.window} at stride {self.stride} does not fit "
            f"the grid {describe_shape(self.grid)}",
        )
        require(
            not any(side % self.stride for side in sides),
            "the pools' stride, --window less --overlap, "
            f"must divide the grid {describe_shape(self.grid)}",
        )

    @classmethod
    def of(cls, model: dict[str, Any]) -> "Topography | None":
        found = model.get("topography")
        return (
            cls((found["grid"][0], found["grid"][1]), found["window"], found["stride"])
            if found
            else None
        )

    @property
    def count(self) -> int:
        return self.grid[0] * self.grid[1]

    @cached_property
    def members(self) -> Array:
        """`(pools, units of a pool)`"""
        down, across = (
            (np.arange(0, side, self.stride)[:, None] + np.arange(min(self.window, side))) % side
            for side in self.grid
        )
        units = down[:, None, :, None] * self.grid[1] + across[None, :, None, :]
        return units.reshape(len(down) * len(across), -1)

    @cached_property
    def shares(self) -> Array:
        """Gaussian weights that sum to 1, with σ a quarter of the window."""
        down, across = (np.arange(n) - (n - 1) / 2 for n in np.minimum(self.window, self.grid))
        weights = np.exp(-(down[:, None] ** 2 + across**2) / (2 * (self.window / 4) ** 2)).ravel()
        return (weights / weights.sum()).astype(np.float32)


@dataclass(frozen=True, eq=False)
class TopographicPool(LocalStep):
    """`√(Σ w z²)` over each pool, at each position."""

    operation = "topographic-pool"

    grid: tuple[int, int]
    window: int
    stride: int

    @cached_property
    def topography(self) -> Topography:
        return Topography(self.grid, self.window, self.stride)

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape, "topographic pooling")
        require(
            shape[2] == self.topography.count,
            f"topographic pooling needs one map for each of the {self.topography.count} filters, "
            f"not {shape[2]}; don't split or project them first",
        )
        return *shape[:2], len(self.topography.members)

    def signed(self, input_signed: bool) -> bool:
        return False

    @cached_property
    def _banded(self) -> "Banded":
        from sdtool.kernels.groups import Banded
        from sdtool.kernels.vector import BLOCK

        members = self.topography.members
        blocks = [members[part] for part in slices(len(members), BLOCK)]
        used = [np.unique(block) for block in blocks]
        bounds = np.cumsum([0, *map(len, used)])
        weights = aligned_zeros(bounds[-1], BLOCK)
        for start, units, block in zip(bounds, used, blocks, strict=False):
            rows = start + np.searchsorted(units, block)
            weights[rows, np.arange(len(block))[:, None]] = self.topography.shares
        return Banded(bounds, np.concatenate(used), weights)

    def run(self, batch: Array, strip: Strip) -> Array:
        from sdtool.kernels.groups import root_mean_squares

        out = np.empty((*batch.shape[:3], len(self.topography.members)), np.float32)
        root_mean_squares(
            batch.reshape(-1, batch.shape[3]), self._banded, out.reshape(-1, out.shape[3])
        )
        return out
