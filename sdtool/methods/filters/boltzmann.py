"""Boltzmann machines as feature learners: restricted, general, stacked (DBN) and deep (DBM)."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from sdtool.core.arrays import Array, floats
from sdtool.core.errors import SdtoolError, UsageError
from sdtool.core.rows import Rows
from sdtool.methods.filters.bank import FilterBank, Size
from sdtool.methods.training import Training, typical_value
from sdtool.steps.base import Step
from sdtool.steps.chain import Correlate, Rectify
from sdtool.steps.units import Settle

if TYPE_CHECKING:
    from sdtool.solvers.boltzmann import Machine

PATCHES = 50_000
MOST_WHOLE_IMAGE = 4096  # values; larger images are learned from patches
BATCHES_A_ROUND = 50  # between points of the curve, and chances of a checkpoint
GAUSSIAN_RATE = 0.05  # of the binary one: unbounded units take smaller steps
CENTRE_MEMORY = 100  # batches that the units' running means span
GAUSSIAN_NOISE = 0.7  # of the pixels' deviation: hidden units can only add to this variance
RUNAWAY = 1e3  # no useful weight, or Gaussian state, is near this


@dataclass(frozen=True)
class Lesson:
    """The data, and how to learn from it."""

    training: Training
    size: Size | None
    visible: str
    patches: int | None
    epochs: float
    batch_size: int
    rate: float
    sweeps: int
    cd: int | None = None

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        height, width, channels = self.training.shape
        usual = (height, width) if self.training.source.width <= MOST_WHOLE_IMAGE else (8, 8)
        height, width = self.size or self.training.choose("size", usual)
        return height, width, channels

    @cached_property
    def data(self) -> tuple[Array, Array, float]:
        """The visible states, and the offset and scale that turned the pixels into them."""
        training = self.training
        if self.shape == training.shape:
            values = training.rows.sample(self.patches, training.rng).flat().array()
        else:
            values = training.rows.patches(self.patches or PATCHES, self.shape[:2], training.rng)
            values = values.reshape(len(values), -1)
        if self.visible == "gaussian":
            offset = floats(values.mean(0, np.float64))
            scale = GAUSSIAN_NOISE * typical_value(values - offset)
            return (values - offset) / np.float32(scale), offset, scale
        on = float(values.max())
        rows = Rows.of(values, training.workers)
        if on not in (1, 255) or any(rows.map(lambda part, _: ((part != 0) & (part != on)).any())):
            raise SdtoolError(
                "binary units need pixels of 0 and 1, and these have other values; "
                "pass --visible gaussian, or use whiten --method binarize"
            )
        return values if on == 1 else values / np.float32(on), 0 * values[0], on

    def new_machine(
        self, below: Array, hidden: int, first: bool, lateral: bool = False
    ) -> "Machine":
        from sdtool.solvers.boltzmann import Machine, log_odds

        gaussian, sizes = first and self.visible == "gaussian", (below.shape[1], hidden)
        biases = [
            np.zeros(sizes[0], np.float32) if gaussian else log_odds(below),
            np.full(hidden, -1, np.float32),
        ]
        weights = 0.01 * self.training.rng.standard_normal(sizes)
        return Machine(
            [weights], biases, [np.zeros((n, n), np.float32) for n in sizes if lateral], gaussian
        )

    def train(self, machine: "Machine", data: Array, label: str) -> Array:
        """Returns the learning curve: the squared error of the data's reconstruction."""
        from sdtool.solvers.boltzmann import flip
        from sdtool.solvers.boltzmann_learning import SHARES, ascend, phases

        workers, size = self.training.workers, self.batch_size
        batches = math.ceil(self.epochs * len(data) / size)
        curve = np.zeros(math.ceil(batches / BATCHES_A_ROUND))
        chains = [np.zeros((size, len(bias)), np.float32) for bias in machine.biases]
        centres = [np.zeros_like(bias) for bias in machine.biases]
        moving = [*chains, *centres, *machine.transposed]
        state = machine.arrays | {"curve": curve} | {str(i): a for i, a in enumerate(moving)}
        rate = self.rate * (GAUSSIAN_RATE if machine.gaussian else 1)
        soft = not machine.gaussian and bool(((data[:100] > 0) & (data[:100] < 1)).any())
        evenly = np.full(size, 1 / size, np.float32)
        for number, rng in self.training.loop(len(curve), state, label):
            rngs, start = rng.spawn(SHARES), None if self.cd else chains
            for done in range(batches)[number * BATCHES_A_ROUND :][:BATCHES_A_ROUND]:
                batch = data[rng.integers(len(data), size=size)]
                batch = flip(batch, rng) if soft else batch
                with np.errstate(all="ignore"):
                    states = phases(machine, batch, start, self.cd or self.sweeps, rngs, workers)
                    clamped = [layer[:size] for layer in states]
                    for centre, layer in zip(centres, clamped, strict=True):
                        centre += (evenly @ layer - centre) / min(done + 1, CENTRE_MEMORY)
                    ascend(machine, states, centres, rate * (1 - done / batches), workers)
            if not all(np.abs(array).max() < RUNAWAY for array in (*machine.weights, states[0])):
                raise SdtoolError(f"{label} diverged; lower --rate")
            rebuilt = machine.mean(0, machine.coupling(0, clamped) + machine.biases[0])
            curve[number] = np.square(rebuilt - batch).sum() / size
        return curve

    def stack(self, hidden: tuple[int, ...], doubled: bool) -> tuple[list["Machine"], Array]:
        """RBMs, each learned on the hidden probabilities of the one below."""
        data, machines, curves = self.data[0], [], []
        for depth, count in enumerate(hidden):
            machine = self.new_machine(data, count, first=not depth)
            if doubled:  # In a DBM a middle layer hears two neighbours, so here it hears one twice.
                machine.gains = (2 if depth < len(hidden) - 1 else 1, 2 if depth else 1)
            curves.append(self.train(machine, data, f"learning layer {depth + 1}"))
            machines.append(machine)
            if depth < len(hidden) - 1:
                rows = Rows.of(data, self.training.workers)
                data = rows.through(lambda batch: machines[-1].infer(batch)[1], (count,)).array()
        return machines, np.concatenate(curves)

    def bank(self, kind: str, machine: "Machine", curve: Array, **arrays: Array) -> FilterBank:
        _, offset, scale = self.data
        weights = machine.weights[0].T
        first = Correlate(
            floats(weights / scale).reshape(-1, *self.shape),
            floats(machine.biases[1] - weights @ offset / scale),
        )
        model = {"machine": kind, "visible": self.visible, "scale": scale}
        encoder = (first, _top_layer(machine, upward=kind == "dbn"))
        arrays = machine.arrays | arrays | {"offset": offset}
        return FilterBank(
            floats(weights).reshape(first.filters.shape), encoder, model, curve, arrays
        )


def _top_layer(machine: "Machine", upward: bool) -> Step:
    from sdtool.solvers.boltzmann import MEAN_FIELD_SWEEPS

    if len(machine.weights) == 1 and not machine.laterals:
        return Rectify("sigmoid")
    sizes = tuple(map(len, machine.biases[1:]))
    starts, couplings = np.cumsum((0, *sizes)), np.zeros((sum(sizes),) * 2, np.float32)
    blocks = [(i, i + 1, w) for i, w in enumerate(machine.weights[1:])]
    for below, above, block in blocks + [(i, i, w) for i, w in enumerate(machine.laterals[1:])]:
        couplings[starts[below] : starts[below + 1], starts[above] : starts[above + 1]] = block
    return Settle(
        sizes, couplings, np.concatenate(machine.biases[1:]), 0 if upward else MEAN_FIELD_SWEEPS
    )


def _layers(hidden: tuple[int, ...], deep: bool) -> tuple[int, ...]:
    if (len(hidden) > 1) != deep:
        raise UsageError(
            f"this method takes {'several numbers' if deep else 'one number'} for --hidden"
        )
    return hidden


def rbm(
    training: Training,
    *,
    hidden: tuple[int, ...] = (500,),
    size: Size | None = None,
    visible: str = "binary",
    cd: int | None = None,
    patches: int | None = None,
    epochs: float = 20,
    batch_size: int = 100,
    rate: float = 0.1,
    sweeps: int = 1,
) -> FilterBank:
    lesson = Lesson(training, size, visible, patches, epochs, batch_size, rate, sweeps, cd)
    (machine,), curve = lesson.stack(_layers(hidden, deep=False), doubled=False)
    return lesson.bank("rbm", machine, curve)


def bm(
    training: Training,
    *,
    hidden: tuple[int, ...] = (100,),
    size: Size | None = None,
    visible: str = "binary",
    patches: int | None = None,
    epochs: float = 10,
    batch_size: int = 100,
    rate: float = 0.01,
    sweeps: int = 1,
) -> FilterBank:
    """With connections within each binary layer."""
    lesson = Lesson(training, size, visible, patches, epochs, batch_size, rate, sweeps)
    (count,) = _layers(hidden, deep=False)
    machine = lesson.new_machine(lesson.data[0], count, first=True, lateral=True)
    return lesson.bank("bm", machine, lesson.train(machine, lesson.data[0], "learning"))


def dbn(
    training: Training,
    *,
    hidden: tuple[int, ...] = (500, 1000),
    size: Size | None = None,
    visible: str = "binary",
    cd: int | None = None,
    patches: int | None = None,
    epochs: float = 20,
    batch_size: int = 100,
    rate: float = 0.1,
    sweeps: int = 1,
) -> FilterBank:
    """Its biases are those of the upward pass. `down` has each RBM's visible ones."""
    lesson = Lesson(training, size, visible, patches, epochs, batch_size, rate, sweeps, cd)
    rbms, curve = lesson.stack(_layers(hidden, deep=True), doubled=False)
    biases = [rbms[0].biases[0], *(each.biases[1] for each in rbms)]
    machine = replace(rbms[0], weights=[each.weights[0] for each in rbms], biases=biases)
    return lesson.bank(
        "dbn", machine, curve, **{f"down{i}": each.biases[0] for i, each in enumerate(rbms)}
    )


def dbm(
    training: Training,
    *,
    hidden: tuple[int, ...] = (500, 1000),
    size: Size | None = None,
    visible: str = "binary",
    patches: int | None = None,
    epochs: float = 20,
    batch_size: int = 100,
    rate: float = 0.1,
    sweeps: int = 5,
) -> FilterBank:
    """Salakhutdinov and Hinton (2009): doubled pre-training, and then joint training."""
    lesson = Lesson(training, size, visible, patches, epochs, batch_size, rate, sweeps)
    # Doubled RBMs have no one distribution for persistent chains to follow.
    first = replace(lesson, cd=1, epochs=min(epochs / 4, 10))
    rbms, early = first.stack(_layers(hidden, deep=True), doubled=True)
    middles = [
        (low.biases[1] + high.biases[0]) / 2 for low, high in zip(rbms, rbms[1:], strict=False)
    ]
    biases = [rbms[0].biases[0], *middles, rbms[-1].biases[1]]
    machine = replace(
        rbms[0], weights=[each.weights[0] for each in rbms], biases=biases, gains=(1, 1)
    )
    late = lesson.train(machine, first.data[0], "joint learning")
    return first.bank("dbm", machine, np.concatenate([early, late]))
