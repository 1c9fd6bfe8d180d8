"""The one runner: from steps to rows, in batches that fit the cache and strips that fit memory."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sdtool.core.arrays import Array, ceil_div, describe_shape, floats, join, runs, slices
from sdtool.core.errors import SdtoolError
from sdtool.core.resources import MIB
from sdtool.core.rows import Rows
from sdtool.core.table import RowTable
from sdtool.core.workers import Workers
from sdtool.pipeline.plan import Task, plan
from sdtool.pipeline.store import Graph
from sdtool.pipeline.storefile import StoredRows
from sdtool.steps.base import LocalStep, Strip, float_bytes
from sdtool.steps.structure import Identity, Import

BATCH_BYTES = 8 * MIB
MOST_BATCH_ROWS = 512
MOST_STRIP_BYTES = 256 * MIB

Known = dict[Task, Array]  # outputs that are computed already, for the rows at hand


class Piece(NamedTuple):
    row: int
    line: int
    values: Array  # whole rows, or some lines of one


class Runner:
    def __init__(self, graph: Graph, workers: Workers, index: int | None = None):
        self.graph, self.workers = graph, workers
        self.index = graph.head if index is None else index
        self.shape, self.kind = graph.nodes[self.index].shape, graph.kind(self.index)
        # Each thread has a strip in hand and two more results in the queue.
        self.large = min(MOST_STRIP_BYTES, workers.memory // (6 * workers.threads))

    @cached_property
    def task(self) -> Task:
        task = plan(self.graph, self.index, self.large, self._whole)
        for part in task.ancestors:
            if part.step and not isinstance(part.step, LocalStep):
                shape = describe_shape(part.inputs[0].shape)
                what = f"the step '{part.step.operation}' on rows of {shape}"
                advice = "lower --threads, or import at a smaller --size"
                self.workers.require(part.footprint * self.workers.threads, what, advice)
        return task

    @cached_property
    def dtype(self) -> np.dtype:
        """Imported pixels keep their type until a step computes with them."""
        steps = [self.graph.nodes[index].step for index in self.graph.ancestry(self.index)]
        untouched = isinstance(steps[0], Import) and all(isinstance(s, Identity) for s in steps[1:])
        return np.dtype(getattr(steps[0], "dtype") if untouched else np.float32)  # noqa: B009

    def read(self, rows: Array) -> Array:
        return self._whole(self.task, rows)

    def rows(self, index: Array) -> Rows:
        home = "disk" if isinstance(self.task.source, StoredRows) else "steps"
        return Rows(self.read, index, self.shape, self.workers, home)

    def batches(self, rows: Array) -> Iterator[Array]:
        """Whole rows, in order, computed on all threads."""
        return self.workers.map(lambda part: self.read(rows[part]), self._shares(rows), "computing")

    def pieces(self, rows: Array, table: RowTable) -> Iterator[Piece]:
        """All the values, in order and contiguous, however large one row is."""

        def compute(job: tuple[slice, range | None, Known]) -> Piece:
            part, lines, known = job
            values = (
                self._lines(self.task, rows[part], lines, known) if lines else self.read(rows[part])
            )
            values = np.ascontiguousarray(values, self.dtype)
            if (bad := self._first_invalid(values)) is not None:
                raise SdtoolError(
                    f"the row {table.name(rows[part][bad])} came out as NaN or infinity"
                )
            return Piece(part.start, lines.start if lines else 0, values)

        if not self._in_strips(self.task):
            return self.workers.map(
                compute, [(p, None, {}) for p in self._shares(rows)], "computing"
            )
        strips = self._strips(self.task)
        jobs = (
            (part, lines, known)
            for part in slices(len(rows), 1)
            for known in [self._frontier(self.task, rows[part], {})]
            for lines in strips
        )
        pieces = self.workers.map(compute, jobs)
        return self.workers.progress(pieces, "computing", len(rows) * len(strips))

    def _first_invalid(self, values: Array) -> int | None:
        if values.dtype.kind != "f":
            return None
        flat = values.reshape(len(values), -1)
        valid = np.isfinite(flat.max(1) if self.kind == "predictions" else flat).reshape(
            len(flat), -1
        )
        return None if valid.all() else int(valid.all(1).argmin())

    def _shares(self, rows: Array) -> list[slice]:
        fair = ceil_div(len(rows), 4 * self.workers.threads)
        return slices(len(rows), max(1, min(self._batch_rows(self.task), fair)))

    def _batch_rows(self, task: Task) -> int:
        size = task.footprint + sum(float_bytes(shared.shape) for shared in task.shared)
        least = min(task.step.least_batch if task.step else 1, self.large // size)
        return max(1, least, min(MOST_BATCH_ROWS, min(BATCH_BYTES, self.large) // size))

    def _whole(self, task: Task, rows: Array, known: Known | None = None) -> Array:
        known = known or {}
        if task in known:
            return known[task]
        if task.source:
            return task.source.read(rows)
        parts = slices(len(rows), self._batch_rows(task))
        return join([self._batch(task, rows[p], {t: known[t][p] for t in known}) for p in parts])

    def _batch(self, task: Task, rows: Array, known: Known) -> Array:
        assert task.step
        if self._in_strips(task):
            what = f"a whole row of {describe_shape(task.shape)}"
            self.workers.require(2 * float_bytes(task.shape), what, "pool it first")
            known = self._frontier(task, rows, known)
            return join([self._lines(task, rows, want, known) for want in self._strips(task)], 1)
        for shared in task.shared:
            known = known | {shared: self._whole(shared, rows, known)}
        return task.step(*(floats(self._whole(source, rows, known)) for source in task.inputs))

    def _in_strips(self, task: Task) -> bool:
        divisible = isinstance(task.step, LocalStep) or isinstance(task.source, StoredRows)
        return divisible and len(task.shape) == 3 and task.footprint > self.large

    def _striped(self, task: Task) -> list[Task]:
        """The task, and those before it whose outputs are too large to hold whole."""
        source = task.inputs[0] if task.inputs else None
        if source and self._in_strips(source) and float_bytes(source.shape) > self.large:
            return [task, *self._striped(source)]
        return [task]

    def _strips(self, task: Task) -> list[range]:
        count = ceil_div(2 * max(part.footprint for part in self._striped(task)), self.large)
        height = task.shape[0]
        return [range(part.start, part.stop) for part in slices(height, ceil_div(height, count))]

    def _frontier(self, task: Task, rows: Array, known: Known) -> Known:
        """The whole input of the first step that runs in strips."""
        sources = self._striped(task)[-1].inputs
        return {source: self._whole(source, rows, known) for source in sources}

    def _lines(self, task: Task, rows: Array, want: range, known: Known) -> Array:
        if task in known:
            return known[task][:, want.start : want.stop]
        if isinstance(task.source, StoredRows):
            return task.source.read(rows, want)
        assert isinstance(task.step, LocalStep)
        source = task.inputs[0]
        have = task.step.reads(source.shape[0], want)
        batch = join([self._lines(source, rows, run, known) for run in runs(have)], 1)
        return task.step.run(floats(batch), Strip(source.shape[0], have, want))
