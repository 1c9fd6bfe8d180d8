"""Public data sets, fetched from their publishers and checked."""

import sys
from pathlib import Path
from typing import NamedTuple

from sdtool.core.errors import SdtoolError
from sdtool.core.workers import Workers


class DataSet(NamedTuple):
    address: str
    checksums: dict[str, str]
    credit: str


def _idx_files(*checksums: str) -> dict[str, str]:
    parts = [
        f"{part}-{kind}" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
    ]
    return {f"{part}-ubyte.gz": f"md5:{md5}" for part, md5 in zip(parts, checksums, strict=True)}


DATA_SETS = {
    "mnist": DataSet(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        _idx_files(
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
        "LeCun, Cortes and Burges",
    ),
    "fashion-mnist": DataSet(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        _idx_files(
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
        "Xiao, Rasul and Vollgraf, Zalando Research",
    ),
    "cifar-10": DataSet(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "md5:c32a1d4ab5d03f1284b67883e8d87530"},
        "Krizhevsky, Nair and Hinton",
    ),
    "caltech-101": DataSet(
        "https://data.caltech.edu/records/mzrjq-6wc02/files/",
        {
            "caltech-101.zip": "sha256:"
            "331234750fc7f77520e50d9565e8b6907b03565e30320da1401130db08c61f91"
        },
        "Fei-Fei, Fergus and Perona",
    ),
}


def download(data_set: DataSet, folder: Path, mirror: str | None, workers: Workers) -> None:
    """Files that are in `folder` already, with the right checksum, are kept."""
    import pooch

    pooch.get_logger().setLevel("ERROR")
    base = (mirror or data_set.address).rstrip("/")
    for name, checksum in data_set.checksums.items():
        try:
            shown = not workers.quiet and sys.stderr.isatty()
            pooch.retrieve(f"{base}/{name}", checksum, name, folder, progressbar=shown)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if "hash" in str(error) else type(error).__name__
            raise SdtoolError(
                f"cannot download {base}/{name} ({cause}); put a copy at {folder / name}, "
                "and run this again to check it"
            ) from None
    workers.note(f"{folder} is ready; the data is by {data_set.credit}")
