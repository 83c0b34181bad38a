"""The Markov chain on states that a pair of policies induces."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from ...envs._checks import Floats, Ints
from .._jit import kernel
from ._engine import ConvergenceError

DENSE_LIMIT = 250


@kernel
def _merge(indptr: Ints, indices: Ints, data: Floats, joint: Floats) -> tuple[Floats, Ints, Ints]:
    """The CSR arrays of the rows of each state, mixed by `joint` (S, m*n)."""
    states, cells = joint.shape
    room = int(indptr[-1] - indptr[0])
    chances, targets = np.empty(room), np.empty(room, np.int32)
    starts, place = np.zeros(states + 1, np.int32), np.full(states, -1)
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


class Chain:
    """P[s, s'] = sum of joint[s, a, b] * transitions[s, a, b, s'] at `step`, from CSR transitions."""

    def __init__(self, indptr: Ints, indices: Ints, data: Floats, joint: Floats, step: int) -> None:
        states = len(joint)
        first = step * joint.size if len(indptr) > joint.size + 1 else 0
        arrays = _merge(indptr[first : first + joint.size + 1], indices, data, joint.reshape(states, -1))
        self.matrix = sparse.csr_array(arrays, shape=(states, states))

    def advance(self, distribution: Floats) -> Floats:
        """The distribution over states one step on."""
        return np.asarray(distribution @ self.matrix)

    def solve(self, right: Floats, tolerance: float = 1e-12, transposed: bool = False) -> Floats:
        """x = right + P x, for `right` (S,) or (S, k)."""
        matrix = self.matrix.T if transposed else self.matrix
        states = len(right)
        try:
            if states <= DENSE_LIMIT:
                return np.asarray(np.linalg.solve(np.eye(states) - matrix.toarray(), right), dtype=float)
            system = (sparse.eye_array(states) - matrix).tocsr()
            # Chains that mix fast fill a factorisation in, and suit iteration; slow ones are the reverse.
            found = []
            for column in right.reshape(states, -1).T:
                size = np.linalg.norm(column) or 1.0
                with np.errstate(all="ignore"):
                    x, _ = linalg.bicgstab(
                        system, column / size, x0=column / size, rtol=tolerance, maxiter=400
                    )
                    if not np.linalg.norm(system @ x - column / size) <= 100 * tolerance * max(
                        1, abs(x).max()
                    ):
                        return np.asarray(linalg.splu(system.tocsc()).solve(right))
                found.append(size * x)
            return np.array(found).T.reshape(right.shape)
        except (np.linalg.LinAlgError, RuntimeError):
            raise ConvergenceError(
                "under these policies the game never ends; give a discount below 1"
            ) from None
