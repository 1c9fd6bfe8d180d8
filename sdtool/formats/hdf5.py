"""Opening HDF5 files from strangers: nothing outside the file is read, and no plug-in is loaded."""

from pathlib import Path
from typing import IO

import h5py

from sdtool.core.arrays import Array, join, runs
from sdtool.core.errors import SdtoolError

BUILT_IN_FILTERS = {
    h5py.h5z.FILTER_DEFLATE,
    h5py.h5z.FILTER_SHUFFLE,
    h5py.h5z.FILTER_FLETCHER32,
    h5py.h5z.FILTER_LZF,
}
MOST_EXPANSION = 1100  # deflate cannot do better than 1032 to 1
SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")


def open_safely(source: Path | IO[bytes], name: str) -> h5py.File:
    try:
        # Finished files need no lock, and network file systems may refuse one.
        file = h5py.File(source, "r", locking=False)
    except OSError as error:
        fault = "is truncated" if "truncated" in str(error) else "is not a readable HDF5 file"
        raise SdtoolError(f"{name} {fault}") from None
    links: list[tuple[bytes, int]] = []
    file.id.links.visit(lambda path, link: links.append((path, link.type)), info=True)
    for path, kind in links:
        fault = _fault(file, path, kind)
        if fault:
            raise SdtoolError(f"{name} is refused: {path.decode(errors='replace')} {fault}")
    return file


def _fault(file: h5py.File, path: bytes, kind: int) -> str:
    if kind == h5py.h5l.TYPE_SOFT:  # Its target is one of the other links, and is checked there.
        return ""
    if kind != h5py.h5l.TYPE_HARD:
        return "is an external link"
    item = file[path]
    if not isinstance(item, h5py.Dataset):
        return ""
    layout = item.id.get_create_plist()
    if layout.get_external_count() or item.is_virtual:
        return "has external storage"
    if {layout.get_filter(i)[0] for i in range(layout.get_nfilters())} - BUILT_IN_FILTERS:
        return "needs a compression plug-in"
    if (item.size or 0) * item.dtype.itemsize > MOST_EXPANSION * file.id.get_filesize():
        return "claims far more values than the file holds"
    return ""


def read_rows(dataset: h5py.Dataset, rows: Array, *rest: slice) -> Array:
    """`dataset[rows, *rest]`, for rows in any order. Long lists of indices are slow in HDF5."""
    return join([dataset[run.start : run.stop, *rest] for run in runs(rows)])
