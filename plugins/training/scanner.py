"""Scan a clean stack on a made-up scanner. What is missing here, the network gets wrong."""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, special

from lrframe.plugin import Array, Mask
from lrframe_plugins.noise.features import DEPTH
from training.anatomy import FINE, log_uniform

SIZE = 128
_SHAPE = (DEPTH, SIZE, SIZE)
# 1 is the Nyquist frequency.
_FY, _FX = np.array(np.meshgrid(2 * fft.fftfreq(SIZE), 2 * fft.rfftfreq(SIZE), indexing="ij"), np.float32)
_RADIUS, _ANGLE = np.hypot(_FY, _FX), np.arctan2(_FY, _FX)
_SCANNERS = {"white": 0.2, "mr": 0.32, "ct": 0.18, "blurred": 0.08, "emission": 0.11, "speckle": 0.11}


class Scan(NamedTuple):
    values: Array
    usable: Mask
    sigma: Array
    unit_noise: Array
    """The noise over `sigma`, before any magnitude or clipping."""
    is_body: Mask
    is_magnitude: bool = False
    is_log_speckle: bool = False


class Scanner:
    """With `dwells_on_extremes` it often takes settings that are rare among all, but common on real scanners."""

    def __init__(self, rng: np.random.Generator, *, dwells_on_extremes: bool = False) -> None:
        self._rng = rng
        self._is_extreme = dwells_on_extremes and self._chance(0.3)
        self._type = rng.choice(list(_SCANNERS), p=list(_SCANNERS.values()))
        self._passband = self._draw_passband()
        is_smooth = self._type in ("blurred", "emission", "speckle")
        is_coupled = self._type != "white" and rng.random() < (0.65 if is_smooth else 0.35)
        lags = np.abs(np.subtract.outer(np.arange(DEPTH), np.arange(DEPTH)))
        correlation = (is_coupled * rng.uniform(0, 0.88)) ** lags ** rng.uniform(1.2, 2)
        self._slice_mixing = np.linalg.cholesky(correlation + 1e-6 * np.eye(DEPTH)).astype(np.float32)
        self._slice_blur = np.float32(correlation**2 / np.sum(correlation**2, axis=1, keepdims=True))

    def scan(self, stack: Array) -> Scan:
        clean = self._resolve(stack)
        is_body = ndimage.uniform_filter(clean, (1, 5, 5)) > 0.04
        match self._type:
            case "emission":
                scan = self._emission(clean, is_body)
            case "speckle":
                scan = self._speckle(clean, is_body)
            case _:
                scan = self._additive(clean, is_body)
        return self._stored(scan)

    def altered(self, scan: Scan) -> Scan:
        """Move a scan by a few voxels, and perhaps mask its body or saturate it. None of that changes its noise."""
        rng, values, usable = self._rng, scan.values, scan.usable.copy()
        if self._chance(0.6):
            usable &= ndimage.maximum_filter(scan.is_body, (1, *[rng.integers(1, 8)] * 2))
        if self._chance(0.25):
            values = np.minimum(values, np.quantile(values[:, ::4, ::4], rng.uniform(0.94, 0.99)))
        usable[:, 0] = usable[:, :, 0] = False
        steps, parts = tuple(rng.integers(-4, 4, 2)), (values, usable, scan.sigma, scan.unit_noise, scan.is_body)
        values, usable, sigma, noise, is_body = (np.roll(part, steps, (1, 2)) for part in parts)
        return scan._replace(values=values, usable=usable, sigma=sigma, unit_noise=noise, is_body=is_body)

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _draw_passband(self) -> Array:
        rng = self._rng
        if self._type == "white" or (self._type in ("emission", "speckle") and self._chance(0.25)):
            return np.ones_like(_RADIUS)
        if self._type == "mr" and self._is_extreme:
            # Partial Fourier and zero-filling, with no filter to soften their steps.
            passband = np.where(np.abs(_FY) > rng.uniform(0.15, 0.8), rng.choice([1, 0.707, 0.707, 0.6]), 1)
            cuts = rng.uniform(0.45, 1, rng.integers(1, 3)) + self._chance(0.55)
            return (passband * (np.abs(_FY) <= cuts[0]) * (np.abs(_FX) <= cuts[-1])).astype(np.float32)
        if self._type == "mr":
            # Zero-filling, an elliptical shutter, apodisation and partial Fourier.
            cuts = np.exp(rng.uniform(-0.95, 0.6) + rng.normal(0, rng.choice([0.01, 0.25]), 2))
            power = rng.choice([2, 20])
            reach = (np.abs(_FY / cuts[0]) ** power + np.abs(_FX / cuts[1]) ** power) ** (1 / power)
            passband = special.expit((1 - reach) / log_uniform(rng, 0.005, 0.15))
            passband *= np.exp(-rng.uniform(-0.25, 1.3) * self._chance(0.6) * np.minimum(reach, 1.5) ** 2)
            if self._chance(0.3):
                passband *= np.where(np.abs(_FY) > rng.uniform(0.15, 0.8) * cuts[0], rng.uniform(0.45, 0.9), 1)
            if self._chance(0.25):
                passband *= np.exp(-rng.uniform(-0.3, 1) * _FX**2)
            return (passband + self._chance(0.4) * log_uniform(rng, 0.005, 0.2)).astype(np.float32)
        usual = 0.25, 0.5 * int(rng.integers(2))
        lowest, unevenness = {"ct": (0.3, 0.01), "speckle": (0.17, 0.35)}.get(str(self._type), usual)
        highest = 0.55 if self._is_extreme and self._type != "ct" else 1.6
        widths, turn = log_uniform(rng, lowest, highest) * np.exp(rng.normal(0, unevenness, 2)), 0.0
        if self._type == "speckle":
            turn = rng.normal(0, 0.3)
        along, across = (_RADIUS * function(_ANGLE - turn) for function in (np.sin, np.cos))
        passband = np.exp(-(np.hypot(along / widths[0], across / widths[1]) ** rng.uniform(1.4, 3.5)))
        return (passband + self._chance(0.5) * log_uniform(rng, 0.003, 0.08)).astype(np.float32)

    def _smooth_field(self) -> Array:
        coarse = self._rng.standard_normal((2, side := self._rng.integers(3, 7), side))
        places = np.linspace(0, side - 1, SIZE)[:, None] - np.arange(side)
        bells = np.exp(-(places**2) / 1.2)
        first, second = bells @ coarse @ bells.T
        field = first + 0.04 * np.arange(DEPTH)[:, None, None] * second
        return ((field - field.mean()) / field.std()).astype(np.float32)

    def _resolve(self, stack: Array) -> Array:
        """Keep the scanner's frequencies. Cutting them off sharply leaves Gibbs ringing."""
        rng, half = self._rng, SIZE // 2
        spectrum = fft.rfft2(stack)[:, np.r_[:half, FINE - half : FINE], : half + 1] * (SIZE / FINE) ** 2
        response = np.abs(self._passband / self._passband[0, 0]) ** rng.choice([1, 1, 1, 0.5])
        if self._type == "emission" or self._chance(0.4):
            response = response * np.exp(-log_uniform(rng, 0.3, 12 if self._type == "emission" else 5) * _RADIUS**2)
        elif self._chance(0.3):
            response = response * (1 + rng.random() * (_FY**4 + _FX**4))
        clean = np.tensordot(self._slice_blur, fft.irfft2(spectrum * response.astype(np.float32)), 1)
        clean *= np.exp(0.35 * rng.random() ** 2 * self._smooth_field())
        for _ in range(rng.choice([0, 0, 1, 2]) if self._type in ("mr", "white") else 0):
            # Ghosts that are the same in every repeat, of the whole object or of its edges.
            ghost = np.roll(clean, rng.integers(12, 65), rng.integers(1, 3))
            ghost = ghost - self._chance(0.5) * np.roll(ghost, 1, rng.integers(1, 3))
            clean += log_uniform(rng, 0.004, 0.08) * ghost * self._smooth_field()
        return clean

    def _noise(self, passband: Array | None = None) -> Array:
        """Return Gaussian noise of unit variance."""
        noise = np.tensordot(self._slice_mixing, self._rng.standard_normal(_SHAPE, np.float32), 1)
        passband = self._passband if passband is None else passband
        if np.ptp(passband):
            noise = fft.irfft2(fft.rfft2(noise) * passband)
        return noise / noise.std()

    def _streaks(self) -> Array:
        """Back-projection has a ramp filter, and most noise along the longest rays, whose direction varies."""
        rng = self._rng
        ramp, turn = self._passband * (_RADIUS + 0.01) ** rng.uniform(0.15, 0.7), rng.uniform(0, np.pi)
        strength, sharpness = 0.7 * rng.random() ** 2 + 0.3 * self._is_extreme, rng.choice([2, 2, 6])
        shares = [np.exp(strength * (0.7 * self._smooth_field() + rng.normal())) for _ in range(3)]
        fans = [ramp * np.abs(np.cos(_ANGLE - turn - third * np.pi / 3)) ** sharpness for third in range(3)]
        noise = sum(share * self._noise(fan.astype(np.float32)) for share, fan in zip(shares, fans, strict=True))
        return noise / np.sqrt(sum(share**2 for share in shares))

    def _level_map(self, clean: Array, is_body: Mask) -> Array:
        rng, level = self._rng, np.ones(_SHAPE, np.float32)
        if self._chance(0.45 if self._type == "white" else 0.15):
            return level
        level *= np.exp(0.45 * rng.random() ** 1.5 * self._smooth_field())
        if self._type in ("mr", "white") and self._chance(0.3):
            # Parallel imaging amplifies the noise where copies of the body overlap.
            overlap = np.roll(is_body, rng.integers(25, 65), rng.integers(1, 3)).astype(np.float32)
            level *= 1 + rng.random() * ndimage.uniform_filter(overlap, (1, *[rng.integers(3, 20)] * 2))
        if self._chance(0.25):
            # The middle of the body is furthest from the coils, and is crossed by the longest rays.
            depth = ndimage.gaussian_filter(is_body[0].astype(np.float32), rng.uniform(5, 20), mode="constant")
            level *= np.exp(2.3 * rng.random() ** 1.5 * ((depth / (depth.max() + 1e-3)) ** rng.uniform(1, 3) - 1))
        if self._chance(0.3):
            near_body = ndimage.uniform_filter(is_body.astype(np.float32), (1, *[rng.integers(3, 25)] * 2))
            level *= np.clip(2 * near_body, log_uniform(rng, 0.1, 1), 1)
        if self._chance(0.1 if self._type in ("mr", "white") else 0.25):
            brightness = np.abs(clean) / (np.abs(clean).mean() + 1e-3) + log_uniform(rng, 0.02, 1)
            level *= brightness ** rng.uniform(0.1, 0.7)
        return level

    def _additive(self, clean: Array, is_body: Mask) -> Scan:
        rng = self._rng
        level = log_uniform(rng, 1e-4, 3e-3) if self._chance(0.1) else log_uniform(rng, 2e-3, 0.25)
        sigma = level * self._level_map(clean, is_body)
        if self._chance(0.07):
            clean = clean * sigma.mean() * 8 * rng.random() ** 3
        noise = self._streaks() if self._type == "ct" else self._noise()
        values, is_magnitude = clean + sigma * noise, False
        if self._type in ("mr", "white") and self._chance(0.62):
            coils = 1 if self._chance(0.72) else rng.choice([2, 4, 4, 8, 8, 16, 32])
            others = self._noise() ** 2
            if coils > 1:
                # The other channels' squares sum to a chi-square, after Wilson and Hilferty.
                spread = 2 / (9 * (2 * coils - 1))
                others = (2 * coils - 1) * np.maximum(1 - spread + spread**0.5 * self._noise(), 0) ** 3
            values, is_magnitude = np.sqrt(values**2 + sigma**2 * others), True
        if self._chance(0.1 if is_magnitude else 0.6):
            values, is_magnitude = values + float(rng.choice([-1, -0.3, 0.3, 3]) * rng.random()), False
        return Scan(values, np.ones(_SHAPE, bool), sigma, noise, is_body, is_magnitude)

    def _emission(self, clean: Array, is_body: Mask) -> Scan:
        """Iterative reconstructions are positive and skewed. Most are seen after a square root."""
        rng = self._rng
        # Outside the body some leave next to nothing, and so next to no noise.
        air = (1e-8, 1e-4) if self._is_extreme else (1e-4, 3e-2)
        mean = np.maximum(clean, 0) ** rng.uniform(1, 2.5) + log_uniform(rng, *air)
        spread = log_uniform(rng, 0.02, 0.6) * (mean / np.quantile(mean, 0.8)) ** -rng.uniform(0.15, 0.55)
        spread = np.minimum(spread * np.exp(0.2 * rng.random() * self._smooth_field()), rng.uniform(0.5, 1.0))
        values = mean * np.exp(spread * self._noise() - spread**2 / 2)
        sigma = mean * np.sqrt(np.expm1(spread**2))
        if self._chance(0.6):
            values, sigma, mean = np.sqrt(values), np.sqrt(-mean * np.expm1(-(spread**2) / 4)), np.sqrt(mean)
            mean = mean * np.exp(-(spread**2) / 8)
        return Scan(values, np.ones(_SHAPE, bool), sigma, (values - mean) / sigma, is_body)

    def _speckle(self, clean: Array, is_body: Mask) -> Scan:
        rng, usable = self._rng, np.ones(_SHAPE, bool)
        looks = rng.choice([1, 1, 1, 2, 4])
        grains = sum(np.hypot(self._noise(), self._noise()) for _ in range(looks)) ** rng.choice([1, 1, 2])
        echo = (np.abs(clean) + log_uniform(rng, 0.01, 0.3)) ** rng.uniform(1, 2)
        if self._chance(0.6):
            # Light and sound fade with depth, down to the receiver's own noise.
            depth = np.cumsum(is_body, axis=rng.integers(1, 3), dtype=np.float32)
            echo = np.hypot(echo * np.exp(-depth / log_uniform(rng, 8, 150)), echo.max() * log_uniform(rng, 0.01, 0.2))
        if self._chance(0.2):
            sigma, unit = echo * grains.std(), np.asarray((grains - grains.mean()) / grains.std())
            return Scan(echo * grains, usable, sigma, unit, is_body, is_magnitude=True)
        # B-mode images are compressed, smoothed and given a grey curve.
        noise = np.log(grains + 1e-3)
        if self._chance(0.5):
            noise = ndimage.gaussian_filter(noise, (0, *rng.uniform(0.3, 1.2, 2)))
        level, noise = noise.std(), noise - noise.mean()
        values, sigma = np.log(echo) + noise, np.full(_SHAPE, level, np.float32)
        if self._chance(0.5):
            black = np.quantile(np.log(echo), 0.7 * rng.random())
            values, sigma = np.logaddexp(0, values - black), sigma * special.expit(np.log(echo) - black)
        return Scan(values, usable, sigma, noise / level, is_body, is_log_speckle=self._chance(0.5))

    def _stored(self, scan: Scan) -> Scan:
        """Clip, round, pad and mask, as scanners and users do."""
        rng, values, usable, sigma, noise = self._rng, scan.values, scan.usable, scan.sigma, scan.unit_noise
        sample = values[:, ::4, ::4]
        if self._chance(0.15):
            values = np.minimum(values, np.quantile(sample, 1 - 0.12 * rng.random()))
        if not scan.is_magnitude and self._chance(0.3):
            air_share = 1 - scan.is_body.mean()
            values = np.maximum(values, np.quantile(sample, max(air_share, 0.05) * rng.uniform(0.1, 1.02) % 1))
            values = values - self._chance(0.5) * values.min()
        if self._chance(0.5):
            step = float(np.median(sigma[:, ::4, ::4])) * log_uniform(rng, 0.05, 2.5)
            rounded, total = np.rint(values / step) * step, np.hypot(sigma, np.minimum(step / 12**0.5, 2 * sigma))
            rounding = rng.random(_SHAPE, np.float32) - 0.5
            noise = (sigma * noise + np.sqrt(12 * (total**2 - sigma**2).clip(0)) * rounding) / total
            values, sigma = rounded, total
        if self._chance(0.3):
            usable = ndimage.maximum_filter(scan.is_body, (1, *[rng.integers(1, 16)] * 2))
            if self._chance(0.25):
                values, usable = np.where(usable, values, values.min()), scan.usable
        if self._chance(0.25):
            rows, columns = (np.abs(np.arange(SIZE) - 63.5) < rng.uniform(14, 50) for _ in range(2))
            usable = usable & rows[:, None] & columns
        return scan._replace(values=values.astype(np.float32), usable=usable, sigma=sigma, unit_noise=noise)
