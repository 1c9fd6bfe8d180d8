"""The methods of `project`. Each finds axes, best first; `around` makes steps of them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sdtool.core.arrays import Array, floats
from sdtool.core.errors import UsageError
from sdtool.core.rows import Rows
from sdtool.methods.classify import fit_nearest
from sdtool.methods.search import Predictor, Settings, Validation
from sdtool.methods.training import Labelled, Training
from sdtool.solvers.eigen import discriminant_axes, fix_signs, principal_components
from sdtool.steps.affine import Affine, ChannelAffine
from sdtool.steps.base import Step, require_maps
from sdtool.steps.normalize import Flatten, UnitLength

AUTO_DIMS = (8, 16, 32, 64, 128, 256)
MOST_NEIGHBOURS = 50_000
CHANNEL_SAMPLES, CHANNEL_VALUES = 100_000, 100_000_000
ROWS_PER_COMPONENT = 10  # enough to find the subspace that LDE then works in

# From the most dimensions wanted, a function from labelled rows to a projection.
Projector = Callable[[int], Callable[[Labelled | None], Affine]]


def around(
    training: Training,
    method: Callable[[Training], Projector | None],
    *,
    dims: int | str | None = None,
    along: str = "features",
    unit_length: bool = False,
    reserve: float = 0.2,
) -> list[Step]:
    finish: list[Step] = [UnitLength()] if unit_length else []
    if along == "channels":
        require_maps(training.shape, "--along channels")
        if dims == "auto":
            raise UsageError("--along channels needs a number for --dims")
    learner = _positions(training) if along == "channels" else training
    projector = method(learner)
    if projector is None:
        if dims:
            raise UsageError("--method none takes no --dims")
        return finish if along == "channels" else [Flatten(), *finish]

    width = learner.source.width
    if isinstance(dims, int) and dims > width:
        dims = training.choose("dims", width, f"all the {along} that the rows have")
    if dims is None and not learner.has_classes:
        dims = training.choose("dims", min(AUTO_DIMS[-1], width))
    learner.reserve = reserve
    if isinstance(dims, int):
        step = projector(dims)(None)
        if step.weights.shape[1] < dims:
            training.choose("dims", step.weights.shape[1], "all that the training rows span")
    else:
        step = _best_dims(training, projector(min(AUTO_DIMS[-1], width)), unit_length)
    training.fitted |= learner.fitted
    return [ChannelAffine(step.weights, step.bias) if along == "channels" else step, *finish]


def _positions(training: Training) -> Training:
    """The channels at random positions, as unlabelled rows."""
    count = min(CHANNEL_SAMPLES, CHANNEL_VALUES // training.shape[2])
    values = training.rows.patches(count, (1, 1), training.rng)[:, 0, 0]
    return Training.of(values, workers=training.workers, seed=training.seed)


def _leading(step: Affine, dims: int) -> Affine:
    return Affine(floats(step.weights[:, :dims]), step.bias[:dims])


def _best_dims(
    training: Training, fit: Callable[[Labelled | None], Affine], unit_length: bool
) -> Affine:
    """The paper's search: the number of dimensions at which the nearest neighbour does best."""
    finish = UnitLength() if unit_length else floats

    def trial(fitted: Labelled, check: Array) -> Predictor:
        step = fit(fitted)
        stored = fitted.rows.through(step, step.bias.shape).array()
        queries = step(check)

        def predict(settings: Settings) -> Array:
            dims = int(settings["dims"])
            rows = Rows.of(finish(floats(stored[:, :dims])), training.workers)
            nearest, classes = fit_nearest(replace(fitted, rows=rows))
            scores = Rows.of(finish(floats(queries[:, :dims])), training.workers)
            return classes[scores.through(nearest, classes.shape).array().argmax(1)]

        return predict

    validation = Validation(training, training.labelled(), trial, MOST_NEIGHBOURS)
    step = fit(None)
    choices = sorted({min(dims, len(step.bias)) for dims in AUTO_DIMS})
    return _leading(step, training.choose("dims", *validation.best_of("dims", choices)))


def _centring(mean: Array, axes: Array) -> Affine:
    return Affine(floats(axes), floats(-floats(mean) @ axes))


def pca(training: Training, *, whiten: float | None = None) -> Projector:
    """Each component is divided by its deviation to the power `whiten`."""

    def projector(dims: int) -> Callable[[Labelled | None], Affine]:
        training.keep()
        found = principal_components(training.rows.flat().kept(), dims, training.rng)
        axes = found.axes / floats(found.variances ** (whiten / 2)) if whiten else found.axes
        return lambda _: _centring(found.mean, axes)

    return projector


def lde(training: Training, *, components: int = 1500, tail: float = 0.2) -> Projector:
    """Local discriminant embedding, inside the leading principal components."""

    def projector(dims: int) -> Callable[[Labelled | None], Affine]:
        count = max(components, dims)
        training.labelled()  # Fail before the long part.
        sample = training.rows.flat().sample(ROWS_PER_COMPONENT * count, training.rng)
        found = principal_components(sample.kept(), count, training.rng)
        reduce = _centring(found.mean, found.axes)

        def fit(data: Labelled | None) -> Affine:
            data = data or training.labelled()
            reduced = data.rows.through(reduce, reduce.bias.shape).kept()
            axes = floats(discriminant_axes(reduced, data.labels, tail)[:, :dims])
            return _centring(found.mean, fix_signs(found.axes @ axes))

        return fit

    return projector


def random(training: Training) -> Projector:
    def projector(dims: int) -> Callable[[Labelled | None], Affine]:
        axes = training.rng.standard_normal((training.source.width, dims), np.float32)
        return lambda _: Affine(axes / np.float32(dims**0.5), np.zeros(dims, np.float32))

    return projector


def none(training: Training) -> None:
    return None
