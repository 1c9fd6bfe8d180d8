"""The methods of `encode`."""

from dataclasses import replace

from sdtool.core.errors import UsageError
from sdtool.methods.filters.bank import FilterBank
from sdtool.methods.training import Training
from sdtool.steps.base import Step
from sdtool.steps.chain import Correlate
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
