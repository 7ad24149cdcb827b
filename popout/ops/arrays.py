"""Names for the array types that pass between modules."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# The dtypes are left open, because OpenCV's stubs do not carry them through.
Pixels: TypeAlias = NDArray[Any]
"""An (H, W, 3) uint8 RGB image."""
Grey: TypeAlias = NDArray[Any]
"""An (H, W) uint8 map or mask: 0 is background, 255 is salient."""
Floats: TypeAlias = NDArray[np.float64]
Array: TypeAlias = NDArray[Any]
"""Any other array. Its function says what it holds."""
