"""How sparse codes are, and what they cost."""

import time
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sdtool.analysis.figures import log_scale, new_figure
from sdtool.core.arrays import Array
from sdtool.core.workers import Workers
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.store import Store

SAMPLE_VALUES = 50_000_000


def analyze_sparsity(store: Store, seed: int, workers: Workers) -> tuple[dict[str, Any], Figure]:
    """On a sample of the rows. The speed is measured only if the codes are deferred."""
    runner = Runner(store.graph, workers)
    rows = runner.rows(np.arange(len(store.table)))
    index = rows.sample(max(8, SAMPLE_VALUES // rows.width), np.random.default_rng(seed)).index
    example = np.abs(runner.read(index[:4])).ravel()  # This also loads the kernels.

    def count(batch: Array) -> int:
        return int(np.count_nonzero(batch != 0))

    start = time.perf_counter()
    nonzeros = sum(map(count, runner.batches(index)))
    seconds = time.perf_counter() - start
    figures = {"non-zero %": 100 * nonzeros / (len(index) * rows.width)}
    if rows.home == "steps":
        figures["images/s"] = len(index) / seconds
    figure = new_figure(5, 3.2)
    axes = figure.add_subplot(xlabel="magnitude", ylabel="codes")
    axes.hist(example, 60)
    log_scale(axes, "y")
    return {"figures": figures, "codes": store.graph.nodes[-1].id}, figure
