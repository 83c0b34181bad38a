"""Each player's decisions, and the terms of its return."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, log_softmax

from ...envs.checks import Bools, Floats, Ints, affordable
from ...envs.rollouts import Rollouts
from ._episodes import Episodes

#: Log-probabilities are cut off here as regressors and instruments, so that no rare action rules them.
LOWEST_LOG = -7.0


@dataclass(frozen=True, eq=False)
class Player:
    """One seat's decisions in the rows of some `Episodes`. Without a move, it plays action 0 for certain.

    Attributes:
        logs: (rows, actions): its log-probabilities. Until an unknown policy is learned, it is uniform.
        known: They were recorded.
        deviations: Once it is learned, (rivals, rows): each rival prediction's log-probability of the action
            taken, less that in `logs`.
    """

    seat: int
    action: Ints
    logs: Floats
    known: bool
    deviations: Floats | None = None

    @classmethod
    def of(cls, data: Rollouts, episodes: Episodes, seat: int) -> "Player":
        action = np.where(episodes.played, data.actions[seat][episodes.source], -1).astype(np.int64)
        recorded, legal = (each[seat] if each else None for each in (data.log_policies, data.legal))
        if recorded is not None:
            logits = recorded[episodes.source]
        elif legal is not None:
            logits = np.where(legal[episodes.source], 0.0, -np.inf)
        else:
            affordable(f"a policy over {action.max() + 1:,} actions", 32.0 * len(action) * (action.max() + 1))
            taken = np.bincount(action[action >= 0], minlength=1) > 0
            logits = np.tile(np.where(taken, 0.0, -np.inf), (len(action), 1))
        logits[action < 0] = np.where(np.arange(logits.shape[1]) == 0, 0.0, -np.inf)
        return cls(seat, np.maximum(action, 0), log_softmax(logits, axis=1), recorded is not None)

    @cached_property
    def chooses(self) -> Bools:
        """The rows in which it has more than one action."""
        return np.asarray(np.isfinite(self.logs).sum(axis=1) > 1)

    @cached_property
    def policy(self) -> Floats:
        return np.exp(self.logs)

    @property
    def surprisal(self) -> Floats:
        """Minus the log-probability of each action taken. Its mean is the entropy."""
        return -self.logs[np.arange(len(self.action)), self.action]

    @property
    def excess_surprisal(self) -> Floats:
        """`surprisal` less the entropy, which has mean 0."""
        return np.asarray(self.surprisal - entr(self.policy).sum(axis=1))

    @property
    def bounded_logs(self) -> Floats:
        return np.maximum(self.logs, LOWEST_LOG)

    def centred(self, table: NDArray[np.floating]) -> Floats:
        """(rows, k): `table`, (rows, actions, k), at the action taken, less its mean under the policy."""
        taken = table[np.arange(len(table)), self.action]
        return np.asarray(taken - np.einsum("ra,rak->rk", self.policy, table))

    def with_logits(self, logits: NDArray[np.float32], rivals: NDArray[np.float32]) -> "Player":
        """The player whose policy, over its legal actions, has these learned `logits`."""

        def playing(logits: NDArray[np.floating]) -> "Player":
            masked = np.where(np.isfinite(self.logs), logits.astype(float), -np.inf)
            return replace(self, logs=log_softmax(masked, axis=1))

        mean = playing(logits)
        return replace(mean, deviations=mean.surprisal - [playing(each).surprisal for each in rivals])


@dataclass(frozen=True, eq=False)
class Objective:
    """What each player maximises, times its eta, as a linear function of the same terms.

    The terms of a row are its features, flat, and then the surprisal of each of the players.

    Attributes:
        features: (rows, d) of player 0 in a zero-sum game, or else (rows, seats * d).
        eta: For each seat.
    """

    features: Floats
    zero_sum: bool
    eta: Floats
    concept: str

    @property
    def size(self) -> int:
        """The number of weights, d."""
        return int(self.features.shape[1]) // (1 if self.zero_sum else len(self.eta))

    def terms(self, players: Sequence[Player]) -> Floats:
        return np.column_stack([self.features, *(player.surprisal for player in players)])

    def entropy_weights(self, seat: int, players: Sequence[Player], concept: str | None = None) -> Floats:
        """The weight of each player's entropy in the value of `seat`, times its eta."""
        seats = np.array([player.seat for player in players])
        own, others = {"regularised": (1, -1), "discrete_choice": (1, 0), "agent": (0, 0)}[
            concept or self.concept
        ]
        return np.asarray(np.where(seats == seat, own, others) * self.eta[seat] / self.eta[seats])

    def loadings(self, seat: int, players: Sequence[Player]) -> Floats:
        """(terms, d + 1): a row's reward to `seat`, times its eta, is terms @ loadings @ (weights, 1)."""
        size, width = self.size, self.features.shape[1]
        loadings = np.zeros((width + len(players), size + 1))
        start, sign = (0, 1 - 2 * seat) if self.zero_sum else (seat * size, 1)
        loadings[start : start + size, :size] = sign * self.eta[seat] * np.eye(size)
        loadings[width:, size] = self.entropy_weights(seat, players)
        return loadings
