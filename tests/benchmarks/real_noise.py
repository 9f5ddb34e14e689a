"""The presets beside other tools on repeated real scans."""

import os

import ants
import numpy as np
from dipy.denoise.nlmeans import nlmeans
from dipy.denoise.noise_estimate import estimate_sigma
from scipy import ndimage, signal

import lrframe
from lrframe.metrics import error_left
from lrframe.validation import load_suite
from tests.benchmarks.common import heading, ours, peer, row, timed
from tests.benchmarks.white_noise import PRESETS
from tests.support import DATA, ROOT

# The level map averages about this many squared deviations, which leaves it 4% off.
SAMPLES = 300
LAGS = 5


def true_noise(repeats, mask):
    """Return the level map and the autocorrelation of the differences between repeats."""
    count = repeats.shape[-1]
    deviations = repeats - repeats.mean(axis=-1, keepdims=True, dtype=float)
    # The score ignores an offset, so a drift in brightness is no noise.
    deviations -= deviations[mask].mean(axis=0)
    variance = np.square(deviations).sum(axis=-1) / (count - 1)
    width = np.sqrt(SAMPLES / (count - 1) / (4 * np.pi))
    # Edges that flicker lie outside the mask, and should not raise the level inside it.
    weights = np.where(mask, 1, 1e-3)
    weighted, total = (ndimage.gaussian_filter(part, width, axes=(0, 1)) for part in (weights * variance, weights))
    level = np.sqrt(weighted / total)
    # A level of zero would leave voxels out.
    level = np.maximum(level, 0.1 * np.median(level[mask]))
    pairs = np.rint(lagged_sums(mask.astype(float)))
    products = np.mean([lagged_sums(mask * one / level) for one in np.moveaxis(deviations, -1, 0)], axis=0)
    autocorrelation = np.where(pairs > 0, products / np.maximum(pairs, 1), 0)
    return level, autocorrelation / autocorrelation.max()


def lagged_sums(values):
    near = tuple(slice(length - 1 - min(LAGS, length - 1), length + min(LAGS, length - 1)) for length in values.shape)
    return signal.correlate(values, values, method="fft")[near]


def with_ants(image):
    values = np.squeeze(image.data)
    result, seconds = timed(ants.denoise_image, ants.from_numpy(values, spacing=image.voxel_size[: values.ndim]))
    return result.numpy(), seconds


def with_dipy(image):
    return timed(lambda: nlmeans(image.data, float(estimate_sigma(image.data)[0]), rician=image.modality == "MR"))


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
    for settings in load_suite(ROOT / "datasets/repeats.toml").images:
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


SECTIONS = {"repeats": repeats}
