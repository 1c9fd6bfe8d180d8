"""Steps from a signal to convolutional codes that reconstruct it, and back."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from sdtool.core.arrays import Array, Shape, floats
from sdtool.steps.base import Step, float_bytes, require
from sdtool.steps.chain import Correlate
from sdtool.steps.window import extended

if TYPE_CHECKING:
    from sdtool.solvers.convolution import Convolution


@dataclass(frozen=True, eq=False)
class Coder(Step):
    """Codes that lie where `Correlate` with these filters puts its maps."""

    filters: Array
    stride: int
    border: str

    @cached_property
    def correlate(self) -> Correlate:
        return Correlate(self.filters, stride=self.stride, border=self.border)

    def output_shape(self, shape: Shape) -> Shape:
        return self.correlate.output_shape(shape)

    def workspace(self, shape: Shape) -> int:
        return 2 * float_bytes(self.correlate.output_shape(shape))

    def covered(self, shape: Shape) -> list[Array]:
        """The lines and the columns of the signal that the codes reconstruct."""
        if self.border == "wrap":
            return [np.arange(length) for length in shape[:2]]
        return [w.covered(n) for w, n in zip(self.correlate.windows, shape, strict=False)]

    def extended(self, batch: Array) -> Array:
        return extended(batch, *self.covered(batch.shape[1:]))

    @cached_property
    def _on_extended(self) -> Correlate:
        border = "wrap" if self.border == "wrap" else "valid"
        return Correlate(self.filters, stride=self.stride, border=border)

    def convolution(self, shape: Shape) -> "Convolution":
        """The dictionary as a linear operator on the extended signal."""
        from sdtool.solvers.convolution import Convolution

        lengths = [len(covered) for covered in self.covered(shape)]
        starts = [
            window.covered(length)[:: window.stride][: window.count(length)]
            for window, length in zip(self._on_extended.windows, lengths, strict=True)
        ]
        (tops, lefts), (height, width) = map(np.ascontiguousarray, starts), lengths
        return Convolution(floats(self.filters), tops, lefts, height, width, self._on_extended)


@dataclass(frozen=True, eq=False)
class Descent(Coder):
    """Steepest descent on the reconstruction error alone."""

    operation = "descent"

    iterations: int

    def __call__(self, batch: Array) -> Array:
        from sdtool.solvers.convolution import least_squares

        convolution = self.convolution(batch.shape[1:])
        return least_squares(convolution, self.extended(batch), self.iterations)


@dataclass(frozen=True, eq=False)
class Lasso(Coder):
    """The minimum of `½‖x - Σ f * z‖² + penalty · ‖z‖₁`."""

    operation = "lasso"

    penalty: float
    tolerance: float
    iterations: int

    def __call__(self, batch: Array) -> Array:
        from sdtool.solvers.lasso import convolutional_lasso

        convolution, signal = self.convolution(batch.shape[1:]), self.extended(batch)
        settings = (self.penalty, self.tolerance, self.iterations)
        return convolutional_lasso(convolution, signal, *settings).codes


@dataclass(frozen=True, eq=False)
class Pursuit(Coder):
    """Matching pursuit: add the best-matching atom, `atoms` times."""

    operation = "pursuit"

    atoms: int

    def output_shape(self, shape: Shape) -> Shape:
        require(
            self.border != "wrap" or not (shape[0] % self.stride or shape[1] % self.stride),
            "matching pursuit with --border wrap needs a stride that divides the image's sides",
        )
        return super().output_shape(shape)

    def workspace(self, shape: Shape) -> int:
        return 4 * self.filters[..., 0].size * len(self.filters) * 4 // self.stride**2

    @cached_property
    def _overlaps(self) -> Array:
        """`[k]` is the maps of filter k itself: what taking that atom removes from the maps."""
        margins = [(size - 1) // self.stride * self.stride for size in self.filters.shape[1:3]]
        padded = np.pad(self.filters, [(0, 0), *((margin, margin) for margin in margins), (0, 0)])
        return Correlate(self.filters, stride=self.stride, border="valid")(padded)

    def __call__(self, batch: Array) -> Array:
        from sdtool.kernels.pursuit import pursue

        maps = self.correlate(batch)
        pursue(maps, self._overlaps, int(self.atoms), self.border == "wrap")
        return maps


@dataclass(frozen=True, eq=False)
class Decode(Coder):
    """Images of `shape` back from their codes. Pixels that no window covers are zero."""

    operation = "decode"
    kind = "images"

    shape: Shape
    average: bool = False  # for patch codes, each of which reconstructs its window alone

    def output_shape(self, shape: Shape) -> Shape:
        require(shape == super().output_shape(self.shape), "these are not codes of those filters")
        return self.shape

    def workspace(self, shape: Shape) -> int:
        return float_bytes(shape[:2]) * self.filters[0].size

    def __call__(self, batch: Array) -> Array:
        convolution = self.convolution(self.shape)
        signal = convolution.synthesize(batch)
        if self.average:
            signal /= np.maximum(convolution.coverage(), 1)
        if self.border == "wrap":
            return signal
        out = np.zeros((len(batch), *self.shape), np.float32)
        inside, source = [], []
        for window, length, size in zip(
            self.correlate.windows, self.shape, signal.shape[1:], strict=False
        ):
            first = window.first(length)
            inside.append(slice(max(first, 0), min(first + size, length)))
            source.append(slice(inside[-1].start - first, inside[-1].stop - first))
        out[:, *inside] = signal[:, *source]
        return out
