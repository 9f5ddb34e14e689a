"""What `keep_features` keeps in real scans, and what it costs."""

import numpy as np

import lrframe
from lrframe import phantoms
from lrframe.metrics import psnr
from tests.benchmarks.common import brainweb, colin, heading, joined, ours, reference, row
from tests.insertion import SITES, lesions_kept, spheres_kept

PRESETS = ("fast", "default", "best")


def without(preset):
    return lrframe.Pipeline.load(preset).replace(keep_features=False)


def features():
    pipelines = {"`default` without": without("default"), **{f"`{preset}`": preset for preset in PRESETS}}
    heading("contrast kept, %", "diameters", *pipelines)
    for name, site in SITES.items():
        means = [map(np.mean, site.contrast_kept(pipeline=pipeline).values()) for pipeline in pipelines.values()]
        row(name, joined(site.diameters, "g"), *map(_percent, means))
    spheres = [spheres_kept(pipeline=pipeline) for pipeline in pipelines.values()]
    row("NEMA spheres", joined(spheres[0], "g"), *(_percent(kept.values()) for kept in spheres))
    lesions = [lesions_kept(pipeline=pipeline) for pipeline in pipelines.values()]
    row("MS lesions", "least / median", *(_percent([min(kept), np.median(kept)]) for kept in lesions))

    images = {
        "BrainWeb, 3%": (brainweb(), 7.65),
        "BrainWeb, 9%": (brainweb(), 23),
        "Colin27, 5%": (colin(), 12.75),
        "House, sigma 25": (reference("set12/02.png").data, 25),
    }
    heading("dB gained", "`fast`", "`default`", "time added to `fast`")
    for name, (clean, sigma) in images.items():
        noisy, gains, times = phantoms.with_noise(clean, sigma), [], []
        for preset in PRESETS[:2]:
            (on, on_seconds), (off, off_seconds) = (
                ours(noisy, sigma=sigma, pipeline=pipeline) for pipeline in (preset, without(preset))
            )
            gains.append(psnr(clean, on.data, mask=clean > 10) - psnr(clean, off.data, mask=clean > 10))
            times.append(on_seconds / off_seconds - 1)
        row(name, *(f"{gain:+.3f}" for gain in gains), f"{times[0]:.0%}")


def _percent(shares):
    return joined([100 * share for share in shares], ".0f")


SECTIONS = {"features": features}
