"""Steps around Boltzmann machines: binary input, and hidden probabilities by mean field."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import xxhash

from sdtool.core.arrays import Array, Shape, floats
from sdtool.steps.base import LocalStep, Step, Strip, require

if TYPE_CHECKING:
    from sdtool.solvers.boltzmann import MeanField


@dataclass(frozen=True, eq=False)
class Binarize(Step):
    """Each pixel is 1 with the probability `value / white`. An image always gets the same draw."""

    operation = "binarize"

    white: Array
    seed: int

    def signed(self, input_signed: bool) -> bool:
        return False

    def __call__(self, batch: Array) -> Array:
        seeds = (xxhash.xxh3_64_intdigest(image.tobytes(), self.seed) for image in batch)
        draws = [np.random.default_rng(seed).random(batch.shape[1:], np.float32) for seed in seeds]
        return floats(np.array(draws) * self.white < batch)


@dataclass(frozen=True, eq=False)
class Settle(LocalStep):
    """From the first hidden layer's input, the top layer's probabilities."""

    operation = "mean-field"

    sizes: tuple[int, ...]  # of the hidden layers
    couplings: Array  # among all their units
    biases: Array  # of all their units; the first layer's are in its input already
    sweeps: int

    def output_shape(self, shape: Shape) -> Shape:
        total = sum(self.sizes)
        shapes = (shape[2:], self.couplings.shape, self.biases.shape)
        fits = shapes == (self.sizes[:1], (total, total), (total,)) and min(self.sizes) > 0
        require(fits, "the Boltzmann machine's arrays do not fit each other")
        return *shape[:2], self.sizes[-1]

    def signed(self, input_signed: bool) -> bool:
        return False

    def workspace(self, shape: Shape) -> int:
        return 12 * shape[0] * shape[1] * sum(self.sizes)

    @cached_property
    def _mean_field(self) -> "MeanField":
        from sdtool.solvers.boltzmann import MeanField

        ends = np.cumsum(self.sizes)
        layers = [slice(end - size, end) for end, size in zip(ends, self.sizes, strict=True)]
        weights = [self.couplings[pair] for pair in zip(layers, layers[1:], strict=False)]
        laterals = [floats(self.couplings[layer, layer]) for layer in layers]
        biases = [floats(self.biases[layer]) for layer in layers[1:]]
        return MeanField(weights, biases, laterals if any(map(np.any, laterals)) else [])

    def run(self, batch: Array, strip: Strip) -> Array:
        top = self._mean_field(batch.reshape(-1, batch.shape[3]), self.sweeps)[-1]
        return top.reshape(*batch.shape[:3], -1)
