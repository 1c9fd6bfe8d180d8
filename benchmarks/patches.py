"""The second paper's work beside PyTorch and SPAMS."""

import numpy as np
import spams
import torch

from benchmarks import peers
from benchmarks.convolution import best_setting
from benchmarks.harness import THREADS, Bench, Line, ours, relative_error, theirs
from sdtool.core.rows import Rows
from sdtool.methods.filters import sparse
from sdtool.methods.training import Training
from sdtool.steps.chain import Correlate
from sdtool.steps.patch_codes import PatchLasso, PatchPursuit
from sdtool.steps.topography import TopographicPool

PENALTY = 0.8


def descriptors(bench: Bench):
    images = bench.rows("white.h5", 1000)
    bank = sparse.ipsd(
        Training.of(images, workers=bench.workers), grid=(32, 16), size=(16, 16), epochs=0.5
    )
    first, squash = bank.encoder
    first, pools = (
        Correlate(first.filters, first.bias, border="valid"),
        TopographicPool((32, 16), 6, 2),
    )
    matrix = np.zeros((512, 128), np.float32)
    matrix[pools.topography.members, np.arange(128)[:, None]] = pools.topography.shares
    matrix = torch.from_numpy(matrix * np.square(squash.gain)[:, None])

    def network(layout: str):
        maps_of = peers.torch_correlate(first, layout)
        return lambda batch: (
            (maps_of(batch).tanh_().square_().permute(0, 2, 3, 1) @ matrix).sqrt_().numpy()
        )

    run, peer = best_setting({layout: network(layout) for layout in peers.FORMATS}, images)
    (slow, expected), (fast, found) = theirs(run), ours(bench.running(images, first, squash, pools))
    assert (error := relative_error(found[0], expected[0])) < 1e-4
    yield Line(
        "IPSD descriptors, 289,000 of 16×16", peer, fast, slow, 2, None, f"differ by {error:.0e}"
    )


def dictionaries(bench: Bench):
    patches = Rows.of(bench.rows("white.h5", 20_000), bench.workers).patches(
        70_000, (12, 12), np.random.default_rng(0)
    )
    train, held = patches[:50_000], patches[50_000:]
    columns = np.asfortranarray(held.reshape(len(held), -1).T)

    def coding(filters, step):
        return bench.running(held, Correlate(filters, border="valid"), step, keep=True)

    def objective(filters, codes, penalty: float = PENALTY) -> float:
        codes = codes.reshape(len(held), -1)
        error = np.square(columns.T - codes @ filters.reshape(256, -1)).sum(dtype=float) / 2
        return float(error + penalty * np.abs(codes).sum(dtype=float)) / len(held)

    def held_out(filters) -> float:
        return objective(filters, coding(filters, PatchLasso(filters, PENALTY, 1e-3, 500))())

    def train_peer(size: int, steps: int):
        data = np.asfortranarray(train.reshape(len(train), -1).T)
        found = spams.trainDL(
            data,
            K=256,
            lambda1=PENALTY,
            batchsize=size,
            iter=steps,
            numThreads=THREADS,
            verbose=False,
        )
        return np.ascontiguousarray(found.T).reshape(256, 12, 12, 1)

    runs = [(*theirs(lambda: train_peer(size, 102_400 // size), 0), size) for size in (256, 512)]
    goal, slow, filters, size = min(
        ((held_out(f), s, f, size) for s, f, size in runs), key=lambda run: run[0]
    )
    for epochs in (0.5, 0.7, 1, 1.4, 2, 3, 4, 8):
        options = {"count": 256, "size": (12, 12), "lambda_": PENALTY, "epochs": epochs}
        fast, bank = ours(
            lambda: sparse.patch(Training.of(train, workers=bench.workers), **options), 0
        )
        if (reached := held_out(bank.filters)) <= goal:
            break
    assert reached <= goal
    yield Line(
        "`learn-filters --method patch`, 144×256",
        f"SPAMS, batches of {size}",
        fast,
        slow,
        2,
        None,
        f"held-out objective {reached:.2f} and {goal:.2f}",
    )

    atoms = np.asfortranarray(filters.reshape(256, -1).T)
    for work, step, peer, penalty, target in [
        (
            "patch lasso",
            PatchLasso(filters, PENALTY, 1e-3, 500),
            lambda: spams.lasso(columns, atoms, lambda1=PENALTY, numThreads=THREADS),
            PENALTY,
            2,
        ),
        (
            "OMP, 10 atoms",
            PatchPursuit(filters, 10),
            lambda: spams.omp(columns, atoms, L=10, numThreads=THREADS),
            0,
            1,
        ),
    ]:
        (slow, expected), (fast, found) = theirs(peer), ours(coding(filters, step))
        excess = (
            objective(filters, found, penalty) / objective(filters, expected.T.toarray(), penalty)
            - 1
        )
        # SPAMS's OMP is the order-recursive kind, which picks slightly better atoms.
        assert abs(excess) < (1e-3 if penalty else 0.02)
        check = f"objective {excess:+.3%}, {np.count_nonzero(found) / len(held):.0f} non-zeros"
        yield Line(f"{work}, 20,000 patches, 144×256", "SPAMS", fast, slow, target, None, check)
