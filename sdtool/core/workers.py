"""The one thread pool, with the memory budget and the messages that go with it."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cached_property
from typing import TypeVar

from threadpoolctl import threadpool_limits

from sdtool.core.errors import SdtoolError
from sdtool.core.resources import default_memory, default_threads, describe_bytes
from sdtool.core.text import printable

Item = TypeVar("Item")
Result = TypeVar("Result")

_thread = threading.local()


class Workers:
    def __init__(self, threads: int | None = None, memory: int | None = None, quiet: bool = True):
        self.threads = threads or default_threads()
        self.memory = memory or default_memory()
        self.quiet = quiet
        # BLAS's own threads would fight with ours, and change the last bits of a fit.
        threadpool_limits(1, "blas")

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.threads, initializer=setattr, initargs=(_thread, "busy", 1))

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], label: str | None = None
    ) -> Iterator[Result]:
        """Results in the items' order, with few in flight. Inside a worker it runs serially."""
        total = len(items) if isinstance(items, Sized) else None
        if hasattr(_thread, "busy"):
            return map(function, items)
        serial = self.threads == 1 or total == 1
        results = map(function, items) if serial else self._spread(function, items)
        return self.progress(results, label, total) if label else results

    def run(
        self, function: Callable[[Item], object], items: Iterable[Item], label: str | None = None
    ) -> None:
        """`map`, for functions that write their own results."""
        deque(self.map(function, items, label), maxlen=0)

    def _spread(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Each call inherits the caller's context, such as numpy's error state."""
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(self._pool.submit(copy_context().run, function, item))
                if len(pending) > 2 * self.threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

    def progress(self, items: Iterable[Item], label: str, total: int | None) -> Iterator[Item]:
        if self.quiet or not sys.stderr.isatty():
            return iter(items)
        from tqdm import tqdm

        layout = "{l_bar}{bar}| {elapsed}<{remaining}"
        return iter(tqdm(items, label, total, leave=False, delay=1, bar_format=layout))

    def note(self, message: str) -> None:
        if not self.quiet:
            print(printable(message), file=sys.stderr)

    def require(self, size: float, what: str, advice: str = "") -> None:
        """Refuse work that cannot keep within the memory budget."""
        if size > self.memory:
            raise SdtoolError(
                f"{what} needs {describe_bytes(size)}, but --memory is "
                f"{describe_bytes(self.memory)}; raise it{f', or {advice}' if advice else ''}"
            )
