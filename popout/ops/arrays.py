"""Names for the array types that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# The dtypes are left open, because OpenCV's stubs do not carry them through.
type Pixels = NDArray[Any]
"""An (H, W, 3) uint8 RGB image."""
type Grey = NDArray[Any]
"""An (H, W) uint8 map or mask: 0 is background, 255 is salient."""
type Floats = NDArray[np.float64]
type Array = NDArray[Any]
"""Any other array. Its function says what it holds."""
