"""Running a stage: hand its method the training rows, and add the steps that it returns."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sdtool.core.arrays import digest
from sdtool.core.errors import SdtoolError, UsageError
from sdtool.core.workers import Workers
from sdtool.methods.training import Checkpoint, Training
from sdtool.pipeline.kept import KeptRows
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.stages import STAGES, options_of
from sdtool.pipeline.store import FilterStore, Graph, Provenance, Store, require_kind
from sdtool.steps.structure import Dictionary, Identity, Import


@dataclass(frozen=True)
class Call:
    """One use of a stage."""

    stage: str
    method: str
    options: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    samples: int | None = None
    command: str = ""
    checkpoint: Path | None = None


def run_stage(
    store: Store, call: Call, workers: Workers, filters: FilterStore | None = None
) -> Store:
    require_kind(store, STAGES[call.stage].accepts, call.stage)
    source = store.graph.head
    if call.stage == "refine":
        if (signal := store.graph.signal()) is None:
            raise SdtoolError(f"refine needs codes straight from encode, and {store.name} is not")
        source = signal
    runner = Runner(store.graph, workers, source)
    training, kept = _training(store, runner, call), KeptRows(runner, len(store.table))
    if store.graph.nodes[source].rows is None:
        training.source = replace(training.source, keeper=kept.keep)
    if filters:
        check_filters(store, filters)
        training.bank = filters.bank
    steps, made = _fit(store, training, call)
    if filters:
        earlier = [line for line in filters.graph.history if line not in store.graph.history]
        made = replace(
            made,
            command="\n".join([*earlier, made.command]),
            fitted=bool(len(filters.learned_from)),
            settings=made.settings | {"filters": filters.graph.nodes[-1].made.settings},
        )
    return store.with_graph(
        kept.lend_to(store.graph).extend(steps, made, source if steps else None)
    )


def learn_filters(store: Store, call: Call, workers: Workers) -> FilterStore:
    require_kind(store, STAGES[call.stage].accepts, call.stage)
    training = _training(store, Runner(store.graph, workers), call)
    bank, made = _fit(store, training, call)
    keys = store.table.keys[training.rows.index if made.fitted else slice(0)]
    return FilterStore(bank, store.graph.add(Identity(), made), np.unique(keys))


def _training(store: Store, runner: Runner, call: Call) -> Training:
    graph, rows = store.graph, store.table.training
    table, mark = store.table[rows], graph.dictionary()
    dictionary = None if mark is None else graph.nodes[mark].step
    assert dictionary is None or isinstance(dictionary, Dictionary)
    checkpoint = None
    if call.checkpoint:
        key = digest(store.id, call.method, call.options, call.seed, call.samples)
        checkpoint = Checkpoint(call.checkpoint, key)
    return Training(
        source=runner.rows(rows),
        labels=table.labels,
        groups=table.groups,
        seen=np.isin(table.keys, graph.labels_seen),
        classes=table.classes,
        signed=graph.signed(runner.index),
        dictionary=dictionary,
        seed=call.seed,
        samples=call.samples,
        checkpoint=checkpoint,
    )


def _fit(store: Store, training: Training, call: Call) -> tuple[Any, Provenance]:
    stage = STAGES[call.stage]
    defaults = stage.defaults(call.method)
    if unknown := call.options.keys() - defaults.keys():
        raise UsageError(f"--method {call.method} takes no option {min(unknown)!r}")
    method, *around = (
        partial(function, **{k: v for k, v in call.options.items() if k in options_of(function)})
        for function in stage.functions(call.method)
    )
    result = around[0](training, method) if around else method(training)

    settings = {"method": call.method, **defaults, **call.options, **training.chosen}
    if training.fitted and training.chosen:  # These follow the data, and so may follow the seed.
        settings["chosen"] = [name.rstrip("_") for name in training.chosen if name != "size"]
    if training.fitted or "rng" in vars(training):
        settings |= {"seed": call.seed, "samples": call.samples}
    settings = {name.rstrip("_"): value for name, value in settings.items() if value is not None}
    used = store.table.keys[store.table.training[training.labels_used]]
    seen = np.unique(used) if len(used) else None
    return result, Provenance(
        call.stage, settings, call.command, fitted=training.fitted, labels_seen=seen
    )


def _preprocessing(graph: Graph) -> list[tuple[Any, ...]]:
    """What was done to the pixels, apart from the values that were fitted."""
    steps = [graph.nodes[index].step for index in graph.ancestry(graph.head)]
    return [
        (step.operation, digest(step.options), [array.shape for array in step.arrays.values()])
        for step in steps
        if not isinstance(step, Identity | Import)
    ]


def _describe(graph: Graph) -> str:
    nodes = [graph.nodes[i] for i in graph.ancestry(graph.head)]
    calls = [n.made for n in nodes if not isinstance(n.step, Identity | Import)]
    names = (f"{made.stage} --method {made.settings.get('method')}" for made in calls)
    return " | ".join(dict.fromkeys(names)) or "no preprocessing"


def check_filters(store: Store, filters: FilterStore) -> None:
    filters.bank.encoder[0].output_shape(store.shape)
    if not len(filters.learned_from):
        return
    if len(leaked := store.table.test_rows_among(filters.learned_from)):
        raise SdtoolError(
            f"{filters.name} was learned on {len(leaked):,} of the test rows of {store.name}, such "
            f"as {store.table.name(leaked[0])}; learn the filters after the split"
        )
    if _preprocessing(store.graph) != _preprocessing(filters.graph):
        theirs, ours = _describe(filters.graph), _describe(store.graph)
        raise SdtoolError(
            f"{filters.name} was learned after {theirs}, but {store.name} has had "
            + (ours if ours != theirs else "that with other options")
        )
