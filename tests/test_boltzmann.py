"""Boltzmann machines small enough to enumerate."""

import itertools
import json
import pathlib

import numpy as np
import pytest
from conftest import read, save_stripes
from scipy.special import expit, logsumexp

from sdtool.analysis.likelihood import Model
from sdtool.core.workers import Workers
from sdtool.kernels.units import add_sparse_product
from sdtool.pipeline.load import load
from sdtool.solvers.annealing import Path, log_mean, lower_bound, schedule
from sdtool.solvers.boltzmann import Machine
from sdtool.solvers.boltzmann_learning import ascend, phases

KINDS = {
    "rbm": ((4, 3), False),
    "dbm": ((3, 3, 2), False),
    "deeper": ((2, 2, 2, 2), False),
    "bm": ((4, 3), True),
}


def random_machine(sizes, lateral, gaussian=False):
    rng = np.random.default_rng(1)
    upper = [np.triu(rng.standard_normal((n, n), np.float32), 1) for n in sizes if lateral]
    weights = [
        rng.standard_normal(pair) * (0.5 if gaussian else 1) for pair in itertools.pairwise(sizes)
    ]
    return Machine(
        weights,
        [rng.standard_normal(n, np.float32) for n in sizes],
        [u + u.T for u in upper],
        gaussian,
    )


def all_states(count):
    return np.float32(list(itertools.product((0, 1), repeat=count)))


def enumerated(machine):
    """Every joint state's log p*, as a matrix of visible states by hidden states."""
    sizes = [len(bias) for bias in machine.biases]
    states = np.split(all_states(sum(sizes)).astype(float), np.cumsum(sizes)[:-1], 1)
    logs = sum(s @ b for s, b in zip(states, machine.biases, strict=True))
    logs += sum(
        np.einsum("ni,ij,nj->n", states[i], w, states[i + 1]) for i, w in enumerate(machine.weights)
    )
    logs += sum(
        np.einsum("ni,ij,nj->n", states[i], w, states[i]) / 2
        for i, w in enumerate(machine.laterals)
    )
    return logs.reshape(2 ** sizes[0], -1)


def base_path(machine):
    return Path(machine, [0.3 * bias for bias in machine.biases])


@pytest.mark.parametrize("width", [5, 70, 256, 500])
def test_sparse_products(width):
    rng = np.random.default_rng(0)
    left = rng.standard_normal((7, 40), np.float32) * (rng.random((7, 40)) < 0.2)
    right, out = rng.standard_normal((40, width), np.float32), np.ones((7, width), np.float32)
    add_sparse_product(left, right, 0.5, out)
    np.testing.assert_allclose(out, 1 + 0.5 * left @ right, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_annealing_finds_log_z(kind):
    machine, rng = random_machine(*KINDS[kind]), np.random.default_rng(0)
    path = base_path(machine)
    found, low, high = log_mean(
        path.base_log_z + path.anneal(path.independent(1000, rng), schedule(100), rng)
    )
    assert (
        found == pytest.approx(logsumexp(enumerated(machine)), abs=0.03)
        and low < found < high < low + 0.1
    )


def test_annealing_with_gaussian_units():
    machine, rng, hidden = (
        random_machine((4, 3), False, True),
        np.random.default_rng(0),
        all_states(3),
    )
    means = hidden @ machine.weights[0].T + machine.biases[0]
    exact = logsumexp(hidden @ machine.biases[1] + np.square(means).sum(1) / 2) + 2 * np.log(
        2 * np.pi
    )
    path = base_path(machine)
    assert log_mean(path.base_log_z + path.anneal(path.independent(1000, rng), schedule(200), rng))[
        0
    ] == pytest.approx(exact, abs=0.04)


@pytest.mark.parametrize("kind", KINDS)
def test_gibbs_sampling_has_the_exact_distribution(kind):
    machine, rng = random_machine(*KINDS[kind]), np.random.default_rng(0)
    states = base_path(machine).independent(50_000, rng)
    for _ in range(30):
        machine.sweep(states, rng)
    bits, logs = np.hstack(states).astype(int), enumerated(machine).ravel()
    shares = np.bincount(bits @ 2 ** np.arange(bits.shape[1])[::-1], minlength=len(logs)) / len(
        bits
    )
    assert np.abs(shares - np.exp(logs - logsumexp(logs))).sum() / 2 < 0.03


@pytest.mark.parametrize("kind", KINDS)
def test_the_bound_is_close_below_the_exact_value(kind):
    machine = random_machine(*KINDS[kind])
    slack = logsumexp(enumerated(machine), 1) - lower_bound(
        machine, machine.infer(all_states(len(machine.biases[0])))
    )
    assert slack.min() > -1e-5 and slack.max() < (1e-5 if kind == "rbm" else 0.25)


def test_a_dbns_bound_is_close_below_the_exact_value():
    low, top = random_machine((4, 3), False), random_machine((3, 2), False)
    visible, chances = all_states(4)[5], expit(all_states(3) @ low.weights[0].T + low.biases[0])
    joint = logsumexp(enumerated(top), 1) + np.log(np.where(visible, chances, 1 - chances)).sum(1)
    bounds = Model(top, [low]).explain(np.tile(visible, (50_000, 1)), np.random.default_rng(0))[0]
    assert (
        bounds.mean()
        < logsumexp(joint)
        == pytest.approx(logsumexp(bounds) - np.log(len(bounds)), abs=0.05)
    )


@pytest.mark.parametrize("kind, cd", [("rbm", False), ("rbm", True), ("dbm", False), ("bm", False)])
def test_a_step_follows_the_exact_gradient(kind, cd):
    """Of the likelihood for an RBM, and of its mean-field bound for the others."""
    machine, rng = random_machine(*KINDS[kind]), np.random.default_rng(0)
    data = all_states(len(machine.biases[0]))[[1, 6]]

    def objective():
        return lower_bound(machine, machine.infer(data, 50)).mean() - logsumexp(enumerated(machine))

    before, expected = {name: array.copy() for name, array in machine.arrays.items()}, {}
    for name, array in machine.arrays.items():
        place = (0, 1)[-array.ndim :]
        values = []
        for step in (0.01, -0.01):
            for where in {place, place[::-1]} if name.startswith("lateral") else [place]:
                array[where] = before[name][where] + step
            values.append(objective())
        array[:], expected[name] = before[name], (values[0] - values[1]) / 0.02
    visible = np.tile(data, (20_000, 1))
    chains = None if cd else base_path(machine).independent(len(visible), rng)
    states = phases(machine, visible, chains, 30, rng.spawn(2), Workers())
    ascend(machine, states, [0 * bias for bias in machine.biases], 1.0, Workers())
    for name, array in machine.arrays.items():
        assert (array - before[name])[(0, 1)[-array.ndim :]] == pytest.approx(
            expected[name], abs=0.01
        )
    assert np.array_equal(machine.transposed[0], machine.weights[0].T)


def test_a_centred_step_is_the_gradient_of_the_centred_model():
    machine, rng = random_machine(*KINDS["rbm"]), np.random.default_rng(0)
    before = {name: array.copy() for name, array in machine.arrays.items()}
    (v, h), (free_v, free_h), (mu, nu) = (
        [rng.random((*rows, len(bias)), np.float32) for bias in machine.biases]
        for rows in ((7,), (7,), ())
    )
    ascend(machine, [np.vstack([v, free_v]), np.vstack([h, free_h])], [mu, nu], 1.0, Workers())
    weights = (v - mu).T @ (h - nu) / 7 - (free_v - mu).T @ (free_h - nu) / 7
    expected = {
        "weights0": weights,
        "biases0": v.mean(0) - free_v.mean(0) - weights @ nu,
        "biases1": h.mean(0) - free_h.mean(0) - mu @ weights,
    }
    for name, array in machine.arrays.items():
        assert array - before[name] == pytest.approx(expected[name], abs=1e-5)


@pytest.fixture
def bars(sd):
    """Images of 3x3 with one whole line or column on: six patterns, so at best -log 6 nats."""
    patterns = np.uint8([np.outer(row, np.ones(3)) for row in np.eye(3)])
    labels = np.arange(600) % 6
    np.savez(
        "bars.npz", x=np.concatenate([patterns, patterns.transpose(0, 2, 1)])[labels], y=labels
    )
    sd("import bars.npz -o all.h5", "split all.h5 -o bars.h5")
    return sd


@pytest.mark.parametrize(
    "method, hidden",
    [("rbm", "8"), ("rbm --cd 5", "8"), ("bm", "4"), ("dbn", "8,6"), ("dbm", "6,4")],
)
def test_each_machine_learns_encodes_and_dreams(bars, method, hidden):
    bars(
        f"learn-filters bars.h5 --method {method} --hidden {hidden} --epochs 150 "
        "--batch-size 40 --rate 0.5 -o m.h5"
    )
    figures = json.loads(bars("analyze likelihood m.h5 bars.h5 --steps 500 --json -o chains.png"))[
        "figures"
    ]
    found = next(value for name, value in figures.items() if name.startswith("test"))
    assert -3.5 < found < 0.1 - np.log(6)  # Independent pixels would give -5.7.
    assert figures["log Z"] == pytest.approx(
        logsumexp(enumerated(Model.of(load(pathlib.Path("m.h5"))).top)), abs=0.2
    )
    if method == "rbm":
        assert figures["test log-probability, in reverse"] == pytest.approx(found, abs=0.3)
    bars("encode bars.h5 -f m.h5 -o hidden.h5", "plot m.h5 --what samples --count 4 -o samples.png")
    machine = Machine.from_arrays(load(pathlib.Path("m.h5")).bank.arrays)
    expected = machine.infer(
        np.float32(read("bars.h5").reshape(-1, 9)), 0 if method == "dbn" else 10
    )[-1]
    np.testing.assert_allclose(read("hidden.h5")[:, 0, 0], expected, atol=1e-4)


def test_real_pixels_need_gaussian_units_and_divergence_is_an_error(sd):
    save_stripes()
    sd("import stripes.npz -o images.h5")
    learn = "learn-filters images.h5 --method rbm --hidden 20 --size 6 --patches 2000 -o m.h5"
    sd.fails(learn, "--visible gaussian")
    sd.fails(f"{learn} --visible gaussian --rate 500", "diverged")
    sd(
        f"{learn} --visible gaussian --rate 0.3",
        "encode images.h5 -f m.h5 --defer -o maps.h5",
        "pool maps.h5 --power 2 -o p.h5",
    )
    found = json.loads(sd("analyze likelihood m.h5 images.h5 --steps 500 --json"))["figures"][
        "test log-probability"
    ]
    independent = -18 * np.log(2 * np.pi * np.e * read("images.h5").var())
    assert independent + 1 < found < -18 * np.log(2 * np.pi * np.e * 25**2)


def test_binarize_draws_each_pixel_with_its_grey_level(sd):
    np.save("grey.npy", np.repeat(np.uint8([[[0], [51], [255]]]), 5000, 2))
    sd("import grey.npy -o grey.h5", "whiten grey.h5 --method binarize -o binary.h5")
    assert read("binary.h5")[0].mean((1, 2)) == pytest.approx([0, 0.2, 1], abs=0.02)
