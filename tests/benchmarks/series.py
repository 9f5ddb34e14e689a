"""Series beside MRtrix's dwidenoise (Debian's mrtrix3), DIPY's mppca and patch-denoise."""

import numpy as np
from dipy.denoise.localpca import mppca
from patch_denoise.denoise import mp_pca
from scipy import ndimage
from threadpoolctl import threadpool_limits

import lrframe
from lrframe import phantoms
from lrframe._core.threads import Workers
from tests import dynamic, real_series
from tests.benchmarks.common import brainweb, heading, joined, ours, row, timed
from tests.real_series import tensor_measures
from tests.support import rms

_PET_SCANS = (6, 0), (12, 0.8), (24, 1.2)


def dwidenoise(noisy):
    return timed(real_series.dwidenoise, lrframe.Image(noisy), Workers().count)


def warm(noisy, **options):
    """The first run on a series may still load kernels."""
    return min((ours(noisy, **options) for _ in range(2)), key=lambda run: run[1])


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
                patch_shape=(5, 5, 5, volumes),
                patch_overlap=(3, 3, 3, 0),
                recombination="weighted",
                mask=np.ones(anatomy.shape, bool),
                progbar=False,
            )
            runs["patch-denoise mp_pca"] = smooth, seconds
        for preset in ("fast", "default", "best"):
            result, seconds = warm(noisy, pipeline=preset)
            runs[f"`{preset}`"] = result.data, seconds
        for name, (result, seconds) in runs.items():
            errors = np.subtract(*(tensor_measures(values[tissue], gradients) for values in (result, clean)))
            speed = f"{runs['dwidenoise'][1] / seconds:.1f}x"
            row(volumes, name, f"{rms(result - clean) / 5:.3f}", *(f"{rms(error):.4f}" for error in errors), speed)
    heading("a whole head", "error / sigma: `default` / dwidenoise", "seconds", "speed")
    clean = phantoms.diffusion(brainweb()[::2, ::2, ::3], 30)[0]
    noisy = phantoms.with_noise(clean, 5)
    (result, seconds), (theirs, peer_seconds) = warm(noisy), dwidenoise(noisy)
    errors = joined([rms(values - clean) / 5 for values in (result.data, theirs)], ".3f")
    row(
        " x ".join(map(str, clean.shape)),
        errors,
        joined([seconds, peer_seconds], ".1f"),
        f"{peer_seconds / seconds:.0f}x",
    )


def fmri():
    anatomy = ndimage.gaussian_filter(brainweb(), 1)[::3, ::3, ::3][14:46, 20:52, 22:38] * 6 + 200
    clean, active, design = phantoms.activation(anatomy, 100)
    beside, centred = ndimage.binary_dilation(active) & ~active, design - design.mean()
    heading("mean SNR", "amplitude kept: lrframe / dwidenoise", "leakage", "error / sigma", "speed")
    for sigma in (5, 10, 20):
        noisy = phantoms.with_noise(clean, sigma, rng=sigma)
        (result, seconds), (theirs, peer_seconds) = warm(noisy), dwidenoise(noisy)
        responses = [values @ centred / (centred @ centred) / (0.02 * anatomy) for values in (result.data, theirs)]
        shares = [joined([response[where].mean() for response in responses], ".3f") for where in (active, beside)]
        errors = joined([rms(values - clean) / sigma for values in (result.data, theirs)], ".2f")
        row(f"{anatomy.mean() / sigma:.0f}", *shares, errors, f"{peer_seconds / seconds:.1f}x")


def preset(name, **options):
    return lambda image: lrframe.denoise(image, pipeline=name, **options).data


def real_fmri():
    methods = {"dwidenoise": real_series.dwidenoise, "`fast`": preset("fast"), "`default`": preset("default")}
    heading("series", "method", "amplitude kept at 0.5 / 1 / 2%", "gain in temporal SNR", "false positives")
    for name, image in real_series.resting_series().items():
        row(name, "none", "1", "1", f"{real_series.false_positives(image.data, image.data):.2%}")
        for method, denoise in methods.items():
            plain = denoise(image)
            kept = joined(real_series.amplitudes_kept(denoise, image, plain), ".2f")
            gain, share = (
                real_series.temporal_snr_gain(image.data, plain),
                real_series.false_positives(image.data, plain),
            )
            row(name, method, kept, f"{gain:.2f}", f"{share:.2%}")


def real_asl():
    image = real_series.bare("asl_pcasl")
    heading("method", "distance, for each quarter", "contrast")
    for method, denoise in {"dwidenoise": real_series.dwidenoise, "`default`": preset("default")}.items():
        figures = [real_series.perfusion_figures(denoise, image, quarter) for quarter in range(4)]
        row(method, *(joined(column, ".2f") for column in zip(*figures, strict=True)))


def real_diffusion():
    image, gradients = real_series.diffusion_scan()
    methods = {"none": lambda noisy: noisy.data, "dwidenoise": real_series.dwidenoise}
    methods |= {f"`{name}`": preset(name, contents="diffusion") for name in ("fast", "default", "best")}
    scans = [real_series.with_rician_noise(image, sigma) for sigma in (8, 12, 20)]
    heading("method", "FA error at sigma 8 / 12 / 20", "MD error, µm²/ms")
    for method, denoise in methods.items():
        errors = [real_series.tensor_errors(image.data, denoise(noisy), gradients) for noisy in scans]
        row(method, *(joined(column, ".3f") for column in zip(*errors, strict=True)))


def lengths():
    heading("volumes", "error / sigma: `fast` / `default` / `best`")
    for volumes in (7, 10, 11, 13, 20, 21):
        clean = phantoms.diffusion(phantoms.head((36, 36, 24)), volumes)[0]
        noisy = phantoms.with_noise(clean, 5)
        row(volumes, joined([rms(preset(name)(noisy) - clean) / 5 for name in ("fast", "default", "best")], ".3f"))


def curves():
    scans = {f"PET, {frames} frames, blur {blur}": (dynamic.pet(frames, blur), "PT") for frames, blur in _PET_SCANS}
    scans |= {f"contrast, {frames} frames": (dynamic.contrast_uptake(frames), "CT") for frames in (8, 12, 40)}
    heading("series", "largest move: with / without `keep_curves`", "error over the input's")
    for name, ((truth, noisy), modality) in scans.items():
        results = [preset("default", modality=modality, overrides={"keep_curves": on})(noisy) for on in (True, False)]
        moves = [dynamic.largest_move(noisy, result) for result in results]
        row(name, joined(moves, ".1%"), joined([rms(one - truth) / rms(noisy - truth) for one in results], ".2f"))


def together():
    head = brainweb()[60:120, 70:130, 70:102].astype(np.float32)
    cases = {
        "three echoes": [head, head**0.95, head**0.9],
        "two runs of 16 volumes": [phantoms.diffusion(head[::2, ::2], 16)[0]] * 2,
        "two scans, one moved": [head, ndimage.shift(head, (3.3, 2, 1), mode="nearest")],
    }
    heading("scans", "error over that alone", "time over that alone")
    for name, cleans in cases.items():
        scans = [phantoms.with_noise(clean, 8, rng=seed) for seed, clean in enumerate(cleans)]
        alone, times = zip(*map(warm, scans), strict=True)
        results, seconds = timed(lrframe.denoise_together, scans)
        errors = [rms(a.data - clean) / rms(b.data - clean) for a, b, clean in zip(results, alone, cleans, strict=True)]
        row(name, joined(errors, ".2f"), f"{seconds / sum(times):.1f}x")


SECTIONS = {
    "diffusion": diffusion,
    "lengths": lengths,
    "real-diffusion": real_diffusion,
    "fmri": fmri,
    "real-fmri": real_fmri,
    "real-asl": real_asl,
    "curves": curves,
    "together": together,
}
