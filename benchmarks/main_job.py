"""The recipe cifar10-conv, and then the same job with SPORCO, PyTorch, scikit-learn and LIBSVM.

Usage: python -m benchmarks.main_job CIFAR-FOLDER [SEEDS]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import run_recipe

SPORCO_IMAGES = 400  # a sixteenth of what sdtool learns from: enough for the same accuracy


def with_sdtool(folder: Path, seed: int) -> tuple[float, float]:
    from sdtool.analysis.score import Score
    from sdtool.core.workers import Workers
    from sdtool.pipeline.load import load_rows

    with tempfile.TemporaryDirectory() as out:
        seconds = run_recipe("cifar10-conv", folder, Path(out), SEED=seed)
        return Score.of(
            load_rows(Path(out, "result.h5"), "scoring"), Workers(None)
        ).accuracy, seconds


def with_peers(folder: Path) -> tuple[float, float]:
    from scipy import linalg
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import normalize
    from sklearn.svm import SVC
    from threadpoolctl import threadpool_limits

    from benchmarks import peers
    from sdtool.core.resources import default_threads
    from sdtool.methods.filters.bank import unit_norm
    from sdtool.steps.chain import Correlate, Pool

    threadpool_limits(default_threads())
    start, rng = time.perf_counter(), np.random.default_rng(0)

    def lap(name: str) -> None:
        print(f"  {name} done at {time.perf_counter() - start:.0f} s", flush=True)

    def in_batches(function, rows):
        return np.concatenate([function(rows[i : i + 64]) for i in range(0, len(rows), 64)])

    names = [f"data_batch_{i}.bin" for i in range(1, 6)] + ["test_batch.bin"]
    records = np.concatenate(
        [np.fromfile(folder / name, np.uint8).reshape(-1, 3073) for name in names]
    )
    labels, train = records[:, 0], slice(50_000)
    images = (np.float32([0.299, 0.587, 0.114]) @ records[:, 1:].reshape(-1, 3, 1024)).reshape(
        -1, 32, 32, 1
    )
    images = (images - images.mean((1, 2), keepdims=True)) / images.std((1, 2), keepdims=True)
    windows = np.lib.stride_tricks.sliding_window_view(images[train, ..., 0], (11, 11), (1, 2))
    covariance = np.cov(
        windows[np.arange(50_000), *rng.integers(22, size=(2, 50_000))].reshape(-1, 121).T
    )
    values, vectors = np.linalg.eigh(covariance)
    kernel = vectors[60] / np.sqrt(values + 0.01 * values.mean()) @ vectors.T
    kernel = np.float32(kernel / np.sqrt(kernel @ covariance @ kernel)).reshape(1, 11, 11, 1)
    whiten = peers.torch_correlate(Correlate(kernel), "nchw")
    images = in_batches(lambda batch: whiten(batch).numpy(), images).reshape(images.shape)
    lap("whitening")

    learner = peers.sporco_learner(unit_norm(rng.standard_normal((49, 11, 11, 1))), 1.0)
    for batch in rng.integers(50_000, size=(SPORCO_IMAGES // 4, 4)):
        learner.solve(images[batch, ..., 0].transpose(1, 2, 0))
    lap("SPORCO")

    chain = Correlate(peers.from_sporco(learner.getdict())), Pool((19, 19), (4, 4), sigma=3.0)
    pooled = in_batches(
        peers.torch_encode_and_pool(*chain, (32, 32, 1), "nhwc", "products"), images
    )
    pooled = normalize(np.sqrt(pooled, out=pooled).reshape(len(images), -1), copy=False)
    lap("PyTorch")

    pca = PCA(1000, svd_solver="randomized", iterated_power=2, random_state=0)
    reduced = pca.fit(pooled[:10_000]).transform(pooled)
    members = [reduced[train][labels[train] == label] for label in range(10)]
    same = sum(len(rows) ** 2 * np.cov(rows.T, dtype=np.float32).astype(float) for rows in members)
    other = 50_000**2 * np.cov(reduced[train].T, dtype=np.float32).astype(float) - same
    values, vectors = np.linalg.eigh(same)
    floor = values[np.searchsorted(np.cumsum(values), 0.2 * values.sum())]
    raised = vectors * np.maximum(values, floor) @ vectors.T
    axes = linalg.eigh(other, raised, subset_by_index=(1000 - 256, 999))[1]
    descriptors = normalize(reduced @ np.float32(axes))
    lap("scikit-learn")

    svm = SVC(C=3, gamma=1.5, cache_size=2000).fit(descriptors[train], labels[train])
    accuracy = svm.score(descriptors[50_000:], labels[50_000:])
    return accuracy, time.perf_counter() - start


def main() -> None:
    folder, seeds = Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 5
    runs = []
    for seed in range(seeds):
        runs.append(with_sdtool(folder, seed))
        print(f"sdtool, seed {seed}: {runs[-1][0]:.2%} in {runs[-1][1]:.1f} s", flush=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    accuracy, seconds = np.array(runs).T
    print(
        f"sdtool: {accuracy.mean():.2%} ± {accuracy.std(ddof=seeds > 1):.2%}, at most {peak:.1f}G"
    )
    theirs, their_seconds = with_peers(folder)
    ratio = their_seconds / np.median(seconds)
    print(f"peers: {theirs:.2%} in {their_seconds:.0f} s, {ratio:.1f}x as long")


if __name__ == "__main__":
    main()
