"""From result stores to one table."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sdtool.analysis.score import Score
from sdtool.core.errors import SdtoolError
from sdtool.core.workers import Workers
from sdtool.pipeline.load import load_rows
from sdtool.pipeline.store import Graph

REPEATS = ("seed", "fold", "skipped")  # settings in which runs of one experiment differ


@dataclass(frozen=True)
class Result:
    name: str
    options: dict[str, str]  # as asked for: "auto" where the stage chose
    score: Score
    measured: dict[str, float]  # of the codes that it was made from


@dataclass(frozen=True)
class Line:
    options: tuple[str, ...]
    figures: dict[str, list[float]]  # one value for each run


@dataclass(frozen=True)
class Table:
    options: tuple[str, ...]
    lines: list[Line]

    @property
    def figures(self) -> list[str]:
        return list(dict.fromkeys(name for line in self.lines for name in line.figures))


def read_results(paths: Sequence[Path], workers: Workers) -> list[Result]:
    measurements = dict(_measurement(path) for path in paths if path.suffix == ".json")
    results = []
    for path in dict.fromkeys(path for path in paths if path.suffix != ".json"):
        store = load_rows(path, "report", ["predictions"])
        if not (score := Score.of(store, workers)):
            raise SdtoolError(f"{path} has no labelled test rows, so it has no score")
        found = [measurements[node.id] for node in store.graph.nodes if node.id in measurements]
        options = _options(store.graph) | {"data": store.imported.content[:8]}
        results.append(Result(str(path), options, score, found[-1] if found else {}))
    if not results:
        raise SdtoolError("there is no result store to report on")
    return results


def _measurement(path: Path) -> tuple[str, dict[str, float]]:
    try:
        found = json.loads(path.read_bytes())
        return found["codes"], {name: float(value) for name, value in found["figures"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise SdtoolError(f"{path} is not from `sdtool analyze sparsity`") from None


def _flattened(stage: str, settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(stage.replace("encode", name), value)
        elif name not in (*REPEATS, "chosen"):
            text = "x".join(map(str, value)) if isinstance(value, list) else str(value)
            title = stage if name == "method" else f"{stage} {name.replace('_', '-')}"
            yield title, "auto" if name in settings.get("chosen", ()) else text.removesuffix(".0")


def _options(graph: Graph) -> dict[str, str]:
    options: dict[str, str] = {}
    uses: Counter[str] = Counter()
    previous = None
    for made in (node.made for node in graph.nodes):
        if (call := (made.stage, made.command, made.settings)) != previous:
            uses[made.stage] += 1
            stage = made.stage if uses[made.stage] == 1 else f"{made.stage}{uses[made.stage]}"
            options.update(_flattened(stage, made.settings))
        previous = call
    return options


def _distinguishing(results: Sequence[Result]) -> list[str]:
    """The options that differ, but for those that only come and go with another's value."""
    names = dict.fromkeys(name for result in results for name in result.options)
    kept: list[str] = []

    def users(name: str) -> list[bool]:
        return [name in result.options for result in results]

    for name in names:
        values = {result.options.get(name) for result in results}
        if len(values - {None}) > 1:
            kept.append(name)
        elif len(values) > 1:
            others = [n for n in names if n != name and (n in kept or " " not in n)]
            settings = [tuple(map(result.options.get, others)) for result in results]
            with_it = {(s, name in r.options) for s, r in zip(settings, results, strict=True)}
            # Of stages that come and go together, such as a further layer's, the first tells all.
            new_stage = " " not in name and all(users(name) != users(other) for other in kept)
            if len(with_it) > len(set(settings)) or new_stage:
                kept.append(name)
    return kept


def tabulate(results: Sequence[Result]) -> Table:
    names = _distinguishing(results)
    runs: dict[tuple[str, ...], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        figures = runs[tuple(result.options.get(name, "") for name in names)]
        scores = {"accuracy %": result.score.accuracy, "per class %": result.score.class_accuracy}
        for name, value in (
            {name: 100 * share for name, share in scores.items()} | result.measured
        ).items():
            figures[name].append(value)
    return Table(tuple(names), [Line(options, dict(figures)) for options, figures in runs.items()])


def pooled(folds: Sequence[Result]) -> str:
    """One score over all the folds' test rows."""
    for earlier, fold in ((a, b) for i, b in enumerate(folds) for a in folds[:i]):
        if (fold.score.classes, fold.options["data"]) != (
            earlier.score.classes,
            earlier.options["data"],
        ):
            raise SdtoolError(f"{earlier.name} and {fold.name} are not folds of one data set")
        if len(shared := np.intersect1d(earlier.score.groups, fold.score.groups)):
            raise SdtoolError(
                f"{earlier.name} and {fold.name} are not folds: "
                f"both test {len(shared):,} of the same groups"
            )
    title = f"pooled over {len(folds)} folds\n" if len(folds) > 1 else ""
    return title + Score.pooled([fold.score for fold in folds]).summary() + "\n"
