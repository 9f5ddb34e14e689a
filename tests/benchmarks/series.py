"""Series beside MRtrix's dwidenoise (Debian's mrtrix3), DIPY's mppca and patch-denoise."""

import subprocess
import tempfile

import numpy as np
from dipy.denoise.localpca import mppca
from patch_denoise.denoise import mp_pca
from scipy import ndimage
from threadpoolctl import threadpool_limits

import lrframe
from lrframe import phantoms
from lrframe.threads import Workers
from tests.benchmarks.common import brainweb, heading, joined, ours, row, timed
from tests.real_series import tensor_measures
from tests.support import rms


def dwidenoise(noisy):
    with tempfile.TemporaryDirectory() as folder:
        lrframe.save(lrframe.Image(noisy), f"{folder}/in.nii")
        command = ["dwidenoise", "-quiet", "-nthreads", str(Workers().count), "in.nii", "out.nii"]
        _, seconds = timed(subprocess.run, command, cwd=folder, check=True)
        return lrframe.load(f"{folder}/out.nii").data, seconds


def diffusion():
    # Odd sides, since patch-denoise leaves out voxels that its windows do not reach.
    anatomy = brainweb()[::2, ::2, ::2][25:66, 34:75, 36:57]
    heading("volumes", "method", "error / sigma", "FA error", "MD error, µm²/ms", "speed over dwidenoise")
    for volumes in (30, 60, 120):
        clean, gradients = phantoms.diffusion(anatomy, volumes)
        noisy, tissue = phantoms.with_noise(clean, 5, rng=volumes), anatomy > 60
        runs = {"dwidenoise": dwidenoise(noisy)}
        with threadpool_limits(1):
            runs["DIPY mppca"] = timed(mppca, noisy, patch_radius=2)
            (smooth, *_), seconds = timed(
                mp_pca,
                noisy,
                patch_shape=5,
                patch_overlap=3,
                recombination="weighted",
                mask=np.ones(anatomy.shape, bool),
                progbar=False,
            )
            runs["patch-denoise mp_pca"] = smooth, seconds
        for preset in ("fast", "default", "best"):
            result, seconds = min((ours(noisy, pipeline=preset) for _ in range(2)), key=lambda run: run[1])
            runs[f"`{preset}`"] = result.data, seconds
        for name, (result, seconds) in runs.items():
            errors = np.subtract(*(tensor_measures(values[tissue], gradients) for values in (result, clean)))
            speed = f"{runs['dwidenoise'][1] / seconds:.1f}x"
            row(volumes, name, f"{rms(result - clean) / 5:.3f}", *(f"{rms(error):.4f}" for error in errors), speed)


def fmri():
    anatomy = ndimage.gaussian_filter(brainweb(), 1)[::3, ::3, ::3][14:46, 20:52, 22:38] * 6 + 200
    clean, active, design = phantoms.activation(anatomy, 100)
    beside, centred = ndimage.binary_dilation(active) & ~active, design - design.mean()
    heading("mean SNR", "amplitude kept: lrframe / dwidenoise", "leakage", "error / sigma", "speed")
    for sigma in (5, 10, 20):
        noisy = phantoms.with_noise(clean, sigma, rng=sigma)
        (result, seconds), (theirs, peer_seconds) = ours(noisy), dwidenoise(noisy)
        responses = [values @ centred / (centred @ centred) / (0.02 * anatomy) for values in (result.data, theirs)]
        shares = [joined([response[where].mean() for response in responses], ".3f") for where in (active, beside)]
        errors = joined([rms(values - clean) / sigma for values in (result.data, theirs)], ".2f")
        row(f"{anatomy.mean() / sigma:.0f}", *shares, errors, f"{peer_seconds / seconds:.1f}x")


SECTIONS = {"diffusion": diffusion, "fmri": fmri}
