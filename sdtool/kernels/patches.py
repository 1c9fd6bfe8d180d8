"""Codes of single patches, from their correlations `c = Dx` and the Gram matrix `G = DDᵀ`.

Both are padded with zeros to a multiple of BLOCK filters.
"""

import numpy as np

from sdtool.core.arrays import Array
from sdtool.kernels.jit import inlined, kernel
from sdtool.kernels.vector import BLOCK, first_equal, largest, load_wide, splat_wide, store

ACTIVE_SWEEPS = 5  # over the non-zero codes, between two sweeps over all


@inlined
def _subtract(values: Array, matrix: Array, row: int, amount: float) -> None:
    for k in range(0, len(values), BLOCK):
        store(values, k, load_wide(values, k) - amount * load_wide(matrix, row * len(values) + k))


@inlined
def _peak(values: Array) -> tuple[int, float]:
    """Where the largest magnitude is, and what."""
    peaks = splat_wide(0.0)
    for k in range(0, len(values), BLOCK):
        peaks = max(peaks, abs(load_wide(values, k)))
    peak, k = largest(peaks), 0
    while k + BLOCK < len(values) and largest(abs(load_wide(values, k))) != peak:
        k += BLOCK
    return k + first_equal(abs(load_wide(values, k)), peak), peak


@inlined
def _update(
    k: int, code: Array, match: Array, gram: Array, inverse: Array, penalty: np.float32
) -> float:
    """Minimise over one code. Returns twice the least that the objective fell by."""
    target, limit = code[k] + match[k] * inverse[k], penalty * inverse[k]
    change = target - min(max(target, -limit), limit) - code[k]
    if change != 0:
        code[k] += change
        _subtract(match, gram, k, change)
    return change * change * gram[k, k]


@kernel
def remaining_gain(gain: float, gain_before: float) -> float:
    """The rest of a geometric series of rounds' gains, with a margin for their slowing decay."""
    ratio = min(gain / gain_before, 0.98) if gain > 0 else 0.0
    return gain * max(2.0, 4 * ratio / (1 - ratio))


@kernel
def lasso(matches: Array, gram: Array, penalty: float, tolerance: float, rounds: int) -> Array:
    """`min ½ zᵀGz - cᵀz + penalty·‖z‖₁`, by coordinate descent. `matches` is used up."""
    codes, active = np.zeros_like(matches), np.empty(len(gram), np.intp)
    inverse, weight = 1 / np.maximum(np.diag(gram), np.float32(1e-30)), np.float32(penalty)
    inverse = inverse.astype(np.float32)
    for row in range(len(matches)):
        match, code = matches[row], codes[row]
        for _ in range(8):  # A greedy start keeps the early codes sparse.
            k, peak = _peak(match)
            if peak > weight:
                _update(k, code, match, gram, inverse, weight)
        before = np.inf
        for _ in range(rounds):
            gain, used, size = np.float32(0), 0, np.float32(0)
            for k in range(len(gram)):
                active[used] = k
                used += (code[k] != 0) | (abs(match[k]) > weight)
            for _ in range(ACTIVE_SWEEPS):
                kept, size = 0, np.float32(0)
                for k in active[:used]:
                    gain += _update(k, code, match, gram, inverse, weight)
                    size += abs(code[k])
                    active[kept] = k
                    kept += code[k] != 0
                used = kept
            # The error is not known here, but the penalty alone is less than the objective.
            if remaining_gain(float(gain) / 2, before) <= tolerance * weight * size:
                break
            before = float(gain) / 2
    return codes


@kernel
def orthogonal_pursuit(matches: Array, gram: Array, atoms: int) -> Array:
    """Orthogonal matching pursuit, by Gram-Schmidt on the correlations. `matches` is used up."""
    count = len(gram)
    codes = np.zeros_like(matches)
    basis = np.empty((atoms, count), np.float32)  # each orthonormal direction against every filter
    chosen, along = np.empty(atoms, np.intp), np.empty(atoms, np.float32)
    for row in range(len(matches)):
        match, used, first = matches[row], 0, np.float32(0)
        while used < atoms:
            k, peak = _peak(match)
            first, left = max(first, np.float32(peak)), gram[k, k]
            for earlier in range(used):
                left -= basis[earlier, k] * basis[earlier, k]
            if peak <= 1e-5 * first or left <= 1e-5 * gram[k, k]:
                break
            scale = np.float32(1) / np.sqrt(left)
            chosen[used], along[used] = k, match[k] * scale
            for j in range(0, count, BLOCK):
                direction = load_wide(gram, k * count + j)
                for earlier in range(used):
                    direction = direction - basis[earlier, k] * load_wide(
                        basis, earlier * count + j
                    )
                store(basis, used * count + j, direction * scale)
                store(match, j, load_wide(match, j) - direction * (scale * along[used]))
            used += 1
        for i in range(used - 1, -1, -1):
            for later in range(i + 1, used):
                along[i] -= basis[i, chosen[later]] * along[later]
            along[i] /= basis[i, chosen[i]]
            codes[row, chosen[i]] = along[i]
    return codes


@kernel
def update_atoms(atoms: Array, pull: Array, usage: Array) -> None:
    """One pass of block coordinate descent on unit-norm atoms (Mairal et al., 2010).

    `pull` is minus the error's gradient, and `usage` the codes' second moments among these atoms.
    """
    change = np.empty(atoms.shape[1], np.float32)
    for k in range(len(atoms)):
        atom, norm = atoms[k], np.float32(0)
        for i in range(len(atom)):
            change[i] = usage[k, k] * atom[i] + pull[k, i]
            norm += change[i] * change[i]
        if norm > 1e-30:
            scale = np.float32(1) / np.sqrt(norm)
            for i in range(len(atom)):
                change[i] = change[i] * scale - atom[i]
                atom[i] += change[i]
            for later in range(k + 1, len(atoms)):
                for i in range(len(atom)):
                    pull[later, i] -= usage[later, k] * change[i]
