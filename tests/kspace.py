"""Simulated k-space, and BART as the peer."""

import resource
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import fft
from sigpy.mri import birdcage_maps

from lrframe import phantoms
from tests.support import rms


def transformed(values, axes=(0, 1), transform=fft.fftn):
    return fft.fftshift(transform(fft.ifftshift(values, axes), axes=axes, norm="ortho"), axes)


def simulated(truth, sigma=0, coils=8, seed=0):
    """Return (read, phase[, slice], coil) k-space. The truth is given a smooth phase."""
    maps = birdcage_maps((coils, *truth.shape[::-1])).T
    x, y = np.indices(truth.shape)[:2] / len(truth) * 2
    image = truth * np.exp(1j * (x + np.sin(2 * y))) / np.linalg.norm(maps, axis=-1)
    clean = transformed(maps * image[..., None], tuple(range(truth.ndim)))
    return phantoms.with_noise(clean.real, sigma, rng=2 * seed) + 1j * phantoms.with_noise(
        clean.imag, sigma, rng=2 * seed + 1
    )


def regular(count, central, step=4, shift=0):
    lines = np.arange(count) - count // 2
    return ((lines + shift) % step == 0) | (np.abs(lines + 0.5) < central / 2)


def random_quarter(count, central):
    """A quarter of the lines, with the central ones among them, and denser near those."""
    lines = regular(count, central, step=count)
    odds = (1 - np.abs(np.arange(count) - count // 2) / (count / 2 + 1)) ** 1.5 * ~lines
    lines[np.random.default_rng(0).choice(count, count // 4 - central, False, odds / odds.sum())] = True
    return lines


def write_cfl(stem, values):
    Path(f"{stem}.hdr").write_text(f"# Dimensions\n{' '.join(map(str, values.shape))}\n")
    values.astype(np.complex64).T.tofile(f"{stem}.cfl")


def bart(words, *arrays):
    """Return a command's result and its CPU seconds."""
    with tempfile.TemporaryDirectory() as folder:
        names = [f"{folder}/{number}" for number in range(len(arrays) + 1)]
        for name, values in zip(names, arrays, strict=False):
            write_cfl(name, values)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(["bart", *words.split(), *names], check=True, capture_output=True)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        shape = [int(word) for word in Path(f"{names[-1]}.hdr").read_text().splitlines()[1].split()]
        return np.fromfile(f"{names[-1]}.cfl", np.complex64).reshape(shape[:4], order="F"), seconds


def scaled_error(result, truth):
    """Compare magnitudes at the scale that suits the result best, since BART has a scale of its own."""
    sizes = np.abs(result).reshape(truth.shape).astype(float)
    return rms(sizes * np.vdot(sizes, truth) / np.vdot(sizes, sizes) - truth)
