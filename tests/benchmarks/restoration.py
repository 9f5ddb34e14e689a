"""Thin slices beside cubic splines, and few-view CT and deblurring beside scikit-image.

Run as a module, it draws docs/restoration.png.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from skimage.transform import iradon, iradon_sart, radon

import lrframe
from lrframe import phantoms
from lrframe.metrics import contrast_kept
from lrframe.validation.acquisitions import blurred
from tests.benchmarks.common import brainweb, colin, heading, measured, reference, row
from tests.benchmarks.kspace import best_of_bart, kspace
from tests.kspace import regular, simulated
from tests.support import rms

PLACE = np.array([[1.0, 0, 0, -90], [0, 1, 0, -126], [0, 0, 1, -72], [0, 0, 0, 1]])


def thick(volume, axis=2, sigma=0, factor=3):
    steps = np.eye(4)
    steps[axis, axis], steps[axis, 3] = factor, (factor - 1) / 2
    data = sum(np.take(volume, range(first, volume.shape[axis], factor), axis) for first in range(factor)) / factor
    return lrframe.Image(phantoms.with_noise(data, sigma, rng=axis), PLACE @ steps)


def splines(stack):
    return ndimage.zoom(stack.data, stack.voxel_size, order=3, mode="reflect", grid_mode=True)


def gain(truth, result, peer):
    return f"{20 * np.log10(rms(peer - truth) / rms(result - truth)):+.1f}"


def heads():
    heading("3 mm to 1 mm, the whole command", "dB over cubic splines", "misfit", "seconds", "peak MB")
    for name, head, sigma in [("BrainWeb", brainweb(), 0), ("Colin27", colin(), 0), ("BrainWeb", brainweb(), 5)]:
        stack = thick(truth := head[..., :180], sigma=sigma)
        with tempfile.TemporaryDirectory() as folder:
            lrframe.save(stack, Path(folder, "in.nii"))
            seconds, peak = measured(["upsample", "in.nii", "out.nii", "-q"], folder)
            result = lrframe.load(Path(folder, "out.nii")).data
        misfit = rms(thick(result).data - stack.data)
        row(f"{name}, noise {sigma}", gain(truth, result, splines(stack)), f"{misfit:.2f}", f"{seconds:.0f}", peak)


def parts():
    heading("part of a scan", "dB over cubic splines", "CPU seconds")
    crop, patient = colin()[20:110, 60:150, 60:132], reference("multi/ms_brain.nii.gz").data[30:110, 40:140]
    flair, t2 = patient[..., 3], lrframe.Image(patient[..., 2], PLACE)
    real = reference("noisy/t1_mprage.nii.gz").data[50:140, 80:170, :39]
    for name, truth, axes, guide in [
        ("Colin27, one stack", crop, [2], None),
        ("Colin27, three stacks at right angles", crop, [2, 0, 1], None),
        ("Colin27, against a truth with noise of 5", phantoms.with_noise(crop, 5), [2], None),
        ("a routine MPRAGE", real, [2], None),
        ("a patient's FLAIR", flair, [2], None),
        ("the same, guided by the T2", flair, [2], t2),
    ]:
        stacks, start = [thick(truth, axis) for axis in axes], time.process_time()
        result = lrframe.upsample(stacks, guide=guide).data
        row(name, gain(truth, result, splines(stacks[0])), f"{time.process_time() - start:.0f}")


def lesions():
    heading("lesion's width, mm", "contrast kept by cubic splines", "by `upsample`")
    truth = brainweb()[45:135, 60:150, 84:120]
    tissue, stack = ndimage.binary_erosion(truth > 135, iterations=2), thick(truth, sigma=2)
    without = splines(stack), lrframe.upsample(stack).data
    for width in (2, 3, 5):
        added = phantoms.lesions(tissue, [width], [40])
        stack = thick(truth + added, sigma=2)
        results = splines(stack), lrframe.upsample(stack).data
        row(width, *(f"{contrast_kept(added, *pair):.0%}" for pair in zip(results, without, strict=True)))


def upsampling():
    heads()
    parts()
    lesions()


def abdomen():
    """Return a CT slice at twice the fineness of the reconstruction, as attenuation over water's."""
    values = np.pad(np.maximum(reference("reference/ct_abdomen.nii.gz").data[..., 6] + 1000, 0), ((16,), (64,))) / 1000
    return values * (np.hypot(*(np.indices(values.shape) - 208)) < 204)


def from_60_views(fine, sigma):
    """Return the truth and three reconstructions. The sinogram comes from finer pixels than any of them has."""
    angles, bin_width = np.arange(60) * 3.0, [0.25, 0.5, 0.25]
    truth = ndimage.convolve(fine, np.outer(bin_width, bin_width))[::2, ::2]
    sinogram = phantoms.with_noise(ndimage.convolve1d(radon(fine, angles), bin_width, 0)[::2] / 2, sigma).astype(float)
    filtered = [iradon(sinogram, angles, filter_name=name) for name in ("ramp", "hann")]
    iterated = [iradon_sart(sinogram, angles)]
    for _ in range(19):
        iterated.append(iradon_sart(sinogram, angles, iterated[-1].copy()))
    best = [min(images, key=lambda image: rms(image - truth)) for images in (filtered, iterated)]
    return truth, *best, lrframe.reconstruct(sinogram).data


def sinograms():
    heading("noise", "dB over filtered back-projection", "dB over SART")
    for sigma in (0, 0.5):
        truth, *peers, result = from_60_views(abdomen(), sigma)
        row(sigma, *(gain(truth, result, peer) for peer in peers))


def operators():
    truth = colin()[40:136, 60:156, 80].astype(np.float32)
    heading("noise", "a blur: dB over the best Wiener filter", "random projections: dB lost without `sigma=`")
    matrix = np.random.default_rng(0).standard_normal((truth.size // 3, truth.size), np.float32) / 96
    for sigma in (0, 2, 10):
        projected = phantoms.with_noise(matrix @ truth.ravel(), sigma)
        told, blind = (lrframe.restore(projected, matrix, shape=truth.shape, sigma=one).data for one in (sigma, None))
        row(sigma, gain(truth, *blurred(truth, 1.2, sigma, None)), gain(truth, told, blind))


def from_coils():
    truth = np.pad(brainweb()[..., 100], ((5, 6), (3, 4))).astype(float)
    for width, centre in [(2, (66.5, 140.5)), (3, (68, 122)), (5, (64, 100))]:
        truth[np.hypot(*(np.indices(truth.shape) - np.reshape(centre, (2, 1, 1)))) <= width / 2] -= 35
    sampled = simulated(truth, 3) * regular(224, 24)[:, None]
    peer = np.abs(best_of_bart(sampled, truth)[0].squeeze())
    return {
        "Truth": truth,
        "Zero filling, every fourth line": np.fft.fftshift(
            np.linalg.norm(np.fft.ifft2(sampled, axes=(0, 1), norm="ortho"), axis=-1)
        ),
        "bart pics -l1": peer * np.vdot(peer, truth) / np.vdot(peer, peer),
        "lrframe reconstruct": np.abs(lrframe.reconstruct(sampled).data),
    }


def draw(path):
    truth = brainweb()[90:162, 96:128, 72:144].copy()
    for width, centre in [(2, (24.5, 15.5, 41.5)), (3, (25, 16, 32)), (5, (38, 16, 29))]:
        truth[np.linalg.norm(np.moveaxis(np.indices(truth.shape), 0, -1) - centre, axis=-1) <= width / 2] -= 50
    stack = thick(truth, sigma=2)
    panels = {
        "Truth, 1 mm": truth,
        "Input, 3 mm slices": stack.data.repeat(3, axis=2),
        "Cubic splines": splines(stack),
        "lrframe upsample": lrframe.upsample(stack).data,
    }
    fine = abdomen()
    for radius, centre in [(4, (130, 200)), (8, (125, 240))]:
        fine[np.hypot(*(np.indices(fine.shape) - np.reshape(centre, (2, 1, 1)))) <= radius] -= 0.08
    titles = ("Truth", "Back-projection, 60 views", "SART", "lrframe reconstruct")
    figure = Figure((11, 8.8), layout="constrained")
    upper, middle, lower = figure.subplots(3, 4)
    for axes, (title, image) in zip(middle, from_coils().items(), strict=True):
        axes.imshow(image[30:120, 75:165].T, "gray", vmin=0, vmax=180, origin="lower", interpolation="nearest")
        axes.set(title=title, xticks=[], yticks=[])
    for axes, (title, volume) in zip(upper, panels.items(), strict=True):
        axes.imshow(volume[:, 16].T, "gray", vmin=0, vmax=180, origin="lower", interpolation="nearest")
        axes.set(title=title, xticks=[], yticks=[])
    for axes, title, image in zip(lower, titles, from_60_views(fine, 0.1), strict=True):
        axes.imshow(image[20:130, 50:160].T, "gray", vmin=0.85, vmax=1.25, interpolation="nearest")
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=90)


SECTIONS = {"upsampling": upsampling, "kspace": kspace, "sinograms": sinograms, "operators": operators}

if __name__ == "__main__":
    draw("docs/restoration.png")
