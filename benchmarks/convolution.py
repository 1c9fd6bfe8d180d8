"""`encode | pool` beside PyTorch."""

import time
from functools import partial
from itertools import product

import numpy as np

from benchmarks import peers
from benchmarks.harness import Bench, Line, ours, relative_error, theirs
from sdtool.core.workers import Workers
from sdtool.methods.filters.bank import unit_norm
from sdtool.steps.chain import Correlate, Pool, Rectify

GAUSSIAN = Pool((19, 19), (4, 4), sigma=3.0)


def random_bank(*shape: int) -> np.ndarray:
    return unit_norm(np.random.default_rng(0).standard_normal(shape))


def in_batches(function, images: np.ndarray, size: int) -> np.ndarray:
    first = function(images[:size])
    for start in range(size, len(images), size):
        function(images[start : start + size])
    return first


def best_setting(candidates: dict, images: np.ndarray, sizes=(1, 4, 16, 64, 256)):
    """The fastest function and batch size, and its name. Each is tried for a moment."""

    def seconds_an_image(choice) -> float:
        function, size = candidates[choice[0]], choice[1]
        function(images[:size])
        start, done = time.perf_counter(), 0
        while not done or time.perf_counter() - start < 0.06:
            done += len(function(images[:size]))
        return (time.perf_counter() - start) / done

    sizes = [
        size
        for size in sizes
        if size == 1 or size * images[0, ..., 0].size <= 2**19 and size <= len(images)
    ]
    name, size = min(product(candidates, sizes), key=seconds_an_image)
    return partial(
        in_batches, candidates[name], images, size
    ), f"PyTorch, {name}, batches of {size}"


def compare(
    bench: Bench, work: str, images, correlate: Correlate, pool: Pool, target: float, command=None
) -> Line:
    candidates = {
        f"{layout} {way}": peers.torch_encode_and_pool(
            correlate, pool, images.shape[1:], layout, way
        )
        for layout in peers.FORMATS
        for way in (["windows"] if pool.maximum else ["products", "windows"])
    }
    run, peer = best_setting(
        candidates, images, (1, 4, 16) if len(correlate.filters) > 200 else (1, 4, 16, 64, 256)
    )
    slow, expected = theirs(run)
    fast, found = ours(bench.running(images, correlate, Rectify("split"), pool))
    error = relative_error(found[0], expected[0])
    assert error < 1e-4, f"{work}: the answers differ by {error}"
    return Line(
        f"{work} ({len(images):,} images)",
        peer,
        fast,
        slow,
        target,
        command,
        f"differ by {error:.0e}",
    )


def convolution(bench: Bench):
    for work, images, filters, border, target in [
        (
            "49 of 11×11 on 32×32",
            bench.rows("white.h5", 20_000),
            bench.rows("filters.h5"),
            "reflect",
            2.5,
        ),
        (
            "1,024 of 6×6×3, valid",
            bench.rows("colour.h5", 1500) / 64 - 2,
            random_bank(1024, 6, 6, 3),
            "valid",
            2,
        ),
        ("64 of 9×9 on 512×512", bench.rows("photos.h5"), random_bank(64, 9, 9, 1), "reflect", 2),
    ]:
        bench.put("in.h5", x=images), bench.put("bank.h5", "filters", x=filters)
        command = bench.command(
            f"sdtool encode in.h5 -f bank.h5 --border {border} | sdtool pool --sigma 3"
        )
        yield compare(
            bench,
            rf"`encode \| pool`, {work}",
            images,
            Correlate(filters, border=border),
            GAUSSIAN,
            target,
            command,
        )


def shapes(bench: Bench):
    """Shapes that nothing was tuned for. Only the time matters here, so the pixels are noise."""
    for count, size, channels, stride, height, width, border, maximum in [
        (7, 3, 1, 1, 37, 53, "zero", False),
        (7, 16, 3, 2, 101, 67, "reflect", True),
        (7, 5, 64, 1, 23, 23, "wrap", False),
        (50, 4, 5, 3, 75, 75, "wrap", True),
        (50, 7, 3, 1, 129, 97, "reflect", False),
        (50, 3, 256, 1, 13, 13, "zero", True),
        (300, 16, 1, 4, 143, 143, "valid", False),
        (300, 3, 256, 2, 15, 17, "reflect", False),
        (300, 5, 32, 1, 17, 19, "valid", True),
    ]:
        correlate = Correlate(
            random_bank(count, size, size, channels), stride=stride, border=border
        )
        pool = Pool((3, 3), (2, 2), maximum=True) if maximum else Pool((7, 7), (3, 3), sigma=2.0)
        work = height * width * max(count, 32) * (size * size * channels + 60) / stride**2
        images = np.random.default_rng(0).standard_normal(
            (int(2e10 / work), height, width, channels), np.float32
        )
        name = f"{count} of {size}×{size}×{channels}, stride {stride}, {height}×{width}, {border}, "
        name += "max" if maximum else "Gaussian"
        yield compare(bench, name, images, correlate, pool, 1)


def scaling(bench: Bench):
    images, filters = bench.rows("white.h5", 20_000), bench.rows("filters.h5")

    def seconds(border: str, threads: int) -> float:
        steps = (
            Correlate(filters, border=border),
            Rectify("split"),
            Pool((19, 19), (4, 4), border, 3.0),
        )
        return ours(bench.running(images, *steps, workers=Workers(threads, quiet=True)))[0]

    usual = seconds("reflect", 2)
    yield Line("two threads", "sdtool, one thread", usual, seconds("reflect", 1), 1.8)
    yield Line("the default border", "sdtool, `wrap`", usual, seconds("wrap", 2), 1 / 1.5)

    (
        bench.put("few.h5", x=bench.rows("white.h5", 6000)),
        bench.put("many.h5", x=bench.rows("white.h5")),
    )
    bench.put("bank.h5", "filters", x=filters)
    (short, small), (long, large) = (
        bench.shell(f"sdtool encode {name} -f bank.h5 | sdtool pool --sigma 3 -o out.h5")
        for name in ("few.h5", "many.h5")
    )
    memory = f"{large >> 20}M, against {small >> 20}M"
    yield Line(
        "60,000 rows, whole command", "11 × that on 6,000", long, 11 * short, 1, long, memory
    )
    for work, line, limit in [
        ("`--help`", "sdtool --help", 0.15),
        ("a stage that only defers", "sdtool encode white.h5 -f filters.h5 --defer -o out.h5", 0.5),
    ]:
        yield Line(work, "the limit", min(bench.shell(line)[0] for _ in range(5)), limit, 1)
