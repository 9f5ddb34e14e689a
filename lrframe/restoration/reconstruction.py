"""`reconstruct`: an image from undersampled k-space, or from a sinogram with few views."""

import os
from collections.abc import Sequence
from pathlib import Path

from lrframe._core.arrays import Array
from lrframe.denoising.inputs import ImageLike, as_image
from lrframe.engine import Progress
from lrframe.errors import InputError
from lrframe.restoration.kspace.files import is_raw, read_raw
from lrframe.restoration.kspace.scan import Scan, arranged
from lrframe.restoration.kspace.solving import solve
from lrframe.restoration.operators import PipelineLike, Restored, check_sigma
from lrframe.restoration.sinograms import from_sinogram


def reconstruct(
    measured: ImageLike,
    *,
    axes: str | None = None,
    angles: Sequence[float] | Array | None = None,
    arc: float | None = None,
    sigma: float | None = None,
    pipeline: PipelineLike | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Restored:
    """Reconstruct an image from k-space or a sinogram. What the data leave open is inferred, not measured.

    Parameters
    ----------
    measured : array or path
        If complex, Cartesian k-space: centred, zero where not acquired, and (read, phase, coil), (read, phase, slice,
        coil) in 3-D, or (read, phase, slice, coil, frame). A file may also be ISMRMRD, fastMRI's HDF5 or BART's .cfl.
        The image is complex, and scaled for an orthonormal FFT and coil maps of unit norm. HDF5 needs the kspace extra.

        If real, a parallel-beam sinogram, (detector, view), as from `skimage.transform.radon`. The axis of rotation
        meets detector ``n // 2``. The slice is n x n, with pixels as wide as a detector, and zero outside the circle.
    axes : str
        For k-space in another order, a letter for each axis: x for the readout, y and z for phase encodings, s for
        separate slices, c for coils and t for frames.
    angles : one number for each view of a sinogram
        In degrees. Default: evenly spread from 0 up to `arc`.
    arc : number
        In degrees. Default: 180.
    pipeline : name, path or Pipeline
        Default: ``"kspace"`` for k-space, and ``"restoration"`` for a sinogram.
    sigma, workers, progress
        As for `restore`.

    Examples
    --------
    >>> from skimage.transform import radon
    >>> sinogram = radon(np.pad(phantoms.head((32, 32)), 8), np.arange(0, 180, 9))
    >>> lrframe.reconstruct(sinogram).data.shape
    (48, 48)
    """
    check_sigma(sigma)
    if isinstance(measured, str | os.PathLike) and is_raw(Path(measured)):
        scan = read_raw(Path(measured), axes)
    elif (values := as_image(measured, None, None).data).dtype.kind == "c":
        scan = Scan(arranged(values, axes))
    elif axes:
        raise InputError(f"--axes is for k-space, which is complex, but the values are {values.dtype}")
    else:
        return from_sinogram(values, angles, arc, sigma, pipeline or "restoration", workers, progress)
    if angles is not None or arc is not None:
        raise InputError("angles are for a sinogram, which is real, but this is k-space")
    return solve(scan, sigma, pipeline or "kspace", workers, progress or (lambda share: None))
