"""The methods of `pool`. Each gives only its pooling; `around` adds what all of them share."""

import math
from collections.abc import Callable
from dataclasses import replace

from sdtool.core.arrays import ceil_div
from sdtool.core.errors import SdtoolError, UsageError
from sdtool.methods.training import Training, rounded
from sdtool.steps.base import Step
from sdtool.steps.chain import Pool, Rectify
from sdtool.steps.normalize import LocalContrast, Power
from sdtool.steps.pyramid import Pyramid
from sdtool.steps.topography import TopographicPool, Topography

GRID = 8  # by default, about this many pools along the longer side
SIGMA_PER_STRIDE = 0.75


def around(
    training: Training,
    method: Callable[[Training], list[Step]],
    *,
    rectify: str | None = None,
    threshold: float = 0.0,
    normalize: int | None = None,
    border: str = "reflect",
    power: float | None = None,
) -> list[Step]:
    """Rectify, normalise, pool, and raise to a power."""
    pooling = [replace(s, border=border) if isinstance(s, Pool) else s for s in method(training)]
    if rectify is None:
        unsigned_anyway = any(not step.signed(True) for step in pooling)
        wanted = training.signed and not unsigned_anyway
        rectify = training.choose("rectify", "split" if wanted else "relu" if threshold else "none")
    if threshold and rectify == "none":
        raise UsageError("--threshold needs a rectifier, not --rectify none")
    return [
        *([Rectify(rectify, threshold)] if rectify != "none" else []),
        *([LocalContrast(normalize, border)] if normalize else []),
        *pooling,
        *([Power(power)] if power not in (None, 1) else []),
    ]


def _spacing(training: Training, stride: int | None, grid: int | None) -> int | None:
    if stride and grid:
        raise UsageError("--grid and --stride exclude each other")
    return ceil_div(max(training.shape[:2]), grid) if grid else stride


def _default_stride(training: Training) -> int:
    return max(2, ceil_div(max(training.shape[:2]), GRID))


def gaussian(
    training: Training,
    *,
    sigma: float | None = None,
    size: int | None = None,
    stride: int | None = None,
    grid: int | None = None,
) -> list[Step]:
    stride = _spacing(training, stride, grid)
    if not sigma:
        typical = size / 4 if size else SIGMA_PER_STRIDE * (stride or _default_stride(training))
        sigma = training.choose("sigma", rounded(typical))
    stride = stride or training.choose("stride", max(1, round(sigma / SIGMA_PER_STRIDE)))
    size = size or 2 * math.ceil(3 * sigma) + 1
    return [Pool((size, size), (stride, stride), sigma=sigma)]


def boxcar(
    training: Training,
    *,
    size: int | None = None,
    stride: int | None = None,
    grid: int | None = None,
) -> list[Step]:
    stride = _spacing(training, stride, grid)
    size = size or training.choose("size", stride or _default_stride(training))
    stride = stride or training.choose("stride", size)
    return [Pool((size, size), (stride, stride))]


def maximum(
    training: Training,
    *,
    size: int | None = None,
    stride: int | None = None,
    grid: int | None = None,
) -> list[Step]:
    (window,) = boxcar(training, size=size, stride=stride, grid=grid)
    assert isinstance(window, Pool)
    return [replace(window, maximum=True)]


def none(training: Training) -> list[Step]:
    return []


def topographic(training: Training) -> list[Step]:
    pools = Topography.of(training.dictionary.model) if training.dictionary else None
    if not pools:
        raise SdtoolError("--method topographic needs maps from filters learned by --method ipsd")
    return [TopographicPool(pools.grid, pools.window, pools.stride)]


def pyramid(training: Training, *, levels: int = 3) -> list[Step]:
    return [Pyramid(levels)]
