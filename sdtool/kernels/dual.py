"""Dual coordinate descent for linear classifiers, with all of a row's problems in one visit.

The updates are those of Hsieh et al. (2008) for the squared hinge, and of Yu, Huang and Lin (2011)
for the logistic loss.
"""

from typing import NamedTuple

import numpy as np

from sdtool.core.arrays import Array
from sdtool.kernels.jit import inlined, kernel
from sdtool.kernels.vector import BLOCK, load_first, load_wide, scratch, splat_wide, store, total


class Problems(NamedTuple):
    """One class against the rest, for several classes."""

    weights: Array  # (classes, padded width), with the bias weight after the features
    duals: Array  # (classes, rows)
    awake: Array  # (classes, rows): False where the row is well past the margin
    labels: Array
    centre: Array
    bias: float  # the constant feature
    cost: float
    logistic: bool


@inlined
def _dot(left: Array, at: int, right: Array) -> float:
    even = odd = splat_wide(0.0)
    for i in range(0, len(right), BLOCK):
        even, odd = odd, even + load_wide(left, at + i) * load_wide(right, i)
    return total(even + odd)


@inlined
def _logistic_dual(old: float, margin: float, energy: float, cost: float) -> float:
    """Solve `energy · (α - old) + margin + logit(α / cost) = 0`, by bracketed Newton steps."""
    low, high = -margin - energy * (cost - old), -margin + energy * old
    logit = min(max(np.log(max(old, 1e-30) / max(cost - old, 1e-30)), low), high)
    share = 0.0
    for _ in range(50):
        share = 1 / (1 + np.exp(-logit))
        error = energy * (cost * share - old) + margin + logit
        if abs(error) < 1e-5:
            break
        low, high = (low, logit) if error > 0 else (logit, high)
        logit -= error / (energy * cost * share * (1 - share) + 1)
        if not low < logit < high:
            logit = (low + high) / 2
    return cost * share


@kernel
def visit(
    batch: Array, places: Array, rows: Array, classes: Array, problems: Problems, gains: Array
) -> None:
    """Update `classes` with each of `rows`, found at `batch[places]`. Add up the dual's gains."""
    weights, duals, awake, cost = problems.weights, problems.duals, problems.awake, problems.cost
    width, padded = batch.shape[1], weights.shape[1]
    whole = width // BLOCK * BLOCK
    row = scratch(padded)
    for n in range(len(rows)):
        i, at, energy = rows[n], places[n] * width, -1.0
        for c in classes:
            if not awake[c, i]:
                continue
            if energy < 0:
                for j in range(0, whole, BLOCK):
                    store(row, j, load_wide(batch, at + j) - load_wide(problems.centre, j))
                last = load_first(batch, at + whole, width - whole)
                store(row, whole, last - load_wide(problems.centre, whole))
                row[width] = problems.bias
                energy = _dot(row, 0, row)
            sign, old = 1.0 if problems.labels[i] == c else -1.0, duals[c, i]
            margin = sign * _dot(weights, c * padded, row)
            if problems.logistic:
                new = _logistic_dual(old, margin, energy, cost)
                curvature = energy + 4 / cost  # at least
            else:
                curvature = energy + 0.5 / cost
                new = max(old - (margin - 1 + old * 0.5 / cost) / curvature, 0.0)
                awake[c, i] = new > 0 or old > 0 or margin < 1.1
            if new != old:
                duals[c, i] = new
                gains[c] += 0.5 * curvature * (new - old) ** 2
                for j in range(0, padded, BLOCK):
                    moved = load_wide(row, j) * (sign * (new - old))
                    store(weights, c * padded + j, load_wide(weights, c * padded + j) + moved)
