"""`log Z` by annealed importance sampling (Neal, 2001), and bounds on `log p(v)`."""

import math

import numpy as np

from sdtool.core.arrays import Array
from sdtool.solvers.boltzmann import Machine, States


def log_sum(machine: Machine, layer: int, fields: Array) -> Array:
    """`log Σ_s exp(fields · s)` over a layer without lateral weights."""
    if machine.gaussian and not layer:
        return (np.square(fields).sum(-1, float) + fields.shape[-1] * math.log(2 * math.pi)) / 2
    return (np.maximum(fields, 0) + np.log1p(np.exp(-np.abs(fields)))).sum(-1, float)


def lower_bound(machine: Machine, states: States) -> Array:
    """The mean-field bound on `log p*(v)`, which is exact for an RBM."""
    means = np.clip(np.hstack(states[1:]).astype(float), 1e-12, 1 - 1e-12)
    return machine.log_weight(states) - (
        means * np.log(means) + (1 - means) * np.log1p(-means)
    ).sum(1)


class Path:
    """Distributions from independent units with the `base` biases, at β = 0, to the machine at 1.

    The even layers are summed out, unless lateral weights prevent it.
    """

    def __init__(self, machine: Machine, base: list[Array]):
        self.machine, self.base = machine, base
        self.summed = [] if machine.laterals else list(machine.layers[::2])
        self.kept = [layer for layer in machine.layers if layer not in self.summed]
        self.shifts = [bias - start for bias, start in zip(machine.biases, base, strict=True)]
        self.base_log_z = sum(float(log_sum(machine, *pair)) for pair in enumerate(base))

    def independent(self, count: int, rng: np.random.Generator) -> States:
        machine = self.machine
        means = [
            machine.mean(layer, np.tile(bias, (count, 1))) for layer, bias in enumerate(self.base)
        ]
        return [machine.draw(layer, mean, rng) for layer, mean in enumerate(means)]

    def anneal(self, states: States, betas: Array, rng: np.random.Generator) -> Array:
        """Move `states` along `betas`. Returns each chain's log weight."""
        machine, weights = self.machine, np.zeros(len(states[0]))

        def pull(layer: int) -> Array:
            return machine.coupling(layer, states) + self.shifts[layer]

        for before, beta in zip(betas.tolist(), betas[1:].tolist(), strict=False):
            linear = sum(states[layer] @ self.shifts[layer] for layer in self.kept)
            weights += (beta - before) * (
                linear if self.summed else linear + machine.interaction(states)
            )
            for layer in self.summed:
                towards = pull(layer)
                old, new = (self.base[layer] + np.float32(b) * towards for b in (before, beta))
                weights += log_sum(machine, layer, new) - log_sum(machine, layer, old)
                machine.update(layer, states, new, rng)
            for layer in self.kept:
                machine.update(
                    layer, states, self.base[layer] + np.float32(beta) * pull(layer), rng, beta
                )
        return weights


def schedule(steps: int) -> Array:
    """Closer together near the machine, where the distributions change fastest."""
    return 1 - np.linspace(1, 0, steps + 1) ** 1.5


def log_mean(log_weights: Array) -> tuple[float, float, float]:
    """The log of the weights' mean, and a bootstrap 95% interval for it."""
    weights = np.exp(log_weights - log_weights.max())
    means = np.random.default_rng(0).choice(weights, (2000, len(weights))).mean(1)
    found = np.log([weights.mean(), *np.quantile(means, [0.025, 0.975])]) + log_weights.max()
    return float(found[0]), float(found[1]), float(found[2])
