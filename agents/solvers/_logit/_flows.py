"""Where stationary policies lead: the discounted chance of each next state, given one player's action.

Both classes answer the same questions. `slopes` (S, N, A) are each value's derivatives in each action's
expected payoff, and `feedback` is the system dV = right + slopes @ gains(dV), with dV flat (N * S, k).
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ....envs.checks import Floats
from ...jit import readonly
from ..base import ConvergenceError
from ..chain import Chain
from . import _kernels as kernels
from ._choices import Choices
from ._linear import DENSE_LIMIT, Factorised, Iterated, Preconditioned
from ._step import others

#: A dense table is used if it has at most this many entries for each product that fills it, and in all.
FILL, MAX_DENSE = 8, 50_000_000


def suits_dense(choices: Choices, discounted: sparse.csr_array) -> bool:
    """Whether `DenseFlows` is the quicker for this game."""
    players, states = len(choices.sizes), discounted.shape[1]
    entries = len(choices.group) * states**2
    return bool(players * states <= DENSE_LIMIT or entries <= min(FILL * players * discounted.nnz, MAX_DENSE))


class DenseFlows:
    """For games with few states, or in which each state leads to many."""

    def __init__(self, choices: Choices, policies: Floats, discounted: sparse.csr_array) -> None:
        (states, actions), first = policies.shape, choices.slices[0]
        self._choices, self._table = choices, np.zeros((actions, states, states))
        indptr, indices = (
            readonly(part.astype(np.int32)) for part in (discounted.indptr, discounted.indices)
        )
        kernels.flows(
            choices.bounds, readonly(policies), indptr, indices, readonly(discounted.data), self._table
        )
        chain = np.einsum("sa,ast->st", policies[:, first], self._table[first])
        factors, pivots, singular = lapack.dgetrf(np.eye(states) - chain)
        #: The discounted visits to each state from each.
        self._visits = np.full(chain.shape, np.nan) if singular else lapack.dgetri(factors, pivots)[0]

    def worth(self, each: Floats) -> Floats:
        """(..., S): the values of receiving `each` (..., S) in every step; NaN if play never ends."""
        return np.asarray(each @ self._visits.T)

    def gains(self, values: Floats) -> Floats:
        """(S, A, k): what the next state's `values` (N, S, k) add to each action's expected payoff."""
        _, states, count = values.shape
        found = np.empty((states, len(self._table), count))
        kernels.flow_gains(self._table, self._choices.group, readonly(values.transpose(2, 0, 1)), found)
        return found

    def feedback(self, slopes: Floats, tolerance: float) -> Factorised | Preconditioned:
        states, players, _ = slopes.shape

        def factorised() -> Factorised:
            matrix, table = np.empty((players, states, players, states)), self._table.swapaxes(0, 1)
            for j, own in enumerate(self._choices.slices):
                np.matmul(slopes[:, :, own], table[:, own], out=matrix[:, :, j].swapaxes(0, 1))
            return Factorised(matrix.reshape(players * states, -1))

        def apply(flat: Floats, transposed: bool) -> Floats:
            values = flat.reshape(-1, players, states).transpose(1, 2, 0)
            if not transposed:
                return (slopes @ self.gains(values)).transpose(2, 1, 0).reshape(flat.shape)
            in_gains = (slopes.swapaxes(1, 2) @ values.swapaxes(0, 1)).swapaxes(0, 1)
            by_action = self._table.swapaxes(1, 2) @ in_gains
            return np.add.reduceat(by_action, self._choices.starts).transpose(2, 0, 1).reshape(flat.shape)

        def precondition(flat: Floats, transposed: bool) -> Floats:
            visits = self._visits if transposed else self._visits.T
            return np.asarray(flat.reshape(-1, states) @ visits).reshape(flat.shape)

        if players * states <= DENSE_LIMIT:
            return factorised()
        return Preconditioned(apply, precondition, factorised, tolerance)


class SparseFlows:
    """For the others. `chain(policies)` is the discounted chain on the states."""

    def __init__(
        self,
        choices: Choices,
        policies: Floats,
        discounted: sparse.csr_array,
        chain: Callable[[Floats], Chain],
    ) -> None:
        self._choices, self._policies, self._discounted, self._chain = choices, policies, discounted, chain

    def worth(self, each: Floats) -> Floats:
        try:
            found = self._chain(self._policies).solve(each.reshape(-1, each.shape[-1]).T)
        except ConvergenceError:
            return np.full(each.shape, np.nan)
        return found.T.reshape(each.shape)

    def gains(self, values: Floats) -> Floats:
        _, states, count = values.shape
        pairs = zip(self._tables, values, self._choices.sizes, strict=True)
        return np.hstack([(table @ own).reshape(states, size, count) for table, own, size in pairs])

    def feedback(self, slopes: Floats, tolerance: float) -> Iterated:
        (states, players, _), blocks = slopes.shape, []
        for own, table in zip(self._choices.slices, self._tables, strict=True):
            starts = np.arange(players * states + 1) * (own.stop - own.start)
            entries, columns = slopes[:, :, own].swapaxes(0, 1), np.tile(np.arange(table.shape[0]), players)
            blocks.append(sparse.csr_array((entries.ravel(), columns, starts)) @ table)
        return Iterated(sparse.hstack(blocks, format="csr"), tolerance)

    @cached_property
    def _tables(self) -> list[sparse.csr_array]:
        """For each player (S * own actions, S)."""
        tables = []
        for chances, own in zip(others(self._choices, self._policies), self._choices.sizes, strict=True):
            states, before, _, after = chances.shape
            cells = np.arange(chances.size * own).reshape(states, before, own, after).swapaxes(1, 2)
            entries = np.broadcast_to(chances.swapaxes(1, 2), cells.shape)
            starts = np.arange(states * own + 1) * before * after
            tables.append(sparse.csr_array((entries.ravel(), cells.ravel(), starts)) @ self._discounted)
        return tables
