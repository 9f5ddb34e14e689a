"""The noise that is found in a series: its level, its map, and each volume's share."""

import numpy as np
import pytest

import lrframe
from lrframe import phantoms
from lrframe.validation import scanners
from lrframe_plugins.similarity import Window
from lrframe_plugins.solvers import Svd
from tests.support import data_file, one_stage, rms

HEAD = phantoms.head((44, 48, 20))


def levels_of(noise, count):
    return noise.typical_sigma * noise.volume_scales(count)


@pytest.mark.parametrize("sigma", [2, 8])
@pytest.mark.parametrize("volumes", [7, 10, 13])
def test_a_short_diffusion_series_gets_its_level_in_every_volume(volumes, sigma):
    noisy = phantoms.with_noise(phantoms.diffusion(HEAD, volumes)[0], sigma, "rician")
    np.testing.assert_allclose(levels_of(lrframe.estimate_noise(noisy, modality="MR"), volumes), sigma, rtol=0.2)


@pytest.mark.parametrize("volumes", [4, 12])
def test_texture_that_one_contrast_alone_has_is_not_its_noise(volumes):
    clean = np.stack([HEAD * (1 - index / 20) for index in range(volumes)], axis=-1)
    clean[..., 0] = 3 * phantoms.head(HEAD.shape, rng=1)
    found = lrframe.estimate_noise(phantoms.with_noise(clean, 4))
    np.testing.assert_allclose(levels_of(found, volumes), 4, rtol=0.25)


@pytest.mark.parametrize("volumes", [7, 13])
def test_a_bright_b0_with_no_air_beside_it_is_not_taken_to_be_noisier(volumes):
    image = lrframe.load(data_file("dicom/mr_canon_dwi/in"))
    found = lrframe.estimate_noise(lrframe.Image(image.data[..., :volumes], image.affine), modality="MR")
    assert found.volume_scales(volumes)[0] < 1.5


@pytest.mark.parametrize("volumes", [6, 14])
def test_a_volume_with_another_gain_gets_its_own_level(volumes):
    gains = np.where(np.arange(volumes) == 2, 3, 1)
    noisy = gains * phantoms.with_noise(phantoms.diffusion(HEAD, volumes)[0], 6, "rician")
    np.testing.assert_allclose(levels_of(lrframe.estimate_noise(noisy, modality="MR"), volumes), 6 * gains, rtol=0.25)


def test_two_repeats_of_a_textured_phantom_give_the_level_of_their_difference():
    image = lrframe.load(data_file("dicom/mr_siemens_mosaic/in"))
    first, second = np.moveaxis(image.data.astype(float), -1, 0)
    truth = np.std((first - second)[first > first.mean()]) / np.sqrt(2)
    assert lrframe.estimate_noise(image).in_body.typical == pytest.approx(truth, rel=0.3)


def test_a_complex_series_gets_a_level_that_varies_twofold():
    clean, sigma = phantoms.diffusion(HEAD, 24)[0], 5 * scanners.ramp(HEAD.shape, 2)
    noise = np.random.default_rng(0).standard_normal((*clean.shape, 2)) @ [1, 1j]
    found = lrframe.estimate_noise(clean * np.exp(0.7j) + sigma[..., None] * noise)
    assert rms(np.log(found.sigma / sigma)) < 0.6 * np.std(np.log(sigma))


def test_a_few_much_noisier_volumes_lose_their_noise_too():
    clean, sigmas = phantoms.diffusion(HEAD, 24)[0], np.full(24, 4.0)
    sigmas[[5, 6, 17]] = 16, 8, 12
    result = lrframe.denoise(scanners.mri(clean, sigmas, coils=1).noisy, modality="MR", workers=1)
    np.testing.assert_allclose(levels_of(result.noise, 24), sigmas, rtol=0.15)
    left = (result.data - clean)[HEAD > 30].std(axis=0) / sigmas
    assert left[sigmas > 4].max() < 0.4 and left.max() < 1


def test_volumes_near_the_floor_share_the_level_of_the_bright_ones():
    clean = phantoms.diffusion(HEAD, 24)[0] * np.where(np.arange(24) > 11, 0.15, 1)
    found = lrframe.estimate_noise(scanners.mri(clean, 6, coils=1).noisy, modality="MR")
    np.testing.assert_allclose(levels_of(found, 24), 6, rtol=0.15)


@pytest.mark.parametrize(("frames", "blur"), [(6, 0), (20, 0.8)])
def test_dynamic_pet_gets_a_level_for_each_frame_and_keeps_its_curves(frames, blur):
    time, durations = np.linspace(0.05, 1, frames), np.geomspace(4, 120, frames)
    curves = np.array([0.3 + 0 * time, 3 - 3 * np.exp(-3 * time), 2 + 20 * np.exp(-4 * time), 12 * time, 6 * time**0.5])
    labels = phantoms.balls(HEAD.shape, [8, 10, 12])
    scan = scanners.emission(curves[labels], 2 * durations, blur=blur)
    result = lrframe.denoise(scan.noisy, modality="PT", workers=1)
    relative = result.noise.volume_scales(frames) * np.sqrt(durations)
    np.testing.assert_allclose(relative, np.median(relative), rtol=0.2)
    before, after = (np.std(values - scan.truth, axis=(0, 1, 2)) for values in (scan.noisy, result.data))
    assert np.all(after < 0.7 * before)
    for region in range(1, 5):
        truth, denoised = (values[labels == region].mean(axis=0) for values in (scan.truth, result.data))
        assert rms(denoised - truth) < 0.02 * rms(truth)


def test_a_level_can_be_given_for_each_volume_of_a_magnitude():
    clean, sigmas = np.repeat(HEAD[..., None] / 4, 12, axis=3), np.tile([4.0, 12.0], 6)
    noisy = scanners.mri(clean, sigmas, coils=1).noisy
    windows = one_stage(Svd(), Window(search_radius=2), series="joint", patch_size=1, step=2)
    result = lrframe.denoise(noisy, pipeline=windows, sigma=sigmas.reshape(1, 1, 1, -1), noise="rician", workers=1)
    assert np.abs((result.data - clean)[HEAD > 80].mean(axis=0)).max() < 0.02 * clean[HEAD > 80].mean()


def test_each_volume_of_a_very_long_series_gets_its_level():
    gains = np.where(np.arange(500) % 100 == 7, 3, 1)
    noisy = gains * phantoms.with_noise(HEAD[..., 6:14, None].repeat(500, axis=3), 6)
    np.testing.assert_allclose(levels_of(lrframe.estimate_noise(noisy), 500), 6 * gains, rtol=0.1)
