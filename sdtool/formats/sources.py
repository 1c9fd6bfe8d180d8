"""From the user's files and `import`'s options to a row table and the pixels that go with it."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from sdtool.core.arrays import Array, Shape, slices
from sdtool.core.errors import SdtoolError
from sdtool.core.resources import MIB
from sdtool.core.table import UNLABELLED, RowTable, encode_text
from sdtool.core.workers import Workers
from sdtool.formats import items as found
from sdtool.formats import pictures
from sdtool.formats.arrays import holds_arrays, open_arrays
from sdtool.formats.files import Files
from sdtool.formats.items import PICTURE, Finder, Item
from sdtool.formats.labels import apply_table
from sdtool.formats.layout import Layout, choose_layout
from sdtool.formats.pictures import Header
from sdtool.formats.pixels import Catalogue, Pixels, joint_header

MOST_SURVEYED = 10_000  # files that a deferred import opens; beyond, it takes an even sample


@dataclass(frozen=True)
class Request:
    sources: tuple[Path, ...]
    test: tuple[Path, ...] = ()
    unlabelled: tuple[Path, ...] = ()
    labels: Path | None = None
    test_labels: Path | None = None
    columns: dict[str, str | None] = field(default_factory=dict)  # "file", "label" and "group"
    group_pattern: str | None = None
    channel_pattern: str | None = None
    dataset: str | None = None
    axes: str | None = None
    gray: bool = False
    size: tuple[int, int] | None = None
    max_size: int | None = None
    fit: str | None = None
    skip_bad: bool = False
    layout: Layout | None = None  # an earlier import's, in place of the four options before

    @property
    def paths(self) -> list[Path]:
        tables = [path for path in (self.labels, self.test_labels) if path]
        return [*self.sources, *self.test, *self.unlabelled, *tables]


class Collection(NamedTuple):
    table: RowTable
    pixels: Pixels
    shape: Shape
    dtype: str
    skipped: list[str]


def collect(request: Request, workers: Workers, thorough: bool = True) -> Collection:
    """Unless `thorough`, a very large collection is known by its names, sizes and times."""
    finder = Finder(Files(), request.channel_pattern, request.dataset)
    items = _items(request, finder)
    if finder.files.passed_over:
        workers.note(
            f"passed over {finder.files.passed_over:,} files and folders that are not images"
        )

    def pixels_of(items: list[Item]) -> Pixels:
        return Pixels(*Catalogue.of(items), request.axes, None, finder.files)

    skipped = _unreadable(pixels_of(items), items, workers) if request.skip_bad else []
    if skipped:
        workers.note(f"skipped {len(skipped):,} unreadable files, the first being {skipped[0]}")
        dropped = set(skipped)
        items = [item for item in items if item.name not in dropped]
        if not items:
            raise SdtoolError("none of the files can be read")
    pixels = pixels_of(items)
    keys, headers = _survey(
        pixels,
        items,
        workers,
        thorough,
        bool(request.size or (request.layout and request.layout.fit)),
    )
    table = _table(items, keys, finder.class_order)

    first = next(iter(headers.values()))
    if any(not header.width for header in headers.values()):
        if len(set(headers.values())) > 1 or request.gray or request.size:
            raise SdtoolError("vectors cannot be resized, or mixed with rows of another shape")
        return Collection(table, pixels, (first.height,), first.dtype, skipped)
    options = (request.gray, request.size, request.max_size, request.fit)
    pixels.layout = layout = request.layout or choose_layout(list(headers.values()), *options)
    for row, header in headers.items():
        if mismatch := layout.mismatch(header):
            theirs, ours, cure = mismatch
            other = f"{items[_example(headers, layout)].name} is"
            if request.layout:
                other, cure = "the model's images are", cure.replace("--size", "--fit")
            raise SdtoolError(f"{items[row].name} is {theirs}, but {other} {ours}; {cure}")
    return Collection(table, pixels, layout.shape, layout.dtype, skipped)


def _example(headers: dict[int, Header], layout: Layout) -> int:
    """A row that the layout was taken from."""
    return next((row for row, h in headers.items() if h[2:] == (layout.channels, layout.dtype)), 0)


def _items(request: Request, finder: Finder) -> list[Item]:
    """All the rows, labelled and grouped, with the training rows first."""

    def gather(paths: tuple[Path, ...], apart: bool) -> list[Item]:
        gathered = []
        for path in paths:
            for item in (batch := finder.items(path)):
                if path.is_dir() and apart:
                    item.name = f"{path.absolute().name}/{item.name}"
                elif len(batch) == 1 and item.index == PICTURE and not item.entries[0].member:
                    item.name = item.name if path.is_dir() else str(path)
            gathered += batch
        return gathered

    main = gather(request.sources, len(request.sources) > 1)
    test, extra = gather(request.test, True), gather(request.unlabelled, True)
    if request.test_labels:
        _relabel(request.test_labels, test, request, finder)
    if request.labels:
        shared = not request.test_labels and not holds_arrays(request.labels.name)
        by_folder = [item.label for item in test]
        _relabel(request.labels, main + test if shared else main, request, finder)
        if not any(item.label for item in test):
            for item, label in zip(test, by_folder, strict=True):
                item.label = label
    for item in test:
        item.part = "test"
    for item in extra:
        item.part, item.label = "train", None
    items = main + extra + test
    if request.group_pattern:
        _group_by_name(items, re.compile(request.group_pattern))

    # Validation rows are the test rows only where there are no others.
    has_test = any(item.part in found.TEST_WORDS and item.label for item in items)
    held = found.TEST_WORDS | (set() if has_test else found.VALIDATION_WORDS)
    for item in items:
        item.part = "test" if item.part in held else "train"
    _keep_groups_whole(items)
    return sorted(items, key=lambda item: item.part == "test")


def _relabel(path: Path, items: list[Item], request: Request, finder: Finder) -> None:
    if not holds_arrays(path.name):
        apply_table(path, items, request.columns)
        return
    stacks = list(open_arrays(finder.files, finder.files.list(path)[0]).values())
    if len(stacks) != 1:
        raise SdtoolError(f"{path} must hold just one array, the labels")
    for item, name in zip(
        items, finder.label_names(stacks[0], len(items), "the source"), strict=True
    ):
        item.label = name


def _group_by_name(items: list[Item], pattern: re.Pattern[str]) -> None:
    for item in items:
        match = pattern.search(item.name)
        if not match and item.label is not None:
            raise SdtoolError(f"{item.name} does not match --group-pattern")
        item.group = match[pattern.groups and 1] if match else None


def _keep_groups_whole(items: list[Item]) -> None:
    tested = {item.group: item for item in items if item.part == "test" and item.group}
    for item in items:
        if item.part == "train" and item.group in tested:
            if item.label is not None:
                raise SdtoolError(
                    f"the group {item.group!r} is on both sides of the split: {item.name} is a "
                    f"training row, and {tested[item.group].name} a test row"
                )
            item.part = "test"


def _table(items: list[Item], keys: Array, listed: list[str]) -> RowTable:
    present = {item.label for item in items if item.label is not None}
    classes = [*listed, *sorted(present - set(listed), key=found.natural_order)]
    number: dict[str | None, int] = {name: index for index, name in enumerate(classes)}
    first_of_group: dict[str | int, int] = {}
    groups = [first_of_group.setdefault(item.group or row, row) for row, item in enumerate(items)]
    return RowTable(
        labels=np.array([number.get(item.label, UNLABELLED) for item in items], np.int32),
        split=np.array([item.part == "test" for item in items], np.uint8),
        groups=np.array(groups, np.int64),
        names=encode_text(item.name for item in items),
        keys=keys,
        classes=tuple(classes),
    )


def _unreadable(pixels: Pixels, items: list[Item], workers: Workers) -> list[str]:
    def fails(row: int) -> bool:
        try:
            decoded = [
                pictures.decode(*content, lambda *_: 8)[0] for content in pixels.contents(row)
            ]
        except SdtoolError:
            return True
        return not all(np.isfinite(image).all() for image in decoded)

    rows = [row for row, item in enumerate(items) if item.index == PICTURE]
    failures = workers.map(fails, rows, "checking files")
    return [items[row].name for row, failed in zip(rows, failures, strict=True) if failed]


def _survey(
    pixels: Pixels, items: list[Item], workers: Workers, thorough: bool, resized: bool
) -> tuple[Array, dict[int, Header]]:
    """Each row's key, and the headers of the pictures and of each array's first row."""
    catalogue = pixels.catalogue
    keys, headers = np.zeros(len(items), np.uint64), {}

    def look(rows: Array) -> None:
        colour_seen = False
        for row in rows.tolist():
            contents = pixels.contents(row)
            keys[row] = xxhash.xxh3_64_intdigest(b"".join(data for data, _ in contents))
            # After a colour JPEG, another JPEG that will be resized has nothing new to tell.
            jpeg = resized and len(contents) == 1 and contents[0][0].startswith(pictures.JPEG_MAGIC)
            if not (jpeg and colour_seen):
                headers[row] = joint_header(
                    [pictures.read_header(*file) for file in contents], contents
                )
                colour_seen |= jpeg and headers[row].channels == 3

    shown = np.flatnonzero(catalogue.indices == PICTURE)
    sampled = not thorough and len(shown) > MOST_SURVEYED
    looked_at = shown[:: len(shown) // MOST_SURVEYED + 1] if sampled else shown
    workers.run(look, [looked_at[part] for part in slices(len(looked_at), 256)], "reading files")
    if sampled:
        for row, file in zip(shown.tolist(), catalogue.files[shown, 0].tolist(), strict=True):
            name = (
                items[row].entries[0].path.encode(errors="surrogateescape")
                + catalogue.members[file]
            )
            keys[row] = xxhash.xxh3_64_intdigest(name + catalogue.stamps[file].tobytes())

    stacked = np.flatnonzero(catalogue.indices != PICTURE)
    for file in np.unique(catalogue.files[stacked, 0]):
        rows, stack = stacked[catalogue.files[stacked, 0] == file], pixels.stack(file)
        height, width, channels = (*stack.shape[1:], 0, 0)[:3]
        headers[int(rows[0])] = Header(height, width, channels, stack.dtype.name)
        row_bytes = stack.dtype.itemsize * int(np.prod(stack.shape[1:]))
        for part in slices(len(rows), max(1, 16 * MIB // row_bytes)):
            batch = np.ascontiguousarray(stack.read(catalogue.indices[rows[part]]))
            flat = batch.reshape(len(batch), -1).view(np.uint8)
            keys[rows[part]] = [xxhash.xxh3_64_intdigest(values.data) for values in flat]
    return keys, dict(sorted(headers.items()))


def like(request: Request, settings: dict) -> Request:
    """`request`, with the settings that an earlier import recorded."""
    layout = Layout(**settings["layout"]) if settings.get("layout") else None
    if layout:
        layout = replace(layout, fit=request.fit or layout.fit, gray=request.gray or layout.gray)
    pattern = request.channel_pattern or settings.get("channel_pattern")
    return replace(
        request, layout=layout, channel_pattern=pattern, axes=request.axes or settings.get("axes")
    )
