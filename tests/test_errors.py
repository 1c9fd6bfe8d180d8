"""Bad calls and bad stores: one line, a status that isn't 0, and nothing lost."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from conftest import shell

from sdtool.cli.main import VERBS


def edited(name, source="white.h5"):
    shutil.copy(source, name)
    return h5py.File(name, "r+", locking=False)


def test_each_bad_call_leaves_the_earlier_output(finished):
    Path("text.h5").write_text("not HDF5")
    Path("cut.h5").write_bytes(Path("white.h5").read_bytes()[:-999])
    h5py.File("foreign.h5", "w").close()
    with edited("newer.h5") as file:
        file.attrs["format_version"] = 2
    with edited("gutted.h5") as file:
        del file["labels"]
    with edited("short.h5") as file:
        del file["data"]
        file["data"] = np.zeros((120, 2, 2, 1), "f")
    np.save("colour.npy", np.ones((2, 3, 3, 3)))
    np.save("huge.npy", np.ones((2, 40, 40)))
    finished(
        "import colour.npy --kind filters -o colour.h5", "import huge.npy --kind filters -o huge.h5"
    )
    finished("whiten images.h5 --size 5 -o other.h5")
    Path("out.h5").write_bytes(b"earlier")
    for line, words, status in [
        ("pool absent.h5", ["absent.h5", "does not exist"], 1),
        ("pool .", ["folder"], 1),
        ("pool text.h5", ["text.h5", "HDF5"], 1),
        ("pool foreign.h5", ["not an sdtool store"], 1),
        ("pool cut.h5", ["cut.h5", "truncated"], 1),
        ("pool newer.h5", ["version 2", "upgrade"], 1),
        ("pool gutted.h5", ["damaged"], 1),
        ("pool short.h5", ["damaged"], 1),
        ("pool descriptors.h5", ["holds vectors", "images or maps"], 1),
        ("pool filters.h5", ["holds filters"], 1),
        ("encode white.h5 -f white.h5", ["needs filters"], 1),
        ("encode white.h5", ["-f"], 2),
        ("refine pooled.h5", ["straight from encode"], 1),
        ("decode maps.h5", ["no refined codes"], 1),
        ("encode white.h5 -f colour.h5", ["3x3x3", "16x16x1"], 1),
        ("encode white.h5 -f huge.h5", ["40x40x1", "do not fit"], 1),
        ("encode images.h5 -f filters.h5", ["zca", "no preprocessing"], 1),
        ("encode other.h5 -f filters.h5", ["other options"], 1),
        ("pool maps.h5 --method max --sigma 2", ["max takes no --sigma"], 2),
        ("classify pooled.h5 --method nn -C 1", ["takes no -C"], 2),
        ("refine maps.h5 --method mp --lambda 1", ["takes no --lambda"], 2),
        ("pool maps.h5 --sigma nan", ["--sigma"], 2),
        ("pool maps.h5 --memory lots", ["--memory"], 2),
        ("pool maps.h5 --method boxcar --size 17 --border valid", ["does not fit"], 1),
        ("learn-filters white.h5 --lambda 999 --epochs 1", ["every code zero"], 1),
        ("compute white.h5 --shard 3/3", ["--shard"], 2),
    ]:
        finished.fails(f"{line} -o out.h5", *words, status=status)
        assert Path("out.h5").read_bytes() == b"earlier"
    assert not list(Path().glob(".*"))


def test_no_output_may_be_an_input(ready):
    ready("encode white.h5 -f filters.h5 --defer -o later.h5")
    Path("link.h5").symlink_to("white.h5")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for line in [
        "pool white.h5 -o ./white.h5",
        "pool white.h5 -o link.h5",
        "encode white.h5 -f filters.h5 -o filters.h5",
        "pool later.h5 -o white.h5",
        "split images.h5 -o images.h5",
        "import stripes.npz -o stripes.npz",
        "export white.h5 --format npy -o white.h5",
    ]:
        ready.fails(line, "also an input", status=2)
    for line in (
        "sdtool pool -o white.h5 < white.h5",
        "sdtool import stripes.npz | sdtool pool -o stripes.npz",
    ):
        assert "also an input" in shell(line, check=False).stderr
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_an_output_too_large_for_the_disk_is_refused_first(ready, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=200_000))
    ready.fails("encode white.h5 -f filters.h5 -o maps.h5", "pipe", "--defer")
    ready("encode white.h5 -f filters.h5 -o maps.h5 --defer")


@pytest.mark.parametrize(
    "feed, cause",
    [
        ("true", "empty"),
        ("head -c 9000 white.h5", "truncated"),
        ("cat white.h5 white.h5", "more than one"),
    ],
)
def test_a_bad_stream_is_refused(ready, feed, cause):
    done = shell(f"{feed} | sdtool pool -o out.h5", check=False)
    assert done.returncode == 1 and cause in done.stderr and not Path("out.h5").exists()


def test_a_strangers_store_reaches_no_other_file(ready):
    Path("secret").write_bytes(bytes(120 * 16 * 16 * 4))
    layout = h5py.VirtualLayout((120, 16, 16, 1), "f")
    layout[:] = h5py.VirtualSource("white.h5", "data", (120, 16, 16, 1))
    for cause, plant in {
        "external link": lambda file: file.update(data=h5py.ExternalLink("white.h5", "data")),
        "external storage": lambda file: file.create_dataset(
            "data", layout.shape, "f", external="secret"
        ),
        "has external": lambda file: file.create_virtual_dataset("data", layout),
        "claims far more": lambda file: file.create_dataset(
            "data", (10**6, 10**6), "f", chunks=True
        ),
    }.items():
        with edited("strange.h5") as file:
            del file["data"]
            plant(file)
        ready.fails("info strange.h5", cause)
        ready.fails("import strange.h5 -o x.h5", cause)


@pytest.mark.parametrize(
    "attribute, value",
    [
        ("operation", "os.system"),
        ("options", "__import__('os')"),
        ("inputs", "[7]"),
        ("options", json.dumps({"stride": -1})),
    ],
)
def test_a_strangers_steps_are_only_data(ready, attribute, value):
    with edited("strange.h5") as file:
        file["steps/001"].attrs[attribute] = value
    ready.fails("apply strange.h5 stripes.npz -o x.h5")


def test_overflow_is_an_error_and_not_a_store(sd):
    np.save("big.npy", np.full((3, 8, 8), 1e38, "f"))
    np.save("ones.npy", np.ones((1, 3, 3)))
    sd("import big.npy -o big.h5", "import ones.npy --kind filters -o ones.h5")
    sd.fails("encode big.h5 -f ones.h5 -o maps.h5", "big.npy:0", "NaN or infinity")


@pytest.mark.parametrize("verb", VERBS)
def test_every_help_has_an_example(sd, verb):
    assert f"sdtool {verb}" in sd(f"{verb} --help").partition("Example:")[2]


def test_help_and_deferring_load_nothing_heavy(ready):
    def imported(line):
        return {
            row.rpartition("|")[2].strip()
            for row in shell(f"python -X importtime -m sdtool {line}").stderr.splitlines()
        }

    assert "numpy" not in imported("--help")
    for line in (
        "encode white.h5 -f filters.h5 --defer -o a.h5",
        "refine a.h5 --defer -o b.h5",
        "pool b.h5 --defer -o c.h5",
    ):
        assert not {"numba", "scipy", "PIL", "matplotlib"} & imported(line)


def test_shell_completion():
    done = shell(
        "_SDTOOL_COMPLETE=bash_complete COMP_WORDS='sdtool pool --method ga' COMP_CWORD=3 sdtool"
    )
    assert done.stdout.split() == ["plain,gaussian"]
