"""The description of an image's noise, and the transforms that make it white with unit variance."""

from lrframe.noise.chi import chi_floor, chi_variance
from lrframe.noise.description import MODELS, Noise
from lrframe.noise.maps import Map, smooth_map
from lrframe.noise.spectrum import cosine_matrix, neighbour_correlation, spectrum_of
from lrframe.noise.transforms import speckle_logarithm

__all__ = [
    "MODELS",
    "Map",
    "Noise",
    "chi_floor",
    "chi_variance",
    "cosine_matrix",
    "neighbour_correlation",
    "smooth_map",
    "speckle_logarithm",
    "spectrum_of",
]
