"""Slow, obvious versions of the kernels, in float64. They share no code with the package."""

import numpy as np

PADDING = {"reflect": "reflect", "zero": "constant", "wrap": "wrap"}


def assert_close(found, expected, tolerance=1e-5):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= tolerance * max(np.abs(expected).max(), 1e-30)


def extend(image, size, stride, border):
    """The part of the extended image that a centred grid of windows covers."""
    for axis in (0, 1):
        length = image.shape[axis]
        count = (length - size[axis]) // stride + 1 if border == "valid" else -(-length // stride)
        span = (count - 1) * stride + size[axis]
        first = (length - span) // 2
        margins = [(0, 0)] * 3
        margins[axis] = (size[axis], size[axis])
        padded = np.pad(image, margins, PADDING.get(border, "constant"))
        image = padded.take(range(size[axis] + first, size[axis] + first + span), axis)
    return image.astype(float)


def windows(image, size, stride, border):
    """`(rows, columns, h, w, C)`"""
    big = extend(image, size, stride, border)
    return np.array(
        [
            [
                big[y : y + size[0], x : x + size[1]]
                for x in range(0, big.shape[1] - size[1] + 1, stride)
            ]
            for y in range(0, big.shape[0] - size[0] + 1, stride)
        ]
    )


def correlate(image, filters, stride=1, border="reflect", contrast_floor=0):
    patches = windows(image, filters.shape[1:3], stride, border)
    maps = np.tensordot(patches, filters, ((2, 3, 4), (1, 2, 3)))
    return (
        maps / np.sqrt(patches.var((2, 3, 4)) + contrast_floor)[..., None]
        if contrast_floor
        else maps
    )


def rectify(maps, function, threshold=0):
    if function == "split":
        return np.maximum(np.concatenate([maps, -maps], -1) - threshold, 0)
    return {
        "none": lambda: maps,
        "abs": lambda: np.maximum(np.abs(maps) - threshold, 0),
        "relu": lambda: np.maximum(maps - threshold, 0),
        "sigmoid": lambda: 1 / (1 + np.exp(threshold - maps)),
        "tanh": lambda: np.tanh(maps - threshold),
    }[function]()


def pool(maps, size, stride, border="reflect", sigma=None, maximum=False):
    patches = windows(maps, (size, size), stride, border)
    if maximum:
        return patches.max((2, 3))
    offsets = np.arange(size) - (size - 1) / 2
    weights = np.exp(-(offsets[:, None] ** 2 + offsets**2) / (2 * (sigma or np.inf) ** 2))
    return np.einsum("yxijc,ij->yxc", patches, weights / weights.sum())


def local_contrast(maps, size, border):
    def blur(values):
        return pool(values.mean(2, keepdims=True), size, 1, border, max(size / 4, 1))

    mean = blur(maps)
    deviation = np.sqrt(np.maximum(blur(maps.astype(float) ** 2) - mean**2, 0))
    centres = windows(maps, (size, size), 1, border)[:, :, size // 2, size // 2]
    return (centres - mean) / np.maximum(deviation, deviation.mean())


def dictionary(image, filters, stride, border):
    """The signal to reconstruct, and the matrix whose columns are the atoms."""
    size = filters.shape[1:3]
    signal = image.astype(float) if border == "wrap" else extend(image, size, stride, border)
    basis = np.eye(signal.size).reshape(-1, *signal.shape)
    inner = "wrap" if border == "wrap" else "valid"
    return signal.ravel(), np.array(
        [correlate(unit, filters, stride, inner).ravel() for unit in basis]
    )


def matching_pursuit(signal, atoms, count):
    codes, energy = np.zeros(atoms.shape[1]), np.square(atoms).sum(0)
    for _ in range(count):
        matches = (signal - atoms @ codes) @ atoms
        best = np.abs(matches).argmax()
        codes[best] += matches[best] / energy[best]
    return codes
