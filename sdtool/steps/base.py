"""What a step is: immutable options and arrays, an output shape, and a function of a batch."""

import math
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from sdtool.core.arrays import Array, Shape, describe_shape
from sdtool.core.errors import SdtoolError

OPERATIONS: dict[str, type["Step"]] = {}


@dataclass(frozen=True, eq=False)
class Step:
    """Subclasses are frozen dataclasses. Array fields are stored as data sets, the rest as JSON."""

    operation: ClassVar[str]  # its name in stores
    kind: ClassVar[str | None] = None  # of its output, where the input and shape don't tell
    least_batch: ClassVar[int] = 1  # rows that it takes to repay one pass over its arrays

    def __init_subclass__(cls) -> None:
        if "operation" in vars(cls):
            OPERATIONS[cls.operation] = cls

    def output_shape(self, shape: Shape) -> Shape:
        """Raises unless the step fits such rows: kernels check no bounds, and trust this."""
        return shape

    def __call__(self, batch: Array) -> Array:
        """Float32 rows in, float32 rows out. It must not write to `batch`."""
        raise NotImplementedError

    def signed(self, input_signed: bool) -> bool:
        """Whether the output can be negative."""
        return True

    def workspace(self, shape: Shape) -> int:
        """Bytes that one row needs besides its input and output."""
        return 0

    @property
    def arrays(self) -> dict[str, Array]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    @property
    def options(self) -> dict[str, Any]:
        arrays = self.arrays
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in arrays}


@dataclass(frozen=True)
class Strip:
    """Some lines of tall images."""

    height: int  # of the whole input
    have: Array  # the input lines in the batch, ascending
    want: range  # the output lines to compute


@dataclass(frozen=True, eq=False)
class LocalStep(Step):
    """A step whose output lines each depend on a few input lines, so that it can run in strips."""

    def reads(self, height: int, want: range) -> Array:
        """The input lines that those output lines need, ascending."""
        return np.arange(want.start, want.stop)

    def run(self, batch: Array, strip: Strip) -> Array:
        raise NotImplementedError

    def __call__(self, batch: Array) -> Array:
        height, lines = batch.shape[1], self.output_shape(batch.shape[1:])[0]
        return self.run(batch, Strip(height, np.arange(height), range(lines)))


def require(condition: object, message: str) -> None:
    if not condition:
        raise SdtoolError(message)


def require_maps(shape: Shape, what: str) -> None:
    require(len(shape) == 3, f"{what} needs images or maps, not vectors of {describe_shape(shape)}")


def float_bytes(shape: Shape) -> int:
    return 4 * math.prod(shape)
