"""Names for array types, and the size of an array of errors."""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.intp]
BoolArray = NDArray[np.bool_]


def rms(errors: FloatArray) -> float:
    """The root of the mean square."""
    return float(np.sqrt(np.mean(errors**2)))
