"""The files that users bring."""

import gzip
import io
import json
import shutil
import struct
import tarfile
import zipfile
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile
from conftest import read, shell
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from sdtool.formats import limits, sources


def pixels(*shape, dtype=np.uint8, high=256, seed=0):
    return np.random.default_rng(seed).integers(0, high, shape or (6, 8)).astype(dtype)


def put(name, array=None, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    array = pixels(seed=list(name.encode())) if array is None else array
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(name, **options)


def rows(path="out.h5"):
    classes = [*read(path, "classes"), None]
    return [
        (n, classes[c], s)
        for n, c, s in zip(*(read(path, k) for k in ("names", "labels", "split")), strict=True)
    ]


def test_clutter_is_counted_and_is_no_class(sd):
    for name in (
        "cat/a.png",
        "dog/b.png",
        "__MACOSX/cat/c.png",
        "cat/.ipynb_checkpoints/a.png",
        "cat/._a.png",
    ):
        put(f"in/{name}")
    for name in (".DS_Store", "cat/Thumbs.db", "README.md"):
        Path("in", name).write_text("x")
    sd("import in -o out.h5")
    assert rows() == [("cat/a.png", "cat", 0), ("dog/b.png", "dog", 0)]
    assert sd.err == "passed over 6 files and folders that are not images\n"


def test_names_nesting_and_links(sd):
    for name in ("in/b/é x.JPEG", "in/b/deep/猫.Png", "in/a/1.tif", "away/2.bmp"):
        put(name)
    Path("in/c").symlink_to("../away")
    Path("in/a/loop").symlink_to("..")
    sd("import in -o out.h5")
    assert [row[:2] for row in rows()] == [
        ("a/1.tif", "a"),
        ("b/deep/猫.Png", "b"),
        ("b/é x.JPEG", "b"),
        ("c/2.bmp", "c"),
    ]


def test_a_flat_folder_is_unlabelled(sd):
    put("in/a.png")
    sd("import in -o out.h5")
    assert rows() == [("a.png", None, 0)]


@pytest.mark.parametrize("held", ["test", "val", "Validation"])
def test_split_folders_and_a_class_missing_from_one(sd, held):
    for name in ("train/cat/a.png", "train/dog/b.png", f"{held}/dog/c.png"):
        put(f"in/{name}")
    sd("import in -o out.h5", f"import in/train --test in/{held} -o apart.h5")
    assert (
        [row[1:] for row in rows()]
        == [row[1:] for row in rows("apart.h5")]
        == [("cat", 0), ("dog", 0), ("dog", 1)]
    )


def test_train_can_be_a_vehicle(sd):
    put("in/train/a.png"), put("in/bus/b.png")
    sd("import in -o out.h5")
    assert read("out.h5", "classes") == ["bus", "train"]


@pytest.mark.parametrize("form", ["zip", "tar", "gztar"])
def test_an_archive_reads_as_its_folder(sd, form):
    put("wrap/in/cat/a.png"), put("wrap/in/dog/b.png")
    archive = shutil.make_archive("packed", form, "wrap")
    with zipfile.ZipFile("outer.zip", "w") as outer:
        outer.write(archive, f"set/{Path(archive).name}")
    sd("import wrap/in -o folder.h5")
    for source in (archive, "outer.zip"):
        sd(
            f"import {source} -o out.h5",
            f"import {source} --defer -o later.h5",
            "compute later.h5 -o computed.h5",
        )
        assert rows() == rows("folder.h5")
        assert np.array_equal(read("out.h5"), read("folder.h5")) and np.array_equal(
            read("computed.h5"), read("out.h5")
        )


def test_colour_modes_come_to_one_layout(sd):
    grey, colour = pixels(), pixels(6, 8, 3)
    palette = Image.fromarray(colour).quantize(64)
    (
        put("in/a.png", grey),
        put("in/b.png", palette),
        put("in/c.tif", Image.fromarray(colour).convert("CMYK")),
    )
    put("in/d.png", np.dstack([colour, np.where(grey > 99, 255, 0).astype(np.uint8)]))
    shutil.copy("in/d.png", "d.png"), put("in/e.tif", Image.open("d.png"))
    sd("import in -o out.h5", "import in --gray -o grey.h5")
    over_white = np.where(grey[..., None] > 99, colour, 255)
    assert np.array_equal(
        read("out.h5"),
        [np.dstack([grey] * 3), palette.convert("RGB"), colour, over_white, over_white],
    )
    assert (
        np.abs(
            read("grey.h5")[2, ..., 0] - np.array(Image.fromarray(colour).convert("L"), int)
        ).max()
        <= 1
    )


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied(sd, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    put(f"a.{suffix}", pixels(), exif=exif), put(f"plain.{suffix}", pixels())
    sd(f"import a.{suffix} -o out.h5")
    flat = np.array(Image.open(f"plain.{suffix}"))
    turns = [
        flat,
        flat[:, ::-1],
        flat[::-1, ::-1],
        flat[::-1],
        flat.T,
        np.rot90(flat, -1),
        flat[::-1, ::-1].T,
        np.rot90(flat),
    ]
    assert np.array_equal(read("out.h5")[0, ..., 0], turns[orientation - 1])


@pytest.mark.parametrize(
    "bands, dtype, high, way",
    [
        (1, "u2", 65536, "png"),
        (3, "u2", 65536, "png"),
        (1, "u2", 4096, "contig"),
        (1, "f4", 99999, "contig"),
        (5, "u2", 4096, "contig"),
        (13, "u2", 9999, "separate"),
        (5, "i2", 999, "pages"),
        (4, "u2", 9999, "rgba"),
        (4, "u1", 256, "rgba"),
    ],
)
def test_every_level_and_band_is_kept(sd, bands, dtype, high, way):
    image, name = (
        pixels(20, 24, bands, dtype=dtype, high=high),
        "a.png" if way == "png" else "a.tif",
    )
    if way == "png":
        Path(name).write_bytes(imagecodecs.png_encode(image))
    elif way == "rgba":
        tifffile.imwrite(name, image, photometric="rgb")
    else:
        planes = image.squeeze() if way == "contig" else np.moveaxis(image, 2, 0)
        planar = way if bands > 1 and way != "pages" else None
        tifffile.imwrite(
            name, planes, photometric="minisblack", planarconfig=planar, compression="lzw"
        )
    sd(f"import {name} -o out.h5", f"import {name} --size 10x12 -o small.h5")
    assert read("out.h5").dtype == dtype and np.array_equal(read("out.h5")[0], image)
    assert read("small.h5").mean((0, 1, 2)) == pytest.approx(image.mean((0, 1)), rel=0.03)


def test_mixed_depths_and_sizes_name_two_files(sd):
    (
        put("in/a.png"),
        put("in/b.png", pixels(dtype="u2")),
        put("sizes/a.png"),
        put("sizes/b.png", pixels(9, 9)),
    )
    sd.fails("import in -o out.h5", "a.png", "b.png", "uint16", "bit depth")
    sd.fails("import sizes -o out.h5", "a.png", "b.png", "--size")
    sd("import in/a.png -o model.h5")
    sd.fails("apply model.h5 in/b.png -o out.h5", "b.png", "uint16", "model")
    sd.fails("apply model.h5 sizes -o out.h5", "b.png", "--fit")
    sd("apply model.h5 sizes --fit crop -o out.h5")


def test_pad_crop_and_stretch(sd):
    put("a.png", np.uint8([[0] * 4 + [200] * 8 + [0] * 4] * 8))
    found = {}
    for fit in ("pad", "crop", "stretch"):
        sd(f"import a.png --size 8 --fit {fit} -o out.h5")
        found[fit] = read("out.h5")[0, ..., 0]
    assert (found["crop"] == 200).all()
    assert (found["stretch"][:, 0] == 0).all() and (found["stretch"][:, 3] == 200).all()
    assert (found["pad"][[0, 1, 6, 7]] == 100).all() and np.array_equal(
        found["pad"][2:6], found["stretch"][:4]
    )


def test_a_coarsely_decoded_jpeg_looks_like_a_resized_one(sd):
    put(
        "a.jpg",
        Image.fromarray(pixels(6, 8, 3)).resize((803, 601), Image.Resampling.BICUBIC),
        quality=95,
    )
    sd("import a.jpg --size 30x40 --fit stretch -o out.h5")
    expected = np.array(Image.open("a.jpg").resize((40, 30), Image.Resampling.BILINEAR), int)
    assert np.abs(read("out.h5")[0] - expected).mean() < 2.5


def test_one_file_a_channel(sd):
    planes = pixels(2, 6, 8, 11, dtype="u2", high=4096)
    for row, channel in np.ndindex(2, 11):
        put(f"in/{'ab'[row]}_w{channel + 1}.tif", planes[row, ..., channel])
    sd(r"import in --channel-pattern '_w(\d+)' -o out.h5", "apply out.h5 in -o again.h5")
    assert read("out.h5", "names") == ["a.tif", "b.tif"]
    assert np.array_equal(read("out.h5"), planes) and np.array_equal(read("again.h5"), planes)
    Path("in/b_w3.tif").unlink()
    sd.fails(r"import in --channel-pattern '_w(\d+)' -o out.h5", "b.tif", "'3'")


def test_a_truncated_jpeg_is_named_or_skipped_on_record(sd):
    put("in/good.jpg", pixels(64, 64))
    Path("in/cut.jpg").write_bytes(Path("in/good.jpg").read_bytes()[:-900])
    sd.fails("import in -o out.h5", "cut.jpg", "truncated")
    sd("import in --skip-bad -o out.h5")
    assert json.loads(sd("info out.h5 --json"))["steps"][0]["settings"]["skipped"] == ["cut.jpg"]
    assert read("out.h5", "names") == ["good.jpg"]


def test_nan_names_its_row(sd):
    array = np.zeros((5, 4, 4))
    array[3, 1, 1] = np.nan
    np.save("a.npy", array)
    sd.fails("import a.npy -o out.h5", "row 3", "NaN")


def test_array_axes(sd):
    images = pixels(4, 6, 8, 3)
    for array in (
        images,
        np.moveaxis(images, 3, 1),
        np.asfortranarray(images),
        images.astype(">u2"),
    ):
        np.save("a.npy", array)
        sd("import a.npy -o out.h5")
        assert np.array_equal(read("out.h5"), images)
    np.save("a.npy", unclear := pixels(4, 6, 7, 8))
    sd.fails("import a.npy -o out.h5", "--axes")
    sd("import a.npy --axes nchw -o out.h5")
    assert np.array_equal(read("out.h5"), np.moveaxis(unclear, 1, 3))


@pytest.mark.parametrize(
    "keys",
    [
        ("x_test", "y_test", "x_train", "y_train"),
        ("test_images", "test_labels", "train_images", "train_labels"),
    ],
)
def test_keras_and_medmnist_keys_in_npz_and_hdf5(sd, keys):
    arrays = dict(
        zip(keys, (pixels(1, 6, 8), [[10]], pixels(2, 6, 8, seed=1), [[2], [10]]), strict=True)
    )
    np.savez_compressed("a.npz", **arrays)
    with h5py.File("a.hdf5", "w") as file:
        file.update({key.replace("_", "/"): array for key, array in arrays.items()})
    for source in ("a.npz", "a.hdf5"):
        sd(f"import {source} -o out.h5")
        assert [row[1:] for row in rows()] == [("2", 0), ("10", 0), ("10", 1)] and read(
            "out.h5", "classes"
        ) == ["2", "10"]
        assert np.array_equal(read("out.h5")[2, ..., 0], pixels(6, 8))


def test_one_data_set_of_several(sd):
    with h5py.File("a.h5", "w") as file:
        file.update({"scan/raw": pixels(3, 6, 8), "scan/mask": pixels(3, 6, 8, high=2)})
    sd.fails("import a.h5 -o out.h5", "--dataset", "scan/raw")
    np.save("y.npy", np.eye(2)[[1, 0, 1]])
    sd("import a.h5 --dataset /scan/raw --labels y.npy -o out.h5")
    assert read("out.h5").max() > 1 and read("out.h5", "labels").tolist() == [1, 0, 1]


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def norb(array):
    sizes = (*array.shape, 1, 1)[: max(3, array.ndim)]
    return (
        struct.pack(f"<{2 + len(sizes)}i", 507333716 + (array.dtype == "u1"), array.ndim, *sizes)
        + array.tobytes()
    )


def test_publishers_formats(sd):
    images, labels = pixels(3, 3, 32, 32), np.uint8([1, 0, 1])
    batch = np.column_stack([labels, images.reshape(3, -1)]).tobytes()
    files = {
        "cifar/data_batch_1.bin": batch,
        "cifar/test_batch.bin": batch,
        "cifar/batches.meta.txt": b"0\n1\n\n",
    }
    for part, long in (("train", "training"), ("t10k", "testing")):
        files[f"idx/{part}-images-idx3-ubyte.gz"] = gzip.compress(idx(images[:, 0].copy()))
        files[f"idx/{part}-labels.idx1-ubyte"] = idx(labels)
        files[f"norb/smallnorb-5x46789x9x18x6x2x96x96-{long}-dat.mat"] = norb(images[:, :2].copy())
        files[f"norb/smallnorb-5x46789x9x18x6x2x96x96-{long}-cat.mat"] = norb(labels.astype("<i4"))
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content)
    for source, channels in (("cifar", 3), ("idx", 1), ("norb", 2)):
        sd(f"import {source} -o out.h5")
        assert [row[1:] for row in rows()] == [(label, side) for side in (0, 1) for label in "101"]
        assert np.array_equal(read("out.h5")[3:], np.moveaxis(images[:, :channels], 1, 3))


def as_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


WHOLE = {
    "a-images-idx3-ubyte": idx(pixels(2, 3, 3)),
    "a-dat.mat": norb(pixels(2, 2, 3, 3)),
    "a.npy": as_npy(pixels(2, 3, 3)),
    "a.png": imagecodecs.png_encode(pixels(3, 3, dtype="u2")),
    "a.tif": imagecodecs.tiff_encode(pixels(3, 3)),
    "a-images-idx3-ubyte.gz": gzip.compress(idx(pixels(2, 3, 3)), mtime=0),
}


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    name=st.sampled_from(sorted(WHOLE)),
    place=st.integers(0, 140),
    patch=st.binary(max_size=4),
    cut=st.booleans(),
)
def test_damaged_files_import_or_give_one_line(sd, name, place, patch, cut):
    place %= len(WHOLE[name])
    Path(name).write_bytes(
        WHOLE[name][:place] + patch + (b"" if cut else WHOLE[name][place + len(patch) :])
    )
    status = sd.run(f"import {name} -q -o out.h5")
    assert (status, len(sd.err.splitlines())) in ((0, 0), (1, 1))


def test_pickles_are_never_loaded(sd):
    class Trap:
        def __reduce__(self):
            return Path("sprung").touch, ()

    np.save("a.npy", np.array([[[Trap()]]]))
    np.savez("b.npz", x=pixels(1, 4, 4), y=np.array([Trap()]))
    sd.fails("import a.npy -o out.h5", "pickled")
    sd.fails("import b.npz -o out.h5", "pickled")
    assert not Path("sprung").exists()


def test_an_archive_writes_nothing_and_follows_no_link(sd):
    put("a.png"), Path("work").mkdir()
    with tarfile.open("work/a.tar", "w") as tar:
        tar.add("a.png", "../escaped.png")
        link = tarfile.TarInfo("link.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(Path("a.png").resolve())
        tar.addfile(link)
    sd("import work/a.tar -o out.h5")
    assert read("out.h5", "names") == ["escaped.png"] and not list(Path().rglob("escaped*"))


def test_bombs_are_refused_under_a_memory_cap(sd, monkeypatch):
    Path("a.pgm").write_bytes(b"P5 60000 60000 255\n")
    Path("a-images-idx3-ubyte").write_bytes(struct.pack(">HBB3I", 0, 8, 3, 10**6, 10**4, 10**4))
    for name, cause in (("a.pgm", "limit"), ("a-images-idx3-ubyte", "truncated")):
        assert (
            cause in shell(f"ulimit -v 1500000; sdtool import {name} -o out.h5", check=False).stderr
        )
    monkeypatch.setattr(limits, "most_unpacked", lambda packed: 10**6)
    Path("b-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(10**7)))
    with zipfile.ZipFile("b.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.png", bytes(10**7))
    sd.fails("import b-images-idx3-ubyte.gz -o out.h5", "unpacks to more")
    sd.fails("import b.zip -o out.h5", "unpacks to more")


def test_a_deferred_import_reads_files_only_in_their_shard(sd, monkeypatch):
    monkeypatch.setattr(sources, "MOST_SURVEYED", 2)
    for number in range(6):
        put(f"in/{number}.png")
    Path("in/5.png").write_bytes(b"damaged")
    sd("import in --defer -o later.h5", "compute later.h5 --shard 0/2 -o part.h5")
    assert np.array_equal(read("part.h5")[1, ..., 0], Image.open("in/1.png"))
    sd.fails("compute later.h5 --shard 1/2 -o part.h5", "5.png")
    put("in/0.png", pixels(9, 9))
    sd.fails("compute later.h5 --shard 0/2 -o part.h5", "0.png", "changed")


CLEAN = "file,label\na/1.png,cat\na/2.png,big dog\n"
TABLES = [
    CLEAN,
    "\ufeff" + CLEAN.replace("\n", "\r\n"),
    CLEAN.replace(",", ";"),
    CLEAN.replace(",", "\t"),
    "My labels, May\n\n" + CLEAN + ",\n\n",
    CLEAN.replace("file,label", " File Name , Label ").replace("/", "\\"),
    "sep=;\nnote;Class;image\nx;cat;1.png\n;big dog;2\n",
    "a/1.png,cat\na/2.png,big dog",
    'path,diagnosis\n"C:\\data\\in\\a\\1.png", "cat"\n./a/2.png,big dog \nb/3.png,\n',
]


@pytest.fixture
def listed(sd):
    for name in ("a/1.png", "a/2.png", "b/3.png"):
        put(f"in/{name}")
    return sd


@pytest.mark.parametrize("table", TABLES)
def test_a_spreadsheets_table_gives_the_clean_labels(listed, table):
    Path("t.csv").write_bytes(table.encode())
    listed("import in --labels t.csv -o out.h5")
    assert [row[1] for row in rows()] == ["cat", "big dog", None]


@pytest.mark.parametrize(
    "table, words",
    [
        (CLEAN + "a/9.png,cat\n", ["a/9.png", "line 4"]),
        (CLEAN + "a/1.png,dog\n", ["lines 2 and 4"]),
        (CLEAN + "b/3.png,red,fox\n", ["line 4", "more cells"]),
        (CLEAN.replace("cat", '"cat'), ["quote"]),
        (CLEAN.replace("cat", "chat\xe9"), ["UTF-8"]),
        ("one,two,three\n", ["--file-column"]),
        ("file,group\n1.png,p\n", ["--label-column"]),
        ("file,label\n", ["lists no file"]),
        ("file,label,split,group\n1.png,x,train,p\n2.png,y,test,p\n", ["'p'", "both sides"]),
    ],
)
def test_an_unclear_table_says_why(listed, table, words):
    Path("t.csv").write_bytes(table.encode("latin-1"))
    listed.fails("import in --labels t.csv -o out.h5", *words)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    parts=st.lists(
        st.sampled_from([*',;\t"\n\r\0', "file", "label", "split", "a/1.png", "2", "x", CLEAN]),
        max_size=12,
    )
)
def test_any_table_imports_or_gives_one_line(listed, parts):
    Path("t.csv").write_text("".join(parts))
    assert (listed.run("import in --labels t.csv -q -o out.h5"), len(listed.err.splitlines())) in (
        (0, 0),
        (1, 1),
    )


def test_labels_are_the_same_text_in_any_locale_and_without_padding(listed):
    Path("t.csv").write_bytes("file,label\n1.png,café\0\n2.png,café\n".encode())
    shell("LC_ALL=C PYTHONUTF8=0 sdtool import in --labels t.csv -o out.h5")
    assert read("out.h5", "classes") == ["café"]


def test_groups_from_a_column_or_a_pattern(listed):
    Path("t.csv").write_text("file,label,Patient\n1.png,x,p\n2.png,y,p\n3.png,x,q\n")
    for options in ("--labels t.csv --group-column patient", r"--group-pattern '^(\w+)/'"):
        listed(f"import in {options} -o out.h5")
        assert read("out.h5", "groups").tolist() == [0, 0, 2]
