"""Files that hold many images: NumPy, HDF5, IDX, CIFAR and small NORB."""

import math
import re
import struct
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sdtool.core.arrays import Array, Shape, describe_shape
from sdtool.core.errors import SdtoolError
from sdtool.formats import hdf5, limits
from sdtool.formats.files import Blob, Entry, Files

IDX = re.compile(r"[-.]idx\d-u?byte(\.gz)?$|\.idx\d?(\.gz)?$", re.IGNORECASE)
NORB = re.compile(r"-(dat|cat)\.mat(\.gz)?$", re.IGNORECASE)
CIFAR = re.compile(r"(^|/)(data_batch_\d+|test_batch)\.bin$", re.IGNORECASE)
IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
NORB_TYPES = {507333717: "u1", 507333716: "<i4"}
CIFAR_RECORD = np.dtype([("labels", "u1"), ("images", "u1", (3, 32, 32))])


@dataclass(frozen=True)
class Stack:
    """An array that is read a few rows at a time."""

    shape: Shape
    dtype: np.dtype
    read: Any  # from row numbers to an array
    axes: str | None = None  # "nchw" or "nhwc", where the format tells

    def whole(self) -> Array:
        return self.read(np.arange(self.shape[0]))


def holds_arrays(name: str) -> bool:
    suffixes = (".npy", ".npz", *hdf5.SUFFIXES)
    return name.lower().endswith(suffixes) or any(p.search(name) for p in (IDX, NORB, CIFAR))


def open_arrays(files: Files, entry: Entry) -> dict[str, Stack]:
    """The file's arrays by key. A format with a single array calls it ""."""
    name, lower = entry.name, entry.name.lower()
    if lower.endswith(".npz"):
        members = files.members(entry).items()
        return {key[:-4]: _npy(blob, name) for key, blob in members if key.endswith(".npy")}
    if lower.endswith(hdf5.SUFFIXES):
        return _hdf5(files.blob(entry).open() if entry.member else Path(entry.path), name)
    blob = files.members(entry)[""] if lower.endswith(".gz") else files.blob(entry)
    if CIFAR.search(name):
        return _cifar(blob, name)
    parse = _npy if lower.endswith(".npy") else _norb if NORB.search(name) else _idx
    return {"": parse(blob, name)}


def _mapped(
    blob: Blob, name: str, start: int, shape: Shape, dtype: Any, order: Any = "C", axes: Any = None
) -> Stack:
    dtype = np.dtype(dtype)
    if min(shape, default=0) < 0 or start + math.prod(shape) * dtype.itemsize > blob.size:
        raise SdtoolError(f"{name} is truncated: it cannot hold {describe_shape(shape)} values")

    def read(rows: Array) -> Array:
        if dtype.hasobject:
            raise SdtoolError(f"{name} holds pickled objects, which are never loaded")
        if not math.prod(shape) * dtype.itemsize:
            return np.zeros((len(rows), *shape[1:]), dtype)
        # Mapped anew each time, so that the pages which were read don't stay in our memory.
        mapped = np.memmap(blob.file, dtype, "r", blob.offset + start, shape, order)
        return np.asarray(mapped[rows])

    return Stack(shape, dtype, read, axes)


def _npy(blob: Blob, name: str) -> Stack:
    stream, form = blob.open(), np.lib.format
    try:
        old = form.read_magic(stream) == (1, 0)
        shape, fortran, dtype = (form.read_array_header_1_0 if old else form.read_array_header_2_0)(
            stream
        )
    except Exception as error:  # numpy's parser lets tokenizer and syntax errors through.
        raise SdtoolError(f"{name} is not a NumPy array: {error}") from None
    if dtype.hasobject:
        return _mapped(blob._replace(size=1 << 62), name, 0, shape, dtype)
    return _mapped(blob, name, stream.tell(), shape, dtype, "F" if fortran else "C")


def _numbers(blob: Blob, name: str, layout: str) -> tuple[int, ...]:
    if blob.size < struct.calcsize(layout):
        raise SdtoolError(f"{name} is truncated")
    return struct.unpack(layout, blob.read(struct.calcsize(layout)))


def _idx(blob: Blob, name: str) -> Stack:
    zero, code, rank = _numbers(blob, name, ">HBB")
    if zero or code not in IDX_TYPES or not 1 <= rank <= 4:
        raise SdtoolError(f"{name} is not an IDX file")
    return _mapped(blob, name, 4 + 4 * rank, _numbers(blob, name, f">4x{rank}I"), IDX_TYPES[code])


def _norb(blob: Blob, name: str) -> Stack:
    magic, rank = _numbers(blob, name, "<2i")
    if magic not in NORB_TYPES or not 1 <= rank <= 4:
        raise SdtoolError(f"{name} is not a small NORB file")
    shape = _numbers(blob, name, f"<8x{rank}i")
    return _mapped(blob, name, 8 + 4 * max(3, rank), shape, NORB_TYPES[magic], axes="nchw")


def _cifar(blob: Blob, name: str) -> dict[str, Stack]:
    count, rest = divmod(blob.size, CIFAR_RECORD.itemsize)
    if rest:
        raise SdtoolError(f"{name} is truncated, or is not a CIFAR-10 batch")
    records, byte = _mapped(blob, name, 0, (count,), CIFAR_RECORD), np.dtype("u1")
    return {
        "images": Stack((count, 3, 32, 32), byte, lambda r: records.read(r)["images"], "nchw"),
        "labels": Stack((count,), byte, lambda rows: records.read(rows)["labels"]),
    }


def _hdf5(source: Any, name: str) -> dict[str, Stack]:
    file, stacks = hdf5.open_safely(source, name), {}
    if str(file.attrs.get("format")) == "sdtool":
        raise SdtoolError(f"{name} is a store already; give it to a stage")

    def collect(key: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape:
            stacks[key] = Stack(item.shape, item.dtype, partial(hdf5.read_rows, item))

    file.visititems(collect)
    return stacks


def as_images(stack: Stack, name: str, axes: str | None) -> Stack:
    """The stack as `(N, H, W, C)`, or as `(N, D)` vectors."""
    shape = stack.shape
    if stack.dtype.hasobject:
        raise SdtoolError(f"{name} holds pickled objects, which are never loaded")
    if stack.dtype.kind not in "uifb" or len(shape) not in (2, 3, 4) or not math.prod(shape):
        raise SdtoolError(
            f"{name} is {describe_shape(shape) or 'a scalar'} of {stack.dtype}, not numbers shaped "
            "(N,H,W), (N,H,W,C), (N,C,H,W) or (N,D)"
        )
    if math.prod(shape[1:]) * stack.dtype.itemsize > limits.MOST_ROW_BYTES:
        raise SdtoolError(f"{name} is refused: a row of it is over the limit of 2G")
    dtype = np.dtype("u1") if stack.dtype.kind == "b" else stack.dtype.newbyteorder("=")
    if len(shape) == 4 and (stack.axes or axes or _guess_axes(shape, name)) == "nchw":
        shape = (shape[0], *shape[2:], shape[1])
        return Stack(shape, dtype, lambda rows: np.moveaxis(stack.read(rows), 1, 3))
    shape = (*shape, 1) if len(shape) == 3 else shape
    return Stack(shape, dtype, lambda rows: stack.read(rows).reshape(-1, *shape[1:]))


def _guess_axes(shape: Shape, name: str) -> str:
    _, first, middle, last = shape
    for few in (1, 4):
        if (first <= few) != (last <= few):
            return "nchw" if first <= few else "nhwc"
    if first == middle > last or (last <= 16 and min(first, middle) >= 32):
        return "nhwc"
    if last == middle > first or (first <= 16 and min(last, middle) >= 32):
        return "nchw"
    raise SdtoolError(
        f"the channels of {name} ({describe_shape(shape)}) could be first or last; "
        "pass --axes nchw or --axes nhwc"
    )
