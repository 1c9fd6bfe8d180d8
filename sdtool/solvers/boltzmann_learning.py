"""One stochastic step up a Boltzmann machine's log-likelihood: `E_data[s sᵀ] - E_model[s sᵀ]`."""

from collections.abc import Sequence

import numpy as np

from sdtool.core.arrays import Array, ceil_div, slices
from sdtool.core.workers import Workers
from sdtool.kernels.units import transpose
from sdtool.solvers.boltzmann import Machine, States, add_product

LEARNING_SWEEPS = 5  # of mean field
# Of a batch and of a weight matrix. It is fixed, so that results are the same at any --threads.
SHARES = 2


def _shares(total: int) -> list[slice]:
    return slices(total, ceil_div(total, SHARES))


def phases(
    machine: Machine,
    visible: Array,
    chains: States | None,
    steps: int,
    rngs: Sequence[np.random.Generator],
    workers: Workers,
) -> States:
    """Each layer's rows with the data clamped, and then as many running free.

    These start from `chains`, or else from the data. Each share has its own random numbers.
    """
    both = [np.empty((2, len(visible), len(bias)), np.float32) for bias in machine.biases]

    def run(job: tuple[slice, np.random.Generator]) -> None:
        part, rng = job
        clamped = machine.infer(visible[part], LEARNING_SWEEPS)
        if chains is None:
            states = [clamped[0], *(machine.draw(1, means, rng) for means in clamped[1:])]
        else:
            states = [chain[part] for chain in chains]
        for _ in range(steps):
            means = machine.sweep(states, rng)
        for layer, out in enumerate(both):
            # The odd layers were updated last, so their means can stand in for their samples.
            out[0, part], out[1, part] = clamped[layer], (means if layer % 2 else states)[layer]
            if chains is not None:
                chains[layer][part] = states[layer]

    workers.run(run, list(zip(_shares(len(visible)), rngs, strict=False)))
    return [out.reshape(2 * len(visible), -1) for out in both]


def ascend(
    machine: Machine, states: States, centres: States, rate: float, workers: Workers
) -> None:
    """A gradient step, with the weights between layers taken to join `states - centres`.

    That is the same model, but a change of weights no longer shifts the units' mean input, so it
    learns far faster (Montavon and Müller, 2012). Centres of zero give the plain gradient.
    """
    count = len(states[0]) // 2
    signs = np.repeat(np.divide([1, -1], count, dtype=np.float32), count)
    pulls = [signs @ state for state in states]
    rights = [np.empty((2 * count + 1, len(pull)), np.float32) for pull in pulls[1:]]
    for right, state, centre, pull in zip(rights, states[1:], centres[1:], pulls[1:], strict=True):
        np.subtract(state, centre, out=right[:-1])
        right[-1] = pull
    # The centre below enters as one more row, which leaves the other rows sparse.
    scales = np.append(signs, np.float32(-1))

    def move(job: tuple[int, slice]) -> tuple[Array, Array]:
        """Also what the weights' change does to the mean input from above, and from below."""
        layer, part = job
        weights, right = machine.weights[layer], rights[layer]
        left = np.empty((part.stop - part.start, len(scales)), np.float32)
        transpose(states[layer][:, part], left[:, :-1])
        left[:, -1] = centres[layer][part]
        left *= scales
        add_product(left, right, rate, weights[part])
        transpose(weights[part], machine.transposed[layer][:, part])
        return left @ (right @ centres[layer + 1]), centres[layer][part] @ left @ right

    jobs = [
        (i, part) for i, weights in enumerate(machine.weights) for part in _shares(len(weights))
    ]
    for (layer, part), (down, up) in zip(jobs, workers.map(move, jobs), strict=True):
        pulls[layer][part] -= machine.gains[1] * down
        pulls[layer + 1] -= machine.gains[0] * up
    for bias, pull in zip(machine.biases, pulls, strict=True):
        bias += np.float32(rate) * pull
    for layer, lateral in list(enumerate(machine.laterals))[machine.gaussian :]:
        change = (states[layer].T * signs) @ states[layer]
        lateral += np.float32(rate / 2) * (change + change.T)
        np.fill_diagonal(lateral, 0)
