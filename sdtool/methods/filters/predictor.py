"""The feed-forward predictor of sparse codes, `gain · tanh(weights @ x + bias)`."""

import numpy as np

from sdtool.core.arrays import Array

DECAYS = (0.9, 0.99)  # Adam's, of the gradient's mean and of its square


class Predictor:
    """Each row of `parameters` is one unit's weights, bias and gain."""

    def __init__(self, atoms: Array):
        self.parameters = np.zeros((len(atoms), atoms.shape[1] + 2), np.float32)
        self.weights, self.bias, self.gain = self.parameters[:, :-2], *self.parameters[:, -2:].T
        self.weights[:], self.gain[:] = 0.2 * atoms, 1
        self.moments = np.zeros((2, *self.parameters.shape), np.float32)

    @property
    def state(self) -> dict[str, Array]:
        return {"predictor": self.parameters, "moments": self.moments}

    def activity(self, patches: Array) -> Array:
        return np.tanh(patches @ self.weights.T + self.bias)

    def gradient(self, patches: Array, activity: Array, codes: Array) -> Array:
        """Of `½‖prediction - codes‖²`."""
        error = self.gain * activity - codes
        inner = error * self.gain * (1 - np.square(activity))
        return np.column_stack([inner.T @ patches, inner.sum(0), (error * activity).sum(0)])

    def step(self, gradient: Array, number: int, rate: float) -> None:
        mean, square = self.moments
        mean += (1 - DECAYS[0]) * (gradient - mean)
        square += (1 - DECAYS[1]) * (np.square(gradient) - square)
        unbiased = (1 - DECAYS[1] ** (number + 1)) ** 0.5 / (1 - DECAYS[0] ** (number + 1))
        # A weight is one of many terms of a sum; a bias or a gain acts alone, and must move faster.
        rates = np.full(gradient.shape[1], rate * unbiased, np.float32)
        rates[:-2] /= self.weights.shape[1] ** 0.5
        self.parameters -= rates * mean / (np.sqrt(square) + np.float32(1e-12))
