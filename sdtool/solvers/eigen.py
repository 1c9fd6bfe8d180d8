"""Principal components, and local discriminant embedding."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from sdtool.core.arrays import Array, floats, join, slices
from sdtool.core.errors import SdtoolError
from sdtool.core.rows import Rows
from sdtool.solvers.scatter import PRODUCT_ROWS, combine_rows, gram_matrix, scatter_matrix

RANK_FLOOR = 1e-7  # of the largest eigenvalue; below it lies float32's rounding
EXACT_SIDE = 1536  # a matrix up to this size is cheaper to decompose than to approximate


class Components(NamedTuple):
    mean: Array
    axes: Array  # (D, k), orthonormal; fewer than asked for if the rows span fewer
    variances: Array


def descending_eigh(matrix: Array, floor: float = RANK_FLOOR) -> tuple[Array, Array]:
    """The eigenvalues above `floor` times the largest, from the largest down, and their vectors."""
    values, vectors = np.linalg.eigh(matrix.astype(np.float64, copy=False))
    kept = np.flatnonzero(values > max(floor * values[-1], 0))[::-1]
    if not len(kept):
        raise SdtoolError("the training rows are all the same, so there is nothing to learn")
    return values[kept], vectors[:, kept]


def fix_signs(axes: Array) -> Array:
    """Make each axis's entry of largest magnitude positive, whichever sign LAPACK chose."""
    axes *= np.where(axes.max(0) >= -axes.min(0), 1, -1).astype(axes.dtype)
    return axes


def principal_components(rows: Rows, count: int, rng: np.random.Generator) -> Components:
    side = min(len(rows), rows.width)
    rows.workers.require(8 * rows.width * min(count, side), "the projection", "lower --dims")
    if side > max(EXACT_SIDE, 3 * count):
        return _subspace_iteration(rows, count, rng)
    mean = rows.mean()
    if rows.width <= len(rows):
        values, vectors = descending_eigh(scatter_matrix(rows, mean))
        axes = floats(vectors[:, :count])
    else:
        values, vectors = descending_eigh(gram_matrix(rows, mean))
        axes = combine_rows(rows, mean, vectors[:, :count] / np.sqrt(values[:count]))
    return Components(mean, fix_signs(axes), values[:count] / max(len(rows) - 1, 1))


def _subspace_iteration(rows: Rows, count: int, rng: np.random.Generator) -> Components:
    """Power steps on growing samples, then one pass over all rows for a Nyström approximation.

    Early steps only have to find roughly the right subspace (Halko, Martinsson and Tropp, 2011).
    """
    width = count + max(32, count // 8)
    rows.workers.require(40 * rows.width * width, "the projection", "lower --dims")
    parts = slices(rows.width, max(PRODUCT_ROWS, width))

    def inner(left: Array, right: Array) -> Array:
        return reduce(np.add, rows.workers.map(lambda part: left[part].T @ right[part], parts))

    def times(tall: Array, square: Array) -> Array:
        return join(list(rows.workers.map(lambda part: tall[part] @ square, parts)))

    samples = [rows.sample(max(len(rows) * k // 32, 2 * k * width), rng) for k in (1, 4)]
    shift = floats(samples[0].mean())
    basis = rng.standard_normal((rows.width, width), np.float32)
    for sample in samples:
        image, _ = _covariance_times(sample, shift, basis)
        values, vectors = descending_eigh(inner(image, image), RANK_FLOOR**2)
        basis = floats(times(image, vectors / np.sqrt(values)))
    image, mean = _covariance_times(rows, shift, basis)
    values, vectors = descending_eigh(inner(basis, image))
    root = times(image, vectors / np.sqrt(values))
    variances, vectors = descending_eigh(inner(root, root))
    axes = times(root, vectors[:, :count] / np.sqrt(variances[:count]))
    return Components(mean, fix_signs(floats(axes)), variances[:count])


def _covariance_times(rows: Rows, shift: Array, basis: Array) -> tuple[Array, Array]:
    """The rows' covariance times `basis`, and their mean. `shift` is near the mean."""

    def product(batch: Array, _: slice) -> Array:
        centred = batch - shift
        projected = np.ones((len(batch), basis.shape[1] + 1), np.float32)
        projected[:, :-1] = centred @ basis
        return centred.T @ projected

    totals = rows.in_blocks_of(PRODUCT_ROWS).sum(product, "principal components")
    offset = totals[:, -1] / len(rows)
    image = totals[:, :-1] - len(rows) * np.outer(offset, offset @ basis)
    return image / (len(rows) - 1), shift + offset


def discriminant_axes(rows: Rows, labels: Array, tail_share: float) -> Array:
    """LDE (Hua, Brown and Winder, 2007): the solutions of `A w = μ B w`, best first.

    B and A are the scatter of the differences of all same-class and all other-class pairs. B's
    small eigenvalues are raised to the one at which their tail holds `tail_share` of its trace.
    """
    same, total = np.zeros((2, rows.width, rows.width))
    mean = rows.mean()
    for label in np.unique(labels):
        members = rows[labels == label]
        centre = members.mean()
        scatter = scatter_matrix(members, centre)
        same += len(members) * scatter
        total += scatter + len(members) * np.outer(centre - mean, centre - mean)
    if np.trace(same) <= RANK_FLOOR * np.trace(total):
        raise SdtoolError("LDE needs a class with two different training rows; use --method pca")
    values, vectors = np.linalg.eigh(same)
    tail = np.cumsum(np.maximum(values, 0))
    floor = max(values[np.searchsorted(tail, tail_share * tail[-1])], RANK_FLOOR * values[-1])
    whitening = vectors / np.sqrt(np.maximum(values, floor))
    _, directions = descending_eigh(whitening.T @ (len(rows) * total - same) @ whitening, 0)
    return whitening @ directions * np.sqrt(np.square(np.bincount(labels)).sum())
