"""Correlate, rectify and pool: three steps, and the fused step that runs any of them in a row."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sdtool.core.arrays import Array, Shape, ceil_div, describe_shape, floats
from sdtool.kernels.names import RECTIFIERS
from sdtool.steps.base import LocalStep, Strip, float_bytes, require, require_maps
from sdtool.steps.window import OUTSIDE, Window

if TYPE_CHECKING:
    from sdtool.kernels.pool import Pooling, Taps

WIDEST_BLOCK = 32  # kernels pad the channels to a multiple of at most this


@dataclass(frozen=True, eq=False)
class Link(LocalStep):
    """On its own, each of the three is a chain of one."""

    @cached_property
    def _alone(self) -> "Chain":
        return Chain.of(self)

    def run(self, batch: Array, strip: Strip) -> Array:
        return self._alone.run(batch, strip)

    def workspace(self, shape: Shape) -> int:
        return self._alone.workspace(shape)


@dataclass(frozen=True, eq=False)
class Correlate(Link):
    """`map[y,x,k] = Σ filters[k,i,j,c] · image[y+i-r, x+j-r, c] + bias[k]`, with r = size // 2."""

    operation = "correlate"

    filters: Array
    bias: Array | None = None
    stride: int = 1
    border: str = "reflect"
    contrast_floor: float = 0.0  # if positive, the sum is divided by √(patch variance + this)

    @cached_property
    def windows(self) -> tuple[Window, Window]:
        height, width = self.filters.shape[1:3]
        return Window(height, self.stride, self.border), Window(width, self.stride, self.border)

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape, "filtering")
        count, height, width, channels = self.filters.shape
        require(
            count and channels == shape[2] and height <= shape[0] and width <= shape[1],
            f"filters of {describe_shape(self.filters.shape[1:])} do not fit images of "
            f"{describe_shape(shape)} (height x width x channels)",
        )
        require(self.bias is None or self.bias.shape == (count,), "each filter needs one bias")
        return self.windows[0].count(shape[0]), self.windows[1].count(shape[1]), count

    def reads(self, height: int, want: range) -> Array:
        return self.windows[0].reads(height, want)


@dataclass(frozen=True, eq=False)
class Rectify(Link):
    """`gain · function(x - threshold)`. `split` and `abs` take the threshold off the magnitude."""

    operation = "rectify"

    function: str
    threshold: float = 0.0
    gain: Array | None = None  # for each input channel

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape, "rectifying")
        require(self.function in RECTIFIERS, f"{self.function!r} is not a rectifier")
        require(self.gain is None or self.gain.shape == shape[2:], "each channel needs one gain")
        return *shape[:2], shape[2] * (2 if self.function == "split" else 1)

    def signed(self, input_signed: bool) -> bool:
        if self.gain is not None and (self.gain < 0).any():
            return True
        if self.function == "tanh":
            return input_signed or self.threshold > 0
        return input_signed and self.function == "none"


@dataclass(frozen=True, eq=False)
class Pool(Link):
    """The maximum or the mean of each window. With `sigma` the mean is Gaussian-weighted."""

    operation = "pool"

    size: tuple[int, int]
    stride: tuple[int, int]
    border: str = "reflect"
    sigma: float | None = None
    maximum: bool = False

    @cached_property
    def windows(self) -> tuple[Window, Window]:
        down, across = zip(self.size, self.stride, strict=True)
        return Window(*down, self.border), Window(*across, self.border)

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape, "pooling")
        height, width = self.windows[0].count(shape[0]), self.windows[1].count(shape[1])
        require(
            min(height, width) > 0 and max(self.size) <= 16 * max(*shape[:2], 64),
            f"a window of {describe_shape(self.size)} does not fit maps of {shape[0]}x{shape[1]}",
        )
        return height, width, shape[2]

    def reads(self, height: int, want: range) -> Array:
        return self.windows[0].reads(height, want)

    def signed(self, input_signed: bool) -> bool:
        return input_signed

    def entries(self, axis: int, length: int, places: range) -> tuple[Array, Array, Array]:
        """The pooling of one axis as a sparse matrix: places (from 0), sources and weights."""
        window = self.windows[axis]
        offsets = np.arange(window.size)
        weights = np.ones(window.size)
        if self.sigma:
            squares = (offsets - offsets.mean()) ** 2
            weights = np.exp((squares.min() - squares) / (2 * self.sigma**2))
        place = np.repeat(np.arange(len(places)), window.size)
        source = window.covered(length, places)[
            place * window.stride + np.tile(offsets, len(places))
        ]
        inside = source != OUTSIDE
        pairs, entry = np.unique(place[inside] * length + source[inside], return_inverse=True)
        if not self.maximum:
            folded = np.bincount(entry, np.tile(weights / weights.sum(), len(places))[inside])
            return pairs // length, pairs % length, folded
        # A border of zeros competes for the maximum as a tap of no weight.
        edges = np.unique(place[~inside])
        return (
            np.concatenate([pairs // length, edges]),
            np.concatenate([pairs % length, np.full(len(edges), pairs[0] % length)]),
            np.concatenate([np.ones(len(pairs)), np.zeros(len(edges))]),
        )


@dataclass(frozen=True, eq=False)
class Chain(LocalStep):
    """Made by the runner, and never stored."""

    correlate: Correlate | None = None
    rectify: Rectify | None = None
    pool: Pool | None = None

    @classmethod
    def of(cls, *links: Link) -> "Chain":
        parts: dict[str, Any] = {link.operation: link for link in links}
        return cls(**parts)

    @property
    def links(self) -> list[Link]:
        return [link for link in (self.correlate, self.rectify, self.pool) if link]

    def output_shape(self, shape: Shape) -> Shape:
        for link in self.links:
            shape = link.output_shape(shape)
        return shape

    def workspace(self, shape: Shape) -> int:
        height, width, channels = self.output_shape(shape)
        padded = 2 * WIDEST_BLOCK * ceil_div(channels, 2 * WIDEST_BLOCK)
        pools = float_bytes((height, width, padded)) if self.pool else 0
        return pools + (float_bytes(shape) if self.correlate else 0)

    def _map_lines(self, height: int, want: range) -> tuple[int, Array]:
        """The height of the maps before pooling, and those of their lines that `want` needs."""
        if self.correlate:
            height = self.correlate.windows[0].count(height)
        lines = self.pool.reads(height, want) if self.pool else np.arange(want.start, want.stop)
        return height, np.arange(lines[0], lines[-1] + 1) if self.correlate else lines

    def reads(self, height: int, want: range) -> Array:
        lines = self._map_lines(height, want)[1]
        if self.correlate:
            return self.correlate.reads(height, range(lines[0], lines[-1] + 1))
        return lines

    def run(self, batch: Array, strip: Strip) -> Array:
        from sdtool.kernels.chain import correlate_rectify_and_pool, rectify_and_pool

        shape = (strip.height, *batch.shape[2:])
        key = (shape, strip.want, len(strip.have))
        if key not in self._prepared:
            self._prepared[key] = self._prepare(shape, strip)
        out = np.empty((len(batch), len(strip.want), *self.output_shape(shape)[1:]), np.float32)
        kernel: Any = correlate_rectify_and_pool if self.correlate else rectify_and_pool
        kernel(floats(batch), *self._prepared[key], out)
        return out

    @cached_property
    def _prepared(self) -> dict[Any, Any]:
        return {}

    def _prepare(self, shape: Shape, strip: Strip) -> tuple[Any, ...]:
        """The kernel's arguments for one strip of such images."""
        from sdtool.kernels.chain import Frame
        from sdtool.kernels.correlate import pack_bank
        from sdtool.kernels.rectify import Rectifier
        from sdtool.kernels.tile import pack_columns

        correlate, rectify = self.correlate, self.rectify or Rectify("none")
        height, width, count = correlate.output_shape(shape) if correlate else shape
        gain = pack_columns(np.ones(count) if rectify.gain is None else rectify.gain)
        rectifier = Rectifier(RECTIFIERS.index(rectify.function), float(rectify.threshold), gain)
        if not correlate:
            return rectifier, self._pooling(height, width, strip.have, strip.want)
        if shape not in self._prepared:
            bias = np.zeros(count) if correlate.bias is None else correlate.bias
            self._prepared[shape] = pack_bank(
                correlate.filters, bias, correlate.stride, correlate.contrast_floor, height
            )
        lines = self._map_lines(strip.height, strip.want)[1]
        covered = correlate.windows[0].covered(strip.height, range(lines[0], lines[-1] + 1))
        in_batch = np.where(covered == OUTSIDE, OUTSIDE, np.searchsorted(strip.have, covered))
        frame = Frame(in_batch, correlate.windows[1].covered(shape[1]), len(lines), width)
        pooling = self._pooling(height, width, lines, strip.want)
        return frame, self._prepared[shape], rectifier, pooling

    def _pooling(self, height: int, width: int, lines: Array, want: range) -> "Pooling":
        from sdtool.kernels.pool import Pooling

        if not self.pool:
            nothing = _taps(np.arange(0), np.arange(0), np.arange(0), -1)
            return Pooling(nothing, nothing, False)
        columns = self.pool.windows[1].count(width)
        across = _taps(*self.pool.entries(1, width, range(columns)), columns)
        place, source, weight = self.pool.entries(0, height, want)
        down = _taps(np.searchsorted(lines, source), place, weight, len(lines))
        return Pooling(across, down, bool(self.pool.maximum))


def _taps(row: Array, index: Array, weight: Array, rows: int) -> "Taps":
    from sdtool.kernels.pool import Taps

    order = np.argsort(row, kind="stable")
    bounds = np.searchsorted(row[order], np.arange(rows + 1))
    return Taps(bounds.astype(np.uintp), index[order].astype(np.intp), floats(weight[order]))
