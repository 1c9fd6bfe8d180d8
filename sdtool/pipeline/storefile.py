"""An open store file, and how a deferred store finds and checks the files that it refers to."""

import os
import shutil
import struct
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import h5py
import numpy as np
import xxhash

from sdtool.core.arrays import Array, digest, slices
from sdtool.core.errors import SdtoolError, UsageError
from sdtool.core.resources import MIB
from sdtool.formats.hdf5 import open_safely, read_rows

FORMAT, FORMAT_VERSION = "sdtool", 1
STANDARD_INPUT = "standard input"


@dataclass(frozen=True, eq=False)
class StoreFile:
    hdf5: h5py.File
    name: str
    path: Path | None  # None for a stream, which no other store can refer to
    stamp: tuple[int, int] = (0, 0)

    @classmethod
    def open(cls, path: Path | None) -> "StoreFile":
        """None is standard input."""
        if path is None:
            if sys.stdin.isatty():
                raise UsageError("no input: name a store, or pipe one in")
            return cls._from_stream(sys.stdin.buffer, STANDARD_INPUT)
        if not path.exists():
            raise SdtoolError(f"{path} does not exist")
        if path.is_dir():
            raise SdtoolError(f"{path} is a folder, not a store; see `sdtool import`")
        with path.open("rb") as stream:
            if not path.is_file():
                return cls._from_stream(stream, str(path))
        file = open_safely(path, str(path))
        status = os.fstat(file.id.get_vfd_handle())
        stamp = status.st_size, status.st_mtime_ns
        return cls(file, str(path), path.resolve(), stamp)._checked()

    @classmethod
    def _from_stream(cls, stream: IO[bytes], name: str) -> "StoreFile":
        spool = tempfile.TemporaryFile()  # noqa: SIM115 (HDF5 reads from it later)
        shutil.copyfileobj(stream, spool, MIB)
        size = spool.tell()
        if not size:
            raise SdtoolError(f"{name} is empty; did an earlier stage fail?")
        file = cls(open_safely(spool, name), name, None)._checked()
        # HDF5 ignores what follows the end that its superblock gives.
        head = os.pread(spool.fileno(), 48, 0)
        if struct.unpack_from("<Q", head, 40 if head[8] == 0 else 28)[0] < size:
            raise SdtoolError(f"{name} holds more than one store")
        return file

    def _checked(self) -> "StoreFile":
        attributes = self.hdf5.attrs
        if str(attributes.get("format")) != FORMAT:
            raise SdtoolError(f"{self.name} is not an sdtool store; see `sdtool import`")
        if (version := attributes.get("format_version", 0)) > FORMAT_VERSION:
            raise SdtoolError(
                f"{self.name} has format version {version}, newer than this sdtool's "
                f"{FORMAT_VERSION}; upgrade sdtool"
            )
        return self

    def reference(self, folder: Path) -> dict[str, Any]:
        """What a deferred store in `folder` records of this file."""
        assert self.path
        identity = {name: self.hdf5.attrs[name] for name in ("id", "digest")}
        return {**locations(self.path, folder), **identity, "stamp": self.stamp}

    @classmethod
    def follow(cls, reference: Any, folder: Path, referrer: str) -> "StoreFile":
        """The file that a `reference` names, which must be as it was."""
        present = [path for path in candidates(reference, folder) if path.is_file()]
        if not present:
            raise SdtoolError(
                f"{candidates(reference, folder)[-1]}, a source of {referrer}, is gone"
            )
        for path in present:
            file = cls.open(path)
            same = file.hdf5.attrs["id"] == reference["id"]
            # A copy has another time, and an edit in place has the same id.
            if same and file.stamp != tuple(reference["stamp"]):
                same = content_digest(file.hdf5) == reference["digest"]
            if same:
                return file
        raise SdtoolError(
            f"{present[0]}, a source of {referrer}, has changed; make {referrer} again"
        )


def is_store(path: Path) -> bool:
    if not path.is_file():
        return path.is_fifo()
    return h5py.is_hdf5(path) and str(open_safely(path, str(path)).attrs.get("format")) == FORMAT


def locations(path: Path, folder: Path) -> dict[str, Any]:
    names = {"relative": os.path.relpath(path, folder), "absolute": str(path)}
    return {kind: np.bytes_(os.fsencode(name)) for kind, name in names.items()}


def candidates(reference: Any, folder: Path) -> list[Path]:
    """Relative first, so that a folder can move."""
    return [folder / os.fsdecode(reference[kind]) for kind in ("relative", "absolute")]


class Place(NamedTuple):
    file: StoreFile
    name: str  # of a group or a data set in it

    @property
    def item(self) -> Any:
        return self.file.hdf5[self.name]


class StoredRows:
    def __init__(self, place: Place):
        self.place, self.dataset = place, place.item

    def read(self, rows: Array, lines: range | None = None) -> Array:
        part = [] if lines is None else [slice(lines.start, lines.stop)]
        return read_rows(self.dataset, rows, *part)


def content_digest(file: h5py.File, known: dict[str, str] | None = None) -> str:
    """A digest of every data set. `known` has those that were hashed as they were written."""
    digests = dict(known or {})

    def add(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and name not in digests:
            state, lines = xxhash.xxh3_128(), item.shape[0] if item.size else 0
            for part in slices(lines, max(1, 16 * MIB * lines // max(item.nbytes, 1))):
                state.update(item[part].reshape(-1).view(np.uint8).data)
            digests[name] = state.hexdigest()

    file.visititems(add)
    return digest(digests)
