"""The two kinds of NumPy array that the package passes around."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
"""An array of float64, such as a state, an action or a depth image."""
Image: TypeAlias = NDArray[np.uint8]
"""An upright RGB image, shape (height, width, 3)."""
