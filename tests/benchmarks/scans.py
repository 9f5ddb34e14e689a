"""Full-size scans, made from the small real ones."""

import numpy as np
from scipy import ndimage

import lrframe
from lrframe import phantoms
from tests.benchmarks.common import brainweb, reference


def _noise(shape, seed):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def ct(slices):
    """512 x 512, with padded corners, and correlated noise that is strongest in the middle."""
    abdomen = np.pad(
        reference("reference/ct_abdomen.nii.gz").data, ((64, 64), (112, 112), (0, 0)), constant_values=-1000
    )
    abdomen = ndimage.gaussian_filter(abdomen, (1.2, 1.2, 0))
    radius = np.hypot(*np.indices((512, 512), np.float32) - 255.5) / 256
    volume = np.empty((512, 512, slices), np.float32, order="F")
    for index in range(slices):
        lower, share = divmod(abs(index / 5 % 20 - 10), 1)
        anatomy = (1 - share) * abdomen[..., int(lower)] + share * abdomen[..., int(lower) + 1]
        noise = ndimage.gaussian_filter(_noise((512, 512), index), 0.6) * (60 - 35 * radius)
        volume[..., index] = np.where(radius < 1, np.rint(anatomy + noise), -2000)
    return lrframe.Image(volume, np.diag([0.8, 0.8, 1.0, 1.0]))


def diffusion(volumes, slices=96):
    anatomy = ndimage.zoom(brainweb(), np.divide((140, 140, 96), brainweb().shape), order=1)
    series = np.asfortranarray(phantoms.diffusion(anatomy[..., 48 - slices // 2 : 48 + slices // 2], volumes)[0])
    for index in range(volumes):
        series[..., index] = phantoms.with_noise(series[..., index], 5, "rician", rng=index)
    return lrframe.Image(series, np.diag([1.5, 1.5, 1.5, 1.0]))


def mammogram(rows):
    small = reference("reference/mammogram.png").data
    large = ndimage.zoom(small, (4096 / len(small), 3328 / small.shape[1]), order=1)[:rows]
    return lrframe.Image(large + np.sqrt(large) * _noise(large.shape, 0))
