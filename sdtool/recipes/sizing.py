"""The default recipe's variables, from the images' shape, their number and the memory."""

import math

import numpy as np

from sdtool.core.arrays import Shape, ceil_div, describe_shape
from sdtool.core.table import UNLABELLED
from sdtool.core.workers import Workers
from sdtool.methods.classify import PART_SIZE, kernel_ridge_bytes
from sdtool.pipeline.store import Store

GRID = 4  # positions along the longer side of the top layer's maps
MOST_DIMS = 2048
PCA_ROWS = 20_000
PATCHES_A_FILTER = 8
MOST_KERNEL_ROWS = 200_000

# For a stack of each depth: each layer's filters, the channels that it passes on, its share of the
# descriptor, its whitening's floor and its rectifier.
STACKS: dict[int, list[tuple[int, int, float, float, str]]] = {
    1: [(256, 256, 4, 0.1, "split")],
    2: [(128, 64, 1, 0.1, "split"), (1024, 512, 4, 1, "split")],
    3: [(64, 32, 0.15, 1, "abs"), (128, 64, 1, 1, "split"), (768, 320, 4, 1, "split")],
}
# The weight of a layer's maxima beside its maps. In larger images, position says less.
PEAKS = {1: 0.5, 2: 0.5, 3: 2.5}
COLOUR_SHARE = 0.03


def variables(store: Store, workers: Workers) -> dict[str, str]:
    """Only LABELLED and CLASSIFY follow the labels, so correcting them leaves the layers alone."""
    table = store.table
    labels = table.labels[table.training]
    labels = labels[labels != UNLABELLED]
    stack = layers(store.shape, len(table.training))
    # In large pictures colour distracts from shape, so a second stack sees only their brightness.
    grey = len(stack) == 3 and store.shape[2] > 1
    width = (1 + grey) * (GRID**2 + 4) * sum(layer["CHANNELS"] for layer in stack)
    weight = (1 + grey) * sum(layer["WEIGHTS"] + layer["PEAKS"] for layer in stack)
    # A fit of PCA takes about 50 bytes for each entry of its matrix.
    dims = min(MOST_DIMS, max(16, workers.memory // (50 * width)))
    return {
        "IMAGES_ID": table.images_id,
        **{name: " ".join(str(layer[name]) for layer in stack) for name in stack[0]},
        "GREY": "yes" if grey else "",
        "COLOUR": f"{COLOUR_SHARE * weight:.2g}",
        "DIMS": str(dims),
        "SAMPLES": str(PCA_ROWS),
        "LABELLED": "yes" if len(np.unique(labels)) > 1 else "no",
        "CLASSIFY": _classifier(len(labels), dims, workers.memory),
    }


def _strides(shape: Shape) -> list[int]:
    """Of each layer's pooling. The top layer works on maps of about 16 a side."""
    short, long = sorted(shape[:2])
    strides = [max(2, round(long / 32)), 2] if long > 48 else [2] if long >= 12 else []
    while strides and ceil_div(short, math.prod(strides)) < 3 <= short:
        strides.pop()
    return [*strides, ceil_div(long, GRID * math.prod(strides))]


def layers(shape: Shape, images: int) -> list[dict]:
    strides = _strides(shape)
    stack: list[dict] = []
    height, width, channels = shape
    for stride, plan in zip(strides, STACKS[len(strides)], strict=True):
        count, kept, share, floor, rectifier = plan
        side = 1 if channels > 256 else 3 if stack or channels > 32 else 5
        size = min(side, height), min(side, width)
        patches = images * (height - size[0] + 1) * (width - size[1] + 1)
        count = max(2, min(count, patches // PATCHES_A_FILTER))
        channels = min(kept, 2 * count)
        stack.append(
            {
                "COUNTS": count,
                "SIZES": describe_shape(size),
                "FLOORS": floor,
                "RECTIFIERS": rectifier,
                "POOLS": stride,
                "SIGMAS": round(0.55 * stride, 2),
                "CHANNELS": channels,
                "WEIGHTS": share,
                "PEAKS": round(PEAKS[len(strides)] * share, 3),
            }
        )
        height, width = ceil_div(height, stride), ceil_div(width, stride)
    return stack


def _classifier(count: int, dims: int, memory: int) -> str:
    """The most accurate one that is affordable."""
    if 0 < count <= MOST_KERNEL_ROWS:
        for size in (PART_SIZE, PART_SIZE // 2, PART_SIZE // 4):
            if kernel_ridge_bytes(count, dims, size) <= memory:
                return f"rbf-ridge --part-size {size}"
    return "svm"
