"""Synthetic images with a known truth."""

import itertools
from collections.abc import Sequence

import numpy as np

from lrframe._core.arrays import Array, Floats, Mask, Shape


def head(shape: Shape = (96, 112, 80), *, rng: int | np.random.Generator = 0) -> Floats:
    """Draw something like a T1-weighted head, in 2-D or 3-D, with values from 0 to about 200.

    It has a scalp, a folded cortex, ventricles, small lesions and coil shading.
    """
    generator = np.random.default_rng(rng)
    axes = np.meshgrid(*(np.linspace(-1, 1, length) if length > 1 else [0.0] for length in shape), indexing="ij")
    points = np.stack(axes, axis=-1)
    voxel = 2 / max(shape)

    def inside(distance: Array) -> Array:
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


def with_noise(clean: Array, sigma: float, model: str = "gaussian", *, rng: int | np.random.Generator = 0) -> Floats:
    """Add white Gaussian noise or, for ``"rician"``, complex noise whose magnitude is then taken."""
    generator = np.random.default_rng(rng)
    noisy = clean + sigma * generator.standard_normal(clean.shape, np.float32)
    if model == "rician":
        noisy = np.hypot(noisy, sigma * generator.standard_normal(clean.shape, np.float32))
    return noisy.astype(np.float32)


def lesions(
    tissue: Mask,
    widths: Sequence[int] = (2, 3, 4, 5),
    contrasts: Sequence[float] = (1, 2, 3),
    *,
    rng: int | np.random.Generator = 0,
) -> Floats:
    """Return balls of each width and contrast in turn, bright or dark, about 12 voxels apart in the tissue."""
    generator = np.random.default_rng(rng)
    added = np.zeros(tissue.shape, np.float32)
    kinds = itertools.cycle(itertools.product(contrasts, widths))
    places = (range(min(6, length // 2), max(length - 4, length // 2 + 1), 12) for length in tissue.shape)
    for place in itertools.product(*places):
        if tissue[place]:
            contrast, width = next(kinds)
            offsets = np.indices((width,) * tissue.ndim).reshape(tissue.ndim, -1).T
            ball = offsets[np.linalg.norm(offsets - (width - 1) / 2, axis=1) <= width / 2]
            voxels = np.clip(
                ball + place - width // 2 + generator.integers(-1, 2, tissue.ndim), 0, np.subtract(tissue.shape, 1)
            )
            added[tuple(voxels.T)] = contrast * generator.choice([-1, 1])
    return added


def balls(shape: Shape, diameters: Sequence[float]) -> Array:
    """Label a cylinder along the third axis 1, and a ring of balls inside it 2, 3 and so on."""
    offsets = np.moveaxis(np.indices(shape), 0, -1) - (np.array(shape) - 1) / 2
    labels = (np.linalg.norm(offsets[..., :2], axis=-1) < 0.45 * min(shape[:2])).astype(np.intp)
    for number, diameter in enumerate(diameters):
        angle = 2 * np.pi * number / len(diameters)
        centre = np.round(0.26 * min(shape[:2]) * np.array([np.cos(angle), np.sin(angle), 0]))[: len(shape)]
        labels[np.linalg.norm(offsets - centre, axis=-1) <= diameter / 2] = number + 2
    return labels


def diffusion(anatomy: Array, volumes: int) -> tuple[Floats, Array]:
    """Make a diffusion series from a T1-like volume: one b = 0 image, then directions at b = 1000.

    Bright voxels are white matter, with curving fibres, and dark ones are fluid. Also return each volume's
    gradient, as a unit vector or zero.
    """
    level = anatomy / np.quantile(anatomy[anatomy > 0.1 * anatomy.max()], 0.8)
    white, fluid = np.clip((level - 0.7) / 0.25, 0, 1), np.clip((0.65 - level) / 0.35, 0, 1)
    x, y, z = np.indices(anatomy.shape) / 7
    fibres = np.stack([np.sin(y + 0.5 * z), np.cos(0.8 * x - z), np.sin(0.6 * (x + y)) + 0.2], axis=-1)
    fibres /= np.linalg.norm(fibres, axis=-1, keepdims=True)
    heights, turns = np.linspace(0.02, 0.98, volumes - 1), np.arange(volumes - 1) * np.pi * (3 - np.sqrt(5))
    radii = np.sqrt(1 - heights**2)
    gradients = np.vstack([np.zeros(3), np.stack([radii * np.cos(turns), radii * np.sin(turns), heights], axis=1)])
    across = (0.8 - 0.45 * white + 2 * fluid)[..., None] * np.sum(gradients**2, axis=1)
    along = 1.3 * white[..., None] * (fibres @ gradients.T) ** 2
    unweighted = np.clip(level / 0.2, 0, 1) * (120 - 20 * white + 100 * fluid)
    return (unweighted[..., None] * np.exp(-across - along)).astype(np.float32), gradients


def activation(anatomy: Array, frames: int) -> tuple[Floats, Mask, Array]:
    """Make an fMRI series in which cubes of 2 x 2 x 2 voxels rise by 2% in blocks of ten frames.

    Also return the cubes, and the design, which is 1 during a block.
    """
    is_in_cube = (np.indices(anatomy.shape) - 4) % 8 < 2
    active = is_in_cube.all(axis=0) & (anatomy > 0.3 * anatomy.max())
    design = np.arange(frames) // 10 % 2
    return (anatomy[..., None] * (1 + 0.02 * active[..., None] * design)).astype(np.float32), active, design
