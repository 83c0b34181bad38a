"""One-step games between populations whose members differ, and who do not know which member they face.

Each state is one member's view of a market. A member's logit response is to the mean play of the other
seats in that market (Rogers, Palfrey and Camerer 2009). A market with one member a seat is an ordinary game.
"""

from collections.abc import Callable
from typing import Self, TypeVar

import numpy as np

from ...envs.checks import Floats, Ints, affordable
from ...envs.simultaneous import SimultaneousGame
from ..jit import readonly
from ._logit._branch import NO_TRAIL, Curve, Equations, nearest, principal, regular
from ._logit._choices import finite
from ._logit._derivatives import LogitMarkovSolver
from ._logit._games import Games, centring
from ._logit._kernels import Ends
from ._logit._market_kernel import follow_markets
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
        self._market_of = markets
        with np.errstate(divide="ignore"):
            self._log_shares = np.log(self._choices.spread(shares))

    def solve(
        self,
        rewards: Floats,
        eta: tuple[float, ...],
        start: Solution | None = None,
        limit: int = MAX_ITERATIONS,
    ) -> Solution:
        markets = self._markets(rewards, eta)
        return self._answer(rewards, eta, markets, principal(markets, limit))

    def nearest(
        self, rewards: Floats, eta: tuple[float, ...], log_policies: Floats, limit: int = MAX_ITERATIONS
    ) -> Solution:
        markets = self._markets(rewards, eta)
        return self._answer(rewards, eta, markets, nearest(markets, markets.means(log_policies), limit))

    def response(self, rewards: Floats, eta: tuple[float, ...], log_policies: Floats) -> Floats:
        markets = self._markets(rewards, eta)
        return markets.responses(markets.means(log_policies)).ravel()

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
        markets = self._markets(solution.rewards, solution.eta)
        logs = solution.log_policies.reshape(self._shape[1:])
        means = markets.means(logs)
        step = Step(markets.members.payoffs, means[self._market_of], self._players(solution.eta))
        direct = np.zeros((*logs.shape, count))
        direct[..., columns[0]] = step.direct_effect(self._paid(features, 0))[0]
        for player, own in enumerate(step.actions if with_eta else ()):
            direct[:, own, player - self.game.players] = step.games.logits[:, own]
        jacobian = markets.in_equilibrium(logs, means, step.games.slopes, direct)
        return [task(slice(0, self.size), regular(jacobian).reshape(self.size, count))]

    def _markets(self, rewards: Floats, eta: tuple[float, ...]) -> "_Markets":
        prior = np.broadcast_to(self._log_prior(0), self._shape[1:])
        members = Games(self._choices, self._paid(rewards, 0), np.array([eta]), prior)
        return _Markets(members, self._market_of, self._log_shares)

    def _answer(self, rewards: Floats, eta: tuple[float, ...], markets: "_Markets", ends: Ends) -> Solution:
        values = np.zeros((2, *markets.members.payoffs.shape[:2]))
        return self._solution(rewards, eta, markets.responses(ends.logs), values, ends.notes[:, 0].max())


class _Markets(Equations):
    """A problem for each market, whose unknowns are the logs of its mean play.

    Args:
        members: A game for each state.
        market_of, log_shares: Each state's market (S,), and the logs of its shares in that (S, A).
    """

    def __init__(self, members: Games, market_of: Ints, log_shares: Floats) -> None:
        self.members, self._market_of, self._log_shares = members, market_of, log_shares
        self.problems = int(market_of[-1]) + 1
        self._bounds = market_of.searchsorted(np.arange(self.problems + 1))
        self.choices, self.prior = members.choices, members.prior[self._bounds[:-1]]

    def means(self, log_policies: Floats) -> Floats:
        """(M, A): the logs of each market's mean play."""
        parts = self._log_shares + log_policies.reshape(self._log_shares.shape)
        return np.asarray(np.logaddexp.reduceat(parts, self._bounds[:-1]))

    def responses(self, means: Floats) -> Floats:
        """(S, A): the logs of the members' responses to those."""
        return self.members.response(means[self._market_of])

    def logits(self, logs: Floats) -> Floats:
        return finite(self.means(self.responses(logs))) - finite(self.prior)

    def part(self, problems: Ints) -> Self:
        states = np.flatnonzero(np.isin(self._market_of, problems))
        market_of = problems.searchsorted(self._market_of[states])
        return type(self)(self.members.part(states), market_of, self._log_shares[states])

    def follow(self, curve: Curve, limit: int, trail: Floats = NO_TRAIL) -> tuple[Ends, int]:
        each = Curve(curve.origin[self._market_of], curve.offset[self._market_of], curve.held)
        ends = Ends.empty(*self.prior.shape)
        follow_markets(self.members.batch(each), readonly(self._log_shares), self._bounds, limit, ends, trail)
        return ends, 0

    def in_equilibrium(self, logs: Floats, means: Floats, slopes: Floats, changes: Floats) -> Floats:
        """How the members' `logs` move in equilibrium when `changes` (S, A, k) are added to their logits.

        `slopes` (S, A, A) are the derivatives of those logits in the `means`.
        """
        own = centring(self.choices, probabilities(logs), logs > -np.inf)
        parts = np.exp(self._log_shares + logs - finite(means)[self._market_of])[..., None]
        direct, feedback = own @ changes, own @ slopes
        moved, fed = (np.add.reduceat(parts * each, self._bounds[:-1]) for each in (direct, feedback))
        try:
            in_means = np.linalg.solve(np.eye(means.shape[1]) - fed, moved)
        except np.linalg.LinAlgError:
            in_means = np.full(moved.shape, np.nan)
        return np.asarray(direct + feedback @ in_means[self._market_of])
