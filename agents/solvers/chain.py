"""The Markov chain on states that the players' policies induce."""

from collections.abc import Sequence
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from ...envs.checks import Floats, Ints, Pair
from ..jit import kernel, one_blas_thread, readonly, spread, threads
from ._lanes import aligned, packed, stream
from ._sparse import expected
from ._vectors import WIDTH
from .base import ConvergenceError

CsrArrays: TypeAlias = tuple[Ints, Ints, Floats]  # transitions in CSR form: indptr, indices and data
DENSE_LIMIT = 250
CACHED = 40_000  # states whose values stay in a core's own cache while a chain streams past them
SAMPLE = 64  # states that show whether merging a row's repeated targets is worth its time


def joint(policies: Sequence[Floats]) -> Floats:
    """The probabilities of the joint actions (..., J) of players with these `policies` (..., actions)."""
    return reduce(lambda a, b: (a[..., None] * b[..., None, :]).reshape(*a.shape[:-1], -1), policies)


class _Rows(NamedTuple):
    """One thread's rows of a chain in CSR form, from state `first`."""

    starts: Ints
    targets: Ints
    chances: Floats
    first: int


@kernel
def _mix(
    indptr: Ints, indices: Ints, data: Floats, mu: Floats, nu: Floats, discount: float, place: Ints, out: Any
) -> int:
    """Write the chain's rows for the states of `mu` and `nu` to the CSR arrays `out`; return their length.

    `place` (S,) is -1, to merge repeated targets; or it is empty, and the targets stay those of `indices`.
    """
    (starts, targets, chances), cells, row, size = out, mu.shape[1] * nu.shape[1], 0, 0
    for s in range(len(mu)):
        starts[s] = size
        stream(indptr, row, row + cells)
        stream(data, indptr[row], indptr[row + cells])
        stream(chances, size, size + indptr[row + cells] - indptr[row])
        for a in range(mu.shape[1]):
            for b in range(nu.shape[1]):
                weight = discount * mu[s, a] * nu[s, b]
                for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                    if not len(place):
                        chances[np.uint64(size)], size = weight * data[k], size + 1
                    elif place[indices[k]] >= np.int64(starts[s]):
                        chances[place[indices[k]]] += weight * data[k]
                    else:
                        place[indices[k]], targets[size], chances[size] = size, indices[k], weight * data[k]
                        size += 1
                row += 1
    starts[len(mu)] = size
    return size


@kernel
def _subtract(starts: Ints, targets: Ints, chances: Floats, first: int, x: Floats, out: Floats) -> None:
    """out = x - P x, for `x` (S,) or (S, WIDTH), in the rows from `first` that the CSR arrays hold."""
    given, result = (packed(x), packed(out)) if x.ndim == 2 else (x, out)
    for s in range(len(starts) - 1):
        stream(targets, starts[s], starts[s + 1])
        stream(chances, starts[s], starts[s + 1])
        result[first + s] = given[first + s] - expected(starts, s, targets, chances, given)


class Chain:
    """P[s, s'] = discount * sum of mu[s, a] nu[s, b] transitions[s, a, b, s'], from CSR transitions.

    Args:
        rough: Solutions need only four digits, and have one column. A chain that outgrows the cache is
            then kept in single precision.
    """

    def __init__(
        self, moves: CsrArrays, policies: Pair[Floats], discount: float, rough: bool = False
    ) -> None:
        (indptr, indices, data), (mu, nu) = moves, map(readonly, policies)
        states, cells = len(mu), mu.shape[1] * nu.shape[1]
        single = rough and states > CACHED and discount <= 0.99
        self._type: Any = np.float32 if single else np.float64
        self._finest = 3e-7 / (1 - discount) if single else 0.0

        def block(low: int, high: int, merging: bool) -> _Rows:
            rows = indptr[low * cells : high * cells + 1]
            room, place = int(rows[-1] - rows[0]), np.full(states * merging, -1, np.int32)
            starts, targets = np.empty(high - low + 1, np.uint32), np.empty(room * merging, np.uint32)
            out = (starts, targets, np.empty(room, self._type))
            size = _mix(rows, indices, data, mu[low:high], nu[low:high], discount, place, out)
            kept = targets[:size] if merging else indices[rows[0] : rows[-1]]
            return _Rows(starts, readonly(kept), out[2][:size], low)

        merging, first, last = True, states // 2, states // 2 + SAMPLE
        if last <= states:
            entries = int(indptr[last * cells] - indptr[first * cells])
            merging = len(block(first, last, True).targets) < 0.8 * entries
        # One product is quick, so sharing it among threads takes a large chain.
        self._blocks = spread(partial(block, merging=merging), states, threads(states * cells / 40))
        # Where play never ends, a constant is the slowest direction to converge, and its solution is known.
        endless = discount < 1 and all(np.diff(each.starts).all() for each in self._blocks)
        self._states, self._gain = states, discount / (1 - discount) if endless else 0.0

    @cached_property
    def _matrix(self) -> Any:
        blocks = []
        for starts, targets, chances, _ in self._blocks:
            arrays = (chances, targets.view(np.int32), starts.view(np.int32))
            blocks.append(sparse.csr_array(arrays, (len(starts) - 1, self._states)))
        return sparse.vstack(blocks, format="csr") if blocks[1:] else blocks[0]

    @cached_property
    def _transposed(self) -> Any:
        return self._matrix.T

    def advance(self, distribution: Floats) -> Floats:
        """The distribution over states one step on."""
        if self._states > DENSE_LIMIT:
            return np.asarray(self._transposed @ distribution)
        return distribution @ self._dense

    @cached_property
    def _dense(self) -> Floats:
        """P. For a small chain, SciPy's checks of a sparse matrix would cost more than its use."""
        rows, states = [], self._states
        for starts, targets, chances, _ in self._blocks:
            sources = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
            rows.append(np.bincount(sources * states + targets, chances, (len(starts) - 1) * states))
        return np.concatenate(rows, dtype=float).reshape(states, states)

    def solve(self, right: Floats, tolerance: float = 1e-12, transposed: bool = False) -> Floats:
        """x = right + P x, for `right` (S,) or (S, k)."""
        states = self._states
        if states > DENSE_LIMIT:
            # Chains that mix fast fill a factorisation in, and suit iteration; slow ones are the reverse.
            columns = right.reshape(states, -1)
            found, parts = np.empty(columns.shape), range(0, columns.shape[1], WIDTH)
            with one_blas_thread(len(self._blocks)), np.errstate(all="ignore"):
                pairs = ((columns[:, j : j + WIDTH], found[:, j : j + WIDTH]) for j in parts)
                if all(self._iterate(*pair, tolerance, transposed) for pair in pairs):
                    return found.reshape(right.shape)
        try:
            if states <= DENSE_LIMIT:
                system = np.eye(states) - self._dense
                return np.asarray(np.linalg.solve(system.T if transposed else system, right), dtype=float)
            matrix = self._transposed if transposed else self._matrix
            return np.asarray(linalg.splu((sparse.eye_array(states) - matrix).tocsc()).solve(right))
        except (np.linalg.LinAlgError, RuntimeError):
            raise ConvergenceError(
                "under these policies the game never ends; give a discount below 1"
            ) from None

    def _iterate(self, right: Floats, out: Floats, tolerance: float, transposed: bool) -> bool:
        """Solve for up to `WIDTH` columns as one vector, each of length 1. Returns whether it converged."""
        (states, count), sizes = right.shape, np.sqrt(np.einsum("sk,sk->k", right, right))
        x = aligned((states,)) if count > 1 else np.empty((states, 1), self._type)
        left, found, means = np.zeros(x.size), np.zeros(x.size), np.full(states, self._gain / states)
        left.reshape(x.shape)[:, :count] = right / np.where(sizes > 0, sizes, 1.0)

        def lift(flat: Floats) -> None:
            table = flat.reshape(x.shape)
            np.add(table, means @ table if self._gain else 0.0, out=x)

        def apply(flat: Floats) -> Floats:
            lift(flat)
            own = x if count > 1 else x[:, 0]
            return np.asarray(own - self._transposed @ own if transposed else self._less_image(own)).ravel()

        # While the terms of the Neumann series shrink fast, no cleverer method repays its own work.
        error, before = float(np.linalg.norm(left)), np.inf
        goal = max(tolerance, self._finest) * error
        while goal < error < 0.6 * before:
            found += left
            left -= apply(left)
            error, before = float(np.linalg.norm(left)), error
        if not error <= goal:
            system = linalg.LinearOperator((x.size, x.size), apply, dtype=float)
            rest, _ = linalg.bicgstab(system, left, rtol=0.0, atol=goal, maxiter=400)
            error, found = float(np.linalg.norm(apply(rest) - left)), found + rest
        lift(found)
        np.multiply(x[:, :count], sizes, out=out)
        return bool(error <= 3 * goal or error <= 1e-10 * np.clip(abs(x).max(), 1, 1e6))

    def _less_image(self, x: Floats) -> Floats:
        """x - P x."""
        out, count = np.empty_like(x), len(self._blocks)
        spread(lambda i, _: _subtract(*self._blocks[i], x, out), count, count)
        return out
