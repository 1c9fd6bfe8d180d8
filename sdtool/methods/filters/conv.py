"""Convolutional sparse coding (Rigamonti, 2010), by stochastic steps on

Σ_images ½‖x - Σ_k f_k * z_k‖² + λ Σ_k ‖z_k‖₁,  with ‖f_k‖ = 1.
"""

import math
from functools import partial

import numpy as np

from sdtool.core.arrays import Array, slices
from sdtool.core.errors import SdtoolError
from sdtool.methods.filters.bank import FilterBank, Size, chosen_size, unit_norm
from sdtool.methods.training import Training, rounded, typical_value
from sdtool.steps.codes import Coder

DEFAULT_BATCHES = 400
MOST_CROP_VALUES = 32_000_000
IMAGES_A_TASK = 4  # fixed, so that the sums are the same at any --threads
ROUNDS = 3  # of the lasso: rough codes point the filters the same way as exact ones


def _crops(training: Training, size: Size, wanted: int) -> Array:
    """Whole images if they are small. Otherwise pieces, which are cheaper and more varied."""
    height, width, channels = training.shape
    crop = min(height, max(32, 3 * size[0])), min(width, max(32, 3 * size[1]))
    wanted = min(wanted, max(64, MOST_CROP_VALUES // (math.prod(crop) * channels)))
    if crop == (height, width):
        return training.rows.sample(wanted, training.rng).array()
    return training.rows.patches(wanted, crop, training.rng)


def _statistics(coder: Coder, penalty: float, images: Array) -> tuple[Array, Array, float]:
    """The pull on each filter, the energy of its codes, and the objective."""
    from sdtool.kernels.atoms import add_gradient
    from sdtool.solvers.lasso import convolutional_lasso

    convolution = coder.convolution(images.shape[1:])
    solution = convolutional_lasso(convolution, images, penalty, 0.01, ROUNDS)
    pull, usage = np.zeros_like(convolution.atoms.filters), np.zeros(len(coder.filters))
    for codes, residual, active in zip(*solution[:3], strict=True):
        add_gradient(codes, residual, active, convolution.atoms, pull, usage)
    margin = (pull.shape[2] - coder.filters[0, 0].size) // 2
    return pull[..., margin:-margin].reshape(coder.filters.shape), usage, solution.objectives.sum()


def conv(
    training: Training,
    *,
    count: int = 49,
    size: Size | None = None,
    lambda_: float | None = None,
    epochs: float | None = None,
    batch_size: int = 16,
    rate: float = 0.7,
) -> FilterBank:
    size, rng = chosen_size(training, size, 11), training.rng
    filters = unit_norm(rng.standard_normal((count, *size, training.shape[2])))
    Coder(filters, 1, "wrap").output_shape(training.shape)
    batches = math.ceil(epochs * len(training.rows) / batch_size) if epochs else DEFAULT_BATCHES
    images = _crops(training, size, batches * batch_size)
    scale = typical_value(images)
    if lambda_ is None:
        lambda_ = training.choose("lambda_", rounded(scale), "the signal's scale")

    energy, curve = np.zeros(count), np.zeros(batches)
    state = {"filters": filters, "energy": energy, "curve": curve}
    for number, rng in training.loop(batches, state, "learning filters"):
        batch = images[rng.integers(len(images), size=batch_size)]
        work = partial(_statistics, Coder(filters.copy(), 1, "wrap"), lambda_)
        results = training.workers.map(work, [batch[p] for p in slices(batch_size, IMAGES_A_TASK)])
        pull, usage, objective = (np.sum(values, 0) for values in zip(*results, strict=True))
        curve[number] = objective / batch_size

        # Along the unit sphere, halfway from a Newton step for each filter to one rate for all:
        # a filter that is seldom used has a noisy pull, and must not leap with it.
        energy[:] = np.maximum(usage, 0.9 * energy + 0.1 * usage)
        pull -= filters * (pull * filters).sum((1, 2, 3), keepdims=True)
        step = pull / np.maximum(np.sqrt(energy * energy.mean()), 1e-30)[:, None, None, None]
        filters[:] = unit_norm(filters + rate * (1 - number / batches) * step)
        for k in np.flatnonzero(energy <= 1e-3 * energy.mean()):
            filters[k] = _fresh_filter(batch, filters[k], rng)
    if not energy.any():
        raise SdtoolError(f"--lambda {lambda_:g} leaves every code zero; try about {scale:.2g}")
    return FilterBank.linear(filters, curve, **{"lambda": lambda_})


def _fresh_filter(batch: Array, idle: Array, rng: np.random.Generator) -> Array:
    """An unused filter starts again from a patch, which at least that patch will use."""
    room = np.subtract(batch.shape[:3], (1, *idle.shape[:2])) + 1
    row, top, left = (rng.integers(places) for places in room)
    patch = batch[row, top : top + idle.shape[0], left : left + idle.shape[1]]
    return unit_norm(patch[None])[0] if patch.any() else idle
