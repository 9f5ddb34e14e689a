"""Every noise model, measure, pipeline and command, on a small and a large input, to show where the time goes."""

import tempfile

import numpy as np
from skimage.transform import radon

import lrframe
from lrframe import phantoms
from lrframe.plugin.registry import installed
from tests.benchmarks.common import colin, heading, joined, measured, ours, row
from tests.support import one_stage


def heads():
    """Colin27 on a pedestal, so that every model has something to do everywhere."""
    return [phantoms.with_noise(clean + 40.0, 6) for clean in (colin()[60:100, 80:120, 70:110], colin()[:, :, 60:120])]


def warm_seconds(**options):
    small, large = heads()
    ours(small, **options)
    return [ours(image, **options)[1] for image in (small, large)]


def sweep():
    usual = warm_seconds()
    heading("`default` with", "time over that with no options: small / large")
    for model in installed().names("distribution"):
        options = {"coils": 4} if model == "noncentral-chi" else {}
        row(f"`--noise {model}`", joined(np.divide(warm_seconds(noise=model, **options), usual), ".2f"))
    heading("one `svd` stage with", "time over `default`'s: small / large")
    for name in installed().names("similarity"):
        if name not in ("semantic", "deep-features"):
            pipeline = one_stage(similarity=installed().find("similarity", name).target())
            row(f"`{name}`", joined(np.divide(warm_seconds(pipeline=pipeline), usual), ".2f"))
    heading("pipeline", "time over `default`'s: small / large")
    for name in ("nl-means", "total-variation", "nl-pca", "hosvd", "tsvd", "global-svd"):
        row(f"`{name}`", joined(np.divide(warm_seconds(pipeline=name), usual), ".2f"))
    heading("command", "seconds: small / large")
    with tempfile.TemporaryDirectory() as folder:
        for size, image in zip("sl", heads(), strict=True):
            lrframe.save(lrframe.Image(image), f"{folder}/{size}.nii.gz")
            lrframe.save(
                lrframe.Image(np.where(np.random.default_rng(0).random(image.shape) < 0.2, np.nan, image)),
                f"{folder}/{size}-gaps.nii",
            )
            thick = image[..., : image.shape[2] // 3 * 3].reshape(*image.shape[:2], -1, 3).mean(axis=3)
            lrframe.save(lrframe.Image(thick, np.diag([1.0, 1, 3, 1])), f"{folder}/{size}-thick.nii")
            np.save(f"{folder}/{size}-views.npy", radon(image[..., 20], np.arange(0, 180, 3.0), circle=False))
        for label, words in {
            "info": "info @.nii.gz",
            "convert": "convert @.nii.gz @1.nii",
            "noise": "noise @.nii.gz",
            "denoise": "denoise -q @.nii.gz @2.nii.gz",
            "denoise --report": "denoise -q @.nii.gz @3.nii.gz --report @.html",
            "tune": "tune -q @.nii.gz --output @.toml",
            "compress": "compress @.nii.gz @.lrz --error 0.03",
            "decompress": "decompress @.lrz @4.nii.gz",
            "complete": "complete -q @-gaps.nii @5.nii.gz",
            "upsample": "upsample -q @-thick.nii @6.nii.gz",
            "fuse": "fuse -q @.nii.gz @2.nii.gz @7.nii.gz",
            "reconstruct": "reconstruct -q @-views.npy @8.nii.gz",
        }.items():
            row(f"`{label}`", joined([measured(words.replace("@", size).split(), folder)[0] for size in "sl"], ".1f"))


SECTIONS = {"sweep": sweep}
