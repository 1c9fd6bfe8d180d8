"""Splits that are stratified by class and never divide a group."""

import numpy as np

from sdtool.core.arrays import Array


def _shuffled_groups(
    labels: Array, groups: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Groups sorted by their commonest class, and at random within it.

    Returns each row's place in that order, and each place's class and number of rows.
    """
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    class_count = int(labels.max()) + 1
    pairs, counts = np.unique(group_of_row * class_count + labels, return_counts=True)
    pairs = pairs[np.lexsort((counts, pairs // class_count))]
    last_of_group = np.flatnonzero(np.diff(pairs // class_count, append=-1))
    classes = pairs[last_of_group] % class_count
    order = np.lexsort((rng.permutation(len(sizes)), classes))
    return np.argsort(order)[group_of_row], classes[order], sizes[order]


def hold_out(labels: Array, groups: Array, wanted: Array, rng: np.random.Generator) -> Array:
    """A mask of whole groups with as near as can be `wanted[c]` rows of each class c."""
    place, classes, sizes = _shuffled_groups(labels, groups, rng)
    ends = np.cumsum(sizes)
    class_start = (ends - sizes)[np.searchsorted(classes, classes)]
    # A group may mix classes, so a class's quota is a share of the groups that it leads.
    share = wanted[classes] / np.bincount(labels)[classes]
    quota = share * np.bincount(classes, sizes)[classes]
    return (ends - class_start - sizes / 2 < quota)[place]


def hold_out_share(labels: Array, groups: Array, share: float, rng: np.random.Generator) -> Array:
    """A mask of about `share` of each class. Given two groups, neither side is empty."""
    held = hold_out(labels, groups, share * np.bincount(labels), rng)
    if held.all() or not held.any():
        commonest = np.flatnonzero(labels == np.bincount(labels).argmax())
        one_group = groups == groups[rng.choice(commonest)]
        if not one_group.all():
            held ^= one_group
    return held


def deal_folds(labels: Array, groups: Array, count: int, rng: np.random.Generator) -> Array:
    """Each row's fold, with the groups of each class dealt round like cards."""
    return _shuffled_groups(labels, groups, rng)[0] % count
