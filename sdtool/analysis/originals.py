"""Finding the pictures behind a store's rows, which written stores no longer hold."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from sdtool.core.arrays import Array
from sdtool.core.errors import SdtoolError
from sdtool.core.workers import Workers
from sdtool.pipeline.load import load_rows
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.store import Store
from sdtool.pipeline.storefile import StoreFile
from sdtool.steps.structure import Select


def original_images(store: Store, rows: Array, images: Store | None, workers: Workers) -> Array:
    """The pictures behind some rows: from `images`, or the store, or a store of them beside it."""
    if images is None and store.graph.nodes[0].rows is not None:
        selections = [i for i, n in enumerate(store.graph.nodes) if isinstance(n.step, Select)]
        return Runner(store.graph, workers, max(selections, default=0)).read(rows)
    keys = store.table.keys[rows]
    for candidate in [images] if images else _image_stores_beside(store):
        order = np.argsort(candidate.table.keys, kind="stable")
        found = order[np.searchsorted(candidate.table.keys, keys, sorter=order) % len(order)]
        if (candidate.table.keys[found] == keys).all():
            return Runner(candidate.graph, workers).read(found)
    raise SdtoolError(
        f"{images.name} lacks some images of {store.name}"
        if images
        else f"{store.name} no longer has its images; name the store that does with --images"
    )


def _image_stores_beside(store: Store) -> Iterator[Store]:
    path = store.files[0].path if store.files else None
    for other in sorted(path.parent.glob("*.h5")) if path else []:
        with suppress(SdtoolError):
            if StoreFile.open(other).hdf5.attrs["kind"] == "images":
                images = load_rows(other, "")
                if images.imported.content == store.imported.content and images.graph.untouched:
                    yield images
