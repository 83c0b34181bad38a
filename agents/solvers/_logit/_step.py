"""One step of a Markov game in all its states: each player's value, and the derivatives of the step.

Arrays have the player first, then the state, and are otherwise laid out as in `_games`. A change has a last
axis of k directions.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ....envs.checks import Floats, Pair
from ..chain import joint
from ._choices import Choices, finite
from ._games import LinearisedGames


class Players(NamedTuple):
    """How the players choose, and what they value."""

    choices: Choices
    eta: Floats  # (N,); 0 for a frozen seat
    entropy: Floats  # (N, S): the weight of a player's own entropy in its value

    def bonuses(self, logs: Floats, policies: Floats) -> Floats:
        """(N, S): what entropy adds to each value."""
        return -self.entropy * self.choices.sums(policies * finite(logs)).T

    def expected(self, q: Floats, policies: Floats) -> Floats:
        """(N, S): the mean of `q` (N, S, J)."""
        for own in reversed(self.choices.slices):
            q = q.reshape(*q.shape[:2], -1, own.stop - own.start) @ policies[:, own, None]
        return q[:, :, 0, 0]


class Step:
    """The step with action values `q` (N, S, J), near the log-probabilities `logs` (S, A). For player i,

    logs_i = log_softmax(eta_i E[Q_i | own action])        V_i = E[Q_i] + entropy_i H_i
    """

    def __init__(self, q: Floats, logs: Floats, players: Players) -> None:
        self.players, self.actions = players, players.choices.slices
        self.games = games = LinearisedGames(players.choices, q, players.eta[None], logs)
        self.policies, self._eta = games.policies, players.choices.spread(players.eta)
        self.bonuses = players.bonuses(logs, self.policies)
        #: (N, S, A): each value's derivative in each probability, along the simplices.
        self.in_policies = np.empty((len(q), *logs.shape))
        for player, own in enumerate(self.actions):
            slopes, policy = self.in_policies[player], self.policies[:, own]
            slopes[:] = np.einsum("sa,sab->sb", policy, games.pairs[:, own])
            slopes[:, own] = games.gains[:, own] - players.entropy[player, :, None] * finite(logs[:, own])
            slopes -= np.einsum("sa,sa->s", policy, games.gains[:, own])[:, None]
        self._in_logs = self.in_policies * self.policies

    def direct_effect(self, d_q: Floats) -> Pair[Floats]:
        """The changes of the logits (S, A, k) and the values (N, S, k) while the policies stay put."""
        players, states, _, count = d_q.shape
        gains, values = np.empty((*self.policies.shape, count)), np.empty((players, states, count))
        for player, (own, chances) in enumerate(zip(self.actions, self._others, strict=True)):
            _, before, _, after = chances.shape
            by_action = d_q[player].reshape(states, before, own.stop - own.start, after, count)
            gains[:, own] = np.einsum("sxy,sxayk->sak", chances[:, :, 0], by_action)
            values[player] = np.einsum("sa,sak->sk", self.policies[:, own], gains[:, own])
        return self._eta[:, None] * gains, values

    def forward(self, d_logits: Floats, d_values: Floats) -> Pair[Floats]:
        """The changes of the logs and the values in equilibrium, given a direct effect."""
        d_logs = self.games.response @ d_logits
        return d_logs, d_values + (self._in_logs.swapaxes(0, 1) @ d_logs).swapaxes(0, 1)

    def backward(self, in_logs: Floats, in_values: Floats) -> Pair[Floats]:
        """The reverse of `direct_effect` and `forward`: gradients in the logits and in `q`."""
        total = in_logs + np.einsum("is,isa->sa", in_values, self._in_logs)
        in_logits = (total[:, None] @ self.games.response)[:, 0]
        in_gains = self._eta * in_logits + self.players.choices.spread(in_values.T) * self.policies
        pairs = zip(self.actions, self._others, strict=True)
        in_q = [(chances * in_gains[:, None, own, None]).reshape(len(total), -1) for own, chances in pairs]
        return in_logits, np.stack(in_q)

    def values_in_gains(self) -> Floats:
        """(S, N, A): each value's derivative, in equilibrium, in each action's expected payoff."""
        owns = np.equal.outer(np.arange(len(self.actions)), self.players.choices.group)
        through_play = self._in_logs.swapaxes(0, 1) @ self.games.response
        return np.asarray(self._eta * through_play + owns * self.policies[:, None])

    @cached_property
    def _others(self) -> list[Floats]:
        return others(self.players.choices, self.policies)


def others(choices: Choices, policies: Floats) -> list[Floats]:
    """For each player (S, joint actions of those before, 1, and of those after): their probabilities."""
    tables, one = [policies[:, own] for own in choices.slices], np.ones((len(policies), 1))
    return [
        joint([one, *tables[:i]])[:, :, None, None] * joint([one, *tables[i + 1 :]])[:, None, None, :]
        for i in range(len(tables))
    ]


def next_values(transitions: sparse.csr_array, values: Floats) -> Floats:
    """P V, for `values` (N, S, ...): (N, S, J, ...)."""
    return np.stack([transitions @ own for own in values]).reshape(*values.shape[:2], -1, *values.shape[2:])
