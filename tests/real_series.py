"""What denoising does to real fMRI, ASL and diffusion series. Tests and benchmarks share these measures."""

import subprocess
import tempfile

import numpy as np
from scipy import ndimage, stats

import lrframe
from tests.support import data_file, program, rms

RESPONSES = (0.005, 0.01, 0.02)


def dwidenoise(image, threads=1):
    with tempfile.TemporaryDirectory() as folder:
        lrframe.save(lrframe.Image(image.data, image.affine), f"{folder}/in.nii")
        command = [program("dwidenoise"), "-quiet", "-nthreads", str(threads), "in.nii", "out.nii"]
        subprocess.run(command, cwd=folder, check=True)
        return lrframe.load(f"{folder}/out.nii").data


def bare(name, part=np.s_[:]):
    """Return a part of a real series, with nothing that says what it holds."""
    image = lrframe.load(data_file(f"noisy/{name}.nii.gz"))
    return lrframe.Image(image.data[part].astype(np.float32), image.affine)


def resting_series():
    return {
        "fmri_siemens": bare("fmri_siemens"),
        "fmri_cord": bare("fmri_cord"),
        "asl_pcasl, controls": bare("asl_pcasl", np.s_[..., 1::2]),
    }


def tissue_of(series):
    mean = series.mean(axis=3)
    return ndimage.binary_erosion(mean > 0.35 * np.quantile(mean, 0.98), np.ones((3, 3, 1)))


def block_design(frames):
    design = np.arange(frames) // min(10, frames // 4) % 2
    return design - design.mean()


def amplitudes_kept(denoise, image, plain, responses=RESPONSES, side=3):
    """Insert block responses in cubes of voxels. `plain` is the result without them."""
    design = block_design(image.data.shape[3])
    active = tissue_of(image.data) & ((np.indices(image.spatial_shape) - 2) % 9 < side).all(axis=0)
    heights = image.data.mean(axis=3) * active
    kept = []
    for response in responses:
        change = denoise(image.with_data((image.data + response * heights[..., None] * design).astype("f4"))) - plain
        kept.append(float((change[active] @ design).sum() / (design @ design) / (response * heights.sum())))
    return kept


def temporal_snr_gain(before, after):
    tissue = tissue_of(before)
    return float(np.median(before[tissue].std(axis=1) / after[tissue].std(axis=1)))


def false_positives(before, after):
    """Return the share of tissue at p < 0.001, by least squares with a drift, for a task that was never done."""
    frames = before.shape[3]
    model = np.column_stack([block_design(frames), np.ones(frames), np.linspace(-1, 1, frames)])
    slopes, squares, *_ = np.linalg.lstsq(model, after[tissue_of(before)].T.astype(float))
    scores = slopes[0] / np.sqrt(squares / (frames - 3) * np.linalg.inv(model.T @ model)[0, 0])
    return float(np.mean(np.abs(scores) > stats.t.isf(0.0005, frames - 3)))


def perfusion(series):
    return (series[..., 1::2] - series[..., ::2]).mean(axis=3)


def perfusion_figures(denoise, image, quarter):
    """Denoise a quarter of the pairs, and compare its map with that of the rest.

    Return the distance and the contrast, each over the plain average's. The contrast is between the brightest and the
    darkest third of the other quarters' map.
    """
    count = image.data.shape[3] // 8 * 2
    own = np.arange(quarter * count, (quarter + 1) * count)
    part, truth = image.data[..., own], perfusion(np.delete(image.data, own, axis=3))
    tissue = tissue_of(image.data)
    plain, denoised = (perfusion(one)[tissue] for one in (part, denoise(lrframe.Image(part, image.affine))))
    truth = truth[tissue]
    low, high = np.quantile(truth, [1 / 3, 2 / 3])
    contrasts = [one[truth > high].mean() - one[truth < low].mean() for one in (denoised, plain)]
    return rms(denoised - truth) / rms(plain - truth), float(contrasts[0] / contrasts[1])


def tensor_measures(signals, gradients):
    """Fit tensors by least squares, and return the fractional anisotropy and the mean diffusivity."""
    design = np.column_stack([np.ones(len(gradients)), -np.einsum("vi,vj->vij", gradients, gradients).reshape(-1, 9)])
    tensors = (np.log(np.maximum(signals, 1)) @ np.linalg.pinv(design).T)[:, 1:].reshape(-1, 3, 3)
    values = np.linalg.eigvalsh(tensors)
    return np.sqrt(4.5 * values.var(axis=1) / np.sum(values**2, axis=1)), values.mean(axis=1)


def diffusion_scan():
    """Return a real scan without its sidecars, and its gradients in units of the highest b-value's."""
    image = bare("dwi_philips/dwi")
    weights, directions = (np.loadtxt(data_file(f"noisy/dwi_philips/dwi.{ending}")) for ending in ("bval", "bvec"))
    return image, directions.T * np.sqrt(weights / 1000)[:, None]


def with_rician_noise(image, sigma):
    real, imaginary = np.random.default_rng(0).normal(0, sigma, (2, *image.data.shape))
    return image.with_data(np.hypot(image.data + real, imaginary).astype(np.float32))


def brain_of(diffusion):
    """Fluid and scalp are left out, where the weighted signal is under the noise."""
    mean = diffusion[..., 1:].mean(axis=3)
    return ndimage.binary_erosion(mean > 0.5 * np.quantile(mean, 0.9), np.ones((3, 3, 1))) & (diffusion > 0).all(axis=3)


def tensor_errors(original, denoised, gradients):
    """Return the root mean square errors of FA and MD."""
    brain = brain_of(original)
    return [rms(one) for one in np.subtract(*(tensor_measures(v[brain], gradients) for v in (denoised, original)))]


def residual_figures(before, after, sigma):
    """Return each volume's change over the noise, and its residual's correlation with the anatomy.

    The anatomy is the fine detail of the mean weighted image, which holds little noise.
    """
    brain, mean = brain_of(before), after[..., 1:].mean(axis=3)
    residual, detail = (before - after)[brain], (mean - ndimage.gaussian_filter(mean, (1.5, 1.5, 0)))[brain]
    change = np.sqrt(np.mean(np.square(residual / sigma[brain][:, None]), axis=0))
    return change, np.array([np.corrcoef(volume, detail)[0, 1] for volume in residual.T])
