"""The same rows by every route, and stores as other programs see them."""

import gc
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import read, shell
from naive import assert_close

STAGES = [
    "whiten --method lcn --size 3",
    "whiten --size 3",
    "encode -f bank.h5",
    "refine --method l1",
    "pool --sigma 2 --normalize 3 --power 0.5",
    "project --method lde --dims 8",
    "classify --method rbf-svm",
]


def test_piped_deferred_and_written_runs_agree_on_any_threads(ready):
    ready("learn-filters images.h5 --method gabor --count 8 --size 5 -o bank.h5")
    for route, options in (("written", "--threads 1"), ("deferred", "--defer --threads 2")):
        shutil.copy("images.h5", f"{route}0.h5")
        for number, stage in enumerate(STAGES):
            ready(f"{stage} {route}{number}.h5 {options} -o {route}{number + 1}.h5")
    for number in range(1, 8):
        ready(f"compute deferred{number}.h5 -o rows.h5")
        assert np.array_equal(read("rows.h5"), read(f"written{number}.h5"))
    shell(
        " | ".join(f"sdtool {stage}" for stage in ["import stripes.npz", *STAGES]) + " -o piped.h5"
    )
    assert np.array_equal(read("piped.h5"), read("written7.h5"))
    ids = {
        json.loads(ready(f"info {name}.h5 --json"))["id"]
        for name in ("piped", "written7", "deferred7")
    }
    assert len(ids) == 1


def test_a_written_store_can_come_down_a_pipe(finished):
    shell("cat white.h5 | sdtool encode -f filters.h5 | sdtool pool --sigma 3 -o piped.h5")
    assert_close(read("piped.h5"), read("pooled.h5"))


def test_the_layout_is_plain_hdf5(finished):
    with h5py.File("result.h5", locking=False) as file:
        assert [file.attrs[name] for name in ("format", "format_version", "kind")] == [
            "sdtool",
            1,
            "predictions",
        ]
        assert file["steps/001"].attrs["command"] == "sdtool whiten images.h5 --size 3 -o white.h5"
    assert read("result.h5", "split").tolist() == [0] * 90 + [1] * 30
    assert read("result.h5", "classes") == ["0", "1", "2"]
    assert np.array_equal(read("result.h5", "predicted"), read("result.h5").argmax(1))
    assert np.array_equal(read("maps.h5", "signal"), read("white.h5"))
    assert read("images.h5").dtype == np.uint8 and read("filters.h5").shape == (6, 5, 5, 1)


def test_apply_reproduces_the_stored_predictions(finished):
    np.save("again.npy", np.load("stripes.npz")["x_test"])
    finished("import again.npy -o fresh.h5")
    for source in ("again.npy", "fresh.h5"):
        finished(f"apply result.h5 {source} -o new.h5")
        assert np.array_equal(read("new.h5"), read("result.h5")[90:])
    finished.fails("apply result.h5 white.h5 -o new.h5", "freshly imported")


def test_a_deferred_store_is_small_and_moves_with_its_folder(finished):
    Path("old").mkdir()
    shutil.copy("maps.h5", "old/maps.h5")
    finished("pool old/maps.h5 --sigma 3 --defer -o old/later.h5")
    assert Path("old/later.h5").stat().st_size < 40_000
    shutil.copytree("old", "new", copy_function=shutil.copy)
    shutil.rmtree("old")
    finished("compute new/later.h5 -o rows.h5")
    assert np.array_equal(read("rows.h5"), read("pooled.h5"))
    gc.collect()  # The commands ran in this process, and may still hold the file.
    with h5py.File("new/maps.h5", "r+", locking=False) as file:
        file["data"][3, 0, 0, 0] += 1
    finished.fails("compute new/later.h5 -o rows.h5", "maps.h5", "changed")
    Path("new/maps.h5").unlink()
    finished.fails("compute new/later.h5 -o rows.h5", "maps.h5", "gone")


def test_info_shows_the_commands_that_made_a_store(finished):
    history = json.loads(finished("info result.h5 --json"))["history"]
    verbs = ["import", "whiten", "learn-filters", "encode", "pool", "project", "classify"]
    assert [line.split()[1] for line in history] == verbs
    assert history[-1] in finished("info result.h5")


@pytest.mark.parametrize("total", [3, 130])
def test_merged_parts_equal_the_whole(finished, total):
    finished("encode white.h5 -f filters.h5 --defer -o later.h5")
    finished(*(f"compute later.h5 --shard {i}/{total} -o part{i}.h5" for i in range(total)))
    finished("merge " + " ".join(f"part{i}.h5" for i in reversed(range(total))) + " -o merged.h5")
    for name in ("data", "signal", "labels", "names"):
        assert np.array_equal(read("merged.h5", name), read("maps.h5", name))
    assert (
        len({json.loads(finished(f"info {name}.h5 --json"))["id"] for name in ("merged", "maps")})
        == 1
    )


def test_a_missing_repeated_or_foreign_part_is_named(ready):
    ready(
        *(f"compute white.h5 --shard {i}/3 -o p{i}.h5" for i in range(3)),
        "compute images.h5 --shard 2/3 -o other.h5",
    )
    ready.fails("merge p0.h5 p2.h5 -o x.h5", "missing", "1/3")
    ready.fails("merge p0.h5 p1.h5 p1.h5 p2.h5 -o x.h5", "repeated", "p1.h5")
    ready.fails("merge other.h5 p0.h5 p1.h5 -o x.h5", "other.h5 is a part of another")
    ready.fails("merge p0.h5 white.h5 -o x.h5", "white.h5 is not a part")


def test_stacked_layers_join_and_replay(sd):
    from conftest import save_stripes

    arrays = save_stripes()
    sd(
        "import stripes.npz -o plain.h5",
        "augment plain.h5 --shift 1 -o images.h5",
        "learn-filters images.h5 --method kmeans --count 8 --size 3 --patches 2000 -o f1.h5",
        "encode images.h5 -f f1.h5 --defer -o maps.h5",
        "pool maps.h5 --stride 2 --defer -o pooled.h5",
        "project pooled.h5 --along channels --dims 5 --defer -o one.h5",
        "learn-filters one.h5 --method sample --count 9 --size 3 --patches 2000 -o f2.h5",
        "encode one.h5 -f f2.h5 --defer -o maps2.h5",
        "pool maps2.h5 --grid 2 --defer -o two.h5",
        "concat one.h5 two.h5 -o joined.h5",
        "compute one.h5 -o a.h5",
        "compute two.h5 -o b.h5",
        "concat a.h5 b.h5 --weights 1,3 -o balanced.h5",
        "classify joined.h5 -C 1 -o result.h5",
    )
    assert np.array_equal(
        read("joined.h5"), np.hstack([read(name).reshape(210, -1) for name in ("a.h5", "b.h5")])
    )
    shares = np.add.reduceat(read("balanced.h5")[:180].var(0), [0, 8 * 8 * 5])
    np.testing.assert_allclose(shares, [0.25, 0.75], rtol=1e-3)
    np.save("new.npy", arrays["x_test"])
    sd("apply result.h5 new.npy -o new.h5")
    assert np.array_equal(read("new.h5"), read("result.h5")[180:])
    sd.fails("concat one.h5 plain.h5 -o x.h5", "differ in their rows")


def test_augment_mirrors_training_images_only(ready):
    ready("augment images.h5 --flip -o more.h5")
    images = read("images.h5")
    assert np.array_equal(
        read("more.h5"), np.concatenate([images[:90], images[:90, :, ::-1], images[90:]])
    )


FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("kind", ["images", "maps", "vectors", "filters", "predictions"])
def test_format_1_stores_open_whole(sd, kind):
    assert json.loads(sd(f"info {FORMAT_1}/{kind}.h5 --json"))["kind"] == kind
    sd(f"export {FORMAT_1}/{kind}.h5 -o rows.npy")
    assert np.array_equal(np.load("rows.npy"), read(FORMAT_1 / f"{kind}.h5"))


def test_format_1_steps_still_give_their_rows(sd):
    sd(
        f"compute {FORMAT_1}/deferred.h5 -o rows.h5",
        f"apply {FORMAT_1}/predictions.h5 {FORMAT_1}/images.h5 -o new.h5",
    )
    assert_close(read("rows.h5"), read(FORMAT_1 / "vectors.h5"), 1e-4)
    assert_close(read("new.h5"), read(FORMAT_1 / "predictions.h5"), 1e-4)
    sd(f"encode {FORMAT_1}/images.h5 -f {FORMAT_1}/filters.h5 -o maps.h5")
    assert_close(read("maps.h5"), read(FORMAT_1 / "maps.h5"), 1e-4)
