"""Newton's method on a linear classifier's primal, for narrow rows that dual descent is slow on."""

from typing import TYPE_CHECKING

import numpy as np

from sdtool.core.arrays import Array, floats

if TYPE_CHECKING:
    from sdtool.solvers.linear import LinearProblem

TOLERANCE = 1e-5  # of the objective, that a step expects to gain
MOST_STEPS = 100


def losses(margins: Array, logistic: bool) -> Array:
    return np.logaddexp(0, -margins) if logistic else np.square(np.maximum(1 - margins, 0))


def _derivatives(margins: Array, logistic: bool) -> tuple[Array, Array]:
    if logistic:
        wrong = np.exp(-np.logaddexp(0, margins))
        return -wrong, wrong * (1 - wrong)
    return -2 * np.maximum(1 - margins, 0), 2.0 * (margins < 1)


def newton(
    problem: "LinearProblem", label: int, start: Array, cost: float, logistic: bool
) -> Array:
    """The weights of one class against the rest."""
    signs = np.where(problem.labels == label, 1.0, -1.0)

    def margins_of(weights: Array) -> Array:
        linear = problem.uncentred(weights[None])
        scores = problem.rows.map(lambda batch, _: batch @ linear.weights + linear.bias)
        return signs * np.concatenate(list(scores))[:, 0]

    def objective(weights: Array, margins: Array) -> float:
        return weights @ weights / 2 + cost * losses(margins, logistic).sum()

    def moments(batch: Array, part: slice) -> Array:
        """The loss's Hessian, and below it the gradient."""
        slope, curve = _derivatives(margins[part], logistic)
        used = np.flatnonzero(slope)
        rows = np.full((len(used), len(start)), problem.bias, np.float32)
        rows[:, :-1] = batch[used] - problem.centre
        scaled = rows * floats(np.sqrt(curve[used, None]))
        return np.vstack([scaled.T @ scaled, floats((slope * signs[part])[used]) @ rows])

    weights = start.astype(float)
    margins = margins_of(weights)
    for _ in range(MOST_STEPS):
        totals, now = cost * problem.rows.sum(moments), objective(weights, margins)
        gradient = weights + totals[-1]
        step = np.linalg.solve(np.eye(len(weights)) + totals[:-1], -gradient)
        if -gradient @ step <= TOLERANCE * now:
            break
        change, length = margins_of(step), 1.0
        while length > 1e-6 and objective(weights + length * step, margins + length * change) > now:
            length /= 2
        weights, margins = weights + length * step, margins + length * change
    return weights
