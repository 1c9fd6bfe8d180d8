"""Classifiers that compare rows with stored ones, and the step that names the classes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np

from sdtool.core.arrays import Array, Shape, floats, slices
from sdtool.steps.base import Step, require

STORED_AT_ONCE = 1024  # their similarities to a batch stay in cache


@dataclass(frozen=True, eq=False)
class Exemplars(Step):
    least_batch = 192

    rows: Array  # (stored, D), sorted by class
    counts: Array  # of each class

    def output_shape(self, shape: Shape) -> Shape:
        require(
            self.rows.shape == (self.counts.sum(), math.prod(shape)) and self.counts.min() >= 0,
            f"a classifier of {self.rows.shape[1]} values does not fit rows of {math.prod(shape)}",
        )
        return (len(self.counts),)

    def chunks(self) -> Iterator[tuple[slice, Array, Array]]:
        """The stored rows in stretches, each with its classes and their bounds within it."""
        labels = np.repeat(np.arange(len(self.counts)), self.counts)
        for part in slices(len(labels), STORED_AT_ONCE):
            classes, starts = np.unique(labels[part], return_index=True)
            yield part, classes, np.append(starts, part.stop - part.start)


@dataclass(frozen=True, eq=False)
class Nearest(Exemplars):
    """A class's score is minus the distance to its nearest stored row."""

    operation = "nearest"

    @cached_property
    def _index(self) -> tuple[Array, list]:
        from sdtool.solvers.similarity import Similarity

        centre = self.rows.mean(0, np.float64).astype(np.float32)
        return centre, [
            (Similarity(self.rows[part] - centre), *rest) for part, *rest in self.chunks()
        ]

    def __call__(self, batch: Array) -> Array:
        centre, chunks = self._index
        batch = batch.reshape(len(batch), -1) - centre
        least = np.full((len(batch), len(self.counts)), np.inf, np.float32)
        for stored, classes, bounds in chunks:
            least[:, classes] = np.minimum(least[:, classes], stored.least_distances(batch, bounds))
        return -np.sqrt(np.maximum(least + np.vecdot(batch, batch)[:, None], 0))


@dataclass(frozen=True, eq=False)
class KernelSums(Exemplars):
    coefficients: Array  # (stored, classes)
    offsets: Array
    gamma: float | None  # of the Gaussian kernel; None for histogram intersection

    offset_axes: ClassVar[int]

    def output_shape(self, shape: Shape) -> Shape:
        classes = len(self.counts)
        expected = (len(self.rows), classes), (classes,) * self.offset_axes
        require((self.coefficients.shape, self.offsets.shape) == expected, "malformed classifier")
        return super().output_shape(shape)

    @cached_property
    def _index(self) -> tuple[Array, list]:
        from sdtool.solvers.similarity import Similarity, kernel_origin

        origin = kernel_origin(self.rows, self.gamma)
        return origin, [Similarity(self.rows[part] - origin) for part, *_ in self.chunks()]

    def kernel_values(self, batch: Array) -> Iterator[Array]:
        """Of the batch with each of the chunks."""
        origin, chunks = self._index
        batch = batch.reshape(len(batch), -1) - origin
        return (stored.kernel(batch, self.gamma) for stored in chunks)


@dataclass(frozen=True, eq=False)
class KernelRegression(KernelSums):
    """`kernel values @ coefficients + offsets`"""

    operation = "kernel-regression"
    offset_axes = 1

    @cached_property
    def _packed(self) -> list:
        from sdtool.kernels.matmul import Packed

        return [Packed(self.coefficients[part]) for part, *_ in self.chunks()]

    def __call__(self, batch: Array) -> Array:
        chunks = zip(self._packed, self.kernel_values(batch), strict=True)
        return sum((packed.product(values) for packed, values in chunks), self.offsets)


@dataclass(frozen=True, eq=False)
class KernelMachine(KernelSums):
    """An SVM for each pair of classes. A score is a count of votes, plus under ½ to break ties.

    A row's coefficients are for its own class against each other. The offsets are antisymmetric.
    """

    operation = "kernel-machine"
    offset_axes = 2

    def workspace(self, shape: Shape) -> int:
        return 4 * self.offsets.size

    @cached_property
    def _stretches(self) -> list[list]:
        """For each chunk, each class in it, with its place and its coefficients."""
        from sdtool.kernels.matmul import Packed

        return [
            [
                (label, slice(*span), Packed(self.coefficients[part][slice(*span)]))
                for label, span in zip(classes, pairwise(bounds), strict=True)
            ]
            for part, classes, bounds in self.chunks()
        ]

    def support(self, batch: Array) -> Array:
        """`[row, a, b] - [row, b, a] + offsets[a, b]` is positive where a beats b."""
        support = np.zeros((len(batch), *self.offsets.shape), np.float32)
        for stretches, values in zip(self._stretches, self.kernel_values(batch), strict=True):
            for label, span, coefficients in stretches:
                support[:, label] += coefficients.product(values[:, span])
        return support

    def __call__(self, batch: Array) -> Array:
        from sdtool.kernels.similarity import votes

        return votes(self.support(batch), floats(self.offsets))


@dataclass(frozen=True, eq=False)
class Decide(Step):
    """Scores for every class of the store. Those that had no training row get -inf."""

    operation = "decide"
    kind = "predictions"

    classes: tuple[str, ...]
    trained: Array  # the class of each input score

    def output_shape(self, shape: Shape) -> Shape:
        require(shape == self.trained.shape, "the classifier's scores do not match its classes")
        return (len(self.classes),)

    def __call__(self, batch: Array) -> Array:
        scores = np.full((len(batch), len(self.classes)), -np.inf, np.float32)
        scores[:, self.trained] = batch
        return scores
