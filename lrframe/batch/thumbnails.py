"""The small before-and-after picture in a scan's row."""

import base64

import imagecodecs
import numpy as np

from lrframe.image import Image
from lrframe.image.views import grey, resized, views_of, windows_of

_SIDE = 128
# A page holds hundreds of these, and a PNG of noise is several times larger.
_JPEG_QUALITY = 90


def thumbnail(before: Image, after: Image) -> str:
    """Return the middle slices side by side, as a data URL."""
    window, panels = next(iter(windows_of(before).values())), []
    for view in (views_of(image)[0] for image in (before, after)):
        height, width = (max(1, round(_SIDE * min(1, ratio))) for ratio in (1 / view.aspect, view.aspect))
        panels.append(grey(resized(view.thumbnail, height, width), window))
    content = imagecodecs.jpeg8_encode(np.hstack(panels), level=_JPEG_QUALITY)
    return "data:image/jpeg;base64," + base64.b64encode(content).decode()
