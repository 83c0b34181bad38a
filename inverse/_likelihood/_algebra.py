"""Linear algebra that a search repeats on tiny arrays, where NumPy's checks cost more than the answer."""

import math

import numpy as np

from ...envs.checks import Floats


def norm(vector: Floats) -> float:
    """The Euclidean norm."""
    return math.sqrt(vector.dot(vector))


def eigh(matrix: Floats) -> tuple[Floats, Floats]:
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns."""
    if len(matrix) == 1:
        return matrix[0].copy(), np.array([[1.0]])
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(values, dtype=float), np.asarray(vectors, dtype=float)
