"""The `kernel` decorator: serial, GIL-free numba functions, compiled once for each CPU."""

import fcntl
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numba
from numba.core import codegen, event

from sdtool.core.arrays import digest

Function = TypeVar("Function", bound=Callable[..., Any])

CPU_NAME: str = numba.config.CPU_NAME or llvm.get_host_cpu_name()
CPU_FEATURES: str = (
    codegen.get_host_cpu_features()
    if numba.config.CPU_FEATURES is None
    else numba.config.CPU_FEATURES
)

# Everything but the assumption that there are no NaNs or infinities.
FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}


def kernel(function: Function) -> Function:
    return _compile(function, _nrt=True)


def inlined(function: Function) -> Function:
    """For helpers of inner loops, whose vectors must stay in registers.

    They cannot allocate, and in return they count no references, which is an atomic operation.
    """
    return _compile(function, forceinline=True, _nrt=False)


def _compile(function: Function, **options: Any) -> Function:
    root, users_folder = _cache_root(), numba.config.CACHE_DIR
    if root:
        # numba's own key misses edits to callees in other files.
        sources = _sources(Path(function.__code__.co_filename))
        numba.config.CACHE_DIR = str(root / digest(sources, CPU_NAME, CPU_FEATURES))
    try:
        return numba.njit(
            nogil=True, cache=bool(root), fastmath=FAST_MATH, error_model="numpy", **options
        )(function)
    finally:
        numba.config.CACHE_DIR = users_folder


@cache
def _sources(path: Path) -> str:
    """A digest of a kernel file and of those that it imports."""
    text = path.read_text(encoding="utf-8")
    imported = re.findall(r"^from sdtool\.kernels\.(\w+) import", text, re.MULTILINE)
    return digest(text, [_sources(Path(__file__).with_name(f"{name}.py")) for name in imported])


@cache
def _cache_root() -> Path | None:
    """The first cache folder that we can write and that is ours: numba runs what it finds there."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    shared = Path(tempfile.gettempdir(), f"sdtool-{os.getuid()}")
    for folder in (Path(numba.config.CACHE_DIR or home, "sdtool"), shared):
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if folder.lstat().st_uid == os.getuid():
                event.register("numba:compiler_lock", _CacheLock(folder / "lock"))
                return folder
    return None


class _CacheLock(event.Listener):
    """Extends numba's compiler lock to other processes: one job compiles, the rest then load."""

    def __init__(self, path: Path):
        self.descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        self.holders: list[object] = []  # appending and popping are atomic

    def on_start(self, started: object) -> None:
        self.holders.append(started)
        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(self.descriptor, fcntl.LOCK_EX)

    def on_end(self, _: object) -> None:
        self.holders.pop()
        if not self.holders:
            with suppress(OSError):
                fcntl.flock(self.descriptor, fcntl.LOCK_UN)
