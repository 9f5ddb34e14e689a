import functools
import os
import subprocess
import sys
import time

import bm3d
import bm4d
import numpy as np

import lrframe
from lrframe import phantoms
from tests.support import DATA

# bm4d 4.2.5 still calls it when given a spectrum.
np.trapz = np.trapezoid  # noqa: NPY201


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def measured(words, folder, **environment):
    """Run a command of lrframe, and return its seconds and its peak memory in MB."""
    # A child's peak memory starts from its parent's, so a small process in between reports it.
    measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], stdout=s.DEVNULL, check=True); "
    measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    command = [sys.executable, "-c", measure, sys.executable, "-m", "lrframe", *words]
    kilobytes, seconds = timed(subprocess.check_output, command, cwd=folder, env=os.environ | environment)
    return seconds, round(int(kilobytes) * 1024 / 1e6)


def ours(image, **options):
    """Return the result and its time. A first run on a corner loads the kernels."""
    _load_kernels()
    return timed(lrframe.denoise, image, **options)


def quickest(image, runs=5, **options):
    """Return the denoised values, and the least time of some runs."""
    result, seconds = min((timed(lrframe.denoise, image, **options) for _ in range(runs)), key=lambda run: run[1])
    return result.data, seconds


@functools.cache
def _load_kernels():
    lrframe.denoise(phantoms.with_noise(phantoms.head((24, 24, 24)), 10))


def peer(noisy, sigma):
    return timed(bm4d.bm4d if noisy.ndim == 3 else bm3d.bm3d, noisy, sigma)


@functools.cache
def reference(name):
    return lrframe.load(DATA / name)


def brainweb():
    return reference("reference/brainweb_t1.nii.gz").data


def colin():
    return reference("reference/colin27_t1.nii.gz").data


@functools.cache
def peer_on_brainweb(percent):
    noisy = phantoms.with_noise(brainweb(), 2.55 * percent, rng=percent)
    return noisy, *peer(noisy, 2.55 * percent)


def heading(*columns):
    print("\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def joined(values, form):
    return " / ".join(format(value, form) for value in values)
