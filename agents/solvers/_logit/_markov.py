"""Discrete-choice and agent equilibria of Markov games. For player i, with its own rewards r_i:

Q_i = r_i + discount * P V_i
mu = softmax(eta_0 Q_0 nu),   nu = softmax(eta_1 Q_1' mu)
V_i = mu' Q_i nu + H_i / eta_i   (discrete choice),   or   V_i = mu' Q_i nu   (agent)
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy import sparse

from ....envs.checks import Floats, Ints, Pair, affordable
from ....envs.markov import MarkovGame
from ..base import MAX_ITERATIONS, ConvergenceError, Gradient, Solution, probabilities
from ..markov import MarkovSolver
from ._bimatrix import solve_games
from ._branch import Equations, checked_residual, principal_branch, regular
from ._choices import Choices
from ._step import Players, Stationary, Step, entropies, expected, next_values

T = TypeVar("T")
#: The most states * (m + n)^2, which is the size of the states' Jacobians. It keeps memory below 3 GiB.
MAX_ENTRIES = 30_000_000


@dataclass(frozen=True, eq=False)
class MarkovSolution(Solution):
    """A `Solution` with each player's own values, (steps + 1, 2, S). Its `values` are player 0's."""

    own_values: Floats


class OneStepSolver(MarkovSolver):
    """The concepts play alike in a game of one step, and differ only in the value that they report."""

    def __init__(self, game: MarkovGame, frozen_seat: int | None, own_entropy: bool) -> None:
        super().__init__(game, None, frozen_seat, opponent_entropy=False)
        self.own_entropy = own_entropy

    def _seats(self, eta: Pair[float]) -> Floats:
        return np.asarray(super()._seats(eta) * [1, 1, self.own_entropy, 0])


class LogitMarkovSolver(MarkovSolver):
    """Solves a Markov game for players whose values hold their `own_entropy`, or none.

    With a horizon, each state's game is solved on its principal branch, from the last step back. A
    stationary game is solved on the principal branch of all its states together.
    """

    def __init__(
        self, game: MarkovGame, kernel: sparse.csr_array | None, frozen_seat: int | None, own_entropy: bool
    ) -> None:
        states, m, n = game.shape
        if (entries := states * (m + n) ** 2) > MAX_ENTRIES:
            raise ValueError(
                f"the game is too large for this concept: states * (m + n)^2 is {entries:,}, and the limit "
                f"is {MAX_ENTRIES:,}; merge states or actions, or use the regularised concept"
            )
        super().__init__(game, kernel, frozen_seat, opponent_entropy=False)
        self.own_entropy, self._live, self._choices = own_entropy, game.live, Choices([m, n])

    def solve(
        self, rewards: Floats, eta: Pair[float], start: Solution | None = None, limit: int = MAX_ITERATIONS
    ) -> Solution:
        players, priors = self._players(eta), self._priors()
        logs, values = np.empty(self._shape), np.zeros((self.steps + 1, 2, self.game.shape[0]))
        residual = 0.0
        for h, moves in self.transitions_by_step(backward=True):
            prior = priors[min(h, len(priors) - 1)]
            if self.game.horizon is None:
                logs[0] = self._solve_stationary(rewards, players, prior, moves, limit)
                values[1] = self._evaluate(rewards, players, logs[0])
            q = self._q(rewards, h, moves, values[h + 1])
            if self.game.horizon is not None:
                guess = None if start is None else start.log_policies.reshape(self._shape)[h]
                try:
                    logs[h] = solve_games(q, players.eta, prior, guess, limit)
                except ConvergenceError as error:
                    raise ConvergenceError(f"at step {h}, {error}") from None
            policies, m = probabilities(logs[h]), self._m
            values[h] = expected(q, policies) + players.entropy * entropies(logs[h], policies, m)
            first = players.eta[0] * np.einsum("sab,sb->sa", q[0], policies[:, m:])
            second = players.eta[1] * np.einsum("sab,sa->sb", q[1], policies[:, :m])
            residual = max(residual, self._choices.residual(logs[h], prior + np.hstack([first, second])))
        checked_residual(residual, max(eta) * np.ptp(rewards[:, self._live]))
        value = float(self.game.initial @ values[0, 0])
        return MarkovSolution(rewards, eta, logs.reshape(-1), values[:, 0].copy(), value, residual, values)

    def map_jacobian(
        self,
        solution: Solution,
        features: Floats,
        columns: Ints,
        task: Callable[[slice, Floats], T],
        with_eta: bool = False,
    ) -> list[T]:
        _, states, width = self._shape
        count = int(columns.max(initial=-1)) + 1 + 2 * with_eta
        affordable("one step of the Jacobian", 48.0 * self._live.size * count)

        def effect(h: int, step: Step, moves: sparse.csr_array) -> Pair[Floats]:
            d_logits, d_values = np.zeros((states, width, count)), np.zeros((2, states, count))
            used, table = columns[min(h, len(columns) - 1)], features[min(h, len(features) - 1)]
            d_logits[..., used], d_values[..., used] = step.direct_effect(self._own(table))
            for player, own in enumerate(step.actions if with_eta else ()):
                d_logits[:, own, count - 2 + player] = step.games.logits[:, own]
                d_values[player, :, count - 2 + player] = -step.bonuses[player]
            return d_logits, d_values

        size = states * width
        pieces = self._forward(solution, effect)
        return [task(slice(h * size, (h + 1) * size), piece.reshape(size, count)) for h, piece in pieces]

    def input_jacobian(self, solution: Solution, name: str) -> Floats:
        """A change of the discount moves each Q as a reward of P V would."""
        assert name == "discount"
        assert isinstance(solution, MarkovSolution)

        def effect(h: int, step: Step, moves: sparse.csr_array) -> Pair[Floats]:
            later = solution.own_values[h + 1, :, :, None]
            return step.direct_effect(next_values(moves, later, self.game.shape))

        return np.array([piece for _, piece in self._forward(solution, effect)][::-1]).reshape(-1, 1)

    def vjp(self, solution: Solution, cotangent: Floats) -> Gradient:
        assert isinstance(solution, MarkovSolution)
        given = np.where(solution.log_policies > -np.inf, cotangent.reshape(-1), 0.0).reshape(self._shape)
        rewards, log_eta, in_values = (
            np.zeros(solution.rewards.shape),
            np.zeros(2),
            np.zeros((2, len(given[0]))),
        )
        inputs = {"discount": np.zeros(1), "transitions": np.zeros(len(self._moves[2]))}
        inputs = {name: zeros for name, zeros in inputs.items() if name in self._altered}
        opponent = []
        for h, moves in self.transitions_by_step():
            step, later = self._step(solution, h, moves), solution.own_values[h + 1]
            if self.game.horizon is None:
                in_values = Stationary(step, self.discount * moves).in_values(given[0])
            in_logits, in_q = step.backward(given[h], in_values)
            rewards[min(h, len(rewards) - 1)] += (in_q[0] - in_q[1]) * self._live
            log_eta += self._choices.sums(in_logits * step.games.logits).sum(axis=0)
            log_eta -= np.sum(in_values * step.bonuses, axis=1)
            if self.frozen_seat is not None:
                opponent.append(self._in_opponent(step, in_logits, in_values))
            if "discount" in inputs:
                inputs["discount"] += np.vdot(in_q, next_values(moves, later, self.game.shape))
            if "transitions" in inputs:
                each = in_q.reshape(2, -1).repeat(np.diff(moves.indptr), axis=1) * later[:, moves.indices]
                first = int(self._moves_from(h)[0][0])
                inputs["transitions"][first : first + moves.nnz] += self.discount * each.sum(axis=0)
            in_values = self.discount * (in_q.reshape(2, -1) @ moves)
        if opponent:
            inputs["opponent"] = np.ravel(opponent)
        return Gradient(regular(rewards), (log_eta[0], log_eta[1]), inputs)

    def _solve_stationary(
        self, rewards: Floats, players: Players, prior: Floats, moves: sparse.csr_array, limit: int
    ) -> Floats:
        discounted = self.discount * moves

        def linearise(rows: Ints, flat: Floats, t: Floats) -> Stationary:
            logs = flat.reshape(prior.shape)
            try:
                values = self._evaluate(rewards, players, logs)
            except ConvergenceError:  # A step overshot to policies that never end the game, and is retaken.
                values = np.full((2, len(logs)), np.nan)
            q = self._q(rewards, 0, moves, values)
            return Stationary(Step(q, logs, players, t.item()), discounted)

        choices = Choices(np.tile(self.game.shape[1:], len(prior)))
        equations = Equations(choices, prior.reshape(1, -1), linearise)
        q = self._q(rewards, 0, moves, self._evaluate(rewards, players, prior))
        stakes = np.max(players.eta * np.ptp(q, axis=(2, 3)).max(axis=1), keepdims=True)
        return principal_branch(equations, np.arange(1), stakes, limit).reshape(prior.shape)

    def _evaluate(self, rewards: Floats, players: Players, logs: Floats) -> Floats:
        """(2, S): each player's value of stationary policies."""
        policies = probabilities(logs)
        each = expected(self._own(rewards[0]), policies) + players.entropy * entropies(
            logs, policies, self._m
        )
        return self.chain(self.split(policies.reshape(-1))).solve(each.T).T

    def _forward(
        self, solution: Solution, effect: Callable[[int, Step, sparse.csr_array], Pair[Floats]]
    ) -> Iterator[tuple[int, Floats]]:
        """Each step's change of the logs, from the last back, given each step's direct `effect`."""
        later = None
        for h, moves in self.transitions_by_step(backward=True):
            step = self._step(solution, h, moves)
            d_logits, d_values = effect(h, step, moves)
            if self.game.horizon is None:
                yield h, regular(Stationary(step, self.discount * moves).forward(d_logits, d_values))
                return
            if later is not None:
                more = step.direct_effect(next_values(moves, self.discount * later, self.game.shape))
                d_logits, d_values = d_logits + more[0], d_values + more[1]
            d_logs, later = step.forward(d_logits, d_values)
            yield h, regular(d_logs)

    def _in_opponent(self, step: Step, in_logits: Floats, in_values: Floats) -> Floats:
        """The gradient in the frozen seat's probabilities, which are scaled to sum to 1."""
        assert self.frozen_seat is not None
        seat, frozen = 1 - self.frozen_seat, step.actions[self.frozen_seat]
        q = step.q[seat] if seat == 0 else step.q[seat].swapaxes(1, 2)
        found = step.gain[seat] * np.einsum("sa,sab->sb", in_logits[:, step.actions[seat]], q)
        found += np.einsum("is,isb->sb", in_values, step.in_policies[:, :, frozen])
        return np.asarray(found - np.sum(found * step.games.policies[:, frozen], axis=1, keepdims=True))

    def _own(self, rewards: Floats) -> Floats:
        """Each player's own rewards from player 0's (S, m, n, ...), and 0 where nobody can play."""
        paid = np.where(self._live.reshape(self._live.shape + (1,) * (rewards.ndim - 3)), rewards, 0.0)
        return np.stack([paid, -paid])

    def _q(self, rewards: Floats, h: int, moves: sparse.csr_array, later: Floats) -> Floats:
        paid = self._own(rewards[min(h, len(rewards) - 1)])
        return paid + next_values(moves, self.discount * later, self.game.shape)

    def _step(self, solution: Solution, h: int, moves: sparse.csr_array) -> Step:
        assert isinstance(solution, MarkovSolution)
        q = self._q(solution.rewards, h, moves, solution.own_values[h + 1])
        return Step(q, solution.log_policies.reshape(self._shape)[h], self._players(solution.eta))

    def _players(self, eta: Pair[float]) -> Players:
        plays = np.arange(2) != self.frozen_seat
        return Players(plays * np.array(eta), np.outer(plays * self.own_entropy / eta, ~self.game.terminal))

    def _priors(self) -> Floats:
        """(1 or H, S, m + n): the log-probabilities at eta 0, which are uniform but for a frozen seat."""
        priors = self._choices.log_softmax(self._prior)
        return np.broadcast_to(priors, (len(priors), *self._shape[1:]))
