"""Exports, pictures, neighbours, reports and downloads."""

import csv
import functools
import hashlib
import http.server
import io
import threading
from pathlib import Path

import numpy as np
import pytest
from conftest import read, save_stripes, stripes
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.datasets import load_svmlight_file

from sdtool.formats import download


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_features_export_exactly(finished):
    finished(
        *(f"export descriptors.h5 -o out.{suffix}" for suffix in ("npy", "npz", "libsvm", "csv"))
    )
    rows, labels = read("descriptors.h5"), read("descriptors.h5", "labels")
    sparse, sparse_labels = load_svmlight_file("out.libsvm", dtype=np.float32)
    in_csv = np.loadtxt("out.csv", np.float32, delimiter=",", skiprows=1, usecols=range(3, 11))
    for found in (np.load("out.npy"), np.load("out.npz")["data"], sparse.toarray(), in_csv):
        assert np.array_equal(found, rows)
    assert np.array_equal(sparse_labels, labels) and np.array_equal(
        np.load("out.npz")["labels"], labels
    )


def test_predictions_export_as_csv(finished):
    rows = table(finished("export result.h5 --rows test"))
    assert [row["name"] for row in rows] == read("result.h5", "names")[90:]
    assert [int(row["predicted"]) for row in rows] == read("result.h5", "predicted")[90:].tolist()
    assert np.float32(rows[0]["score 2"]) == read("result.h5")[90, 2]


@pytest.fixture
def hostile(sd):
    """A result whose class and file names look like formulas, markup and mathematics."""
    names = ["=1+1", "<b>|$x^$", "猫\x1b[31m"]
    for number, (image, label) in enumerate(zip(*stripes(30), strict=True)):
        Path("in", names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path("in", names[label], f"@{number}.png"))
    sd(
        "import in -o all.h5",
        "split all.h5 -o images.h5",
        "classify images.h5 --method ridge -o result.h5",
    )
    return sd


def test_names_stay_text(hostile):
    for line in ("export result.h5", "neighbors images.h5 --row 0 -k 29"):
        cells = [cell for row in csv.reader(io.StringIO(hostile(line))) for cell in row]
        assert "'=1+1" in cells and not any(cell.startswith(("=", "@")) for cell in cells)
    assert "\x1b" not in hostile("info result.h5")
    hostile(
        "split all.h5 --classes '=1+1,<b>|$x^$' -o two.h5",
        "classify two.h5 --method ridge -o other.h5",
    )
    hostile(
        "split all.h5 --classes '=1+1,猫\x1b[31m' -o two.h5",
        "classify two.h5 --method ridge -o result2.h5",
    )
    report = "report other.h5 result2.h5 --format "
    assert "<b>" not in hostile(report + "html") and "&lt;b&gt;" in hostile.out
    assert r"\<b\>\|" in hostile(report + "markdown")
    hostile(
        "plot result.h5 -o a.png",
        "plot result.h5 --what mistakes -o b.png",
        "plot images.h5 -o c.svg",
    )


def test_every_plot_draws_something(finished):
    finished("refine maps.h5 -o codes.h5")
    for arguments in [
        "filters.h5",
        "filters.h5 --what curve",
        "images.h5",
        "maps.h5 --row 3",
        "result.h5",
        "codes.h5 --what reconstructions --count 2",
        "result.h5 --what mistakes",
    ]:
        finished(f"plot {arguments} -o out.png")
        assert np.array(Image.open("out.png").convert("L")).std() > 5
    finished.fails("plot descriptors.h5 -o out.png", "holds vectors")
    finished.fails("plot filters.h5 -o out.txt", ".png", status=2)


def test_neighbors_of_a_row_and_of_a_file(finished):
    distances = cdist(read("descriptors.h5")[5:6], read("descriptors.h5"))[0]
    names = np.array(read("descriptors.h5", "names"))[np.argsort(distances)].tolist()
    found = table(
        finished("neighbors descriptors.h5 --name stripes.npz:x_train:5 -k 4 --sheet sheet.png")
    )
    assert [row["name"] for row in found] == names[1:5]
    assert [float(row["distance"]) for row in found] == pytest.approx(
        np.sort(distances)[1:5], rel=1e-4
    )
    Image.fromarray(read("images.h5")[5, ..., 0]).save("query.png")
    found = table(
        finished("neighbors descriptors.h5 query.png -k 3 --sheet sheet.png --images images.h5")
    )
    assert [row["name"] for row in found] == names[:3] and float(found[0]["distance"]) == 0


def test_decoding_denoises(sd):
    y, x = np.mgrid[:24, :24]
    rng = np.random.default_rng(0)
    clean = np.float32(
        [np.sin(0.9 * (x if number % 2 else y) + rng.uniform(0, 7)) for number in range(40)]
    )
    np.save("clean.npy", clean), np.save("noisy.npy", clean + rng.normal(0, 0.4, clean.shape))
    sd(
        "import clean.npy -o clean.h5",
        "import noisy.npy -o noisy.h5",
        "learn-filters noisy.h5 --count 6 --epochs 30 -o f.h5",
    )
    sd("encode noisy.h5 -f f.h5 -o maps.h5", "refine maps.h5 --lambda 1.2 -o codes.h5")
    printed = float(sd("decode codes.h5 --compare clean.h5 -o back.h5").split()[1])
    assert printed == pytest.approx(
        10 * np.log10(4 / np.square(read("back.h5")[..., 0] - clean).mean()), abs=0.02
    )
    assert printed > 10 * np.log10(4 / 0.4**2) + 3


def test_a_report_has_a_column_for_what_differs_and_a_spread_over_seeds(sd):
    save_stripes(test=300)
    sd("import stripes.npz -o images.h5")
    accuracy = {}
    for dims, seed in np.ndindex(2, 3):
        sd(
            f"project images.h5 --method random --dims {4 + dims} --seed {seed} -o p.h5",
            f"classify p.h5 -o r{dims}{seed}.h5",
        )
        accuracy[dims, seed] = (
            100 * (read(f"r{dims}{seed}.h5", "predicted") == read("p.h5", "labels"))[90:].mean()
        )
    first, second = table(sd(f"report {' '.join(f'r{d}{s}.h5' for d, s in accuracy)} --format csv"))
    assert list(first)[:3] == ["project dims", "runs", "accuracy %"] and (
        second["project dims"],
        second["runs"],
    ) == ("5", "3")
    values = [accuracy[1, seed] for seed in range(3)]
    assert (float(second["accuracy %"]), float(second["accuracy % sd"])) == pytest.approx(
        (np.mean(values), np.std(values, ddof=1)), 1e-4
    )
    sd.fails("report r00.h5 r01.h5 --pool", "not folds")


def test_stages_that_come_and_go_together_share_a_column(finished):
    finished(
        "pool pooled.h5 --method max --size 2 -o deeper.h5",
        "project deeper.h5 --dims 8 -o narrow.h5",
        "project narrow.h5 --method none --unit-length -o unit.h5",
        "classify unit.h5 --method rbf-svm -o other.h5",
    )
    lines = table(finished("report result.h5 other.h5 --format csv"))
    assert list(lines[0])[:2] == ["pool2", "runs"]
    assert [line["pool2"] for line in lines] == ["", "max"]


def test_small_missing_and_unequal_classes_are_named(sd):
    images, labels = stripes(60, classes=2)
    labels[0], labels[41:58], labels[-1] = 2, 0, 3
    np.savez(
        "odd.npz", x_train=images[:40], y_train=labels[:40], x_test=images[40:], y_test=labels[40:]
    )
    sd("import odd.npz -o odd.h5", "split odd.h5 -o split.h5")
    assert "no training row for: 3" in sd.err and "no test row for: " in sd.err
    for method in ("svm", "logistic", "rbf-svm", "nn", "ridge"):
        assert "very unequal" in sd(f"classify split.h5 --method {method} -o result.h5")
        assert "never predicted" in sd.err and 3 not in read("result.h5", "predicted")


def test_download_checks_and_says_where_a_copy_goes(sd, tmp_path, monkeypatch):
    Path("served").mkdir()
    Path("served/set.bin").write_bytes(b"content")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    monkeypatch.setattr(http.server.SimpleHTTPRequestHandler, "log_message", lambda *_: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        checksums = {"set.bin": "md5:" + hashlib.md5(b"content").hexdigest()}
        address = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setitem(download.DATA_SETS, "mnist", download.DataSet(address, checksums, ""))
        sd("download mnist")
        assert Path("mnist/set.bin").read_bytes() == b"content"
        Path("served/set.bin").write_bytes(b"tampered")
        sd.fails("download mnist -o other", "checksum", "other/set.bin")
        sd.fails(f"download mnist --mirror {address}absent -o other", "put a copy at other/set.bin")
        assert not list(Path("other").iterdir())
        server.shutdown()
    sd("download mnist")
