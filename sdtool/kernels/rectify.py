"""Pointwise non-linearities on one line of one block of maps."""

from typing import NamedTuple

from sdtool.core.arrays import Array
from sdtool.kernels.jit import inlined
from sdtool.kernels.names import RECTIFIERS
from sdtool.kernels.vector import BLOCK, Vector, exp, load_wide, store

NONE, SPLIT, ABS, RELU, SIGMOID, TANH = range(len(RECTIFIERS))


class Rectifier(NamedTuple):
    function: int
    threshold: float
    gain: Array  # (blocks, BLOCK)


@inlined
def rectify_line(
    maps: Array, at: int, scales: Array, bias: Vector, rectifier: Rectifier, block: int, line: Array
) -> None:
    """`line[part, x] = gain * function(scales[x] * maps[at + x] + bias)`"""
    function, threshold = rectifier.function, rectifier.threshold
    gain = load_wide(rectifier.gain, block * BLOCK)
    width = len(scales)
    for x in range(width):
        value = load_wide(maps, at + x * BLOCK) * scales[x] + bias
        if function == SPLIT:
            store(line, (width + x) * BLOCK, gain * max(-threshold - value, 0.0))
            value = max(value - threshold, 0.0)
        elif function == RELU:
            value = max(value - threshold, 0.0)
        elif function == ABS:
            value = max(abs(value) - threshold, 0.0)
        elif function == SIGMOID:
            value = 1.0 / (1.0 + exp(threshold - value))
        elif function == TANH:
            value = 2.0 / (1.0 + exp(2.0 * (threshold - value))) - 1.0
        store(line, x * BLOCK, gain * value)
