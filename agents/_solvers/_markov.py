"""The engine for Markov games: backward induction, and Newton's method on V for stationary ones."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse
from scipy.special import entr

from ...envs._checks import Floats, Ints, Pair
from ...envs._markov import MarkovGame
from ...envs._simulator import episode_limit
from .._jit import one_blas_thread, readonly, spread, threads
from . import _lanes as lanes
from . import _sweeps as sweeps
from ._chain import Chain
from ._engine import MAX_ITERATIONS, ConvergenceError, Engine, Gradient, Solution

T = TypeVar("T")
PIECE = 1 << 17  # entries of the Jacobian that a thread holds at once
_NO_MOVES = (readonly(np.empty(0, np.uint32)), readonly(np.empty(0, np.uint32)), readonly(np.empty(0)))
_NOTHING = {rank: np.empty((0,) * rank) for rank in (1, 3, 4)}
_NONE_TERMINAL = readonly(np.empty(0, dtype=bool))
#: Matrix games from which the lanes are worth loading, or compiling, for one solve.
MANY = 1024


def matrix_stage(payoffs: Floats, eta: Pair[float]) -> sweeps.Stage:
    """The games `payoffs` (B, m, n) as one step."""
    prior, scalars = np.zeros((1, 1, sum(payoffs.shape[1:]))), (1.0, *eta, 1 / eta[0], 1 / eta[1])
    return sweeps.Stage(readonly(payoffs[None]), readonly(prior), _NONE_TERMINAL, *_NO_MOVES, scalars)


def induct(
    stage: sweeps.Stage, log_policies: Floats, values: Floats, start: int, limit: int
) -> tuple[Floats, float]:
    """Fill in `log_policies` and `values` from the last step back; return the policies and the residual."""
    steps, states, _ = log_policies.shape
    policies = np.empty_like(log_policies)
    workers = threads(stage.rewards[0].size)
    if states >= MANY and steps == 1 and lanes.suit(*stage.rewards.shape[1:]) and _plain(stage):
        if start != sweeps.FROM_OUTPUT:
            log_policies[0, :, 0], start = np.nan, sweeps.FROM_OUTPUT
        lanes.guess(stage.rewards[0], readonly(np.array([stage.scalars[1:3]])), log_policies[0])

    def run(first: int, end: int, low: int, high: int) -> tuple[float, int, int]:
        return sweeps.solve(stage, log_policies, policies, values, (first, end, low, high), start, limit)

    worst = 0.0
    for first, end in [(0, steps)] if workers == 1 else [(h, h + 1) for h in reversed(range(steps))]:
        for residual, step, state in spread(partial(run, first, end), states, workers):
            if state >= 0:
                where = f" in matrix {state}" * (states > 1) + f" at step {step}" * (steps > 1)
                raise ConvergenceError(
                    f"the QRE solver did not converge{where}: the logit residual is {residual:.3g} with "
                    f"max_iterations={limit}. Raise that, or keep eta times the payoff range below 1e8"
                )
            worst = max(worst, residual)
    return policies, worst


def _plain(stage: sweeps.Stage) -> bool:
    """Whether the rewards are the whole game, with every action legal and no seat frozen."""
    return not (len(stage.indptr) or stage.prior.any())


class MarkovEngine(Engine):
    """Solves a Markov game.

    Args:
        kernel: Transitions to use in place of the game's own.
        frozen_seat: A seat that keeps to the policy given to `altered`, to which the other responds.
        opponent_entropy: Whether a frozen seat's entropy counts in continuation values.
    """

    game: MarkovGame

    def __init__(
        self,
        game: MarkovGame,
        kernel: sparse.csr_array | None = None,
        frozen_seat: int | None = None,
        opponent_entropy: bool = True,
    ) -> None:
        self.game, self.frozen_seat, self.opponent_entropy = game, frozen_seat, opponent_entropy
        states, self._m, n = game.shape
        self._shape = (game.steps, states, self._m + n)
        self.size = int(np.prod(self._shape))
        legal = np.hstack(game.legal)
        self._legal = self._prior = readonly(
            np.where(legal[:1] if legal.all() else legal, 0.0, -np.inf)[None]
        )
        kernel = game.moves() if kernel is None else kernel
        self._moves = _NO_MOVES
        if kernel is not None:
            indptr, indices = (readonly(part.astype(np.uint32)) for part in (kernel.indptr, kernel.indices))
            self._moves = (indptr, indices, readonly(kernel.data))

    def altered(self, transitions: Floats | None = None, frozen_policy: Floats | None = None) -> Self:
        """A copy with other entries in the transition matrix, or another policy for the frozen seat."""
        other = copy.copy(self)
        if transitions is not None:
            other._moves = (*self._moves[:2], readonly(transitions))
        if frozen_policy is not None:
            assert self.frozen_seat is not None
            prior = np.broadcast_to(self._legal, self._shape).copy()
            own = self.split(prior.reshape(-1))[self.frozen_seat]
            own += np.log(np.maximum(frozen_policy, 1e-80))
            other._prior = readonly(prior)
        return other

    def transitions(self) -> sparse.csr_array:
        """The transition matrix in use."""
        indptr, indices, data = (part.copy() for part in self._moves)
        return sparse.csr_array((data, indices, indptr), shape=(len(indptr) - 1, self.game.shape[0]))

    def split(self, flat: Floats) -> Pair[Floats]:
        both = flat.reshape(*self._shape, *flat.shape[1:])
        return both[:, :, : self._m], both[:, :, self._m :]

    def solve(
        self, rewards: Floats, eta: Pair[float], start: Solution | None = None, limit: int = MAX_ITERATIONS
    ) -> Solution:
        steps, states, _ = self._shape
        logs = np.empty(self._shape) if start is None else start.log_policies.reshape(self._shape).copy()
        values = np.zeros((steps + 1, states))
        if self.game.horizon is None:
            if start is not None:
                values[1] = start.values[0]
            with one_blas_thread(threads(rewards.size)):
                policies, residual = self._settle(rewards, eta, logs, values, start is not None, limit)
        else:
            mode = sweeps.FROM_NEXT_STEP if start is None else sweeps.FROM_OUTPUT
            policies, residual = induct(self._stage(rewards, eta), logs, values, mode, limit)
        value = float(self.game.initial @ values[0])
        return Solution(rewards, eta, logs.reshape(-1), policies.reshape(-1), values, value, residual)

    def map_jacobian(
        self,
        solution: Solution,
        features: Floats,
        columns: Ints,
        task: Callable[[slice, Floats], T],
        with_eta: bool = False,
    ) -> list[T]:
        steps, states, width = self._shape
        count = int(columns.max(initial=-1)) + 1 + 2 * with_eta
        slopes = np.zeros((2, states, count))
        at, workers = self._at(solution), threads(solution.rewards[0].size)
        directions = (readonly(features), readonly(columns.astype(np.uint32)), with_eta, slopes)
        if self.game.horizon is None:
            spread(lambda i, j: sweeps.push(*at, (0, 1, i, j), *directions, _NOTHING[4]), states, workers)
            slopes[1] = self._chain(self.split(solution.policies)).solve(slopes[0])

        def piece(first: int, end: int, low: int, high: int) -> T:
            out = np.empty((end - first, high - low, width, count))
            sweeps.push(*at, (first, end, low, high), *directions, out)
            rows = slice((first * states + low) * width, ((end - 1) * states + high) * width)
            return task(rows, out.reshape(rows.stop - rows.start, count))

        if self.size * count <= PIECE:
            return [piece(0, steps, 0, states)]
        stride = max(1, PIECE // (width * count))

        def pieces(h: int, low: int, high: int) -> list[T]:
            return [piece(h, h + 1, s, min(s + stride, high)) for s in range(low, high, stride)]

        shares = (spread(partial(pieces, h), states, workers) for h in reversed(range(steps)))
        with one_blas_thread(workers):
            return [result for step in shares for share in step for result in share]

    def pull(self, solution: Solution, cotangent: Floats) -> Gradient:
        steps, states, _ = self._shape
        at, given = self._at(solution), readonly(cotangent.reshape(self._shape))
        flows, rewards = np.zeros((steps + 1, states)), np.zeros((steps, *self.game.shape))
        if self.game.horizon is None:
            sweeps.pull(*at, (0, 1, 0, states), given, flows, rewards, _NOTHING[3], _NOTHING[1])
            flows[0] = self._chain(self.split(solution.policies)).solve(flows[1], transposed=True)
        policies = _NOTHING[3] if self.frozen_seat is None else np.zeros(self._shape)
        data = np.zeros(len(self._moves[2]))

        def run(low: int, high: int) -> Pair[float]:
            return sweeps.pull(*at, (0, steps, low, high), given, flows, rewards, policies, data)

        # States share the flows of the next step, so only one-step games run in threads.
        d_eta = np.sum(spread(run, states, 1 if data.size else threads(rewards.size)), axis=0)
        return Gradient(rewards, (d_eta[0], d_eta[1]), data, policies.reshape(-1))

    def payoff(self, policies: Pair[Floats], rewards: Floats) -> float:
        mu, nu = policies
        each = np.einsum("hsa,hsa->hs", mu, np.einsum("...ab,...b->...a", rewards, nu))
        return float(np.sum(self.occupancy(policies, self.game.discount) * each))

    def respond(
        self,
        rewards: Floats,
        seat: int,
        opponent: Floats,
        eta: Pair[float] | None,
        opponent_entropy: bool = True,
    ) -> tuple[Floats, float]:
        game, moves = self.game, self.game.moves()
        sign, actions = 1 - 2 * seat, np.eye(game.shape[1 + seat])
        policy, value = np.zeros((game.steps, *game.legal[seat].shape)), np.zeros(game.shape[0])

        def improve(h: int) -> Floats:
            q = rewards[h % len(rewards)]
            if moves is not None:
                block = moves if moves.shape[0] == q.size else moves[h * q.size : (h + 1) * q.size]
                q = q + game.discount * (block @ value).reshape(q.shape)
            gains = sign * np.einsum("sba,sb->sa" if seat else "sab,sb->sa", q, opponent[h])
            gains = np.asfortranarray(gains)  # NumPy reduces slowly along a short contiguous axis
            gains[game.terminal] = 0.0
            gains[~game.legal[seat]] = -np.inf
            best = gains.max(axis=1)
            if eta is None:
                policy[h] = actions[gains.argmax(axis=1)]
            else:
                odds = np.exp(eta[seat] * (gains - best[:, None]))
                policy[h] = odds / odds.sum(axis=1, keepdims=True)
                best += np.log(odds.sum(axis=1)) / eta[seat]
                best -= opponent_entropy * entr(opponent[h]).sum(axis=1) / eta[1 - seat]
            return np.asarray(sign * best * ~game.terminal)

        if game.horizon is not None:
            for h in reversed(range(game.horizon)):
                value = improve(h)
            return policy, float(game.initial @ value)
        # Policy iteration. For one seat every full step improves the value, so it needs no line search.
        stakes = np.abs(rewards).max() + (0 if eta is None else 1 / min(eta))
        for _ in range(MAX_ITERATIONS):
            gap = improve(0) - value
            if np.abs(gap).max() <= 1e-13 * (np.abs(value).max() + stakes):
                return policy, float(game.initial @ value)
            value = value + self._chain((opponent, policy) if seat else (policy, opponent)).solve(gap)
        raise ConvergenceError(f"no best response was found: the Bellman residual is {np.abs(gap).max():.3g}")

    def visits(self, policies: Pair[Floats]) -> Pair[Floats]:
        game = self.game
        if game.horizon is None and game.discount < 1:
            chain = self._chain(policies, 1.0)
            here, reached = game.initial, np.zeros((1, game.shape[0]))
            for _ in range(episode_limit(None, game.discount)):
                reached += here * ~game.terminal
                here = chain.advance(here)
        else:
            reached = self.occupancy(policies, 1.0)
        return reached, reached

    def occupancy(self, policies: Pair[Floats], discount: float) -> Floats:
        """The discounted number of visits to each state that is not terminal: (steps, S)."""
        reached = [self.game.initial]
        if self.game.horizon is None:
            reached = [self._chain(policies, discount).solve(reached[0], transposed=True)]
        for h in range(self.game.steps - 1):
            reached.append(self._chain(policies, discount, h).advance(reached[-1]))
        return np.array(reached) * ~self.game.terminal

    def _chain(self, policies: Pair[Floats], discount: float | None = None, step: int = 0) -> Chain:
        discount = self.game.discount if discount is None else discount
        joint = discount * policies[0][step, :, :, None] * policies[1][step, :, None, :]
        return Chain(*self._moves, joint, step)

    def _stage(self, rewards: Floats, eta: Pair[float]) -> sweeps.Stage:
        gains, weights = list(eta), [1 / eta[0], 1 / eta[1]]
        if self.frozen_seat is not None:
            gains[self.frozen_seat] = 0.0
            weights[self.frozen_seat] *= self.opponent_entropy
        scalars = (self.game.discount, gains[0], gains[1], weights[0], weights[1])
        return sweeps.Stage(readonly(rewards), self._prior, self.game.terminal, *self._moves, scalars)

    def _at(self, solution: Solution) -> tuple[sweeps.Stage, Any, Any, Any]:
        arrays = (solution.log_policies.reshape(self._shape), solution.policies.reshape(self._shape))
        stage = self._stage(solution.rewards, solution.eta)
        return stage, readonly(arrays[0]), readonly(arrays[1]), readonly(solution.values)

    def _settle(
        self, rewards: Floats, eta: Pair[float], logs: Floats, values: Floats, warm: bool, limit: int
    ) -> tuple[Floats, float]:
        """Solve V = T(V) in `values[1]`. Where Newton stalls, come back from a smoother game."""
        pending, solved, budget, gap = [1.0], 0.0, limit, np.inf
        anchor = np.zeros_like(values[1])
        while budget > 0:
            stage = self._stage(pending[-1] * rewards, eta)
            policies, residual, gap, steps = self._newton(stage, logs, values, warm, min(budget, 25), limit)
            warm, budget = True, budget - max(steps, 1)
            if gap == 0:
                solved, anchor = pending.pop(), values[1].copy()
                if not pending:
                    return policies, residual
            else:
                pending.append(np.sqrt(solved * pending[-1]) if solved else pending[-1] / 8)
            values[1] = anchor * (pending[-1] / solved if solved else 0.0)
        raise ConvergenceError(
            f"the stationary QRE did not converge: the Bellman residual is {gap:.3g} with "
            f"max_iterations={limit}. Raise that, or lower eta or the discount"
        )

    def _newton(
        self, stage: sweeps.Stage, logs: Floats, values: Floats, warm: bool, budget: int, limit: int
    ) -> tuple[Floats, float, float, int]:
        """Policy iteration with a line search. Returns the Bellman residual as 0 once it has converged."""
        policies, residual = induct(stage, logs, values, sweeps.FROM_OUTPUT if warm else sweeps.COLD, limit)
        error = values[0] - values[1]
        recent = [float(np.linalg.norm(error))]
        for steps in range(budget + 1):
            gap, size = np.abs(error).max(), np.abs(values).max()
            if gap <= 1e-11 / max(stage.scalars[1:3]) + 2e-14 * size:
                return policies, residual, 0.0, steps
            if steps == budget:
                break
            base, step = values[1].copy(), self._chain(self.split(policies.reshape(-1))).solve(error, 1e-6)
            for length in 0.5 ** np.arange(6):
                values[1] = base + length * step
                policies, residual = induct(stage, logs, values, sweeps.FROM_OUTPUT, limit)
                error = values[0] - values[1]
                # Against a frozen seat every full step improves the value, whatever the residual does.
                if self.frozen_seat is not None or np.linalg.norm(error) < max(recent[-4:]) * (
                    1 - 1e-3 * length
                ):
                    break
            else:
                break
            recent.append(float(np.linalg.norm(error)))
        return policies, residual, float(gap), steps
