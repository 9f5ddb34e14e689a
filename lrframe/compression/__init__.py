"""Store an image as quantised, entropy-coded Tucker factors, within an error bound."""

from lrframe.compression.reading import decompress
from lrframe.compression.writing import Compressed, compress

__all__ = ["Compressed", "compress", "decompress"]
