"""What `info` says of a store."""

from typing import Any

import numpy as np

from sdtool.analysis.score import Score
from sdtool.core.arrays import describe_shape
from sdtool.core.table import UNLABELLED
from sdtool.core.workers import Workers
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.store import FilterStore, Store


def facts(store: Store | FilterStore, workers: Workers) -> dict[str, Any]:
    found: dict[str, Any] = {"kind": store.kind, "id": store.id}
    if isinstance(store, FilterStore):
        found |= {"shape": store.bank.filters.shape, "dtype": "float32", "deferred": False}
        found |= {"model": store.bank.model, "learned_from": len(store.learned_from)}
    else:
        found |= _row_facts(store, workers)
    found["steps"] = [
        {"operation": node.step.operation, "inputs": node.inputs, "shape": node.shape}
        | {"stage": node.made.stage, "settings": node.made.settings}
        for node in store.graph.nodes
    ]
    return found | {"history": store.graph.history}


def _row_facts(store: Store, workers: Workers) -> dict[str, Any]:
    table, deferred = store.table, "data" not in store.files[0].hdf5
    counts = np.bincount(table.labels[table.labels != UNLABELLED], minlength=len(table.classes))
    found = {
        "shape": (len(table), *store.shape),
        "dtype": Runner(store.graph, workers).dtype.name,
        "deferred": deferred,
        "sources": [str(file.path) for file in store.files[1:]],
        "rows": len(table),
        "train": len(table.training),
        "test": len(table.test),
        "unlabelled": int((table.labels == UNLABELLED).sum()),
        "groups": len(np.unique(table.groups)),
        "classes": dict(zip(table.classes, counts.tolist(), strict=True)),
        "images_id": store.table.images_id,
    }
    if store.part:
        found["part"] = f"{store.part.number}/{store.part.total}"
    if store.kind == "predictions" and not deferred and (score := Score.of(store, workers)):
        found |= {"accuracy": score.accuracy, "mean_class_accuracy": score.class_accuracy}
    return found


def as_lines(found: dict[str, Any]) -> list[str]:
    state = ", deferred" if found["deferred"] else ""
    lines = [f"{found['kind']}: {describe_shape(found['shape'])} {found['dtype']}{state}"]
    if "rows" in found:
        counts = (f"{found[name]:,} {name}" for name in ("train", "test", "unlabelled", "groups"))
        lines.append(f"rows: {', '.join(counts)}")
        classes = [f"{name} ({count:,})" for name, count in found["classes"].items()]
        more = f", and {len(classes) - 20} more" if len(classes) > 20 else ""
        lines.append(f"classes: {', '.join(classes[:20]) or 'none'}{more}")
    if "accuracy" in found:
        lines.append(f"accuracy: {found['accuracy']:.2%}")
        lines.append(f"mean accuracy per class: {found['mean_class_accuracy']:.2%}")
    lines += [f"{name}: {found[name]}" for name in ("part", "id") if name in found]
    lines += [f"source: {path}" for path in found.get("sources", [])]
    settings = (
        f"  {step['stage']}: "
        + ", ".join(f"{k}={v}" for k, v in step["settings"].items() if v != [])
        for step in found["steps"]
        if step["settings"]
    )
    lines += ["settings:", *dict.fromkeys(settings)]
    return [*lines, "history:", *(f"  {command}" for command in found["history"])]
