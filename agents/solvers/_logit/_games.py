"""A batch of games in normal form, such as the states of a Markov game at one step.

Payoffs are (N, games, J), with the joint actions flat. The players' actions lie side by side on an axis of
length A, on which `choices` has a group for each player.
"""

from functools import cached_property
from typing import Self

import numpy as np

from ....envs.checks import Bools, Floats, Ints
from ...jit import readonly, spread, threads
from ..base import probabilities
from . import _kernels as kernels
from ._branch import NO_TRAIL, Curve, Equations
from ._choices import Choices
from ._kernels import Batch, Ends

#: Games with up to this many payoffs are solved in lanes: the first if there are one or two, so that most
#: lanes are idle, and otherwise the second, past which the lanes overflow the cache.
FEW_IN_LANES, MANY_IN_LANES = 400, 6000
#: About how many times a game's payoffs are read in solving it.
PASSES = 10


class Games(Equations):
    """The games `payoffs` for players with precisions `eta` (1 or games, N)."""

    def __init__(self, choices: Choices, payoffs: Floats, eta: Floats, prior: Floats) -> None:
        self.choices, self.payoffs, self.eta, self.prior = choices, payoffs, eta, prior
        self.problems = payoffs.shape[1]

    def linearise(self, logs: Floats, s: float) -> "LinearisedGames":
        return LinearisedGames(self.choices, self.payoffs, self.eta, logs, s)

    def part(self, problems: Ints) -> Self:
        eta, prior = (table[problems] if len(table) > 1 else table for table in (self.eta, self.prior))
        return type(self)(self.choices, self.payoffs[:, problems], eta, prior)

    def batch(self, curve: Curve) -> Batch:
        """The games and their curves, as kernels take them."""
        arrays = map(readonly, (self.payoffs, self.eta, self.prior, curve.origin, curve.offset))
        return Batch._make((self.choices.bounds, *arrays, curve.held))

    def follow(self, curve: Curve, limit: int, trail: Floats = NO_TRAIL) -> tuple[Ends, int]:
        players, games, cells = self.payoffs.shape
        batch, ends = self.batch(curve), Ends.empty(games, self.prior.shape[1])
        wide = players * cells <= (FEW_IN_LANES if games < 3 else MANY_IN_LANES) or None

        def share(low: int, high: int) -> int:
            return kernels.follow_games(wide, batch, limit, low, high, ends, trail)

        return ends, spread(share, games, threads(PASSES * self.payoffs.size))[0] if games else 0


class LinearisedGames:
    """The equations of games near `logs`, with their payoffs multiplied by `s`.

    Attributes:
        gains: (games, A), each action's expected payoff to its player.
        pairs: (games, A, A), that of the first action when another player takes the second.
    """

    def __init__(self, choices: Choices, payoffs: Floats, eta: Floats, logs: Floats, s: float = 1.0) -> None:
        self.policies, self._choices, self._legal = probabilities(logs), choices, logs > -np.inf
        self.gains, self.pairs = np.empty(logs.shape), np.empty((*logs.shape, logs.shape[1]))
        given = (readonly(payoffs), readonly(self.policies))
        kernels.expected_payoffs(choices.bounds, *given, self.gains, self.pairs)
        self._eta = s * choices.spread(eta)
        self.logits, self.growth = self._eta * self.gains, choices.spread(eta) * self.gains

    def respond(self, changes: Floats) -> Floats:
        """How the logs move in equilibrium when `changes` (games, A, k) are added to the logits."""
        return self._solve(self._centring @ changes)

    @cached_property
    def response(self) -> Floats:
        """`respond` as a matrix: (games, A, A)."""
        return self._solve(self._centring)

    def orientation(self) -> Floats:
        """The sign of each Jacobian's determinant."""
        return np.asarray(np.linalg.slogdet(self._jacobian).sign)

    @property
    def slopes(self) -> Floats:
        """(games, A, A): the derivatives of the logits in the logs."""
        return np.asarray(self._eta[:, :, None] * self.pairs * self.policies[:, None, :])

    @cached_property
    def _centring(self) -> Floats:
        return centring(self._choices, self.policies, self._legal)

    @cached_property
    def _jacobian(self) -> Floats:
        return np.asarray(np.eye(self.pairs.shape[1]) - self._centring @ self.slopes)

    def _solve(self, right: Floats) -> Floats:
        try:
            return np.asarray(np.linalg.solve(self._jacobian, right), dtype=float)
        except np.linalg.LinAlgError:  # One singular game must not stop the others.
            found, regular = np.full(right.shape, np.nan), self.orientation() != 0
            found[regular] = np.linalg.solve(self._jacobian[regular], right[regular])
            return found


def centring(choices: Choices, policies: Floats, legal: Bools) -> Floats:
    """The derivative of log_softmax: it subtracts a player's mean, and leaves illegal actions alone."""
    player = choices.group
    centred = np.eye(len(player)) - np.equal.outer(player, player) * policies[:, None, :]
    return np.asarray(centred * legal[:, :, None])
