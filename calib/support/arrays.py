"""The array type used throughout, and a buffer that grows a row at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Rows:
    """An append-only array. Views that were handed out stay as they were."""

    def __init__(self, *shape: int, dtype: type = float) -> None:
        self._buffer: Array = np.empty((8, *shape), dtype)
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def append(self, row: Any) -> None:
        if self._length == len(self._buffer):
            full = self._buffer  # rows that are not written yet take no memory
            self._buffer = np.empty((2 * len(full), *full.shape[1:]), full.dtype)
            self._buffer[: len(full)] = full
        self._buffer[self._length] = row
        self._length += 1

    def view(self) -> Array:
        rows = self._buffer[: self._length]
        rows.flags.writeable = False
        return rows
