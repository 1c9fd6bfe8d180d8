"""Cutting a store's rows into parts for separate jobs, and joining the parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sdtool.core.arrays import Array, join
from sdtool.core.errors import SdtoolError
from sdtool.core.table import RowTable
from sdtool.core.workers import Workers
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.store import Graph, Part, Store


@dataclass(frozen=True)
class _Stretches:
    """Stretches of other rows, one after the other."""

    readers: Sequence[Callable[[Array], Array]]
    starts: Array  # here
    offset: int = 0  # there

    def read(self, rows: Array) -> Array:
        owner = np.searchsorted(self.starts, rows, "right") - 1
        parts = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(owner)) + 1)
        local = rows - self.starts[owner] + self.offset
        return join([self.readers[owner[part[0]]](local[part]) for part in parts])


def _reading(graphs: Sequence[Graph], starts: Array, offset: int, workers: Workers) -> Graph:
    """The graph, with its head and its signal read from those graphs' rows."""
    graph = graphs[0]
    nodes = [replace(node, rows=None) for node in graph.nodes]
    for index in {graph.head, graph.signal()}:
        if index is not None:
            readers = [Runner(each, workers, index).read for each in graphs]
            nodes[index] = replace(nodes[index], rows=_Stretches(readers, starts, offset))
    return Graph(tuple(nodes))


def shard(store: Store, number: int, total: int, workers: Workers) -> Store:
    """A part may have no rows, so that any number of jobs will do."""
    start, stop = (len(store.table) * edge // total for edge in (number, number + 1))
    graph = _reading([store.graph], np.zeros(1, int), start, workers)
    part = store.with_graph(graph).with_table(store.table[start:stop])
    return replace(part, part=Part(number, total, store.id))


def merge(parts: Sequence[Store], workers: Workers) -> Store:
    for store in parts:
        if not store.part:
            raise SdtoolError(f"{store.name} is not a part; parts come from compute --shard")
    families = [store.part[1:] for store in parts if store.part]
    total, whole = max(families, key=families.count)
    numbered: dict[int, Store] = {}
    for store, family in zip(parts, families, strict=True):
        assert store.part
        if family != (total, whole):
            other = parts[families.index((total, whole))].name
            raise SdtoolError(f"{store.name} is a part of another store or sharding than {other}")
        if store.part.number in numbered:
            earlier = numbered[store.part.number].name
            raise SdtoolError(
                f"part {store.part.number}/{total} is repeated: {earlier} and {store.name}"
            )
        numbered[store.part.number] = store
    if missing := [f"{number}/{total}" for number in range(total) if number not in numbered]:
        raise SdtoolError(f"missing parts: {', '.join(missing[:20])}")

    ordered = [numbered[number] for number in range(total) if len(numbered[number].table)]
    starts = np.cumsum([0] + [len(store.table) for store in ordered[:-1]])
    graph = _reading([store.graph for store in ordered], starts, 0, workers)
    table = RowTable.concatenate([store.table for store in ordered])
    return Store(graph, table, files=sum((store.files for store in parts), ()))
