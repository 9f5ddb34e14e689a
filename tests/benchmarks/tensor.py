"""Whole-volume methods beside TensorLy, plain NumPy, JPEG 2000 and biharmonic inpainting."""

import tempfile
import tracemalloc

import imagecodecs
import numpy as np
from scipy import ndimage
from skimage.restoration import inpaint_biharmonic
from tensorly.decomposition import tucker

import lrframe
from lrframe import phantoms, tensor
from tests.benchmarks.common import brainweb, heading, joined, measured, reference, row, timed
from tests.support import DATA, rms


def decompositions():
    series = reference("noisy/dwi_philips/dwi.nii.gz").data
    heading("array", "ranks", "seconds", "speed over TensorLy's `tucker`", "error / TensorLy's")
    for name, array, ranks in [("BrainWeb", brainweb(), [60] * 3), ("diffusion series", series, [40, 40, 5, 10])]:
        array = array.astype(np.float32)
        (theirs, peer_seconds), (found, seconds) = timed(tucker, array, ranks), timed(tensor.hooi, array, ranks)
        error = found.error(array) * rms(array) / rms(theirs.to_tensor() - array)
        row(name, joined(ranks, "d"), f"{seconds:.2f}", f"{peer_seconds / seconds:.0f}x", f"{error:.4f}")
    array = phantoms.with_noise(ndimage.zoom(brainweb(), 2.2, order=1), 5)
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/large.npy", array)
        tracemalloc.start()
        found, seconds = timed(tensor.incremental_hosvd, f"{folder}/large.npy", 60, block_bytes=16e6)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    heading("incremental HOSVD at rank 60", "seconds", "peak MB of arrays", "error / the batch result's")
    ratio = found.error(array) / tensor.hooi(array, 60).error(array)
    row(f"a file of {array.nbytes / 1e6:.0f} MB", f"{seconds:.1f}", f"{peak / 1e6:.0f}", f"{ratio:.4f}")


def plain_mpca(samples, ranks):
    """The paper's MPCA, with one round after its start."""

    def basis(array, mode):
        unfolded = np.moveaxis(array, mode, 0).reshape(array.shape[mode], -1)
        return np.linalg.eigh(unfolded @ unfolded.T)[1][:, -ranks[mode - 1] :]

    centred, modes = samples - samples.mean(axis=0), range(1, samples.ndim)
    bases = {mode: basis(centred, mode) for mode in modes}
    for mode in modes:
        projected = centred
        for other in set(modes) - {mode}:
            projected = np.moveaxis(np.tensordot(projected, bases[other], (other, 0)), -1, other)
        bases[mode] = basis(projected, mode)
    return bases


def reduction():
    pictures = [reference(f"set12/{number:02}.png").data for number in range(1, 13)]
    large = np.array([ndimage.zoom(picture.astype(np.float32), 3000 / len(picture), order=1) for picture in pictures])
    samples = np.ascontiguousarray(np.moveaxis(phantoms.with_noise(large, 3).reshape(4, 3, 3000, 3000), 1, -1))
    ranks = (300, 300, 3)
    peer_seconds = timed(plain_mpca, samples, ranks)[1]
    heading("four images of 3000 x 3000 x 3, to 300 x 300 x 3", "seconds", "share of plain MPCA's", "reserved rate")
    for estimator in (tensor.MPCA(ranks), tensor.EMPCA(ranks)):
        seconds = timed(estimator.fit, samples)[1]
        row(
            f"`{type(estimator).__name__}`",
            f"{seconds:.1f}",
            f"{seconds / peer_seconds:.2f}",
            f"{estimator.reserved_rate_:.4f}",
        )


def jpeg2000_bytes(array, error):
    """Code each slice at one PSNR, found so that the whole array has the error."""
    depth = np.uint8 if np.ptp(array) < 256 else np.uint16
    slices = np.ascontiguousarray(np.moveaxis(array.reshape(*array.shape[:2], -1) - array.min(), 2, 0), depth)
    decibels = 20 * np.log10(np.iinfo(depth).max / (error * rms(array)))
    for _ in range(4):
        coded = [imagecodecs.jpeg2k_encode(one, level=decibels, reversible=False, codecformat="j2k") for one in slices]
        found = rms(np.array([imagecodecs.jpeg2k_decode(one) for one in coded], float) - slices) / rms(array)
        decibels += 20 * np.log10(found / error)
    return sum(map(len, coded)), found


def compression():
    names = {
        "BrainWeb": "reference/brainweb_t1",
        "Colin27": "reference/colin27_t1",
        "Siemens T1": "noisy/t1_siemens",
        "CT, 12 thick slices": "reference/ct_abdomen",
        "diffusion series": "noisy/dwi_philips/dwi",
        "fMRI series": "noisy/fmri_siemens",
    }
    lrframe.compress(phantoms.head((20, 20, 20)), error=0.1)
    heading("scan", "times smaller than .nii.gz, at 0.03 / 0.01", "than JPEG 2000", "seconds to compress / decompress")
    for name, file in names.items():
        image, runs = reference(f"{file}.nii.gz"), []
        for error in (0.03, 0.01):
            size, reached = jpeg2000_bytes(image.data.astype(float), error)
            runs.append(
                (lrframe.compress(image, error=error).ratio, size / len(lrframe.compress(image, error=reached).content))
            )
        compressed, seconds = timed(lrframe.compress, image, error=0.03)
        times = seconds, timed(lrframe.decompress, compressed.content)[1]
        row(name, *(joined(column, ".1f") for column in np.transpose(runs)), joined(times, ".2f"))
    with tempfile.TemporaryDirectory() as folder:
        words = [
            ["compress", DATA / "reference/brainweb_t1.nii.gz", "a.lrz", "--error", "0.03"],
            ["decompress", "a.lrz", "a.nii.gz"],
        ]
        print(
            "\nThe commands on BrainWeb: {:.1f} s and {} MB; {:.1f} s and {} MB.".format(
                *(n for w in words for n in measured(w, folder))
            )
        )


def completion():
    clean = brainweb().astype(np.float32)
    missing = np.random.default_rng(0).random(clean.shape) < 0.5
    crop = np.s_[60:100, 90:130, 70:110]
    theirs, peer_seconds = timed(inpaint_biharmonic, (clean * ~missing)[crop], missing[crop])
    peer_error = rms((theirs - clean[crop])[missing[crop]])
    heading("half of the voxels missing", "dB over biharmonic on the crop", "held-out / true error", "seconds")
    row("biharmonic, a crop of 40³", "", "", f"{peer_seconds:.1f}")
    for label, part, method in [
        ("`global`, the crop", crop, "global"),
        ("`auto`, the crop", crop, "auto"),
        ("`auto`, all of BrainWeb", ..., "auto"),
    ]:
        done, seconds = timed(lrframe.complete, clean[part], mask=missing[part], method=method)
        errors = done.data - clean[part]
        margin = 20 * np.log10(peer_error / rms((errors[crop] if part is ... else errors)[missing[crop]]))
        row(label, f"{margin:+.1f}", f"{done.rms_error / rms(errors[missing[part]]):.2f}", f"{seconds:.1f}")
    series = reference("noisy/dwi_philips/dwi.nii.gz").data.astype(np.float32)
    dropped = np.zeros(series.shape, bool)
    dropped[:, :, 3, 9] = True
    error = rms((lrframe.complete(series, mask=dropped).data - series)[dropped])
    interpolated = rms(series[:, :, [2, 4], 9].mean(axis=-1) - series[:, :, 3, 9])
    print(f"\nA dropped diffusion slice has {error / interpolated:.2f} of interpolation's error.")


SECTIONS = {
    "decompositions": decompositions,
    "reduction": reduction,
    "compression": compression,
    "completion": completion,
}
