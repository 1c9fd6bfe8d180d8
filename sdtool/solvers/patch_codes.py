"""Sparse codes of single patches: `min_z ½‖x - Dz‖² + λ·penalty(z)`, from the correlations `Dx`."""

from functools import cached_property

import numpy as np

from sdtool.core.arrays import Array, aligned_zeros, ceil_div, floats
from sdtool.kernels.groups import Penalty, smooth_codes
from sdtool.kernels.patches import lasso, orthogonal_pursuit
from sdtool.kernels.vector import BLOCK

SMOOTHING = 1e-3  # of the square root at zero, relative to λ


class PatchSolver:
    def __init__(self, gram: Array, largest: float | None = None):
        """`largest`, if known, bounds the Gram matrix's eigenvalues."""
        self.gram, self.count = floats(gram), len(gram)
        if largest:
            self.largest = largest

    @cached_property
    def largest(self) -> float:
        return float(np.linalg.eigvalsh(self.gram)[-1])

    @cached_property
    def _padded_gram(self) -> Array:
        return self._padded(self.gram, ceil_div(self.count, BLOCK) * BLOCK)

    def _padded(self, matrix: Array, rows: int) -> Array:
        padded = aligned_zeros(rows, ceil_div(self.count, BLOCK) * BLOCK)
        padded[: len(matrix), : self.count] = matrix
        return padded

    def lasso(self, matches: Array, penalty: float, tolerance: float, rounds: int) -> Array:
        """The penalty is `‖z‖₁`."""
        padded = self._padded(matches, len(matches))
        codes = lasso(padded, self._padded_gram, float(penalty), float(tolerance), rounds)
        return codes[:, : self.count]

    def pursuit(self, matches: Array, atoms: int) -> Array:
        """At most `atoms` non-zeros, by orthogonal matching pursuit."""
        padded = self._padded(matches, len(matches))
        return orthogonal_pursuit(padded, self._padded_gram, min(atoms, self.count))[
            :, : self.count
        ]

    def group(
        self,
        matches: Array,
        penalty: float,
        members: Array,
        shares: Array,
        steps: int,
        start: Array | None = None,
    ) -> Array:
        """The penalty is `Σ_pools √(Σ shares · z[members]²)`."""
        terms = Penalty(members, floats(shares), float(penalty), SMOOTHING * penalty, False)
        return self._smooth(matches, terms, steps, start)

    def cauchy(self, matches: Array, penalty: float, scale: float, steps: int) -> Array:
        """The penalty is `scale · Σ log(1 + (z / scale)²)`."""
        alone = np.arange(self.count).reshape(-1, 1)
        terms = Penalty(alone, np.ones(1, np.float32), float(penalty), float(scale), True)
        return self._smooth(matches, terms, steps, None)

    def _smooth(self, matches: Array, terms: Penalty, steps: int, start: Array | None) -> Array:
        start = matches / self.largest if start is None else start
        return smooth_codes(floats(matches), floats(start), self.gram, self.largest, terms, steps)
