"""Synthetic images with a known truth."""

import numpy as np

from lrframe.arrays import Floats, Shape


def head(shape: Shape = (96, 112, 80), *, rng: int | np.random.Generator = 0) -> Floats:
    """Draw something like a T1-weighted head, in 2-D or 3-D, with values from 0 to about 200.

    It has a scalp, a folded cortex, ventricles, small lesions and coil shading.
    """
    generator = np.random.default_rng(rng)
    axes = np.meshgrid(*(np.linspace(-1, 1, length) if length > 1 else [0.0] for length in shape), indexing="ij")
    points = np.stack(axes, axis=-1)
    voxel = 2 / max(shape)

    def inside(distance: Floats) -> Floats:
        return 0.5 - 0.5 * np.tanh(distance / (0.6 * voxel))

    def waves(frequency: float, count: int = 24) -> Floats:
        directions = generator.standard_normal((len(shape), count))
        directions *= frequency / np.linalg.norm(directions, axis=0)
        phases = generator.uniform(0, 2 * np.pi, count)
        return sum(np.cos(points @ way + phase) for way, phase in zip(directions.T, phases, strict=True)) / count**0.5

    radius = np.linalg.norm(points, axis=-1)
    folds = 0.07 * waves(18)
    layers = [
        (radius - 0.94, 170),
        (radius - 0.88, 20),
        (radius - 0.83, 45),
        (np.maximum(radius - 0.8, radius - 0.76 + folds), 110),
        (np.maximum(radius - 0.74, radius - 0.62 + 1.6 * folds), 165),
    ]
    for side in (-1, 1):
        stretched = (points - np.array([0.12 * side, 0, 0])[: len(shape)]) / np.array([1, 3.5, 2])[: len(shape)]
        layers.append((np.linalg.norm(stretched, axis=-1) - 0.07, 45))
    for angle, width in zip((0.5, 2.3, 3.6, 5.4), (1.2, 1.6, 2.0, 2.5), strict=True):
        centre = 0.38 * np.array([np.cos(angle), np.sin(angle), 0])[: len(shape)]
        layers.append((np.linalg.norm(points - centre, axis=-1) - width * voxel, 130))
    image = np.zeros(shape)
    for distance, value in layers:
        image += (value - image) * inside(distance)
    return (image * (1 + 0.06 * waves(2) + 0.012 * waves(30))).astype(np.float32)


def with_noise(clean: Floats, sigma: float, model: str = "gaussian", *, rng: int | np.random.Generator = 0) -> Floats:
    """Add white Gaussian noise or, for ``"rician"``, complex noise whose magnitude is then taken."""
    generator = np.random.default_rng(rng)
    noisy = clean + sigma * generator.standard_normal(clean.shape, np.float32)
    if model == "rician":
        noisy = np.hypot(noisy, sigma * generator.standard_normal(clean.shape, np.float32))
    return noisy.astype(np.float32)
