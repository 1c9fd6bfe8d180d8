"""Which rows a source holds, with the classes and the split that its layout implies."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sdtool.core.arrays import Array, describe_shape
from sdtool.core.errors import SdtoolError
from sdtool.formats import pictures
from sdtool.formats.arrays import CIFAR, Stack, holds_arrays, open_arrays
from sdtool.formats.files import ARCHIVE_SUFFIXES, Entry, Files

TRAIN_WORDS, TEST_WORDS = {"train", "training"}, {"test", "testing", "t10k"}
VALIDATION_WORDS = {"val", "valid", "validation"}
UNLABELLED_WORDS = {"unlabelled", "unlabeled"}
SPLIT_WORDS = TRAIN_WORDS | TEST_WORDS | VALIDATION_WORDS
LABEL_WORDS = {"y", "label", "labels", "target", "targets", "cat"}
CLASS_NAME_KEYS = ("classes", "class_names", "label_names")
PICTURE = -1


@dataclass(slots=True)
class Item:
    """One row to be."""

    name: str
    entries: tuple[Entry, ...]  # one, or one for each channel
    key: str = ""  # of the array within the file
    index: int = PICTURE  # within that array
    label: str | None = None
    part: str = ""  # one of the SPLIT_WORDS, if the source says
    group: str | None = None


class Finder:
    def __init__(
        self, files: Files, channel_pattern: str | None = None, dataset: str | None = None
    ):
        self.files, self.channel_pattern, self.dataset = files, channel_pattern, dataset
        self.class_order: list[str] = []  # where the source lists its classes

    def items(self, source: Path) -> list[Item]:
        entries = self.files.list(source)
        while True:
            foreign = [e for e in entries if e.name.lower().endswith(pictures.UNREADABLE_SUFFIXES)]
            if foreign:
                raise SdtoolError(f"cannot read {foreign[0].name}; convert it to PNG or TIFF")
            shown = [e for e in entries if e.name.lower().endswith(pictures.SUFFIXES)]
            if shown:
                self.files.passed_over += len(entries) - len(shown)
                return self._pictures(shown)
            if stacked := [entry for entry in entries if holds_arrays(entry.name)]:
                return self._arrays(stacked, entries)
            inner = [entry for entry in entries if entry.name.lower().endswith(ARCHIVE_SUFFIXES)]
            if not inner:
                raise SdtoolError(f"{source} holds no pictures and no arrays that sdtool reads")
            self.files.passed_over += len(entries) - len(inner)
            entries = [entry for archive in inner for entry in self.files.expand(archive)]

    def _pictures(self, entries: list[Entry]) -> list[Item]:
        wrapper = _wrapping_folders(entries)
        if wrapper:
            entries = [entry._replace(name=entry.name[len(wrapper) :]) for entry in entries]
        items = self._join_channels(entries)
        tops = {item.name.partition("/")[0].lower() for item in items if "/" in item.name}
        strays = tops - SPLIT_WORDS - UNLABELLED_WORDS  # "train" among them is a class of vehicle
        if strays and tops & TRAIN_WORDS and tops & (TEST_WORDS | VALIDATION_WORDS):
            raise SdtoolError(
                f"the folder {min(strays)!r} is neither training nor test rows; "
                "move it, or give the folders apart as SOURCE, --test and --unlabelled"
            )
        for item in items:
            folders = item.name.split("/")[:-1]
            if not strays and folders and folders[0].lower() in SPLIT_WORDS:
                item.part = folders.pop(0).lower()
            if folders and folders[0].lower() not in UNLABELLED_WORDS:
                item.label = folders[0]
        return items

    def _join_channels(self, entries: list[Entry]) -> list[Item]:
        if not self.channel_pattern:
            return [Item(entry.name, (entry,)) for entry in entries]
        rows: dict[str, dict[str, Entry]] = defaultdict(dict)
        pattern = re.compile(self.channel_pattern)
        for entry in entries:
            folder, slash, base = entry.name.rpartition("/")
            if not (match := pattern.search(base)):
                raise SdtoolError(f"{entry.name} does not match --channel-pattern")
            stem, suffix = base[: match.start()], base[match.end() :]
            suffix = suffix if "." in suffix else suffix + Path(base).suffix
            rows[folder + slash + stem + suffix][match[pattern.groups and 1]] = entry
        channels = sorted({channel for row in rows.values() for channel in row}, key=natural_order)
        for name, row in rows.items():
            if missing := [channel for channel in channels if channel not in row]:
                raise SdtoolError(f"{name} has no file for the channel {missing[0]!r}")
        return [Item(name, tuple(row[c] for c in channels)) for name, row in sorted(rows.items())]

    def _arrays(self, stacked: list[Entry], entries: list[Entry]) -> list[Item]:
        found = {
            (e, key): stack for e in stacked for key, stack in open_arrays(self.files, e).items()
        }
        self._read_class_order(found, entries)
        labels = {place: stack for place, stack in found.items() if _words(*place) & LABEL_WORDS}
        images = [place for place, stack in found.items() if place not in labels]
        if self.dataset:
            images = [place for place in found if place[1] == self.dataset.strip("/")]
        elif any(len(found[place].shape) > 2 for place in images):
            images = [place for place in images if len(found[place].shape) > 2]
        elif len(images) > 1:
            images = [place for place in images if len(found[place].shape) == 2]
        parts = [(entry, _part(entry, key)) for entry, key in images]
        if not images or len(set(parts)) < len(parts):
            keys = ", ".join(key or entry.name for entry, key in found) or "none"
            raise SdtoolError(f"say which array holds the images with --dataset; there are: {keys}")

        items = []
        for entry, key in images:
            count, part = (
                found[entry, key].shape[0] if found[entry, key].shape else 1,
                _part(entry, key),
            )
            prefix = Path(entry.name).name + (
                f":{key}" if key and not CIFAR.search(entry.name) else ""
            )
            mine = [p for p in labels if _part(*p) == part and (p[0] == entry or not key)]
            if len(mine) > 1 or (mine and not key and sum(p == part for _, p in parts) > 1):
                raise SdtoolError(f"several arrays could be the labels of {prefix}; pass --labels")
            names = self.label_names(labels[mine[0]], count, prefix) if mine else [None] * count
            items += [Item(f"{prefix}:{i}", (entry,), key, i, names[i], part) for i in range(count)]
        return items

    def _read_class_order(
        self, found: dict[tuple[Entry, str], Stack], entries: list[Entry]
    ) -> None:
        for entry in entries:
            if entry.name.endswith("batches.meta.txt"):
                self.class_order = self.files.read(entry).decode("utf-8-sig").split()
        for entry, key in list(found):
            if key in CLASS_NAME_KEYS and found[entry, key].dtype.kind in "SUO":
                self.class_order = _texts(found.pop((entry, key)).whole())

    def label_names(self, stack: Stack, count: int, owner: str) -> list[str | None]:
        """Class names from an array of numbers, text or one-hot rows. Negative means none."""
        if stack.shape[:1] != (count,) or len(stack.shape) > 2:
            raise SdtoolError(
                f"{owner} has {count} rows, but labels of {describe_shape(stack.shape)}"
            )
        values: Array = stack.whole().reshape(count, -1)
        if values.shape[1] > 1:
            if values.dtype.kind not in "uifb" or ((values != 0).sum(1) != 1).any():
                raise SdtoolError(f"{owner} has several labels a row, and sdtool takes one")
            values = values.argmax(1, keepdims=True)
        values = values.ravel()
        if values.dtype.kind in "SUO":
            return [text or None for text in _texts(values)]
        numbers = np.nan_to_num(values.astype(float), nan=-1)
        if (numbers != np.round(numbers)).any():
            raise SdtoolError(f"the labels of {owner} are not whole numbers")
        if set(np.unique(numbers)) == {-1, 1}:  # The usual way to write two classes for an SVM.
            return [str(int(number)) for number in numbers]
        if self.class_order and numbers.max() >= len(self.class_order):
            raise SdtoolError(f"{owner} has the label {numbers.max():.0f}, which has no class name")
        names = self.class_order
        return [None if n < 0 else names[n] if names else str(n) for n in map(int, numbers)]


def natural_order(text: str) -> tuple[list[int | str], str]:
    """2 before 10."""
    return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"(\d+)", text))], text


def _texts(values: Array) -> list[str]:
    return [v.decode() if isinstance(v, bytes) else str(v) for v in values.ravel().tolist()]


def _wrapping_folders(entries: list[Entry]) -> str:
    """The folders above all the pictures. The last stays if it is a split's, or a lone class's."""
    first, last = entries[0].name.split("/")[:-1], entries[-1].name.split("/")[:-1]
    common = []
    for ours, theirs in zip(first, last, strict=False):
        if ours != theirs or ours.lower() in SPLIT_WORDS:
            break
        common.append(ours + "/")
    flat = all(entry.name.count("/") == len(common) for entry in entries)
    return "".join(common[:-1] if flat and not entries[0].member else common)


def _words(entry: Entry, key: str) -> set[str]:
    return set(re.split(r"[^a-z0-9]+", (key or Path(entry.name).name).lower()))


def _part(entry: Entry, key: str) -> str:
    words = _words(entry, key) & SPLIT_WORDS or _words(entry, "") & SPLIT_WORDS
    return min(words, default="")
