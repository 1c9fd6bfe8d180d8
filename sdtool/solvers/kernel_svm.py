"""Kernel SVMs, one for each pair of classes, with LIBSVM's objective and stopping rule.

    min ½ Σ αᵢαⱼyᵢyⱼK(xᵢ, xⱼ) - Σ αᵢ,  with 0 ≤ αᵢ ≤ C and Σ αᵢyᵢ = 0

Each round takes the rows that violate the optimality conditions most, gets their kernel rows with
one matrix product, and solves for them alone, as ThunderSVM does (Wen et al., 2018). The cache of
kernel rows changes the time, and never the result.
"""

import threading
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sdtool.core.arrays import Array, floats, slices
from sdtool.core.errors import SdtoolError
from sdtool.core.workers import Workers
from sdtool.kernels.smo import begin, improve, optimality
from sdtool.solvers.similarity import Similarity, kernel_matrix, kernel_origin

WORKING_SET = 256
TOLERANCE = 0.01  # of the margins, which are about 1
MOST_ROUNDS = 100_000
SHARED_GRAM_ROWS = 6000  # up to here, one kernel matrix serves all the pairs
ADVICE = "use --method svm, or lower --samples"


class Machine(NamedTuple):
    coefficients: Array  # (rows, classes): each row's α against each other class
    offsets: Array  # (classes, classes)


class _KernelCache:
    """Kernel rows, of which the longest unused make way."""

    def __init__(self, compute: Callable[[Array], Array], values: Array, workers: Workers):
        self.compute, self.workers = compute, workers
        self.values, (capacity, size) = values, values.shape
        self.slot_of = np.full(size, -1)
        self.row_in = np.full(capacity, -1)
        self.last_use = np.zeros(capacity, int)

    def slots(self, rows: Array) -> Array:
        now, slots = self.last_use.max() + 1, self.slot_of[rows]
        self.last_use[slots[slots >= 0]] = now
        missing = rows[slots < 0]
        if len(missing):
            free = np.argsort(self.last_use, kind="stable")[: len(missing)]
            evicted = self.row_in[free]
            self.slot_of[evicted[evicted >= 0]] = -1
            self.slot_of[missing], self.row_in[free], self.last_use[free] = free, missing, now

            def fill(part: slice) -> None:
                self.values[free[part]] = self.compute(missing[part])

            self.workers.run(fill, slices(len(missing), 64))
        return self.slot_of[rows]


def _solve_pair(
    values: Array, slots: Callable[[Array], Array], positives: int, cost: float
) -> tuple[Array, float]:
    """The signed weights `y·α`, and the offset. Row i's kernel row is `values[slots(i)]`."""
    size, quarter = values.shape[1], WORKING_SET // 4
    weights, gradient, bounds = begin(positives, size, float(cost))
    working, precision = np.arange(size), TOLERANCE / 2
    fresh = working[:0]
    for _ in range(MOST_ROUNDS):
        violation, offset = optimality(weights, gradient, bounds)
        if violation < TOLERANCE:
            return weights, offset
        if size > WORKING_SET:
            rising = np.where(weights < bounds[1], gradient, -np.inf)
            falling = np.where(weights > bounds[0], gradient, np.inf)
            # The last round's newcomers stay: without them the rounds undo each other.
            rising[fresh], falling[fresh] = -np.inf, np.inf
            worst = [np.argpartition(side, quarter)[:quarter] for side in (-rising, falling)]
            staying, fresh = fresh, np.union1d(*worst)
            working, precision = np.union1d(staying, fresh), max(TOLERANCE / 2, violation / 10)
        improve(values, slots(working), working, weights, gradient, bounds, precision)
    raise SdtoolError("the kernel SVM did not converge; lower -C")


class KernelProblem:
    """Rows, labels and a kernel, ready to be solved for any C."""

    def __init__(self, rows: Array, labels: Array, gamma: float | None, workers: Workers):
        self.rows, self.gamma, self.workers = rows, gamma, workers
        self.origin = kernel_origin(rows, gamma)
        self.members = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
        self.gram: Array | None = None
        self.spare = workers.memory * 3 // 4 - rows.nbytes
        gram_bytes = 4 * len(rows) ** 2
        if len(rows) <= SHARED_GRAM_ROWS and 3 * (gram_bytes + rows.nbytes) <= self.spare:
            self.gram, self.spare = kernel_matrix(rows, gamma, workers), self.spare - gram_bytes

    def _kernel_rows(self, pair: Array) -> Callable[[Array | slice], Array]:
        """From places among a pair's rows, their kernel values with all of those rows."""
        if (gram := self.gram) is not None:
            return lambda i: gram[pair[i, None], pair]
        rows = self.rows[pair]
        rows -= self.origin
        stored = Similarity(rows)
        return lambda i: stored.kernel(rows[i], self.gamma)

    def solve(self, cost: float) -> Machine:
        classes, workers = len(self.members), self.workers
        pairs = list(combinations(range(classes), 2))
        largest = sum(sorted(map(len, self.members))[-2:])
        copies = 2 * largest * self.rows[0].nbytes
        least = copies + 2 * 4 * largest * WORKING_SET
        workers.require((self.rows.nbytes + least) * 4 / 3, "the kernel SVM", ADVICE)
        # Pairs run side by side if there is room. Otherwise the threads share each pair's kernel.
        lanes = workers.threads if len(pairs) > 1 and least * workers.threads <= self.spare else 1
        cache_bytes = self.spare // lanes - copies - 4 * largest * WORKING_SET
        capacity = min(largest, max(WORKING_SET, cache_bytes // (4 * largest)))
        lane = threading.local()
        machine = Machine(
            np.zeros((len(self.rows), classes), np.float32), np.zeros((classes,) * 2, np.float32)
        )

        def solve_pair(pair: tuple[int, int]) -> None:
            first, second = (self.members[label] for label in pair)
            rows = np.concatenate([first, second])
            compute, size = self._kernel_rows(rows), len(rows)
            if size <= WORKING_SET:
                values = floats(compute(slice(None)))
                weights, offset = _solve_pair(values, lambda i: i, len(first), cost)
            else:
                if not hasattr(lane, "room"):  # Used again for each pair: fresh pages are slow.
                    lane.room = np.empty(largest * capacity, np.float32)
                values = lane.room[: size * min(size, capacity)].reshape(-1, size)
                slots = _KernelCache(compute, values, workers).slots
                weights, offset = _solve_pair(values, slots, len(first), cost)
            machine.coefficients[first, pair[1]] = weights[: len(first)]
            machine.coefficients[second, pair[0]] = -weights[len(first) :]
            machine.offsets[pair], machine.offsets[pair[::-1]] = offset, -offset

        if lanes > 1 and largest > WORKING_SET:
            workers.run(solve_pair, pairs, "fitting the SVM")
        else:
            for pair in workers.progress(pairs, "fitting the SVM", len(pairs)):
                solve_pair(pair)
        return machine
