"""`default`, blind, on simulated scanners."""

import numpy as np
from scipy import ndimage, optimize, special
from skimage.restoration import denoise_nl_means

from lrframe import phantoms
from lrframe.metrics import edge_sharpness, psnr
from lrframe.validation import scanners
from lrframe.validation.images import ImageSettings
from tests.benchmarks.common import brainweb, colin, heading, joined, ours, peer, reference, row
from tests.support import rms


def correlated():
    heads = {"BrainWeb": brainweb()[110:174, 70:134, 70:118], "Colin27": colin()[58:122, 110:174, 70:118]}
    heading("image", "filter", "lag 1", "sigma found / true", "dB less bm4d with the true spectrum", "speed")
    for name, clean in heads.items():
        for kind, amount in [("blur", 0.5), ("blur", 0.8), ("zero-fill", 0.5), ("partial-fourier", 0.625)]:
            response, sigma = scanners.transfer(clean.shape, kind, amount), 0.05 * clean.max()
            truth, noisy = scanners.mri(clean, sigma, response=response, rng=7)
            autocorrelation = np.fft.ifftn(response**2).real / np.mean(response**2)
            theirs, peer_seconds = peer(noisy, np.abs(np.fft.fftn(autocorrelation)) * sigma**2 * clean.size)
            result, seconds = ours(noisy)
            margin = psnr(truth, result.data, mask=truth > 10) - psnr(truth, theirs, mask=truth > 10)
            found, lag = result.noise.typical_sigma / sigma, autocorrelation[1, 0, 0]
            row(
                name,
                f"{kind} {amount}",
                f"{lag:.2f}",
                f"{found:.2f}",
                f"{margin:+.2f}",
                f"{peer_seconds / seconds:.0f}x",
            )


def varying():
    clean = brainweb()[:, :, 50:130]
    sigma = 12.75 * scanners.ramp(clean.shape, 3)
    heading("threefold level on BrainWeb", "median error of the map", "dB less the run with the true map")
    for name, coils in {"Gaussian": 0, "Rician": 1}.items():
        noisy = scanners.mri(clean, sigma, coils=coils).noisy
        blind, given = ours(noisy)[0], ours(noisy, sigma=sigma, noise=name.lower())[0]
        margin = psnr(clean, blind.data, mask=clean > 10) - psnr(clean, given.data, mask=clean > 10)
        row(name, f"{np.median(np.abs(blind.sigma / sigma - 1)):.1%}", f"{margin:+.2f}")
    plateaus = np.repeat(np.float32([0, 10, 20]), 24)[:, None, None] * np.ones((1, 48, 48))
    heading("plateau at SNR 2", "bias before", "blind, with background", "alone, with sigma and coils given")
    for coils in (1, 8):
        noisy = scanners.mri(plateaus, 10, coils=coils, rng=3).noisy
        images = noisy, ours(noisy)[0].data, ours(noisy[48:], sigma=10, coils=coils)[0].data
        row(f"{coils} coils", *(f"{image[-20:].mean() / 20 - 1:+.1%}" for image in images))


def edge_width(image, disc):
    """Fit a blurred step to the values around a disc's rim, and return the blur."""
    radius = np.sqrt(disc.sum() / np.pi)
    depths = radius - np.hypot(*(np.indices(disc.shape).T - ndimage.center_of_mass(disc)).T)
    rim = np.abs(depths) < 5
    values = image[rim].reshape(rim.sum(), -1).mean(axis=1)

    def step(depth, low, high, shift, width):
        return low + (high - low) * special.ndtr((depth - shift) / width)

    return optimize.curve_fit(step, depths[rim], values, [values.min(), values.max(), 0, 1])[0][3]


def ct():
    labels = phantoms.balls((128, 128), [128 / 6] * 4)
    inserts = scanners.ct(ImageSettings(phantom="inserts", shape=[128, 128, 12]).image().data, 2e4)
    abdomen = ndimage.gaussian_filter(reference("reference/ct_abdomen.nii.gz").data, (1, 1, 0))[::2, ::2]
    abdomen = scanners.ct(np.pad(abdomen, ((0, 0), (24, 24), (0, 0)), constant_values=-1000), 1e5, pixel_mm=1.6)
    heading(
        "scan",
        "error in HU: noisy / lrframe / peer at its best sigma",
        "edge gradient kept",
        "edge width at 10 / -50 / 60 / 300 HU",
        "largest move of a mean",
    )
    for name, scan in {"inserts": inserts, "abdomen": abdomen}.items():
        for part, label in [(np.s_[...], "3-D"), (np.s_[..., 5], "2-D")]:
            truth, noisy = scan.truth[part], scan.noisy[part]
            result = ours(noisy)[0].data
            best = min(rms(peer(noisy, factor * rms(noisy - truth))[0] - truth) for factor in (1, 1.3, 1.6))
            regions = [ndimage.binary_erosion(labels == region, iterations=3) for region in range(1, 6)]
            move = (
                f"{max(abs((result - noisy)[region].mean()) for region in regions):.1f} HU" if scan is inserts else ""
            )
            discs = [labels == label for label in (2, 3, 5, 4) if scan is inserts]
            width = joined([edge_width(result, disc) / edge_width(truth, disc) - 1 for disc in discs], "+.0%")
            errors = joined([rms(noisy - truth), rms(result - truth), best], ".1f")
            row(f"{name}, {label}", errors, f"{edge_sharpness(truth, result):.3f}", width, move)


def pet():
    labels = phantoms.balls((72, 72, 32), [2, 3, 4, 5, 6, 8])
    background = ndimage.binary_erosion(labels == 1, iterations=3)
    heading("counts a voxel", "total activity", "recovery at 2 / 3 / 4 / 5 / 6 / 8 voxels", "Gaussian at equal noise")
    for counts in (3, 10):
        truth, noisy = scanners.emission(np.array([0.0, 1] + [4] * 6)[labels], counts, blur=0.9, rng=5)
        result = ours(noisy)[0].data
        for width in np.arange(0.3, 6, 0.05):
            if (ndimage.gaussian_filter(noisy - truth, width))[background].std() <= (result - truth)[background].std():
                break
        images = result, ndimage.gaussian_filter(noisy, width)
        recoveries = [[(image[labels == ball].mean() - 1) / 3 for ball in range(2, 8)] for image in images]
        row(counts, f"{result.sum() / noisy.sum() - 1:+.2%}", *(joined(values, ".2f") for values in recoveries))


def speckle():
    labels = phantoms.balls((256, 256), [56] * 4)
    regions = [ndimage.binary_erosion(labels == region, iterations=5) for region in range(6)]
    heading("grain", "error: noisy / lrframe / non-local means at its best", "largest move of a mean")
    for grain in (0, 0.8, 1.5):
        truth, noisy = scanners.speckle(np.array([30.0, 100, 200, 50, 140, 20])[labels], blur=grain, rng=5)
        result, errors = ours(noisy)[0].data, []
        for strength in (0.4, 0.55, 0.7, 0.9, 1.2):
            linear = denoise_nl_means(noisy, 7, 11, strength * noisy.std(), preserve_range=True)
            from_logarithm = np.exp(denoise_nl_means(np.log(noisy), 7, 11, strength * 0.64, preserve_range=True))
            errors += [rms(linear - truth), rms(from_logarithm * noisy.mean() / from_logarithm.mean() - truth)]
        move = max(abs(result[region].mean() / noisy[region].mean() - 1) for region in regions)
        row(grain, joined([rms(noisy - truth), rms(result - truth), min(errors)], ".1f"), f"{move:.1%}")


SECTIONS = {"correlated": correlated, "varying": varying, "ct": ct, "pet": pet, "speckle": speckle}
