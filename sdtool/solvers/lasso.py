"""The convolutional lasso: `min_z ½‖x - Σ_k f_k * z_k‖² + λ Σ_k ‖z_k‖₁`.

Coordinate descent on a working set. Each round correlates the residual with the filters once, to
find new candidates, and then touches only those and the non-zero codes.
"""

from typing import NamedTuple

import numpy as np

from sdtool.core.arrays import Array, aligned_zeros, slices
from sdtool.core.resources import KIB
from sdtool.kernels.atoms import descend
from sdtool.kernels.patches import remaining_gain
from sdtool.solvers.convolution import Convolution

RELAXATION = 1.5
SWEEPS = 8  # in a round. Early working sets are far from right and get fewer; slow ones get more.
MAPS_AT_ONCE = 800 * KIB  # they stay in cache from the correlation to the search


class Solution(NamedTuple):
    codes: Array  # (N, rows, columns, K)
    residuals: Array  # (N, H, padded line)
    active: list[Array]  # each image's non-zero codes, by flat index
    objectives: Array


def convolutional_lasso(
    convolution: Convolution, signal: Array, penalty: float, tolerance: float, rounds: int
) -> Solution:
    """Each image stops once its objective is estimated to lie within `tolerance` of the minimum."""
    atoms, count = convolution.atoms, len(signal)
    codes = np.zeros((count, len(atoms.tops), len(atoms.lefts), len(atoms.filters)), np.float32)
    residuals = aligned_zeros(count, convolution.height, len(atoms.inside))
    residuals[..., : atoms.length] = signal.reshape(count, convolution.height, -1)
    active = [np.arange(0)] * count
    objectives = np.square(signal).sum((1, 2, 3), np.float64) / 2
    last_gain = np.full(count, np.inf)

    for part in slices(count, max(1, MAPS_AT_ONCE // codes[0].nbytes)):
        unsettled = list(range(part.start, part.stop))
        for number in range(rounds):
            current = residuals[unsettled, :, : atoms.length].reshape(-1, *signal.shape[1:])
            settings = (float(penalty), min(3 + 2 * number, SWEEPS + number // 3), RELAXATION)
            for i, maps in zip(unsettled[:], convolution.analyze(current), strict=True):
                active[i], objective = descend(
                    maps, codes[i], residuals[i], active[i], atoms, *settings
                )
                gain, objectives[i] = objectives[i] - objective, objective
                # One round may gain little by luck, and gains can decay as slowly as 1 / round².
                if max(remaining_gain(gain, last_gain[i]), number * gain) <= tolerance * objective:
                    unsettled.remove(i)
                last_gain[i] = gain
            if not unsettled:
                break
    return Solution(codes, residuals, active, objectives)
