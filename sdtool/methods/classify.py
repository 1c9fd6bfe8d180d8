"""The methods of `classify`."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from sdtool.core.arrays import Array, ceil_div, floats
from sdtool.core.errors import SdtoolError
from sdtool.core.rows import Rows
from sdtool.methods.search import Predictor, Settings, Validation
from sdtool.methods.training import Labelled, Training, rounded
from sdtool.solvers.linear import LinearProblem
from sdtool.solvers.ridge import KernelRidge, Ridge, centred_targets
from sdtool.steps.affine import Affine
from sdtool.steps.base import Step
from sdtool.steps.machines import Decide, KernelMachine, KernelRegression, Nearest

FACTORS = {"C": 4.0, "gamma": 2.0}
MOST_KERNEL_WORK = 2e15  # multiplies for one pass over all pairs of rows: hours on two cores
PART_SIZE = 20_000  # rows in one kernel matrix
USE_LINEAR = "use --method svm, or lower --samples"

# From rows and labels 0, 1, ..., the function from settings to a scoring step.
Learner = Callable[[Rows, Array], Callable[[Settings], Step]]


def _classifier(
    training: Training,
    learner: Learner,
    guess: Callable[[Array], Settings],
    trusted: bool = False,
    **given: float | None,
) -> list[Step]:
    """Choose the settings that were left out, and fit on all labelled rows."""
    data = training.labelled().kept()
    settings = {name: value for name, value in given.items() if value is not None}
    if free := {name: FACTORS[name] for name in given if name not in settings}:

        def trial(fit: Labelled, check: Array) -> Predictor:
            classes, labels = np.unique(fit.labels, return_inverse=True)
            solve, rows = learner(fit.rows, labels), Rows.of(check, training.workers)
            return lambda s: classes[rows.through(solve(s), classes.shape).array().argmax(1)]

        start = guess(data.rows.sample(500, training.rng).array())
        settings, reason = Validation(training, data, trial).climb(start | settings, free, trusted)
        for name in free:
            training.choose(name, settings[name], reason)
    classes, labels = np.unique(data.labels, return_inverse=True)
    return [learner(data.rows, labels)(settings), _decide(training, classes)]


def _spread(sample: Array) -> float:
    return float(sample.var(0, np.float64).sum()) or 1.0


def _linear_guess(sample: Array) -> Settings:
    return {"C": rounded(1 / _spread(sample))}


def _gaussian_guess(sample: Array) -> Settings:
    return {"C": 4.0, "gamma": rounded(0.5 / _spread(sample))}


def _intersection_guess(sample: Array) -> Settings:
    return {"C": rounded(16 / (float(sample.sum(1).mean()) or 1.0))}


def _decide(training: Training, trained: Array) -> Decide:
    missing = [name for label, name in enumerate(training.classes) if label not in trained]
    if missing:
        training.workers.note(f"never predicted, for want of a training row: {', '.join(missing)}")
    return Decide(training.classes, trained)


def _linear(training: Training, cost: float | None, solver: str, logistic: bool) -> list[Step]:
    def learner(rows: Rows, labels: Array) -> Callable[[Settings], Step]:
        problem = LinearProblem.of(rows, labels)
        return lambda s: Affine(*problem.solve(s["C"], logistic, solver, training.rng))

    return _classifier(training, learner, _linear_guess, C=cost)


def svm(training: Training, *, C: float | None = None, solver: str = "auto") -> list[Step]:
    return _linear(training, C, solver, logistic=False)


def logistic(training: Training, *, C: float | None = None, solver: str = "auto") -> list[Step]:
    return _linear(training, C, solver, logistic=True)


def ridge(training: Training, *, C: float | None = None) -> list[Step]:
    def learner(rows: Rows, labels: Array) -> Callable[[Settings], Step]:
        problem = Ridge(rows, labels)
        return lambda settings: Affine(*problem.solve(settings["C"]))

    return _classifier(training, learner, _linear_guess, C=C)


def rbf_ridge(
    training: Training,
    *,
    C: float | None = None,
    gamma: float | None = None,
    part_size: int = PART_SIZE,
) -> list[Step]:
    """Beyond `part_size` rows, the mean of the fits to equal parts (Zhang et al., 2013).

    Each part's loss counts as much as the whole set's would, or the mean would be too smooth.
    """
    count = _kernel_rows(training)
    size = kernel_ridge_bytes(count, training.source.width, part_size)
    training.workers.require(size, f"rbf-ridge on {count:,} rows", "lower --part-size")

    def learner(rows: Rows, labels: Array) -> Callable[[Settings], Step]:
        order, parts = np.argsort(labels, kind="stable"), ceil_div(len(rows), part_size)
        array, (targets, mean) = rows[order].array(), centred_targets(labels[order])
        problem = lru_cache(1)(lambda i, gamma: KernelRidge(array[i::parts], gamma, rows.workers))

        def solve(settings: Settings) -> Step:
            coefficients = np.empty(targets.shape, np.float32)
            cost, gamma = parts * settings["C"], settings["gamma"]
            for i in range(parts):
                coefficients[i::parts] = problem(i, gamma).solve(targets[i::parts], cost)
                if parts > 1:
                    problem.cache_clear()
            coefficients /= parts
            return KernelRegression(array, np.bincount(labels), coefficients, floats(mean), gamma)

        return solve

    def guess(sample: Array) -> Settings:
        return {"C": 32.0, "gamma": rounded(0.2 / _spread(sample))}

    # The guess is near a broad optimum, and a search on a sample favours too low a C for all rows.
    return _classifier(training, learner, guess, trusted=True, C=C, gamma=gamma)


def kernel_ridge_bytes(count: int, width: int, part_size: int) -> int:
    """One part's kernel matrix and its factor, and two copies of the rows."""
    return 8 * ceil_div(count, ceil_div(count, part_size)) ** 2 + 8 * count * width


def _kernel_rows(training: Training) -> int:
    """The number of labelled rows, if a kernel method can take that many."""
    count, width = len(training.labelled()), training.source.width
    if count**2 * width > MOST_KERNEL_WORK:
        raise SdtoolError(f"a kernel on {count:,} rows of {width:,} would take days; {USE_LINEAR}")
    training.workers.require(8 * count * width, "a kernel classifier", USE_LINEAR)
    return count


def _kernel_learner(training: Training) -> Learner:
    _kernel_rows(training)

    def learner(rows: Rows, labels: Array) -> Callable[[Settings], Step]:
        from sdtool.solvers.kernel_svm import KernelProblem

        array = rows.array()
        problem = lru_cache(1)(lambda gamma: KernelProblem(array, labels, gamma, rows.workers))

        def solve(settings: Settings) -> Step:
            gamma = settings.get("gamma")
            coefficients, offsets = problem(gamma).solve(settings["C"])
            support = np.flatnonzero(coefficients.any(1))
            support = support[np.argsort(labels[support], kind="stable")]
            counts = np.bincount(labels[support], minlength=len(offsets))
            return KernelMachine(array[support], counts, coefficients[support], offsets, gamma)

        return solve

    return learner


def rbf_svm(
    training: Training, *, C: float | None = None, gamma: float | None = None
) -> list[Step]:
    return _classifier(training, _kernel_learner(training), _gaussian_guess, C=C, gamma=gamma)


def spm_svm(training: Training, *, C: float | None = None) -> list[Step]:
    if training.signed and training.labelled().rows.sample(500, training.rng).array().min() < 0:
        raise SdtoolError("spm-svm needs histograms, but these rows have negative values")
    return _classifier(training, _kernel_learner(training), _intersection_guess, C=C)


def fit_nearest(data: Labelled) -> tuple[Nearest, Array]:
    """The step, and the class of each of its scores."""
    classes, counts = np.unique(data.labels, return_counts=True)
    data.rows.workers.require(2 * data.rows.nbytes, "nearest neighbours", USE_LINEAR)
    return Nearest(data.rows[np.argsort(data.labels, kind="stable")].array(), counts), classes


def nn(training: Training) -> list[Step]:
    nearest, classes = fit_nearest(training.labelled())
    return [nearest, _decide(training, classes)]
