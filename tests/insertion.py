"""Balls of a known significance put into real scans, and the features that real scans have of their own."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal

import lrframe
from tests.support import data_file

SIGNIFICANCE = 8.0
_LEAST_BALLS, _MOST_RUNS = 20, 6
_FINE = 9
_NEMA_DIAMETERS, _HOT_IN_NEMA = (10, 13, 17, 22, 28, 37), 4500


@dataclass(frozen=True, eq=False)
class Site:
    """A part of a scan, with some even tissue."""

    path: str
    modality: str | None
    crop: tuple
    tissue_range: tuple[float, float]
    """Of the tissue's values, under a blur."""
    diameters: tuple[float, ...]
    """In mm, or in pixels where the file gives no size. None is finer than the scanner resolves."""
    noise_power: float = 0
    """The noise's level follows the signal to this power."""

    @functools.cached_property
    def image(self):
        scan = lrframe.load(data_file(self.path))
        return lrframe.Image(scan.data[self.crop].astype(np.float32), scan.affine, modality=self.modality)

    @functools.cached_property
    def tissue(self):
        smooth = ndimage.gaussian_filter(self.image.data, self._in_voxels(1.5 if self.image.data.ndim == 3 else 5))
        is_even = ndimage.morphological_gradient(smooth, self._box(2)) < 0.35 * np.abs(smooth)
        in_range = (smooth > self.tissue_range[0]) & (smooth < self.tissue_range[1])
        return ndimage.minimum_filter(in_range & is_even, self._box(1))

    def balls(self, diameter, *, sign=1, seed=0):
        """Return balls that their matched filter finds at `SIGNIFICANCE`, by its spread over the real tissue."""
        shape, values, tissue = ball(diameter, self.image.voxel_size), self.image.data, 1.0 * self.tissue
        total, count = (ndimage.gaussian_filter(part, self._in_voxels(8)) for part in (values * tissue, tissue))
        mean = total / np.maximum(count, 1e-9)
        level = np.maximum(mean, 1) ** self.noise_power
        fits = signal.convolve(tissue, shape, "same") > 0.95 * shape.sum()
        spread = signal.convolve((values - mean) / level * tissue, shape, "same")[fits].std() / np.sum(shape**2)
        peaks, gaps = np.zeros(values.shape), shape.shape + self._box(4 if values.ndim == 3 else 12)
        for place in np.random.default_rng(seed).permutation(np.argwhere(fits)):
            if fits[*place]:
                peaks[*place] = sign * SIGNIFICANCE * spread * level[*place]
                fits[*map(slice, np.maximum(place - gaps, 0), place + gaps + 1, strict=True)] = False
        return signal.convolve(peaks, shape, "same").round(4).astype(np.float32)

    def contrast_kept(self, *, sign=1, **options):
        """Return, for each diameter, the share of its contrast that each ball keeps."""
        plain, shares = lrframe.denoise(self.image, **options).data, {diameter: [] for diameter in self.diameters}
        for diameter, kept in shares.items():
            for seed in range(_MOST_RUNS):
                added = self.balls(diameter, sign=sign, seed=seed)
                marked = lrframe.denoise(self.image.with_data(self.image.data + added), **options).data
                kept.extend(_shares_kept(added, marked - plain))
                if len(kept) >= _LEAST_BALLS:
                    break
        return shares

    def _in_voxels(self, length):
        """Take a length in the finest voxels to each axis."""
        return length * min(self.image.voxel_size) / np.array(self.image.voxel_size)

    def _box(self, reach):
        return 2 * np.round(self._in_voxels(reach)).astype(int) + 1


SITES = {
    "CT, liver": Site("reference/ct_abdomen.nii.gz", "CT", np.s_[36:140, 90:210, :8], (95, 130), (1, 2, 4, 8, 14)),
    "CT, phantom": Site("noisy/ct_phantom/sharp.nii.gz", "CT", np.s_[60:156, 52:156], (70, 130), (0.5, 1, 2, 4)),
    "PET, liver": Site("dicom/pet_ge/in", "PT", np.s_[28:76, 28:92], (6500, 11000), (7, 10, 15), 0.5),
    "PET, phantom": Site(
        "noisy/pet_nema.nii.gz", "PT", np.s_[100:146, 36:104, :16], (1000, 2200), (7, 10, 15, 22), 0.5
    ),
    "MRI": Site("noisy/t1_mprage.nii.gz", "MR", np.s_[50:140, 50:190, 16:], (375, 440), (1, 2, 3, 5, 8)),
    "OCT, phantom": Site("noisy/oct_phantom.png", "OCT", np.s_[110:440], (30, 140), (1, 3, 5, 9, 15), 1),
    "OCT, skin": Site("noisy/oct_skin.png", "OCT", np.s_[330:560], (10, 40), (1, 3, 5, 9, 15), 1),
}


def ball(diameter, voxel_size):
    """Return the share of each voxel that a ball fills, over the largest share."""
    sides = [2 * int(diameter / 2 / size + 0.5) + 1 for size in voxel_size]
    axes = [(np.arange(_FINE * n) - _FINE * n // 2) * size / _FINE for n, size in zip(sides, voxel_size, strict=True)]
    inside = sum(axis**2 for axis in np.ix_(*axes)) <= diameter**2 / 4
    in_voxels = inside.reshape([length for side in sides for length in (side, _FINE)])
    shares = in_voxels.mean(axis=tuple(range(1, in_voxels.ndim, 2)))
    return shares / shares.max()


def _shares_kept(added, change):
    """Return each ball's contrast in a change to the result, by its matched filter, over what was added."""
    labels, count = ndimage.label(added, np.ones((3,) * added.ndim))
    kept, whole = (ndimage.sum(added * values, labels, np.arange(1, count + 1)) for values in (change, added))
    return kept / whole


def spheres_kept(**options):
    """Return the share of its contrast that each of the NEMA phantom's spheres keeps, by diameter."""
    scan = lrframe.load(data_file("noisy/pet_nema.nii.gz"))
    image = lrframe.Image(scan.data[36:124, 28:108, 8:36], scan.affine, modality="PT")
    hot, _ = ndimage.label(ndimage.gaussian_filter(image.data.astype(float), 1) > _HOT_IN_NEMA)
    by_size = 1 + np.argsort(np.bincount(hot.ravel())[1:])
    places, spheres = np.moveaxis(np.indices(hot.shape), 0, -1), []
    for diameter, centre in zip(_NEMA_DIAMETERS, ndimage.center_of_mass(image.data, hot, by_size), strict=True):
        spheres.append(np.linalg.norm((places - centre) * image.voxel_size, axis=-1) < diameter / 2)
    return dict(zip(_NEMA_DIAMETERS, _own_contrast_kept(image, spheres, options), strict=True))


def lesions_kept(**options):
    """Return the share of its contrast that each plain lesion of multiple sclerosis keeps in FLAIR."""
    scan, marked = (lrframe.load(data_file(f"multi/ms_brain{end}.nii.gz")) for end in ("", "_lesions"))
    labels, count = ndimage.label(marked.data, np.ones((3, 3, 3)))
    image = lrframe.Image(scan.data[..., 3], scan.affine, modality="MR")
    least = SIGNIFICANCE * lrframe.estimate_noise(image).typical_sigma
    lesions = [labels == label for label in range(1, count + 1)]
    plain = [inside for inside in lesions if _contrast(image.data, inside) * np.sqrt(inside.sum()) >= least]
    return _own_contrast_kept(image, plain, options)


def _own_contrast_kept(image, features, options):
    result = lrframe.denoise(image, **options).data
    return [_contrast(result, inside) / _contrast(image.data, inside) for inside in features]


def _contrast(values, inside):
    shell = ndimage.maximum_filter(inside, 7) & ~ndimage.maximum_filter(inside, 3)
    return values[inside].mean() - np.median(values[shell])
