"""The network that reads noise from a layer of blocks. It runs on NumPy arrays, and in training on PyTorch's.

Each block votes for a level, and says how far it is to be trusted. The votes are averaged over neighbourhoods of four
widths, and each block sees how it differs from those averages before it votes again. So the answer is a weighted mean
of measured energies: it scales with the image, and the network never makes a pixel.
"""

import functools
import importlib.resources
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lrframe.plugin import Array
from lrframe_plugins.noise.features import DEPTH, ENERGIES, FEATURES, SIDE, Blocks

WEIGHTS_FILE = "weights.npz"

_ROUNDS = 4
_STATE, _HIDDEN, _MESSAGE, _BANDS = 64, 96, 8, 4
_WIDTHS = (0.8, 2.0, 5.0, np.inf)
"""Of the neighbourhoods, in blocks."""
_PER_WIDTH = 2 + _MESSAGE


class Reading(NamedTuple):
    """What the network says of some layers. Errors are the expected absolute error in a logarithm."""

    log_sigma: Any
    """(layers, rows, columns). For a magnitude it is each channel's; for clipped values, that before clipping."""
    log_error: Any
    log_spectrum: Any
    """(layers, SIDE²), within a slice."""
    log_profile: Any
    """(layers, DEPTH): the spectrum across slices."""
    log_spectrum_error: Any
    """(layers,)."""


def layer_sizes() -> dict[str, tuple[int, int]]:
    """Return the inputs and outputs of each dense layer."""
    voter, pooled = _STATE + _BANDS, len(_WIDTHS) * (_MESSAGE + 4)
    sizes = {"embed.in": (FEATURES, _HIDDEN), "embed.out": (_HIDDEN, _STATE)}
    for index in range(_ROUNDS):
        sizes[f"{index}.vote"] = (voter, len(_WIDTHS) * _PER_WIDTH)
        sizes[f"{index}.bands"] = (ENERGIES, _BANDS)
        sizes[f"{index}.update.in"] = (voter + pooled, _HIDDEN)
        sizes[f"{index}.update.out"] = (_HIDDEN, _STATE)
    return sizes | {
        "last.vote": (voter, len(_WIDTHS) * _PER_WIDTH),
        "last.choice": (voter, len(_WIDTHS) + 3),
        "layer.in": (ENERGIES + _STATE, 2 * _HIDDEN),
        "layer.out": (2 * _HIDDEN, SIDE**2 + DEPTH + 1),
    }


@functools.cache
def shipped_weights() -> dict[str, Array]:
    with importlib.resources.files(__package__).joinpath(WEIGHTS_FILE).open("rb") as file, np.load(file) as stored:
        return {name: stored[name].astype(np.float32) for name in stored}


class Network:
    """`xp` is the array library. With `overlap` 2, neighbouring blocks share half their pixels."""

    def __init__(self, weights: Mapping[str, Any], xp: Any = np, overlap: tuple[float, ...] = (1, 1)) -> None:
        self._weights, self._xp, self._overlap = weights, xp, overlap

    def read(self, blocks: Blocks) -> Reading:
        """Read blocks shaped (layers, rows, columns). Every layer needs a valid block."""
        xp = self._xp
        valid = xp.asarray(blocks.is_valid, dtype=xp.float32)[..., None]
        origin = _mean(blocks.log_scale[..., None], valid)
        scale, brightness = ((part[..., None] - origin) * valid for part in (blocks.log_scale, blocks.log_brightness))
        energies = xp.exp(2 * blocks.features[..., :ENERGIES])
        state = self._two_layers("embed", blocks.features)
        whitened = xp.zeros_like(state[..., :_BANDS])
        for index in range(_ROUNDS):
            voter = xp.concatenate([state, whitened], axis=-1)
            means, trust = self._pool(self._dense(f"{index}.vote", voter), scale, brightness, valid)
            whitened = self._whitened_bands(f"{index}.bands", energies, _mean(energies, trust))
            excess, glare = scale - means[..., :1], brightness - means[..., 1:2]
            around = xp.concatenate([excess.clip(-4, 4) / 2, xp.tanh(3 * excess), glare / 2, means[..., 2:]], axis=-1)
            state = state + self._two_layers(f"{index}.update", xp.concatenate([state, whitened, *around], axis=-1))

        voter = xp.concatenate([state, whitened], axis=-1)
        means, trust = self._pool(self._dense("last.vote", voter), scale, brightness, valid)
        choice = self._dense("last.choice", voter)
        candidates = xp.concatenate([scale + choice[..., :1], *means[..., :1]], axis=-1)
        shares = xp.exp(8 * xp.tanh(choice[..., 2:] / 8))
        log_sigma = origin[..., 0] + (shares * candidates).sum(axis=-1) / shares.sum(axis=-1)
        measured = xp.log(_mean(energies, trust))[:, 0, 0]
        layer = self._two_layers("layer", xp.concatenate([measured / 2, _mean(state, trust)[:, 0, 0]], axis=-1))
        spectrum, profile = layer[:, : SIDE**2], layer[:, SIDE**2 : SIDE**2 + DEPTH]
        # A block's mean says nothing of the noise, so the network gives that coefficient by itself.
        spectrum = spectrum + xp.concatenate([measured[:, 1:2], measured[:, 1 : SIDE**2]], axis=-1)
        spectrum, profile = (part - xp.log(xp.exp(part).mean(axis=-1, keepdims=True)) for part in (spectrum, profile))
        return Reading(log_sigma, choice[..., 1] - 2, spectrum, profile, layer[:, -1] - 2)

    def _pool(self, votes: Any, scale: Any, brightness: Any, valid: Any) -> tuple[Any, Any]:
        """Return for each width the mean level, brightness and message, then the trust there; and the widest trust."""
        xp = self._xp
        votes = xp.moveaxis(votes.reshape(*votes.shape[:-1], len(_WIDTHS), _PER_WIDTH), -2, 0)
        trust = xp.exp(8 * xp.tanh(votes[..., :1] / 4)) * valid
        terms = [(scale + votes[..., 1:2]) * trust, brightness * trust, votes[..., 2:] * trust, trust]
        sums = xp.stack([self._blurred(*pair) for pair in zip(xp.concatenate(terms, axis=-1), _WIDTHS, strict=True)])
        total = sums[..., -1:] + 1e-12
        return xp.concatenate([sums[..., :-1] / total, xp.log(total) / 6], axis=-1), trust[-1]

    def _blurred(self, values: Any, width: float) -> Any:
        layers, rows, columns, channels = values.shape
        if width == np.inf:
            return self._xp.broadcast_to(values.mean(axis=(1, 2), keepdims=True), values.shape)
        down, across = (
            self._xp.asarray(bell(length, width * overlap))
            for length, overlap in zip((rows, columns), self._overlap, strict=True)
        )
        return across @ (down @ values.reshape(layers, rows, columns * channels)).reshape(values.shape)

    def _whitened_bands(self, name: str, energies: Any, spectrum: Any) -> Any:
        """Return the logarithm of each block's energy over the trusted blocks' spectrum, in a few learned bands."""
        bands = self._xp.exp(3 * self._weights[f"{name}.weight"])
        bands = bands / bands.sum(axis=0) / spectrum[:, 0, 0, :, None]
        sums = energies.reshape(len(energies), -1, ENERGIES) @ bands
        return self._xp.log(sums).reshape(*energies.shape[:-1], _BANDS) / 2 + self._weights[f"{name}.bias"]

    def _two_layers(self, name: str, values: Any) -> Any:
        return self._dense(f"{name}.out", self._dense(f"{name}.in", values).clip(0, None))

    def _dense(self, name: str, values: Any) -> Any:
        outputs = values.reshape(-1, values.shape[-1]) @ self._weights[f"{name}.weight"]
        outputs += self._weights[f"{name}.bias"]
        return outputs.reshape(*values.shape[:-1], -1)


def _mean(values: Any, weights: Any) -> Any:
    """Average (layers, rows, columns, channels) over each layer."""
    layers, *_, channels = values.shape
    sums = weights.reshape(layers, 1, -1) @ values.reshape(layers, -1, channels)
    return sums[:, None] / weights.sum(axis=(1, 2), keepdims=True)


@functools.lru_cache(maxsize=32)
def bell(length: int, width: float) -> Array:
    """Return a blur whose tails are exponential, so that trusted blocks reach far into untrusted ground."""
    distances = np.subtract.outer(np.arange(length), np.arange(length)) / width
    return (np.exp(np.maximum(2 - np.sqrt(4 + 2 * distances**2), -20)) / (3 * width)).astype(np.float32)
