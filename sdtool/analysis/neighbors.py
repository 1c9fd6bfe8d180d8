"""The rows of a store that lie nearest to some queries."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

import numpy as np

from sdtool.core.arrays import Array, floats, slices
from sdtool.core.errors import SdtoolError
from sdtool.core.rows import Rows
from sdtool.core.table import encode_text
from sdtool.core.workers import Workers
from sdtool.formats.export import as_text, csv_writer
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.store import Store

QUERIES_AT_ONCE = 1024


@dataclass(frozen=True)
class Neighbors:
    store: Store
    asked: Store
    queries: Array  # rows of `asked`
    rows: Array  # (queries, count) of `store`, nearest first
    distances: Array

    def write_csv(self, file: IO[bytes]) -> None:
        table, (text, write) = self.store.table, csv_writer(file)
        classes = [*map(as_text, table.classes), ""]
        write(["query", "rank", "name", "label", "distance"])
        for query, rows, distances in zip(self.queries, self.rows, self.distances, strict=True):
            name = as_text(self.asked.table.name(query))
            for rank, (row, distance) in enumerate(zip(rows, distances, strict=True), 1):
                write(
                    [
                        name,
                        rank,
                        as_text(table.name(row)),
                        classes[table.labels[row]],
                        f"{distance:.6g}",
                    ]
                )
        text.detach()


def rows_named(store: Store, names: Iterable[str]) -> list[int]:
    rows = []
    for name in names:
        if not len(found := np.flatnonzero(store.table.names == encode_text([name]))):
            raise SdtoolError(f"{store.name} has no row {name!r}; one is {store.table.name(0)!r}")
        rows.append(int(found[0]))
    return rows


def find_neighbors(
    store: Store, asked: Store, queries: Array, count: int, workers: Workers
) -> Neighbors:
    """By Euclidean distance. A row of the store itself is not its own neighbour."""
    stored = Runner(store.graph, workers).rows(np.arange(len(store.table))).flat()
    wanted = Runner(asked.graph, workers).rows(queries).flat()
    count = min(count, len(stored) - (asked is store))
    parts = [
        _nearest(stored, wanted[part].array(), queries[part] if asked is store else None, count)
        for part in slices(len(queries), QUERIES_AT_ONCE)
    ]
    rows, squares = (np.concatenate(columns) for columns in zip(*parts, strict=True))
    return Neighbors(store, asked, queries, rows, np.sqrt(np.maximum(squares, 0)))


def _nearest(stored: Rows, queries: Array, own: Array | None, count: int) -> tuple[Array, Array]:
    # In float64, so that a copy of the query comes out at distance zero.
    queries = queries.astype(np.float64)
    centre = queries.mean(0)
    queries -= centre

    def best(rows: Array, squares: Array) -> tuple[Array, Array]:
        order = np.argsort(squares, 1, kind="stable")[:, :count]
        return np.take_along_axis(rows, order, 1), np.take_along_axis(squares, order, 1)

    def compare(batch: Array, part: slice) -> tuple[Array, Array]:
        batch, rows = batch - centre, np.arange(part.start, part.stop)
        squares = (
            np.vecdot(batch, batch) - 2 * queries @ batch.T + np.vecdot(queries, queries)[:, None]
        )
        if own is not None:
            squares[own[:, None] == rows] = np.inf
        return best(np.broadcast_to(rows, squares.shape), floats(squares))

    found = np.zeros((len(queries), 0), int), np.zeros((len(queries), 0), np.float32)
    for block in stored.map(compare, "comparing"):
        found = best(*(np.hstack(pair) for pair in zip(found, block, strict=True)))
    return found
