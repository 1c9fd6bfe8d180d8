"""Rows as a fit sees them, alike for an array, a written store and a deferred one."""

import math
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from sdtool.core.arrays import (
    Array,
    Shape,
    ceil_div,
    describe_shape,
    floats,
    join,
    runs,
    slices,
    take,
)
from sdtool.core.atomic import check_space
from sdtool.core.errors import SdtoolError
from sdtool.core.resources import MIB
from sdtool.core.workers import Workers

Result = TypeVar("Result")

BLOCK_BYTES = 24 * MIB
BLOCK_ROWS = 2048
LEAST_SHARES = 32  # whatever --threads is: BLAS changes its last bits with the batch's size


class RowSource(Protocol):
    """Rows that exist already: in a store, in memory, or as image files."""

    def read(self, rows: Array) -> Array:
        """The given rows, in that order. Called from several threads at once."""


@dataclass(frozen=True, eq=False)
class Rows:
    fetch: Callable[[Array], Array]
    index: Array  # which of `fetch`'s rows these are
    shape: Shape
    workers: Workers
    home: str = "memory"  # or "disk", or "steps" if each reading computes them anew
    least_block: int = 1
    keeper: "Callable[[Array, Rows], None] | None" = None  # hears which rows were kept, and where

    @classmethod
    def of(cls, array: Array, workers: Workers) -> "Rows":
        array = floats(array)
        return cls(lambda rows: take(array, rows), np.arange(len(array)), array.shape[1:], workers)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, selection: Array | slice) -> "Rows":
        return replace(self, index=self.index[selection])

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return 4 * self.width * len(self)

    def flat(self) -> "Rows":
        return replace(self, shape=(self.width,))

    def sample(self, count: int | None, rng: np.random.Generator) -> "Rows":
        if count is None or count >= len(self):
            return self
        return self[np.sort(rng.choice(len(self), count, replace=False))]

    def read(self, part: Array | slice = slice(None)) -> Array:
        """Some rows as float32, on the calling thread. They may be a view: don't write to them."""
        index = self.index[part]
        return floats(self.fetch(index)).reshape(len(index), *self.shape)

    def blocks(self) -> list[slice]:
        """Sized by the shape alone, so that sums over them are the same at any --threads."""
        size = min(BLOCK_ROWS, BLOCK_BYTES // (4 * self.width))
        return slices(len(self), max(size, self.least_block))

    def in_blocks_of(self, least: int) -> "Rows":
        return replace(self, least_block=min(least, max(1, 4 * BLOCK_BYTES // (4 * self.width))))

    def through(self, function: Callable[[Array], Array], shape: Shape) -> "Rows":
        """These rows as `function` turns them into rows of `shape`."""

        def fetch(rows: Array) -> Array:
            chosen = self[rows]
            return join([function(chosen.read(part)) for part in chosen.blocks()])

        return Rows(fetch, np.arange(len(self)), shape, self.workers, "steps")

    def map(
        self, function: Callable[[Array, slice], Result], label: str | None = None
    ) -> Iterator[Result]:
        """`function(batch, positions)` of each block, in order."""
        return self.workers.map(lambda part: function(self.read(part), part), self.blocks(), label)

    def sum(self, function: Callable[[Array, slice], Any], label: str | None = None) -> Array:
        """The float64 total of `function(batch, positions)` over the blocks."""
        results = self.map(function, label)
        total = np.array(next(results), np.float64)
        for result in results:
            total += result
        return total

    def mean(self) -> Array:
        return self.sum(lambda batch, _: batch.sum(0, np.float64)) / len(self)

    def array(self, advice: str = "lower --samples") -> Array:
        """All the rows at once, if the memory budget allows."""
        if self.home == "memory":
            return self.read()
        self.workers.require(self.nbytes, f"holding {len(self):,} rows", advice)
        array = np.empty((len(self), *self.shape), np.float32)
        self._each_share(lambda part: np.copyto(array[part], self.read(part)))
        return array

    def kept(self) -> "Rows":
        """The same rows, cheap to read again: in half of the memory budget, or else on disk."""
        if self.home != "memory" and self.nbytes <= self.workers.memory // 2:
            kept = Rows.of(self.array(), self.workers)
        elif self.home == "steps":
            spool = _Spool(self.width, len(self))
            self._each_share(lambda part: spool.write(part.start, self.read(part)))
            kept = Rows(spool.read, np.arange(len(self)), self.shape, self.workers, "disk")
        else:
            return self
        if self.keeper:
            self.keeper(self.index, kept)
        return kept

    def _each_share(self, function: Callable[[slice], object]) -> None:
        """Like the blocks, but small enough that a few slow rows still occupy many threads."""
        size = min(self.blocks()[0].stop, ceil_div(len(self), LEAST_SHARES))
        self.workers.run(function, slices(len(self), size), "reading rows")

    def patches(self, count: int, size: tuple[int, int], rng: np.random.Generator) -> Array:
        """`(count, h, w, C)` patches from random places of random images, in random order."""
        height, width, channels = self.shape
        if size[0] > height or size[1] > width:
            raise SdtoolError(
                f"patches of {describe_shape(size)} do not fit images of {height}x{width}"
            )
        self.workers.require(4 * count * math.prod(size) * channels, f"holding {count:,} patches")
        # Reading an image costs more than cutting it, so each gives as many as it has room for.
        room = (height // size[0]) * (width // size[1])
        images = self.sample(max(ceil_div(count, room), min(count, 1000)), rng)
        owner = rng.permutation(count) % len(images)
        tops = rng.integers(height - size[0] + 1, size=count)
        lefts = rng.integers(width - size[1] + 1, size=count)
        patches = np.empty((count, *size, channels), np.float32)

        def cut(part: slice) -> None:
            mine = np.flatnonzero((owner >= part.start) & (owner < part.stop))
            windows = np.lib.stride_tricks.sliding_window_view(images.read(part), size, (1, 2))
            chosen = windows[owner[mine] - part.start, tops[mine], lefts[mine]]
            patches[mine] = np.moveaxis(chosen, 1, -1)

        images._each_share(cut)
        return patches


class _Spool:
    """Float32 rows in a temporary file that has no name, so that nothing can leave it behind."""

    def __init__(self, width: int, count: int):
        folder = Path(tempfile.gettempdir())
        what = f"keeping the rows in {folder}"
        check_space(folder, 4 * width * count, what, "set TMPDIR, or lower --samples")
        self.width = width
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the rows)

    def write(self, first: int, batch: Array) -> None:
        if os.pwrite(self.file.fileno(), batch.data, 4 * self.width * first) < batch.nbytes:
            raise SdtoolError(f"the disk of {tempfile.gettempdir()} is full; set TMPDIR")

    def read(self, rows: Array) -> Array:
        batch, done = np.empty((len(rows), self.width), np.float32), 0
        for run in runs(rows):
            target = batch[done : done + len(run)]
            os.preadv(self.file.fileno(), [target.data], 4 * self.width * run.start)
            done += len(run)
        return batch
