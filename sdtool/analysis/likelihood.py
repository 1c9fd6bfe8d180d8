"""What a learned Boltzmann machine makes of test images, and the images that it makes itself."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sdtool.analysis.figures import new_figure
from sdtool.core.arrays import Array, floats, slices
from sdtool.core.errors import SdtoolError
from sdtool.core.rows import Rows
from sdtool.core.workers import Workers
from sdtool.pipeline.fit import check_filters
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.store import FilterStore, Store
from sdtool.solvers.annealing import Path, log_mean, log_sum, lower_bound, schedule
from sdtool.solvers.boltzmann import Machine, States, log_odds

CHAINS_A_TASK = 50
TEST_PATCHES = 10_000
BOUND_SWEEPS = 30
SAMPLING_STEPS = 2000


@dataclass(frozen=True)
class Model:
    """An undirected machine, on top of a DBN's directed layers if it is one."""

    top: Machine
    directed: list[Machine]

    @classmethod
    def of(cls, store: FilterStore) -> "Model":
        arrays, model = store.bank.arrays, store.bank.model
        if "machine" not in model:
            raise SdtoolError(f"{store.name} is not a Boltzmann machine")
        whole = Machine.from_arrays(arrays, model["visible"] == "gaussian")
        if model["machine"] != "dbn":
            return cls(whole, [])
        rbms = [
            Machine.from_arrays(
                {"weights0": w, "biases0": arrays[f"down{i}"], "biases1": whole.biases[i + 1]},
                whole.gaussian and not i,
            )
            for i, w in enumerate(whole.weights)
        ]
        return cls(rbms[-1], rbms[:-1])

    def explain(self, visible: Array, rng: np.random.Generator) -> tuple[Array, States]:
        """A bound on each row's `log p*(v)`, and the top machine's states for it."""
        bound = np.zeros(len(visible))
        for rbm in self.directed:  # One draw from the upward pass estimates a DBN's bound.
            chances = rbm.infer(visible)[1]
            hidden = rbm.draw(1, chances, rng)
            fields = rbm.coupling(0, [visible, hidden]) + rbm.biases[0]
            bound += np.vecdot(visible, fields) - log_sum(rbm, 0, fields)
            bound -= np.log(np.where(hidden > 0, chances, 1 - chances)).sum(1)
            bound -= np.vecdot(visible, visible) / 2 if rbm.gaussian else 0
            visible = hidden
        states = self.top.infer(visible, BOUND_SWEEPS)
        return bound + lower_bound(self.top, states), states


def _test_rows(
    store: FilterStore, images: Store, rng: np.random.Generator, workers: Workers
) -> Array:
    check_filters(images, store)
    if not len(images.table.test):
        raise SdtoolError(f"{images.name} has no test rows; split it before learning")
    rows, shape = (
        Runner(images.graph, workers).rows(images.table.test),
        store.bank.filters.shape[1:],
    )
    values = rows.array() if shape == images.shape else rows.patches(TEST_PATCHES, shape[:2], rng)
    values = floats(
        (values.reshape(len(values), -1) - store.bank.arrays["offset"]) / store.bank.model["scale"]
    )
    if store.bank.model["visible"] == "binary" and ((values != 0) & (values != 1)).any():
        raise SdtoolError(f"the machine's units are binary, and {images.name} is not")
    return values


def _path(machine: Machine, states: States) -> Path:
    """From independent units that are on as often as the data makes them."""
    base = [log_odds(state) for state in states]
    return Path(machine, [floats(states[0].mean(0)), *base[1:]] if machine.gaussian else base)


def analyze_likelihood(
    store: FilterStore, images: Store, chains: int, steps: int, seed: int, workers: Workers
) -> tuple[dict[str, Any], Figure]:
    model, rng = Model.of(store), np.random.default_rng(seed)
    rows = Rows.of(_test_rows(store, images, rng, workers), workers)
    bounds = np.concatenate(
        list(
            rows.map(
                lambda batch, part: model.explain(batch, np.random.default_rng([seed, part.start]))[
                    0
                ]
            )
        )
    )
    if store.bank.model["visible"] == "gaussian":  # From the units' density to the pixels'.
        bounds -= rows.width * math.log(store.bank.model["scale"])
    states = model.explain(rows.sample(2000, rng).read(), rng)[1]
    path, betas = _path(model.top, states), schedule(steps)
    exact = store.bank.model["machine"] == "rbm"

    def anneal(job: tuple[bool, slice]) -> Array:
        backward, part = job
        own = np.random.default_rng([seed, backward, part.start])
        if not backward:
            return path.base_log_z + path.anneal(
                path.independent(part.stop - part.start, own), betas, own
            )
        chosen = np.arange(part.start, part.stop) % len(states[0])
        start = [states[0][chosen], model.top.draw(1, states[1][chosen], own)]
        return path.base_log_z - path.anneal(start, betas[::-1], own)

    parts = slices(chains, CHAINS_A_TASK)
    found = list(
        workers.map(
            anneal, [(back, p) for back in (False, True)[: 1 + exact] for p in parts], "annealing"
        )
    )
    forward = np.concatenate(found[: len(parts)])
    log_z, low, high = log_mean(forward)
    name = "test log-probability" + ("" if exact else ", lower bound")
    figures = {
        "log Z": log_z,
        "log Z, 95% from": low,
        "log Z, 95% to": high,
        name: float(bounds.mean()) - log_z,
    }
    figure = new_figure(5.5, 3.2)
    axes = figure.add_subplot(xlabel="each chain's estimate of log Z", ylabel="chains")
    axes.hist(forward, 30, label="forward")
    if exact:
        # Run back from test images, annealing errs the other way (Burda et al., 2015).
        reverse = np.concatenate(found[len(parts) :])
        figures["log Z, in reverse"] = float(reverse.mean())
        figures[f"{name}, in reverse"] = float(bounds.mean() - reverse.mean())
        axes.hist(reverse, 30, label="reverse", alpha=0.6)
    axes.legend()
    return {"figures": figures}, figure


def draw_samples(store: FilterStore, count: int, seed: int) -> Array:
    """The visible means at the end of annealed chains, as pixels."""
    model, rng = Model.of(store), np.random.default_rng(seed)
    top = model.top
    path = Path(top, top.biases)
    states = path.independent(count, rng)
    path.anneal(states, np.minimum(2 * np.linspace(0, 1, SAMPLING_STEPS), 1), rng)
    means = top.sweep(states, rng)[0]
    for rbm in model.directed[::-1]:
        states = [np.zeros((count, len(rbm.biases[0])), np.float32), states[0]]
        means = rbm.sweep(states, rng, [0])[0]
    pixels = means * store.bank.model["scale"] + store.bank.arrays["offset"]
    return pixels.reshape(count, *store.bank.filters.shape[1:])
