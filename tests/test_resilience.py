"""Kills, full disks, rival writers, read-only places and tight memory."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, read, shell
from hypothesis import given, settings
from hypothesis import strategies as st
from naive import assert_close

from sdtool.core.resources import GIB, MIB, default_memory, default_threads
from sdtool.core.workers import Workers
from sdtool.pipeline.runner import Runner
from sdtool.pipeline.store import Graph, Provenance
from sdtool.steps.chain import Correlate, Pool, Rectify
from sdtool.steps.normalize import Power, Standardize
from sdtool.steps.structure import Import
from sdtool.steps.window import BORDERS

SLOW = "refine maps.h5 --method gd --iterations {} -o out.h5 --threads 1"


def writing(iterations):
    """A process that has begun to write out.h5."""
    process = subprocess.Popen(["sdtool", *SLOW.format(iterations).split()])
    while not any(path.stat().st_size for path in Path().glob(".out.h5.*")):
        assert process.poll() is None
        time.sleep(0.005)
    return process


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_stopped_stage_leaves_the_old_output_and_a_rerun_cleans_up(finished, stop):
    Path("out.h5").write_bytes(b"earlier")
    process = writing(100_000)
    process.send_signal(stop)
    assert process.wait(60) != 0 and Path("out.h5").read_bytes() == b"earlier"
    left = list(Path().glob(".out.h5.*"))
    assert len(left) == (stop == signal.SIGKILL)
    for path in left:
        finished.fails(f"info {path}")
    finished(SLOW.format(1))
    assert not list(Path().glob(".out.h5.*"))


def test_two_writers_leave_one_whole_store(finished):
    process = writing(300)
    process.send_signal(signal.SIGSTOP)
    finished("compute white.h5 -o out.h5")
    process.send_signal(signal.SIGCONT)
    assert process.wait(60) == 0
    assert read("out.h5").shape == (120, 16, 16, 6) and read("out.h5")[-1].any()


@pytest.mark.parametrize("kilobytes", [1, 20, 500])
def test_a_failed_write_is_one_line(finished, kilobytes):
    Path("out.h5").write_bytes(b"earlier")
    done = shell(f"ulimit -f {kilobytes}; sdtool compute maps.h5 -o out.h5", check=False)
    assert (done.returncode, done.stderr) == (
        1,
        "sdtool: error: cannot write out.h5: file too large\n",
    )
    assert Path("out.h5").read_bytes() == b"earlier" and not list(Path().glob(".out*"))


def test_a_read_only_installation_home_and_store(finished, tmp_path):
    shutil.copytree(ROOT / "sdtool", "site/sdtool", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("home", "stores", "scratch"):
        Path(name).mkdir()
    shutil.copy("pooled.h5", "stores")
    shell("chmod -R a-w site home stores")
    # Root ignores permissions unless it gives up the right to.
    drop = "setpriv --bounding-set=-dac_override" if os.getuid() == 0 else ""
    variables = f"env -u XDG_CACHE_HOME -u NUMBA_CACHE_DIR HOME={tmp_path}/home "
    variables += f"TMPDIR={tmp_path}/scratch PYTHONPATH=site"
    assert shell(f"{drop} touch home/file", check=False).returncode != 0
    shell(f"{drop} {variables} python -m sdtool project stores/pooled.h5 --dims 8 -o out.h5")
    shell("chmod -R u+w site home stores")
    assert np.array_equal(read("out.h5"), read("descriptors.h5"))
    assert list(Path("scratch").glob("sdtool-*/*/*/*.nbi")) and not list(Path("home").iterdir())


def test_sixteen_jobs_share_one_cold_cache_and_then_compile_nothing(finished, tmp_path):
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DEBUG_CACHE": "1"}
    line = "sdtool project pooled.h5 --dims 8 -o out{}.h5"
    jobs = [
        subprocess.Popen(line.format(i).split(), env=variables, stdout=subprocess.DEVNULL)
        for i in range(16)
    ]
    assert [job.wait(300) for job in jobs] == [0] * 16
    assert all(np.array_equal(read(f"out{i}.h5"), read("descriptors.h5")) for i in range(16))
    again = shell(line.format(0), env=variables).stdout
    assert "data loaded" in again and "data saved" not in again


def test_threads_and_memory_follow_the_allocation(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("SLURM_MEM_PER_NODE", raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "6")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "2048")
    assert (default_threads(), default_memory()) == (6, 9 * GIB)
    monkeypatch.setenv("OMP_NUM_THREADS", "3,1")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "400")
    assert (default_threads(), default_memory()) == (3, 300 * MIB)


class Held:
    def __init__(self, array):
        self.read = array.__getitem__


@settings(max_examples=40)
@given(
    st.sampled_from(BORDERS),
    st.sampled_from(BORDERS),
    st.integers(1, 2),
    st.booleans(),
    st.booleans(),
    st.integers(2, 4),
)
def test_strips_give_the_rows_of_whole_images(inner, outer, stride, fused, maximum, length):
    rng = np.random.default_rng(0)
    images = rng.standard_normal((2, 90, 41, 2), np.float32)
    correlate = Correlate(
        rng.standard_normal((20, 5, 4, 2), np.float32), stride=stride, border=inner
    )
    middle = [Rectify("split")] if fused else [Rectify("split"), Power(2)]
    steps = [Standardize(), correlate, *middle, Pool((9, 9), (3, 3), outer, maximum=maximum)][
        : length + (not fused)
    ]
    graph = (
        Graph().add(Import(images.shape[1:], "float32", ""), Provenance("")).with_rows(Held(images))
    )
    runner = Runner(graph.extend(steps, Provenance("")), Workers(2, 16 * MIB))
    runner.large = 30_000
    for step in steps:
        images = step(images)
    found = np.full_like(images, np.nan)
    for row, line, values in runner.pieces(np.arange(2), None):
        found[row : row + len(values), line : line + values.shape[1]] = values
    assert_close(found, images)
    assert_close(runner.read(np.arange(2)), images)


def peak_memory(line):
    report = "import resource; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    return 1024 * int(
        shell(f"python -c \"import os; assert not os.system('{line}'); {report}\"").stdout.split()[
            -1
        ]
    )


def test_memory_follows_the_batch_and_not_the_image(sd):
    np.save("large.npy", np.random.default_rng(0).integers(0, 256, (1, 1500, 1500), np.uint8))
    sd(
        "import large.npy -o large.h5",
        "learn-filters large.h5 --method random --count 64 --size 5 -o bank.h5",
    )
    sd("encode large.h5 -f bank.h5 --defer -o later.h5", "pool later.h5 -q -o fused.h5")
    assert (
        peak_memory("sdtool compute later.h5 --memory 200M -o maps.h5")
        < 400 * MIB
        < Path("maps.h5").stat().st_size
    )
    assert peak_memory("sdtool pool maps.h5 --memory 200M -o pooled.h5") < 400 * MIB
    assert_close(read("pooled.h5"), read("fused.h5"))
    sd.fails("refine later.h5 --memory 200M -o codes.h5", "--memory")


@pytest.mark.parametrize(
    "stage", ["project --dims 5", "classify -C 0.01 --solver dense", "classify --method ridge -C 1"]
)
def test_fits_stream_rows_that_exceed_the_memory(sd, stage):
    rng = np.random.default_rng(0)
    np.savez("many.npz", x=rng.standard_normal((40_000, 8, 8), np.float32), y=np.arange(40_000) % 3)
    sd("import many.npz -o many.h5", "whiten many.h5 --method standardize --defer -o later.h5")
    sd(f"{stage} later.h5 -o roomy.h5", f"{stage} later.h5 --memory 4M -o cramped.h5")
    assert np.array_equal(read("roomy.h5"), read("cramped.h5"))
