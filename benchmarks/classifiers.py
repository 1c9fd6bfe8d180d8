"""Projections and classifiers beside scikit-learn and liblinear."""

import numpy as np
from liblinear import liblinear, liblinearutil
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.harness import THREADS, Bench, Line, ours, theirs
from sdtool.core.rows import Rows
from sdtool.methods import classify
from sdtool.methods.training import Training
from sdtool.solvers.eigen import principal_components
from sdtool.solvers.linear import LinearProblem

TRAIN, TEST = slice(50_000), slice(50_000, None)


def pca(bench: Bench):
    rows = bench.rows("pooled.h5", 50_000)

    def captured(axes) -> float:
        return float((rows @ axes).var(0, np.float64).sum())

    def peer(power: int, extra: int):
        return PCA(
            256, svd_solver="randomized", iterated_power=power, n_oversamples=extra, random_state=0
        ).fit(rows)

    best = captured(peer(7, 100).components_.T)
    enough = []
    for power, extra in [(0, 600), (1, 128), (1, 256), (2, 10), (2, 64), (3, 10)]:
        seconds, model = theirs(lambda: peer(power, extra), 0)
        if (share := captured(model.components_.T) / best) >= 0.995:
            enough.append((seconds, share, f"scikit-learn, {power} power steps, {extra} extra"))
    slow, their_share, name = min(enough)
    fast, found = ours(
        lambda: principal_components(Rows.of(rows, bench.workers), 256, np.random.default_rng(0))
    )
    share = captured(found.axes) / best
    assert share >= 0.995, share
    command = bench.command("sdtool project pooled.h5 --dims 256")
    yield Line(
        "`project --method pca`, 50,000×6,272 to 256",
        name,
        fast,
        slow,
        2,
        command,
        f"{share:.2%} and {their_share:.2%} of the variance",
    )


def fit_and_predict(bench: Bench, method, rows, labels, **settings):
    step = method(Training.of(rows[TRAIN], labels[TRAIN], workers=bench.workers), **settings)[0]
    return bench.running(rows[TEST], step, keep=True)().argmax(1)


def nearest(bench: Bench):
    rows, labels = bench.rows("descriptors.h5"), bench.rows("descriptors.h5", column="labels")
    model = KNeighborsClassifier(1, algorithm="brute", n_jobs=THREADS)
    slow, expected = theirs(lambda: model.fit(rows[TRAIN], labels[TRAIN]).predict(rows[TEST]))
    fast, found = ours(lambda: fit_and_predict(bench, classify.nn, rows, labels))
    assert (agreement := np.mean(found == expected)) > 0.999
    command = bench.command("sdtool classify descriptors.h5 --method nn")
    yield Line(
        "`classify --method nn`, 10,000 in 50,000×256",
        "scikit-learn, brute force",
        fast,
        slow,
        2,
        command,
        f"{agreement:.2%} agree",
    )


LIBLINEAR = (
    "import numpy, scipy.sparse, liblinear.liblinearutil as u; d = numpy.load('arrays.npz'); "
    "u.train(d['y'], scipy.sparse.csr_matrix(d['x']), '-s 1 -B 1 -e 9 -c 0.001 -q')"
)


def linear_svm(bench: Bench, cost: float = 4.0):
    rows, labels = bench.rows("pooled.h5", 10_000), bench.rows("pooled.h5", 10_000, "labels")
    problem = LinearProblem.of(Rows.of(rows, bench.workers), labels)
    centred, signs = rows - problem.centre, np.where(labels[:, None] == np.arange(10), 1, -1)

    def objective(weights) -> float:
        margins = signs * (centred @ np.float32(weights[:-1]) + problem.bias * weights[-1])
        return float(
            np.square(weights).sum() / 2 + cost * np.square(np.maximum(1 - margins, 0)).sum()
        )

    def solve():
        fresh = LinearProblem.of(Rows.of(rows, bench.workers), labels)
        return fresh.solve(cost, False, "auto", np.random.default_rng(0))

    fast, linear = ours(solve)
    reached = objective(
        np.vstack([linear.weights, (linear.bias + problem.centre @ linear.weights) / problem.bias])
    )
    matrix = sparse.csr_matrix(centred)  # The peer's fast path; making it is not timed.

    def peer(options: str):
        model = liblinearutil.train(
            liblinear.problem(labels, matrix),
            liblinear.parameter(f"{options} -c {cost} -B {problem.bias} -q"),
        )
        return np.ctypeslib.as_array(model.w, (rows.shape[1] + 1, 10))[
            :, np.argsort(model.get_labels())
        ]

    enough = []
    for solver, tolerances in (("-s 1", (0.3, 0.1, 0.03, 0.01)), ("-s 2", (0.01, 0.001))):
        for options in (f"{solver} -e {tolerance}" for tolerance in tolerances):
            seconds, weights = theirs(lambda: peer(options), 0)
            if objective(weights) <= 1.001 * reached:
                enough.append((seconds, objective(weights), options))
            if enough and (enough[-1][2] == options or seconds > enough[0][0]):
                break
    slow, their_objective, options = min(enough)
    assert reached <= 1.001 * their_objective
    command, memory = bench.shell(
        f"sdtool classify {bench.put('in.h5', x=rows, y=labels)} -C {cost} -o out.h5"
    )
    their_memory = bench.shell(f'python -c "{LIBLINEAR}"')[1]
    excess = reached / their_objective - 1
    check = f"objective {excess:+.3%}; {memory >> 20}M against {their_memory >> 20}M"
    yield Line(
        "`classify --method svm`, 10,000×6,272",
        f"liblinear `{options}`",
        fast,
        slow,
        10,
        command,
        check,
    )
