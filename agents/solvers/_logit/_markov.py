"""Discrete-choice and agent equilibria of Markov games. For player i, with its own rewards r_i:

Q_i = r_i + discount * P V_i
policy_i = softmax(eta_i E[Q_i | own action])
V_i = E[Q_i] + H_i / eta_i   (discrete choice),   or   V_i = E[Q_i]   (agent)
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ....envs.checks import Floats, Ints
from ....envs.simultaneous import SimultaneousGame
from ...jit import readonly
from .._stages import matrix_stage
from .._sweeps import backward_induction
from ..base import MAX_ITERATIONS, ConvergenceError, Solution, probabilities
from ..markov import MarkovSolver
from ..path import Path
from ._branch import Equations, nearest, principal
from ._choices import players_choices
from ._games import Games
from ._kernels import Ends
from ._path import FAR, later_crossings, whole_branch
from ._stationary import Stationary
from ._step import Players, next_values

#: The most states * (all players' actions)^2, the size of the states' Jacobians. It keeps memory below 3 GiB.
MAX_ENTRIES = 30_000_000
#: In a game that is declared symmetric, payoffs that differ by this share of the largest are made equal.
NEARLY_SYMMETRIC = 1e-5


@dataclass(frozen=True, eq=False)
class MarkovSolution(Solution):
    """A `Solution` with each player's own values, (steps + 1, N, S). Its `values` are player 0's."""

    own_values: Floats


class OneStepSolver(MarkovSolver):
    """In a zero-sum game of one step the concepts play alike, and differ only in the value they report."""

    def __init__(self, game: SimultaneousGame, frozen_seat: int | None, own_entropy: bool) -> None:
        super().__init__(game, None, frozen_seat, opponent_entropy=False)
        self.own_entropy = own_entropy

    def _seats(self, eta: tuple[float, ...]) -> Floats:
        return np.asarray(super()._seats(eta) * [1, 1, self.own_entropy, 0])


class MarkovEquilibria(MarkovSolver):
    """Finds the equilibria of a Markov game for players whose values hold their `own_entropy`, or none.

    With a horizon, each state's game is solved on its own, from the last step back. A stationary game is
    solved in all its states together.
    """

    def __init__(
        self,
        game: SimultaneousGame,
        kernel: sparse.csr_array | None,
        frozen_seat: int | None,
        own_entropy: bool,
    ) -> None:
        states, *actions = game.shape
        if (entries := states * sum(actions) ** 2) > MAX_ENTRIES:
            remedy = ", or use the regularised concept" * game.zero_sum
            raise ValueError(
                f"the game is too large for this concept: states * (all players' actions)^2 is {entries:,}, "
                f"and the limit is {MAX_ENTRIES:,}; merge states or actions{remedy}"
            )
        super().__init__(game, kernel, frozen_seat, opponent_entropy=False)
        self.own_entropy, self._choices = own_entropy, players_choices(*actions)
        self._all_live = not self._legal.any() and not game.terminal.any()
        #: The last stationary solution with its equations, which keep the factors that derivatives need.
        self._last: tuple[Solution, Stationary] | None = None

    def solve(
        self,
        rewards: Floats,
        eta: tuple[float, ...],
        start: Solution | None = None,
        limit: int = MAX_ITERATIONS,
    ) -> Solution:
        """Nothing short of following the branch shows that a point lies on it, so `start` is not used."""
        if self.game.horizon is not None:
            return self._by_steps(rewards, eta, lambda games, _: principal(games, limit), limit)
        equations = self._stationary(rewards, eta, self._uniform_at_eta_0, self._symmetric(rewards, eta))
        return self._as_solution(rewards, eta, equations, principal(equations, limit))

    def nearest(
        self, rewards: Floats, eta: tuple[float, ...], log_policies: Floats, limit: int = MAX_ITERATIONS
    ) -> Solution:
        play = np.reshape(log_policies, self._shape)
        if self.game.horizon is not None:
            return self._by_steps(rewards, eta, lambda games, h: nearest(games, play[h], limit), limit)
        first, *others = self.split(play.reshape(-1))
        shared = self._symmetric(rewards, eta) and all(np.array_equal(first, other) for other in others)
        equations = self._stationary(rewards, eta, False, shared)
        return self._as_solution(rewards, eta, equations, nearest(equations, play.reshape(1, -1), limit))

    def response(self, rewards: Floats, eta: tuple[float, ...], log_policies: Floats) -> Floats:
        play = np.reshape(log_policies, self._shape)
        if self.game.horizon is None:
            return self._stationary(rewards, eta, False, False).response(play.reshape(1, -1)).ravel()
        players, logs = self._players(eta), np.empty(self._shape)
        values = np.zeros((len(eta), self._shape[1]))
        for h, moves in self._steps(backward=True):
            games, policies = self._games(self._q(rewards, h, moves, values), eta, h), probabilities(play[h])
            logs[h] = games.response(play[h])
            values = players.expected(games.payoffs, policies) + players.bonuses(play[h], policies)
        return logs.ravel()

    def paths(self, rewards: Floats, eta: tuple[float, ...]) -> list[Path]:
        _, states, width = self._shape
        if self.game.horizon is None:
            equations = self._stationary(rewards, eta, True, self._symmetric(rewards, eta))
            origin = self.solve(0 * rewards, eta).log_policies[None]
            return [whole_branch(equations, origin, slice(0, self.size))]
        if self.game.dynamic:
            return super().paths(rewards, eta)
        games = self._games(self._paid(rewards, 0), eta, 0)
        each = (games.part(np.array([s])) for s in range(states))
        return [whole_branch(one, one.prior, slice(s * width, (s + 1) * width)) for s, one in enumerate(each)]

    def later_crossings(self, solution: Solution) -> int:
        assert isinstance(solution, MarkovSolution)
        rewards, eta = solution.rewards, solution.eta
        if self.game.horizon is None:
            far = self._stationary(FAR * rewards, eta, self._uniform_at_eta_0, self._symmetric(rewards, eta))
            if not far.whole_entropy:
                far.players = far.players._replace(entropy=FAR * far.players.entropy)
            return int(later_crossings(far)[0])
        steps = ((h, self._q(rewards, h, moves, solution.own_values[h + 1])) for h, moves in self._steps())
        return sum(int(later_crossings(self._games(FAR * q, eta, h)).sum()) for h, q in steps)

    def _by_steps(
        self, rewards: Floats, eta: tuple[float, ...], choose: Callable[[Equations, int], Ends], limit: int
    ) -> Solution:
        """Backward induction, in which `choose(games, step)` picks the equilibrium of each state's game."""
        players, residual = self._players(eta), 0.0
        logs, values = np.empty(self._shape), np.zeros((self.steps + 1, len(eta), self._shape[1]))
        for h, moves in self._steps(backward=True):
            games = self._games(self._q(rewards, h, moves, values[h + 1]), eta, h)
            try:
                if self.game.zero_sum and not (self.own_entropy and h + 1 < self.steps):
                    logs[h], worst = _solve_zero_sum(games, limit)
                else:
                    ends = choose(games, h)
                    logs[h], worst = ends.logs, ends.notes[:, 0].max()
            except ConvergenceError as error:
                raise ConvergenceError(f"at step {h}, " * (self.steps > 1) + str(error)) from None
            policies, residual = probabilities(logs[h]), max(residual, float(worst))
            values[h] = players.expected(games.payoffs, policies) + players.bonuses(logs[h], policies)
        return self._solution(rewards, eta, logs, values, residual)

    def _as_solution(
        self, rewards: Floats, eta: tuple[float, ...], equations: Stationary, ends: Ends
    ) -> Solution:
        values = equations.linearise(ends.logs, 1.0).values
        solution = self._solution(rewards, eta, ends.logs, np.array([values, values]), ends.notes[0, 0])
        self._last = solution, equations
        return solution

    def _solution(
        self, rewards: Floats, eta: tuple[float, ...], logs: Floats, values: Floats, residual: float
    ) -> Solution:
        first, value = values[:, 0].copy(), float(self.game.initial @ values[0, 0])
        return MarkovSolution(rewards, eta, logs.reshape(-1), first, value, float(residual), values)

    def _games(self, q: Floats, eta: tuple[float, ...], h: int) -> Games:
        return Games(self._choices, self._made_symmetric(q), self._gains(eta)[None], self._log_prior(h))

    def _stationary(
        self, rewards: Floats, eta: tuple[float, ...], whole_entropy: bool, shared: bool
    ) -> Stationary:
        equations = Stationary(
            self._players(eta),
            self._made_symmetric(self._paid(rewards, 0)),
            np.broadcast_to(self._log_prior(0), self._shape[1:]),
            self.discount * self.transitions(),
            lambda policies: self.chain(self.split(policies.reshape(-1))),
            whole_entropy,
        )
        if shared:
            equations.share_strategy()
        return equations

    @property
    def _uniform_at_eta_0(self) -> bool:
        """Whether no player could gain entropy by steering, since all states offer it as many actions."""
        counts = (legal.sum(axis=1) for legal in self.game.legal)
        return not self.game.terminal.any() and all(count.min() == count.max() for count in counts)

    def _symmetric(self, rewards: Floats, eta: tuple[float, ...]) -> bool:
        """Whether the players of a stationary game are to share a strategy."""
        paid = self._paid(rewards, 0)
        return len(set(eta)) == 1 and self.frozen_seat is None and self._made_symmetric(paid) is not paid

    def _made_symmetric(self, q: Floats) -> Floats:
        """`q` (N, S, J) without the rounding that tells the players of a symmetric game apart."""
        if not self.game.symmetric:
            return q
        same = q[0][:, self._as_player_0].swapaxes(0, 1)
        return same if np.abs(same - q).max() <= NEARLY_SYMMETRIC * np.abs(q).max() else q

    @cached_property
    def _as_player_0(self) -> Ints:
        """(N, J): the cell in which player 0 takes this player's action, and the others' are in order."""
        actions = np.indices(self._actions).reshape(len(self._actions), -1)
        each = ([own, *np.sort(np.delete(actions, i, axis=0), axis=0)] for i, own in enumerate(actions))
        return np.array([np.ravel_multi_index(cells, self._actions) for cells in each])

    def _steps(self, backward: bool = False) -> list[tuple[int, sparse.csr_array | None]]:
        return list(self.transitions_by_step(backward)) if self.game.dynamic else [(0, None)]

    def _paid(self, rewards: Floats, h: int) -> Floats:
        """(N, S, J, ...): each player's own part of `rewards` at step h, and 0 where nobody can play."""
        by_step = rewards if self.game.zero_sum else rewards.swapaxes(0, 1)
        own = by_step[min(h, len(by_step) - 1)]
        own = np.stack([own, -own]) if self.game.zero_sum else own
        more = own.shape[2 + len(self._actions) :]
        if not self._all_live:
            own = np.where(self._live.reshape(self._live.shape + (1,) * len(more)), own, 0.0)
        return np.asarray(own).reshape(*own.shape[:2], math.prod(self._actions), *more)

    @cached_property
    def _live(self) -> np.typing.NDArray[np.bool_]:
        return np.broadcast_to(True, self.game.shape) if self._all_live else self.game.live

    def _q(self, rewards: Floats, h: int, moves: sparse.csr_array | None, later: Floats) -> Floats:
        paid = self._paid(rewards, h)
        return paid if moves is None else paid + next_values(moves, self.discount * later)

    def _gains(self, eta: tuple[float, ...]) -> Floats:
        return np.array([0.0 if seat == self.frozen_seat else own for seat, own in enumerate(eta)])

    def _players(self, eta: tuple[float, ...]) -> Players:
        gains = self._gains(eta)
        entropy = (gains > 0) * self.own_entropy / eta
        return Players(self._choices, gains, entropy[:, None] * ~self.game.terminal)

    def _log_prior(self, h: int) -> Floats:
        """(1 or S, A): the log-probabilities at eta 0, which are uniform but for a frozen seat."""
        if self._all_live and self.frozen_seat is None:
            return self._choices.uniform
        return self._choices.log_softmax(self._prior[min(h, len(self._prior) - 1)])


def _solve_zero_sum(games: Games, limit: int) -> tuple[Floats, float]:
    """The one equilibrium of each game, and the largest residual."""
    first = games.payoffs[0].reshape(-1, *games.choices.sizes)
    stage = matrix_stage(first, np.array([[*games.eta[0], 0.0, 0.0]]))._replace(
        prior=readonly(games.prior[None])
    )
    logs = np.empty((1, len(first), games.prior.shape[1]))
    return logs[0], backward_induction(stage, None, logs, np.empty((2, len(first))), limit)
