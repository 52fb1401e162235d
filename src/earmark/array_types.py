"""Type aliases for NumPy arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type Float32Array = NDArray[np.float32]
#: Mono audio as consecutive blocks of any size. It can be iterated only once.
type AudioBlocks = Iterable[Float32Array]
