"""Joining the features of stores that have the same rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sdtool.core.arrays import floats
from sdtool.core.errors import SdtoolError, UsageError
from sdtool.core.workers import Workers
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.store import Graph, Node, Provenance, Store
from sdtool.steps.structure import Concat

SPREAD_ROWS = 200


def concat(
    stores: Sequence[Store],
    weights: Sequence[float] | None,
    made: Provenance,
    seed: int,
    workers: Workers,
) -> Store:
    """With `weights`, each store is scaled to that share of the training rows' variance."""
    first = stores[0]
    for store in stores:
        if store.table.id != first.table.id:
            raise SdtoolError(
                f"{store.name} and {first.name} differ in their rows, labels or split"
            )
    scales = np.ones(len(stores))
    if weights:
        if len(weights) != len(stores):
            raise UsageError(f"--weights needs {len(stores)} numbers, one for each store")
        if not len(first.table.training):
            raise SdtoolError(f"{first.name} has no training rows")
        spreads = [_spread(store, seed, workers) for store in stores]
        scales, made = (
            np.sqrt(np.divide(weights, spreads) / sum(weights)),
            replace(made, fitted=True),
        )
    graph, ends = _union([store.graph for store in stores])
    joined = first.with_graph(graph.add(Concat(floats(scales)), made, ends))
    return replace(joined, files=sum((store.files for store in stores), ()))


def _spread(store: Store, seed: int, workers: Workers) -> float:
    rows = Runner(store.graph, workers).rows(store.table.training)
    sample = rows.sample(SPREAD_ROWS, np.random.default_rng(seed)).array()
    return float(sample.var(0, np.float64).sum()) or 1.0


def _union(graphs: Sequence[Graph]) -> tuple[Graph, list[int]]:
    """One graph, and each one's head in it. Shared steps are kept once, and so run once."""
    nodes: list[Node] = []
    position: dict[str, int] = {}
    for graph in graphs:
        for node in graph.nodes:
            if node.id not in position:
                inputs = tuple(position[graph.nodes[index].id] for index in node.inputs)
                position[node.id] = len(nodes)
                nodes.append(replace(node, inputs=inputs))
            elif node.rows is not None:
                nodes[position[node.id]] = replace(nodes[position[node.id]], rows=node.rows)
    return Graph(tuple(nodes)), [position[graph.nodes[-1].id] for graph in graphs]
