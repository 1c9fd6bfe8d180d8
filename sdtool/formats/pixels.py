"""Rows that are still in the user's files, and are read from there when they are needed."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sdtool.core.arrays import Array, join
from sdtool.core.errors import SdtoolError
from sdtool.core.table import encode_text
from sdtool.core.text import to_bytes, to_text
from sdtool.formats import pictures
from sdtool.formats.arrays import Stack, as_images, open_arrays
from sdtool.formats.files import Entry, Files
from sdtool.formats.items import PICTURE, Item
from sdtool.formats.layout import Layout
from sdtool.formats.pictures import Header


def stamp(path: str) -> tuple[int, int]:
    """A file's size, and its time in seconds: copies that keep the time may round it."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except FileNotFoundError:
        raise SdtoolError(f"the source {path} is gone") from None
    return status.st_size, int(status.st_mtime)


@dataclass(frozen=True)
class Catalogue:
    """Where each row lies. All of it is arrays, for a deferred store to keep."""

    paths: Array  # of each file, from the root
    members: Array  # within an archive
    keys: Array  # of an array within the file
    stamps: Array
    files: Array  # (rows, files a row)
    indices: Array  # within the array, or PICTURE

    @classmethod
    def of(cls, items: list[Item]) -> tuple[Path, "Catalogue"]:
        """The folder above all the files, and their catalogue."""
        places: dict[tuple[str, str, str], int] = {}
        files = [
            [places.setdefault((e.path, e.member, item.key), len(places)) for e in item.entries]
            for item in items
        ]
        if len(set(map(len, files))) > 1:
            raise SdtoolError("the sources differ in their number of files a row")
        paths, members, keys = zip(*places, strict=True)
        root = os.path.commonprefix([min(paths), max(paths)]).rpartition("/")[0] + "/"
        return Path(root), cls(
            encode_text(path[len(root) :] for path in paths),
            encode_text(members),
            encode_text(keys),
            np.array([stamp(path) for path in paths]),
            np.array(files),
            np.array([item.index for item in items]),
        )


@dataclass(eq=False)
class Pixels:
    root: Path
    catalogue: Catalogue
    axes: str | None
    layout: Layout | None  # None for vectors, which stay as they are
    files: Files = field(default_factory=Files)

    def __post_init__(self) -> None:
        self._stacks: dict[int, Stack] = {}
        self._lock = threading.Lock()

    def entry(self, file: int) -> Entry:
        path = f"{self.root}/{to_text(self.catalogue.paths[file])}"
        if stamp(path) != tuple(self.catalogue.stamps[file].tolist()):
            raise SdtoolError(f"the source {path} has changed; import it again")
        member = to_text(self.catalogue.members[file])
        return Entry(f"{path}/{member}" if member else path, path, member)

    def lists(self, path: Path) -> bool:
        relative = os.path.relpath(path.resolve(), self.root.resolve())
        return to_bytes(relative) in self.catalogue.paths

    def stack(self, file: int) -> Stack:
        with self._lock:
            if file not in self._stacks:
                entry, key = self.entry(file), to_text(self.catalogue.keys[file])
                stack = open_arrays(self.files, entry)[key]
                self._stacks[file] = as_images(stack, entry.name, self.axes)
            return self._stacks[file]

    def contents(self, row: int) -> list[tuple[bytes, str]]:
        """The bytes and the name of each of a picture's files."""
        return [(self.files.read(e), e.name) for e in map(self.entry, self.catalogue.files[row])]

    def read(self, rows: Array) -> Array:
        files = self.catalogue.files[rows, 0]
        parts = np.split(rows, np.flatnonzero(np.diff(files)) + 1)
        return np.ascontiguousarray(join([self._read_one_file(part) for part in parts]))

    def _read_one_file(self, rows: Array) -> Array:
        indices, file = self.catalogue.indices[rows], self.catalogue.files[rows[0], 0]
        if indices[0] == PICTURE:
            return join([self._picture(rows[0])] * len(rows))
        stack = self.stack(file)
        batch = stack.read(indices).astype(stack.dtype, copy=False)
        if (bad := _first_bad(batch)) is not None:
            name = self.entry(file).name
            raise SdtoolError(f"row {indices[bad]} of {name} holds NaN or infinity")
        return self.layout.conform(batch) if self.layout else batch

    def _picture(self, row: int) -> Array:
        assert self.layout, "only arrays hold vectors"
        contents, layout = self.contents(row), self.layout
        shrink = layout.shrink if len(contents) == 1 else None
        planes, headers = zip(
            *(pictures.decode(*file, shrink, layout.gray) for file in contents), strict=True
        )
        header, name = joint_header(headers, contents), contents[0][1]
        if mismatch := layout.mismatch(header):
            theirs, ours, cure = mismatch
            raise SdtoolError(f"{name} is {theirs}, but the store's images are {ours}; {cure}")
        image = join(planes, 2)[None]
        if _first_bad(image) is not None:
            raise SdtoolError(f"{name} holds NaN or infinity")
        return layout.conform(image, header[:2])


def joint_header(headers: Sequence[Header], contents: list[tuple[bytes, str]]) -> Header:
    """Of a row that has a file for each channel."""
    first = headers[0]
    for header, (_, name) in zip(headers[1:], contents[1:], strict=True):
        if header._replace(channels=0) != first._replace(channels=0):
            raise SdtoolError(f"{name} and {contents[0][1]} differ in size or in bit depth")
    return Header(first.height, first.width, sum(h.channels for h in headers), first.dtype)


def _first_bad(batch: Array) -> int | None:
    """The first row that float32 cannot hold."""
    if batch.dtype.kind != "f":
        return None
    with np.errstate(over="ignore"):
        finite = np.isfinite(batch.astype(np.float32, copy=False))
    return None if finite.all() else int(finite.reshape(len(batch), -1).all(1).argmin())
