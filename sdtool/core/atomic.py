"""Writes that leave the old file or the whole new one, whenever they are stopped."""

import errno
import fcntl
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sdtool.core.errors import SdtoolError
from sdtool.core.resources import describe_bytes

_unfinished: set[Path] = set()


def abandon_writes() -> None:
    """For a process that is about to exit at once."""
    for sibling in list(_unfinished):
        sibling.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Fail now, rather than after the work."""
    folder = path.resolve().parent
    if path.exists() and not path.is_file():
        raise SdtoolError(f"cannot write {path}: it is not a regular file")
    if not folder.is_dir():
        raise SdtoolError(f"cannot write {path}: the folder {path.parent} does not exist")
    if not os.access(folder, os.W_OK):
        raise SdtoolError(f"cannot write {path}: its folder is read-only")
    _remove_abandoned(path.resolve())


def check_space(folder: Path, size: int, what: str, advice: str) -> None:
    free = shutil.disk_usage(folder).free
    if size > free:
        raise SdtoolError(
            f"{what} needs {describe_bytes(size)}, but its disk has "
            f"{describe_bytes(free)} free; {advice}"
        )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a sibling of `path` to write, which takes its place if the block succeeds."""
    check_writable(path)
    path = path.resolve()
    sibling, descriptor = _claim_sibling(path)
    try:
        yield sibling
        os.fsync(descriptor)
        if path.exists():
            shutil.copymode(path, sibling)
        sibling.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise SdtoolError(f"cannot write {path}: {os.strerror(error.errno)}") from None
        raise
    finally:
        sibling.unlink(missing_ok=True)
        _unfinished.discard(sibling)
        os.close(descriptor)


def _claim_sibling(path: Path) -> tuple[Path, int]:
    """A new file, locked for as long as its writer lives."""
    while True:
        sibling = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
        _unfinished.add(sibling)
        descriptor = os.open(sibling, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o666)
        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        if sibling.exists():  # Another writer may have swept it away just before the lock.
            return sibling, descriptor
        os.close(descriptor)


def _remove_abandoned(path: Path) -> None:
    for sibling in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}.partial"):
        with suppress(OSError), sibling.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            sibling.unlink()
