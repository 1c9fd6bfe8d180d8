"""Steps from a patch's correlations with a dictionary to its code, at each position alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from sdtool.core.arrays import Array, Shape, floats
from sdtool.steps.base import LocalStep, Strip, float_bytes, require, require_maps
from sdtool.steps.topography import Topography

if TYPE_CHECKING:
    from sdtool.solvers.patch_codes import PatchSolver


@dataclass(frozen=True, eq=False)
class PatchCoder(LocalStep):
    filters: Array

    def output_shape(self, shape: Shape) -> Shape:
        require(shape[2:] == self.filters.shape[:1], "a patch coder needs one map for each filter")
        return shape

    def workspace(self, shape: Shape) -> int:
        return 2 * float_bytes(shape)

    @cached_property
    def solver(self) -> "PatchSolver":
        from sdtool.solvers.patch_codes import PatchSolver

        atoms = self.filters.reshape(len(self.filters), -1)
        return PatchSolver(atoms @ atoms.T)

    def solve(self, matches: Array) -> Array:
        raise NotImplementedError

    def run(self, batch: Array, strip: Strip) -> Array:
        return floats(self.solve(batch.reshape(-1, batch.shape[3]))).reshape(batch.shape)


@dataclass(frozen=True, eq=False)
class PatchLasso(PatchCoder):
    operation = "patch-lasso"

    penalty: float
    tolerance: float
    iterations: int

    def solve(self, matches: Array) -> Array:
        return self.solver.lasso(matches, self.penalty, self.tolerance, self.iterations)


@dataclass(frozen=True, eq=False)
class PatchPursuit(PatchCoder):
    operation = "patch-pursuit"

    atoms: int

    def solve(self, matches: Array) -> Array:
        return self.solver.pursuit(matches, self.atoms)


@dataclass(frozen=True, eq=False)
class GroupLasso(PatchCoder):
    operation = "group-lasso"

    penalty: float
    iterations: int
    grid: tuple[int, int]
    window: int
    stride: int

    @cached_property
    def topography(self) -> Topography:
        return Topography(self.grid, self.window, self.stride)

    def output_shape(self, shape: Shape) -> Shape:
        require(self.topography.count == len(self.filters), "the grid does not match the filters")
        return super().output_shape(shape)

    def solve(self, matches: Array) -> Array:
        pools = self.topography
        return self.solver.group(
            matches, self.penalty, pools.members, pools.shares, self.iterations
        )


@dataclass(frozen=True, eq=False)
class Winner(LocalStep):
    """1 in the largest channel at each position, and 0 in the others."""

    operation = "winner"

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape, "assigning")
        return shape

    def signed(self, input_signed: bool) -> bool:
        return False

    def run(self, batch: Array, strip: Strip) -> Array:
        out = np.zeros_like(batch)
        np.put_along_axis(out, batch.argmax(3, keepdims=True), 1, 3)
        return out
