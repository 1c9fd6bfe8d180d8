"""The convolutional solvers, against explicit matrices and SPORCO."""

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from naive import assert_close
from sklearn.linear_model import Lasso as ExplicitLasso

from sdtool.methods.filters.bank import unit_norm
from sdtool.steps.codes import Coder, Decode, Descent, Lasso, Pursuit
from sdtool.steps.window import BORDERS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 9)))
    stride, channels = draw(st.sampled_from([1, 1, 2])), draw(st.sampled_from([1, 3]))
    size = draw(st.integers(2, 4)), draw(st.integers(2, 6))
    image = rng.standard_normal((6, draw(st.sampled_from([6, 8, 12])), channels), np.float32)
    filters = unit_norm(rng.standard_normal((draw(st.sampled_from([3, 35])), *size, channels)))
    return image, (
        filters * rng.uniform(0.8, 1.2, (len(filters), 1, 1, 1)).astype("f"),
        stride,
        draw(st.sampled_from(BORDERS)),
    )


def objective(signal, atoms, codes, penalty):
    return np.square(signal - atoms @ codes.ravel()).sum() / 2 + penalty * np.abs(codes).sum()


@settings(max_examples=25)
@given(problems(), st.sampled_from([0.3, 1.0]))
def test_lasso_is_within_its_tolerance_of_the_optimum(problem, penalty):
    image, placement = problem
    signal, atoms = naive.dictionary(image, *placement)
    best = (
        ExplicitLasso(penalty / len(signal), fit_intercept=False, tol=1e-7, max_iter=5000)
        .fit(atoms, signal)
        .coef_
    )
    codes = Lasso(*placement, penalty, 1e-3, 500)(image[None])
    assert objective(signal, atoms, codes, penalty) <= 1.001 * objective(
        signal, atoms, best, penalty
    )


@settings(max_examples=25)
@given(problems())
def test_pursuit_takes_the_same_atoms(problem):
    image, placement = problem
    expected = naive.matching_pursuit(*naive.dictionary(image, *placement), 12)
    assert_close(Pursuit(*placement, 12)(image[None]).ravel(), expected, 1e-4)


@settings(max_examples=25)
@given(problems())
def test_synthesis_and_descent(problem):
    image, placement = problem
    signal, atoms = naive.dictionary(image, *placement)
    expected = np.zeros(atoms.shape[1])
    for _ in range(3):
        direction = (signal - atoms @ expected) @ atoms
        expected += direction * (direction @ direction) / np.square(atoms @ direction).sum()
    codes = Descent(*placement, 3)(image[None])
    assert_close(codes.ravel(), expected, 1e-4)
    assert_close(
        Coder(*placement).convolution(image.shape).synthesize(codes).ravel(), atoms @ codes.ravel()
    )


@pytest.mark.parametrize("border", ["reflect", "zero", "wrap"])
def test_decoding_exact_codes_gives_the_image(border):
    rng = np.random.default_rng(0)
    image, filters = (
        rng.standard_normal((1, 9, 11, 2), np.float32),
        unit_norm(rng.standard_normal((30, 3, 4, 2))),
    )
    codes = Descent(filters, 1, border, 200)(image)
    assert_close(Decode(filters, 1, border, image.shape[1:])(codes), image, 1e-3)


def test_wrap_poses_sporcos_problem():
    from sporco.admm.cbpdn import ConvBPDN

    rng = np.random.default_rng(0)
    image, filters = (
        rng.standard_normal((16, 16, 1), np.float32),
        unit_norm(rng.standard_normal((8, 5, 5, 1))),
    )
    options = ConvBPDN.Options(
        {
            "MaxMainIter": 2000,
            "RelStopTol": 1e-6,
            "AuxVarObj": True,
            "rho": 2,
            "AutoRho": {"Enabled": False},
        }
    )
    peer = ConvBPDN(
        filters[..., 0].transpose(1, 2, 0).astype(float), image[..., 0].astype(float), 0.5, options
    )
    peer.solve()
    codes = Lasso(filters, 1, "wrap", 0.5, 1e-4, 500)(image[None])
    ours = objective(*naive.dictionary(image, filters, 1, "wrap"), codes, 0.5)
    assert ours == pytest.approx(peer.getitstat().ObjFun[-1], rel=2e-4)


def test_a_blank_image_has_no_code():
    filters, blank = unit_norm(np.ones((2, 3, 3, 1))), np.zeros((1, 8, 8, 1), np.float32)
    for step in (
        Lasso(filters, 1, "zero", 1, 1e-3, 9),
        Pursuit(filters, 1, "zero", 5),
        Descent(filters, 1, "zero", 3),
    ):
        assert not step(blank).any()
