"""Reading stores. Everything in one is data: nothing is unpickled or run."""

import json
from collections.abc import Iterable
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sdtool.core.arrays import Array
from sdtool.core.errors import SdtoolError
from sdtool.core.rows import RowSource
from sdtool.core.table import COLUMNS, RowTable, decode_text
from sdtool.core.text import to_text
from sdtool.methods.filters.bank import FilterBank
from sdtool.pipeline.store import (
    ROW_KINDS,
    FilterStore,
    Graph,
    Node,
    Part,
    Provenance,
    Store,
    require_kind,
)
from sdtool.pipeline.storefile import Place, StoredRows, StoreFile, candidates
from sdtool.steps.base import OPERATIONS, Step, require
from sdtool.steps.structure import Import, Select

if TYPE_CHECKING:
    from sdtool.formats.pixels import Pixels

DAMAGE = (KeyError, ValueError, TypeError, IndexError, AttributeError, OSError, ArithmeticError)


def load(path: Path | None) -> Store | FilterStore:
    """The store at `path`, or on standard input."""
    try:
        file = StoreFile.open(path)
        reader = _Reader(file)
        return reader.filters() if file.hdf5.attrs["kind"] == "filters" else reader.store()
    except PermissionError:
        raise
    except (*DAMAGE, RuntimeError) as error:
        raise SdtoolError(f"{path or 'standard input'} is a damaged store: {error}") from None


def load_rows(path: Path | None, user: str, kinds: Iterable[str] = ROW_KINDS) -> Store:
    store = load(path)
    require_kind(store, kinds, user)
    assert isinstance(store, Store)
    return store


def load_filters(path: Path | None, user: str) -> FilterStore:
    store = load(path)
    require_kind(store, ["filters"], user)
    assert isinstance(store, FilterStore)
    return store


class FileRows:
    """The rows of a deferred import. The catalogue is loaded only if they are read."""

    def __init__(self, place: Place):
        self.place = place
        self.pixels = cache(self._pixels)

    def _pixels(self) -> "Pixels":
        from sdtool.formats.layout import Layout
        from sdtool.formats.pixels import Catalogue, Pixels

        group = self.place.item
        catalogue = Catalogue(*(group[field.name][()] for field in fields(Catalogue)))
        roots = candidates(group.attrs, _folder(self.place.file))
        first = to_text(catalogue.paths[0])
        root = next((root for root in roots if (root / first).exists()), roots[-1])
        axes, layout = json.loads(group.attrs["reading"])
        return Pixels(root, catalogue, axes, layout and Layout(**layout))

    def read(self, rows: Array) -> Array:
        return self.pixels().read(rows)

    def lists(self, path: Path) -> bool:
        return self.pixels().lists(path)


def _folder(file: StoreFile) -> Path:
    return file.path.parent if file.path else Path.cwd()


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _step(attributes: Any, arrays: Any, name: str) -> Step:
    if (operation := attributes["operation"]) not in OPERATIONS:
        raise SdtoolError(f"{name} has the step {operation!r}, which is newer than this sdtool")
    kind = OPERATIONS[operation]
    options = {key: _tuples(value) for key, value in json.loads(attributes["options"]).items()}
    return kind(**options, **{f.name: arrays[f.name][()] for f in fields(kind) if f.name in arrays})


class _Reader:
    def __init__(self, file: StoreFile):
        self.file, self.root = file, file.hdf5
        self.sources = {
            key: StoreFile.follow(group.attrs, _folder(file), file.name)
            for key, group in self.root.get("sources", {}).items()
        }
        self.files = (file, *self.sources.values())

    def _place(self, owner: Any, what: str, otherwise: str | None) -> Place | None:
        """Where the attribute `what` says that something is: in a source, or else here."""
        if what in owner.attrs:
            source, _, name = owner.attrs[what].partition(":")
            return Place(self.sources[source] if source else self.file, name)
        return Place(self.file, otherwise) if otherwise else None

    def _node(self, group: Any, earlier: list[Node]) -> Node:
        attributes, place = group.attrs, self._place(group, "arrays", group.name)
        assert place
        step = _step(attributes, place.item, self.file.name)
        inputs = tuple(json.loads(attributes["inputs"]))
        if not all(0 <= i < len(earlier) for i in inputs) or isinstance(step, Import) == bool(
            inputs
        ):
            raise ValueError(f"{group.name} has the wrong inputs")
        shape = step.output_shape(*(earlier[i].shape for i in inputs))
        made = Provenance(
            attributes["stage"],
            json.loads(attributes["settings"]),
            attributes["command"],
            attributes["version"],
            bool(attributes["fitted"]),
            place.item["labels_seen"][()] if "labels_seen" in place.item else None,
        )
        rows: RowSource | None = None
        if held := self._place(group, "rows", None):
            rows = FileRows(held) if "reading" in held.item.attrs else StoredRows(held)
        if isinstance(rows, StoredRows):
            fits = rows.dataset.shape[1:] == shape and rows.dataset.dtype.kind in "uif"
            require(fits, f"{rows.place.file.name} is a damaged store: its rows and steps disagree")
        return Node(step, inputs, shape, attributes["id"], made, rows, place)

    def graph(self) -> Graph:
        nodes: list[Node] = []
        for key in sorted(self.root["steps"], key=int):
            nodes.append(self._node(self.root["steps"][key], nodes))
        return Graph(tuple(nodes))

    def store(self) -> Store:
        place = self._place(self.root, "table", "/")
        assert place
        columns = {name: place.item[name][()] for name in COLUMNS}
        table = RowTable(**columns, classes=tuple(decode_text(place.item["classes"][()])))
        part = Part(*json.loads(self.root.attrs["part"])) if "part" in self.root.attrs else None
        store = Store(self.graph(), table, self.file.name, place, part, self.files)
        _check_table(table)
        _check_rows(store.graph, store.graph.head, len(table))
        return store

    def filters(self) -> FilterStore:
        groups = [self.root["encoder"][key] for key in sorted(self.root["encoder"], key=int)]
        encoder = tuple(_step(group.attrs, group, self.file.name) for group in groups)
        curve = self.root["curve"][()] if "curve" in self.root else None
        filters, model = self.root["data"][()], json.loads(self.root.attrs["model"])
        if filters.ndim != 4:
            raise ValueError("its filters are not (K,h,w,C)")
        arrays = {name: array[()] for name, array in self.root["arrays"].items()}
        bank = FilterBank(filters, encoder, model, curve, arrays)
        return FilterStore(
            bank, self.graph(), self.root["learned_from"][()], self.file.name, self.files
        )


def _check_table(table: RowTable) -> None:
    columns = [getattr(table, name) for name in COLUMNS]
    if any(column.shape != (len(table),) for column in columns):
        raise ValueError("its columns differ in length")
    if not np.isin(table.labels, np.arange(-1, len(table.classes))).all():
        raise ValueError("its labels are not indices of its classes")
    if not np.isin(table.split, (0, 1)).all():
        raise ValueError("its split is not all 0 and 1")


def _check_rows(graph: Graph, index: int, count: int) -> None:
    """That the node can give `count` rows."""
    node = graph.nodes[index]
    if isinstance(node.rows, StoredRows) and len(node.rows.dataset) < count:
        raise ValueError("it has fewer rows than names")
    if node.rows is None and not node.inputs:
        raise ValueError("its rows are missing")
    if node.rows is None:
        count = int(node.step.rows.max()) + 1 if isinstance(node.step, Select) else count
        for source in node.inputs:
            _check_rows(graph, source, count)
