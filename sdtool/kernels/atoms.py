"""Single atoms, filters placed on a signal: the moves of coordinate descent and of learning.

A residual's lines are padded to whole vectors and read aligned, and the filters are read shifted,
so that each store is forwarded to the next load. Atoms that pass an edge wrap round.
"""

from typing import NamedTuple

import numpy as np

from sdtool.core.arrays import Array, aligned_zeros, ceil_div
from sdtool.kernels.jit import inlined, kernel
from sdtool.kernels.vector import BLOCK, LANES, largest, load, load_first, splat, store, total


class Atoms(NamedTuple):
    filters: Array  # (K, h, LANES + w * C + LANES), zero at both ends
    energy: Array  # (K,) squared norms
    tops: Array  # the first line of each line of windows
    lefts: Array  # the flat offset in a line of each column of windows
    lines: Array  # flat offsets of the lines, repeated so that windows can wrap
    inside: Array  # 1 along a line, and 0 in its padding
    length: int  # of a line, unpadded


def pack_atoms(filters: Array, tops: Array, lefts: Array, height: int, width: int) -> Atoms:
    count, size, _, channels = filters.shape
    padded = np.pad(filters.reshape(count, size, -1), [(0, 0), (0, 0), (LANES, LANES)])
    inside = aligned_zeros(ceil_div(width * channels, LANES) * LANES)
    inside[: width * channels] = 1
    lines = np.tile(np.arange(height) * len(inside), 2)
    energy = np.square(padded).sum((1, 2))
    return Atoms(padded, energy, tops, lefts * channels, lines, inside, width * channels)


@inlined
def _match(residual: Array, atoms: Atoms, k: int, top: int, left: int) -> float:
    _, height, padded = atoms.filters.shape
    run = padded - 2 * LANES
    a = b = c = d = splat(0.0)  # Four sums take turns, to hide each other's latency.
    while left + run > 0:
        for x in range(max(left, 0) // LANES * LANES, min(left + run, atoms.length), LANES):
            at = k * height * padded + LANES + x - left
            for i in range(height):
                product = load(residual, atoms.lines[np.uintp(top + i)] + x)
                a, b, c, d = b, c, d, a + product * load(atoms.filters, at + i * padded)
        left -= atoms.length
    return total((a + b) + (c + d))


@inlined
def _subtract(residual: Array, atoms: Atoms, k: int, top: int, left: int, amount: float) -> None:
    _, height, padded = atoms.filters.shape
    run = padded - 2 * LANES
    while left + run > 0:
        for x in range(max(left, 0) // LANES * LANES, min(left + run, atoms.length), LANES):
            at, scale = k * height * padded + LANES + x - left, load(atoms.inside, x) * amount
            for i in range(height):
                to = atoms.lines[np.uintp(top + i)] + x
                store(
                    residual, to, load(residual, to) - scale * load(atoms.filters, at + i * padded)
                )
        left -= atoms.length


@kernel
def _with_violators(maps: Array, active: Array, penalty: float) -> Array:
    """`active`, and at each position the idle atom that would lower the objective most."""
    count, flat = maps.shape[2], maps.reshape(-1)
    flat[active] = 0
    found = np.empty(len(flat) // count, np.intp)
    strength, used = np.empty(len(found), np.float32), 0
    for start in range(0, len(flat), count):
        peaks = abs(load_first(flat, start, count))
        for k in range(BLOCK, count, BLOCK):
            peaks = max(peaks, abs(load_first(flat, start + k, count - k)))
        peak = largest(peaks)
        if peak > penalty:
            k = 0
            while k < count - 1 and abs(flat[start + k]) != peak:
                k += 1
            found[used], strength[used] = start + k, peak
            used += 1
    # Strongest first, roughly: most of the weaker ones are then explained, and stay at zero.
    working = np.empty(len(active) + used, np.intp)
    working[: len(active)] = active
    filled, ceiling = len(active), np.float32(np.inf)
    floor = strength[:used].max() if used else np.float32(0)
    while filled < len(working):
        floor = np.float32(0.8) * floor if floor > penalty and floor > 1e-30 else np.float32(-1)
        for i in range(used):
            if floor < strength[i] <= ceiling:
                working[filled] = found[i]
                filled += 1
        ceiling = floor
    return working


@kernel
def _by_filter(index: Array, filters: Array, count: int) -> Array:
    """A counting sort. Each filter then stays in the first-level cache for a run of atoms."""
    starts, out = np.zeros(count + 1, np.intp), np.empty_like(index)
    for i in range(len(index)):
        starts[filters[i] + 1] += 1
    starts = np.cumsum(starts)
    for i in range(len(index)):
        out[starts[filters[i]]] = index[i]
        starts[filters[i]] += 1
    return out


@kernel
def descend(
    maps: Array,
    codes: Array,
    residual: Array,
    active: Array,
    atoms: Atoms,
    penalty: float,
    sweeps: int,
    relaxation: float,
) -> tuple[Array, float]:
    """Sweeps of coordinate descent over one image's non-zero codes and its best new candidates.

    `maps` is the residual's correlation with the filters. `active` lists the non-zero codes by
    flat index. Returns the new list, and the objective.
    """
    _, width, count = codes.shape
    flat = codes.reshape(-1)
    index = _with_violators(maps, active, penalty)
    used = len(index)
    places, values = np.empty((used, 3), np.int32), np.empty(used, np.float32)
    for i in range(used):
        position, k = divmod(np.uint32(index[i]), np.uint32(count))
        y, x = divmod(np.uint32(position), np.uint32(width))
        places[i, 0], places[i, 1], places[i, 2] = k, atoms.tops[y], atoms.lefts[x]
        values[i] = flat[index[i]]
        flat[index[i]] = 0

    inverse = np.float32(1) / atoms.energy
    for sweep in range(sweeps):
        kept, rate = 0, np.float32(relaxation if 0 < sweep < sweeps - 1 else 1)
        for i in range(used):
            k, top, left, old = places[i, 0], places[i, 1], places[i, 2], values[i]
            step = rate * inverse[k]
            target = old + step * _match(residual, atoms, k, top, left)
            limit = step * np.float32(penalty)
            new = target - min(max(target, -limit), limit)
            if new != old:
                _subtract(residual, atoms, k, top, left, new - old)
            places[kept, 0], places[kept, 1], places[kept, 2] = k, top, left
            index[kept], values[kept] = index[i], new
            kept += new != 0 or (old != 0 and sweep < sweeps - 1)
        used = kept

    objective = 0.0
    for i in range(used):
        flat[index[i]] = values[i]
        objective += penalty * abs(values[i])
    for value in residual.reshape(-1):
        objective += 0.5 * value * value
    return _by_filter(index[:used], places[:, 0], count), objective


@kernel
def add_gradient(
    codes: Array, residual: Array, active: Array, atoms: Atoms, pull: Array, usage: Array
) -> None:
    """Add minus the filters' gradient to `pull`, and the codes' squares to `usage`."""
    _, width, count = codes.shape
    _, height, padded = pull.shape
    run = padded - 2 * LANES
    for index in active:
        position, k = divmod(index, count)
        y, column = divmod(position, width)
        value, top, left = codes[y, column, k], atoms.tops[y], atoms.lefts[column]
        usage[k] += value * value
        while left + run > 0:
            for x in range(max(left, 0) // LANES * LANES, min(left + run, atoms.length), LANES):
                for i in range(height):
                    at = (k * height + i) * padded + LANES + x - left
                    error = load(residual, atoms.lines[top + i] + x)
                    store(pull, at, load(pull, at) + value * error)
            left -= atoms.length


@kernel
def overlap_add(patches: Array, tops: Array, lefts: Array, size: int, out: Array) -> None:
    """Add `(N, rows, columns, size * w * C)` patches into `(N, H, W * C)` at flat `lefts`."""
    _, height, length = out.shape
    run = patches.shape[3] // size
    for n in range(len(patches)):
        for y in range(len(tops)):
            for i in range(size):
                line = out[n, (tops[y] + i) % height]
                for x in range(len(lefts)):
                    left, source = np.uintp(lefts[x]), np.uintp(i * run)
                    fits = np.uintp(min(run, length - lefts[x]))
                    for j in range(fits):
                        line[left + j] += patches[n, y, x, source + j]
                    for j in range(fits, np.uintp(run)):
                        line[j - fits] += patches[n, y, x, source + j]
