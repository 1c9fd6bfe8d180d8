"""The methods of `refine`. Their training rows are the signal that `encode` was given."""

from typing import Any

import numpy as np

from sdtool.core.errors import SdtoolError
from sdtool.methods.training import Training, rounded, typical_value
from sdtool.steps.base import Step
from sdtool.steps.codes import Descent, Lasso, Pursuit
from sdtool.steps.structure import Dictionary


def _dictionary(training: Training) -> Dictionary:
    assert training.dictionary, "the stage finds the signal by its dictionary"
    return training.dictionary


def _placement(training: Training) -> tuple[Any, ...]:
    dictionary = _dictionary(training)
    if not np.square(dictionary.filters).sum((1, 2, 3)).all():
        raise SdtoolError("one of the filters is all zeros, and cannot take part in a code")
    return dictionary.filters, dictionary.stride, dictionary.border


def _penalty(training: Training, given: float | None) -> float:
    if given is not None:
        return given
    if (inherited := _dictionary(training).model.get("lambda")) is not None:
        return training.choose("lambda_", inherited, "the filters' own")
    sample = training.rows.sample(max(4, 1_000_000 // training.source.width), training.rng)
    return training.choose("lambda_", rounded(typical_value(sample.array())), "the signal's scale")


def none(training: Training) -> list[Step]:
    return []


def gd(training: Training, *, iterations: int = 10) -> list[Step]:
    return [Descent(*_placement(training), iterations)]


def l1(
    training: Training, *, lambda_: float | None = None, tol: float = 1e-3, iterations: int = 500
) -> list[Step]:
    return [Lasso(*_placement(training), _penalty(training, lambda_), tol, iterations)]


def mp(training: Training, *, nonzeros: int | None = None) -> list[Step]:
    tenth = max(1, training.shape[0] * training.shape[1] // 10)
    atoms = nonzeros or training.choose("nonzeros", tenth, "a tenth of the pixels")
    return [Pursuit(*_placement(training), atoms)]
