"""What a method is handed: training rows only, and a record of what it did with them."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sdtool.core.arrays import Array, Shape
from sdtool.core.atomic import replacing
from sdtool.core.errors import SdtoolError
from sdtool.core.partition import deal_folds, hold_out_share
from sdtool.core.rows import Rows
from sdtool.core.table import UNLABELLED
from sdtool.core.workers import Workers
from sdtool.steps.structure import Dictionary

if TYPE_CHECKING:
    from sdtool.methods.filters.bank import FilterBank

CHECKPOINT_SECONDS = 20.0
FEW_ROWS = 1000  # below this a single held-out fifth is too noisy, and all five take turns
MOST_CHECKED = 2000


@dataclass(frozen=True)
class Labelled:
    rows: Rows  # flat
    labels: Array
    groups: Array
    seen: Array  # True where an earlier step has used the label

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, part: Array) -> "Labelled":
        return Labelled(self.rows[part], self.labels[part], self.groups[part], self.seen[part])

    def kept(self) -> "Labelled":
        return Labelled(self.rows.kept(), self.labels, self.groups, self.seen)

    def sample(self, count: int | None, rng: np.random.Generator) -> "Labelled":
        """At most `count` rows, with every class in proportion and none left out."""
        if count is None or count >= len(self):
            return self
        order = np.lexsort((rng.permutation(len(self)), self.labels))
        ranked = self.labels[order]
        rank = np.arange(len(self)) - np.searchsorted(ranked, ranked)
        first = np.argsort(rank / np.bincount(ranked)[ranked], kind="stable")[:count]
        return self[np.sort(order[first])]

    def folds(self, rng: np.random.Generator) -> list[tuple["Labelled", "Labelled"]]:
        """Pairs of rows to fit and rows to check with. A label that was seen is never checked."""
        if self.seen.any():
            masks = [~np.isin(self.groups, self.groups[self.seen])]
        elif len(self) < FEW_ROWS:
            fold = deal_folds(self.labels, self.groups, 5, rng)
            masks = [fold == number for number in range(5)]
        else:
            share = min(0.2, MOST_CHECKED / len(self))
            masks = [hold_out_share(self.labels, self.groups, share, rng)]
        usable = [mask for mask in masks if mask.any() and len(np.unique(self.labels[~mask])) > 1]
        return [(self[~mask], self[mask]) for mask in usable]


class Checkpoint(NamedTuple):
    path: Path
    key: str  # of the input and the options; a file with another key is ignored


@dataclass
class Training:
    source: Rows
    labels: Array
    groups: Array
    seen: Array
    classes: tuple[str, ...] = ()
    signed: bool = True
    dictionary: Dictionary | None = None  # of the latest `encode`
    bank: "FilterBank | None" = None  # the filters that `encode` was given
    seed: int = 0
    samples: int | None = None
    checkpoint: Checkpoint | None = None
    reserve: float = 0.0  # the share of labels to leave unseen, for later stages to choose on

    fitted: bool = False
    chosen: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, array: Array, labels: Array | None = None, **settings: Any) -> "Training":
        """For calling methods on arrays in Python."""
        labels = np.full(len(array), UNLABELLED) if labels is None else np.asarray(labels)
        classes = tuple(map(str, range(labels.max() + 1)))
        rows, unseen = (
            Rows.of(array, settings.pop("workers", Workers())),
            np.zeros(len(array), bool),
        )
        return cls(rows, labels, np.arange(len(array)), unseen, classes, **settings)

    @property
    def shape(self) -> Shape:
        return self.source.shape

    @property
    def workers(self) -> Workers:
        return self.source.workers

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @cached_property
    def labels_used(self) -> Array:
        return np.zeros(len(self.labels), bool)

    @property
    def rows(self) -> Rows:
        """Labelled and unlabelled alike. Taking them marks the stage as fitted."""
        if not len(self.source):
            raise SdtoolError("the store has no training rows")
        self.fitted = True
        return self.source.sample(self.samples, np.random.default_rng([self.seed, 3]))

    def keep(self) -> None:
        """Compute the rows once, for a method that reads both `rows` and `labelled`."""
        if self.samples is None and len(self.source):
            self.source = self.source.kept()

    @property
    def has_classes(self) -> bool:
        return len(np.unique(self.labels[self.labels != UNLABELLED])) > 1

    def labelled(self) -> Labelled:
        """The labelled rows, but for the reserve."""
        if not self.has_classes:
            raise SdtoolError("this method needs labelled training rows of at least two classes")
        index = np.flatnonzero(self.labels != UNLABELLED)
        if self.reserve and self.seen.any():
            index = index[self.seen[index]]
        elif self.reserve:
            share = min(self.reserve, MOST_CHECKED / len(index))
            rng = np.random.default_rng([self.seed, 1])
            index = index[~hold_out_share(self.labels[index], self.groups[index], share, rng)]
        self.fitted = self.labels_used[index] = True
        whole = Labelled(self.source.flat(), self.labels, self.groups, self.seen)
        return whole[index].sample(self.samples, np.random.default_rng([self.seed, 3]))

    def choose(self, option: str, value: Any, reason: str = "") -> Any:
        """Print and record the value of an option that was left out."""
        self.chosen[option] = value
        flag = "-C" if option == "C" else "--" + option.rstrip("_").replace("_", "-")
        text = "x".join(map(str, value)) if isinstance(value, tuple) else value
        self.workers.note(f"using {flag} {text}" + (f" ({reason})" if reason else ""))
        return value

    def loop(
        self, count: int, state: dict[str, Array], label: str
    ) -> Iterator[tuple[int, np.random.Generator]]:
        """The learning loop: each round's number and random numbers.

        All that a round changes must be in `state`, updated in place. It is saved now and then,
        and the same command resumes from it to the same result.
        """
        start, saved = self._resume(state, label), time.monotonic()
        for number in self.workers.progress(range(start, count), label, count - start):
            yield number, np.random.default_rng([self.seed, 2, number])
            due = time.monotonic() - saved >= CHECKPOINT_SECONDS
            if due or number == count - 1:
                if not all(np.isfinite(array).all() for array in state.values()):
                    raise SdtoolError(f"{label} diverged; whiten the input, or lower --rate")
                self._save(state, label, number + 1, due)
                saved = time.monotonic()

    @cached_property
    def _saved(self) -> dict[str, Any]:
        """The checkpoint's content: the state of every loop so far, by its label."""
        if self.checkpoint and self.checkpoint.path.exists():
            with np.load(self.checkpoint.path) as file:
                if file["key"] == self.checkpoint.key:
                    return dict(file)
        return {}

    def _resume(self, state: dict[str, Array], label: str) -> int:
        if label not in self._saved:
            return 0
        for name, array in state.items():
            array[...] = self._saved[f"{label}: {name}"]
        self.workers.note(f"resuming {label} from its checkpoint")
        return int(self._saved[label])

    def _save(self, state: dict[str, Array], label: str, done: int, write: bool) -> None:
        if self.checkpoint:
            self._saved.update({f"{label}: {name}": array.copy() for name, array in state.items()})
            self._saved.update({label: done, "key": self.checkpoint.key})
            if write:
                with replacing(self.checkpoint.path) as path, path.open("wb") as file:
                    np.savez(file, **self._saved)


def rounded(value: float) -> float:
    """Two digits: a choice that is easy to type back, and safe from rounding in the rows."""
    return float(f"{value:.2g}")


def typical_value(values: Array) -> float:
    """The root mean square, which defaults are scaled by so that they hold for any pixel range."""
    scale = float(np.sqrt(np.square(values).mean(dtype=np.float64)))
    if not scale:
        raise SdtoolError("the training rows are all zero, so there is nothing to learn")
    return scale
