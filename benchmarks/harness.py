"""Timing, the shared inputs, and the lines of the table."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from threadpoolctl import threadpool_limits

from sdtool.core.resources import GIB, default_threads
from sdtool.core.workers import Workers
from sdtool.methods.search import class_accuracy
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.store import Graph, Provenance
from sdtool.steps.structure import Import

THREADS = default_threads()
MAKEFILE = Path(__file__).parent.parent / "sdtool/recipes/Makefile"
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

# How each shared store is made. The names in a command are made first.
STORES = {
    "colour.h5": "sdtool import {data}/cifar-10-batches-bin",
    "grey.h5": "sdtool import {data}/cifar-10-batches-bin --gray",
    "white.h5": "sdtool whiten grey.h5 --method standardize | sdtool whiten",
    "filters.h5": "sdtool learn-filters white.h5 --lambda 1",
    "pooled.h5": "sdtool encode white.h5 -f filters.h5 | sdtool pool --sigma 3 --power 0.5 "
    "| sdtool project --method none --unit-length",
    "descriptors.h5": "sdtool project pooled.h5 --method lde --components 1000 --dims 256 "
    "--unit-length",
    "binary.h5": "sdtool import {data}/mnist | sdtool whiten --method binarize",
    "photos.h5": "sdtool import {data}/101_ObjectCategories/airplanes --gray --size 512 --fit crop "
    "| sdtool whiten --method standardize | sdtool compute --shard 0/20",
}


@dataclass(frozen=True)
class Line:
    work: str
    peer: str
    ours: float  # seconds
    theirs: float
    target: float
    command: float | None = None  # seconds of the whole command, start-up and files included
    check: str = ""

    def __str__(self) -> str:
        ratio = self.theirs / self.ours
        verdict = f"{self.target:.3g}×" + ("" if ratio >= self.target else " **missed**")
        command = f"{self.command:.2f}" if self.command else ""
        cells = [
            self.work,
            self.peer,
            f"{self.ours:.3g}",
            f"{self.theirs:.3g}",
            f"**{ratio:.3g}×**",
            verdict,
            command,
            self.check,
        ]
        return f"| {' | '.join(cells)} |"


HEADER = (
    "| Work | Peer | sdtool, s | Peer, s | Ratio | Target | Command, s | Check |\n"
    + "|---" * 8
    + "|"
)


def timed(work: Callable[[], object], repeats: int = 3):
    """The least time and the result. A first run that is short only warms up."""
    times = []
    while len(times) <= repeats and sum(times) < 4:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def ours(work: Callable[[], object], repeats: int = 5):
    with threadpool_limits(1, "blas"):
        work()  # This compiles or loads the kernels.
        return timed(work, repeats)


def theirs(work: Callable[[], object], repeats: int = 3):
    with threadpool_limits(THREADS):
        return timed(work, repeats)


def column(path: Path, name: str) -> np.ndarray:
    with h5py.File(path, locking=False) as file:
        return file[name][:]


def stored_score(path: Path) -> float:
    test = column(path, "split") == 1
    return class_accuracy(column(path, "predicted")[test], column(path, "labels")[test])


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.abs(found - expected).max() / np.abs(expected).max())


class _Held:
    def __init__(self, array: np.ndarray):
        self.read = array.__getitem__


class Bench:
    def __init__(self, data: Path, folder: Path):
        self.data, self.folder, self.workers = data, folder, Workers(THREADS, 8 * GIB, quiet=True)

    def shell(self, line: str) -> tuple[float, int]:
        """The command's seconds, and its largest process's bytes."""
        for name in STORES:
            if name in line.split() and not line.endswith(name):
                self.store(name)
        start = time.perf_counter()
        # A small Python stands between, because a child's peak starts from its parent's size.
        measure = "import os, resource, sys; assert not os.system(sys.argv[1]); "
        measure += "print(resource.getrusage(-1).ru_maxrss)"
        done = subprocess.run(
            [sys.executable, "-S", "-c", measure, line],
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{line}\n{done.stderr}")
        return time.perf_counter() - start, 1024 * int(done.stdout.split()[-1])

    def command(self, line: str) -> float:
        return self.shell(f"{line} -o out.h5")[0]

    def recipe(self, name: str, data: Path, out: Path, **variables: object) -> tuple[float, int]:
        settings = {"RECIPE": name, "DATA": data, "OUT": out, **variables}
        words = [f"{variable}={value}" for variable, value in settings.items()]
        return self.shell(shlex.join(["make", "-f", str(MAKEFILE), *words]))

    def store(self, name: str) -> Path:
        if not (self.folder / name).exists():
            self.shell(f"{STORES[name].format(data=self.data)} -o {name}")
        return self.folder / name

    def rows(self, name: str, count: int | None = None, column: str = "data") -> np.ndarray:
        with h5py.File(self.store(name), locking=False) as file:
            values = file[column][:count]
        return values.astype(np.float32, copy=False) if column == "data" else values

    def put(self, name: str, kind: str = "images", **arrays: np.ndarray) -> str:
        """Import arrays as a store, for timing whole commands."""
        np.savez(self.folder / "arrays.npz", **arrays)
        options = "--kind filters" if kind == "filters" else "--axes nhwc"
        self.shell(f"sdtool import arrays.npz {options} -o {name}")
        return name

    def running(
        self, images: np.ndarray, *steps, workers: Workers | None = None, keep: bool = False
    ):
        """The work of running steps on images, through the runner. `keep` returns all rows."""
        made = Provenance("")
        graph = Graph().add(Import(images.shape[1:], "float32", ""), made).with_rows(_Held(images))
        runner = Runner(graph.extend(steps, made), workers or self.workers)

        def work() -> np.ndarray:
            batches = runner.batches(np.arange(len(images)))
            if keep:
                return np.concatenate(list(batches))
            first = next(batches)
            for _ in batches:
                pass
            return first

        return work
