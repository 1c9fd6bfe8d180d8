"""A convolutional dictionary as a linear operator, and least squares with it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sdtool.core.arrays import Array, floats
from sdtool.kernels.atoms import Atoms, overlap_add, pack_atoms
from sdtool.kernels.matmul import Packed


@dataclass(frozen=True, eq=False)
class Convolution:
    filters: Array  # (K, h, w, C)
    tops: Array  # where the windows start; one that passes an edge wraps round
    lefts: Array
    height: int  # of the signal
    width: int
    analyze: Callable[[Array], Array]  # the adjoint of `synthesize`

    @cached_property
    def atoms(self) -> Atoms:
        return pack_atoms(self.filters, self.tops, self.lefts, self.height, self.width)

    @cached_property
    def _packed(self) -> Packed:
        return Packed(self.filters.reshape(len(self.filters), -1))

    def synthesize(self, codes: Array) -> Array:
        """`Σ_k filters[k] * codes[..., k]`"""
        out = np.zeros((len(codes), self.height, self.width, self.filters.shape[3]), np.float32)
        for image, maps in zip(out, codes, strict=True):
            self._add(self._packed.product(maps.reshape(-1, len(self.filters))), image)
        return out

    def coverage(self) -> Array:
        """How many windows hold each pixel."""
        counts = np.zeros((self.height, self.width, self.filters.shape[3]), np.float32)
        self._add(np.ones((len(self.tops) * len(self.lefts), self.filters[0].size)), counts)
        return counts

    def _add(self, patches: Array, image: Array) -> None:
        patches = floats(patches).reshape(1, len(self.tops), len(self.lefts), -1)
        lines = image.reshape(1, self.height, -1)
        overlap_add(patches, self.tops, self.atoms.lefts, self.filters.shape[1], lines)


def least_squares(convolution: Convolution, signal: Array, iterations: int) -> Array:
    """Steepest descent on `‖x - Dz‖²` from zero, with exact steps. The first is along `Dᵀx`."""

    def energy(batch: Array) -> Array:
        flat = batch.reshape(len(batch), -1)
        return np.vecdot(flat, flat)[:, None, None, None]

    # Every step is Dᵀ of an image, so the codes need to be formed only once.
    residual, steps = signal.copy(), np.zeros_like(signal)
    for _ in range(iterations):
        direction = convolution.analyze(residual)
        change = convolution.synthesize(direction)
        length = energy(direction) / np.maximum(energy(change), 1e-30)
        steps += length * residual
        residual -= length * change
    return convolution.analyze(steps)
