"""Restore an image from too few measurements, with low rank as the prior."""

from lrframe.restoration.filling import Completion, complete
from lrframe.restoration.operators import Restored, restore
from lrframe.restoration.reconstruction import reconstruct
from lrframe.restoration.upsampling import upsample

__all__ = ["Completion", "Restored", "complete", "reconstruct", "restore", "upsample"]
