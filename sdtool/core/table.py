"""What is known of each row besides its values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sdtool.core.arrays import Array, digest
from sdtool.core.text import to_bytes, to_text

TRAIN, TEST = 0, 1
UNLABELLED = -1
COLUMNS = ("labels", "split", "groups", "names", "keys")


def encode_text(texts: Iterable[str]) -> Array:
    """Text as fixed-width bytes, which load and hash at once however many rows there are."""
    return np.array([to_bytes(text) for text in texts], dtype=np.bytes_)


def decode_text(texts: Array) -> list[str]:
    return [to_text(text) for text in texts.tolist()]


@dataclass(frozen=True, eq=False)
class RowTable:
    labels: Array  # int32 index into `classes`, or UNLABELLED
    split: Array  # uint8 TRAIN or TEST; training rows come first
    groups: Array  # int64; rows with one value stay on one side of every split
    names: Array  # bytes: where the row came from
    keys: Array  # uint64 fingerprint of the original image, the same in every store
    classes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Array | slice) -> "RowTable":
        return replace(self, **{name: getattr(self, name)[rows] for name in COLUMNS})

    @classmethod
    def concatenate(cls, tables: Sequence["RowTable"]) -> "RowTable":
        """Tables that share their classes, one after the other."""
        columns = {name: np.concatenate([getattr(t, name) for t in tables]) for name in COLUMNS}
        return cls(**columns, classes=tables[0].classes)

    @cached_property
    def id(self) -> str:
        return digest(self.classes, *(getattr(self, name) for name in COLUMNS))

    @property
    def images_id(self) -> str:
        """The same for the same images, split and groups, whatever the labels, names and order."""
        _, group = np.unique(self.groups, return_inverse=True)
        company = np.zeros(len(self), np.uint64)
        np.add.at(company, group, self.keys)
        rows = np.stack([self.keys, self.split, company[group]])
        return digest(rows[:, np.lexsort(rows)], len(self.classes) > 1)

    @property
    def training(self) -> Array:
        return np.flatnonzero(self.split == TRAIN)

    @property
    def test(self) -> Array:
        return np.flatnonzero(self.split == TEST)

    def name(self, row: int) -> str:
        return to_text(self.names[row])

    def with_classes(self, classes: Sequence[str]) -> "RowTable":
        """Labels matched to `classes` by name. Rows of any other class become unlabelled."""
        position = {name: index for index, name in enumerate(classes)}
        renumbered = [position.get(name, UNLABELLED) for name in self.classes] + [UNLABELLED]
        labels = np.array(renumbered, np.int32)[self.labels]
        return replace(self, labels=labels, classes=tuple(classes))

    def test_rows_among(self, keys: Array) -> Array:
        """Test rows whose images are in `keys`, but for copies of this table's training rows."""
        foreign = np.setdiff1d(keys, self.keys[self.training])
        return np.flatnonzero((self.split == TEST) & np.isin(self.keys, foreign))
