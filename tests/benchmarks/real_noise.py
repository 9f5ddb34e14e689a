"""The presets beside other tools on repeated real scans."""

import os
import subprocess
import tempfile

import numpy as np
from dipy.denoise.nlmeans import nlmeans
from dipy.denoise.noise_estimate import estimate_sigma

import lrframe
from lrframe.metrics import error_left
from lrframe.validation import load_suite
from tests.benchmarks.common import heading, ours, peer, row, timed
from tests.benchmarks.white_noise import PRESETS
from tests.real_scans import CHANGES, SCANS, real_scan, shifts
from tests.repeats import SUITE, true_noise
from tests.support import DATA


def above_zero(image):
    """ANTs and DIPY lose negative values, so CT is shifted for them. The score ignores an offset."""
    return image.data.astype(np.float32) - min(float(image.data.min()), 0)


def with_ants(image):
    """The options are ANTsPy's defaults."""
    values = above_zero(image)
    with tempfile.TemporaryDirectory() as folder:
        lrframe.save(lrframe.Image(values, np.diag([*(*image.voxel_size, 1)[:3], 1])), f"{folder}/in.nii")
        words = f"DenoiseImage -d {np.squeeze(values).ndim} -n Rician -s 1 -p 1 -r 2 -i in.nii -o out.nii".split()
        seconds = timed(subprocess.check_call, words, cwd=folder)[1]
        return lrframe.load(f"{folder}/out.nii").data, seconds


def with_dipy(image):
    values = above_zero(image)
    return timed(lambda: nlmeans(values, float(estimate_sigma(values)[0]), rician=image.modality == "MR"))


def runs(settings, subject):
    """Yield each method's values and seconds."""
    image = subject.image
    level, autocorrelation = true_noise(lrframe.load(settings.repeats).data, subject.scored)
    given = {"sigma": level, "correlation": autocorrelation, "noise": "gaussian"}
    for options in [*({"pipeline": preset} for preset in PRESETS), given]:
        result, seconds = ours(image, **options)
        yield result.data, seconds
    yield with_ants(image)
    yield with_dipy(image)
    yield peer(np.squeeze(image.data), np.sqrt(np.mean(level[subject.scored] ** 2)))


def repeats(names=None):
    os.environ.setdefault("LRFRAME_DATA", str(DATA))
    others = "`default`, true map and spectrum", "ANTs", "DIPY nlmeans", "bm3d or bm4d, true level"
    heading("error left (seconds)", *(f"`{preset}`" for preset in PRESETS), *others)
    table = []
    for settings in load_suite(SUITE).images:
        if names is None or settings.label in names:
            subject = settings.subject()
            table.append([(score(subject, values), seconds) for values, seconds in runs(settings, subject)])
            row(settings.label, *cells(table[-1]))
    means = np.mean(table, axis=0)
    row("mean", *cells(means))
    row("time over `default`'s", *(f"{seconds / means[PRESETS.index('default'), 1]:.3g}" for _, seconds in means))


def score(subject, values):
    noisy = subject.image.data
    return error_left(
        noisy, values.reshape(noisy.shape), subject.reference, averaged=subject.averaged, mask=subject.scored
    )


def cells(results):
    return [f"{error:.3f} ({seconds:.1f})" for error, seconds in results]


def invariance():
    heading("change in the rms removed, %", *(change.__name__.replace("_", " ") for change in CHANGES), "estimating")
    for name in SCANS:
        image = real_scan(name)
        found = shifts(image, CHANGES, np.random.default_rng(0))
        estimating, whole = (
            min(timed(run, image)[1] for _ in range(2)) for run in (lrframe.estimate_noise, lrframe.denoise)
        )
        moves = (f"{100 * found[change.__name__]:+.0f}" if change.__name__ in found else "" for change in CHANGES)
        row(name, *moves, f"{estimating / whole:.0%}")


SECTIONS = {"repeats": repeats, "invariance": invariance}
