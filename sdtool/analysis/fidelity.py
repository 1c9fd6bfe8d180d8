"""How closely one store's images match another's."""

import math

import numpy as np

from sdtool.core.arrays import Array, describe_shape
from sdtool.core.errors import SdtoolError
from sdtool.core.workers import Workers
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.store import Store


def require_comparable(store: Store, reference: Store) -> None:
    ours, theirs = ((len(each.table), *each.shape) for each in (store, reference))
    if ours != theirs:
        raise SdtoolError(
            f"{reference.name} is {describe_shape(theirs)}, not {describe_shape(ours)}"
        )


def psnr(store: Store, reference: Store, workers: Workers) -> str:
    """Over all pixels. The peak is 255 for 8-bit references, and otherwise their range."""
    runner, rows = Runner(reference.graph, workers), np.arange(len(store.table))
    ours, theirs = Runner(store.graph, workers).rows(rows), runner.rows(rows)

    def compare(batch: Array, part: slice) -> tuple[float, float, float]:
        truth = theirs.read(part)
        return np.square(batch - truth).sum(dtype=float), truth.min(), truth.max()

    errors, lows, highs = zip(*ours.map(compare, "comparing"), strict=True)
    peak = 255 if runner.dtype == np.uint8 else float(max(highs) - min(lows))
    error = sum(errors) / (len(rows) * ours.width)
    return f"PSNR: {10 * math.log10(peak**2 / error) if error and peak else math.inf:.2f} dB"
