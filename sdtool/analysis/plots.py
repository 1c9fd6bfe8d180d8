"""What `plot` draws."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sdtool.analysis.figures import captioned, displayable, label, mosaic, new_figure
from sdtool.analysis.neighbors import Neighbors
from sdtool.analysis.originals import original_images
from sdtool.analysis.score import Score
from sdtool.core.arrays import Array
from sdtool.core.errors import SdtoolError
from sdtool.core.workers import Workers
from sdtool.pipeline.decoding import decode
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.store import FilterStore, Provenance, Store, require_kind
from sdtool.steps.topography import Topography

MOST_NAMED_CLASSES = 110


@dataclass(frozen=True)
class View:
    workers: Workers
    count: int | None = None
    row: int = 0
    images: Store | None = None  # where the original pictures are
    seed: int = 0

    def rows(self, store: Store, usual: int) -> Array:
        if self.row >= len(store.table):
            raise SdtoolError(f"{store.name} has only {len(store.table):,} rows")
        return np.arange(len(store.table))[self.row :][: self.count or usual]

    def originals(self, store: Store, rows: Array) -> list[Array]:
        images = original_images(store, rows, self.images, self.workers)
        return [displayable(image) for image in images]


def filters(store: FilterStore, view: View) -> Figure:
    pools = Topography.of(store.bank.model)
    tiles = [displayable(tile, signed=True) for tile in store.bank.filters[: view.count or 1024]]
    return mosaic(tiles, pools.grid[1] if pools and pools.grid[0] > 1 else None)


def curve(store: FilterStore, view: View) -> Figure:
    if store.bank.curve is None:
        raise SdtoolError(f"{store.name} was not learned, so it has no learning curve")
    values, figure = store.bank.curve, new_figure(6, 3.5)
    span = max(1, len(values) // 25)
    axes = figure.add_subplot(xlabel="step", ylabel="objective")
    axes.plot(values, color="0.8")
    axes.plot(
        np.arange(len(values) - span + 1) + span // 2,
        np.convolve(values, np.ones(span) / span, "valid"),
    )
    return figure


def samples(store: FilterStore, view: View) -> Figure:
    from sdtool.analysis.likelihood import draw_samples

    drawn = draw_samples(store, view.count or 64, view.seed)
    return mosaic([displayable(image, like=drawn) for image in drawn])


def images(store: Store, view: View) -> Figure:
    rows, table = view.rows(store, 48), store.table
    tiles = [
        displayable(batch[0])
        for batch in map(Runner(store.graph, view.workers).read, rows[:, None])
    ]
    classes = [*table.classes, "(no label)"]
    return captioned(
        tiles, [f"{label(table.name(r))}\n{label(classes[table.labels[r]])}" for r in rows]
    )


def maps(store: Store, view: View) -> Figure:
    values = Runner(store.graph, view.workers).read(view.rows(store, 1)[:1])[0]
    signed = store.graph.signed(store.graph.head)
    channels = range(values.shape[2])[: view.count or 256]
    return mosaic([displayable(values[..., [k]], signed) for k in channels])


def reconstructions(store: Store, view: View) -> Figure:
    rows, rebuilt = view.rows(store, 24), decode(store, Provenance("decode"))
    pairs = (
        Runner(store.graph, view.workers, store.graph.signal()),
        Runner(rebuilt.graph, view.workers),
    )
    tiles, captions = [], []
    for row in rows:
        original, copy = (runner.read(np.array([row]))[0] for runner in pairs)
        tiles += [displayable(original), displayable(copy, like=original)]
        captions += [label(store.table.name(row)), "reconstruction"]
    return captioned(tiles, captions)


def _score(store: Store, view: View) -> Score:
    if not (score := Score.of(store, view.workers)):
        raise SdtoolError(f"{store.name} has no labelled test rows")
    return score


def confusion(store: Store, view: View) -> Figure:
    score = _score(store, view)
    counts, side = score.confusion, min(3.5 + 0.25 * len(score.classes), 14)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    figure = new_figure(side + 1, side)
    axes = figure.add_subplot(
        xlabel="predicted", ylabel="true", title=f"accuracy {score.accuracy:.2%}"
    )
    figure.colorbar(
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of the true class"
    )
    if len(counts) <= MOST_NAMED_CLASSES:
        names, size = list(map(label, score.classes)), 9 if len(counts) <= 40 else 6
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=size)
        axes.set_yticks(range(len(names)), names, fontsize=size)
    for true, guess in zip(*np.nonzero(counts if len(counts) <= 20 else 0 * counts), strict=True):
        colour = "white" if shares[true, guess] > 0.5 else "black"
        axes.text(
            guess, true, str(counts[true, guess]), ha="center", va="center", color=colour, size=7
        )
    return figure


def mistakes(store: Store, view: View) -> Figure:
    score = _score(store, view)
    lead = score.scores.max(1) - score.scores[np.arange(len(score.rows)), score.labels]
    wrong = np.flatnonzero(score.predicted != score.labels)
    worst = wrong[np.argsort(-lead[wrong], kind="stable")][: view.count or 32]
    if not len(worst):
        return captioned([np.ones((1, 1, 3))], ["no mistakes"])
    names = [label(name, 20) for name in score.classes]
    captions = [
        f"{label(store.table.name(row))}\nis {names[true]}\nread as {names[guess]}"
        for row, true, guess in zip(
            score.rows[worst], score.labels[worst], score.predicted[worst], strict=True
        )
    ]
    return captioned(view.originals(store, score.rows[worst]), captions)


def contact_sheet(found: Neighbors, view: View) -> Figure:
    """A line for each of the first queries: itself, and then its neighbours."""
    tiles, captions = [], []
    for query, rows, distances in list(
        zip(found.queries, found.rows, found.distances, strict=True)
    )[:16]:
        own = view if found.asked is found.store else View(view.workers)
        tiles += own.originals(found.asked, np.array([query])) + view.originals(found.store, rows)
        captions.append(f"query\n{label(found.asked.table.name(query))}")
        captions += [
            f"{d:.3g}\n{label(found.store.table.name(r))}"
            for r, d in zip(rows, distances, strict=True)
        ]
    return captioned(tiles, captions, found.rows.shape[1] + 1)


# The first plot of a kind is its default.
PLOTS: dict[str, tuple[str, Callable[[Any, View], Figure]]] = {
    "filters": ("filters", filters),
    "curve": ("filters", curve),
    "samples": ("filters", samples),
    "images": ("images", images),
    "maps": ("maps", maps),
    "reconstructions": ("maps", reconstructions),
    "confusion": ("predictions", confusion),
    "mistakes": ("predictions", mistakes),
}


def draw(store: Store | FilterStore, what: str | None, view: View) -> Figure:
    plots = [PLOTS[what]] if what else list(PLOTS.values())
    require_kind(store, dict(plots), f"plot --what {what}" if what else "plot")
    return next(function for kind, function in plots if kind == store.kind)(store, view)
