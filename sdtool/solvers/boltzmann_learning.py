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


def ascend(
    machine: Machine, clamped: States, free: States, centres: States, rate: float, workers: Workers
) -> None:
    """A gradient step, with the weights between layers taken to join `states - centres`.

    That is the same model, but a change of weights no longer shifts the units' mean input, so it
    learns far faster (Montavon and Müller, 2012). Centres of zero give the plain gradient.
    """
    counts = [len(clamped[0]), len(free[0])]
    signs = np.repeat(np.divide([1, -1], counts, dtype=np.float32), counts)
    states = [np.concatenate(pair) for pair in zip(clamped, free, strict=True)]
    pulls = [signs @ state for state in states]
    # The centre below enters as one more row, which leaves the other rows sparse.
    lefts = [np.vstack([states[i] * signs[:, None], -centres[i]]) for i in machine.layers[:-1]]
    rights = [np.vstack([states[i] - centres[i], pulls[i]]) for i in machine.layers[1:]]

    def move(job: tuple[int, slice]) -> None:
        layer, part = job
        weights = machine.weights[layer]
        add_product(floats(lefts[layer][:, part].T), rights[layer], rate, weights[part])
        transpose(weights, part.start, part.stop, machine.transposed[layer])

    sizes = enumerate(map(len, machine.weights))
    workers.run(move, [(i, part) for i, n in sizes for part in slices(n, ceil_div(n, SHARES))])
    for layer, (left, right) in enumerate(zip(lefts, rights, strict=True)):
        pulls[layer] -= machine.gains[1] * (right @ centres[layer + 1]) @ left
        pulls[layer + 1] -= machine.gains[0] * (left @ centres[layer]) @ right
    for bias, pull in zip(machine.biases, pulls, strict=True):
        bias += np.float32(rate) * pull
    for layer, lateral in list(enumerate(machine.laterals))[machine.gaussian :]:
        change = (states[layer].T * signs) @ states[layer]
        lateral += np.float32(rate / 2) * (change + change.T)
        np.fill_diagonal(lateral, 0)
