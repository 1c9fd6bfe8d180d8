"""Whitening, and filter learning against planted solutions."""

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive import assert_close
from scipy import ndimage, signal

from sdtool.core.workers import Workers
from sdtool.methods import training as training_module
from sdtool.methods import whiten
from sdtool.methods.filters import clusters, conv, fixed, sparse
from sdtool.methods.filters.bank import unit_norm
from sdtool.methods.training import Checkpoint, Training
from sdtool.steps.codes import Coder
from sdtool.steps.normalize import LocalContrast, Standardize


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def blurred(rng, channels=1):
    return np.float32(
        ndimage.gaussian_filter(rng.standard_normal((100, 24, 24, channels)), (0, 0.8, 0.8, 0.5))
    )


def neighbour_correlation(images):
    return np.corrcoef(images[:, :, 1:].ravel(), images[:, :, :-1].ravel())[0, 1]


@pytest.mark.parametrize("scale", [1e-3, 1, 60_000])
@pytest.mark.parametrize("channels", [1, 3])
def test_zca_decorrelates_at_any_pixel_range(rng, channels, scale):
    images = (blurred(rng, channels) + 1) * scale
    white = whiten.zca(Training.of(images), size=7)[0](images)[:, 3:-3, 3:-3]
    assert neighbour_correlation(images) > 0.6 > 0.2 > abs(neighbour_correlation(white))
    assert white.std() == pytest.approx(1, abs=0.05) and abs(white.mean()) < 0.05


def test_zca_of_rank_deficient_channels_does_not_explode(rng):
    images = np.repeat(blurred(rng), 3, 3)
    (step,) = whiten.zca(Training.of(images), size=5)
    noise = 1e-3 * images.std() * rng.standard_normal(images.shape, np.float32)
    assert (step(images + noise) - step(images)).std() < 0.05


def test_fourier_has_olshausen_and_fields_gain(rng):
    (step,) = whiten.fourier(Training.of(images := blurred(rng)))
    assert step(images).std() == pytest.approx(1, abs=0.01)
    for frequency in (2 / 24, 9 / 24):
        wave = np.float32(
            np.cos(2 * np.pi * frequency * (np.arange(24) + 0.5)) * np.ones((1, 24, 1))
        )[..., None]
        assert_close(
            step(wave), wave * step.gain * frequency * np.exp(-((frequency / 0.4) ** 4)), 1e-4
        )


@given(
    st.integers(2, 7),
    st.sampled_from(["reflect", "zero", "wrap", "valid"]),
    st.integers(1, 4),
    st.booleans(),
)
def test_local_contrast(size, border, channels, per_channel):
    image = np.random.default_rng(size).standard_normal((9, 12, channels), np.float32) + 1
    parts = np.split(image, channels if per_channel else 1, 2)
    expected = np.concatenate([naive.local_contrast(part, size, border) for part in parts], 2)
    assert_close(LocalContrast(size, border, per_channel)(image[None])[0], expected, 1e-4)


@pytest.mark.parametrize("step", [Standardize(), Standardize(True), LocalContrast(3)])
def test_flat_images_stay_blank(step):
    assert not step(np.full((2, 7, 9, 3), 40_001.3, np.float32)).any()


def test_standardize(rng):
    images = blurred(rng, 2) * np.float32([1, 9]) + 5
    for per_channel, axes in ((False, (1, 2, 3)), (True, (1, 2))):
        expected = (images - images.mean(axes, float, keepdims=True)) / images.std(
            axes, float, keepdims=True
        )
        assert_close(Standardize(per_channel)(images), expected)


def test_rescaling_evens_out_channels_and_keeps_intensities(rng):
    images = np.float32(rng.random((300, 1, 1, 3)) * np.ones((4, 4, 1)) * [1, 900, 0] + 5)
    scaled = whiten.rescale(Training.of(images))[0](images)
    expected = (images - images.mean((0, 1, 2), float)) / images.std((0, 1, 2), float).clip(1e-9)
    np.testing.assert_allclose(scaled, expected, atol=0.05)


def test_kmeans_repeats_filters_when_patches_run_out():
    images = np.float32(np.indices((4, 8, 8, 1)).sum(0) % 2)
    bank = clusters.kmeans(Training.of(images), count=16, size=(3, 3), patches=1000)
    assert bank.filters.shape == (16, 3, 3, 1) and np.isfinite(bank.encoder[0](images)).all()


@pytest.mark.parametrize("channels", [1, 3])
def test_conv_recovers_planted_filters(rng, channels):
    planted = unit_norm(rng.standard_normal((3, 3, 3, channels)))
    codes = np.float32(
        5 * rng.standard_normal((200, 16, 16, 3)) * (rng.random((200, 16, 16, 3)) < 0.01)
    )
    images = Coder(planted, 1, "wrap").convolution((16, 16, channels)).synthesize(codes)
    learned = conv.conv(Training.of(images), count=8, size=(5, 5), lambda_=1.0, epochs=10).filters
    for true in planted:
        assert (
            max(
                np.abs(signal.correlate(np.pad(f, [(2, 2), (2, 2), (0, 0)]), true, "valid")).max()
                for f in learned
            )
            > 0.97
        )


def planted_patches(rng):
    atoms = unit_norm(rng.standard_normal((12, 36)))
    codes = rng.standard_normal((4000, 12)) * (rng.random((4000, 12)) < 0.15)
    return atoms, np.float32(codes @ atoms).reshape(-1, 6, 6, 1)


@pytest.mark.parametrize(
    "method, options", [(sparse.patch, {}), (sparse.patch, {"prior": "cauchy"}), (sparse.psd, {})]
)
def test_patch_methods_recover_a_planted_dictionary(rng, method, options):
    atoms, patches = planted_patches(rng)
    bank = method(Training.of(patches), count=20, size=(6, 6), patches=4000, epochs=30, **options)
    assert np.abs(atoms @ bank.filters.reshape(20, -1).T).max(1).min() > 0.9


def test_kmeans_finds_planted_centres(rng):
    centres = 10 * rng.standard_normal((4, 5))
    points = np.float32(
        centres[rng.integers(4, size=(50, 8, 8))] + 0.1 * rng.standard_normal((50, 8, 8, 5))
    )
    bank = clusters.kmeans(Training.of(points), count=16, size=(1, 1), patches=3000)
    assert np.linalg.norm(centres[:, None] - bank.filters[:, 0, 0], axis=2).min(1).max() < 0.3
    assert bank.curve[-1] == pytest.approx(5 * 0.1**2, rel=0.35)


def test_patch_normalisation_and_whitening_fold_into_the_filters(rng):
    from sdtool.methods.filters.patches import draw_patches

    images = blurred(rng, 2) + 3
    drawn = draw_patches(Training.of(images), (3, 3), 5000, 0, "both")
    weights, patches = (
        rng.standard_normal((4, 18)),
        naive.windows(images[0], (3, 3), 1, "reflect").reshape(24, 24, 18),
    )
    normalised = (patches - patches.mean(2, keepdims=True)) / np.sqrt(
        patches.var(2, keepdims=True) + drawn.contrast_floor
    )
    assert_close(
        drawn.correlate(weights)(images[:1])[0],
        (normalised - drawn.mean) @ drawn.whitening @ weights.T,
        1e-3,
    )


def test_fixed_banks_are_unit_norm_and_fit_nothing(rng):
    training = Training.of(blurred(rng, 2))
    for bank in (
        fixed.gabor(training),
        fixed.leung_malik(training),
        fixed.random(training, count=48),
    ):
        flat = bank.filters.reshape(48, -1)
        np.testing.assert_allclose(np.linalg.norm(flat, axis=1), 1, atol=1e-5)
        assert np.abs(flat @ flat.T - np.eye(48)).max() < 0.9999
    assert not training.fitted


LEARNERS = [
    (conv.conv, {"count": 4, "size": (5, 5), "epochs": 2}),
    (sparse.ipsd, {"grid": (4, 4), "window": 3, "size": (5, 5), "patches": 1000, "epochs": 3}),
    (clusters.kmeans, {"count": 5, "patches": 5000}),
]


@pytest.mark.parametrize("method, options", LEARNERS)
def test_learning_is_the_same_on_any_threads_and_after_a_resume(
    rng, method, options, tmp_path, monkeypatch
):
    images, checkpoint = blurred(rng), Checkpoint(tmp_path / "checkpoint", "key")
    whole = method(Training.of(images, workers=Workers(1)), **options)
    monkeypatch.setattr(training_module, "CHECKPOINT_SECONDS", 0)
    rounds, loop = [], Training.loop

    def stopping(self, *arguments):
        for step in loop(self, *arguments):
            rounds.append(step[0])
            if len(rounds) == 6:
                raise KeyboardInterrupt
            yield step

    monkeypatch.setattr(Training, "loop", stopping)
    with pytest.raises(KeyboardInterrupt):
        method(Training.of(images, checkpoint=checkpoint), **options)
    resumed = method(Training.of(images, checkpoint=checkpoint, workers=Workers(3)), **options)
    assert rounds[:8] == [0, 1, 2, 3, 4, 5, 5, 6]
    assert np.array_equal(resumed.encoder[0].filters, whole.encoder[0].filters)
    assert np.array_equal(resumed.curve, whole.curve)
