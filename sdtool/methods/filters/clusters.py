"""Filters from clustering patches, or simply from drawing them (Coates, Lee and Ng, 2011)."""

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sdtool.core.arrays import Array
from sdtool.core.rows import Rows
from sdtool.methods.filters.bank import FilterBank, Size, chosen_size, unit_norm
from sdtool.methods.filters.patches import CONTRAST_FLOOR, Patches, draw_patches
from sdtool.methods.training import Training

if TYPE_CHECKING:
    from sdtool.kernels.matmul import Packed


def _patches(
    training: Training,
    size: Size | None,
    count: int | None,
    usual: int,
    normalize: str | None,
    *floors: float,
) -> tuple[Patches, bool]:
    """The patches, and whether only their directions matter."""
    size = chosen_size(training, size, 5)
    normalize = normalize or training.choose("normalize", "none" if size == (1, 1) else "both")
    return draw_patches(training, size, count, usual, normalize, *floors), normalize != "none"


def _distinct(patches: Patches, count: int, directions: bool) -> Array:
    """Random patches, unlike while there are enough; none of the faint half as directions."""
    values = patches.values[: 50 * count]
    if directions:
        energy = np.vecdot(values, values)
        values = values[energy >= np.median(energy)]
    first = np.sort(
        np.unique(values @ np.sqrt(np.arange(2.0, values.shape[1] + 2)), return_index=True)[1]
    )
    chosen = values[np.resize(first, count)]
    return unit_norm(chosen) if directions else chosen


def _bank(
    patches: Patches, centres: Array, directions: bool, curve: Array | None = None
) -> FilterBank:
    """The encoder's largest output is that of the nearest centre."""
    step = patches.correlate(centres, None if directions else -np.vecdot(centres, centres) / 2)
    model = {
        "ranks": True,
        "patches": True,
        "whitened": patches.whitening is not None,
        "contrast_floor": patches.contrast_floor,
    }
    return FilterBank(centres.reshape(-1, *patches.shape), (step,), model, curve)


def _assign(centres: "Packed", offsets: Array | None, batch: Array, _: slice) -> Array:
    """Each centre's sum of patches and their number; in the last row's last column, the error."""
    from scipy import sparse

    scores, rows = centres.product(batch), np.arange(len(batch))
    if offsets is None:  # A direction serves both signs, which `pool` splits again.
        nearest = np.abs(scores).argmax(1)
        amounts, explained = scores[rows, nearest], np.square(scores[rows, nearest])
    else:
        nearest = (scores := scores - offsets).argmax(1)
        amounts, explained = np.ones(len(batch), np.float32), 2 * scores[rows, nearest]
    totals = np.zeros((centres.columns + 1, batch.shape[1] + 1), np.float32)
    totals[:-1, :-1] = sparse.csr_array((amounts, (nearest, rows)), scores.shape[::-1]) @ batch
    totals[:-1, -1] = np.bincount(nearest, minlength=centres.columns)
    totals[-1, -1] = (np.vecdot(batch, batch) - explained).sum()
    return totals


def kmeans(
    training: Training,
    *,
    count: int = 256,
    size: Size | None = None,
    normalize: str | None = None,
    floor: float = 0.1,
    contrast_floor: float = CONTRAST_FLOOR,
    patches: int | None = None,
    epochs: float = 10,
) -> FilterBank:
    """Lloyd's algorithm. Normalised patches are clustered by direction, others by distance."""
    from sdtool.kernels.matmul import Packed

    drawn, directions = _patches(
        training, size, patches, max(50_000, 100 * count), normalize, floor, contrast_floor
    )
    centres, curve = _distinct(drawn, count, directions), np.zeros(math.ceil(epochs))
    rows = Rows.of(drawn.values, training.workers)
    for number, rng in training.loop(len(curve), {"centres": centres, "curve": curve}, "k-means"):
        offsets = None if directions else np.vecdot(centres, centres) / 2
        totals = rows.sum(partial(_assign, Packed(centres.T), offsets))
        sums, sizes, curve[number] = totals[:-1, :-1], totals[:-1, -1], totals[-1, -1] / len(rows)
        empty = sizes == 0
        sums[empty], sizes[empty] = drawn.values[rng.integers(len(rows), size=empty.sum())], 1
        centres[:] = unit_norm(sums) if directions else sums / sizes[:, None]
    return _bank(drawn, centres, directions, curve)


def sample(
    training: Training,
    *,
    count: int = 256,
    size: Size | None = None,
    normalize: str | None = None,
    floor: float = 0.1,
    contrast_floor: float = CONTRAST_FLOOR,
    patches: int | None = None,
) -> FilterBank:
    drawn, directions = _patches(
        training, size, patches, max(50_000, 10 * count), normalize, floor, contrast_floor
    )
    return _bank(drawn, _distinct(drawn, count, directions), directions)
