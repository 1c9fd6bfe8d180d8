"""Array types and the small helpers that go with them."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

CACHE_LINE = 64


def floats(values: Any) -> Array:
    """The form that kernels take: contiguous float32, copied only if need be."""
    return np.ascontiguousarray(values, dtype=np.float32)


def aligned_zeros(*shape: int) -> Array:
    """Float32 zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape))
    spare = np.zeros(size + CACHE_LINE // 4, np.float32)
    start = -spare.ctypes.data % CACHE_LINE // 4
    return spare[start : start + size].reshape(shape)


def ceil_div(total: int, part: int) -> int:
    return -(-total // part)


def slices(total: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def runs(index: Array) -> list[range]:
    """`index` as stretches of consecutive values."""
    parts = np.split(index, np.flatnonzero(np.diff(index) != 1) + 1)
    return [range(int(part[0]), int(part[-1]) + 1) for part in parts if len(part)]


def take(array: Array, index: Array) -> Array:
    """`array[index]`, as a view where the rows are consecutive."""
    if len(index) and (np.diff(index) == 1).all():
        return array[index[0] : index[-1] + 1]
    return array[index]


def join(parts: Sequence[Array], axis: int = 0) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)


def describe_shape(shape: Shape) -> str:
    return "x".join(map(str, shape))


def digest(*parts: Any) -> str:
    """A 128-bit fingerprint of arrays and JSON values."""
    state = xxhash.xxh3_128()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype.str}{part.shape}".encode())
            state.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            state.update(json.dumps(part, sort_keys=True).encode())
    return state.hexdigest()
