"""The one step behind PCA, LDE, random projections and the linear classifiers."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from sdtool.core.arrays import Array, Shape
from sdtool.steps.base import LocalStep, Step, Strip, require, require_maps

if TYPE_CHECKING:
    from sdtool.kernels.matmul import Packed


@dataclass(frozen=True, eq=False)
class Affine(Step):
    """`flattened row @ weights + bias`"""

    operation = "affine"
    least_batch = 96

    weights: Array
    bias: Array

    def output_shape(self, shape: Shape) -> Shape:
        inputs, outputs = self.weights.shape
        require(
            inputs == math.prod(shape) and self.bias.shape == (outputs,),
            f"a projection of {inputs} values does not fit rows of {math.prod(shape)}",
        )
        return (outputs,)

    @cached_property
    def _packed(self) -> "Packed":
        from sdtool.kernels.matmul import Packed

        return Packed(self.weights)

    def project(self, values: Array) -> Array:
        return self._packed.product(values.reshape(-1, len(self.weights))) + self.bias

    def __call__(self, batch: Array) -> Array:
        return self.project(batch)


@dataclass(frozen=True, eq=False)
class ChannelAffine(LocalStep, Affine):
    """The same map of the channels at each position."""

    operation = "channel-affine"
    least_batch = 1

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape, "projecting along channels")
        return *shape[:2], *super().output_shape(shape[2:])

    def run(self, batch: Array, strip: Strip) -> Array:
        return self.project(batch).reshape(*batch.shape[:3], -1)
