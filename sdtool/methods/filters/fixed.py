"""Filter banks that are not learned. On several channels, they filter the channels' mean."""

import math

import numpy as np

from sdtool.core.arrays import Array
from sdtool.core.errors import UsageError
from sdtool.methods.filters.bank import FilterBank, Size, chosen_size, unit_norm
from sdtool.methods.training import Training


def _coordinates(size: Size, angle: float = 0.0) -> tuple[Array, Array]:
    """Positions along and across a direction, from the filter's centre."""
    if min(size) < 3:
        raise UsageError("these filters need a --size of at least 3 each way")
    y, x = np.mgrid[: size[0], : size[1]] - (np.array(size)[:, None, None] - 1) / 2
    return x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)


def _bank(training: Training, planes: list[Array]) -> FilterBank:
    return FilterBank.linear(
        unit_norm(np.repeat(np.array(planes)[..., None], training.shape[2], 3))
    )


def gabor(training: Training, *, count: int = 48, size: Size | None = None) -> FilterBank:
    """Even and odd pairs, at wavelengths from 3 pixels to the filter's size."""
    size = chosen_size(training, size, 11)
    scales = max(1, round(math.sqrt(count / 6)))
    angles = math.ceil(count / (2 * scales))
    planes = []
    for wavelength in np.geomspace(3, max(*size, 4), scales):
        sigma = min(0.5 * wavelength, max(size) / 4)
        for angle in np.arange(angles) * math.pi / angles:
            along, across = _coordinates(size, angle)
            envelope = np.exp(-(along**2 + across**2) / (2 * sigma**2))
            for wave in (np.cos, np.sin):
                carrier = wave(2 * math.pi * along / wavelength)
                planes.append(envelope * (carrier - np.average(carrier, weights=envelope)))
    return _bank(training, planes[:count])


def leung_malik(training: Training, *, size: Size | None = None) -> FilterBank:
    """The 48 filters of Leung and Malik (2001), shrunk from their 49 pixels to `size`.

    Edges and bars at 6 angles and 3 scales, 8 Laplacians of Gaussians, and 4 Gaussians.
    """
    size = chosen_size(training, size, 11)
    # Scales under half a pixel would sample as a spike, so small filters crop the large ones.
    scales = max(math.sqrt(2) * max(size) / 49, 0.5) * math.sqrt(2) ** np.arange(4)
    planes = []
    for order in (1, 2):
        for sigma in scales[:3]:
            for angle in np.arange(6) * math.pi / 6:
                along, across = _coordinates(size, angle)
                envelope = np.exp(-((along / 3) ** 2 + across**2) / (2 * sigma**2))
                planes.append(envelope * (-across if order == 1 else across**2 - sigma**2))
    squares = np.square(_coordinates(size)).sum(0)
    planes += [(squares - 2 * s**2) * np.exp(-squares / (2 * s**2)) for s in [*scales, *3 * scales]]
    blurs = [np.exp(-squares / (2 * sigma**2)) for sigma in scales]
    return _bank(training, [plane - plane.mean() for plane in planes] + blurs)


def random(training: Training, *, count: int = 49, size: Size | None = None) -> FilterBank:
    shape = (count, *chosen_size(training, size, 11), training.shape[2])
    return FilterBank.linear(unit_norm(training.rng.standard_normal(shape)))
