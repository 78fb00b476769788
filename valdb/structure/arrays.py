"""Array type aliases. Shapes and units are documented where the arrays are used."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
StrArray = NDArray[np.str_]
