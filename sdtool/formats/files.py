"""Finding the files of a source, in folders and archives alike.

Archives are unpacked into one temporary file that has no name. No member's name ever reaches the
file system, so none can point outside it, and nothing is left behind.
"""

import gzip
import io
import os
import shutil
import tarfile
import tempfile
import threading
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import xxhash

from sdtool.core.errors import SdtoolError
from sdtool.core.resources import MIB, describe_bytes
from sdtool.formats import limits

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
ZIP_SUFFIXES = (".zip", ".npz")
ARCHIVE_SUFFIXES = (*TAR_SUFFIXES, ".zip")
IGNORE_MARK = ".sdtool-ignore"  # in a folder of results, which may lie among the images
NESTED = "//"  # between an archive within an archive and its member
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


class Entry(NamedTuple):
    name: str  # within its source, with forward slashes
    path: str  # of the file on disk
    member: str = ""  # within that file, if it is an archive


class Blob(NamedTuple):
    """Some bytes of an open file."""

    file: IO[bytes]
    offset: int
    size: int

    def read(self, size: int | None = None) -> bytes:
        wanted = self.size if size is None else min(size, self.size)
        return os.pread(self.file.fileno(), wanted, self.offset)

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_BlobReader(self), MIB)


class _BlobReader(io.RawIOBase):
    def __init__(self, blob: Blob):
        self.blob, self.position = blob, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = offset + (0, self.position, self.blob.size)[whence]
        return self.position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        room = memoryview(buffer)[: max(self.blob.size - self.position, 0)]
        count = os.preadv(self.blob.file.fileno(), [room], self.blob.offset + self.position)
        self.position += count
        return count


def is_hidden(name: str) -> bool:
    """What operating systems and editors leave among the user's files."""
    return name.startswith((".", "__MACOSX", "@eaDir", "$RECYCLE.BIN")) or name == "__pycache__"


def clean_name(name: str) -> str:
    """One spelling of a path, whichever system wrote it."""
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


class Files:
    """Lists and opens files, and unpacks each archive once."""

    def __init__(self) -> None:
        self.passed_over = 0
        self._unpacked: dict[tuple[str, str], dict[str, Blob]] = {}
        self._lock = threading.RLock()

    def list(self, source: Path) -> list[Entry]:
        """Sorted by name, so that the order is the same on every file system."""
        path = str(source.absolute())
        if source.is_dir():
            return sorted(self._walk(path, "", frozenset()))
        if not source.exists():
            raise SdtoolError(f"{source} does not exist")
        entry = Entry(clean_name(source.name), path)
        return self.expand(entry) if path.lower().endswith(ARCHIVE_SUFFIXES) else [entry]

    def _walk(self, folder: str, prefix: str, above: frozenset[str]) -> Iterator[Entry]:
        real = os.path.realpath(folder)
        items = list(os.scandir(folder))
        # A link back to a parent would never end.
        if real in above or (prefix and any(item.name == IGNORE_MARK for item in items)):
            return
        for item in items:
            name = prefix + unicodedata.normalize("NFC", item.name)
            if is_hidden(item.name):
                self.passed_over += 1
            elif item.is_dir():
                yield from self._walk(item.path, name + "/", above | {real})
            elif item.is_file() or not os.path.exists(item.path):  # noqa: PTH110
                yield Entry(name, item.path)

    def expand(self, archive: Entry) -> "Entries":
        if archive.member.count(NESTED) >= limits.MOST_NESTING:
            raise SdtoolError(f"{archive.path} nests archives too deeply")
        prefix = archive.member + NESTED if archive.member else ""
        entries = [Entry(clean_name(m), archive.path, prefix + m) for m in self.members(archive)]
        visible = [entry for entry in entries if not any(map(is_hidden, entry.name.split("/")))]
        self.passed_over += len(entries) - len(visible)
        return sorted(visible)

    def blob(self, entry: Entry) -> Blob:
        """The file's bytes. A file on disk stays open for as long as its blob lives."""
        if not entry.member:
            file = Path(entry.path).open("rb", 0)  # noqa: SIM115
            return Blob(file, 0, os.fstat(file.fileno()).st_size)
        outer, _, member = entry.member.rpartition(NESTED)
        return self.members(Entry(entry.name, entry.path, outer))[member]

    def read(self, entry: Entry) -> bytes:
        if entry.member:
            return self.blob(entry).read()
        with open(entry.path, "rb", 0) as file:  # noqa: PTH123 (making a Path costs as much)
            return file.read()

    def members(self, archive: Entry) -> dict[str, Blob]:
        """The files in a zip or tar archive. A gzip file has one, named ""."""
        with self._lock:
            key = (archive.path, archive.member)
            if key not in self._unpacked:
                self._unpacked[key] = _unpack(archive.member or archive.path, self.blob(archive))
            return self._unpacked[key]


Entries = list[Entry]


def fingerprint(paths: Iterable[Path]) -> str:
    """Changes when any file at or below `paths` is added, removed, moved or written."""
    state = xxhash.xxh3_128()
    for path in paths:
        for file in [entry.path for entry in Files().list(path)] if path.is_dir() else [str(path)]:
            status = os.stat(file)  # noqa: PTH116
            name = os.path.relpath(file, path)
            state.update(repr((name, status.st_size, status.st_mtime_ns)).encode())
    return state.hexdigest()


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, RuntimeError, NotImplementedError) as error:
        raise SdtoolError(f"cannot unpack {name}: {error}") from None


def _streams(name: str, packed: IO[bytes]) -> Iterator[tuple[str, int, IO[bytes]]]:
    """Each regular member's name, declared size and content."""
    if name.lower().endswith(ZIP_SUFFIXES):
        with zipfile.ZipFile(packed) as archive:
            for info in archive.infolist():
                if not info.is_dir():
                    yield info.filename, info.file_size, archive.open(info)
    elif name.lower().endswith(TAR_SUFFIXES):
        with tarfile.open(fileobj=packed) as tar:
            for member in tar:
                if (member.isfile() or member.islnk()) and (content := tar.extractfile(member)):
                    yield member.name, member.size, content
    else:
        yield "", 0, gzip.GzipFile(fileobj=packed)  # type: ignore[misc]


def _unpack(name: str, packed: Blob) -> dict[str, Blob]:
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as its blobs)
    room = shutil.disk_usage(tempfile.gettempdir()).free
    limit = limits.most_unpacked(packed.size)
    blobs: dict[str, Blob] = {}

    def check(size: int) -> None:
        if size > limit or len(blobs) >= limits.MOST_MEMBERS:
            raise SdtoolError(f"{name} is refused: it unpacks to more than {describe_bytes(limit)}")
        if size > room:
            raise SdtoolError(f"{tempfile.gettempdir()} has no room to unpack {name}; set TMPDIR")

    with _naming(name):
        for member, declared, content in _streams(name, packed.open()):
            start = spool.tell()
            check(start + declared)
            while chunk := content.read(MIB):
                check(spool.tell() + len(chunk))
                spool.write(chunk)
            blobs[member.replace(NESTED, "/")] = Blob(spool, start, spool.tell() - start)
    spool.flush()
    return blobs
