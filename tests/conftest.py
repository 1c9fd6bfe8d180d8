import os
import shlex
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import settings

from sdtool.cli.main import run

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
for _name in (
    "MAKEFLAGS",
    "MAKELEVEL",
    "MFLAGS",
):  # `make test` must not steer the tests' own makes.
    os.environ.pop(_name, None)
os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"


class Tool:
    """Runs sdtool in this process, in the test's own folder."""

    def __init__(self, capture):
        self.capture = capture

    def run(self, line):
        self.capture.readouterr()
        status = run(shlex.split(line))
        self.out, self.err = self.capture.readouterr()
        return status

    def __call__(self, *lines):
        for line in lines:
            assert self.run(line) == 0, self.err
        return self.out

    def fails(self, line, *words, status=None):
        """One line on standard error that has all the words, and a status that isn't 0."""
        found = self.run(line + " -q")
        assert found == status if status else found in (1, 2)
        assert len(self.err.splitlines()) == 1, self.err
        assert all(word in self.err for word in words), self.err


@pytest.fixture
def sd(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Tool(capsys)


def shell(line, check=True, **settings):
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", line],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        **settings,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def read(path, name="data"):
    with h5py.File(path, locking=False) as file:
        dataset = file[name]
        return dataset.asstr()[()].tolist() if dataset.dtype.kind == "S" else dataset[()]


def fitted_arrays(path):
    with h5py.File(path, locking=False) as file:
        return {
            f"{key}/{name}": step[name][()] for key, step in file["steps"].items() for name in step
        }


def stripes(count, classes=3, size=16, seed=0):
    """Noisy gratings whose angle is their class."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    angle, phase = labels[:, None, None] * np.pi / classes, rng.uniform(0, 7, (count, 1, 1))
    y, x = np.mgrid[:size, :size]
    waves = np.sin(1.2 * (x * np.cos(angle) + y * np.sin(angle)) + phase)
    return np.uint8(np.clip(128 + 50 * waves + rng.normal(0, 25, waves.shape), 0, 255)), labels


def save_stripes(path="stripes.npz", train=90, test=30, **settings):
    images, labels = stripes(train + test, **settings)
    arrays = {
        "x_train": images[:train],
        "y_train": labels[:train],
        "x_test": images[train:],
        "y_test": labels[train:],
    }
    np.savez(path, **arrays)
    return arrays


@pytest.fixture
def ready(sd):
    """images.h5, white.h5 and filters.h5."""
    save_stripes()
    sd(
        "import stripes.npz -o images.h5",
        "whiten images.h5 --size 3 -o white.h5",
        "learn-filters white.h5 --count 6 --size 5 --epochs 2 -o filters.h5",
    )
    return sd


@pytest.fixture
def finished(ready):
    """Those, and maps.h5, pooled.h5, descriptors.h5 and result.h5."""
    ready(
        "encode white.h5 -f filters.h5 -o maps.h5",
        "pool maps.h5 --sigma 3 -o pooled.h5",
        "project pooled.h5 --dims 8 -o descriptors.h5",
        "classify descriptors.h5 --method rbf-svm -o result.h5",
    )
    return ready
