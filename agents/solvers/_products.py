"""Products of a matrix with vectors, `BLOCK` rows at a time, in floats or in `_lanes` of either precision.

With one row at a time, each sum would wait for the last, and a vector would be reread for every row.
"""

import numpy as np

from ...envs.checks import Floats
from ..jit import helper
from ._lanes import like

BLOCK = 5
_u = np.uint64  # spares Numba's test for a negative index


@helper
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@helper
def times(table: Floats, first: int, vector: Floats, out: Floats) -> None:
    """out[i] = table[i] @ vector, for the block of rows from `first` that lie within `out`.

    The last block reaches back over the one before, since five rows take hardly longer than one.
    """
    if len(out) < BLOCK:
        for i in range(len(out)):
            total = like(vector[0], 0.0)
            for j in range(len(vector)):
                total += table[i, j] * vector[j]
            out[i] = total
        return
    first = min(first, len(out) - BLOCK)
    a, b, c, d, e = _u(first), _u(first + 1), _u(first + 2), _u(first + 3), _u(first + 4)
    sum_a = sum_b = sum_c = sum_d = sum_e = like(vector[0], 0.0)
    for j in range(len(vector)):
        entry = vector[j]
        sum_a += table[a, j] * entry
        sum_b += table[b, j] * entry
        sum_c += table[c, j] * entry
        sum_d += table[d, j] * entry
        sum_e += table[e, j] * entry
    out[a], out[b], out[c], out[d], out[e] = sum_a, sum_b, sum_c, sum_d, sum_e


@helper
def add_rows(table: Floats, first: int, weights: Floats, out: Floats, size: int) -> None:
    """out[:size] += weights[i] * table[i, :size], for the block's rows that lie within `weights`."""
    if first + BLOCK > len(weights):
        for i in range(_u(first), _u(len(weights))):
            weight = weights[i]
            for j in range(size):
                out[j] += weight * table[i, j]
        return
    a, b, c, d, e = _u(first), _u(first + 1), _u(first + 2), _u(first + 3), _u(first + 4)
    v, w, x, y, z = weights[a], weights[b], weights[c], weights[d], weights[e]
    for j in range(size):
        out[j] += v * table[a, j] + w * table[b, j] + x * table[c, j] + y * table[d, j] + z * table[e, j]
