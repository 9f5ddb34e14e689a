"""Tuning and cohorts."""

import functools
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import lrframe
from lrframe import phantoms
from lrframe.engine import Grid
from lrframe.metrics import psnr
from lrframe.plugin import Exploration
from lrframe.plugin.registry import installed
from lrframe.tuning.space import Space
from lrframe.validation import load_suite, scanners
from lrframe_plugins.similarity import Knn
from lrframe_plugins.tuners import Hybrid, Random
from tests.benchmarks.common import brainweb, colin, heading, measured, ours, reference, row, timed
from tests.benchmarks.real_noise import score
from tests.repeats import SUITE
from tests.support import DATA, one_stage

POOR = one_stage(similarity=Knn(group_size=24, search_radius=3), patch_size=2)
TRIALS = 12


def tuning_cases():
    def filtered(clean, sigma, kind, amount):
        return scanners.mri(clean, sigma, response=scanners.transfer(clean.shape, kind, amount), rng=3)

    head, other = brainweb()[100:164, 60:124, 70:118], colin()[58:122, 35:99, 50:98]
    retina, chest = reference("reference/retina.png").data[150:470, 50:370], reference("reference/xray_chest.png").data
    return {
        "BrainWeb, 3%": scanners.mri(head, 7.65),
        "BrainWeb, 9% Rician": scanners.mri(head, 23, coils=1),
        "BrainWeb, blurred": filtered(head, 12, "blur", 0.7),
        "BrainWeb, a third, in crops": scanners.mri(brainweb()[:, :, 60:120], 12.75),
        "Colin27, 5%": scanners.mri(other, 6),
        "Colin27, zero-filled": filtered(other, 6, "zero-fill", 0.5),
        "Colin27, varying": scanners.mri(other, 6 * scanners.ramp(other.shape, 3)),
        "retina": scanners.mri(retina, 10),
        "retina, blurred": filtered(retina, 8, "blur", 0.6),
        "chest X-ray": scanners.mri(chest[50:370, 50:370], 1000),
        "Barbara": scanners.mri(reference("set12/09.png").data[:320, 192:], 25),
        "diffusion": scanners.mri(phantoms.diffusion(head[::2, ::2, ::2], 30)[0], 5),
    }


def simulated_scans():
    """Yield each case's name, its noisy image, and a function that gives a result's true score in dB."""
    for name, (truth, noisy) in tuning_cases().items():
        yield name, noisy, functools.partial(psnr, truth, mask=truth > 10)


def repeated_scans():
    os.environ.setdefault("LRFRAME_DATA", str(DATA))
    for settings in load_suite(SUITE).images:
        subject = settings.subject()
        yield settings.label, subject.image, lambda values, subject=subject: -20 * np.log10(score(subject, values))


def blind_tuning(noisy, true_score):
    """Return the true gain from `default`, that from a poor start, and how far that is under the best candidate."""

    def scored(pipeline):
        return true_score(ours(noisy, pipeline=pipeline)[0].data)

    from_default = scored(lrframe.tune(noisy, trials=TRIALS).pipeline) - scored("default")
    found = lrframe.tune(noisy, pipeline=POOR, trials=TRIALS)
    scores = {index: scored(trial.pipeline) for index, trial in enumerate(found.trials) if trial.status == "scored"}
    return from_default, scores[found.chosen] - scores[0], max(scores.values()) - scores[found.chosen]


def tuning():
    heading("case", "dB gained from `default`", "dB gained from a poor start", "dB under the best candidate")
    for name, noisy, true_score in itertools.chain(repeated_scans(), simulated_scans()):
        row(name, *map(format, blind_tuning(noisy, true_score), ("+.2f", "+.2f", ".2f"), strict=True))


def tuning_time():
    noisy = phantoms.with_noise(brainweb(), 12.75)
    ratio = timed(lrframe.tune, noisy)[1] / ours(noisy)[1]
    print(f"\n30 trials on BrainWeb take {ratio:.1f} times one `default` run.")


def trials_needed(tuner, table, seed):
    """Count the trials until one is within 0.05 dB of the table's best, from a random start."""
    points = [tuple(np.random.default_rng(seed).integers(table.shape))]
    while table[points[-1]] > table.min() + 0.05:
        losses = table[tuple(np.transpose(points))]
        exploration = Exploration(table.shape, (True,) * table.ndim, np.array(points), losses - losses[0], 30, seed)
        points.append(tuner.checked_proposal(exploration))
    return len(points)


def tuners():
    heading("space", "points", "mean trials: `hybrid` / `random`")
    volume, picture = brainweb()[110:142, 70:102, 70:102], reference("set12/05.png").data[64:192, 64:192]
    two_stages = lrframe.denoise(phantoms.with_noise(volume, 12), sigma=12).pipeline.override(
        {"step": 3, "similarity.search_radius": 3}
    )
    for name, clean, start in [
        ("one stage, Monarch", picture, one_stage()),
        ("two stages, BrainWeb", volume, two_stages),
    ]:
        noisy, space = (
            phantoms.with_noise(clean, 12),
            Space(start, None, Grid(clean.shape, (1,) * clean.ndim), installed()),
        )
        sizes = [len(one.values) for one in space.dimensions]
        pipelines = (
            space.pipeline(space.values(point)).replace(record=None) for point in itertools.product(*map(range, sizes))
        )
        table = np.reshape([-psnr(clean, ours(noisy, pipeline=one, sigma=12)[0].data) for one in pipelines], sizes)
        means = [np.mean([trials_needed(tuner, table, seed) for seed in range(30)]) for tuner in (Hybrid(), Random())]
        row(name, table.size, "{:.1f} / {:.1f}".format(*means))


LOOP = """
import pathlib, lrframe
for path in pathlib.Path("in").iterdir():
    lrframe.save(lrframe.denoise(lrframe.load(path)).image, pathlib.Path("loop", path.name))
"""


def batch():
    heading("scans of 32 x 32 x 24", "seconds", "share of a plain loop's time", "peak MB")
    clean = phantoms.head((32, 32, 24))
    for count in (100, 1000):
        with tempfile.TemporaryDirectory() as folder:
            for name in ("in", "loop"):
                Path(folder, name).mkdir()
            for number in range(count):
                lrframe.save(lrframe.Image(phantoms.with_noise(clean, 10, rng=number)), f"{folder}/in/{number}.nii.gz")
            seconds, megabytes = measured(["batch", "-q", "in", "out"], folder)
            loop = timed(subprocess.run, [sys.executable, "-c", LOOP], cwd=folder, check=True)[1]
            row(count, f"{seconds:.1f}", f"{seconds / loop:.2f}", megabytes)


SECTIONS = {"tuning": tuning, "tuning-time": tuning_time, "tuners": tuners, "batch": batch}
