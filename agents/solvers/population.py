"""One-step games between populations whose members differ, and who do not know which member they face.

Each state is one member's view of a market. A member's logit response is to the mean play of the other
seats in that market (Rogers, Palfrey and Camerer 2009). A market with one member a seat is an ordinary game.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from ...envs.checks import Floats, Ints, affordable
from ...envs.simultaneous import SimultaneousGame
from ._logit._branch import Equations, nearest, principal, regular
from ._logit._choices import Choices, finite
from ._logit._derivatives import LogitMarkovSolver
from ._logit._games import LinearisedGames
from ._logit._kernels import Ends
from ._logit._step import Step
from .base import MAX_ITERATIONS, Solution, probabilities

T = TypeVar("T")


class PopulationSolver(LogitMarkovSolver):
    """Finds such equilibria of a general-sum game of one step, and differentiates them.

    Args:
        markets: (S,), each state's market. They count from 0, in order.
        shares: (S, N), the share of each seat's plays in its market that each state has.
    """

    has_fast_vjp = False

    def __init__(self, game: SimultaneousGame, markets: Ints, shares: Floats) -> None:
        super().__init__(game, None, None, own_entropy=False)
        self.markets, self.firsts = markets, np.flatnonzero(np.diff(markets, prepend=-1))
        self.choices, self.prior = self._choices, np.broadcast_to(self._log_prior(0), self._shape[1:])
        with np.errstate(divide="ignore"):
            self._log_shares = np.log(self.choices.spread(shares))

    def solve(
        self,
        rewards: Floats,
        eta: tuple[float, ...],
        start: Solution | None = None,
        limit: int = MAX_ITERATIONS,
    ) -> Solution:
        equations = _Markets(self, self._paid(rewards, 0), eta)
        return self._answer(rewards, equations, principal(equations, limit))

    def nearest(
        self, rewards: Floats, eta: tuple[float, ...], log_policies: Floats, limit: int = MAX_ITERATIONS
    ) -> Solution:
        equations, means = _Markets(self, self._paid(rewards, 0), eta), self.mixed(log_policies)[0]
        return self._answer(rewards, equations, nearest(equations, means.reshape(1, -1), limit))

    def response(self, rewards: Floats, eta: tuple[float, ...], log_policies: Floats) -> Floats:
        equations = _Markets(self, self._paid(rewards, 0), eta)
        return equations.linearise(self.mixed(log_policies)[0], 1.0).logs.ravel()

    def map_jacobian(
        self,
        solution: Solution,
        features: Floats,
        columns: Ints,
        task: Callable[[slice, Floats], T],
        with_eta: bool = False,
    ) -> list[T]:
        count = int(columns.max(initial=-1)) + 1 + self.game.players * with_eta
        affordable("the Jacobian", 40.0 * self.size * count)
        paid, means = self._paid(solution.rewards, 0), self.mixed(solution.log_policies)[0]
        near, direct = (
            _Markets(self, paid, solution.eta).linearise(means, 1.0),
            np.zeros((*self.prior.shape, count)),
        )
        step = Step(paid, means[self.markets], self._players(solution.eta))
        direct[..., columns[0]] = step.direct_effect(self._paid(features, 0))[0]
        for player, own in enumerate(self.choices.slices if with_eta else ()):
            direct[:, own, player - self.game.players] = near.games.logits[:, own]
        return [task(slice(0, self.size), regular(near.members_response(direct)).reshape(self.size, count))]

    def mixed(self, log_policies: Floats) -> tuple[Floats, Floats]:
        """The logs of each market's mean play (M, A), and each state's part in that (S, A)."""
        parts = self._log_shares + log_policies.reshape(self.prior.shape)
        means = np.logaddexp.reduceat(parts, self.firsts)
        return means, np.exp(parts - finite(means)[self.markets])

    def _answer(self, rewards: Floats, equations: "_Markets", ends: Ends) -> Solution:
        logs, values = (
            equations.linearise(ends.logs, 1.0).logs,
            np.zeros((2, *self._paid(rewards, 0).shape[:2])),
        )
        return self._solution(rewards, equations.eta, logs, values, ends.notes[0, 0])


class _Markets(Equations):
    """All markets as one problem for the tracer. Its unknowns are the logs of their mean play."""

    def __init__(self, solver: PopulationSolver, payoffs: Floats, eta: tuple[float, ...]) -> None:
        self.solver, self.payoffs, self.eta = solver, payoffs, eta
        self.prior = solver.prior[solver.firsts].reshape(1, -1)
        self.choices = Choices(np.tile(solver.choices.sizes, len(solver.firsts)))

    def stakes(self, origin: Floats) -> float:
        return float(np.max(np.ptp(self.payoffs, axis=2).max(axis=1) * self.eta))

    def linearise(self, logs: Floats, s: float) -> "_Linearised":
        return _Linearised(self, logs.reshape(len(self.solver.firsts), -1), s)


class _Linearised:
    """The members' responses `logs` to the markets' `means`, with the payoffs multiplied by `s`."""

    def __init__(self, markets: _Markets, means: Floats, s: float) -> None:
        self._solver = solver = markets.solver
        self._means, self._eta = probabilities(means), s * solver.choices.spread(np.array(markets.eta))
        faced = means[solver.markets]
        self.games = LinearisedGames(solver.choices, markets.payoffs, np.array([markets.eta]), faced, s)
        self.logs = solver.choices.log_softmax(solver.prior + self.games.logits)
        self._policies, (mixed, self._parts) = probabilities(self.logs), solver.mixed(self.logs)
        self.logits = (finite(mixed) - finite(solver.prior[solver.firsts])).reshape(1, -1)
        self.growth = self._in_means(self.games.growth[..., None]).reshape(1, -1)

    def respond(self, changes: Floats) -> Floats:
        changes = self._centred(changes.reshape(*self._means.shape, -1), self._means, self._solver.firsts)
        try:
            return np.linalg.solve(self._jacobian, changes).astype(float).reshape(1, self._means.size, -1)
        except np.linalg.LinAlgError:
            return np.full((1, self._means.size, changes.shape[-1]), np.nan)

    def orientation(self) -> Floats:
        return np.array([np.prod(np.linalg.slogdet(self._jacobian).sign)])

    def members_response(self, changes: Floats) -> Floats:
        """How `logs` move in equilibrium when `changes` (S, A, k) are added to the members' logits."""
        means = self.respond(self._in_means(changes)).reshape(*self._means.shape, -1)
        return self._centred(changes + self._slopes @ means[self._solver.markets], self._policies)

    def _in_means(self, changes: Floats) -> Floats:
        """The change in the logs of the mean responses, from `changes` in the members' logits."""
        each = self._parts[..., None] * self._centred(changes, self._policies)
        return np.add.reduceat(each, self._solver.firsts)

    def _centred(self, changes: Floats, policies: Floats, states: Ints | slice = slice(None)) -> Floats:
        """The derivative of log_softmax, applied to `changes`."""
        centred = self._solver.choices.centred(changes.swapaxes(1, 2), policies[:, None]).swapaxes(1, 2)
        return np.asarray(centred * (self._solver.prior[states] > -np.inf)[..., None])

    @cached_property
    def _slopes(self) -> Floats:
        """(S, A, A): those of the members' logits in the logs of their market's means."""
        return np.asarray(self._eta[:, None] * self.games.pairs * self.games.policies[:, None])

    @cached_property
    def _jacobian(self) -> Floats:
        feedback = self._centred(self._in_means(self._slopes), self._means, self._solver.firsts)
        return np.asarray(np.eye(self._means.shape[1]) - feedback)
