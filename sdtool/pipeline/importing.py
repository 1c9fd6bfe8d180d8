"""Stores from the user's files, and a store's steps replayed on new ones."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from sdtool.core.arrays import describe_shape, digest, floats
from sdtool.core.errors import SdtoolError
from sdtool.core.table import UNLABELLED
from sdtool.core.workers import Workers
from sdtool.formats.arrays import open_arrays
from sdtool.formats.files import Files
from sdtool.formats.layout import Layout
from sdtool.formats.pictures import Header
from sdtool.formats.sources import Request, collect, like
from sdtool.methods.filters.bank import FilterBank
from sdtool.pipeline.store import FilterStore, Graph, Provenance, Store
from sdtool.steps.machines import Decide
from sdtool.steps.structure import Identity, Import, Select


def import_rows(request: Request, command: str, workers: Workers, thorough: bool = True) -> Store:
    found = collect(request, workers, thorough)
    layout = found.pixels.layout
    replayed = {
        "layout": layout and asdict(layout),
        "channel_pattern": request.channel_pattern,
        "axes": request.axes,
    }
    step = Import(found.shape, found.dtype, digest(found.table.keys), replayed)
    settings = {"gray": request.gray, "shape": found.shape, "skipped": found.skipped}
    graph = Graph().add(step, Provenance("import", settings, command)).with_rows(found.pixels)
    return Store(graph, found.table, str(request.sources[0]))


def import_filters(path: Path, dataset: str | None, command: str) -> FilterStore:
    files = Files()
    if path.suffix.lower() not in (".npy", ".npz", ".h5", ".hdf5") or path.is_dir():
        raise SdtoolError(f"filters come from a .npy, .npz or HDF5 file, not from {path}")
    stacks = open_arrays(files, files.list(path)[0])
    if (dataset or next(iter(stacks), "")) not in stacks or (len(stacks) > 1 and not dataset):
        raise SdtoolError(f"say which array holds the filters with --dataset: {', '.join(stacks)}")
    stack = stacks[dataset or next(iter(stacks))]
    if len(stack.shape) not in (3, 4) or stack.dtype.kind not in "uif" or 0 in stack.shape:
        raise SdtoolError(
            f"{path} is {describe_shape(stack.shape)}, not (K,h,w) or (K,h,w,C) numbers"
        )
    filters = floats(stack.whole()).reshape(*stack.shape[:3], -1)
    if not np.isfinite(filters).all():
        raise SdtoolError(f"{path} holds NaN or infinity")
    root = Import(filters.shape[1:], "float32", digest(filters))
    graph = Graph().add(root, Provenance("import", {"method": "imported"}, command))
    return FilterStore(FilterBank.linear(filters), graph, np.zeros(0, np.uint64))


def import_like(model: Store, request: Request, workers: Workers, thorough: bool = True) -> Store:
    """New files, read as the model's were."""
    return import_rows(like(request, model.imported.settings), "", workers, thorough)


def replay(model: Store, images: Store, command: str, workers: Workers) -> Store:
    """The model's steps on freshly imported images. Those that change rows are skipped."""
    _check_fresh(model, images)
    graph = images.graph
    position: dict[int, int] = {}
    for index, node in enumerate(model.graph.nodes):
        inputs = [position[source] for source in node.inputs]
        if isinstance(node.step, Import):
            graph = graph.add(Identity(), replace(node.made, settings={}), [images.graph.head])
        elif isinstance(node.step, Select):
            graph = graph.add(Identity(), node.made, inputs)
        else:
            graph = graph.add(node.step, node.made, inputs)
            graph = Graph((*graph.nodes[:-1], replace(graph.nodes[-1], place=node.place)))
        position[index] = graph.head
    last = graph.nodes[-1]
    made = replace(last.made, command=f"{last.made.command}\n{command}")
    graph = Graph((*graph.nodes[:-1], replace(last, made=made)))
    store = replace(images.with_graph(graph), files=images.files + model.files)
    if not isinstance(last.step, Decide):
        return store
    table = images.table.with_classes(last.step.classes)
    if ((table.labels == UNLABELLED) & (images.table.labels != UNLABELLED)).any():
        unknown = [name for name in images.table.classes if name not in table.classes]
        workers.note(f"not classes of the model, so left unlabelled: {', '.join(unknown[:10])}")
    return store.with_table(table)


def _check_fresh(model: Store, images: Store) -> None:
    if not images.graph.untouched:
        raise SdtoolError(f"apply needs freshly imported images, but {images.name} has other steps")
    roots = [node.step for node in model.graph.nodes if isinstance(node.step, Import)]
    if len({digest(root.settings) for root in roots}) > 1:
        raise SdtoolError(f"{model.name} joins stores that were imported with different options")
    theirs, ours = images.imported, model.imported
    same_scale = len(ours.shape) == 1 or not Layout(1, 1, 1, ours.dtype).mismatch(
        Header(1, 1, 1, theirs.dtype)
    )
    if tuple(theirs.shape) != tuple(ours.shape) or not same_scale:
        raise SdtoolError(
            f"{images.name} has rows of {describe_shape(theirs.shape)} {theirs.dtype}, but "
            f"{model.name} was made from {describe_shape(ours.shape)} {ours.dtype}"
        )
    if model.graph.fitted:
        leaked = images.table.test_rows_among(model.table.keys[model.table.training])
        leaked = leaked[~np.isin(images.table.keys[leaked], model.table.keys[model.table.test])]
        if len(leaked) and model.kind != "predictions":
            raise SdtoolError(
                f"{model.name} was fitted on {len(leaked):,} of the test rows of {images.name}, "
                f"such as {images.table.name(leaked[0])}"
            )
