"""Convolutional matching pursuit (Mallat and Zhang, 1993), with only local updates."""

import numpy as np

from sdtool.core.arrays import Array
from sdtool.kernels.jit import inlined, kernel
from sdtool.kernels.vector import BLOCK, largest, load_first, load_wide, store, store_first

CELL = 8 * BLOCK  # values whose peak is kept as one number


@inlined
def _refresh(maps: Array, peaks: Array, y: int, start: int, stop: int) -> None:
    """Recompute the peaks of the cells of line `y` that touch `start:stop`."""
    length = maps.shape[1]
    for cell in range(start // CELL, (stop - 1) // CELL + 1):
        at, size = y * length + cell * CELL, min(CELL, length - cell * CELL)
        whole = size // BLOCK * BLOCK
        peak = abs(load_first(maps, at + whole, size - whole))
        for i in range(0, whole, BLOCK):
            peak = max(peak, abs(load_wide(maps, at + i)))
        peaks[y, cell] = largest(peak)


@inlined
def _subtract(maps: Array, to: int, overlaps: Array, at: int, size: int, amount: float) -> None:
    whole = size // BLOCK * BLOCK
    for i in range(0, whole, BLOCK):
        store(maps, to + i, load_wide(maps, to + i) - amount * load_wide(overlaps, at + i))
    to, at, rest = to + whole, at + whole, size - whole
    store_first(
        maps, to, load_first(maps, to, rest) - amount * load_first(overlaps, at, rest), rest
    )


@inlined
def _argmax(values: Array) -> int:
    best, peak = 0, abs(values[0])
    for i in range(1, len(values)):
        if abs(values[i]) > peak:
            best, peak = i, abs(values[i])
    return best


@kernel
def pursue(batch: Array, overlaps: Array, atoms: int, circular: bool) -> None:
    """Replace each image's correlation maps with its codes."""
    _, height, width, count = batch.shape
    _, tall, wide, _ = overlaps.shape
    length = width * count
    peaks = np.empty((height, -(-length // CELL)), np.float32)
    line_peaks = np.empty(height, np.float32)
    chosen, amounts = np.empty((atoms, 2), np.intp), np.empty(atoms, np.float32)
    for row in range(len(batch)):
        maps = batch[row].reshape(height, length)
        for y in range(height):
            _refresh(maps, peaks, y, 0, length)
            line_peaks[y] = peaks[y, _argmax(peaks[y])]
        for atom in range(atoms):
            top = _argmax(line_peaks)
            cell = _argmax(peaks[top]) * CELL
            where = cell + _argmax(maps[top, cell : cell + CELL])
            column, k = divmod(where, count)
            amount = maps[top, where] / overlaps[k, tall // 2, wide // 2, k]
            chosen[atom, 0], chosen[atom, 1], amounts[atom] = top, where, amount
            for i in range(tall):
                y = top + i - tall // 2
                if not (circular or 0 <= y < height):
                    continue
                y %= height
                for turn in range(-1, 2) if circular else range(1):
                    first = (column - wide // 2 + turn * width) * count
                    start, stop = max(first, 0), min(first + wide * count, length)
                    if start < stop:
                        at = (k * tall + i) * wide * count + start - first
                        _subtract(maps, y * length + start, overlaps, at, stop - start, amount)
                        _refresh(maps, peaks, y, start, stop)
                peak = np.float32(0)
                for cell in range(peaks.shape[1]):
                    peak = max(peak, peaks[y, cell])
                line_peaks[y] = peak
        maps.fill(0)
        for atom in range(atoms):
            maps[chosen[atom, 0], chosen[atom, 1]] += amounts[atom]
