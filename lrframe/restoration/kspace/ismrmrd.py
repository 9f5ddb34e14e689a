"""ISMRMRD's acquisitions, and fastMRI's arrays, which have the same XML header."""

import math
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np

from lrframe._core.arrays import Array, Mask, Shape
from lrframe._core.limits import require_memory
from lrframe.errors import InputError
from lrframe.restoration.kspace.scan import Scan, arranged

# The numbers of an acquisition's flags, counted from 1.
_NOISE, _CALIBRATION, _CALIBRATION_AND_IMAGE, _REVERSED = 19, 20, 21, 22
# Navigators, phase correction, feedback, dummy scans, coil correction and phase stabilisation.
_NO_IMAGE = (_NOISE, 23, 24, 26, 27, 28, 29, 30, 31)
_FRAME_COUNTERS = ("repetition", "phase", "set", "contrast")
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
# In millimetres, and as a cosine.
_PLACE_TOLERANCE, _DIRECTION_TOLERANCE = 0.05, 1e-3


def read_hdf5(path: Path) -> Scan:
    with h5py.File(path, "r") as file:
        require_memory(path.stat().st_size, "reading k-space")
        if isinstance(values := file.get("kspace"), h5py.Dataset):
            return _from_array(values, _Header(file.get("ismrmrd_header")))
        groups = [one for one in file.values() if isinstance(one, h5py.Group) and {"xml", "data"} <= set(one)]
        if len(groups) != 1:
            raise InputError(f"should hold one ISMRMRD data set, not {len(groups)}, or else fastMRI's 'kspace'")
        header = _Header(groups[0]["xml"])
        return _from_lines(groups[0]["data"][:], header)


class _Header:
    """The first encoding that an XML header describes."""

    def __init__(self, stored: h5py.Dataset | None) -> None:
        self._root = ElementTree.fromstring("<none/>" if stored is None else np.ravel(stored[()])[0])
        if (trajectory := self.text("trajectory") or "cartesian") != "cartesian":
            kind = trajectory if trajectory in ("epi", "radial", "goldenangle", "spiral") else "non-Cartesian"
            raise InputError(f"the trajectory is {kind}, and only Cartesian k-space is supported")
        if float(self.text("parallelImaging/multiband/multiband_factor") or 1) > 1:
            raise InputError("several slices were excited at once, which is not supported")

    def text(self, path: str) -> str:
        return self._root.findtext("/".join("{*}" + name for name in f"encoding[1]/{path}".split("/")), "").strip()

    def triple(self, path: str) -> Array:
        """What the header leaves out is 0."""
        return np.array([float(self.text(f"{path}/{axis}") or 0) for axis in "xyz"])

    def grid(self, shape: Shape) -> tuple[Array, Shape]:
        """Return the voxel size of an image of this shape, and how many of its voxels are no oversampling."""
        encoded, wanted = self.triple("encodedSpace/fieldOfView_mm"), self.triple("reconSpace/fieldOfView_mm")
        wanted = np.where(wanted > 0, wanted, encoded)
        if shape[2] == 1:
            encoded[2] = wanted[2]
        sizes = np.where(encoded > 0, encoded / shape, 1)
        return sizes, tuple(np.where(encoded > 0, np.rint(wanted / sizes).clip(1), shape).astype(int).tolist())


def _from_array(stored: h5py.Dataset, header: _Header) -> Scan:
    if stored.dtype.kind != "c" or stored.ndim not in (3, 4):
        raise InputError(f"'kspace' should be complex, (slice, coil, read, phase), not {stored.dtype} {stored.shape}")
    require_memory(stored.nbytes, "reading k-space")
    samples = arranged(stored[()], "scxy" if stored.ndim == 4 else "sxy")
    sizes, shown = header.grid(samples.shape[3:])
    return Scan(samples, np.diag([*sizes, 1]), shown)


def _from_lines(lines: Array, header: _Header) -> Scan:
    noise, lines = lines[_has(lines, _NOISE)], lines[~_has(lines, *_NO_IMAGE)]
    is_calibration = _has(lines, _CALIBRATION) & ~_has(lines, _CALIBRATION_AND_IMAGE)
    is_elsewhere = lines["head"]["encoding_space_ref"] > 0
    if is_calibration.all():
        raise InputError("holds no lines of an image")
    if (is_elsewhere & ~is_calibration).any():
        raise InputError("holds images with several encodings; save each in a file of its own")
    if _has(lines, _REVERSED).any():
        raise InputError("some lines were read backwards, as in EPI, and need a phase correction that lrframe lacks")
    lines, is_calibration = lines[~is_elsewhere], is_calibration[~is_elsewhere]
    # A calibration scan of its own may have another contrast, and so is no part of the image.
    is_apart = is_calibration & (header.text("parallelImaging/calibrationMode") in ("separate", "external"))
    heads, counters = lines["head"], lines["head"]["idx"]
    places, shape = _places(heads, header)
    sizes, shown = header.grid(shape)
    slices, affine = _slices(heads, sizes, shape)
    keys = np.stack([counters[name] for name in _FRAME_COUNTERS], axis=1)
    frames = np.zeros(len(lines), int)
    frames[~is_apart] = np.unique(keys[~is_apart], axis=0, return_inverse=True)[1].ravel()
    places = np.column_stack([slices, frames, places])
    whole = (slices.max() + 1, frames.max() + 1, heads["active_channels"][0], *shape)
    samples = _gridded(lines[~is_apart], places[~is_apart], tuple(map(int, whole)))
    calibration = covariance = None
    if is_apart.any():
        calibration = _gridded(lines[is_apart], places[is_apart], (len(samples), 1, *samples.shape[2:]))[:, 0]
    if len(noise := noise[noise["head"]["active_channels"] == samples.shape[2]]):
        values = np.hstack([_samples(line) for line in noise]).astype(complex)
        covariance = values @ values.conj().T
    return Scan(samples, affine, shown, covariance, calibration)


def _has(lines: Array, *flags: int) -> Mask:
    return lines["head"]["flags"] & np.uint64(sum(1 << (flag - 1) for flag in flags)) > 0


def _samples(line: Array) -> Array:
    head = line["head"]
    values = line["data"].view(np.complex64).reshape(head["active_channels"], head["number_of_samples"])
    return values[:, head["discard_pre"] : values.shape[1] - int(head["discard_post"])]


def _places(heads: Array, header: _Header) -> tuple[Array, Shape]:
    """Return where in (x, y, z) each line starts, and the header's matrix, enlarged if they do not fit in it."""
    matrix, counts = header.triple("encodedSpace/matrixSize").astype(int), heads["number_of_samples"].astype(int)
    centres = np.where(heads["center_sample"] > 0, heads["center_sample"], counts // 2)
    firsts, lasts = [heads["discard_pre"] - centres], [counts - 1 - heads["discard_post"] - centres]
    for axis in (1, 2):
        centre = int(header.text(f"encodingLimits/kspace_encoding_step_{axis}/center") or 0) or matrix[axis] // 2
        steps = heads["idx"][f"kspace_encode_step_{axis}"].astype(int) - centre
        firsts, lasts = [*firsts, steps], [*lasts, steps]
    shape = np.max([matrix, -2 * np.min(firsts, axis=1), 2 * np.max(lasts, axis=1) + 1], axis=0)
    return np.transpose(firsts) + shape // 2, tuple(shape.tolist())


def _gridded(lines: Array, places: Array, shape: Shape) -> Array:
    """Put each line in its place, and average those that share one."""
    require_memory(8.0 * math.prod(shape), "reading k-space")
    samples = np.zeros(shape, np.complex64)
    _, which, counts = np.unique(places[:, [0, 1, 3, 4]], axis=0, return_inverse=True, return_counts=True)
    for line, (number, frame, x, y, z), count in zip(lines, places, counts[which.ravel()].tolist(), strict=True):
        values = _samples(line)
        samples[number, frame, :, x : x + values.shape[1], y, z] += values / count
    return samples


def _slices(heads: Array, sizes: Array, shape: Shape) -> tuple[Array, Array]:
    """Return each line's slice, counted along the slices' normal, and the affine."""
    _, firsts, numbers = np.unique(heads["idx"]["slice"], return_index=True, return_inverse=True)
    directions = np.stack([heads[f"{name}_dir"][firsts] for name in ("read", "phase", "slice")], axis=-1)
    if not abs(np.linalg.det(directions[0])) > 0.5:
        return numbers, np.diag([*sizes, 1])
    order = np.argsort(heads["position"][firsts] @ directions[0, :, 2], kind="stable")
    centres, affine = heads["position"][firsts][order].astype(float), np.eye(4)
    affine[:3, :3], steps = directions[0] * sizes, np.diff(centres, axis=0)
    if np.ptp(directions, axis=0).max() > _DIRECTION_TOLERANCE or (np.abs(steps - steps[:1]) > _PLACE_TOLERANCE).any():
        raise InputError("the slices are not parallel and evenly spaced; save each stack in a file of its own")
    if steps.any():
        affine[:3, 2] = steps.mean(axis=0)
    affine[:3, 3] = centres[0] - affine[:3, :3] @ (np.array(shape) // 2)
    return np.argsort(order)[numbers], _LPS_TO_RAS @ affine
