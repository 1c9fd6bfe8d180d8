"""An RBM's epochs beside scikit-learn's."""

import numpy as np
from sklearn.neural_network import BernoulliRBM

from benchmarks.harness import Bench, Line, ours, theirs
from sdtool.methods.filters import boltzmann
from sdtool.methods.training import Training
from sdtool.solvers.annealing import Path, log_mean, lower_bound, schedule
from sdtool.solvers.boltzmann import Machine, log_odds

EPOCHS = 3


def rbm(bench: Bench):
    return (_epochs(bench, size) for size in (100, 500))


def _epochs(bench: Bench, size: int) -> Line:
    images = bench.rows("binary.h5")
    train, test = images[:60_000], images[60_000:].reshape(10_000, -1)

    def likelihood(machine: Machine) -> float:
        path, rng = (
            Path(machine, [log_odds(test), machine.biases[1]]),
            np.random.default_rng(0),
        )
        log_z = log_mean(
            path.base_log_z + path.anneal(path.independent(50, rng), schedule(3000), rng)
        )[0]
        return lower_bound(machine, machine.infer(test)).mean() - log_z

    runs = []
    for rate in (0.02, 0.05, 0.1):
        model = BernoulliRBM(
            500, learning_rate=rate, batch_size=size, n_iter=EPOCHS, random_state=0
        )
        seconds, _ = theirs(lambda: model.fit(train.reshape(len(train), -1)), 0)
        runs.append(
            (
                likelihood(
                    Machine(
                        [model.components_.T], [model.intercept_visible_, model.intercept_hidden_]
                    )
                ),
                seconds,
            )
        )
    goal, slow = max(runs)[0], min(seconds for _, seconds in runs)
    fast, bank = ours(
        lambda: boltzmann.rbm(
            Training.of(train, workers=bench.workers), epochs=EPOCHS, batch_size=size
        ),
        1,
    )
    assert (reached := likelihood(Machine.from_arrays(bank.arrays))) >= goal
    command = bench.command(
        f"sdtool learn-filters binary.h5 --method rbm --epochs {EPOCHS} --batch-size {size}"
    )
    return Line(
        f"RBM 784×500, {EPOCHS} epochs of MNIST in batches of {size}",
        "scikit-learn",
        fast,
        slow,
        2.5,
        command,
        f"{reached:.1f} and {goal:.1f} nats",
    )
