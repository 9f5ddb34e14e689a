"""The parts for a plugin's GPU form. Import this only inside that form, so that a run on the CPU never loads CUDA."""

from lrframe.cuda.compiler import card_kernel
from lrframe.cuda.lanczos import truncate_on_card
from lrframe.cuda.memory import Gpu
from lrframe.cuda.primitives import atomic_add, own_indices
from lrframe.cuda.ridge import ridge_filter_on_card
from lrframe.cuda.spectral import shrink_on_card

__all__ = [
    "Gpu",
    "atomic_add",
    "card_kernel",
    "own_indices",
    "ridge_filter_on_card",
    "shrink_on_card",
    "truncate_on_card",
]
