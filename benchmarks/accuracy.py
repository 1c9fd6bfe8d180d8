"""The default recipe beside dense SIFT, and beside a small network that trains for as long.

Usage: python -m benchmarks.accuracy DATA-FOLDER [NAME ...]

A NAME may be any collection in that folder. Half of it is held out, unless it has a `test` folder.
"""

import sys
import tempfile
import time
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from benchmarks.harness import THREADS, Bench, column, stored_score
from sdtool.methods.search import class_accuracy

# Labels a class; None is all of them. Caltech-101's protocol has no more than 30.
SETS = {
    "fashion-mnist": ("", (10, 100, None)),
    "cifar-10-batches-bin": ("", (10, 100, None)),
    "101_ObjectCategories": ("--test-per-class 30", (10, 30)),
}
BATCH, RATE = 64, 0.004
FEW_LABELS = 5000  # Up to here a stronger weight decay did better on held-out training rows.


def dense_sift(bench: Bench, side: int) -> float:
    """Two patch sizes, pooling, square roots and a linear SVM. Training rows choose the grid."""
    sizes, stride, grids = ((8, 16), 4, (4,)) if side <= 48 else ((12, 24), 5, (1, 2, 4, 7))
    for name, size in zip("ab", sizes, strict=True):
        options = f"--size {size} --stride {stride}"
        bench.shell(f"sdtool encode images.h5 --method sift {options} -o {name}.h5")

    def pool(grid: int) -> None:
        for name in "ab":
            options = f"--grid {grid} --sigma {side / stride / grid / 2} --power 0.5"
            bench.shell(f"sdtool pool {name}.h5 {options} -o {name}-pooled.h5")

    def score(*split: str) -> float:
        stages = ("concat a-pooled.h5 b-pooled.h5", *split, "classify --method svm -o sift.h5")
        bench.shell(" | ".join(f"sdtool {stage}" for stage in stages))
        return stored_score(bench.folder / "sift.h5")

    def on_training_rows(grid: int) -> float:
        pool(grid)
        return sum(score(f"split --drop-test --fold {i}/3") for i in range(3))

    pool(max(grids, key=on_training_rows) if grids[1:] else grids[0])
    return score()


def network(channels: int, side: int, classes: int) -> nn.Module:
    def block(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]

    stem = block(channels, 32) if side <= 48 else block(channels, 16, 2) + block(16, 32, 2)
    return nn.Sequential(
        *(*stem, nn.MaxPool2d(2), *block(32, 64), nn.MaxPool2d(2)),
        *(*block(64, 128), *block(128, 128), nn.AdaptiveMaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.2), nn.Linear(512, classes)),
    ).to(memory_format=torch.channels_last)


def train_network(store: Path, seconds: float) -> float:
    """AdamW on one cycle that ends with the time, with shifts and flips."""
    torch.manual_seed(0)
    pixels, labels = torch.from_numpy(column(store, "data")), column(store, "labels")
    images = (pixels.permute(0, 3, 1, 2) - pixels[:500].float().mean()) / pixels[:500].float().std()
    count, (channels, height, width) = int((column(store, "split") == 0).sum()), images.shape[1:]
    targets, margin = torch.from_numpy(labels).long(), max(height, width) // 12
    model = network(channels, max(height, width), int(labels.max()) + 1)
    decay = 1.0 if count <= FEW_LABELS else 0.1
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=decay, fused=True)
    half = torch.autocast("cpu", torch.bfloat16, torch.cpu._is_avx512_bf16_supported())
    start = time.perf_counter()
    while (done := (time.perf_counter() - start) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = RATE * min(done / 0.15, (1 - done) / 0.85)
        rows, (top, left) = torch.randint(count, (BATCH,)), torch.randint(2 * margin + 1, (2,))
        batch = functional.pad(images[rows], [margin] * 4, "replicate")
        batch = batch[..., top : top + height, left : left + width]
        batch = torch.cat([batch[: BATCH // 2], batch[BATCH // 2 :].flip(3)])
        with half:
            scores = model(batch.contiguous(memory_format=torch.channels_last))
        optimiser.zero_grad()
        functional.cross_entropy(scores.float(), targets[rows], label_smoothing=0.1).backward()
        optimiser.step()
    with torch.inference_mode(), half:
        scores = torch.cat([model.eval()(batch) for batch in images[count:].split(BATCH)])
    return class_accuracy(scores.argmax(1).numpy(), labels[count:])


def main() -> None:
    data = Path(sys.argv[1]).resolve()
    torch.set_num_threads(THREADS)
    print("| Data | Labels a class | Seconds | Default recipe | Dense SIFT | Network |")
    print("|---" * 6 + "|")
    for name in sys.argv[2:] or SETS:
        halves = "" if (data / name / "test").is_dir() else "--test-share 0.5"
        options, counts = SETS.get(name, (halves, (10, None)))
        for count in counts:
            split = f"{options} --train-per-class {count}" if count else options
            with tempfile.TemporaryDirectory() as folder:
                out = Path(folder)
                bench = Bench(data, out)
                seconds, _ = bench.recipe("default", data / name, out, SPLIT=split)
                side = max(column(out / "images.h5", "data").shape[1:3])
                scores = (
                    stored_score(out / "result.h5"),
                    dense_sift(bench, side),
                    train_network(out / "images.h5", seconds),
                )
            cells = [name, str(count or "all"), f"{seconds:.0f}", *(f"{s:.1%}" for s in scores)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
