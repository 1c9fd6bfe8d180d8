"""Sequential minimal optimisation of an SVM's dual, on a working set (Fan, Chen and Lin, 2005).

With signed weights `w = y·α` in `[low, high]`, the dual's gradient is `y - K w`.
"""

import numpy as np

from sdtool.core.arrays import Array
from sdtool.kernels.jit import inlined, kernel


@inlined
def _peak(values: Array) -> int:
    """`argmax` of positive floats. They sort as their bits do, and integer maxima vectorise."""
    bits, best = values.view(np.int32), np.int64(0)
    for i in range(len(bits)):
        best = max(best, np.int64(bits[i]) << 32 | i)
    return int(best & 0xFFFFFFFF)


@kernel
def _solve_block(
    gram: Array, weights: Array, gradient: Array, low: Array, high: Array, tolerance: float
) -> None:
    size = len(weights)
    diagonal, merit = np.diag(gram).copy(), np.empty(size, np.float32)
    base = np.float32(1 + 2 * np.abs(gradient).max())  # keeps every merit positive
    for _ in range(20 * size):
        for t in range(size):
            merit[t] = gradient[t] + base if weights[t] < high[t] else np.float32(0)
        i = _peak(merit)
        top, row, open_gaps = gradient[i], gram[i], 0
        for t in range(size):
            gap = top - gradient[t] if weights[t] > low[t] else np.float32(0)
            curvature = max(diagonal[i] + diagonal[t] - np.float32(2) * row[t], np.float32(1e-12))
            merit[t] = gap * gap / curvature if gap > 0 else np.float32(0)
            open_gaps += int(gap > np.float32(tolerance))
        if not open_gaps or weights[i] >= high[i]:
            return
        j = _peak(merit)
        curvature = max(diagonal[i] + diagonal[j] - 2 * row[j], 1e-12)
        up, down = high[i] - weights[i], weights[j] - low[j]
        step = np.float32(min((top - gradient[j]) / curvature, up, down))
        weights[i] = high[i] if step >= up else weights[i] + step
        weights[j] = low[j] if step >= down else weights[j] - step
        other = gram[j]
        for t in range(size):
            gradient[t] -= step * (row[t] - other[t])


@kernel
def optimality(weights: Array, gradient: Array, bounds: Array) -> tuple[float, float]:
    """By how much the worst two rows violate the optimality conditions, and the offset."""
    top, bottom, total, free = -np.inf, np.inf, 0.0, 0
    for t in range(len(weights)):
        rises, falls = weights[t] < bounds[1, t], weights[t] > bounds[0, t]
        top = max(top, gradient[t] if rises else -np.inf)
        bottom = min(bottom, gradient[t] if falls else np.inf)
        if rises and falls:
            total, free = total + gradient[t], free + 1
    return top - bottom, total / free if free else (top + bottom) / 2


@kernel
def begin(positives: int, size: int, cost: float) -> tuple[Array, Array, Array]:
    """Weights of zero, their gradient and their bounds. The positive rows come first."""
    gradient, bounds = np.ones(size, np.float32), np.zeros((2, size), np.float32)
    for t in range(size):
        gradient[t] = 1 if t < positives else -1
        bounds[int(t < positives), t] = cost * gradient[t]
    return np.zeros(size, np.float32), gradient, bounds


@kernel
def improve(
    cache: Array,
    slots: Array,
    working: Array,
    weights: Array,
    gradient: Array,
    bounds: Array,
    tolerance: float,
) -> None:
    """Optimise the `working` rows, whose kernel rows are `cache[slots]`, and update gradients."""
    size = len(working)
    gram = np.empty((size, size), np.float32)
    for a in range(size):
        row = cache[slots[a]]
        for b in range(a, size):
            gram[a, b] = gram[b, a] = row[working[b]]
    local = weights[working]
    _solve_block(gram, local, gradient[working], bounds[0][working], bounds[1][working], tolerance)
    for a in range(size):
        change, row = local[a] - weights[working[a]], cache[slots[a]]
        if change != 0:
            weights[working[a]] = local[a]
            for t in range(len(gradient)):
                gradient[t] -= change * row[t]
