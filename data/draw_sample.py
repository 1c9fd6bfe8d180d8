"""Draw `sample.npz` from Debian's package dataset-fashion-mnist: python data/draw_sample.py"""

import gzip
from pathlib import Path

import numpy as np

SOURCE = Path("/usr/share/datasets/fashion-mnist")
CLASSES = "t-shirt trouser pullover dress coat sandal shirt sneaker bag ankle-boot"


def first_of_each_class(prefix: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    def read(kind: str, header: int) -> np.ndarray:
        packed = (SOURCE / f"{prefix}-{kind}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    images, labels = read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)
    rows = np.sort(np.concatenate([np.flatnonzero(labels == c)[:count] for c in range(10)]))
    return images[rows], labels[rows]


if __name__ == "__main__":
    x_train, y_train = first_of_each_class("train", 500)
    x_test, y_test = first_of_each_class("t10k", 100)
    arrays = {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test}
    np.savez_compressed(Path(__file__).with_name("sample.npz"), classes=CLASSES.split(), **arrays)
