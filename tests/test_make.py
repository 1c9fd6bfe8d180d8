"""The recipes, run as users run them."""

import re
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, read, save_stripes, shell, stripes
from PIL import Image

from sdtool.recipes import sizing
from sdtool.steps.chain import Chain, Correlate, Pool, Rectify

RECIPES = sorted(
    path.stem for path in (ROOT / "sdtool/recipes").glob("*.mk") if "." not in path.stem
)
SMALL = "COUNT=4 SIZE=5 DIMS=8 DATA=../stripes.npz OUT=out RECIPE=sample"


@pytest.fixture
def make(sd):
    sd("init work")
    save_stripes()

    def run(arguments, check=True):
        """The targets that were made, and the output."""
        done = shell(f"make -C work {arguments}", check)
        return re.findall(r" -o ([\w.-]+)'?$", done.stdout, re.MULTILINE), done.stdout + done.stderr

    return run


def save_folder(folder, count=45, classes="abc", size=16):
    for number, (image, label) in enumerate(zip(*stripes(count, len(classes), size), strict=True)):
        Path(folder, classes[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path(folder, classes[label], f"p{number % 5}_{number}.png"))


def test_only_what_an_option_affects_is_made_again(make):
    made, output = make(SMALL)
    assert len(made) == 10 and "of 30 test rows" in output and Path("work/out/filters.png").exists()
    assert make(SMALL)[0] == [] and make(f"-q {SMALL}")
    assert make(f"{SMALL} SIGMA=3")[0] == ["pooled.h5", "descriptors.h5", "result.h5"]
    assert "invalid" in make(f"{SMALL} CLASSIFY=wrong", check=False)[1].lower()
    assert make(f"{SMALL} CLASSIFY=nn")[0] == ["result.h5"]
    save_stripes(seed=1)
    assert len(make(SMALL)[0]) == 10


def test_shards_give_the_same_result(make):
    make(SMALL)
    made, _ = make(f"{SMALL} OUT=parts SHARDS=2 -j2")
    assert "pooled.h5.part-1-of-2" in made and not list(Path("work/parts").glob("*.part-*"))
    assert np.array_equal(read("work/parts/result.h5"), read("work/out/result.h5"))
    assert make(f"{SMALL} OUT=parts SHARDS=2")[0] == []


def test_the_default_recipe_keeps_its_layers_when_labels_are_corrected(make):
    save_folder("my $photos' folder")
    Image.fromarray(stripes(1, size=300)[0][0]).save("my $photos' folder/a/large.jpg")
    arguments = r"""DATA="../my \$photos' folder" OUT='my results'"""
    assert "of 9 test rows" in make(arguments)[1]
    Path("my $photos' folder/a/p0_0.png").rename("my $photos' folder/b/p0_0.png")
    assert make(arguments)[0] == ["imported.h5", "sizes.mk", "result.h5", "confusion.png"]
    names, labels = (read("work/my results/result.h5", column) for column in ("names", "labels"))
    assert labels[names.index("b/p0_0.png")] == 1
    Path("my $photos' folder/b/p0_0.png").unlink()
    assert "filters1.h5" in make(arguments)[0]


def test_without_labels_it_stops_at_descriptors(make):
    save_folder("in", 5, "a", size=6)
    assert "no labels" in make("DATA=../in/a OUT=../in/a/out")[1]
    assert len(read("in/a/out/descriptors.h5")) == 5 and not Path("in/a/out/result.h5").exists()
    assert make("DATA=../in/a OUT=../in/a/out")[0] == []
    next(Path("work").rglob("default.mk")).touch()
    assert make("DATA=../in/a OUT=../in/a/out")[0] == ["sizes.mk"]


def test_folds_keep_groups_whole_and_pool_the_score(make):
    save_folder("in", 30, "ab", size=8)
    output = make("""DATA=../in OUT=out FOLDS=2 IMPORT="--group-pattern 'p[0-9]'" -j2""")[1]
    assert "pooled over 2 folds" in output and "of 30 test rows (95% interval" in output
    names, sides = (
        np.array(read("work/out/fold0-result.h5", "names")),
        read("work/out/fold0-result.h5", "split"),
    )
    assert not {name[2:4] for name in names[sides == 0]} & {name[2:4] for name in names[sides == 1]}
    assert not read("work/out/result.h5", "split").any()


@pytest.mark.parametrize("shape", [(1, 9, 1), (5, 5, 2), (28, 28, 1), (4, 128, 3), (97, 128, 300)])
@pytest.mark.parametrize("count", [1, 1000])
def test_the_suggested_layers_fit_any_images(shape, count):
    for layer in sizing.layers(shape, count):
        size, stride = tuple(map(int, layer["SIZES"].split("x"))), (layer["POOLS"],) * 2
        filters = np.zeros((layer["COUNTS"], *size, shape[2]), np.float32)
        chain = Chain(Correlate(filters), Rectify("split"), Pool(stride, stride))
        shape = (*chain.output_shape(shape)[:2], layer["CHANNELS"])
    assert 3 <= max(shape[:2]) <= 4


def test_a_sweep_shares_its_stages(make):
    made, output = make(
        "RECIPE=sweep DATA=../stripes.npz OUT=out SEEDS=0 BANKS=gabor COUNTS=4 DIMS=8 -j2"
    )
    counts = [
        sum(name.startswith(stage) for name in made)
        for stage in ("whiten", "learn", "pool", "classify")
    ]
    assert counts == [1, 1, 2, 4]
    assert (
        re.search(r"pool sigma .*classify .*accuracy", output)
        and Path("work/out/report.html").exists()
    )


@pytest.mark.parametrize("recipe", [name for name in RECIPES if name not in ("rules", "default")])
def test_every_recipe_gives_commands_that_parse(make, recipe):
    import shlex

    import click

    from sdtool.cli.main import sdtool

    lines = [
        line for line in make(f"-n RECIPE={recipe}")[1].splitlines() if line.startswith("sdtool")
    ]
    assert len(lines) > 3
    for command in (
        part for line in lines for part in re.split(r"\||&&", line) if "sdtool" in part
    ):
        verb, *arguments = shlex.split(command)[1:]
        found = sdtool.get_command(None, verb)
        if isinstance(found, click.Group):
            found = found.get_command(None, arguments.pop(0))
        found.make_context(verb, arguments)


def test_init_overwrites_nothing(sd):
    sd("init work", "init work")
    Path("work/Makefile").write_text("mine")
    sd.fails("init work", "Makefile")
    assert Path("work/Makefile").read_text() == "mine"
