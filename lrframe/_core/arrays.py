"""Names for the kinds of array that pass between the layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float32]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Shape = tuple[int, ...]

type LaneArray = Any
"""SIMD values, or an array of them, which exist only inside compiled code."""

type DeviceArray = Any
"""An array in a GPU's memory."""
