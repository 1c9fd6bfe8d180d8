"""A store in memory: a table of rows, and the graph of steps that gives their values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sdtool import __version__
from sdtool.core.arrays import Array, Shape, digest
from sdtool.core.errors import SdtoolError
from sdtool.core.rows import RowSource
from sdtool.core.table import RowTable
from sdtool.steps.base import Step
from sdtool.steps.structure import Dictionary, Identity, Import

if TYPE_CHECKING:
    from sdtool.methods.filters.bank import FilterBank
    from sdtool.pipeline.storefile import Place, StoreFile

ROW_KINDS = ("images", "maps", "vectors", "predictions")


@dataclass(frozen=True, eq=False)
class Provenance:
    """The call that added a step. None of it enters an id."""

    stage: str
    settings: dict[str, Any] = field(default_factory=dict)  # as given, inherited or chosen
    command: str = ""  # for `encode`, after the commands that made the filters
    version: str = __version__
    fitted: bool = False  # on training rows
    labels_seen: Array | None = None  # the keys of the rows whose labels it used


@dataclass(frozen=True, eq=False)
class Node:
    step: Step
    inputs: tuple[int, ...]  # earlier nodes, by position
    shape: Shape
    id: str
    made: Provenance
    rows: RowSource | None = None  # its output, if that exists already
    place: "Place | None" = None  # where its arrays are stored


@dataclass(frozen=True, eq=False)
class Graph:
    """The last node is the head, whose output the rows are."""

    nodes: tuple[Node, ...] = ()

    @property
    def head(self) -> int:
        return len(self.nodes) - 1

    def add(self, step: Step, made: Provenance, inputs: Sequence[int] | None = None) -> "Graph":
        inputs = tuple(range(len(self.nodes))[-1:] if inputs is None else inputs)
        sources = [self.nodes[i] for i in inputs]
        shape = step.output_shape(*(node.shape for node in sources))
        content = (step.operation, step.options, *step.arrays.values(), [n.id for n in sources])
        return Graph((*self.nodes, Node(step, inputs, shape, digest(*content), made)))

    def extend(self, steps: Sequence[Step], made: Provenance, after: int | None = None) -> "Graph":
        """A stage that has no step to add still leaves its mark in the history."""
        graph, inputs = self, None if after is None else [after]
        for step in steps or [Identity()]:
            graph = graph.add(step, made, inputs)
            made, inputs = replace(made, labels_seen=None), None
        return graph

    def with_rows(self, rows: RowSource, index: int = -1) -> "Graph":
        nodes = list(self.nodes)
        nodes[index] = replace(nodes[index], rows=rows)
        return Graph(tuple(nodes))

    def ancestry(self, *ends: int, to_rows: bool = False) -> list[int]:
        """Those nodes and what they are made from, in order; or only as far as existing rows."""
        needed = set(ends)
        for index in range(max(ends), -1, -1):
            if index in needed and not (to_rows and self.nodes[index].rows is not None):
                needed.update(self.nodes[index].inputs)
        return sorted(needed)

    def kind(self, index: int) -> str:
        node = self.nodes[index]
        if len(node.shape) == 1:
            return "predictions" if node.step.kind == "predictions" else "vectors"
        return node.step.kind or self.kind(node.inputs[0])

    def signed(self, index: int) -> bool:
        node = self.nodes[index]
        return node.step.signed(any(self.signed(source) for source in node.inputs))

    def dictionary(self) -> int | None:
        """The mark of the latest `encode`."""
        marks = [i for i, node in enumerate(self.nodes) if isinstance(node.step, Dictionary)]
        return marks[-1] if marks else None

    def signal(self) -> int | None:
        """If the head is codes, fresh from `encode` or `refine`, the node of what they encode."""
        mark = self.dictionary()
        if mark is None or {n.made.stage for n in self.nodes[mark:]} - {"encode", "refine"}:
            return None
        return mark

    @property
    def untouched(self) -> bool:
        """Whether the rows are still imported pixels."""
        return all(isinstance(node.step, Import | Identity) for node in self.nodes)

    @property
    def fitted(self) -> bool:
        return any(node.made.fitted for node in self.nodes)

    @property
    def labels_seen(self) -> Array:
        seen = [node.made.labels_seen for node in self.nodes if node.made.labels_seen is not None]
        return np.concatenate([np.zeros(0, np.uint64), *seen])

    @property
    def history(self) -> list[str]:
        lines = (line for node in self.nodes for line in node.made.command.split("\n"))
        return [line for line in dict.fromkeys(lines) if line]


class Part(NamedTuple):
    number: int
    total: int
    whole: str  # the id of the store that it is a part of


@dataclass(frozen=True, eq=False)
class Store:
    graph: Graph
    table: RowTable
    name: str = "the input"
    table_place: "Place | None" = None
    part: Part | None = None
    files: tuple["StoreFile", ...] = ()  # that it was read from

    @cached_property
    def id(self) -> str:
        return digest(self.graph.nodes[-1].id, self.table.id)

    @property
    def kind(self) -> str:
        return self.graph.kind(self.graph.head)

    @property
    def shape(self) -> Shape:
        return self.graph.nodes[-1].shape

    @property
    def imported(self) -> Import:
        root = self.graph.nodes[0].step
        assert isinstance(root, Import)
        return root

    def with_graph(self, graph: Graph) -> "Store":
        return replace(self, graph=graph, part=None)

    def with_table(self, table: RowTable) -> "Store":
        return replace(self, table=table, table_place=None, part=None)


@dataclass(frozen=True, eq=False)
class FilterStore:
    bank: "FilterBank"
    graph: Graph  # of the rows that it was learned on, ending with a mark of the learning
    learned_from: Array  # the keys of those rows; none for fixed and imported banks
    name: str = "the filters"
    files: tuple["StoreFile", ...] = ()

    kind = "filters"

    @cached_property
    def id(self) -> str:
        encoder = [
            part for step in self.bank.encoder for part in (step.options, *step.arrays.values())
        ]
        return digest(self.bank.filters, self.bank.model, *encoder)


def require_kind(store: Store | FilterStore, kinds: Iterable[str], user: str) -> None:
    if store.kind not in kinds:
        raise SdtoolError(f"{store.name} holds {store.kind}, but {user} needs {' or '.join(kinds)}")
