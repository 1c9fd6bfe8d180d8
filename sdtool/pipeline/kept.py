"""Rows that a fit computed, kept so that writing its output need not compute them again."""

from dataclasses import replace

import numpy as np

from sdtool.core.arrays import Array
from sdtool.core.rows import Rows
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.store import Graph


class KeptRows:
    def __init__(self, runner: Runner, total: int):
        self.runner, self.place_of = runner, np.full(total, -1)
        self.rows: Rows | None = None

    def keep(self, index: Array, rows: Rows) -> None:
        # A small sample saves little, and the fit may need its memory back.
        if self.rows is None and 2 * len(index) >= len(self.place_of):
            self.rows, self.place_of[index] = rows, np.arange(len(index))

    def read(self, rows: Array) -> Array:
        assert self.rows is not None
        places, batch = self.place_of[rows], np.empty((len(rows), *self.runner.shape), np.float32)
        if (held := places >= 0).any():
            batch[held] = self.rows.read(places[held]).reshape(-1, *self.runner.shape)
        if not held.all():
            batch[~held] = self.runner.read(rows[~held])
        return batch

    def lend_to(self, graph: Graph) -> Graph:
        return graph if self.rows is None else graph.with_rows(self, self.runner.index)


def without_kept(graph: Graph) -> Graph:
    """For a deferred store, which outlives them."""
    return Graph(
        tuple(replace(n, rows=None) if isinstance(n.rows, KeptRows) else n for n in graph.nodes)
    )
