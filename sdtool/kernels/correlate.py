"""Correlation of a band of image lines with one block of filters, the filters across the lanes."""

from typing import NamedTuple

import numpy as np

from sdtool.core.arrays import Array, ceil_div, floats
from sdtool.kernels.jit import kernel
from sdtool.kernels.tile import TILE, add_products, add_scaled, pack_columns, store_tile, zero_tile
from sdtool.kernels.vector import BLOCK, load_wide, splat_wide, store
from sdtool.kernels.winograd import cheapest, transforms


class Bank(NamedTuple):
    """Filters, laid out for the kernels. See `winograd` for products and chunks."""

    weights: Array  # (blocks, products, chunks * width * channels, BLOCK)
    bias: Array  # (blocks, BLOCK)
    mix_in: Array  # (products, products)
    mix_out: Array  # (lines, products)
    height: int
    width: int
    chunks: int
    last_depth: int  # the last product sees only each chunk's last line, which may be padding
    stride: int
    contrast_floor: float  # if positive, responses are divided by √(patch variance + this)


def pack_bank(
    filters: Array, bias: Array, stride: int, contrast_floor: float, output_lines: int
) -> Bank:
    count, height, width, channels = filters.shape
    lines, chunk = cheapest(height, width * channels, output_lines) if stride == 1 else (1, 1)
    mix_out, mix_filter, mix_in = transforms(lines, chunk)
    chunks = ceil_div(height, chunk)
    padded = np.zeros((chunks * chunk, width * channels, count))
    padded[:height] = np.moveaxis(filters, 0, -1).reshape(height, -1, count)
    mixed = np.tensordot(mix_filter, padded.reshape(chunks, chunk, -1), (1, 1))
    weights = pack_columns(mixed.reshape(len(mix_in), -1, count))
    sizes = (height, width, chunks, height // chunk * width * channels, stride)
    return Bank(
        weights, pack_columns(bias), floats(mix_in), floats(mix_out), *sizes, float(contrast_floor)
    )


@kernel
def extend(image: Array, lines: Array, columns: Array, extended: Array) -> None:
    """`extended[y] = image[lines[y], columns]`, flat. An index of -1 leaves the zeros there."""
    channels = image.shape[2]
    pixels = image.reshape(len(image), -1)
    start = 0
    while start < len(columns):
        stop = start + 1
        if columns[start] >= 0:
            while stop < len(columns) and columns[stop] == columns[stop - 1] + 1:
                stop += 1
            to, size = np.uintp(start * channels), np.uintp((stop - start) * channels)
            source = np.uintp(columns[start] * channels)
            for y in range(len(lines)):
                line = lines[y]
                if line >= 0:
                    for i in range(size):
                        extended[y, to + i] = pixels[line, source + i]
        start = stop


@kernel
def mix_band(extended: Array, top: int, bank: Bank, mixed: Array) -> None:
    """Winograd's input transform, from output line `top`: `(tiles, products, chunks, length)`."""
    tiles, products, chunks, length = mixed.shape
    lines, mix_in = len(bank.mix_out), bank.mix_in
    at = 0
    for tile in range(tiles):
        for product in range(products):
            for chunk in range(chunks):
                first = (top + tile * lines) * bank.stride + chunk * (products - lines + 1)
                for x in range(0, length, BLOCK):
                    mix = splat_wide(0.0)
                    for i in range(products):
                        mix += mix_in[product, i] * load_wide(extended, (first + i) * length + x)
                    store(mixed, at + x, mix)
                at += length


@kernel
def correlate_band(
    mixed: Array, starts: Array, taps: Array, bank: Bank, block: int, partial: Array, maps: Array
) -> None:
    """Fill `maps[line of tile, position]`. Positions are tiles by columns, found at `starts`."""
    lines, products = bank.mix_out.shape
    weights, mix_out = bank.weights, bank.mix_out
    depth = taps.shape[1]
    for first in range(0, len(starts), TILE):
        for product in range(products):
            at = (block * products + product) * depth * BLOCK
            used = taps[product, : bank.last_depth if product == products - 1 else depth]
            tile = add_products(zero_tile(), mixed, starts, first, used, weights, at)
            store_tile(partial, product * TILE * BLOCK, BLOCK, tile)
        for line in range(lines):
            tile = zero_tile()
            for product in range(products):
                factor = mix_out[line, product]
                if factor != 0:
                    tile = add_scaled(tile, factor, partial, product * TILE * BLOCK, BLOCK)
            store_tile(maps, (line * maps.shape[1] + first) * BLOCK, BLOCK, tile)


@kernel
def inverse_contrast(extended: Array, top: int, channels: int, bank: Bank, scales: Array) -> None:
    """`scales[y, x] = 1 / √(variance of the patch + floor)`, from output line `top`."""
    run, step = bank.width * channels, bank.stride * channels
    size = bank.height * run
    sums, squares = np.empty(extended.shape[1]), np.empty(extended.shape[1])
    for y in range(len(scales)):
        sums[:], squares[:] = 0, 0
        for line in extended[(top + y) * bank.stride :][: bank.height]:
            for i in range(len(line)):
                sums[i] += line[i]
                squares[i] += np.float64(line[i]) ** 2
        for x in range(scales.shape[1]):
            total = power = 0.0
            for i in range(np.uintp(x * step), np.uintp(x * step + run)):
                total += sums[i]
                power += squares[i]
            variance = max(power / size - (total / size) ** 2, 0.0)
            scales[y, x] = 1 / np.sqrt(variance + bank.contrast_floor)
