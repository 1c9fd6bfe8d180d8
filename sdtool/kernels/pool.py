"""Separable pooling, fed one line of one block of maps at a time."""

from typing import NamedTuple

from sdtool.core.arrays import Array
from sdtool.kernels.jit import inlined
from sdtool.kernels.vector import BLOCK, Vector, load_wide, splat_wide, store

LOWEST = -3.4e38


class Taps(NamedTuple):
    """A sparse matrix by rows, with the border already folded into it."""

    bounds: Array
    place: Array
    weight: Array


class Pooling(NamedTuple):
    across: Taps  # for each output column, the input columns that it reads
    down: Taps  # for each input line, the output lines that it feeds
    maximum: bool


@inlined
def _combine(pooled: Vector, value: Vector, maximum: bool) -> Vector:
    return max(value, pooled) if maximum else pooled + value


@inlined
def pool_line(line: Array, y: int, pooling: Pooling, pooled: Array, at: int, maximum: bool) -> None:
    """Add input line `y`, `(parts, width, BLOCK)`, to `(parts, lines, columns, BLOCK)` at `at`."""
    across, down = pooling.across, pooling.down
    parts, lines, columns = pooled.shape[1:4]
    second = line.shape[1] * BLOCK
    for column in range(columns):
        # Both signs go together: two chains of additions hide each other's latency.
        positive = negative = splat_wide(LOWEST if maximum else 0.0)
        for tap in range(across.bounds[column], across.bounds[column + 1]):
            x, weight = across.place[tap] * BLOCK, across.weight[tap]
            positive = _combine(positive, weight * load_wide(line, x), maximum)
            if parts == 2:
                negative = _combine(negative, weight * load_wide(line, second + x), maximum)
        for tap in range(down.bounds[y], down.bounds[y + 1]):
            to, weight = at + (down.place[tap] * columns + column) * BLOCK, down.weight[tap]
            store(pooled, to, _combine(load_wide(pooled, to), weight * positive, maximum))
            if parts == 2:
                to += lines * columns * BLOCK
                store(pooled, to, _combine(load_wide(pooled, to), weight * negative, maximum))
