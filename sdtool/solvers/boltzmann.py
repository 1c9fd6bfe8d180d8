"""Boltzmann machines: layers of units, Gibbs sampling, and mean field. With layer 0 visible,

    log p*(s) = Σ bᵢ·sᵢ + Σ sᵢ Wᵢ sᵢ₊₁ + ½ Σ sᵢ Lᵢ sᵢ,  less ½‖s₀‖² if s₀ is Gaussian.

An RBM has two layers, a DBM more, and a general machine has the lateral weights L.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from sdtool.core.arrays import Array, aligned_zeros, floats
from sdtool.core.errors import SdtoolError
from sdtool.kernels.matmul import Packed
from sdtool.kernels.units import add_sparse_product, coin_flips, settle, sigmoid

SPARSE_SHARE = 0.4  # of non-zeros, below which skipping the zeros beats a matrix product
MEAN_FIELD_SWEEPS = 10

States = list[Array]  # (chains, units) for each layer


def add_product(left: Array, right: Array, scale: float, out: Array) -> None:
    """`out += scale * left @ right`"""
    if np.count_nonzero(left[:8] != 0) < SPARSE_SHARE * left[:8].size:
        add_sparse_product(floats(left), right, float(scale), out)
    else:
        out += (left * np.float32(scale)) @ right


def logistic(fields: Array) -> Array:
    """In place."""
    sigmoid(fields)
    return fields


def log_odds(states: Array) -> Array:
    """The biases at which independent units are on as often as in `states`."""
    chances = np.clip(states.mean(0), 1e-3, 1 - 1e-3)
    return floats(np.log(chances / (1 - chances)))


def flip(chances: Array, rng: np.random.Generator) -> Array:
    return coin_flips(floats(chances), rng.bit_generator.random_raw() >> 1)


def aligned(array: Array) -> Array:
    copy = aligned_zeros(*array.shape)
    copy[:] = array
    return copy


@dataclass(eq=False)
class Machine:
    weights: list[Array]  # from each layer to the next
    biases: list[Array]
    laterals: list[Array] = field(default_factory=list)  # symmetric, with no diagonal
    gaussian: bool = False
    gains: tuple[float, float] = (1, 1)  # of the input from below and from above, in pre-training

    def __post_init__(self) -> None:
        self.weights = list(map(aligned, self.weights))
        self.transposed = [aligned(weights.T) for weights in self.weights]

    @property
    def layers(self) -> range:
        return range(len(self.biases))

    @property
    def arrays(self) -> dict[str, Array]:
        groups = {"weights": self.weights, "biases": self.biases, "laterals": self.laterals}
        return {
            f"{name}{i}": array for name, group in groups.items() for i, array in enumerate(group)
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], gaussian: bool = False) -> "Machine":
        weights, biases, laterals = (
            [floats(arrays[f"{name}{i}"]) for i in range(len(arrays)) if f"{name}{i}" in arrays]
            for name in ("weights", "biases", "laterals")
        )
        sizes = list(map(len, biases))
        expected = [*zip(sizes, sizes[1:], strict=False), *((n, n) for n in sizes if laterals)]
        if not weights or [array.shape for array in weights + laterals] != expected:
            raise SdtoolError("the Boltzmann machine's arrays do not fit each other")
        return cls(weights, biases, laterals, gaussian)

    def coupling(self, layer: int, states: States) -> Array:
        """A layer's input from the other units."""
        total = np.zeros((len(states[0]), len(self.biases[layer])), np.float32)
        if layer > 0:
            add_product(states[layer - 1], self.weights[layer - 1], self.gains[0], total)
        if layer < len(self.weights):
            add_product(states[layer + 1], self.transposed[layer], self.gains[1], total)
        if self.laterals:
            add_product(states[layer], self.laterals[layer], 1, total)
        return total

    def mean(self, layer: int, fields: Array) -> Array:
        """In place."""
        return fields if self.gaussian and not layer else logistic(fields)

    def draw(self, layer: int, means: Array, rng: np.random.Generator) -> Array:
        if self.gaussian and not layer:
            return means + rng.standard_normal(means.shape, np.float32)
        return flip(means, rng)

    def update(
        self,
        layer: int,
        states: States,
        fields: Array,
        rng: np.random.Generator,
        beta: float = 1,
    ) -> Array:
        """Give a layer a new sample. Returns its mean, if known."""
        if self.laterals and not (self.gaussian and not layer):
            uniforms = rng.random(fields.shape, np.float32)
            states[layer] = states[layer].copy()
            lateral = self.laterals[layer] if beta == 1 else self.laterals[layer] * np.float32(beta)
            settle(fields, lateral, states[layer], uniforms)
            return states[layer]
        means = self.mean(layer, fields)
        states[layer] = self.draw(layer, means, rng)
        return means

    def sweep(
        self, states: States, rng: np.random.Generator, layers: Iterable[int] | None = None
    ) -> States:
        """One Gibbs step for the even layers and then the odd ones. Returns their means."""
        means = list(states)
        for layer in layers or [*self.layers[::2], *self.layers[1::2]]:
            means[layer] = self.update(
                layer, states, self.coupling(layer, states) + self.biases[layer], rng
            )
        return means

    def infer(self, visible: Array, sweeps: int = MEAN_FIELD_SWEEPS) -> States:
        """The visible states and the hidden layers' probabilities: exact for an RBM."""
        fields = np.tile(self.biases[1], (len(visible), 1))
        add_product(visible, self.weights[0], self.gains[0], fields)
        return [
            visible,
            *MeanField(self.weights[1:], self.biases[2:], self.laterals[1:])(fields, sweeps),
        ]

    def log_weight(self, states: States) -> Array:
        """`log p*` of each row."""
        total = sum(state @ bias for state, bias in zip(states, self.biases, strict=True))
        total += self.interaction(states)
        return total - np.vecdot(states[0], states[0]) / 2 if self.gaussian else total

    def interaction(self, states: States) -> Array:
        total = np.zeros(len(states[0]))
        for below, weights, above in zip(states, self.weights, states[1:], strict=False):
            total += np.vecdot(below @ weights, above)
        for state, lateral in zip(states, self.laterals, strict=False):
            total += np.vecdot(state @ lateral, state) / 2
        return total


class MeanField:
    """The hidden layers' fixed-point updates, given the first one's input from below."""

    def __init__(self, weights: list[Array], biases: list[Array], laterals: list[Array]):
        self.up, self.down = [Packed(w) for w in weights], [Packed(w.T) for w in weights]
        self.biases, self.laterals = biases, [(lateral, Packed(lateral)) for lateral in laterals]

    def __call__(self, first: Array, sweeps: int) -> States:
        def from_below(layer: int) -> Array:
            return (
                self.up[layer - 1].product(means[layer - 1]) + self.biases[layer - 1]
                if layer
                else first.copy()
            )

        means: States = []
        for layer in range(len(self.up) + 1):
            means.append(logistic(from_below(layer)))
        for _ in range(sweeps if self.up or self.laterals else 0):
            for layer in range(len(means)):
                fields = from_below(layer)
                if layer < len(self.down):
                    fields += self.down[layer].product(means[layer + 1])
                if self.laterals:
                    lateral, packed = self.laterals[layer]
                    settle(fields + packed.product(means[layer]), lateral, means[layer], fields[:0])
                else:
                    means[layer] = logistic(fields)
        return means
