"""Undersampled k-space beside BART."""

import tempfile
import time
from pathlib import Path

import numpy as np

import lrframe
from tests.benchmarks.common import brainweb, colin, heading, joined, measured, row
from tests.kspace import bart, random_quarter, regular, scaled_error, simulated, transformed
from tests.support import DATA

WEIGHTS = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)
# By the number of lines: how many central ones go with every fourth, and how many are among a random quarter.
CENTRAL = {224: (24, 18), 128: (20, 14), 64: (16, 10)}


def best_of_bart(kspace, truth, weights=WEIGHTS):
    """Return BART's best result, and the CPU seconds of one run of ecalib and of pics."""
    kspace = kspace.reshape(*kspace.shape[:2], -1, kspace.shape[-1])
    maps, calibrating = bart("ecalib -m1", kspace)
    runs = [bart(f"pics -S -l1 -i 100 -r {weight}", kspace, maps) for weight in weights]
    result, solving = min(runs, key=lambda run: scaled_error(run[0], truth))
    return result, calibrating, solving


def _compare(name, kspace, truth, weights=WEIGHTS):
    kspace, start = kspace.astype(np.complex64), time.process_time()
    result = lrframe.reconstruct(kspace, workers=1).data
    seconds = time.process_time() - start
    peer, *times = best_of_bart(kspace, truth, weights)
    gain = 20 * np.log10(scaled_error(peer, truth) / scaled_error(result, truth))
    row(name, f"{gain:+.1f}", f"{seconds:.2f}", joined(times, ".2f"))


def _scans():
    for name, head, sigma in [("BrainWeb", brainweb(), 2), ("Colin27", colin(), 5)]:
        truth = np.pad(head[..., 90], ((5, 6), (3, 4))).astype(float)
        yield f"{name}, 8 simulated coils, noise {sigma}", simulated(truth, sigma), truth
    for name, file in [("brain, 16 coils", "brain_16"), ("brain, 2 coils", "brain_2"), ("ball, 32 coils", "sphere_32")]:
        full = np.load(DATA / "kspace" / f"{file}.npz")["kspace"] * 1e6
        maps = bart("ecalib -m1", full[:, :, None])[0][:, :, 0]
        yield f"a real {name}", full, np.abs(np.sum(maps.conj() * transformed(full, transform=np.fft.ifftn), axis=-1))


def kspace():
    heading("slice", "dB over BART", "CPU seconds", "BART's: ecalib / pics")
    for number, (name, full, truth) in enumerate(_scans()):
        if not number:
            lrframe.reconstruct(full)
        count = full.shape[1]
        _compare(f"{name}, every fourth line", full * regular(count, CENTRAL[count][0])[:, None], truth)
        _compare("the same, a random quarter", full * random_quarter(count, CENTRAL[count][1])[:, None], truth)
    truth, (y, z) = np.pad(colin()[::3, ::3, 20:140:3], ((1, 2), (3, 4), (0, 0))).astype(float), np.indices((80, 40))
    sampled = (y % 2 + z % 2 == 0) | ((np.abs(y - 40) < 9) & (np.abs(z - 20) < 9))
    _compare("Colin27 in 3-D, 2 x 2", simulated(truth, 3) * sampled[..., None], truth, WEIGHTS[2:5])

    heading("the whole command, 8 coils", "k-space, MB", "seconds", "peak MB")
    for part in (np.s_[:, :, 90], np.s_[:, :, 80:96], np.s_[:, :, 64:112]):
        values = simulated(colin()[part].astype(float), 2).astype(np.complex64)
        values[:, ~regular(217, 24)] = 0
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder, "in.npy"), values)
            seconds, peak = measured(["reconstruct", "in.npy", "out.nii", "-q"], folder)
        row(" x ".join(map(str, values.shape[:-1])), round(values.nbytes / 1e6), f"{seconds:.0f}", peak)
