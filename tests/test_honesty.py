"""Test rows stay out of every fit and every choice."""

import json

import numpy as np
import pytest
from conftest import fitted_arrays, read, save_stripes, stripes
from hypothesis import given
from hypothesis import strategies as st

from sdtool.core.partition import deal_folds, hold_out_share
from sdtool.methods.training import Training


@pytest.mark.parametrize("classifier", ["svm", "rbf-svm", "rbf-ridge", "nn"])
def test_changing_test_rows_or_labels_changes_no_parameter(sd, classifier):
    arrays, found = save_stripes(), []
    for changes in ({}, {"x_test": stripes(21, seed=5)[0], "y_test": np.arange(21) // 7}):
        np.savez("data.npz", **arrays | changes)
        sd(
            "import data.npz -o a.h5",
            "whiten a.h5 -o b.h5",
            "learn-filters b.h5 --count 4 --size 5 --epochs 1 -o f.h5",
            "encode b.h5 -f f.h5 --defer -o c.h5",
            "pool c.h5 --sigma 4 -o d.h5",
            "project d.h5 --method lde -o e.h5",
            f"classify e.h5 --method {classifier} -o result.h5",
        )
        found.append(fitted_arrays("result.h5"))
    assert found[0].keys() == found[1].keys()
    assert all(np.array_equal(found[0][name], found[1][name]) for name in found[0])


def test_rows_cannot_change_after_a_fit(ready):
    ready.fails("split white.h5 -o x.h5", "before any fit", "whiten")
    ready.fails("augment white.h5 --flip -o x.h5", "before any fit")
    ready(
        "whiten images.h5 --method standardize -o plain.h5",
        "split plain.h5 --test-share 0.5 -o x.h5",
    )


@pytest.mark.parametrize(
    "options", ["", "--test-share 0.3", "--fold 1/3", "--train-per-class 5", "--classes 0,2"]
)
def test_a_publishers_test_rows_stay_test_rows(ready, options):
    ready(f"split images.h5 {options} -o split.h5")
    sides = [
        side
        for name, side in zip(read("split.h5", "names"), read("split.h5", "split"), strict=True)
        if "x_test" in name
    ]
    assert len(sides) >= 20 and all(sides)


def test_split_counts(sd):
    np.savez("all.npz", **dict(zip("xy", stripes(90), strict=True)))
    sd("import all.npz -o all.h5")
    for options, train, test in [
        ("", 24, 6),
        ("--train-per-class 10 --test-per-class 4", 10, 4),
        ("--fold 0/3", 20, 10),
    ]:
        sd(f"split all.h5 {options} -o split.h5")
        counts = np.bincount(read("split.h5", "split") * 3 + read("split.h5", "labels"))
        assert counts.tolist() == [train] * 3 + [test] * 3
        rows = [int(name.rpartition(":")[2]) for name in read("split.h5", "names")]
        assert np.array_equal(read("split.h5"), read("all.h5")[rows])


def test_filters_learned_on_test_rows_are_refused(sd):
    np.savez("all.npz", **dict(zip("xy", stripes(60), strict=True)))
    sd("import all.npz -o all.h5", "split all.h5 -o split.h5", "split all.h5 --seed 1 -o other.h5")
    for source in ("all", "other"):
        sd(f"learn-filters {source}.h5 --count 2 --size 3 --epochs 1 -o f.h5")
        sd.fails("encode split.h5 -f f.h5 -o x.h5", "test rows")
    sd(
        "encode other.h5 -f f.h5 -o x.h5",
        "learn-filters all.h5 --method gabor -o f.h5",
        "encode split.h5 -f f.h5 -o x.h5",
    )


def test_features_fitted_on_test_rows_are_refused_by_apply(sd):
    np.savez("all.npz", **dict(zip("xy", stripes(60), strict=True)))
    sd(
        "import all.npz -o all.h5",
        "split all.h5 -o split.h5",
        "project all.h5 --method lde --dims 2 -o leaky.h5",
    )
    sd.fails("apply leaky.h5 split.h5 -o x.h5", "test rows")


def test_apply_skips_splits_and_copies_and_scores_only_unseen_images(sd):
    np.savez("all.npz", **dict(zip("xy", stripes(60), strict=True)))
    sd(
        "import all.npz -o a.h5",
        "split a.h5 -o b.h5",
        "augment b.h5 --flip -o c.h5",
        "classify c.h5 --method nn -o d.h5",
    )
    assert "of 12 test rows" in sd("apply d.h5 all.npz -o new.h5")
    assert len(read("new.h5")) == 60


def test_unlabelled_rows_feed_fits_and_get_predictions_but_no_score(ready):
    np.save("extra.npy", stripes(40, seed=3)[0])
    ready("import stripes.npz --unlabelled extra.npy -o more.h5", "whiten more.h5 --size 3 -o w.h5")
    assert not np.array_equal(
        read("w.h5", "steps/001/filters"), read("white.h5", "steps/001/filters")
    )
    assert "of 30 test rows" in ready("classify w.h5 --method nn -o result.h5")
    assert read("result.h5", "labels")[90:130].tolist() == [-1] * 40
    assert (read("result.h5", "predicted")[90:130] == np.arange(40) % 3).mean() > 0.8


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=2, max_size=80),
    st.integers(0, 9),
)
def test_no_partition_divides_a_group(rows, seed):
    labels, groups = np.array(rows).T
    held = hold_out_share(labels, groups, 0.2, np.random.default_rng(seed))
    folds = deal_folds(labels, groups, 3, np.random.default_rng(seed))
    assert not set(groups[held]) & set(groups[~held])
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert len(set(folds)) == min(3, len(set(groups)))
    assert len(set(groups)) == 1 or 0 < held.sum() < len(held)


@pytest.mark.parametrize("count", [200, 3000])
@pytest.mark.parametrize("reserve", [0, 0.2])
def test_inner_splits_keep_groups_whole_and_check_no_seen_label(count, reserve):
    training = Training.of(np.zeros((count, 1)), np.arange(count) // 4 % 3, reserve=reserve)
    training.groups = np.arange(count) // 4
    if reserve:
        training.labelled()
        training.seen, training.reserve = training.labels_used.copy(), 0
    folds = training.labelled().folds(np.random.default_rng(0))
    assert folds
    for fit, check in folds:
        assert not set(fit.groups) & set(check.groups) and not check.seen.any()


def test_copies_share_their_originals_group(ready):
    ready(
        "augment images.h5 --flip --shift 2 --copies 3 -o more.h5",
        "split more.h5 --drop-test -o split.h5",
    )
    names, sides = np.array(read("split.h5", "names")), read("split.h5", "split")
    assert sides.sum() == 72 and not set(names[sides == 0]) & set(names[sides == 1])


def test_noise_scores_at_chance_even_in_validation_after_lde(sd):
    rng = np.random.default_rng(0)
    images, labels = rng.standard_normal((900, 20, 20)), rng.permutation(900) % 3
    np.savez(
        "noise.npz",
        x_train=images[:300],
        y_train=labels[:300],
        x_test=images[300:],
        y_test=labels[300:],
    )
    sd(
        "import noise.npz -o noise.h5",
        "project noise.h5 --method lde -o lde.h5",
        "classify lde.h5 -o result.h5",
    )
    assert float(sd.err.partition("(")[2].partition("%")[0]) < 55
    assert json.loads(sd("info result.h5 --json"))["accuracy"] == pytest.approx(1 / 3, abs=0.07)
    sd(
        "project noise.h5 --method lde --dims 8 --reserve 0 -o lde.h5",
        "classify lde.h5 -o result.h5",
    )
    assert "a default" in sd.err


def test_labels_can_be_corrected_only_before_they_are_used(finished):
    arrays = dict(np.load("stripes.npz"))
    arrays["y_train"][:3] = 2
    np.savez("fixed.npz", **arrays)
    finished("import fixed.npz -o fixed.h5", "label pooled.h5 --from fixed.h5 -o new.h5")
    assert read("new.h5", "labels")[:4].tolist() == [2, 2, 2, 0]
    assert np.array_equal(read("new.h5"), read("pooled.h5"))
    finished.fails("label result.h5 --from fixed.h5 -o x.h5", "old labels")
