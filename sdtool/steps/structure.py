"""Steps that shape the graph: where rows come from, which are kept, and what is inherited."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sdtool.core.arrays import Array, Shape
from sdtool.steps.base import Step, require, require_maps
from sdtool.steps.window import Window


@dataclass(frozen=True, eq=False)
class Import(Step):
    """The root of every graph."""

    operation = "import"
    kind = "images"

    shape: Shape
    dtype: str
    content: str  # a digest of what was imported
    settings: dict[str, Any] = field(default_factory=dict)  # what `apply` repeats on new files

    def output_shape(self, shape: Shape = ()) -> Shape:
        require(len(self.shape) in (1, 3) and min(self.shape) > 0, "rows must be HxWxC or vectors")
        return tuple(self.shape)

    def signed(self, input_signed: bool) -> bool:
        return np.dtype(self.dtype).kind != "u"


@dataclass(frozen=True, eq=False)
class Identity(Step):
    operation = "identity"

    def __call__(self, batch: Array) -> Array:
        return batch

    def signed(self, input_signed: bool) -> bool:
        return input_signed


@dataclass(frozen=True, eq=False)
class Select(Identity):
    """Row i is the input's row `rows[i]`. `apply` skips it."""

    operation = "select"

    rows: Array

    def transform(self, batch: Array, rows: Array) -> Array:
        """This step's `rows`, from the input rows that they name."""
        return batch


@dataclass(frozen=True, eq=False)
class Dictionary(Identity):
    """Marks the signal that the next steps encode, and holds what `refine` and `pool` inherit."""

    operation = "dictionary"
    kind = "maps"

    filters: Array  # (K, h, w, C)
    stride: int
    border: str
    model: dict[str, Any]  # as in `FilterBank`


@dataclass(frozen=True, eq=False)
class Augment(Select):
    """Each selected image is mirrored and shifted by `moves[i]`: (flip, down, right)."""

    operation = "augment"

    moves: Array

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape, "augment")
        require(self.moves.shape == (len(self.rows), 3), "each row needs one move")
        return shape

    def transform(self, batch: Array, rows: Array) -> Array:
        moves, out = self.moves[rows], np.empty_like(batch)
        reach = int(np.abs(moves[:, 1:]).max())
        lines, columns = (Window(2 * reach + 1).covered(length) for length in batch.shape[1:3])
        for flip, down, right in np.unique(moves, axis=0):
            alike = (moves == (flip, down, right)).all(1)
            moved = batch[alike].take(lines[reach - down :][: batch.shape[1]], 1)
            order = columns[reach - right :][: batch.shape[2]]
            out[alike] = moved.take(order[::-1] if flip else order, 2)
        return out


@dataclass(frozen=True, eq=False)
class Concat(Step):
    """The inputs' rows, flattened, scaled and joined."""

    operation = "concat"

    scales: Array

    def output_shape(self, *shapes: Shape) -> Shape:
        require(self.scales.shape == (len(shapes),), "each input needs one scale")
        return (sum(map(math.prod, shapes)),)

    def signed(self, input_signed: bool) -> bool:
        return input_signed

    def __call__(self, *batches: Array) -> Array:
        scaled = zip(batches, self.scales, strict=True)
        return np.concatenate([batch.reshape(len(batch), -1) * scale for batch, scale in scaled], 1)
