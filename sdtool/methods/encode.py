"""The methods of `encode`."""

from dataclasses import replace

import numpy as np

from sdtool.core.errors import UsageError
from sdtool.methods.filters.bank import FilterBank
from sdtool.methods.training import Training
from sdtool.steps.base import Step
from sdtool.steps.chain import Correlate
from sdtool.steps.patch_codes import Winner
from sdtool.steps.sift import Sift, opencv
from sdtool.steps.structure import Dictionary


def _bank(training: Training) -> FilterBank:
    if not training.bank:
        raise UsageError("encode needs filters: -f FILTERS")
    return training.bank


def filters(training: Training, *, stride: int = 1, border: str | None = None) -> list[Step]:
    """The filters' own encoder."""
    bank = _bank(training)
    first, *rest = bank.encoder
    assert isinstance(first, Correlate)
    whole_image = bank.filters.shape[1:3] == training.shape[:2]
    border = training.chosen["border"] = border or ("valid" if whole_image else first.border)
    placed = replace(first, stride=stride, border=border)
    return [Dictionary(bank.filters, stride, border, bank.model), placed, *rest]


def assign(training: Training, *, stride: int = 1, border: str | None = None) -> list[Step]:
    """One-hot maps of the nearest filter."""
    bank = _bank(training)
    if not bank.model.get("ranks"):
        half_norms = np.square(bank.filters).sum((1, 2, 3)) / 2
        training.bank = replace(bank, encoder=(Correlate(bank.filters, -half_norms),))
    return [*filters(training, stride=stride, border=border), Winner()]


def sift(
    training: Training, *, size: int = 16, stride: int = 1, border: str = "reflect"
) -> list[Step]:
    if training.bank:
        raise UsageError("SIFT takes no -f")
    opencv()  # Fail here, rather than at the end of the pipe.
    return [Sift(size, stride, border, rotated=False)]


def sift_rotated(
    training: Training, *, size: int = 16, stride: int = 1, border: str = "reflect"
) -> list[Step]:
    (upright,) = sift(training, size=size, stride=stride, border=border)
    assert isinstance(upright, Sift)
    return [replace(upright, rotated=True)]
