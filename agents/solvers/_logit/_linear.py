"""Linear systems x = right + A x: factorised, or iterated where a factor would not fit."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph, linalg

from ....envs.checks import Floats

#: Up to this many unknowns a dense factorisation is the quickest; or up to the second, if at least this share
#: of the entries are not 0.
DENSE_LIMIT, FILLED_LIMIT, FILLED = 300, 2500, 0.05


def suits_dense(size: int, entries: float) -> bool:
    """Whether a system of `size` unknowns, with this many `entries` that are not 0, is best kept dense."""
    return size <= DENSE_LIMIT or (size <= FILLED_LIMIT and entries >= FILLED * size**2)


class Factorised:
    """The LU factors of I - `matrix`, which is dense or sparse. A singular system's solutions are NaN."""

    def __init__(self, matrix: Any) -> None:
        size = matrix.shape[0]
        self._dense: Any = None
        self._sparse: Any = None
        if not sparse.issparse(matrix) or suits_dense(size, matrix.nnz):
            system = np.negative(matrix.toarray() if sparse.issparse(matrix) else matrix, order="F")
            system.flat[:: size + 1] += 1.0
            factors, pivots, singular = lapack.dgetrf(system, overwrite_a=True)
            self._dense = None if singular else (factors, pivots)
        elif np.isfinite(matrix.data).all():
            try:
                system = sparse.csc_array(sparse.eye_array(size) - matrix)
                self._sparse = linalg.splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0.01)
            except RuntimeError:
                return

    def solve(self, right: Floats, transposed: bool = False) -> Floats:
        """x, for `right` of shape (size, k)."""
        if self._dense is not None and right.size:
            return np.asarray(lapack.dgetrs(*self._dense, right, trans=int(transposed))[0])
        if self._sparse is not None and right.size:
            return np.asarray(self._sparse.solve(right, "T" if transposed else "N"))
        return np.full(right.shape, np.nan)

    def sign(self) -> float:
        """That of the determinant."""
        if self._dense is not None:
            factors, pivots = self._dense
            diagonal, swaps = factors.diagonal(), np.count_nonzero(pivots != np.arange(len(pivots)))
        elif self._sparse is not None:
            rows, columns = self._sparse.perm_r, self._sparse.perm_c
            # A permutation is as many swaps as its length exceeds its number of cycles.
            links = sparse.csr_array((np.ones(len(rows)), (rows, columns)))
            diagonal = self._sparse.U.diagonal()
            swaps = len(rows) - csgraph.connected_components(links, directed=False)[0]
        else:
            return 0.0
        return float((-1) ** (swaps + np.count_nonzero(diagonal < 0)))


class Iterated:
    """The same by iteration, whose memory is linear. It does not find the determinant's sign.

    Iteration fails where play mixes slowly. The factors of such a system stay sparse, so they take over.
    """

    def __init__(self, matrix: Any) -> None:
        self._matrix, self._system = matrix, sparse.csr_array(sparse.eye_array(matrix.shape[0]) - matrix)
        self._factors: Factorised | None = None

    def solve(self, right: Floats, transposed: bool = False) -> Floats:
        """x, for `right` of shape (size, k)."""
        if not np.isfinite(right).all():
            return np.full(right.shape, np.nan)
        if self._factors is not None:
            return self._factors.solve(right, transposed)
        system, found = self._system.T if transposed else self._system, np.zeros(right.shape)
        for j, size in enumerate(np.linalg.norm(right, axis=0)):
            if size and (unit := _iterate(system, right[:, j] / size)) is not None:
                found[:, j] = size * unit
            elif size:
                self._factors = Factorised(self._matrix)
                return self._factors.solve(right, transposed)
        return found

    def sign(self) -> float:
        """0, for unknown."""
        return 0.0


def _iterate(system: Any, right: Floats) -> Floats | None:
    """BiCGSTAB; or if that breaks down or loses track of its residual, LGMRES, which is slower."""
    for method, iterations in ((linalg.bicgstab, 400), (linalg.lgmres, 10)):
        with np.errstate(all="ignore"):
            found, _ = method(system, right, rtol=1e-11, maxiter=iterations)
            if np.linalg.norm(system @ found - right) <= 1e-9:
                return np.asarray(found)
    return None
