"""Noise as scanners make it, found blind."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.data import shepp_logan_phantom

import lrframe
from lrframe import phantoms
from lrframe.metrics import psnr
from lrframe.noise import neighbour_correlation
from lrframe.validation import scanners
from lrframe.validation.images import ImageSettings
from tests.support import blocks, data_file, rms

HEAD = phantoms.head((72, 80, 56))


def lag_one(noise, axis):
    along = np.moveaxis(noise, axis, 0)
    return np.mean(along[1:] * along[:-1]) / noise.var()


@pytest.mark.parametrize(
    ("kind", "amount"), [("blur", 0.5), ("blur", 0.8), ("zero-fill", 0.5), ("partial-fourier", 0.6)]
)
def test_correlation_is_found_reported_and_whitened(kind, amount):
    truth, noisy = scanners.mri(HEAD, 12, response=scanners.transfer(HEAD.shape, kind, amount))
    result = lrframe.denoise(noisy)
    assert result.noise.typical_sigma == pytest.approx(12, rel=0.15)
    measured = [lag_one(noisy - truth, axis) for axis in range(3)]
    np.testing.assert_allclose(neighbour_correlation(result.noise.spectrum), measured, atol=0.1)
    assert "correlated" in str(result.noise)
    assert psnr(truth, result.data) > psnr(truth, lrframe.denoise(noisy, sigma=12).data) + 0.3


def test_a_given_correlation_is_used_in_each_of_its_forms():
    truth, noisy = scanners.mri(HEAD, 12, response=scanners.transfer(HEAD.shape, "blur", 0.8))
    lags = np.sum((np.indices((9, 9, 9)) - 4) ** 2, axis=0)
    white = psnr(truth, lrframe.denoise(noisy, sigma=12, pipeline="fast").data)
    for correlation in (0.68, [0.68] * 3, 0.68**lags, "auto"):
        result = lrframe.denoise(noisy, sigma=12, correlation=correlation, pipeline="fast")
        assert result.noise.sigma == 12
        assert psnr(truth, result.data) > white + 1


@pytest.mark.parametrize("coils", [0, 1])
def test_a_varying_level_gives_a_float_map(coils):
    sigma = 10 * scanners.ramp(HEAD.shape, 3)
    truth, noisy = scanners.mri(HEAD, sigma, coils=coils)
    blind, given = lrframe.denoise(np.rint(noisy).astype(np.int16)), lrframe.denoise(noisy, sigma=sigma)
    assert np.median(np.abs(blind.sigma / sigma - 1)) < 0.1
    assert psnr(truth, blind.data, mask=HEAD > 10) > psnr(truth, given.data, mask=HEAD > 10) - 0.3


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("coils", [1, 8])
def test_plateaus_at_snr_2_lose_their_bias(coils, is_given):
    clean = np.repeat(np.float32([0, 10, 20]), 24)[:, None, None] * np.ones((1, 40, 40))
    noisy = scanners.mri(clean, 10, coils=coils).noisy
    result = lrframe.denoise(noisy[48:], sigma=10, coils=coils) if is_given else lrframe.denoise(noisy)
    assert result.noise.coils == coils
    assert result.data[-20:].mean() == pytest.approx(20, rel=0.05)


@pytest.mark.parametrize(
    ("model", "scan"),
    [
        ("poisson", scanners.emission(HEAD, 0.3)),
        ("poisson", scanners.emission(HEAD, 0.005)),
        ("poisson-gaussian", scanners.emission(HEAD, 0.5, read_noise=6)),
        ("speckle", scanners.speckle(HEAD + 10, looks=4)),
        ("speckle", scanners.speckle(HEAD[:, :, 20:36] + 10, blur=0.8)),
        ("gaussian", scanners.mri(HEAD + 50, 9)),
    ],
)
def test_the_distribution_is_found_and_means_are_kept(model, scan):
    # Values that are no whole counts are taken for Poisson only if the modality says so.
    result = lrframe.denoise(scan.noisy, modality="DX" if model == "poisson-gaussian" else None)
    assert result.noise.model == model
    assert psnr(scan.truth, result.data) > psnr(scan.truth, scan.noisy) + 6
    assert result.data.mean() == pytest.approx(scan.truth.mean(), rel=0.01)
    assert np.median(result.sigma[scan.truth > 100]) == pytest.approx(
        (scan.noisy - scan.truth)[scan.truth > 100].std(), rel=0.3
    )


@pytest.mark.parametrize(("modality", "noise"), [("US", None), (None, "speckle")])
def test_log_compressed_speckle_is_not_compressed_again(modality, noise):
    labels = phantoms.balls((200, 200), [50, 50])
    noisy = 20 * np.log10(scanners.speckle(np.array([30.0, 100, 300, 20])[labels], blur=0.8).noisy)
    result = lrframe.denoise(lrframe.Image(noisy + 40, modality=modality), noise=noise)
    assert result.noise.model == "log-speckle"
    for region in (ndimage.binary_erosion(labels == label, iterations=6) for label in range(4)):
        assert result.data[region].mean() == pytest.approx(noisy[region].mean() + 40, rel=0.02)
        assert result.data[region].std() < 0.4 * noisy[region].std()


def test_ct_keeps_region_means_and_padding():
    truth, noisy = scanners.ct(ImageSettings(phantom="inserts", shape=[128, 128, 8]).image().data, 3e4)
    noisy[:3] = -2000
    result = lrframe.denoise(noisy).data
    labels = phantoms.balls((128, 128), [128 / 6] * 4)
    for region in (ndimage.binary_erosion(labels == label, iterations=3) for label in range(1, 6)):
        assert abs((result - noisy)[region].mean()) < 1
        assert (result - truth)[region].std() < 0.5 * (noisy - truth)[region].std()
    assert (result[:3] == -2000).all()


@pytest.mark.parametrize("name", ["sharp", "smooth"])
def test_real_ct_inserts(name):
    scan = lrframe.load(data_file(f"noisy/ct_phantom/{name}.nii.gz"))
    result = lrframe.denoise(scan).data
    for insert in (np.s_[80:98, 73:91], np.s_[115:137, 116:138]):
        # What all the slices share is the scanner's shading and ringing, not noise.
        before, after = (values[insert] - values[insert].mean(axis=2, keepdims=True) for values in (scan.data, result))
        assert after.std(axis=(0, 1)).mean() < 0.5 * before.std(axis=(0, 1)).mean()
        assert result[insert].mean() == pytest.approx(scan.data[insert].mean(), abs=1)


def test_pet_keeps_activity_and_spheres():
    labels = phantoms.balls((72, 72, 32), [2, 3, 4, 5, 6, 8])
    truth, noisy = scanners.emission(np.array([0.0, 1] + [4] * 6)[labels], 10, blur=0.9)
    result = lrframe.denoise(noisy).data
    assert result.sum() == pytest.approx(noisy.sum(), rel=0.01)
    for sphere in range(2, 8):
        assert result[labels == sphere].mean() == pytest.approx(truth[labels == sphere].mean(), rel=0.15)


@pytest.mark.parametrize("coils", [0, 1, 4])
def test_a_noise_scan_gives_the_level(coils):
    truth, noisy = scanners.mri(HEAD, 9, coils=coils)
    result = lrframe.denoise(noisy, noise_scan=scanners.mri(np.zeros((*HEAD.shape, 3)), 9, coils=coils, rng=1).noisy)
    assert result.noise.typical_sigma == pytest.approx(9, rel=0.05)
    assert result.noise.coils == max(coils, 1)
    assert rms((result.data - truth)[HEAD > 100]) < 0.5 * 9


@pytest.mark.parametrize("name", ["brainweb_t1", "colin27_t1"])
def test_a_clean_image_hardly_changes(name, caplog):
    clean = lrframe.load(data_file(f"reference/{name}.nii.gz")).data[40:130, 60:150, 60:110]
    assert psnr(clean, lrframe.denoise(clean).data) > 45.5
    assert name != "brainweb_t1" or "almost no noise" in caplog.text


def test_own_output_hardly_changes_and_the_user_is_told(tmp_path, caplog):
    first = lrframe.denoise(phantoms.with_noise(HEAD, 10))
    assert rms(lrframe.denoise(first.data).data - first.data) < 1
    assert "almost no noise" in caplog.text
    lrframe.save(first.image, tmp_path / "out.nii")
    np.testing.assert_array_equal(lrframe.denoise(tmp_path / "out.nii").data, first.data)
    assert "denoised this image before" in caplog.text
    lrframe.save(lrframe.Image(HEAD), tmp_path / "other.nii")
    (tmp_path / "other.nii").replace(tmp_path / "out.nii")
    assert lrframe.load(tmp_path / "out.nii").record is None


def test_anatomy_is_not_taken_for_noise():
    sharp = lrframe.load(data_file("noisy/t1_siemens.nii.gz"))
    assert lrframe.denoise(sharp).sigma.max() < 8
    thick = lrframe.load(data_file("reference/colin27_t1.nii.gz")).data[20:116, 60:156, 15:165].reshape(96, 96, 30, 5)
    assert lrframe.estimate_noise(phantoms.with_noise(thick.mean(axis=3), 2.3)).typical_sigma == pytest.approx(
        2.3, rel=0.1
    )


def test_a_head_mask_does_not_turn_anatomy_into_noise():
    scan = lrframe.load(data_file("noisy/t1_siemens.nii.gz"))
    for mask in (scan.data > 100, ndimage.binary_fill_holes(scan.data > 50)):
        assert lrframe.estimate_noise(scan, mask=mask).typical_sigma < 8


@pytest.mark.parametrize("clean", [shepp_logan_phantom(), 100 * shepp_logan_phantom() + 10, blocks()[0]])
def test_a_piecewise_constant_image_is_left_alone(clean, caplog):
    np.testing.assert_allclose(lrframe.denoise(clean).data, clean, rtol=1e-6)
    assert "unchanged" in caplog.text


def test_a_series_with_its_mean_removed_keeps_its_negative_half():
    series = lrframe.load(data_file("noisy/fmri_siemens.nii.gz")).data
    low, high = np.quantile(lrframe.denoise(series - series.mean(axis=3, keepdims=True)).data, [0.01, 0.99])
    assert -low == pytest.approx(high, rel=0.2)


@pytest.mark.parametrize("blank", [0, np.nan])
def test_a_blank_volume_does_not_change_the_estimate(blank):
    series = lrframe.load(data_file("noisy/dwi_small64/dwi.nii.gz")).data
    whole = lrframe.estimate_noise(series)
    series[..., 5] = blank
    result = lrframe.denoise(series)
    assert (result.noise.model, result.noise.typical_sigma) == (
        whole.model,
        pytest.approx(whole.typical_sigma, rel=0.05),
    )
    np.testing.assert_array_equal(result.data[..., 5], series[..., 5])


def test_coils_are_asked_for_where_they_cannot_be_counted():
    with pytest.raises(lrframe.InputError, match="--coils"):
        lrframe.denoise(blocks()[1], noise="noncentral-chi")
