"""Projections and classifiers, against scikit-learn, LIBSVM and liblinear."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from naive import assert_close
from scipy import linalg
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeClassifier
from sklearn.svm import SVC

from sdtool.core.errors import SdtoolError
from sdtool.core.resources import MIB
from sdtool.core.rows import Rows
from sdtool.core.workers import Workers
from sdtool.methods import classify, project
from sdtool.methods.search import Validation
from sdtool.methods.training import Training
from sdtool.solvers.eigen import discriminant_axes, principal_components
from sdtool.solvers.linear import LinearProblem


def blobs(count, width, classes, apart=0.5):
    rng = np.random.default_rng(0)
    labels = rng.permutation(count) % classes
    return np.float32(
        apart * rng.standard_normal((classes, width))[labels]
        + rng.standard_normal((count, width))
        + 3
    ), labels


def decaying(count, width):
    rng = np.random.default_rng(0)
    return np.float32(rng.standard_normal((count, width)) / np.arange(1, width + 1) ** 0.7 + 2)


@pytest.mark.parametrize("count, width", [(300, 40), (40, 300)])
def test_pca_is_exact_for_tall_and_wide_rows(count, width):
    rows = decaying(count, width)
    ours, peer = (
        principal_components(Rows.of(rows, Workers()), 10, None),
        PCA(10, svd_solver="full").fit(rows.astype(float)),
    )
    assert_close(ours.axes, peer.components_.T, 1e-3)
    assert_close(ours.variances, peer.explained_variance_, 1e-4)


def test_large_pca_captures_the_variance_and_ignores_the_threads():
    rows = decaying(5000, 1600)
    one, two = (
        principal_components(Rows.of(rows, Workers(n)), 40, np.random.default_rng(0))
        for n in (1, 2)
    )
    assert np.array_equal(one.axes, two.axes)
    assert_close(one.axes.T @ one.axes, np.eye(40))
    assert (rows @ one.axes).var(0).sum() > 0.995 * np.linalg.eigvalsh(np.cov(rows.T, ddof=0))[
        -40:
    ].sum()


@pytest.mark.parametrize("power", [0.5, 1])
def test_whitened_components_have_that_power_of_their_variance(power):
    rows = decaying(300, 8)
    plain, white = (project.pca(Training.of(rows), whiten=w)(5)(None)(rows) for w in (None, power))
    assert_close(white.var(0, ddof=1), plain.var(0, ddof=1) ** (1 - power), 1e-4)


def test_pca_keeps_only_what_the_rows_span():
    rows = np.repeat(decaying(50, 3), 4, 1)
    assert principal_components(Rows.of(rows, Workers()), 10, None).axes.shape == (12, 3)


def test_lde_solves_the_eigenproblem_over_all_pairs():
    rows, labels = blobs(45, 6, 3, 2)
    labels[:5] = 0
    differences, same = (rows[:, None] - rows).astype(float), labels[:, None] == labels
    within, between = (differences[mask].T @ differences[mask] for mask in (same, ~same))
    expected = linalg.eigh(between, within)[1][:, :-3:-1]
    found = discriminant_axes(Rows.of(rows, Workers()), labels, 1e-9)[:, :2]
    np.testing.assert_allclose(
        np.abs(1 - np.diag(cdist(found.T, expected.T, "cosine"))), 1, atol=1e-4
    )


@settings(max_examples=15)
@given(st.integers(6, 2500), st.integers(1, 40), st.integers(2, 5))
def test_nearest_neighbour_scores_are_distances(count, width, classes):
    rows, labels = blobs(count + 9, width, classes)
    step = classify.nn(Training.of(rows[9:], labels[9:]))[0]
    distances = cdist(rows[:9], rows[9:])
    expected = np.array([distances[:, labels[9:] == c].min(1) for c in np.unique(labels[9:])]).T
    np.testing.assert_allclose(np.square(step(rows[:9])), np.square(expected), atol=1e-4)


@pytest.mark.parametrize("count, width", [(200, 20), (30, 90)])
def test_ridge(count, width):
    rows, labels = blobs(count, width, 4)
    peer = RidgeClassifier(alpha=1 / (2 * 0.1)).fit(rows.astype(float), labels)
    assert_close(
        classify.ridge(Training.of(rows, labels), C=0.1)[0](rows),
        peer.decision_function(rows),
        1e-4,
    )


@pytest.mark.parametrize("count", [50, 1700])
def test_kernel_ridge(count):
    rows, labels = blobs(count + 20, 12, 3)
    training, targets = Training.of(rows[20:], labels[20:]), 2 * np.eye(3)[labels[20:]] - 1
    peer = KernelRidge(alpha=1 / (2 * 4), kernel="rbf", gamma=0.05)
    expected = peer.fit(rows[20:], targets - targets.mean(0)).predict(rows) + targets.mean(0)
    assert_close(classify.rbf_ridge(training, C=4.0, gamma=0.05)[0](rows), expected, 1e-3)


def test_kernel_ridge_on_many_rows_averages_its_parts():
    rows, labels = blobs(120, 12, 3)
    order, settings = np.argsort(labels, kind="stable"), {"C": 4.0, "gamma": 0.05}
    parts = [Training.of(rows[order[i::2]], labels[order[i::2]]) for i in (0, 1)]
    expected = np.mean([classify.rbf_ridge(part, C=8.0, gamma=0.05)[0](rows) for part in parts], 0)
    (step, _) = classify.rbf_ridge(Training.of(rows, labels), part_size=70, **settings)
    assert_close(step(rows), expected, 1e-4)


def pair_margins(step, rows):
    support = step.support(rows)
    margins = support - support.transpose(0, 2, 1) + step.offsets
    confidence = margins.mean(2)
    scores = (margins > 0).sum(2) + confidence / (2 * np.abs(confidence) + 2)
    np.testing.assert_allclose(step(rows), scores, atol=1e-5)
    return margins[:, *np.triu_indices(len(step.counts), 1)]


@pytest.mark.parametrize("count, classes", [(90, 3), (1500, 2), (1500, 4)])
def test_rbf_svm_has_libsvms_margins(count, classes):
    rows, labels = blobs(count, 12, classes)
    step = classify.rbf_svm(Training.of(rows, labels), C=2.0, gamma=0.05)[0]
    peer = SVC(C=2, gamma=0.05, decision_function_shape="ovo", tol=1e-5).fit(rows, labels)
    expected = (
        -peer.decision_function(rows)[:, None] if classes == 2 else peer.decision_function(rows)
    )
    np.testing.assert_allclose(pair_margins(step, rows), expected, atol=0.03)


def test_intersection_svm_has_libsvms_margins():
    rows, labels = blobs(400, 37, 3)
    rows = np.abs(rows) / 100
    gram = np.minimum(rows[:, None], rows).sum(2)
    peer = SVC(C=5, kernel="precomputed", decision_function_shape="ovo", tol=1e-5).fit(gram, labels)
    step = classify.spm_svm(Training.of(rows, labels), C=5.0)[0]
    np.testing.assert_allclose(pair_margins(step, rows), peer.decision_function(gram), atol=0.03)


def test_kernel_svm_is_the_same_in_little_memory():
    rows, labels = blobs(3000, 10, 3)
    labels[:2000] = 0
    roomy, cramped = (
        classify.rbf_svm(
            Training.of(rows, labels, workers=Workers(2, size * MIB)), C=2.0, gamma=0.1
        )[0]
        for size in (999, 10)
    )
    assert np.array_equal(roomy.coefficients, cramped.coefficients)


def test_a_kernel_svm_that_would_take_days_is_refused():
    count = 3_000_000
    rows = Rows(None, np.arange(count), (256,), Workers(), "disk")
    with pytest.raises(SdtoolError, match="days; use --method svm"):
        classify.rbf_svm(
            Training(rows, np.arange(count) % 2, np.arange(count), np.zeros(count, bool))
        )


def linear_objective(problem, linear, cost, logistic):
    rows = problem.rows.read()
    margins = np.where(problem.labels[:, None] == np.arange(problem.classes), 1, -1) * (
        rows @ linear.weights + linear.bias
    )
    loss = np.logaddexp(0, -margins) if logistic else np.maximum(1 - margins, 0) ** 2
    bias_weights = (linear.bias + problem.centre @ linear.weights) / problem.bias
    return (np.square(linear.weights).sum() + np.square(bias_weights).sum()) / 2 + cost * loss.sum()


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize(
    "count, width, classes, cost",
    [(600, 32, 2, 0.05), (600, 45, 5, 1.0), (60, 200, 3, 0.01), (3000, 9, 3, 100.0)],
)
def test_both_linear_solvers_reach_one_optimum(count, width, classes, cost, logistic):
    rows, labels = blobs(count, width, classes)
    problem = LinearProblem.of(Rows.of(rows, Workers()), (labels + 1) % classes)
    dense, liblinear = (
        linear_objective(
            problem, problem.solve(cost, logistic, solver, np.random.default_rng(0)), cost, logistic
        )
        for solver in ("dense", "liblinear")
    )
    assert dense == pytest.approx(liblinear, rel=1e-3)


def test_the_dense_solver_streams_to_the_same_weights():
    rows, labels = blobs(5000, 20, 3)
    held = Rows.of(rows, Workers(1))
    streamed = replace(held, home="disk", workers=Workers(2))
    first, second = (
        LinearProblem.of(each, labels).solve(0.01, False, "dense", np.random.default_rng(0))
        for each in (held, streamed)
    )
    assert np.array_equal(first.weights, second.weights)


def test_liblinear_keeps_the_sparse_and_the_small_problems():
    rows, labels = blobs(2000, 400, 3)

    def suits(rows):
        return LinearProblem.of(Rows.of(rows, Workers()), labels[: len(rows)]).suits_liblinear

    assert suits(rows[:50]) and suits(rows * (rows > 5.5)) and not suits(rows)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
@pytest.mark.parametrize(
    "method", [classify.svm, classify.logistic, classify.ridge, classify.rbf_svm]
)
def test_chosen_settings_hold_at_any_scale(method, scale):
    rows, labels = blobs(300, 20, 3, 1.5)
    step = method(Training.of(rows[:200] * scale, labels[:200]))[0]
    assert (step(rows[200:] * scale).argmax(1) == labels[200:]).mean() > 0.95


@pytest.mark.parametrize("mended, broken, chosen", [(1, 0, 1), (6, 4, 1), (6, 1, 4)])
def test_a_trusted_setting_moves_only_for_a_gain_beyond_chance(mended, broken, chosen):
    labels = np.arange(200) % 2
    training = Training.of(np.arange(200.0)[:, None], labels)

    def trial(_, check):
        rows = check[:, 0].astype(int)
        wrong = {1: rows < 50, 4: (rows >= mended) & (rows < 50 + broken)}
        return lambda settings: labels[rows] ^ wrong.get(settings["C"], True)

    validation = Validation(training, training.labelled(), trial)
    assert validation.climb({"C": 1.0}, {"C": 4.0}, trusted=True)[0] == {"C": chosen}
    assert validation.climb({"C": 1.0}, {"C": 4.0}, trusted=False)[0] == {"C": 4}


def test_few_wide_rows_that_repeat_reach_the_optimum():
    rows, labels = blobs(20, 500, 4)
    problem = LinearProblem.of(Rows.of(np.tile(rows, (3, 1)), Workers()), np.tile(labels, 3))
    assert problem.suits_span(0.1) and not problem.suits_span(100)
    dense, liblinear = (
        linear_objective(
            problem, problem.solve(0.1, False, s, np.random.default_rng(0)), 0.1, False
        )
        for s in ("dense", "liblinear")
    )
    assert dense == pytest.approx(liblinear, rel=2e-3)
