"""How the work scales with threads, instruction sets and the size of a scan."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import lrframe
from lrframe import phantoms
from tests.benchmarks import scans
from tests.benchmarks.common import brainweb, heading, joined, measured, quickest, row
from tests.support import rms

TARGETS = {
    "this processor": {},
    "AVX2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+sse4.2,+bmi,+bmi2"},
    "generic": {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
}
TIMED_RUN = """
import timeit, numpy, lrframe
noisy, results = numpy.load("in.npy"), []
print(min(timeit.repeat(lambda: results.append(lrframe.denoise(noisy).data), number=1, repeat=3)))
numpy.save("out.npy", results[0])
"""
SAMPLES_A_SECOND = 200
WATCHED_RUN = """
import pathlib, sys, time, lrframe
image, options = lrframe.load("in.nii"), {"pipeline": sys.argv[1], "sigma": float(sys.argv[2]) or None}

def watched():
    start = time.perf_counter()
    while time.perf_counter() < start + 10:
        lrframe.denoise(image, workers=1, **options)
    return time.perf_counter() - start

# With two workers, whatever the calling thread still does is serial. The first run loads the kernels.
for _ in range(2):
    own, everyone = time.thread_time(), time.process_time()
    lrframe.denoise(image, workers=2, **options)
share = (time.thread_time() - own) / (time.process_time() - everyone)
pathlib.Path("figures.txt").write_text(f"{watched()} {share}")
"""


def threads():
    cores, head = len(os.sched_getaffinity(0)), phantoms.with_noise(brainweb(), 12.75)
    counts = sorted({min(2**power, cores) for power in range(7)})
    cases = [(f"BrainWeb, `{name}`", head, {"pipeline": name, "sigma": 12.75}) for name in ("fast", "default", "best")]
    cases += [("BrainWeb, `default`, nothing given", head, {})]
    cases += [("half a mammogram, `default`, nothing given", scans.mammogram(2048), {})]
    heading("run", "seconds on one thread", f"speed-up on {joined(counts[1:], 'd')} threads")
    for name, image, options in cases:
        seconds = np.array([quickest(image, 2 + count // 4, workers=count, **options)[1] for count in counts])
        row(name, f"{seconds[0]:.2f}", joined(seconds[0] / seconds[1:], ".1f"))


def serial():
    head = lrframe.Image(phantoms.with_noise(brainweb(), 12.75))
    cases = [(f"BrainWeb, `{preset}`, sigma given", head, preset, 12.75) for preset in ("fast", "default", "best")]
    cases += [("BrainWeb, `default`", head, "default", 0)]
    cases += [("BrainWeb without its air, `default`", head.with_data(head.data * (brainweb() > 10)), "default", 0)]
    cases += [("half a mammogram, `default`", scans.mammogram(2048), "default", 0)]
    cases += [("diffusion, 140 x 140 x 48 x 32, `default`", scans.diffusion(32, 48), "default", 0)]
    heading("run", "holds the lock", "in the calling thread", "speed-up allowed on 16 / 64 cores")
    for name, image, preset, sigma in cases:
        with tempfile.TemporaryDirectory() as folder:
            lrframe.save(image, f"{folder}/in.nii")
            watch = f"py-spy record --gil --nonblocking --rate {SAMPLES_A_SECOND} --format raw --output stacks.txt --"
            # Its exit status says nothing: it may fail to wait for a program that has already ended.
            command = [*watch.split(), sys.executable, "-c", WATCHED_RUN, preset, str(sigma)]
            subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=False)
            seconds, calling = map(float, Path(folder, "figures.txt").read_text().split())
            stacks = Path(folder, "stacks.txt").read_text().splitlines()
        locked = sum(int(stack.split()[-1]) for stack in stacks if "watched (" in stack) / SAMPLES_A_SECOND / seconds
        # Amdahl's law. The calling thread's own Python counts twice, so this errs on the low side.
        allowed = [1 / (locked + calling + (1 - locked - calling) / cores) for cores in (16, 64)]
        row(name, f"{locked:.1%}", f"{calling:.1%}", joined(allowed, ".0f"))


def targets():
    heading("compiled for", "time / this processor's", "rms difference / sigma")
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/in.npy", phantoms.with_noise(brainweb()[:, :, 60:120], 12.75))
        runs = {}
        for name, settings in TARGETS.items():
            seconds = subprocess.check_output(
                [sys.executable, "-c", TIMED_RUN], cwd=folder, env=os.environ | settings | {"NUMBA_CACHE_DIR": folder}
            )
            runs[name] = float(seconds), np.load(f"{folder}/out.npy")
    own_seconds, own = runs.pop("this processor")
    for name, (seconds, result) in runs.items():
        row(name, f"{seconds / own_seconds:.2f}", f"{rms(result - own) / 12.75:.1e}")


def scale():
    heading("scan", "MB as float32", "seconds", "time / that of half the scan", "peak MB", "three arrays and 500 MB")
    for name, make, size in [
        ("CT, 512 x 512 x 700", scans.ct, 700),
        ("diffusion, 140 x 140 x 96 x 200", lambda slices: scans.diffusion(200, slices), 96),
        ("mammogram, 4096 x 3328", scans.mammogram, 4096),
    ]:
        runs = []
        for part in (size // 2, size):
            with tempfile.TemporaryDirectory() as folder:
                lrframe.save(image := make(part), f"{folder}/in.nii")
                megabytes = 4 * image.data.size / 1e6
                del image
                runs.append(measured(["denoise", "-q", "in.nii", "out.nii"], folder))
        (half, _), (seconds, peak) = runs
        row(name, f"{megabytes:.0f}", f"{seconds:.0f}", f"{seconds / half:.2f}", peak, f"{3 * megabytes + 500:.0f}")


SECTIONS = {"threads": threads, "serial": serial, "targets": targets, "scale": scale}
