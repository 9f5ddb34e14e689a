"""The last pass, which puts back what is plain in the input."""

import numpy as np
import pytest
from scipy import ndimage

import lrframe
from lrframe import Condition, phantoms
from lrframe.engine import run
from lrframe.engine.filters import gaussian_taps, sampled_filter
from lrframe.metrics import psnr
from lrframe.validation import scanners
from tests.support import SIGMA, blocks, one_stage

LOSING, KEEPING = (lrframe.Pipeline.load("fast").replace(keep_features=keep) for keep in (False, True))


def specks(shape):
    """Return single voxels of either sign, some on the borders of the image and of the search's tiles."""
    signs = np.zeros(shape, np.float32)
    grid = signs[(slice(None, None, 13),) * len(shape)]
    grid[...] = np.random.default_rng(0).choice([-1, 1], grid.shape)
    return signs


def kept(noisy, added, pipeline, **options):
    marked, plain = (lrframe.denoise(values, pipeline=pipeline, **options).data for values in (noisy + added, noisy))
    return np.mean((marked - plain)[added != 0] / added[added != 0])


@pytest.mark.parametrize("shape", [(53, 53, 27), (118, 131), (1, 118, 131)])
def test_specks_come_back(shape):
    noisy, added = phantoms.with_noise(np.full(shape, 100.0), SIGMA), 8 * SIGMA * specks(shape)
    assert kept(noisy, added, LOSING, sigma=SIGMA) < 0.75
    assert kept(noisy, added, KEEPING, sigma=SIGMA) == pytest.approx(1, abs=0.1)


def test_significance_follows_the_level_of_each_place_and_volume():
    level = SIGMA * scanners.ramp((105, 105), 3)
    noisy = 100 + level * np.random.default_rng(0).standard_normal(level.shape)
    assert kept(noisy, 8 * level * specks(level.shape), KEEPING, sigma=level) > 0.9
    levels = np.float32([1, 4, 12]).reshape(1, 1, 3)
    noisy = 100 + levels * np.random.default_rng(0).standard_normal((105, 105, 3))
    added = 8 * specks((105, 105))[..., None] * np.float32([1, 0, 0])
    assert kept(noisy, added, KEEPING, sigma=levels, axes="xyt") > 0.9


def test_a_bright_reflector_under_speckle_comes_back_and_no_speckle_with_it():
    noisy = scanners.speckle(np.full((160, 160), 100.0)).noisy
    options = {"noise": "speckle", "sigma": float(np.log(noisy).std())}
    assert kept(noisy, 8 * noisy.std() * np.abs(specks(noisy.shape)), KEEPING, **options) > 0.75
    on, off = (lrframe.denoise(noisy, pipeline=pipeline, **options).data for pipeline in (KEEPING, LOSING))
    assert np.abs(on - off).max() < noisy.std()


@pytest.mark.parametrize("shape", [(96, 96, 64), (500, 500)])
def test_noise_alone_hardly_ever_passes_for_a_feature(shape):
    noisy = phantoms.with_noise(np.full(shape, 100.0), SIGMA)
    on, off = (lrframe.denoise(noisy, sigma=SIGMA, pipeline=pipeline).data for pipeline in (KEEPING, LOSING))
    assert np.mean(np.abs(on - off) > SIGMA) < 2e-5


@pytest.mark.parametrize("preset", ["fast", "default"])
@pytest.mark.parametrize("shape", [(80, 96, 72), (256, 256)])
def test_the_error_hardly_grows(shape, preset):
    clean, pipeline = phantoms.head(shape), lrframe.Pipeline.load(preset)
    on, off = (
        lrframe.denoise(phantoms.with_noise(clean, 12), sigma=12, pipeline=pipeline.replace(keep_features=keep)).data
        for keep in (True, False)
    )
    assert psnr(clean, on, mask=clean > 10) > psnr(clean, off, mask=clean > 10) - 0.05


def test_the_speckle_in_a_thin_bright_layer_is_no_feature():
    truth, noisy = scanners.speckle(phantoms.head((256, 256)) + 10, blur=0.8)
    options = {"noise": "speckle", "sigma": 0.64, "correlation": 0.3}
    on, off = (lrframe.denoise(noisy, pipeline=pipeline, **options).data for pipeline in (KEEPING, LOSING))
    assert psnr(truth, on) > psnr(truth, off) - 0.05


def test_voxels_without_data_are_neither_read_nor_changed():
    noisy = blocks((40, 40, 27))[1] + 10 * SIGMA * specks((40, 40, 27))
    inside = np.ones(noisy.shape, bool)
    inside[14:20] = False
    results = [
        lrframe.denoise(np.where(inside, noisy, filler), mask=inside, sigma=SIGMA, pipeline=KEEPING).data
        for filler in (np.nan, 1e4)
    ]
    np.testing.assert_array_equal(results[0][inside], results[1][inside])
    assert np.isfinite(results[0][inside]).all() and np.all(results[1][~inside] == 1e4)


def test_bytes_are_the_same_for_any_workers_and_slabs(monkeypatch):
    noisy = blocks((105, 53, 40))[1] + 7 * SIGMA * specks((105, 53, 40))
    first = lrframe.denoise(noisy, sigma=SIGMA, pipeline=KEEPING, workers=1).data
    monkeypatch.setattr(run, "_slab_thickness", lambda *_: 3)
    assert lrframe.denoise(noisy, sigma=SIGMA, pipeline=KEEPING, workers=3).data.tobytes() == first.tobytes()


def test_a_pipeline_that_does_not_ask_gets_no_last_pass():
    noisy = blocks((40, 40, 27))[1] + 8 * SIGMA * specks((40, 40, 27))
    silent, off, on = (
        lrframe.denoise(noisy, sigma=SIGMA, pipeline=one_stage().replace(keep_features=keep)).data.tobytes()
        for keep in (None, False, True)
    )
    assert silent == off != on


def test_the_key_is_settled_for_each_image_and_can_be_set():
    pipeline = one_stage().replace(keep_features=Condition(max_volumes=2))
    assert lrframe.Pipeline.from_document(pipeline.to_document()) == pipeline

    def settled(volumes, **options):
        return lrframe.denoise(blocks((24, 24, volumes))[1], axes="xyt", sigma=SIGMA, pipeline=pipeline, **options)

    assert settled(2).pipeline.keep_features is True
    assert settled(3).pipeline.keep_features is False
    assert settled(2, overrides={"keep_features": False}).pipeline.keep_features is False
    with pytest.raises(lrframe.InputError, match=r"keep_features: unknown key 'volumes'"):
        lrframe.Pipeline.from_document(pipeline.to_document() | {"keep_features": {"volumes": 2}})


def test_sampled_filter_is_a_part_of_the_whole_one():
    values = np.random.default_rng(0).standard_normal((7, 12, 37), np.float32)
    taps, whole = (gaussian_taps(2.7, 5), gaussian_taps(0.1, 0), gaussian_taps(1.2, 2)), values
    for axis, along_axis in enumerate(taps):
        whole = ndimage.correlate1d(whole, along_axis, axis, mode="constant")
    for samples in (np.s_[0:7:1, 0:12:1, 0:37:1], np.s_[1:6:3, 2:12:2, 3:37:2]):
        np.testing.assert_allclose(sampled_filter(values, taps, samples), whole[samples], atol=1e-6)
