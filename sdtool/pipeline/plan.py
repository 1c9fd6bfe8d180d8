"""From a graph of steps to the tasks that run: without the idle steps, and with chains fused."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

from sdtool.core.arrays import Array, Shape
from sdtool.core.rows import RowSource
from sdtool.pipeline.store import Graph
from sdtool.steps.base import Step, float_bytes
from sdtool.steps.chain import Chain, Correlate, Link, Pool, Rectify
from sdtool.steps.structure import Identity, Select

CHAIN_ORDER: tuple[type[Link], ...] = (Correlate, Rectify, Pool)


@dataclass(frozen=True, eq=False)
class Task:
    """Either existing rows, or a step on other tasks."""

    shape: Shape
    source: RowSource | None = None
    step: Step | None = None
    inputs: tuple["Task", ...] = ()

    @classmethod
    def of(cls, step: Step, *inputs: "Task") -> "Task":
        return cls(step.output_shape(*(task.shape for task in inputs)), None, step, inputs)

    @cached_property
    def footprint(self) -> int:
        """The bytes that one row takes while this task runs."""
        rows = sum(float_bytes(task.shape) for task in (self, *self.inputs))
        return rows + (self.step.workspace(self.inputs[0].shape) if self.step else 0)

    @cached_property
    def ancestors(self) -> frozenset["Task"]:
        return frozenset([self]).union(*(task.ancestors for task in self.inputs))

    @cached_property
    def shared(self) -> list["Task"]:
        """Where several inputs join: the tasks that they use more than once, earliest first."""
        if len(self.inputs) < 2:
            return []
        uses = Counter(source for task in self.ancestors for source in task.inputs)
        return sorted((t for t in uses if uses[t] > 1), key=lambda task: len(task.ancestors))


@dataclass(frozen=True)
class _Selected:
    step: Select
    fetch: Callable[[Array], Array]

    def read(self, rows: Array) -> Array:
        return self.step.transform(self.fetch(self.step.rows[rows]), rows)


def plan(graph: Graph, head: int, large: int, run: Callable[[Task, Array], Array]) -> Task:
    """Rows of more than `large` bytes will be cut into strips."""

    @cache
    def task(index: int) -> Task:
        node = graph.nodes[index]
        if node.rows is not None:
            return Task(node.shape, node.rows)
        inputs = [task(source) for source in node.inputs]
        if isinstance(node.step, Select):
            return Task(node.shape, _Selected(node.step, lambda rows: run(inputs[0], rows)))
        if isinstance(node.step, Identity):
            return inputs[0]
        if isinstance(node.step, Link):
            return _chained(node.step, inputs[0], large)
        return Task.of(node.step, *inputs)

    return task(head)


def _chained(link: Link, source: Task, large: int) -> Task:
    before = source.step.links if isinstance(source.step, Chain) else []
    follows = before and CHAIN_ORDER.index(type(before[-1])) < CHAIN_ORDER.index(type(link))
    joined = Task.of(Chain.of(*before, link), *source.inputs) if follows else None
    if isinstance(link, Pool) and float_bytes(source.shape) > large:
        # A strip of a fused chain spans all of its windows, which would be every line if they wrap.
        fused = joined and isinstance(before[0], Correlate)
        if fused and joined and (link.border != "wrap" or joined.footprint <= large):
            return joined
        # Tall windows on large maps would make large strips. Pooling across first shrinks them.
        across = replace(link, size=(1, link.size[1]), stride=(1, link.stride[1]))
        down = replace(link, size=(link.size[0], 1), stride=(link.stride[0], 1))
        first = [*before, across] if follows else [across]
        narrowed = Task.of(Chain.of(*first), *(source.inputs if follows else [source]))
        return Task.of(Chain.of(down), narrowed)
    return joined or Task.of(Chain.of(link), source)
