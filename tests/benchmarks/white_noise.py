"""The presets beside bm4d and bm3d under white noise."""

import os
import tempfile

import numpy as np
from matplotlib.figure import Figure

import lrframe
from lrframe import phantoms
from lrframe.metrics import contrast_kept, psnr
from lrframe.noise import Noise
from tests.benchmarks.common import (
    brainweb,
    colin,
    heading,
    joined,
    measured,
    ours,
    peer,
    peer_on_brainweb,
    reference,
    row,
)

PRESETS = ("fast", "default", "best")
LEVELS = (1, 3, 5, 9)


def compare(clean, sigmas, *, voxel_size=None, mask=None, presets=PRESETS, peer_runs=None):
    """Return each preset's margin in dB at each level, its speed over the peer's, and the peer's PSNR and time."""
    margins, seconds, scores, peer_seconds = [], np.zeros(len(presets)), [], 0
    for level, sigma in enumerate(sigmas):
        noisy = peer_runs[level][0] if peer_runs else phantoms.with_noise(clean, sigma, rng=100 + level)
        theirs, took = peer_runs[level][1:] if peer_runs else peer(noisy, sigma)
        runs = [ours(noisy, pipeline=preset, sigma=sigma, voxel_size=voxel_size) for preset in presets]
        scores.append(psnr(clean, theirs, mask=mask))
        margins.append([psnr(clean, result.data, mask=mask) - scores[-1] for result, _ in runs])
        seconds += [run_seconds for _, run_seconds in runs]
        peer_seconds += took
    return np.transpose(margins), peer_seconds / seconds, scores, peer_seconds / len(sigmas)


def whole_brainweb():
    clean, sigmas = brainweb(), [2.55 * percent for percent in LEVELS]
    runs = list(map(peer_on_brainweb, LEVELS))
    margins, speeds, scores, seconds = compare(clean, sigmas, mask=clean > 10, peer_runs=runs)
    heading("method", "dB at 1 / 3 / 5 / 9%", "mean", "time")
    row("bm4d", joined(scores, ".2f"), f"{np.mean(scores):.2f}", f"{seconds:.0f} s")
    for preset, margin, speed in zip(PRESETS, margins, speeds, strict=True):
        row(f"`{preset}`", joined(margin, "+.2f"), f"{margin.mean():+.2f}", f"{speed:.0f}x as fast")
    if picture := os.environ.get("LRFRAME_PLOT"):
        points = {
            preset: (seconds / speed, np.mean(scores) + margin.mean())
            for preset, margin, speed in zip(PRESETS, margins, speeds, strict=True)
        }
        plot_quality_against_time(points | {"bm4d": (seconds, np.mean(scores))}, picture)
    heading("noise", "sigma found / true", "dB, blind less given", "time, blind / given", "background error / bm4d's")
    for percent, sigma, (noisy, theirs, _) in zip(LEVELS, sigmas, runs, strict=True):
        (given, given_seconds), (blind, blind_seconds) = ours(noisy, sigma=sigma), ours(noisy)
        loss = psnr(clean, blind.data, mask=clean > 10) - psnr(clean, given.data, mask=clean > 10)
        air = np.std((blind.data - clean)[clean <= 10]) / np.std((theirs - clean)[clean <= 10])
        found = blind.noise.typical_sigma / sigma
        row(f"{percent}%", f"{found:.3f}", f"{loss:+.2f}", f"{blind_seconds / given_seconds:.2f}", f"{air:.2f}")


def plot_quality_against_time(points, path):
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    plot = figure.subplots()
    plot.semilogx(*zip(*(points[preset] for preset in PRESETS), strict=True), "o-", label="lrframe")
    plot.semilogx(*points["bm4d"], "s")
    for name, point in points.items():
        plot.annotate(name, point, xytext=(0, 7), textcoords="offset points", ha="center")
    plot.set(xlabel="Seconds for BrainWeb T1", ylabel="Mean PSNR at 1 to 9% noise (dB)")
    plot.xaxis.set_major_formatter("{x:g}")
    plot.margins(0.08, 0.15)
    plot.grid(alpha=0.3)
    plot.legend(loc="upper right")
    figure.savefig(path, dpi=100)


def command_line():
    noisy, _, peer_seconds = peer_on_brainweb(5)
    heading("command", "seconds", "peak MB", "share of bm4d's time")
    with tempfile.TemporaryDirectory() as folder:
        lrframe.save(lrframe.Image(noisy), f"{folder}/whole.nii.gz")
        lrframe.save(lrframe.Image(noisy[-20:, -20:, -20:]), f"{folder}/small.nii.gz")
        for label, words in {
            "first run, 20³ voxels, compiling": "denoise -q small.nii.gz a.nii.gz",
            "later run, 20³ voxels": "denoise -q small.nii.gz b.nii.gz",
            "BrainWeb at 5%, no options": "denoise -q whole.nii.gz c.nii.gz",
            "`--help`": "--help",
        }.items():
            # An installed package has its bytecode, which a checkout keeps only if Python may write it.
            seconds, megabytes = measured(words.split(), folder, NUMBA_CACHE_DIR=folder, PYTHONDONTWRITEBYTECODE="")
            share = f"1/{peer_seconds / seconds:.0f}" if "whole" in words else ""
            row(label, f"{seconds:.2f}", megabytes, share)


def thickened(volume, factor):
    count = volume.shape[2] // factor
    return volume[:, :, : count * factor].reshape(*volume.shape[:2], count, factor).mean(axis=3)


def report(cases, levels, presets=PRESETS):
    heading("image", *(f"`{preset}`" for preset in presets), f"`default` at {joined(levels, 'd')}%")
    for name, clean, voxel_size, mask in cases:
        sigmas = [percent / 100 * float(np.ptp(clean)) for percent in levels]
        margins, speeds, *_ = compare(clean, sigmas, voxel_size=voxel_size, mask=mask, presets=presets)
        cells = [f"{margin.mean():+.2f} dB, {speed:.0f}x" for margin, speed in zip(margins, speeds, strict=True)]
        row(name, *cells, joined(margins[presets.index("default")], "+.2f"))


def other_volumes():
    ct = reference("reference/ct_abdomen.nii.gz")
    heads = [
        ("Colin27, half of 40 slices", colin()[:90, :, 70:110], (1, 1, 1)),
        ("Colin27, 3 mm slices, a quarter", thickened(colin(), 3)[90:, 108:], (1, 1, 3)),
        ("BrainWeb, 5 mm slices, a half", thickened(brainweb(), 5)[90:], (1, 1, 5)),
    ]
    report(
        [(*head, head[1] > 10) for head in heads] + [("CT abdomen, a half", ct.data[192:], ct.voxel_size, None)], (2, 5)
    )


def crops():
    t1 = reference("noisy/t1_siemens.nii.gz").data
    volumes = {
        "Colin27, frontal": colin()[58:122, 110:174, 70:118],
        "Colin27, occipital": colin()[58:122, 35:99, 50:98],
    }
    volumes["Siemens T1"] = t1[16:80, 24:88]
    report([(name, volume, None, None) for name, volume in volumes.items()], LEVELS)


def pictures():
    names = {"chest X-ray": "xray_chest", "mammogram": "mammogram", "retina": "retina"}
    report([(name, reference(f"reference/{file}.png").data, None, None) for name, file in names.items()], (2, 5))
    set12 = [reference(f"set12/{number:02}.png").data for number in range(1, 13)]
    heading("Set12", "method", "dB", "speed over bm3d")
    for sigma, pipelines in {15: ["wnnm"], 25: [*PRESETS, "wnnm"], 50: ["wnnm"]}.items():
        noisy = [phantoms.with_noise(clean, sigma, rng=seed) for seed, clean in enumerate(set12)]
        methods = {"bm3d": [peer(picture, sigma) for picture in noisy]} if sigma == 25 else {}
        for pipeline in pipelines:
            runs = [ours(picture, pipeline=pipeline, sigma=sigma) for picture in noisy]
            methods[f"`{pipeline}`"] = [(result.data, seconds) for result, seconds in runs]
        totals = {name: sum(seconds for _, seconds in runs) for name, runs in methods.items()}
        for name, runs in methods.items():
            score = np.mean([psnr(clean, run[0], peak=255) for clean, run in zip(set12, runs, strict=True)])
            row(f"sigma {sigma}", name, f"{score:.2f}", f"{totals['bm3d'] / totals[name]:.1f}x" if sigma == 25 else "")


def rician():
    clean = brainweb()[:90, 60:160, 60:120]
    heading("noise", "`default`, blind, less bm4d (dB)", "found")
    for percent in (3, 5, 9):
        noise, everywhere = Noise("rician", 2.55 * percent), np.ones(clean.shape, bool)
        noisy = phantoms.with_noise(clean, noise.sigma, "rician")
        theirs = noise.restore(peer(noise.stabilise(noisy, everywhere), 1)[0].astype(np.float32), noisy, everywhere)
        result, _ = ours(noisy)
        margin = psnr(clean, result.data, mask=clean > 10) - psnr(clean, theirs, mask=clean > 10)
        row(f"{percent}% (sigma {noise.sigma:.2f})", f"{margin:+.2f}", result.noise)


def lesions():
    kinds = [(width, contrast) for width in (2, 3, 4, 5) for contrast in (1, 2, 3)]
    kept = []
    for seed, (clean, sigma) in enumerate([(brainweb(), 7.65), (brainweb(), 23), (colin(), 7.65), (colin(), 12.75)]):
        clean = clean[55:119, 50 + 15 * seed : 114 + 15 * seed, 70:118]
        noisy = phantoms.with_noise(clean, sigma, rng=seed)
        # Each kind takes every twelfth place, so that all go into one image.
        places = np.full(clean.shape, -1)
        grid = places[6::12, 6::12, 6::12]
        grid[...] = np.random.default_rng(seed).permutation(grid.size).reshape(grid.shape) % len(kinds)
        added = [sigma * phantoms.lesions(places == index, [w], [c], rng=index) for index, (w, c) in enumerate(kinds)]
        images = (noisy + sum(added), noisy)
        results = [[ours(image, sigma=sigma)[0].data for image in images], [peer(image, sigma)[0] for image in images]]
        kept.append([[contrast_kept(lesion, *pair) for pair in results] for lesion in added])
    heading("width", "1 sigma", "2 sigma", "3 sigma")
    for width, cells in zip((2, 3, 4, 5), np.mean(kept, axis=0).reshape(4, 3, 2), strict=True):
        row(width, *(joined(cell, ".2f") for cell in cells))


SECTIONS = {
    "brainweb": whole_brainweb,
    "command": command_line,
    "volumes": other_volumes,
    "crops": crops,
    "pictures": pictures,
    "rician": rician,
    "lesions": lesions,
}
