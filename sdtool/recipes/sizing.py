"""The default recipe's variables, from the images' shape, their number and the memory."""

import math

import numpy as np

from sdtool.core.arrays import Shape, ceil_div, describe_shape
from sdtool.core.table import UNLABELLED, RowTable
from sdtool.core.workers import Workers
from sdtool.methods.classify import kernel_ridge_bytes
from sdtool.pipeline.store import Store

GRID = 4  # positions along the longer side of the top layer's maps
MOST_DIMS = 2048
PCA_ROWS = 20_000
PATCHES_A_FILTER = 8
MOST_RIDGE_ROWS, MOST_SVM_ROWS, MOST_SVM_CLASSES = 20_000, 200_000, 200

# For a stack of each depth, each layer's filters, the channels that it passes on, and its share.
STACKS = {
    1: [(256, 256, 4)],
    2: [(128, 64, 1), (1024, 512, 4)],
    3: [(64, 48, 0.25), (128, 64, 1), (1024, 512, 4)],
}
MEANS_SHARE = 0.3  # of each layer's: position says nothing about a texture


def variables(store: Store, workers: Workers) -> dict[str, str]:
    """Only LABELLED and CLASSIFY follow the labels, so correcting them leaves the layers alone."""
    table = store.table
    stack = layers(store.shape, len(table.training))
    width = (GRID**2 + 4) * sum(layer["CHANNELS"] for layer in stack)
    # A fit of PCA takes about 50 bytes for each entry of its matrix.
    dims = min(MOST_DIMS, max(16, 2 ** int(math.log2(workers.memory / (50 * width)))))
    return {
        "IMAGES_ID": table.images_id,
        **{name: " ".join(str(layer[name]) for layer in stack) for name in stack[0]},
        "DIMS": str(dims),
        "SAMPLES": str(PCA_ROWS),
        "LABELLED": "yes" if len(np.unique(_labels(table))) > 1 else "no",
        "CLASSIFY": _classifier(_labels(table), dims, workers.memory),
    }


def _strides(shape: Shape) -> list[int]:
    """Of each layer's pooling. The top layer works on maps of about 16 a side."""
    short, long = sorted(shape[:2])
    strides = [max(2, round(long / 32)), 2] if long > 48 else [2] if long >= 12 else []
    while strides and ceil_div(short, math.prod(strides)) < 3 <= short:
        strides.pop()
    return [*strides, ceil_div(long, GRID * math.prod(strides))]


def layers(shape: Shape, images: int) -> list[dict]:
    strides, stack = _strides(shape), []
    height, width, channels = shape
    for stride, (count, kept, share) in zip(strides, STACKS[len(strides)], strict=True):
        side = 1 if channels > 256 else 3 if stack or channels > 32 else 5
        size = min(side, height), min(side, width)
        patches = images * (height - size[0] + 1) * (width - size[1] + 1)
        count = max(2, min(count, patches // PATCHES_A_FILTER))
        channels = min(kept, 2 * count)
        stack.append(
            {
                "COUNTS": count,
                "SIZES": describe_shape(size),
                "POOLS": stride,
                "SIGMAS": round(0.55 * stride, 2),
                "CHANNELS": channels,
                "WEIGHTS": share,
                "MEANS": round(MEANS_SHARE * share, 3),
            }
        )
        height, width = ceil_div(height, stride), ceil_div(width, stride)
    return stack


def _labels(table: RowTable) -> np.ndarray:
    labels = table.labels[table.training]
    return labels[labels != UNLABELLED]


def _classifier(labels: np.ndarray, dims: int, memory: int) -> str:
    """The most accurate one that is affordable."""
    count = len(labels)
    if count <= MOST_RIDGE_ROWS and kernel_ridge_bytes(count, dims) <= memory:
        return "rbf-ridge"
    few_pairs = len(np.unique(labels)) <= MOST_SVM_CLASSES
    return (
        "rbf-svm" if count <= MOST_SVM_ROWS and few_pairs and 16 * count * dims <= memory else "svm"
    )
