"""Images, with the options that take each down another branch of the engine."""

import numpy as np

import lrframe
from lrframe import metrics, phantoms

SIGMA = 10.0
PRESETS = ("fast", "default", "best")


def image(shape, volumes=None, *, contrast=1.0, is_steady=False):
    """Return a clean image and a noisy one, and their axes."""
    clean, axes = phantoms.head(tuple(2 * length for length in shape)), "xyz"[: len(shape)]
    clean = 100 + contrast * clean[tuple(slice(length // 4, length // 4 + length) for length in shape)]
    if volumes:
        clean, axes = clean[..., None] * np.linspace(1 if is_steady else 0.3, 1, volumes, dtype=np.float32), axes + "t"
    return clean, phantoms.with_noise(clean, SIGMA), axes


def corner_cut_off(shape):
    return np.indices(shape).sum(axis=0) > 0.4 * sum(shape)


def compare(clean, noisy, axes, **options):
    """Denoise on both devices, and return the gaps between them and what the card gained, in dB."""
    options = {"sigma": SIGMA, "noise": "gaussian", "axes": axes, "workers": 1} | options
    cpu, card = (lrframe.denoise(noisy, device=device, **options) for device in ("cpu", "cuda"))
    before, on_cpu, on_card = (metrics.psnr(clean, one, peak=255) for one in (noisy, cpu.data, card.data))
    return {
        "decibels": abs(on_card - on_cpu),
        "sigmas": float(np.sqrt(np.mean(np.abs(card.data - cpu.data) ** 2)) / SIGMA),
        "ranks": float(np.abs(card.rank - cpu.rank).mean()),
        "gain": on_card - before,
    }


def assert_agreement(gaps):
    assert gaps["decibels"] < 0.02
    assert gaps["sigmas"] < 0.005
    assert gaps["ranks"] < 0.02
    assert gaps["gain"] > 0.5
