"""The methods of `refine`. Their training rows are the signal that `encode` was given."""

import numpy as np

from sdtool.core.arrays import Array
from sdtool.core.errors import SdtoolError
from sdtool.methods.training import Training, rounded, typical_value
from sdtool.steps.base import Step
from sdtool.steps.chain import Correlate
from sdtool.steps.codes import Descent, Lasso, Pursuit
from sdtool.steps.patch_codes import GroupLasso, PatchLasso, PatchPursuit
from sdtool.steps.structure import Dictionary
from sdtool.steps.topography import Topography


def _dictionary(training: Training) -> Dictionary:
    dictionary = training.dictionary
    assert dictionary, "the stage finds the signal by its dictionary"
    if dictionary.model.get("whitened") or "machine" in dictionary.model:
        raise SdtoolError("these filters do not reconstruct the images; use refine --method none")
    if not np.square(dictionary.filters).sum((1, 2, 3)).all():
        raise SdtoolError("one of the filters is all zeros, and cannot take part in a code")
    return dictionary


def _placement(training: Training) -> tuple[Array, int, str]:
    """For the methods in which the filters reconstruct the image together."""
    dictionary = _dictionary(training)
    if dictionary.model.get("patches"):
        raise SdtoolError("a patch dictionary is refined by --method l1, omp or group")
    return dictionary.filters, dictionary.stride, dictionary.border


def _matches(training: Training) -> Correlate:
    """For the methods in which they reconstruct each patch alone."""
    found = _dictionary(training)
    floor = found.model.get("contrast_floor", 0.0)
    return Correlate(found.filters, None, found.stride, found.border, floor)


def _penalty(training: Training, given: float | None, prior: str) -> float:
    model = _dictionary(training).model
    if given is not None:
        return given
    if "lambda" in model and model.get("prior", "laplace") == prior:
        return training.choose("lambda_", model["lambda"], "the filters' own")
    if model.get("contrast_floor"):
        return training.choose("lambda_", 1.0, "the normalised patches' scale")
    sample = training.rows.sample(max(4, 1_000_000 // training.source.width), training.rng)
    return training.choose("lambda_", rounded(typical_value(sample.array())), "the signal's scale")


def none(training: Training) -> list[Step]:
    return []


def gd(training: Training, *, iterations: int = 10) -> list[Step]:
    return [Descent(*_placement(training), iterations)]


def l1(
    training: Training, *, lambda_: float | None = None, tol: float = 1e-3, iterations: int = 500
) -> list[Step]:
    settings = (_penalty(training, lambda_, "laplace"), tol, iterations)
    if _dictionary(training).model.get("patches"):
        matches = _matches(training)
        return [matches, PatchLasso(matches.filters, *settings)]
    return [Lasso(*_placement(training), *settings)]


def mp(training: Training, *, nonzeros: int | None = None) -> list[Step]:
    placement, tenth = _placement(training), max(1, training.shape[0] * training.shape[1] // 10)
    return [
        Pursuit(*placement, nonzeros or training.choose("nonzeros", tenth, "a tenth of the pixels"))
    ]


def omp(training: Training, *, nonzeros: int | None = None) -> list[Step]:
    matches = _matches(training)
    tenth = max(1, min(matches.filters[0].size, len(matches.filters)) // 10)
    return [matches, PatchPursuit(matches.filters, nonzeros or training.choose("nonzeros", tenth))]


def group(training: Training, *, lambda_: float | None = None, iterations: int = 100) -> list[Step]:
    if not (pools := Topography.of(_dictionary(training).model)):
        raise SdtoolError("--method group needs filters learned by --method ipsd")
    matches, penalty = _matches(training), _penalty(training, lambda_, "group")
    return [
        matches,
        GroupLasso(matches.filters, penalty, iterations, pools.grid, pools.window, pools.stride),
    ]
