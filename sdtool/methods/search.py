"""The choice of settings, on held-out training rows."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from sdtool.core.arrays import Array
from sdtool.methods.training import Labelled, Training, rounded

MOST_FITTED = 5000  # rows for each trial; the best settings change slowly with more
MOST_STEPS = 4

Settings = dict[str, float]
Predictor = Callable[[Settings], Array]
Trial = Callable[[Labelled, Array], Predictor]


def class_accuracy(predicted: Array, labels: Array) -> float:
    """The mean, over the classes that have rows, of the share that is predicted rightly."""
    counts = np.bincount(labels)
    return float(np.mean(np.bincount(labels, predicted == labels)[counts > 0] / counts[counts > 0]))


class Validation:
    """Scores settings by mean accuracy per class. `trial(fit, check rows)` gives the predictor."""

    def __init__(self, training: Training, data: Labelled, trial: Trial, most: int = MOST_FITTED):
        folds = data.folds(training.rng)
        self.truth = np.concatenate([check.labels for _, check in folds] or [data.labels[:0]])
        self.predictors = [
            trial(fit.sample(most, training.rng), check.rows.array()) for fit, check in folds
        ]

    def predict(self, settings: Settings) -> Array:
        return np.concatenate([predict(settings) for predict in self.predictors] or [self.truth])

    def score(self, predicted: Array) -> float:
        return class_accuracy(predicted, self.truth) if self.predictors else 0.0

    def beyond_chance(self, new: Array, old: Array) -> bool:
        """Whether the new predictions gain more than the standard error of that gain."""
        shares = 1 / np.bincount(self.truth)[self.truth]
        gains = shares * (new == self.truth) - shares * (old == self.truth)
        return bool(gains.sum() > 1.001 * np.linalg.norm(gains))  # One row alone would be a tie.

    def reason(self, score: float) -> str:
        if not self.predictors:
            return "a default: no training rows with unseen labels are left to choose on"
        return f"{score:.1%} on {len(self.truth):,} held-out training rows"

    def best_of(self, name: str, values: Sequence[int]) -> tuple[int, str]:
        """The best value, the last of equals, and the reason to print."""
        score, value = max((self.score(self.predict({name: value})), value) for value in values)
        return value, self.reason(score)

    def climb(self, start: Settings, factors: Settings, trusted: bool) -> tuple[Settings, str]:
        """Multiply or divide each setting by its factor, for as long as the score rises.

        A `trusted` start is left only for a gain that chance does not explain.
        """

        @cache
        def at(*powers: int) -> tuple[float, Settings, Array]:
            moved = zip(factors.items(), powers, strict=True)
            settings = start | {name: rounded(start[name] * f**power) for (name, f), power in moved}
            predicted = self.predict(settings)
            return self.score(predicted), settings, predicted

        origin = [0] * len(factors)
        place, before = origin, None
        while place != before:
            before = place
            for axis in range(len(place)):
                for step in (1, -1):
                    while abs(place[axis] + step) <= MOST_STEPS:
                        trial = [*place[:axis], place[axis] + step, *place[axis + 1 :]]
                        if at(*trial)[0] <= at(*place)[0]:
                            break
                        place = trial
        first, best = at(*origin), at(*place)
        score, settings, _ = (
            first if trusted and not self.beyond_chance(best[2], first[2]) else best
        )
        return settings, self.reason(score)
