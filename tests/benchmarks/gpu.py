"""`device="cuda"` beside the same machine's processor, on all its cores."""

import numpy as np
from numba import cuda

from lrframe import metrics, phantoms
from tests.benchmarks import scans
from tests.benchmarks.common import brainweb, heading, joined, quickest, row
from tests.support import rms


def gpu():
    if not cuda.is_available():
        print("\nNo GPU.")
        return
    clean = brainweb()
    noisy, head = phantoms.with_noise(clean, 12.75), clean > 10
    heading("BrainWeb at 5%", "seconds: GPU / CPU", "speed-up", "dB, GPU less CPU")
    cases = [
        (f"`{preset}`, sigma given", {"pipeline": preset, "sigma": 12.75}) for preset in ("fast", "default", "best")
    ]
    for name, options in [*cases, ("`default`", {})]:
        results, seconds = _on_both(noisy, **options)
        gap = np.subtract(*(metrics.psnr(clean[head], result[head], peak=255) for result in results))
        row(name, joined(seconds, ".2f"), f"{seconds[1] / seconds[0]:.1f}", f"{gap:+.4f}")
    heading("`default`, nothing given", "seconds: GPU / CPU", "speed-up", "rms difference / rms removed")
    for name, image in [
        ("CT, 512 x 512 x 200", scans.ct(200)),
        ("diffusion, 140 x 140 x 96 x 60", scans.diffusion(60)),
        ("mammogram, 4096 x 3328", scans.mammogram(4096)),
    ]:
        (on_gpu, on_cpu), seconds = _on_both(image, runs=2)
        gap = rms(on_gpu - on_cpu) / rms(image.data - on_cpu)
        row(name, joined(seconds, ".2f"), f"{seconds[1] / seconds[0]:.1f}", f"{gap:.4f}")


def _on_both(image, **options):
    return zip(*(quickest(image, device=device, **options) for device in ("cuda", "cpu")), strict=True)


SECTIONS = {"gpu": gpu}
