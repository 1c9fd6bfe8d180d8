"""One stochastic step up a Boltzmann machine's log-likelihood: `E_data[s sᵀ] - E_model[s sᵀ]`."""

import numpy as np

from sdtool.core.arrays import Array, ceil_div, floats, slices
from sdtool.core.workers import Workers
from sdtool.kernels.units import transpose
from sdtool.solvers.boltzmann import Machine, States, add_product

LEARNING_SWEEPS = 5  # of mean field
SHARES = 2  # of each weight matrix; fixed, so that the result is the same at any --threads


def phases(
    machine: Machine,
    visible: Array,
    chains: States | None,
    steps: int,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[States, States]:
    """The units with the data clamped, and running free: from `chains`, or else from the data."""

    def run_free(states: States) -> States:
        for _ in range(steps):
            means = machine.sweep(states, rng)
        # The odd layers were updated last, so their means can stand in for their samples.
        return [means[layer] if layer % 2 else states[layer] for layer in machine.layers]

    if chains is None:
        clamped = machine.infer(visible, LEARNING_SWEEPS)
        return clamped, run_free([visible, *(machine.draw(1, means, rng) for means in clamped[1:])])
    states = list(chains)
    tasks = [lambda: machine.infer(visible, LEARNING_SWEEPS), lambda: run_free(states)]
    clamped, free = workers.map(lambda task: task(), tasks)
    for chain, state in zip(chains, states, strict=True):
        chain[:] = state
    return clamped, free


def ascend(machine: Machine, clamped: States, free: States, rate: float, workers: Workers) -> None:
    signs = np.repeat(
        np.float32([1 / len(clamped[0]), -1 / len(free[0])]), [len(clamped[0]), len(free[0])]
    )
    states = [np.concatenate(pair) for pair in zip(clamped, free, strict=True)]
    signed = [state * signs[:, None] for state in states[: len(machine.laterals) or -1]]

    def move(job: tuple[int, slice]) -> None:
        layer, part = job
        weights = machine.weights[layer]
        add_product(floats(signed[layer][:, part].T), states[layer + 1], rate, weights[part])
        transpose(weights, part.start, part.stop, machine.transposed[layer])

    sizes = enumerate(map(len, machine.weights))
    workers.run(
        move, [(layer, part) for layer, n in sizes for part in slices(n, ceil_div(n, SHARES))]
    )
    for bias, state in zip(machine.biases, states, strict=True):
        bias += np.float32(rate) * (signs @ state)
    for layer, lateral in list(enumerate(machine.laterals))[machine.gaussian :]:
        change = signed[layer].T @ states[layer]
        lateral += np.float32(rate / 2) * (change + change.T)
        np.fill_diagonal(lateral, 0)
