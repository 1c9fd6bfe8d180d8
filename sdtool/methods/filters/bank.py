"""What `learn-filters` makes, and the helpers that its methods share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sdtool.core.arrays import Array, floats
from sdtool.methods.training import Training
from sdtool.methods.whiten import fitting_size
from sdtool.steps.base import Step
from sdtool.steps.chain import Correlate

Size = tuple[int, int]


@dataclass(frozen=True, eq=False)
class FilterBank:
    filters: Array  # (K, h, w, C): the dictionary, or the first layer
    encoder: tuple[Step, ...]  # the first is a Correlate, which takes `encode`'s stride and border
    model: dict[str, Any] = field(default_factory=dict)  # what later stages inherit, such as λ
    curve: Array | None = None  # the objective, batch by batch
    arrays: dict[str, Array] = field(default_factory=dict)  # the rest of a larger model

    @classmethod
    def linear(cls, filters: Array, curve: Array | None = None, **model: Any) -> "FilterBank":
        """Filters whose encoder is plain correlation."""
        filters = floats(filters)
        return cls(filters, (Correlate(filters),), model, curve)


def unit_norm(filters: Array) -> Array:
    norms = np.linalg.norm(filters.reshape(len(filters), -1), axis=1)
    return floats(filters / np.maximum(norms, 1e-30).reshape(-1, *[1] * (filters.ndim - 1)))


def chosen_size(training: Training, size: Size | None, most: int) -> Size:
    return size or training.choose("size", (fitting_size(training, most),) * 2)
