"""How well predictions match the labels that no fit has seen."""

import math
from dataclasses import dataclass

import numpy as np

from sdtool.core.arrays import Array
from sdtool.core.table import UNLABELLED
from sdtool.core.workers import Workers
from sdtool.methods.search import class_accuracy
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.store import Store

Z_95 = 1.959964
UNEQUAL = 5  # times as many rows in one class as in another


@dataclass(frozen=True)
class Score:
    """One entry for each scored row."""

    rows: Array
    labels: Array
    groups: Array
    scores: Array
    classes: tuple[str, ...]

    @classmethod
    def of(cls, store: Store, workers: Workers) -> "Score | None":
        """Of the labelled test rows or, in new images with no split, of the unseen ones."""
        table = store.table
        rows = table.test
        if not len(rows):
            rows = np.flatnonzero(~np.isin(table.keys, store.graph.labels_seen))
        elif store.graph.labels_seen.size:
            rows = np.setdiff1d(rows, table.test_rows_among(store.graph.labels_seen))
        rows = rows[table.labels[rows] != UNLABELLED]
        if not len(rows):
            return None
        scores = np.concatenate(list(Runner(store.graph, workers).batches(rows)))
        return cls(rows, table.labels[rows], table.groups[rows], scores, table.classes)

    @classmethod
    def pooled(cls, folds: list["Score"]) -> "Score":
        names = ("rows", "labels", "groups", "scores")
        columns = [np.concatenate([getattr(fold, name) for fold in folds]) for name in names]
        return cls(columns[0], columns[1], columns[2], columns[3], folds[0].classes)

    @property
    def predicted(self) -> Array:
        return self.scores.argmax(1)

    @property
    def confusion(self) -> Array:
        """`[true class, predicted class]`"""
        count = len(self.classes)
        return np.bincount(self.labels * count + self.predicted, minlength=count**2).reshape(
            count, -1
        )

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.predicted == self.labels))

    @property
    def class_accuracy(self) -> float:
        return class_accuracy(self.predicted, self.labels)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, at the number of independent rows that the groups amount to."""
        share, count = self.accuracy, float(len(self.labels))
        group = np.unique(self.groups, return_inverse=True)[1]
        surplus = np.bincount(group, (self.predicted == self.labels) - share)
        if len(surplus) < count:
            variance = np.square(surplus).sum() / count**2 * len(surplus) / max(len(surplus) - 1, 1)
            count = min(count, share * (1 - share) / variance) if variance else len(surplus)
        weight = Z_95**2 / count
        radius = math.sqrt(weight * (share * (1 - share) + weight / 4))
        return (share + weight / 2 - radius) / (1 + weight), (share + weight / 2 + radius) / (
            1 + weight
        )

    def summary(self) -> str:
        low, high = self.interval
        lines = [
            f"accuracy: {self.accuracy:.2%} of {len(self.labels):,} test rows "
            f"(95% interval {low:.1%} to {high:.1%})",
            f"mean accuracy per class: {self.class_accuracy:.2%}",
        ]
        totals = self.confusion.sum(1)
        if totals.max() >= UNEQUAL * totals[totals > 0].min():
            lines.append(
                f"the classes are very unequal: always saying {self.classes[totals.argmax()]!r} "
                f"would score {totals.max() / totals.sum():.1%}"
            )
        return "\n".join(lines)
