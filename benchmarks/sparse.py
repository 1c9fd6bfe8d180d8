"""Convolutional sparse coding beside SPORCO."""

import time
from dataclasses import replace

import numpy as np
from sporco.admm import cbpdn as admm
from sporco.pgm import cbpdn as pgm

from benchmarks import peers
from benchmarks.harness import Bench, Line, ours, theirs, timed
from sdtool.methods.filters.bank import unit_norm
from sdtool.methods.filters.conv import conv
from sdtool.methods.training import Training
from sdtool.steps.chain import Correlate
from sdtool.steps.codes import Coder, Lasso, Pursuit


def objective(filters, images, codes, penalty: float) -> float:
    rebuilt = Coder(filters, 1, "wrap").convolution(images.shape[1:]).synthesize(codes)
    return float(
        np.square(images - rebuilt).sum(dtype=float) / 2 + penalty * np.abs(codes).sum(dtype=float)
    )


def optimum(bench: Bench, filters, images, penalty: float, tolerance: float = 1e-6) -> float:
    codes = bench.running(images, Lasso(filters, 1, "wrap", penalty, tolerance, 2000), keep=True)()
    return objective(filters, images, codes, penalty)


def sporco_solver(
    filters, images, penalty: float, setting: tuple[str, float], iterations: int, watch: bool
):
    kind, value = setting
    options = {
        "MaxMainIter": iterations,
        "RelStopTol": 0,
        "FastSolve": not watch,
        "DataType": np.float32,
    }
    if kind == "ADMM, ρ":
        options |= {
            "rho": value,
            "RelaxParam": 1.8,
            "AutoRho": {"Enabled": False},
            "AuxVarObj": True,
        }
    else:
        options |= {"L": value}
    solver = admm.ConvBPDN if kind == "ADMM, ρ" else pgm.ConvBPDN
    signal = np.ascontiguousarray(images[..., 0].transpose(1, 2, 0))
    return solver(peers.to_sporco(filters), signal, penalty, solver.Options(options), dimK=1)


def best_sporco(bench: Bench, filters, images, penalty: float):
    """The setting that comes within 0.1% soonest, and its iterations, so that it need not check."""
    goal, found = 1.001 * optimum(bench, filters, images, penalty), []
    largest = float(np.square(np.abs(np.fft.fft2(filters[..., 0], images.shape[1:3]))).sum(0).max())
    for setting in [
        *(("ADMM, ρ", rho) for rho in (1, 1.5, 2, 3, 4, 6)),
        ("PGM, L", round(largest)),
    ]:
        solver = sporco_solver(filters, images, penalty, setting, 300, watch=True)
        solver.solve()
        if len(within := np.flatnonzero(np.array(solver.getitstat().ObjFun) <= goal)):
            steps = int(within[0]) + 1
            found.append(
                (
                    timed(sporco_solver(filters, images, penalty, setting, steps, False).solve, 0)[
                        0
                    ],
                    setting,
                    steps,
                )
            )
    return min(found)[1:]


def lasso(bench: Bench):
    filters, small = bench.rows("filters.h5"), bench.rows("white.h5", 64)
    mosaic = small.reshape(8, 8, 32, 32).transpose(0, 2, 1, 3).reshape(1, 256, 256, 1)
    bench.put("bank.h5", "filters", x=filters)
    for name, images, penalty, target in [
        ("64 of 32×32", small, 1, 20),
        ("64 of 32×32", small, 0.2, 10),
        ("one 256×256", mosaic, 1, 10),
    ]:
        setting, steps = best_sporco(bench, filters, small[:4], penalty)
        best = optimum(bench, filters, images, penalty)

        def peer(
            size: int, images=images, penalty=penalty, setting=setting, steps=steps, watch=False
        ):
            solvers = [
                sporco_solver(filters, images[i : i + size], penalty, setting, steps, watch)
                for i in range(0, len(images), size)
            ]
            for solver in solvers:
                solver.solve()
            return solvers

        # The iterations that these very images need.
        trace = np.array(
            peer(len(images), steps=steps + steps // 2, watch=True)[0].getitstat().ObjFun
        )
        steps = int(np.argmax(trace <= 1.001 * best)) + 1
        size = (
            min((1, 4, 16), key=lambda n: timed(lambda: peer(n, images[:16], steps=3), 1)[0])
            if len(images) > 1
            else 1
        )
        slow, _ = theirs(lambda: peer(size, steps=steps), 1)
        # The peer is told when to stop, so sdtool likewise gets the loosest --tol that suffices.
        for tolerance in np.geomspace(0.03, 0.001, 40).round(4).tolist():
            step = Lasso(filters, 1, "wrap", penalty, tolerance, 500)
            solve = bench.running(images, step, keep=True)
            if (excess := objective(filters, images, solve(), penalty) / best - 1) <= 1e-3:
                break
        fast, _ = ours(solve)
        usual, _ = ours(bench.running(images, replace(step, tolerance=1e-3), keep=True))
        assert (
            excess <= 1e-3 and trace[steps - 1] <= 1.001 * best and trace.min() >= best * (1 - 1e-4)
        )
        bench.put("in.h5", x=images)
        command = bench.command(
            f"sdtool encode in.h5 -f bank.h5 --border wrap | sdtool refine --lambda {penalty}"
        )
        check = f"{excess:.3%} and {trace[steps - 1] / best - 1:.3%} above the optimum at "
        check += f"`--tol {tolerance}`; {slow / usual:.1f}× at the default"
        peer_name = f"SPORCO {setting[0]} = {setting[1]}, {steps} steps"
        yield Line(
            f"`refine --method l1`, λ = {penalty}, {name}",
            peer_name,
            fast,
            slow,
            target,
            command,
            check,
        )


def learning(bench: Bench):
    images = bench.rows("white.h5", 10_064)
    train, held = images[:10_000], images[10_000:]
    start = unit_norm(np.random.default_rng(0).standard_normal((49, 11, 11, 1)))

    def held_out(filters) -> float:
        return optimum(bench, filters, held, 1.0, 1e-4) / len(held)

    def sporco(seconds: float, size: int, eta, inner: int):
        learner, rng = peers.sporco_learner(start, 1.0, eta, inner), np.random.default_rng(0)
        begun = time.perf_counter()
        while time.perf_counter() - begun < seconds:
            learner.solve(train[rng.integers(len(train), size=size), ..., 0].transpose(1, 2, 0))
        return held_out(peers.from_sporco(learner.getdict()))

    settings = [
        (size, eta, inner) for size in (1, 4) for eta in ((2, 20), (10, 50)) for inner in (10, 20)
    ]
    best = min(settings, key=lambda setting: sporco(2.5, *setting))
    goal, slow = sporco(25, *best), 25.0
    for batches in (25, 35, 50, 70, 100, 140, 200, 280, 400, 800):
        epochs = batches * 16 / len(train)
        fast, bank = ours(
            lambda: conv(Training.of(train, workers=bench.workers), lambda_=1.0, epochs=epochs), 0
        )
        if (reached := held_out(bank.filters)) <= goal:
            break
    assert reached <= goal, f"sdtool stopped at {reached}, above {goal}"
    command = bench.command(
        f"sdtool learn-filters {bench.put('in.h5', x=train)} --lambda 1 --epochs {epochs}"
    )
    peer = f"SPORCO online, batches of {best[0]}, η = {best[1]}, {best[2]} inner steps"
    yield Line(
        "`learn-filters --method conv`",
        peer,
        fast,
        slow,
        10,
        command,
        f"held-out objective {reached:.1f} and {goal:.1f}",
    )


def pursuit(bench: Bench):
    images, filters = bench.rows("white.h5", 2000), bench.rows("filters.h5")
    fast, _ = ours(bench.running(images, Pursuit(filters, 1, "reflect", 100)))
    plain, _ = ours(bench.running(images, Correlate(filters)))
    bench.put("in.h5", x=images), bench.put("bank.h5", "filters", x=filters)
    command = bench.command(
        "sdtool encode in.h5 -f bank.h5 | sdtool refine --method mp --nonzeros 100"
    )
    yield Line(
        "`refine --method mp`, 100 atoms, 2,000 images",
        "sdtool `encode`",
        fast,
        plain,
        1 / 8,
        command,
        f"{fast / plain:.1f} times as long",
    )
