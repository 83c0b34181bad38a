"""The Markov chain on states that a pair of policies induces."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from ...envs._checks import Floats, Ints
from .._jit import kernel, one_blas_thread, spread, threads
from ._engine import ConvergenceError
from ._rows import AHEAD, add_row, fetch_row, set_row

DENSE_LIMIT = 250
COLUMNS = 32  # right-hand sides that share the passes over a chain


@kernel
def _merge(indptr: Ints, indices: Ints, data: Floats, joint: Floats, width: int) -> tuple[Floats, Ints, Ints]:
    """The CSR arrays of the rows of some of `width` states, mixed by `joint` (states, m*n)."""
    states, cells = joint.shape
    room = int(indptr[-1] - indptr[0])
    chances, targets = np.empty(room), np.empty(room, np.int32)
    starts, place = np.zeros(states + 1, np.int32), np.full(width, -1, np.int32)
    size = 0
    for s in range(states):
        for cell in range(cells):
            for k in range(indptr[s * cells + cell], indptr[s * cells + cell + 1]):
                target = indices[k]
                if place[target] < starts[s]:
                    place[target], targets[size], chances[size] = size, target, 0.0
                    size += 1
                chances[place[target]] += joint[s, cell] * data[k]
        starts[s + 1] = size
    return chances[:size], targets[:size], starts


@kernel
def _subtract(data: Floats, indices: Ints, indptr: Ints, first: int, x: Floats, out: Floats) -> None:
    """out = x - P x for `x` (S, k), in the rows from `first` that the CSR arrays hold."""
    for s in range(len(indptr) - 1):
        set_row(out, first + s, 1.0, x, first + s)
        for k in range(indptr[s], indptr[s + 1]):
            fetch_row(x, indices[min(k + AHEAD, len(indices) - 1)])
            add_row(out, first + s, -data[k], x, indices[k])


class Chain:
    """P[s, s'] = sum of joint[s, a, b] * transitions[s, a, b, s'] at `step`, from CSR transitions."""

    def __init__(self, indptr: Ints, indices: Ints, data: Floats, joint: Floats, step: int) -> None:
        states, cells = len(joint), joint[0].size
        first = step * joint.size if len(indptr) > joint.size + 1 else 0

        def block(low: int, high: int) -> tuple[int, Any]:
            rows = indptr[first + low * cells : first + high * cells + 1]
            arrays = _merge(rows, indices, data, joint[low:high].reshape(-1, cells), states)
            return low, sparse.csr_array(arrays, shape=(high - low, states))

        # A thread's first state and its rows. One product is quick, so sharing it takes a large chain.
        self._blocks = spread(block, states, threads(joint.size / 40))

    @cached_property
    def _matrix(self) -> Any:
        blocks = [block for _, block in self._blocks]
        return sparse.vstack(blocks, format="csr") if blocks[1:] else blocks[0]

    def advance(self, distribution: Floats) -> Floats:
        """The distribution over states one step on."""
        return np.asarray(distribution @ self._matrix)

    def solve(self, right: Floats, tolerance: float = 1e-12, transposed: bool = False) -> Floats:
        """x = right + P x, for `right` (S,) or (S, k)."""
        states = len(right)
        if states > DENSE_LIMIT:
            # Chains that mix fast fill a factorisation in, and suit iteration; slow ones are the reverse.
            columns = right.reshape(states, -1)
            found, parts = np.empty(columns.shape), range(0, columns.shape[1], COLUMNS)
            with one_blas_thread(len(self._blocks)), np.errstate(all="ignore"):
                pairs = ((columns[:, j : j + COLUMNS], found[:, j : j + COLUMNS]) for j in parts)
                if all(self._iterate(*pair, tolerance, transposed) for pair in pairs):
                    return found.reshape(right.shape)
        matrix = self._matrix.T if transposed else self._matrix
        try:
            if states <= DENSE_LIMIT:
                return np.asarray(np.linalg.solve(np.eye(states) - matrix.toarray(), right), dtype=float)
            return np.asarray(linalg.splu((sparse.eye_array(states) - matrix).tocsc()).solve(right))
        except (np.linalg.LinAlgError, RuntimeError):
            raise ConvergenceError(
                "under these policies the game never ends; give a discount below 1"
            ) from None

    def _iterate(self, right: Floats, out: Floats, tolerance: float, transposed: bool) -> bool:
        """BiCGSTAB on all columns as one vector, each scaled to length 1. Returns whether it converged."""
        sizes = np.linalg.norm(right, axis=0)
        goal = (right / np.where(sizes > 0, sizes, 1.0)).ravel()

        def apply(flat: Floats) -> Floats:
            x = flat.reshape(right.shape)
            return (x - self._matrix.T @ x if transposed else self._less_image(x)).ravel()

        system = linalg.LinearOperator((goal.size, goal.size), apply, dtype=float)
        x, _ = linalg.bicgstab(system, goal, rtol=tolerance, maxiter=400)
        out[:] = x.reshape(right.shape) * sizes
        return bool(np.linalg.norm(apply(x) - goal) <= 100 * tolerance * max(1, abs(x).max()))

    def _less_image(self, x: Floats) -> Floats:
        """x - P x, for `x` (S, k)."""
        out = np.empty_like(x)

        def run(i: int, _: int) -> None:
            low, block = self._blocks[i]
            if x.shape[1] > 1:
                _subtract(block.data, block.indices, block.indptr, low, x, out)
            else:
                rows = slice(low, low + block.shape[0])
                np.subtract(x[rows], block @ x, out=out[rows])

        spread(run, len(self._blocks), len(self._blocks))
        return out
