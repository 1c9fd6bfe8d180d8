"""Patch codes, topographic pools, SIFT, pyramids, and the analyses of them."""

import json

import numpy as np
import pytest
from conftest import read, save_stripes, stripes
from hypothesis import given, settings
from hypothesis import strategies as st
from naive import assert_close, windows
from scipy import ndimage, optimize
from sklearn.linear_model import Lasso, orthogonal_mp

from sdtool.analysis.gabor import fit_gabor
from sdtool.methods.filters.bank import unit_norm
from sdtool.methods.filters.predictor import Predictor
from sdtool.solvers.patch_codes import PatchSolver
from sdtool.steps.pyramid import Pyramid
from sdtool.steps.sift import Sift
from sdtool.steps.topography import TopographicPool, Topography


def problem(count, width=20, patches=3):
    rng = np.random.default_rng(count)
    atoms, rows = (
        unit_norm(rng.standard_normal((count, width))),
        rng.standard_normal((patches, width), np.float32),
    )
    return atoms, rows, PatchSolver(atoms @ atoms.T), rows @ atoms.T


@settings(max_examples=20)
@given(st.integers(8, 100), st.sampled_from([0.2, 1.0]))
def test_patch_lasso_and_omp_match_scikit_learn(count, penalty):
    atoms, rows, solver, matches = problem(count)
    best = (
        Lasso(penalty / 20, fit_intercept=False, tol=1e-8, max_iter=100_000)
        .fit(atoms.T.astype(float), rows.T)
        .coef_
    )

    def objective(codes):
        return np.square(rows - codes @ atoms).sum() / 2 + penalty * np.abs(codes).sum()

    assert objective(solver.lasso(matches, penalty, 1e-3, 500)) <= 1.001 * objective(best)
    assert_close(
        solver.pursuit(matches, 6), orthogonal_mp(atoms.T, rows.T, n_nonzero_coefs=6).T, 1e-3
    )


@pytest.mark.parametrize("grid", [(6, 6), (1, 30)])
def test_group_codes_minimise_their_energy(grid):
    pools = Topography(grid, 4, 2)
    atoms, rows, solver, matches = problem(pools.count, patches=35)

    def energy(code):
        groups = np.sqrt(np.square(code)[pools.members] @ pools.shares + 1e-12)
        return np.square(rows[-1] - code @ atoms).sum() / 2 + 1.5 * groups.sum()

    found = solver.group(matches, 1.5, pools.members, pools.shares, 100)[-1].astype(float)
    assert energy(found) <= 1.002 * optimize.minimize(energy, np.full(pools.count, 0.1)).fun


def test_cauchy_codes_are_stationary():
    atoms, rows, solver, matches = problem(30)
    codes = solver.cauchy(matches, 0.5, 1.0, 500)
    assert np.abs((codes @ atoms - rows) @ atoms.T + 0.5 * 2 * codes / (1 + codes**2)).max() < 1e-3


def test_the_predictors_gradient():
    atoms, rows, _, codes = problem(4)
    predictor = Predictor(atoms)
    gradient = predictor.gradient(rows, predictor.activity(rows), codes)
    for place in [(0, 3), (1, -2), (2, -1)]:
        errors = []
        for step in (0.01, -0.02):
            predictor.parameters[place] += step
            errors.append(
                np.square(predictor.gain * predictor.activity(rows) - codes).sum(dtype=float) / 2
            )
        predictor.parameters[place] += 0.01
        assert gradient[place] == pytest.approx((errors[0] - errors[1]) / 0.02, rel=0.01, abs=1e-3)


@pytest.mark.parametrize("grid, window, stride", [((12, 8), 6, 2), ((8, 6), 3, 1), ((1, 10), 4, 2)])
def test_topographic_pools_wrap_round_the_torus(grid, window, stride):
    codes = np.random.default_rng(0).standard_normal((2, 3, 3, *grid), np.float32)
    down, across = (np.arange(min(window, side)) for side in grid)
    weights = np.exp(
        -((down - down.mean())[:, None] ** 2 + (across - across.mean()) ** 2)
        / (2 * (window / 4) ** 2)
    )
    expected = [
        (
            np.roll(codes, (-y, -x), (3, 4))[..., : len(down), : len(across)] ** 2
            * weights
            / weights.sum()
        ).sum((3, 4))
        for y in range(0, grid[0], stride)
        for x in range(0, grid[1], stride)
    ]
    assert_close(
        TopographicPool(grid, window, stride)(codes.reshape(2, 3, 3, -1)),
        np.sqrt(np.stack(expected, 3)),
    )


def test_pyramid_intersection_is_lazebniks_kernel():
    words = np.eye(5, dtype=np.float32)[np.random.default_rng(0).integers(5, size=(2, 8, 12))]
    matches = [
        np.minimum(*words.reshape(2, n, 8 // n, n, 12 // n, 5).sum((2, 4))).sum() / 96
        for n in (1, 2, 4)
    ]
    assert np.minimum(*Pyramid(3)(words)).sum() == pytest.approx(
        matches[0] / 4 + matches[1] / 4 + matches[2] / 2
    )


def test_only_rotated_sift_survives_a_quarter_turn():
    image = np.float32(
        ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((41, 41)), 2)
    )
    pair = np.stack([image, np.rot90(image)])[..., None]

    def likeness(rotated):
        first, second = Sift(17, 4, "valid", rotated)(pair)
        return np.median(np.vecdot(np.rot90(first), second))

    assert likeness(True) > 0.98 and likeness(False) < 0.7


def test_a_planted_gabor_is_found():
    y, x = np.mgrid[:12, :12] - np.reshape([5.0, 6.5], (2, 1, 1))
    angle = np.radians(120)
    fit = fit_gabor(
        np.exp(-(x**2 + y**2) / 10)
        * np.cos(2 * np.pi * 0.2 * (x * np.cos(angle) + y * np.sin(angle)) + 1)
    )
    assert fit == pytest.approx(
        {"y": 5, "x": 6.5, "orientation": 120, "frequency": 0.2, "explained": 1}, abs=0.02
    )


@pytest.fixture
def mapped(sd):
    np.save("gratings.npy", stripes(200, classes=40, size=32)[0])
    sd("import gratings.npy -o images.h5", "whiten images.h5 --method standardize -o white.h5")
    sd("learn-filters white.h5 --method ipsd --grid 8x8 --window 4 --size 8 --epochs 2 -o map.h5")
    return sd


def test_ipsd_orders_its_map_and_predicts_its_codes(mapped):
    assert json.loads(mapped("analyze gabor map.h5 --json -o gabor.png"))["figures"]["ratio"] < 0.7
    mapped(
        "encode white.h5 -f map.h5 --stride 8 -o guess.h5",
        "refine guess.h5 --method group -o exact.h5",
    )
    mapped(
        "pool guess.h5 --method topographic -o a.h5", "pool exact.h5 --method topographic -o b.h5"
    )
    assert read("a.h5").shape == (200, 4, 4, 16)
    assert np.corrcoef(read("a.h5").ravel(), read("b.h5").ravel())[0, 1] > 0.8


def test_the_mean_of_white_noise_changes_in_proportion_to_the_shift(sd):
    np.save("noise.npy", np.random.default_rng(0).standard_normal((3000, 28, 28)))
    np.save("mean.npy", np.ones((1, 8, 8)))
    sd("import noise.npy -o images.h5", "import mean.npy --kind filters -o filters.h5")
    sd("encode images.h5 -f filters.h5 --defer -o means.h5")
    found = sd("analyze invariance means.h5 --rotation 0 --patches 3000 --json -o curves.png")
    assert json.loads(found)["curves"]["means.h5 at 0°"] == pytest.approx(
        np.arange(9) / 8, abs=0.06
    )


def test_words_pyramid_and_match_kernel(sd):
    save_stripes()
    sd(
        "import stripes.npz -o images.h5",
        "encode images.h5 --method sift --size 8 --stride 2 --defer -o sift.h5",
    )
    sd("learn-filters sift.h5 --method kmeans --size 1 --count 12 --patches 2000 -o words.h5")
    sd("encode sift.h5 -f words.h5 --method assign -o hot.h5", "compute sift.h5 -o rows.h5")
    distances = np.linalg.norm(read("rows.h5")[..., None, :] - read("words.h5")[:, 0, 0], axis=-1)
    assert (read("hot.h5") == np.eye(12)[distances.argmin(-1)]).mean() > 0.9999
    assert "100.00%" in sd(
        "pool hot.h5 --method pyramid -o p.h5", "classify p.h5 --method spm-svm -o result.h5"
    )


def test_patch_codes_reconstruct_each_patch(ready):
    ready("learn-filters white.h5 --method patch --count 40 --size 4 --patches 2000 -o atoms.h5")
    ready(
        "encode white.h5 -f atoms.h5 --stride 2 -o maps.h5",
        "refine maps.h5 --method omp --nonzeros 16 -o codes.h5",
    )
    rebuilt = np.tensordot(read("codes.h5")[0], read("atoms.h5"), 1)
    assert_close(rebuilt, windows(read("white.h5")[0], (4, 4), 2, "reflect"), 1e-2)
    ready("decode codes.h5 -o back.h5")
    assert_close(read("back.h5"), read("white.h5"), 1e-2)
    ready.fails("refine maps.h5 --method mp -o x.h5", "patch dictionary")
    ready.fails("pool maps.h5 --method topographic -o x.h5", "ipsd")
