"""Rows out to other programs' formats. Each writer takes them a batch at a time."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterable
from typing import IO, NamedTuple

import numpy as np

from sdtool.core.arrays import Array, Shape
from sdtool.core.table import UNLABELLED, RowTable, decode_text

FORMULA_START = ("=", "+", "-", "@", "\t", "\r")


class Export(NamedTuple):
    batches: Iterable[Array]
    shape: Shape  # of the whole, rows first
    dtype: np.dtype
    table: RowTable | None  # filters have none
    predictions: bool = False


def as_text(cell: str) -> str:
    """The cell, in a form that a spreadsheet won't run as a formula."""
    is_formula = cell.lstrip(" ").startswith(FORMULA_START) and not re.fullmatch(r"[+-]?\d+", cell)
    return "'" + cell if is_formula else cell


def csv_writer(file: IO[bytes]) -> tuple[io.TextIOWrapper, Callable[[Iterable[object]], object]]:
    """A text stream, to detach when done, and the function that writes a row to it."""
    text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
    return text, csv.writer(text).writerow


def write_csv(file: IO[bytes], export: Export) -> None:
    assert export.table is not None
    table, (text, write) = export.table, csv_writer(file)
    classes = [*map(as_text, table.classes), ""]  # UNLABELLED is -1
    if export.predictions:
        write(["name", "split", "label", "predicted", *(f"score {name}" for name in table.classes)])
    else:
        write(["name", "split", "label", *(f"f{i}" for i in range(np.prod(export.shape[1:])))])
    rows = zip(decode_text(table.names), table.split, table.labels, strict=True)
    for batch in export.batches:
        for values, (name, split, label) in zip(batch.reshape(len(batch), -1), rows, strict=False):
            predicted = [classes[values.argmax()]] if export.predictions else []
            numbers = [f"{value:.9g}" if value > -np.inf else "" for value in values.tolist()]
            write([as_text(name), ("train", "test")[split], classes[label], *predicted, *numbers])
    text.detach()


def write_npy(file: IO[bytes], export: Export) -> None:
    header = {"descr": export.dtype.str, "fortran_order": False, "shape": export.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for batch in export.batches:
        file.write(np.ascontiguousarray(batch, export.dtype).reshape(-1).view(np.uint8).data)


def write_npz(file: IO[bytes], export: Export) -> None:
    columns, predicted = {}, []

    def noting_predictions(batch: Array) -> Array:
        if export.predictions:
            predicted.append(batch.argmax(1))
        return batch

    with zipfile.ZipFile(file, "w") as archive:
        with archive.open("data.npy", "w", force_zip64=True) as member:
            write_npy(member, export._replace(batches=map(noting_predictions, export.batches)))
        if (table := export.table) is not None:
            columns = {"labels": table.labels, "split": table.split, "groups": table.groups}
            columns["names"] = np.array(decode_text(table.names), str)
            columns["classes"] = np.array(table.classes, str)
        if predicted:
            columns["predicted"] = np.concatenate(predicted)
        for name, column in columns.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, column, allow_pickle=False)


def write_libsvm(file: IO[bytes], export: Export) -> None:
    """The label is the class's index, or -1. Features count from 1, and zeros are left out."""
    labels = iter(export.table.labels.tolist() if export.table is not None else [])
    for batch in export.batches:
        for values in batch.reshape(len(batch), -1):
            used = np.flatnonzero(values)
            pairs = map(
                "%d:%.9g".__mod__, zip((used + 1).tolist(), values[used].tolist(), strict=True)
            )
            file.write(" ".join([str(next(labels, UNLABELLED)), *pairs]).encode() + b"\n")


WRITERS = {"csv": write_csv, "npy": write_npy, "npz": write_npz, "libsvm": write_libsvm}
