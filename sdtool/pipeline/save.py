"""Writing stores: with their rows, or deferred."""

import io
import json
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
import xxhash

from sdtool.core.atomic import check_space, check_writable, replacing
from sdtool.core.errors import SdtoolError
from sdtool.core.table import COLUMNS, RowTable, encode_text
from sdtool.core.workers import Workers
from sdtool.pipeline.kept import without_kept
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.store import FilterStore, Graph, Store
from sdtool.pipeline.storefile import (
    FORMAT,
    FORMAT_VERSION,
    Place,
    StoreFile,
    content_digest,
    locations,
)
from sdtool.steps.base import Step

NO_ROOM_ADVICE = "pipe it to the next stage, or add --defer"


def save(store: Store | FilterStore, path: Path, workers: Workers, defer: bool = False) -> None:
    check_writable(path)
    if isinstance(store, Store) and not defer:
        check_space(path.resolve().parent, _written_size(store, workers), str(path), NO_ROOM_ADVICE)
    with replacing(path) as sibling, _Sink(sibling, str(path)) as sink:
        _Writer(sink, workers, path.resolve().parent if defer else None).write(store)


def send(store: Store | FilterStore, stream: IO[bytes], workers: Workers) -> None:
    """A deferred store, down a pipe. HDF5 must seek as it writes, so it goes through a file."""
    with tempfile.TemporaryFile() as spool:
        with _Sink(os.dup(spool.fileno()), f"a file in {tempfile.gettempdir()}") as sink:
            _Writer(sink, workers, Path.cwd()).write(store)
        spool.seek(0)
        shutil.copyfileobj(spool, stream)
        stream.flush()


class _Sink(io.FileIO):
    """A file that keeps its failures from HDF5, which may crash after a full disk."""

    def __init__(self, target: Path | int, title: str):
        super().__init__(target, "r+")
        self.title, self.failure = title, ""

    def write(self, data: Any) -> int:
        view, done = memoryview(data).cast("B"), 0
        with self._noting_failure():
            while done < len(view):
                done += super().write(view[done:])
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        with self._noting_failure():
            super().truncate(size)
        return size or 0

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or str(error.strerror).lower()

    def check(self) -> None:
        if self.failure:
            raise SdtoolError(f"cannot write {self.title}: {self.failure}")


def _outputs(graph: Graph) -> dict[str, int]:
    signal = graph.signal()
    return {"data": graph.head} | ({} if signal is None else {"signal": signal})


def _written_size(store: Store, workers: Workers) -> int:
    runners = [Runner(store.graph, workers, index) for index in _outputs(store.graph).values()]
    row = sum(math.prod(runner.shape) * runner.dtype.itemsize for runner in runners)
    arrays = [array for node in store.graph.nodes for array in node.step.arrays.values()]
    return row * len(store.table) + sum(array.nbytes for array in [*arrays, store.table.names])


def _write_text(group: Any, name: str, texts: Any) -> None:
    width = max(texts.dtype.itemsize, 1)
    group.create_dataset(name, data=texts.astype(h5py.string_dtype("utf-8", width)))


def _write_step(group: Any, step: Step, with_arrays: bool = True) -> None:
    group.attrs.update(operation=step.operation, options=json.dumps(step.options))
    if with_arrays:
        group.update(step.arrays)


class _Writer:
    def __init__(self, sink: _Sink, workers: Workers, folder: Path | None):
        """With a `folder`, the store is a deferred one that will lie there."""
        self.sink, self.workers, self.folder = sink, workers, folder
        self.file = h5py.File(sink, "w")
        self.sources: dict[Path, str] = {}
        self.digests: dict[str, str] = {}

    def write(self, store: Store | FilterStore) -> None:
        with self.file:
            if isinstance(store, FilterStore):
                self.folder = None
                self._filters(store)
            else:
                self._store(store)
            self.sink.check()
            attributes = self.file.attrs
            attributes.update(format_version=FORMAT_VERSION, kind=store.kind, id=store.id)
            attributes["digest"] = content_digest(self.file, self.digests)
            attributes["format"] = FORMAT
        self.sink.check()

    def _refer(self, owner: Any, what: str, place: Place | None) -> bool:
        """If this store may, name the file that has something rather than copy it."""
        source: StoreFile | None = place.file if place else None
        if not (self.folder and place and source and source.path):
            return False
        if source.path not in self.sources:
            self.sources[source.path] = key = str(len(self.sources))
            self.file.create_group(f"sources/{key}").attrs.update(source.reference(self.folder))
        owner.attrs[what] = f"{self.sources[source.path]}:{place.name}"
        return True

    def _graph(self, graph: Graph) -> list[Any]:
        steps, groups = self.file.create_group("steps"), []
        for index, node in enumerate(graph.nodes):
            group, made = steps.create_group(f"{index:03}"), node.made
            has_arrays = node.step.arrays or made.labels_seen is not None
            copied = not (has_arrays and self._refer(group, "arrays", node.place))
            _write_step(group, node.step, copied)
            if copied and made.labels_seen is not None:
                group["labels_seen"] = made.labels_seen
            group.attrs.update(id=node.id, inputs=json.dumps(node.inputs), stage=made.stage)
            group.attrs.update(settings=json.dumps(made.settings), fitted=made.fitted)
            group.attrs.update(command=made.command, version=made.version)
            groups.append(group)
        return groups

    def _table(self, table: RowTable) -> None:
        self.file.update({name: getattr(table, name) for name in COLUMNS if name != "names"})
        _write_text(self.file, "names", table.names)
        _write_text(self.file, "classes", encode_text(table.classes))

    def _store(self, store: Store) -> None:
        graph, groups = store.graph, self._graph(store.graph)
        if not self._refer(self.file, "table", store.table_place):
            self._table(store.table)
        if store.part:
            self.file.attrs["part"] = json.dumps(store.part)
        if not self.folder:
            for name, index in _outputs(graph).items():
                self._rows(groups[index], name, Runner(graph, self.workers, index), store.table)
            return
        graph = without_kept(graph)
        for index in graph.ancestry(*_outputs(graph).values(), to_rows=True):
            rows, group = graph.nodes[index].rows, groups[index]
            if rows is not None and not self._refer(group, "rows", getattr(rows, "place", None)):
                self._carry(group, rows)

    def _carry(self, group: Any, rows: Any) -> None:
        """Rows that lie in no store file: they came down a pipe, or are yet to be imported."""
        if hasattr(rows, "place"):
            group.copy(rows.place.item, "rows")
        else:
            catalogue = group.create_group("rows")
            catalogue.update(
                {f.name: getattr(rows.catalogue, f.name) for f in fields(rows.catalogue)}
            )
            assert self.folder
            catalogue.attrs.update(locations(rows.root, self.folder))
            catalogue.attrs["reading"] = json.dumps(
                [rows.axes, rows.layout and asdict(rows.layout)]
            )
        group.attrs["rows"] = f":{group.name}/rows"

    def _rows(self, group: Any, name: str, runner: Runner, table: RowTable) -> None:
        shape, state = (len(table), *runner.shape), xxhash.xxh3_128()
        dataset = self.file.create_dataset(name, shape, runner.dtype, fill_time="never")
        predicted = np.zeros(len(table), np.int32) if runner.kind == "predictions" else None
        for row, line, values in runner.pieces(np.arange(len(table)), table):
            dataset[row : row + len(values), line : line + values.shape[1]] = values
            self.sink.check()
            state.update(values.reshape(-1).view(np.uint8).data)
            if predicted is not None:
                predicted[row : row + len(values)] = values.argmax(1)
        if predicted is not None:
            self.file["predicted"] = predicted
        group.attrs["rows"], self.digests[name] = f":/{name}", state.hexdigest()

    def _filters(self, store: FilterStore) -> None:
        bank, encoder = store.bank, self.file.create_group("encoder")
        self._graph(store.graph)
        self.file.update(data=bank.filters, learned_from=store.learned_from)
        self.file.attrs["model"] = json.dumps(bank.model)
        self.file.create_group("arrays").update(bank.arrays)
        if bank.curve is not None:
            self.file["curve"] = bank.curve
        for index, step in enumerate(bank.encoder):
            _write_step(encoder.create_group(f"{index:03}"), step)
