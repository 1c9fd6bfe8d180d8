"""Correlate, rectify and pool, one image at a time, so that the maps never leave the cache.

The separate steps run these same kernels, with a rectifier or a pooling that does nothing.
"""

from typing import NamedTuple

import numpy as np

from sdtool.core.arrays import Array
from sdtool.kernels.correlate import Bank, correlate_band, extend, inverse_contrast, mix_band
from sdtool.kernels.jit import inlined, kernel
from sdtool.kernels.pool import LOWEST, Pooling, pool_line
from sdtool.kernels.rectify import SPLIT, Rectifier, rectify_line
from sdtool.kernels.tile import TILE
from sdtool.kernels.vector import (
    BLOCK,
    load_first,
    load_wide,
    scratch,
    splat_wide,
    store,
    store_first,
)

BAND_PIXELS = 1024  # one block of their maps fills a fraction of the second-level cache


class Frame(NamedTuple):
    """Where the maps lie on the images."""

    lines: Array  # of the image, for each line of the extended image; -1 for zeros
    columns: Array
    height: int  # of the maps
    width: int


@inlined
def _put(vector: Array, source: int, out: Array, to: int, count: int) -> None:
    if count >= BLOCK:
        store(out, to, load_wide(vector, source))
    else:
        store_first(out, to, load_wide(vector, source), count)


@kernel
def _unblock(blocked: Array, block: int, out: Array, at: int) -> None:
    """Copy `(parts, pixels, BLOCK)` into the pixels of `out` from flat offset `at`."""
    parts, pixels, _ = blocked.shape
    step = out.shape[-1]
    count = step // parts
    for pixel in range(pixels):
        for part in range(parts):
            to = at + pixel * step + part * count + block * BLOCK
            _put(blocked, (part * pixels + pixel) * BLOCK, out, to, count - block * BLOCK)


@inlined
def _deliver(line: Array, y: int, block: int, pooling: Pooling, pooled: Array, out: Array) -> None:
    """Send a rectified line into the pools or, if there are none, straight to the output."""
    at = block * (pooled.size // len(pooled))
    if not pooled.size:
        _unblock(line, block, out, y * out.shape[1] * out.shape[2])
    elif pooling.maximum:
        pool_line(line, y, pooling, pooled, at, True)
    else:
        pool_line(line, y, pooling, pooled, at, False)


@kernel
def _new_pools(rectifier: Rectifier, pooling: Pooling, out: Array) -> Array:
    parts = 2 if rectifier.function == SPLIT else 1
    lines = out.shape[1] if len(pooling.across.bounds) else 0
    blocks, columns = len(rectifier.gain), out.shape[2]
    size = blocks * parts * lines * columns * BLOCK
    return scratch(size).reshape(blocks, parts, lines, columns, BLOCK)


@kernel
def _empty_pools(pooled: Array, pooling: Pooling, out: Array) -> None:
    """Move the pools into `out`, and make them ready for the next image."""
    blocks, parts, lines, columns, _ = pooled.shape
    for block in range(blocks):
        _unblock(pooled[block].reshape(parts, lines * columns, BLOCK), block, out, 0)
        pooled[block].fill(LOWEST if pooling.maximum else 0.0)


@kernel
def rectify_and_pool(maps: Array, rectifier: Rectifier, pooling: Pooling, out: Array) -> None:
    _, height, width, count = maps.shape
    pooled = _new_pools(rectifier, pooling, out)
    pooled.fill(LOWEST if pooling.maximum else 0.0)
    line = scratch(pooled.shape[1] * width * BLOCK).reshape(-1, width, BLOCK)
    ones = np.ones(width, np.float32)
    for row in range(len(maps)):
        target = out[row]
        for y in range(height):
            for block in range(len(pooled)):
                for x in range(width):
                    at = ((row * height + y) * width + x) * count + block * BLOCK
                    store(line, x * BLOCK, load_first(maps, at, count - block * BLOCK))
                rectify_line(line, 0, ones, splat_wide(0.0), rectifier, block, line)
                _deliver(line, y, block, pooling, pooled, target)
        _empty_pools(pooled, pooling, target)


@kernel
def _band_layout(bank: Bank, tiles: int, width: int, channels: int, length: int) -> tuple:
    """Where in a mixed band each position starts, and where each product's taps lie from there."""
    products, run = len(bank.mix_in), bank.width * channels
    starts = np.zeros(-(-tiles * width // TILE) * TILE, np.intp)
    for position in range(tiles * width):
        tile, x = divmod(position, width)
        starts[position] = tile * products * bank.chunks * length + x * bank.stride * channels
    taps = np.empty((products, bank.chunks * run), np.intp)
    for product in range(products):
        for tap in range(bank.chunks * run):
            taps[product, tap] = (product * bank.chunks + tap // run) * length + tap % run
    return starts, taps


@kernel
def correlate_rectify_and_pool(
    images: Array, frame: Frame, bank: Bank, rectifier: Rectifier, pooling: Pooling, out: Array
) -> None:
    channels, height, width = images.shape[3], frame.height, frame.width
    lines, products = bank.mix_out.shape
    length = -(-len(frame.columns) * channels // BLOCK) * BLOCK
    tiles = min(-(-height // lines), max(1, BAND_PIXELS // (lines * width)))
    starts, taps = _band_layout(bank, tiles, width, channels, length)
    # The last tile and the last chunk may hang over the bottom.
    extended = scratch((len(frame.lines) + 2 * products) * length).reshape(-1, length)
    mixed = scratch(tiles * products * bank.chunks * length).reshape(tiles, products, -1, length)
    partial = scratch(products * TILE * BLOCK)
    maps = scratch(lines * len(starts) * BLOCK).reshape(lines, -1, BLOCK)
    scales = np.ones((tiles * lines, width), np.float32)
    pooled = _new_pools(rectifier, pooling, out)
    pooled.fill(LOWEST if pooling.maximum else 0.0)
    line = scratch(pooled.shape[1] * width * BLOCK).reshape(-1, width, BLOCK)

    for row in range(len(images)):
        target = out[row]
        extend(images[row], frame.lines, frame.columns, extended)
        for top in range(0, height, tiles * lines):
            band = min(tiles * lines, height - top)
            used = -(-band // lines)
            mix_band(extended, top, bank, mixed[:used])
            if bank.contrast_floor > 0:
                inverse_contrast(extended, top, channels, bank, scales[:band])
            positions = starts[: -(-used * width // TILE) * TILE]
            for block in range(len(pooled)):
                correlate_band(mixed, positions, taps, bank, block, partial, maps)
                bias = load_wide(bank.bias, block * BLOCK)
                for y in range(band):
                    at = (y % lines * len(starts) + y // lines * width) * BLOCK
                    rectify_line(maps, at, scales[y], bias, rectifier, block, line)
                    _deliver(line, top + y, block, pooling, pooled, target)
        _empty_pools(pooled, pooling, target)
