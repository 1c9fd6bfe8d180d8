"""Every command and method, through the command line, on inputs that nothing was tuned to.

A floor is the start-up, plus copying the files, plus the multiply-adds at a matrix product's speed.
"""

import re

import numpy as np
from scipy import ndimage

from benchmarks.harness import Bench, Line, theirs

PIXELS, CHANNELS = 45 * 37, 5
PATCH, FILTERS = 7 * 7 * CHANNELS, 40
CORRELATION = PIXELS * PATCH * FILTERS
SMALL, LARGE = 40, 4000  # images, in 2 and in 200 classes
TABLES = {"wide.h5": (1200, 20_000, 200), "tall.h5": (100_000, 80, 2), "some.h5": (4000, 300, 200)}

PREPARED = {
    "few.h5": "split in.h5 --train-per-class 1 --test-per-class 1",
    "conv.h5": "learn-filters in.h5 --count 40 --size 7 --epochs 0.5",
    "map.h5": "learn-filters in.h5 --method ipsd --grid 8x8 --size 7 --epochs 0.2",
    "maps.h5": "encode in.h5 -f conv.h5 --stride 3",
    "codes.h5": "encode few.h5 -f conv.h5 | sdtool refine --method mp",
    "local.h5": "encode few.h5 -f map.h5 --stride 2",
    "result.h5": "pool maps.h5 --grid 3 | sdtool classify --method ridge -C 1",
}
LEARN = "learn-filters in.h5 --size 7 --method"
DRAWN = "--patches 20000 --epochs 2"
UNITS = f"--visible gaussian {DRAWN} --hidden"

# Each command, with its multiply-adds for an image of its input and its fixed ones.
ON_IMAGES = [
    ("import arrays.npz", 0, 0),
    ("split in.h5 --test-share 0.5", 0, 0),
    ("augment in.h5 --flip --shift 2", 0, 0),
    ("label maps.h5 --from in.h5", 0, 0),
    ("concat in.h5 maps.h5", 0, 0),
    ("compute maps.h5", 0, 0),
    ("whiten in.h5 --method zca --size 7", PIXELS * PATCH * CHANNELS, 50_000 * PATCH**2),
    *((f"whiten in.h5 --method {m}", 0, 0) for m in ("fourier", "lcn", "standardize", "rescale")),
    ("whiten in.h5 --method binarize", 0, 0),
    (f"{LEARN} conv --count 40 --epochs 0.5", 3 * 1024 * PATCH * FILTERS / 2, 0),
    (f"{LEARN} patch {DRAWN}", 0, 40_000 * 256 * (3 * PATCH + 256)),
    (f"{LEARN} psd {DRAWN}", 0, 40_000 * 128 * (5 * PATCH + 128)),
    (f"{LEARN} ipsd {DRAWN}", 0, 40_000 * 256 * (5 * PATCH + 21 * 256)),
    (f"{LEARN} kmeans", 0, 50_000 * PATCH * (2560 + 2 * PATCH)),
    (f"{LEARN} sample", 0, 50_000 * PATCH * 2 * PATCH),
    *((f"{LEARN} {m} {UNITS} 100", 0, 40_000 * 5 * PATCH * 100) for m in ("rbm", "bm")),
    (f"{LEARN} dbn {UNITS} 100,100", 0, 40_000 * 5 * (PATCH + 100) * 100),
    (f"{LEARN} dbm {UNITS} 100,100", 0, 40_000 * 20 * (PATCH + 100) * 100),
    *((f"{LEARN} {m}", 0, 0) for m in ("gabor", "leung-malik", "random")),
    ("encode in.h5 -f conv.h5 --stride 3", CORRELATION / 9, 0),
    ("encode in.h5 -f conv.h5 --stride 3 --method assign", CORRELATION / 9, 0),
    *((f"encode few.h5 --method {m} --stride 8", 0, 0) for m in ("sift", "sift-rotated")),
    ("refine codes.h5 --method gd", 21 * CORRELATION, 0),
    ("refine codes.h5 --method l1", 10 * CORRELATION, 0),
    ("refine codes.h5 --method mp", CORRELATION + PIXELS // 10 * 13 * 13 * FILTERS, 0),
    ("refine local.h5 --method omp", PIXELS / 4 * 64 * (PATCH + 36), 0),
    ("refine local.h5 --method group", PIXELS / 4 * 64 * (PATCH + 100 * 64), 0),
    *((f"pool maps.h5 --method {m}", 0, 0) for m in ("gaussian", "boxcar", "max", "pyramid")),
    ("pool maps.h5 --normalize 5", 0, 0),
    ("pool local.h5 --method topographic", 0, 0),
    ("project maps.h5 --along channels --dims 9", 0, 0),
    ("decode codes.h5", CORRELATION, 0),
    ("apply result.h5 in.h5", CORRELATION / 9, 0),
    ("neighbors maps.h5 --row 0 -o out.csv", 0, 0),
    ("export maps.h5 -o out.npy", 0, 0),
    ("export result.h5 -o out.csv", 0, 0),
    ("report result.h5 -o out.md", 0, 0),
    ("plot conv.h5 -o out.png", 0, 0),
    ("plot result.h5 -o out.png", 0, 0),
    ("analyze sparsity codes.h5 -o out.json", 0, 0),
]


def _on_tables():
    for name, (rows, width, classes) in TABLES.items():
        side, gram = min(rows, width), rows * width * min(rows, width) / 2
        # An eigenproblem takes about 4n³ multiply-adds in float64.
        yield f"project {name} --dims 32", gram + 8 * side**3
        yield f"project {name} --method lde --dims 32", 3 * gram + 24 * side**3
        yield f"project {name} --method random --dims 32", rows * width * 32
        yield f"classify {name} --method ridge -C 0.01", gram + 2 * rows * width * classes
        for method in ("svm", "logistic"):  # Ten passes, each with a product and an update.
            yield f"classify {name} --method {method} -C 0.001", 20 * rows * width * classes
        if rows < 10_000:
            yield f"classify {name} --method nn", rows**2 * width
            yield f"classify {name} --method spm-svm -C 0.1", 3 * rows**2 * width
            for method in ("rbf-svm", "rbf-ridge"):
                kernel = f"--method {method} -C 4 --gamma {1 / width:.1g}"
                yield f"classify {name} {kernel}", 1.5 * rows**2 * width + rows**3 / 6


def _images(bench: Bench, count: int, classes: int) -> None:
    noise = np.random.default_rng(0).random((count, 45, 37, CHANNELS), np.float32)
    images, labels = ndimage.uniform_filter(noise, (1, 3, 3, 1)), np.arange(count) % classes
    cut = count * 4 // 5
    arrays = {"x_train": images[:cut], "y_train": labels[:cut]}
    bench.put("in.h5", **arrays, x_test=images[cut:], y_test=labels[cut:])
    for name, line in PREPARED.items():
        bench.shell(f"sdtool {line} -o {name}")


def _tables(bench: Bench) -> None:
    rng = np.random.default_rng(0)
    for name, (rows, width, classes) in TABLES.items():
        labels = np.arange(rows) % classes
        values = rng.random((classes, width), np.float32)[labels] / 4
        bench.put(name, x=values + rng.random((rows, width), np.float32), y=labels)


def _timed(bench: Bench, line: str, piped: bool = False) -> tuple[float, int]:
    """The seconds, and the bytes of the files that it names."""
    line = line if " -o " in line else f"{line} -o out.h5"
    files = re.findall(r"\b[a-z]+\.(?:h5|np[yz]|csv|png|md|json)\b", line)
    through_pipe = f"cat {files[0]} | sdtool {line.replace(files[0], '-', 1)}"
    seconds = bench.shell(through_pipe if piped else f"sdtool {line}")[0]
    return seconds, sum((bench.folder / name).stat().st_size for name in files)


def width(bench: Bench):
    _images(bench, SMALL, 2)
    # The better of two, because the first may compile.
    small = {line: min(_timed(bench, line)[0] for _ in "12") for line, *_ in ON_IMAGES}
    start_up = min(_timed(bench, "pool maps.h5")[0] for _ in range(3))
    _images(bench, LARGE, 200)
    square = np.ones((2048, 2048), np.float32)
    rate = 2048**3 / theirs(lambda: square @ square)[0]
    copy = bench.shell("cp in.h5 out.h5 && sync out.h5")[0] / 2
    copy /= (bench.folder / "in.h5").stat().st_size

    def measure(line: str, work: float) -> Line:
        (seconds, size), notes = _timed(bench, line), []
        if line in small:
            notes.append(f"small input {small[line]:.2f} s")
        if line.startswith(("whiten", "encode", "refine", "pool", "project wide")):
            notes.append(f"piped {_timed(bench, line, piped=True)[0]:.2f} s")
        floor = start_up + size * copy + work / rate
        return Line(f"`{line}`", "its floor", seconds, floor, 1 / 3, seconds, "; ".join(notes))

    for line, each, fixed in ON_IMAGES:
        few = any(name in line for name in ("few.h5", "codes.h5", "local.h5"))
        yield measure(line, each * (400 if few else LARGE) + fixed)
    _tables(bench)
    for line, work in _on_tables():
        yield measure(line, work)
