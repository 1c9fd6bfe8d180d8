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


class Validation:
    """Scores settings by mean accuracy per class. `trial(fit, check rows)` gives the predictor."""

    def __init__(self, training: Training, data: Labelled, trial: Trial, most: int = MOST_FITTED):
        folds = data.folds(training.rng)
        self.truth = np.concatenate([check.labels for _, check in folds] or [data.labels[:0]])
        self.predictors = [
            trial(fit.sample(most, training.rng), check.rows.array()) for fit, check in folds
        ]

    def score(self, settings: Settings) -> float:
        if not self.predictors:
            return 0.0
        right = np.concatenate([predict(settings) for predict in self.predictors]) == self.truth
        counts = np.bincount(self.truth)
        return float(np.mean(np.bincount(self.truth, right)[counts > 0] / counts[counts > 0]))

    def reason(self, score: float) -> str:
        if not self.predictors:
            return "a default: no training rows with unseen labels are left to choose on"
        return f"{score:.1%} on {len(self.truth):,} held-out training rows"

    def best_of(self, name: str, values: Sequence[int]) -> tuple[int, str]:
        """The best value, the last of equals, and the reason to print."""
        score, value = max((self.score({name: value}), value) for value in values)
        return value, self.reason(score)

    def climb(self, start: Settings, factors: Settings) -> tuple[Settings, str]:
        """Multiply or divide each setting by its factor, for as long as the score rises."""

        @cache
        def at(*powers: int) -> tuple[float, Settings]:
            moved = zip(factors.items(), powers, strict=True)
            settings = start | {name: rounded(start[name] * f**power) for (name, f), power in moved}
            return self.score(settings), settings

        place, before = [0] * len(factors), None
        while place != before:
            before = place[:]
            for axis in range(len(place)):
                for step in (1, -1):
                    while abs(place[axis] + step) <= MOST_STEPS:
                        trial = [*place[:axis], place[axis] + step, *place[axis + 1 :]]
                        if at(*trial)[0] <= at(*place)[0]:
                            break
                        place = trial
        score, settings = at(*place)
        return settings, self.reason(score)
