"""The description of an image's noise, and the transforms that give it unit variance."""

from lrframe.noise import rician
from lrframe.noise.description import MODELS, Noise

__all__ = ["MODELS", "Noise", "rician"]
