"""The solver for Markov games: with a horizon or stationary, for both seats or against a frozen one."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import Self, TypeVar

import numpy as np
from scipy import sparse

from ...envs.checks import Floats, Ints
from ...envs.simulator import episode_limit
from ...envs.simultaneous import SimultaneousGame
from ..jit import one_blas_thread, readonly, threads
from ._derivatives import jvp, vjp
from ._lanes import Wide, aligned
from ._stages import NO_MOVES, Stage, in_blocks, is_wide
from ._stationary import solve_stationary
from ._sweeps import backward_induction, best_response
from ._vectors import WIDTH
from .base import MAX_ITERATIONS, ConvergenceError, Gradient, Solution, Solver
from .chain import Chain, CsrArrays, joint

T = TypeVar("T")
PIECE = 1 << 17  # entries of the Jacobian that a thread holds at once
_NOTHING = {rank: np.empty((0,) * rank) for rank in (1, 3)}


class MarkovSolver(Solver):
    """Solves a zero-sum Markov game. All that depends only on the policies serves any number of players.

    Args:
        kernel: Transitions to use in place of the game's own.
        frozen_seat: A seat that keeps to the policy given to `altered`, to which the other responds.
        opponent_entropy: Whether a frozen seat's entropy counts in continuation values.
    """

    game: SimultaneousGame

    def __init__(
        self,
        game: SimultaneousGame,
        kernel: sparse.csr_array | None = None,
        frozen_seat: int | None = None,
        opponent_entropy: bool = True,
    ) -> None:
        self.game, self.frozen_seat, self.opponent_entropy = game, frozen_seat, opponent_entropy
        self.discount = game.discount
        states, *self._actions = game.shape
        self._shape = (game.steps, states, sum(self._actions))
        self.size = math.prod(self._shape)
        legal = np.concatenate(game.legal, axis=1)
        self._legal = self._prior = readonly(
            np.where(legal[:1] if legal.all() else legal, 0.0, -np.inf)[None]
        )
        kernel = game.moves() if kernel is None else kernel
        self._moves: CsrArrays = NO_MOVES if kernel is None else _arrays(kernel)
        self._altered = frozenset[str]()

    @property
    def steps(self) -> int:
        """The game's, or fewer in an `ending`."""
        return self._shape[0]

    def altered(self, **inputs: Floats) -> Self:
        other = copy.copy(self)
        other._altered = self._altered | inputs.keys()
        if "discount" in inputs:
            other.discount = inputs["discount"].item()
        if "transitions" in inputs:
            other._moves = (*self._moves[:2], readonly(inputs["transitions"]))
        if "opponent" in inputs:
            assert self.frozen_seat is not None
            prior = np.broadcast_to(self._legal, self._shape).copy()
            own = self.split(prior.reshape(-1))[self.frozen_seat]
            own += np.log(np.maximum(inputs["opponent"].reshape(own.shape), 1e-80))
            other._prior = readonly(prior)
        return other

    def game_inputs(self) -> dict[str, Floats]:
        return {"discount": np.array([self.discount])}

    def input_jacobian(self, solution: Solution, name: str) -> Floats:
        """A change of the discount moves Q as a reward of P V would."""
        assert name == "discount"
        slopes, column = np.empty((self.size, 1)), np.zeros((1, 1), dtype=int)
        self.map_jacobian(solution, self.continuation(solution)[..., None], column, slopes.__setitem__)
        return slopes

    def unfrozen(self) -> Self:
        """A copy in which both seats play."""
        other = copy.copy(self)
        other.frozen_seat, other._prior = None, self._legal
        other._altered = self._altered - {"opponent"}
        return other

    def ending(self, steps: int) -> Self:
        """A copy that solves and differentiates only the last `steps` steps."""
        other, shape = copy.copy(self), (steps, *self._shape[1:])
        other._shape, other.size = shape, math.prod(shape)
        other._moves = self._moves_from(self.steps - steps)
        return other

    def transitions(self) -> sparse.csr_array:
        """The transition matrix in use."""
        indptr, indices, data = (part.copy() for part in self._moves)
        return sparse.csr_array((data, indices, indptr), shape=(len(indptr) - 1, self.game.shape[0]))

    def transitions_by_step(self, backward: bool = False) -> Iterator[tuple[int, sparse.csr_array]]:
        """Each step of a game that has transitions, with their matrix (S * joint actions, S)."""
        matrix, rows = None, math.prod(self.game.shape)
        for h in range(self.steps)[:: -1 if backward else 1]:
            if matrix is None or len(self._moves[0]) > rows + 1:
                indptr, indices, data = self._moves_from(h)
                starts, entries = indptr[: rows + 1].view(np.int32), slice(indptr[0], indptr[rows])
                arrays = (data[entries], indices[entries].view(np.int32), starts - starts[0])
                matrix = sparse.csr_array(arrays, shape=(rows, self.game.shape[0]))
            yield h, matrix

    def continuation(self, solution: Solution) -> Floats:
        """P V, the expected value of the next state, before it is discounted: (steps, S, m, n)."""
        found = np.zeros((self.steps, *self.game.shape))
        if len(self._moves[0]):
            for h, matrix in self.transitions_by_step():
                found[h].flat = matrix @ solution.values[h + 1]
        return found

    def split(self, flat: Floats) -> tuple[Floats, ...]:
        table = flat.reshape(*self._shape, *flat.shape[1:])
        return tuple([table[:, :, low:high] for low, high in pairwise(accumulate(self._actions, initial=0))])

    def solve(
        self,
        rewards: Floats,
        eta: tuple[float, ...],
        start: Solution | None = None,
        limit: int = MAX_ITERATIONS,
    ) -> Solution:
        steps, states, _ = self._shape
        logs, near = np.empty(self._shape), None if start is None else start.log_policies.reshape(self._shape)
        values, stage = np.zeros((steps + 1, states)), self._stage(rewards, self._seats(eta))
        if self.game.horizon is None:
            if start is not None:
                values[1] = start.values[0]
            with one_blas_thread(threads(rewards.size)):
                residual = solve_stationary(stage, near, logs, values, limit)
        else:
            residual = backward_induction(stage, near, logs, values, limit)
        value = float(self.game.initial.dot(values[0]))
        return Solution(rewards, eta, logs.reshape(-1), values, value, residual)

    def map_jacobian(
        self,
        solution: Solution,
        features: Floats,
        columns: Ints,
        task: Callable[[slice, Floats], T],
        with_eta: bool = False,
    ) -> list[T]:
        steps, states, width = self._shape
        count = max(columns.ravel().tolist(), default=-1) + 1 + 2 * with_eta
        slopes = aligned((2, -(-count // WIDTH), states))
        at = self._at(solution)
        etas_at, workers = count - 2 if with_eta else -1, threads(solution.rewards[0].size)
        directions = (readonly(features), readonly(columns.astype(np.uint32)), etas_at, slopes)

        def values_alone(low: int, high: int) -> None:
            jvp(*at, (0, 1, low, high), *directions, np.empty((1, high - low, 0, 0)))

        if self.game.horizon is None and count:
            in_blocks(values_alone, states, workers)
            found = self.chain(self.split(solution.policies)).solve(np.hstack(slopes[0]))
            slopes[1] = found.reshape(states, -1, WIDTH).swapaxes(0, 1)

        def piece(first: int, end: int, low: int, high: int) -> T:
            out = np.empty((end - first, high - low, width, count))
            jvp(*at, (first, end, low, high), *directions, out)
            rows = slice((first * states + low) * width, ((end - 1) * states + high) * width)
            return task(rows, out.reshape(rows.stop - rows.start, count))

        if self.size * count <= PIECE:
            return [piece(0, steps, 0, states)]
        stride = WIDTH * max(1, PIECE // (WIDTH * width * count))

        def pieces(h: int, low: int, high: int) -> list[T]:
            return [piece(h, h + 1, s, min(s + stride, high)) for s in range(low, high, stride)]

        shares = (in_blocks(partial(pieces, h), states, workers) for h in reversed(range(steps)))
        with one_blas_thread(workers):
            return [result for step in shares for share in step for result in share]

    def vjp(self, solution: Solution, cotangent: Floats) -> Gradient:
        steps, states, _ = self._shape
        shape = solution.rewards.shape
        if "discount" in self._altered:  # its gradient needs that in each step's rewards
            solution = replace(solution, rewards=np.broadcast_to(solution.rewards, (steps, *shape[1:])))
        at, given = self._at(solution), readonly(cotangent.reshape(self._shape))
        flows, etas = np.zeros((steps + 1, states)), np.zeros((states, 2))
        rewards = np.zeros(at[1].rewards.shape)
        if self.game.horizon is None:
            vjp(*at, (0, 1, 0, states), given, flows, flows[1:], rewards, etas, _NOTHING[3], _NOTHING[1])
            flows[0] = self.chain(self.split(solution.policies)).solve(flows[1], transposed=True)
            rewards[:] = etas[:] = 0.0
        policies = _NOTHING[3] if self.frozen_seat is None else np.empty(self._shape)
        data = np.zeros(len(self._moves[2])) if "transitions" in self._altered else _NOTHING[1]

        def share(h: int, low: int, high: int) -> Floats:
            onward = np.zeros((1, states))
            vjp(*at, (h, h + 1, low, high), given, flows, onward, rewards, etas, policies, data)
            return onward

        if (workers := threads(rewards[0].size)) == 1:
            vjp(*at, (0, steps, 0, states), given, flows, flows[1:], rewards, etas, policies, data)
        for h in range(steps if workers > 1 else 0):
            flows[h + 1] = np.sum(in_blocks(partial(share, h), states, workers), axis=(0, 1))
        own, other = np.ones(states) @ etas
        inputs = {"transitions": data} if "transitions" in self._altered else {}
        if self.frozen_seat is not None:
            inputs["opponent"] = self.split(policies.reshape(-1))[self.frozen_seat].ravel()
        if "discount" in self._altered:
            inputs["discount"] = np.array([np.vdot(rewards, self.continuation(solution))])
            rewards = rewards.reshape(-1, *shape).sum(axis=0)
        return Gradient(rewards.reshape(shape), (own, other), inputs)

    def payoff(self, policies: Sequence[Floats], rewards: Floats) -> float:
        mu, nu = policies[0], joint(policies[1:])
        table = rewards.reshape(*rewards.shape[:3], -1)
        each = np.einsum("hsa,hsa->hs", mu, np.einsum("...ab,...b->...a", table, nu))
        return float(np.sum(self.occupancy(policies, self.discount) * each))

    def best_response(
        self, rewards: Floats, seat: int, policies: Sequence[Floats], eta: float | None = None
    ) -> tuple[Floats, float]:
        """The seat plays as player 0 against all the others as one."""
        against, others = copy.copy(self), joint([*policies[:seat], *policies[seat + 1 :]])
        against._actions = [self._actions[seat], others.shape[2]]
        barred = np.where(self.game.legal[seat], 0.0, -np.inf)
        against._prior = readonly(np.pad(barred, ((0, 0), (0, others.shape[2])))[None])
        if seat and len(self._moves[0]):
            rows = np.arange(len(self._moves[0]) - 1).reshape(-1, *self._actions)
            against._moves = _arrays(self.transitions()[np.moveaxis(rows, 1 + seat, 1).ravel()])
        etas = None if eta is None else (eta, eta)
        return against.respond(np.moveaxis(rewards, 2 + seat, 2), 0, others, etas, opponent_entropy=False)

    def respond(
        self,
        rewards: Floats,
        seat: int,
        opponent: Floats,
        eta: tuple[float, ...] | None,
        opponent_entropy: bool = True,
    ) -> tuple[Floats, float]:
        game, seats = self.game, np.zeros((1, 4))
        if eta is not None:
            seats[0, [seat, 2 + seat, 3 - seat]] = eta[seat], 1 / eta[seat], opponent_entropy / eta[1 - seat]
        stage, values = self._stage(rewards, seats), np.zeros((game.steps + 1, game.shape[0]))
        if game.horizon is not None:
            return best_response(stage, seat, opponent, values), float(game.initial @ values[0])
        # Policy iteration. For one seat every full step improves the value, so it needs no line search.
        stakes = np.abs(rewards).max() + (0 if eta is None else 1 / min(eta))
        for _ in range(MAX_ITERATIONS):
            policy = best_response(stage, seat, opponent, values)
            gap = values[0] - values[1]
            if np.abs(gap).max() <= 1e-13 * (np.abs(values[1]).max() + stakes):
                return policy, float(game.initial @ values[1])
            values[1] += self.chain((opponent, policy) if seat else (policy, opponent)).solve(gap)
        raise ConvergenceError(f"no best response was found: the Bellman residual is {np.abs(gap).max():.3g}")

    def visits(self, policies: Sequence[Floats]) -> tuple[Floats, ...]:
        game = self.game
        if game.horizon is None and game.discount < 1:
            chain = self.chain(policies, 1.0)
            here, reached = game.initial, np.zeros((1, game.shape[0]))
            for _ in range(episode_limit(None, game.discount)):
                reached += here * ~game.terminal
                here = chain.advance(here)
        else:
            reached = self.occupancy(policies, 1.0)
        return (reached,) * game.players

    def occupancy(self, policies: Sequence[Floats], discount: float) -> Floats:
        """The discounted number of visits to each state that is not terminal: (steps, S)."""
        reached = [self.game.initial]
        if self.game.horizon is None:
            reached = [self.chain(policies, discount).solve(reached[0], transposed=True)]
        for h in range(self.game.steps - 1):
            reached.append(self.chain(policies, discount, h).advance(reached[-1]))
        return np.array(reached) * ~self.game.terminal

    def chain(self, policies: Sequence[Floats], discount: float | None = None, step: int = 0) -> Chain:
        """The chain on states that `policies` induce at `step`."""
        discount = self.discount if discount is None else discount
        first, *others = (policy[step] for policy in policies)
        return Chain(self._moves_from(step), (first, joint(others)), discount)

    def _moves_from(self, step: int) -> CsrArrays:
        (indptr, indices, data), rows = self._moves, math.prod(self.game.shape)
        return indptr[step * rows :] if len(indptr) > rows + 1 else indptr, indices, data

    def _seats(self, eta: tuple[float, ...]) -> Floats:
        return _seats(eta[0], eta[1], self.frozen_seat, self.opponent_entropy)

    def _stage(self, rewards: Floats, seats: Floats) -> Stage:
        game, cells = self.game, readonly(rewards.reshape(*rewards.shape[:2], -1))
        m, n = self._actions
        return Stage(m, n, cells, self._prior, game.terminal, *self._moves, self.discount, seats)

    def _at(self, solution: Solution) -> tuple[Wide, Stage, Floats, Floats]:
        stage = self._stage(solution.rewards, self._seats(solution.eta))
        logs = readonly(solution.log_policies.reshape(self._shape))
        return is_wide(stage), stage, logs, readonly(solution.values)


@lru_cache
def _seats(eta_0: float, eta_1: float, frozen_seat: int | None, opponent_entropy: bool) -> Floats:
    """`Stage.seats`, which kernels only read."""
    seats = np.array([[eta_0, eta_1, 1 / eta_0, 1 / eta_1]])
    if frozen_seat is not None:
        seats[0, frozen_seat] = 0.0
        seats[0, 2 + frozen_seat] *= opponent_entropy
    return seats


def _arrays(kernel: sparse.csr_array) -> CsrArrays:
    indptr, indices = (
        readonly(part.astype(np.int32, copy=False).view(np.uint32))
        for part in (kernel.indptr, kernel.indices)
    )
    return indptr, indices, readonly(kernel.data)
