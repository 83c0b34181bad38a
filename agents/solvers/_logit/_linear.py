"""Linear systems x = right + A x: factorised, or iterated where a factor would not fit."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph, linalg

from ....envs.checks import Floats, Ints

#: Up to this many unknowns a dense factorisation is the quickest.
DENSE_LIMIT = 300
#: After this many steps, Arnoldi's method gives way to a factorisation.
ARNOLDI_STEPS = 60


def elimination_order(pattern: Any) -> Ints:
    """An order of the unknowns that keeps the factors sparse, for any matrix with this sparsity `pattern`."""
    ones = sparse.csc_array(pattern != 0, dtype=float)
    dominant = sparse.csc_array(ones + (ones.shape[0] + 1) * sparse.eye_array(ones.shape[0]))
    return np.argsort(linalg.splu(dominant, "MMD_AT_PLUS_A").perm_c)


class Factorised:
    """The LU factors of I - `matrix`, which is dense or sparse. A singular system's solutions are NaN.

    Args:
        ordered: The unknowns are in their `elimination_order`, which takes longer to find than the factors.
    """

    def __init__(self, matrix: Any, ordered: bool = False) -> None:
        size = matrix.shape[0]
        self._dense: Any = None
        self._sparse: Any = None
        if size <= DENSE_LIMIT or not sparse.issparse(matrix):
            system = np.negative(matrix.toarray() if sparse.issparse(matrix) else matrix, order="F")
            system.flat[:: size + 1] += 1.0
            factors, pivots, singular = lapack.dgetrf(system, overwrite_a=True)
            self._dense = None if singular else (factors, pivots)
        elif np.isfinite(matrix.data).all():
            try:
                system = sparse.csc_array(sparse.eye_array(size) - matrix)
                order = "NATURAL" if ordered else "MMD_AT_PLUS_A"
                self._sparse = linalg.splu(system, order, 0.01, relax=1, options={"SymmetricMode": True})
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
            diagonal, swaps = factors.diagonal(), int(np.sum(pivots != np.arange(len(pivots))))
        elif self._sparse is not None:
            rows, columns = self._sparse.perm_r, self._sparse.perm_c
            diagonal, swaps = self._sparse.U.diagonal(), 0
            if (rows != columns).any():
                # A permutation is as many swaps as its length exceeds its number of cycles.
                links = sparse.csr_array((np.ones(len(rows)), (rows, columns)))
                swaps = len(rows) - csgraph.connected_components(links, directed=False)[0]
        else:
            return 0.0
        return float((-1) ** (swaps + np.count_nonzero(diagonal < 0)))


class Preconditioned:
    """The same by Arnoldi's method (Saad's FOM), for a system that is near one whose inverse is known.

    Args:
        apply, precondition: Given (rows x, transposed), they return A x and the known inverse times x, as
            rows. That inverse must have a positive determinant.
        factorised: Gives the factors, if the method does not converge.
        tolerance: The share of the residual that may be left.
    """

    def __init__(
        self,
        apply: Callable[[Floats, bool], Floats],
        precondition: Callable[[Floats, bool], Floats],
        factorised: Callable[[], Factorised],
        tolerance: float,
    ) -> None:
        self._tolerance = tolerance
        self._apply, self._precondition, self._factorised = apply, precondition, factorised
        self._factors: Factorised | None = None
        self._sign = 0.0

    def solve(self, right: Floats, transposed: bool = False) -> Floats:
        """x, for `right` of shape (size, k). Each column has a Krylov space of its own."""
        if not (right.size and np.isfinite(right).all()):
            return np.full(right.shape, np.nan)
        if self._factors is not None:
            return self._factors.solve(right, transposed)
        (size, count), lengths = right.shape, np.linalg.norm(right, axis=0)
        basis = np.empty((count, ARNOLDI_STEPS + 1, size))
        basis[:, 0] = (right / np.where(lengths > 0, lengths, 1.0)).T
        projected = np.tile(np.eye(ARNOLDI_STEPS + 1), (count, 1, 1))
        # This vector is orthogonal to the projected system's columns. Its last entry is 1 over the residual.
        normal, going = np.eye(1, ARNOLDI_STEPS + 1).repeat(count, axis=0), lengths > 0
        for j in range(ARNOLDI_STEPS):
            known, inverted = basis[:, : j + 1], self._precondition(basis[:, j], transposed)
            new = inverted - self._apply(inverted, transposed) - basis[:, j]
            for _ in range(2):  # Gram and Schmidt's method needs a second pass to be stable.
                along = (known @ new[:, :, None])[..., 0]
                projected[:, : j + 1, j] += along
                new = new - (along[:, None] @ known)[:, 0]
            length = np.linalg.norm(new, axis=1)
            weighted = np.einsum("ki,ki->k", normal[:, : j + 1], projected[:, : j + 1, j])
            going &= length > self._tolerance * np.abs(weighted)
            if not going.any():
                small = projected[:, : j + 1, : j + 1]
                if (signs := np.linalg.slogdet(small).sign).all():
                    self._sign, shares = float(signs[-1]), np.linalg.solve(small, np.eye(j + 1, 1))
                    found = self._precondition((shares.swapaxes(1, 2) @ known)[:, 0], transposed)
                    return np.asarray(lengths * found.T)
                break
            inverse = going / np.where(going, length, 1.0)
            projected[:, j + 1, j], normal[:, j + 1] = going * length, -weighted * inverse
            basis[:, j + 1] = new * inverse[:, None]
        self._factors = self._factorised()
        return self._factors.solve(right, transposed)

    def sign(self) -> float:
        """That of the determinant, within the Krylov space of the last column that was solved for."""
        return self._sign if self._factors is None else self._factors.sign()


class Iterated:
    """The same by iteration alone, whose memory is linear. It does not find the determinant's sign.

    Iteration fails where play mixes slowly. The factors of such a system stay sparse, so they take over.
    """

    def __init__(self, matrix: Any, tolerance: float) -> None:
        self._tolerance = tolerance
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
            if size and (unit := _iterate(system, right[:, j] / size, self._tolerance)) is not None:
                found[:, j] = size * unit
            elif size:
                self._factors = Factorised(self._matrix)
                return self._factors.solve(right, transposed)
        return found

    def sign(self) -> float:
        """0, for unknown."""
        return 0.0


def _iterate(system: Any, right: Floats, tolerance: float) -> Floats | None:
    """BiCGSTAB; or if that breaks down or loses track of its residual, LGMRES, which is slower."""
    for method, iterations in ((linalg.bicgstab, 400), (linalg.lgmres, 10)):
        with np.errstate(all="ignore"):
            found, _ = method(system, right, rtol=tolerance, maxiter=iterations)
            if np.linalg.norm(system @ found - right) <= 100 * tolerance:
                return np.asarray(found)
    return None
