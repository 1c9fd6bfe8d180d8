"""`import` beside a plain Pillow loop."""

import numpy as np
from PIL import Image

from benchmarks.harness import Bench, Line, ours, theirs
from sdtool.formats.sources import Request
from sdtool.pipeline.importing import import_rows
from sdtool.pipeline.runner import Runner


def jpeg(bench: Bench):
    folder = bench.data / "101_ObjectCategories"

    def plain():
        pictures = (Image.open(path).convert("RGB") for path in sorted(folder.glob("*/*.jpg")))
        return np.stack(
            [picture.resize((96, 96), Image.Resampling.BILINEAR) for picture in pictures]
        )

    def imported():
        store = import_rows(Request((folder,), size=(96, 96), fit="stretch"), "", bench.workers)
        return np.concatenate(
            list(Runner(store.graph, bench.workers).batches(np.arange(len(store.table))))
        )

    (slow, expected), (fast, found) = theirs(plain), ours(imported)
    assert (difference := np.abs(found[::10].astype(np.int16) - expected[::10]).mean()) < 3
    command = bench.command(f"sdtool import {folder} --size 96 --fit stretch")
    yield Line(
        f"`import --size 96`, {len(found):,} JPEG photographs",
        "a Pillow loop",
        fast,
        slow,
        2,
        command,
        f"{difference:.1f} levels apart",
    )
