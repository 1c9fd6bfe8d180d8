"""Steps that even out brightness, contrast, spectrum or length."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sdtool.core.arrays import Array, Shape, floats
from sdtool.steps.base import LocalStep, Step, Strip, float_bytes, require_maps
from sdtool.steps.chain import Pool

PIXELS, PIXELS_AND_CHANNELS = (1, 2), (1, 2, 3)


def reciprocal(values: Array) -> Array:
    """`1 / values`, but 0 for 0: blank images stay blank."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 1e-30)


def _centred(batch: Array, axes: tuple[int, ...]) -> Array:
    return batch - floats(batch.mean(axes, np.float64, keepdims=True))


@dataclass(frozen=True, eq=False)
class Standardize(Step):
    """Zero mean and unit variance for each image, or for each of its channels."""

    operation = "standardize"

    per_channel: bool = False

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape, "standardizing")
        return shape

    def __call__(self, batch: Array) -> Array:
        axes = PIXELS if self.per_channel else PIXELS_AND_CHANNELS
        centred = _centred(batch, axes)
        centred *= reciprocal(
            floats(np.square(centred).mean(axes, np.float64, keepdims=True)) ** 0.5
        )
        return centred


@dataclass(frozen=True, eq=False)
class Fourier(Step):
    """Olshausen and Field's filter `gain · f · exp(-(f / cutoff)⁴)`, f in cycles per pixel."""

    operation = "fourier"

    cutoff: float
    gain: Array

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape, "whitening")
        return shape

    def workspace(self, shape: Shape) -> int:
        return float_bytes(shape)

    def __call__(self, batch: Array) -> Array:
        from scipy import fft

        # The cosine transform mirrors the image, where the Fourier transform would join its edges.
        down, across = (np.arange(length) / (2 * length) for length in batch.shape[1:3])
        frequency = np.hypot(down[:, None, None], across[:, None])
        spectrum = fft.dctn(_centred(batch, PIXELS), axes=PIXELS)
        spectrum *= floats(self.gain * frequency * np.exp(-((frequency / self.cutoff) ** 4)))
        return fft.idctn(spectrum, axes=PIXELS, overwrite_x=True)


@dataclass(frozen=True, eq=False)
class LocalContrast(Step):
    """Subtract a Gaussian window's mean, and divide by its deviation or the image's average one.

    The larger of the two is taken, so that flat regions are not amplified (Jarrett et al., 2009).
    """

    operation = "local-contrast"

    size: int
    border: str = "reflect"
    per_channel: bool = False

    @cached_property
    def _blur(self) -> Pool:
        return Pool((self.size, self.size), (1, 1), self.border, sigma=max(self.size / 4, 1.0))

    def output_shape(self, shape: Shape) -> Shape:
        return self._blur.output_shape(shape)

    def workspace(self, shape: Shape) -> int:
        moments = (*shape[:2], 2 * shape[2] if self.per_channel else 2)
        return float_bytes(shape) + 2 * float_bytes(moments) + self._blur.workspace(moments)

    def __call__(self, batch: Array) -> Array:
        if self.border != "zero":  # A large offset would swamp the variance in float32.
            batch = _centred(batch, PIXELS if self.per_channel else PIXELS_AND_CHANNELS)
        if self.per_channel:
            moments = np.concatenate([batch, np.square(batch)], -1)
        else:
            sums = [np.einsum("...c->...", batch), np.einsum("...c,...c->...", batch, batch)]
            moments = np.stack(sums, -1) / np.float32(batch.shape[3])
        mean, power = np.split(self._blur(moments), 2, -1)
        deviation = np.sqrt(np.maximum(power - np.square(mean), 0))
        floor = floats(deviation.mean(PIXELS, np.float64, keepdims=True))
        edge = self.size // 2 if self.border == "valid" else 0
        out = batch[:, edge : edge + mean.shape[1], edge : edge + mean.shape[2]] - mean
        out *= reciprocal(np.maximum(deviation, floor))
        return out


@dataclass(frozen=True, eq=False)
class Power(LocalStep):
    """`sign(x) · |x| ** exponent`"""

    operation = "power"

    exponent: float

    def signed(self, input_signed: bool) -> bool:
        return input_signed

    def run(self, batch: Array, strip: Strip) -> Array:
        out = np.abs(batch)
        out **= self.exponent
        return np.copysign(out, batch, out=out)


@dataclass(frozen=True, eq=False)
class Flatten(Step):
    operation = "flatten"

    def output_shape(self, shape: Shape) -> Shape:
        return (math.prod(shape),)

    def signed(self, input_signed: bool) -> bool:
        return input_signed

    def __call__(self, batch: Array) -> Array:
        return batch.reshape(len(batch), -1)


@dataclass(frozen=True, eq=False)
class UnitLength(Step):
    """Unit length for each vector, or for the channels at each position of maps."""

    operation = "unit-length"

    def signed(self, input_signed: bool) -> bool:
        return input_signed

    def __call__(self, batch: Array) -> Array:
        return batch * reciprocal(np.sqrt(np.vecdot(batch, batch)))[..., None]
