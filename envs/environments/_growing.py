"""An array that gains rows, in little more memory than they need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class GrowingArray:
    """Rows of one shape. A row that is never set holds `fill`, and the dtype widens to fit each row."""

    def __init__(self, fill: float = 0) -> None:
        self._fill = fill
        self._array: NDArray[Any] | None = None
        self._lent = False

    def set(self, row: int, value: NDArray[Any]) -> None:
        if self._array is None:
            self._array = np.empty((0, *value.shape), value.dtype)
        elif value.dtype != self._array.dtype and not np.can_cast(value.dtype, self._array.dtype):
            self._array, self._lent = self._array.astype(np.result_type(value, self._array)), False
        if row >= len(self._array):
            self._resize(row + row // 8 + 16)
        self._array[row] = value

    def first(self, rows: int) -> NDArray[Any] | None:
        """The first `rows`, which must include all that were set; None if none was."""
        if self._array is not None:
            self._resize(rows)
            self._lent = True
        return self._array

    def _resize(self, rows: int) -> None:
        assert self._array is not None
        if rows != (old := len(self._array)):
            if self._lent:  # Resizing in place would free the memory that the borrower reads.
                self._array, self._lent = self._array.copy(), False
            self._array.resize((rows, *self._array.shape[1:]), refcheck=False)
            self._array[old:] = self._fill
