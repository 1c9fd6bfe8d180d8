"""Linear classifiers, each class against the rest, with liblinear's objective:

    min ½‖w‖² + C Σ loss(yᵢ · w·[xᵢ - centre, bias])

The loss is the squared hinge or the logistic one. All the solvers reach the same optimum.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sdtool.core.arrays import Array, aligned_zeros, ceil_div, floats, slices
from sdtool.core.rows import Rows
from sdtool.solvers.newton import losses, newton
from sdtool.solvers.scatter import combine_rows, gram_matrix, rounding_noise

if TYPE_CHECKING:
    from sdtool.kernels.dual import Problems

SPARSE_SHARE = 0.1  # of values that are not zero; centring would fill such rows
SMALL_VALUES = 500_000
LIBLINEAR_BYTES = 16 + 2 * 8  # a non-zero value: liblinear's copy, and the two made on the way
TOLERANCE = 1e-3  # of the duality gap
MOST_EPOCHS = 2000
MOST_NEWTON_WIDTH = 2048
SPAN_ROWS_A_CLASS = 50  # with more, the Gram matrix costs more than it saves
MOST_SPAN_COST = 2e4  # of C · a row's energy · √rows, at which rounding moves C by about 4%


class Linear(NamedTuple):
    """Scores are `rows @ weights + bias`."""

    weights: Array
    bias: Array


@dataclass(frozen=True)
class LinearProblem:
    rows: Rows
    labels: Array
    centre: Array
    bias: float  # as long as a typical row, so that the scale of the rows does not matter
    nonzeros: int

    @classmethod
    def of(cls, rows: Rows, labels: Array) -> "LinearProblem":
        def survey(batch: Array, _: slice) -> Array:
            power = np.vecdot(batch, batch).sum(dtype=float)
            return np.append(batch.sum(0), [power, np.count_nonzero(batch != 0)])

        totals = rows.sum(survey) / len(rows)
        mean, power, nonzeros = totals[:-2], totals[-2], totals[-1]
        if nonzeros <= SPARSE_SHARE * rows.width:
            return cls(rows, labels, floats(0 * mean), power**0.5 or 1.0, int(nonzeros * len(rows)))
        centre, spread = floats(mean), power - mean @ mean
        if spread < 1e-3 * power:  # The difference above has lost its digits.
            spread = float(rows.sum(lambda batch, _: np.square(batch - centre).sum())) / len(rows)
        return cls(rows, labels, centre, spread**0.5 or 1.0, rows.width * len(rows))

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def suits_liblinear(self) -> bool:
        sparse = self.nonzeros <= SPARSE_SHARE * self.rows.width * len(self.rows)
        fits = LIBLINEAR_BYTES * self.nonzeros <= self.rows.workers.memory // 2
        return fits and (sparse or self.nonzeros * self.classes <= SMALL_VALUES)

    def suits_span(self, cost: float) -> bool:
        """Few wide rows, and a cost at which their Gram matrix's rounding does not matter."""
        count, affordable = len(self.rows), (self.rows.workers.memory / 64) ** 0.5
        few = count <= min(self.rows.width // 3, SPAN_ROWS_A_CLASS * self.classes, affordable)
        return few and cost * self.bias**2 * count**0.5 <= MOST_SPAN_COST

    @cached_property
    def coordinates(self) -> Array:
        """The centred rows in a basis of their span: a lower triangle with the same products."""
        gram = gram_matrix(self.rows, self.centre)
        gram[np.diag_indices_from(gram)] += rounding_noise(gram) or 1.0
        return np.linalg.cholesky(gram)

    def uncentred(self, weights: Array) -> Linear:
        """From `(classes, width + 1)` weights of the centred rows and the constant feature."""
        features = weights[:, : self.rows.width].T
        offsets = weights[:, self.rows.width] * self.bias - self.centre.astype(float) @ features
        return Linear(floats(features), floats(offsets))

    def solve(self, cost: float, logistic: bool, solver: str, rng: np.random.Generator) -> Linear:
        if solver == "liblinear" or (solver == "auto" and self.suits_liblinear):
            weights = _liblinear(self, cost, logistic)
        elif self.suits_span(cost):
            weights = _within_span(self, cost, logistic, rng)
        else:
            weights = _dual_descent(self, cost, logistic, rng)
        # With two classes, the second problem is the first with its signs changed.
        return self.uncentred(
            np.vstack([weights[0], -weights[0]]) if self.classes == 2 else weights
        )


def _liblinear(problem: LinearProblem, cost: float, logistic: bool) -> Array:
    from liblinear import liblinear, liblinearutil
    from scipy import sparse

    rows = problem.rows
    rows.workers.require(LIBLINEAR_BYTES * problem.nonzeros, "liblinear", "use --solver dense")
    liblinear.jit_enabled = False  # It would compile a helper anew in every process.
    parts = rows.map(lambda batch, _: sparse.csr_matrix(batch - problem.centre))
    data = liblinear.problem(problem.labels, sparse.vstack(list(parts), "csr"))
    # The primal solvers need no random numbers, and have no hidden cap on their iterations.
    options = f"-s {0 if logistic else 2} -c {cost!r} -B {float(problem.bias)!r} -e 1e-4 -q"
    model = liblinearutil.train(data, liblinear.parameter(options))
    order = np.array(model.get_labels())
    columns = 1 if len(order) == 2 else len(order)
    weights = np.ctypeslib.as_array(model.w, (rows.width + 1, columns)).T.copy()
    return weights * (1 if order[0] == 0 else -1) if columns == 1 else weights[np.argsort(order)]


def _within_span(
    problem: LinearProblem, cost: float, logistic: bool, rng: np.random.Generator
) -> Array:
    """The weights lie in the rows' span, which is far narrower than a few wide rows are."""
    from scipy.linalg import solve_triangular

    factor, count = problem.coordinates, len(problem.rows)
    narrow = replace(
        problem, rows=Rows.of(factor, problem.rows.workers), centre=floats(0 * factor[0])
    )
    weights = _dual_descent(narrow, cost, logistic, rng)
    amounts = solve_triangular(factor.T, weights[:, :count].T)
    return np.column_stack(
        [combine_rows(problem.rows, problem.centre, amounts).T, weights[:, count]]
    )


def _dual_descent(
    problem: LinearProblem, cost: float, logistic: bool, rng: np.random.Generator
) -> Array:
    """Epochs over the rows that still matter, until each class's duality gap is small."""
    from sdtool.kernels.dual import Problems, visit
    from sdtool.kernels.vector import BLOCK

    rows, workers = problem.rows, problem.rows.workers
    count = 1 if problem.classes == 2 else problem.classes
    padded = ceil_div(rows.width + 1, BLOCK) * BLOCK
    centre = aligned_zeros(padded)
    centre[: rows.width] = problem.centre
    workers.require(9 * len(rows) * count + 4 * padded * count, "the solver", "lower --samples")
    state = Problems(
        aligned_zeros(count, padded),
        np.zeros((count, len(rows))),
        np.ones((count, len(rows)), bool),
        problem.labels.astype(np.intp),
        centre,
        float(problem.bias),
        float(cost),
        logistic,
    )
    resident = rows.read() if rows.home == "memory" else None
    unsolved, gaps = np.arange(count), np.full(count, cost * len(rows))

    def sweep(batch: Array, places: Array, order: Array) -> Array:
        def share(classes: Array) -> Array:
            gains = np.zeros(count)
            visit(batch, places, order, classes, state, gains)
            return gains

        shares = np.array_split(unsolved, min(workers.threads, len(unsolved)))
        return np.sum(list(workers.map(share, shares)), 0)

    # Narrow rows get as many epochs as Newton's method would cost, which then finishes the job.
    narrow = rows.width <= min(MOST_NEWTON_WIDTH, len(rows) // 2, (workers.memory / 64) ** 0.5)
    epochs = 20 + rows.width // 6 if narrow else MOST_EPOCHS
    for _ in workers.progress(range(epochs), "fitting", None):
        order = rng.permutation(len(rows))
        order = order[state.awake[np.ix_(unsolved, order)].any(0)]
        if resident is not None:
            gains = sweep(resident, order, order)
        else:
            parts = [order[part] for part in slices(len(order), rows.blocks()[0].stop)]
            batches = zip(workers.map(rows.read, parts), parts, strict=True)
            gains = sum((sweep(b, np.arange(len(b)), part) for b, part in batches), np.zeros(count))
        # A check reads every row, so it waits until the epochs gain little beside the last gaps.
        if gains[unsolved].sum() <= 0.01 * gaps[unsolved].sum():
            primal, dual = _objectives(problem, state, unsolved)
            gaps[unsolved] = primal - dual
            unsolved = unsolved[primal - dual > TOLERANCE * primal]
            if not len(unsolved):
                return state.weights
    if narrow:
        weights = state.weights[:, : rows.width + 1]
        found = workers.map(
            lambda c: newton(problem, c, weights[c], cost, logistic), unsolved.tolist()
        )
        weights[unsolved] = list(found)
    else:
        workers.note(f"the solver stopped after {epochs} epochs, short of its optimum; lower -C")
    return state.weights


def _objectives(problem: LinearProblem, state: "Problems", classes: Array) -> tuple[Array, Array]:
    """The primal and dual objectives of those classes. Wakes the rows that matter again."""
    from sdtool.kernels.matmul import Packed

    linear, cost = problem.uncentred(state.weights[classes]), state.cost
    packed = Packed(linear.weights)

    def loss(batch: Array, part: slice) -> Array:
        signs = np.where(problem.labels[part] == classes[:, None], 1.0, -1.0)
        margins = signs * (packed.product(batch) + linear.bias).T
        if not state.logistic:
            state.awake[classes, part] = (margins < 1.1) | (state.duals[classes, part] > 0)
        return losses(margins, state.logistic).sum(1)

    half_norms, duals = np.square(state.weights[classes]).sum(1, float) / 2, state.duals[classes]
    if state.logistic:
        share = np.clip(duals / cost, 1e-15, 1 - 1e-15)
        conjugate = -cost * (share * np.log(share) + (1 - share) * np.log1p(-share))
    else:
        conjugate = duals - duals**2 / (4 * cost)
    return half_norms + cost * problem.rows.sum(loss), conjugate.sum(1) - half_norms
