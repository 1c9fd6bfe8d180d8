"""Patch dictionaries: plain, predictive (PSD), and invariant predictive (IPSD). All minimise

    ½‖x - Dz‖² + λ·penalty(z) + ½α‖z - gain·tanh(Mx + b)‖²

over the codes z, and then over the rest. α is 1 with a predictor, and 0 without.
"""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from sdtool.core.arrays import Array, floats, slices
from sdtool.core.errors import SdtoolError, UsageError
from sdtool.methods.filters.bank import FilterBank, Size, chosen_size, unit_norm
from sdtool.methods.filters.patches import Patches, draw_patches
from sdtool.methods.filters.predictor import Predictor
from sdtool.methods.training import Training, rounded, typical_value
from sdtool.steps.base import Step
from sdtool.steps.chain import Rectify
from sdtool.steps.topography import Topography

if TYPE_CHECKING:
    from sdtool.solvers.patch_codes import PatchSolver

PATCHES = 50_000
PATCHES_A_TASK = 128  # fixed, so that the sums are the same at any --threads
SMOOTH_STEPS = 20
PREDICTOR_RATE = 0.02
ATOMS_AT_ONCE = 32


@dataclass(frozen=True)
class Prior:
    """How codes are found and what they cost, for patches of unit scale."""

    name: str
    weight: float
    pools: Topography | None = None

    def codes(self, solver: "PatchSolver", matches: Array, start: Array | None) -> Array:
        if self.pools:
            members, shares = self.pools.members, self.pools.shares
            return solver.group(matches, self.weight, members, shares, SMOOTH_STEPS, start)
        if self.name == "cauchy":
            return solver.cauchy(matches, self.weight, 1.0, 2 * SMOOTH_STEPS)
        return solver.lasso(matches, self.weight, 0.2, 20)

    def cost(self, codes: Array) -> float:
        if self.pools:
            terms = np.sqrt(np.square(codes)[:, self.pools.members] @ self.pools.shares)
        else:
            terms = np.log1p(np.square(codes)) if self.name == "cauchy" else np.abs(codes)
        return self.weight * float(terms.sum())


def _statistics(
    atoms: Array, solver: "PatchSolver", prior: Prior, predictor: Predictor | None, patches: Array
) -> tuple[Any, ...]:
    """The codes times themselves and the patches, the objective, the predictor's gradient."""
    matches, guess, gradient = patches @ atoms.T, None, np.zeros(0)
    if predictor:
        activity = predictor.activity(patches)
        matches += (guess := predictor.gain * activity)
    codes = floats(prior.codes(solver, matches, guess))
    objective = np.square(patches - codes @ atoms).sum() / 2 + prior.cost(codes)
    if predictor:
        objective += np.square(codes - guess).sum() / 2
        gradient = predictor.gradient(patches, activity, codes)
    return codes.T @ np.hstack([codes, patches]), objective, gradient


def _move_atoms(atoms: Array, products: Array) -> None:
    from sdtool.kernels.patches import update_atoms

    usage, target = products[:, : len(atoms)], products[:, len(atoms) :]
    for part in slices(len(atoms), ATOMS_AT_ONCE):
        update_atoms(atoms[part], target[part] - usage[part] @ atoms, floats(usage[part, part]))


def _learn(
    training: Training,
    drawn: Patches,
    count: int,
    prior_at: Callable[[float], Prior],
    penalty: float,
    predictive: bool,
    epochs: float,
    batch_size: int,
) -> FilterBank:
    from sdtool.solvers.patch_codes import PatchSolver

    scale = typical_value(drawn.values)
    values, prior = drawn.values / np.float32(scale), prior_at(penalty / scale)
    # Noise lets a map organise itself freely. Without a map, patches are the better start.
    atoms = unit_norm(training.rng.standard_normal((count, values.shape[1])))
    if not prior.pools:
        atoms = unit_norm(atoms + values[training.rng.integers(len(values), size=count)])
    if drawn.contrast_floor:
        atoms = unit_norm(atoms - atoms.mean(1, keepdims=True))
    predictor = Predictor(atoms) if predictive else None
    products = np.zeros((count, count + values.shape[1]), np.float32)
    leading, curve = (
        np.ones(count, np.float32),
        np.zeros(math.ceil(epochs * len(values) / batch_size)),
    )
    state = {"atoms": atoms, "products": products, "leading": leading, "curve": curve}

    for number, rng in training.loop(
        len(curve), state | (predictor.state if predictor else {}), "learning filters"
    ):
        gram = atoms @ atoms.T
        gram[np.diag_indices(count)] += predictive
        for _ in range(4 if number else 30):  # The step size must follow the dictionary closely.
            leading[:] = gram @ unit_norm(leading[None] + 0.01 * rng.standard_normal(count))[0]
        solver = PatchSolver(gram, 1.15 * float(np.linalg.norm(leading)))
        batch = values[rng.integers(len(values), size=batch_size)]
        tasks = [batch[part] for part in slices(batch_size, PATCHES_A_TASK)]
        results = training.workers.map(partial(_statistics, atoms, solver, prior, predictor), tasks)
        fresh, objective, gradient = (reduce(np.add, each) for each in zip(*results, strict=True))
        curve[number], progress = objective * scale**2 / batch_size, number / len(curve)

        # The memory of earlier batches grows from a few to a tenth of them all.
        products *= np.float32(1 - 1 / (2 + count / batch_size + 0.1 * number * progress))
        products += fresh
        _move_atoms(atoms, products)
        if predictor:
            predictor.step(gradient, number, PREDICTOR_RATE * min(1, 3 * (1 - progress)))
    if np.trace(products) <= 1e-4 * batch_size:
        raise SdtoolError(f"--lambda {penalty:g} leaves every code zero; lower it, or leave it out")

    encoder: tuple[Step, ...] = (drawn.correlate(atoms),)
    if predictor:
        first = drawn.correlate(predictor.weights / scale, predictor.bias)
        encoder = (first, Rectify("tanh", gain=floats(predictor.gain * scale)))
    model = {
        "lambda": penalty,
        "prior": prior.name,
        "patches": True,
        "contrast_floor": drawn.contrast_floor,
    }
    if prior.pools:
        model["topography"] = asdict(prior.pools)
    return FilterBank(atoms.reshape(count, *drawn.shape), encoder, model, curve)


def _prepare(
    training: Training,
    size: Size | None,
    patches: int | None,
    normalize: str,
    penalty: float | None,
    usual: float,
) -> tuple[Patches, float]:
    if normalize not in ("none", "contrast"):
        raise UsageError(
            "this method takes --normalize none or contrast; whiten the images instead"
        )
    drawn = draw_patches(training, chosen_size(training, size, 11), patches, PATCHES, normalize)
    guess = rounded(usual * typical_value(drawn.values))
    return drawn, penalty or training.choose("lambda_", guess, "from the patches' scale")


def patch(
    training: Training,
    *,
    count: int = 256,
    size: Size | None = None,
    lambda_: float | None = None,
    prior: str = "laplace",
    normalize: str = "none",
    patches: int | None = None,
    epochs: float = 4,
    batch_size: int = 512,
) -> FilterBank:
    """Olshausen and Field's model. Cauchy's penalty is in units of the patches' scale."""
    drawn, penalty = _prepare(training, size, patches, normalize, lambda_, 1.0)
    return _learn(training, drawn, count, partial(Prior, prior), penalty, False, epochs, batch_size)


def psd(
    training: Training,
    *,
    count: int = 128,
    size: Size | None = None,
    lambda_: float | None = None,
    normalize: str = "none",
    patches: int | None = None,
    epochs: float = 5,
    batch_size: int = 256,
) -> FilterBank:
    drawn, penalty = _prepare(training, size, patches, normalize, lambda_, 1.0)
    return _learn(
        training, drawn, count, partial(Prior, "laplace"), penalty, True, epochs, batch_size
    )


def ipsd(
    training: Training,
    *,
    grid: Size = (16, 16),
    window: int = 6,
    overlap: int | None = None,
    size: Size | None = None,
    lambda_: float | None = None,
    normalize: str = "none",
    patches: int | None = None,
    epochs: float = 5,
    batch_size: int = 256,
) -> FilterBank:
    overlap = (
        training.choose("overlap", max(window - 2, window // 2)) if overlap is None else overlap
    )
    if overlap >= window:
        raise UsageError("--overlap must be less than --window")
    pools = Topography(grid, window, window - overlap)
    usual = 0.75 * pools.count / len(pools.members)
    drawn, penalty = _prepare(training, size, patches, normalize, lambda_, usual)
    prior_at = partial(Prior, "group", pools=pools)
    return _learn(training, drawn, pools.count, prior_at, penalty, True, epochs, batch_size)
