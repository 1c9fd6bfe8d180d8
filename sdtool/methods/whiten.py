"""The methods of `whiten`."""

from dataclasses import replace

import numpy as np

from sdtool.core.arrays import Array, floats
from sdtool.core.errors import SdtoolError
from sdtool.core.rows import Rows
from sdtool.methods.training import Training, typical_value
from sdtool.solvers.scatter import scatter_matrix
from sdtool.steps.affine import ChannelAffine
from sdtool.steps.base import Step
from sdtool.steps.chain import Correlate
from sdtool.steps.normalize import Fourier, LocalContrast, Standardize
from sdtool.steps.units import Binarize

ZCA_PATCHES = 50_000
FOURIER_CUTOFF = 0.4  # cycles per pixel


def fitting_size(training: Training, most: int, most_values: int = 1024) -> int:
    """The largest odd size up to `most` that suits the images, and their number of channels."""
    height, width, channels = training.shape
    limit = min(most, max(min(height, width) // 2, 3), height, width)
    limit = min(limit, max(int((most_values / channels) ** 0.5), 1))
    return limit - 1 + limit % 2


def zca_matrix(patches: Rows, floor: float) -> tuple[Array, Array, Array]:
    """The patches' mean, covariance, and `(covariance + floor · mean eigenvalue)^-½`."""
    mean = patches.mean()
    covariance = scatter_matrix(patches, mean) / len(patches)
    values, vectors = np.linalg.eigh(covariance)
    values = np.maximum(values, 0) + floor * typical_value(np.sqrt(np.abs(values))) ** 2
    return mean, covariance, (vectors / np.sqrt(values)) @ vectors.T


def zca(training: Training, *, size: int | None = None, floor: float = 0.01) -> list[Step]:
    """The centre rows of the patches' ZCA matrix as one convolution, scaled to unit variance."""
    size = size or training.choose("size", fitting_size(training, 11))
    channels = training.shape[2]
    count = min(ZCA_PATCHES, 50_000_000 // (size * size * channels))
    patches = training.rows.patches(count, (size, size), training.rng)
    mean, covariance, whitening = zca_matrix(Rows.of(patches, training.workers).flat(), floor)
    centre = whitening.reshape(size, size, channels, -1)[size // 2, size // 2]
    centre = centre / np.sqrt(np.vecdot(centre @ covariance, centre).mean())
    filters = floats(centre).reshape(channels, size, size, channels)
    return [Correlate(filters, floats(-centre @ mean))]


def fourier(training: Training) -> list[Step]:
    """Scaled to unit variance on the training rows."""
    step = Fourier(FOURIER_CUTOFF, np.ones(1, np.float32))
    rows = training.rows.sample(max(8, 2_000_000 // training.source.width), training.rng)
    scales = rows.map(lambda batch, _: np.sqrt(np.square(step(batch)).mean((1, 2, 3))))
    return [replace(step, gain=step.gain / typical_value(np.concatenate(list(scales))))]


def lcn(
    training: Training, *, size: int | None = None, per: str = "image", border: str = "reflect"
) -> list[Step]:
    size = size or training.choose("size", fitting_size(training, 9, 1 << 30))
    return [LocalContrast(size, border, per == "channel")]


def standardize(training: Training, *, per: str = "image") -> list[Step]:
    return [Standardize(per == "channel")]


def rescale(training: Training) -> list[Step]:
    """One gain and offset a channel for all the images, so that intensities stay comparable."""
    count = min(ZCA_PATCHES, 50_000_000 // training.shape[2])
    pixels = training.rows.patches(count, (1, 1), training.rng)[:, 0, 0]
    deviation = pixels.std(0, np.float64)
    gain = 1 / np.where(deviation > 0, deviation, deviation.max() or 1)
    return [ChannelAffine(floats(np.diag(gain)), floats(-pixels.mean(0, np.float64) * gain))]


def binarize(training: Training) -> list[Step]:
    """For binary units. White is 1, 255, or else the brightest training pixel."""
    ranges = np.array(list(training.rows.map(lambda batch, _: (batch.min(), batch.max()))))
    if ranges.min() < 0:
        raise SdtoolError("binarize reads pixels as probabilities, and these have negative values")
    white = next(top for top in (1, 255, ranges.max()) if top >= ranges.max())
    return [Binarize(floats([white]), training.seed)]
