"""The operations that change a store's rows or their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sdtool.core.arrays import Array
from sdtool.core.errors import SdtoolError, UsageError
from sdtool.core.partition import deal_folds, hold_out, hold_out_share
from sdtool.core.table import TEST, TRAIN, UNLABELLED, RowTable
from sdtool.core.workers import Workers
from sdtool.pipeline.store import Provenance, Store, require_kind
from sdtool.steps.structure import Augment, Identity, Select

DEFAULT_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Split:
    test_share: float | None = None
    train_per_class: int | None = None
    test_per_class: int | None = None
    classes: Sequence[str] | None = None
    fold: tuple[int, int] | None = None
    drop_test: bool = False
    keep_unused: bool = False


def _require_unfitted(store: Store, verb: str) -> None:
    if store.graph.fitted:
        stage = next(node.made.stage for node in store.graph.nodes if node.made.fitted)
        raise SdtoolError(
            f"{verb} must come before any fit, but {store.name} has been through {stage}"
        )


def split(store: Store, how: Split, made: Provenance, seed: int, workers: Workers) -> Store:
    """Test rows never become training rows."""
    _require_unfitted(store, "split")
    if how.fold and how.test_share:
        raise UsageError("--fold and --test-share exclude each other")
    table, rng = store.table, np.random.default_rng(seed)
    kept = (table.split == TRAIN) | (not how.drop_test)
    if how.classes:
        if unknown := [name for name in how.classes if name not in table.classes]:
            raise SdtoolError(f"{store.name} has no class {unknown[0]!r}")
        chosen = table.with_classes([name for name in table.classes if name in how.classes])
        kept &= (chosen.labels != UNLABELLED) | (table.labels == UNLABELLED)
        table = chosen
    labelled = kept & (table.labels != UNLABELLED)
    tested = kept & (table.split == TEST)
    pool = np.flatnonzero(labelled & ~tested)
    held = _held_out(table, pool, how, (tested & labelled).any(), rng) if len(pool) else pool
    # The whole of a group goes, its unlabelled rows too.
    tested |= kept & np.isin(table.groups, table.groups[held])

    unused = np.zeros(len(table), bool)
    for side, most in ((~tested, how.train_per_class), (tested, how.test_per_class)):
        if most:
            unused[_beyond(table.labels, np.flatnonzero(labelled & side), most, rng)] = True
    kept &= ~unused | (how.keep_unused & ~tested)
    rows = np.concatenate([np.flatnonzero(kept & ~tested), np.flatnonzero(kept & tested)])
    if not len(rows):
        raise SdtoolError("that split leaves no rows")
    labels = np.where(unused, UNLABELLED, table.labels).astype(np.int32)
    table = replace(table, split=tested.astype(np.uint8), labels=labels)[rows]
    _note_gaps(table, workers)
    return store.with_graph(store.graph.add(Select(rows), made)).with_table(table)


def _held_out(
    table: RowTable, pool: Array, how: Split, has_test: bool, rng: np.random.Generator
) -> Array:
    """Those of the labelled training rows, `pool`, that become test rows."""
    labels, groups = table.labels[pool], table.groups[pool]
    counts = np.bincount(labels)
    if how.fold:
        if (available := len(np.unique(groups))) < how.fold[1]:
            raise SdtoolError(f"{how.fold[1]} folds need as many groups, and there are {available}")
        return pool[deal_folds(labels, groups, how.fold[1], rng) == how.fold[0]]
    if has_test and not how.test_share:
        return pool[:0]
    if len(np.unique(groups)) < 2:
        raise SdtoolError("the labelled rows are all of one group, so none can be held out")
    if how.test_share or not (how.train_per_class or how.test_per_class):
        return pool[hold_out_share(labels, groups, how.test_share or DEFAULT_TEST_SHARE, rng)]
    spare = np.maximum(counts - (how.train_per_class or 1), 0)
    wanted = spare if how.train_per_class else np.minimum(spare, how.test_per_class or 0)
    return pool[hold_out(labels, groups, wanted, rng)]


def _beyond(labels: Array, rows: Array, most: int, rng: np.random.Generator) -> Array:
    """All but a random `most` of each class."""
    shuffled = rows[np.lexsort((rng.permutation(len(rows)), labels[rows]))]
    rank = np.arange(len(rows)) - np.searchsorted(labels[shuffled], labels[shuffled])
    return shuffled[rank >= most]


def _note_gaps(table: RowTable, workers: Workers) -> None:
    if not table.classes:
        workers.note("there are no labels, so no rows are held out")
    for side, rows in (("training", table.training), ("test", table.test)):
        absent = np.setdiff1d(np.arange(len(table.classes)), table.labels[rows])
        if len(absent):
            workers.note(f"no {side} row for: {', '.join(table.classes[i] for i in absent)}")


def augment(
    store: Store, flip: bool, shift: int, copies: int, made: Provenance, seed: int
) -> Store:
    """Add moved copies of the labelled training images. Each keeps its original's group and key."""
    _require_unfitted(store, "augment")
    require_kind(store, ["images"], "augment")
    if shift >= min(store.shape[:2]):
        raise SdtoolError(f"--shift {shift} would move the images out of their frame")
    table, rng = store.table, np.random.default_rng(seed)
    originals = table.training[table.labels[table.training] != UNLABELLED]
    originals = originals if len(originals) else table.training
    moves = np.zeros((copies, len(originals), 3), np.int16)
    moves[::2, :, 0] = flip
    moves[:, :, 1:] = rng.integers(-shift, shift + 1, (copies, len(originals), 2))
    rows = np.concatenate([table.training, np.tile(originals, copies), table.test])
    padding = [(len(table.training), len(table.test)), (0, 0)]
    step = Augment(rows, np.pad(moves.reshape(-1, 3), padding))
    return store.with_graph(store.graph.add(step, made)).with_table(table[rows])


def relabel(store: Store, source: Store, made: Provenance) -> Store:
    """The source's labels and names, matched by image. The split and the groups stay."""
    if len(store.graph.labels_seen):
        raise SdtoolError(f"a step of {store.name} has used the old labels; relabel its input")
    ours, theirs = store.table, source.table
    by_name = {
        pair: row
        for row, pair in enumerate(zip(theirs.keys.tolist(), theirs.names.tolist(), strict=True))
    }
    by_key = {key: row for (key, _), row in by_name.items()}
    pairs = zip(ours.keys.tolist(), ours.names.tolist(), strict=True)
    rows = np.array([by_name.get(pair, by_key.get(pair[0], -1)) for pair in pairs])
    if (rows < 0).any():
        raise SdtoolError(f"{source.name} lacks the image {ours.name(int(rows.argmin()))}")
    table = replace(
        ours, labels=theirs.labels[rows], names=theirs.names[rows], classes=theirs.classes
    )
    return store.with_graph(store.graph.add(Identity(), made)).with_table(table)
