"""The recipe cifar10-conv, and the same job with SPORCO, PyTorch, scikit-learn and LIBSVM."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import linalg
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from benchmarks import peers
from benchmarks.classifiers import TEST, TRAIN, fit_and_predict
from benchmarks.harness import Bench, Line, ours, stored_score, theirs
from sdtool.methods import classify
from sdtool.methods.filters.bank import unit_norm
from sdtool.steps.chain import Correlate, Pool

SEEDS = 5
SPORCO_IMAGES = 400  # a sixth of what sdtool learns from: enough for the same accuracy


def with_sdtool(bench: Bench, folder: Path, seed: int) -> tuple[float, float, int]:
    with tempfile.TemporaryDirectory() as out:
        seconds, memory = bench.recipe("cifar10-conv", folder, Path(out), SEED=seed)
        return stored_score(Path(out, "result.h5")), seconds, memory


def peers_descriptors(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)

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

    learner = peers.sporco_learner(unit_norm(rng.standard_normal((49, 11, 11, 1))), 1.0)
    for batch in rng.integers(50_000, size=(SPORCO_IMAGES // 4, 4)):
        learner.solve(images[batch, ..., 0].transpose(1, 2, 0))

    chain = Correlate(peers.from_sporco(learner.getdict())), Pool((19, 19), (4, 4), sigma=3.0)
    pooled = in_batches(
        peers.torch_encode_and_pool(*chain, (32, 32, 1), "nhwc", "products"), images
    )
    pooled = normalize(np.sqrt(pooled, out=pooled).reshape(len(images), -1), copy=False)

    pca = PCA(1000, svd_solver="randomized", iterated_power=2, random_state=0)
    reduced = pca.fit(pooled[:10_000]).transform(pooled)
    members = [reduced[train][labels[train] == label] for label in range(10)]
    same = sum(len(rows) ** 2 * np.cov(rows.T, dtype=np.float32).astype(float) for rows in members)
    other = 50_000**2 * np.cov(reduced[train].T, dtype=np.float32).astype(float) - same
    values, vectors = np.linalg.eigh(same)
    floor = values[np.searchsorted(np.cumsum(values), 0.2 * values.sum())]
    raised = vectors * np.maximum(values, floor) @ vectors.T
    axes = linalg.eigh(other, raised, subset_by_index=(1000 - 256, 999))[1]
    return normalize(reduced @ np.float32(axes)), labels.astype(int)


def main_job(bench: Bench):
    folder = bench.data / "cifar-10-batches-bin"
    scores, seconds, memory = np.array([with_sdtool(bench, folder, s) for s in range(SEEDS)]).T
    describing, (rows, labels) = theirs(lambda: peers_descriptors(folder), 0)
    model = SVC(C=3, gamma=1.5, cache_size=4000, tol=0.01)
    slow, expected = theirs(lambda: model.fit(rows[TRAIN], labels[TRAIN]).predict(rows[TEST]), 0)
    their_score = np.mean(expected == labels[TEST])
    check = f"{scores.mean():.2%} ± {scores.std(ddof=1):.2%} in {memory.max() / 2**30:.1f}G, "
    check += f"and {their_score:.2%}"
    peer, middle = "SPORCO, PyTorch, scikit-learn, LIBSVM", float(np.median(seconds))
    yield Line("`make RECIPE=cifar10-conv`", peer, middle, describing + slow, 10, middle, check)

    # LIBSVM's part is so slow that it is run once, and serves this line too.
    fast, found = ours(
        lambda: fit_and_predict(bench, classify.rbf_svm, rows, labels, C=3.0, gamma=1.5), 0
    )
    assert abs((score := np.mean(found == labels[TEST])) - their_score) <= 0.002
    parts = {"x_train": rows[TRAIN], "y_train": labels[TRAIN], "x_test": rows[TEST]}
    bench.put("in.h5", **parts, y_test=labels[TEST])
    command = bench.command("sdtool classify in.h5 --method rbf-svm -C 3 --gamma 1.5")
    work = "`classify --method rbf-svm`, 50,000×256"
    yield Line(work, "LIBSVM", fast, slow, 30, command, f"{score:.2%} and {their_score:.2%}")
