"""Rows of a CSR matrix in kernels, read so that an entry of a large matrix costs no more than any other."""

import numpy as np

from ...envs.checks import Floats, Ints
from ..jit import helper
from ._lanes import fetch, item_size

NEAR = 96  # how many entries ahead of their use the lanes that a matrix points to are fetched


@helper
def expected(starts: Ints, row: int, indices: Ints, data: Floats, values: Floats) -> float:
    """One row times `values`, which are floats or lanes."""
    total, first, end = 0.0, np.uint64(starts[np.uint64(row)]), np.uint64(starts[np.uint64(row + 1)])
    lead = np.uint64(NEAR if end + NEAR <= len(indices) else 0)
    for k in range(first, end):
        if item_size(values) > 8:
            fetch(values, indices[k + lead])
        total += data[k] * values[indices[k]]
    return total
