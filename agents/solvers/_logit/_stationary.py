"""A stationary game as one problem for the tracer. The values follow from the policies."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from ....envs.checks import Floats
from ..base import probabilities
from ..chain import Chain
from ._branch import Equations
from ._choices import Choices
from ._flows import DenseFlows, SparseFlows, suits_dense
from ._games import LinearisedGames
from ._linear import Factorised, Iterated, Preconditioned
from ._step import Players, Step, next_values

System: TypeAlias = Factorised | Iterated | Preconditioned
#: The share of a linear system's residual that iteration may leave.
FOR_DERIVATIVES, FOR_STEPS = 1e-11, 1e-6


class Stationary(Equations):
    """The game with `rewards` (N, S, J), in which `chain(policies)` is the discounted chain on the states.

    Args:
        whole_entropy: Whether the entropy in the values stays whole while the rewards are scaled down, as
            it does at a lower eta. If not, it shrinks with them, so that only the prior solves 0.
    """

    def __init__(
        self,
        players: Players,
        rewards: Floats,
        prior: Floats,
        discounted: sparse.csr_array,
        chain: Callable[[Floats], Chain],
        whole_entropy: bool,
    ) -> None:
        self.players, self.rewards, self.discounted = players, rewards, discounted
        self.whole_entropy, self._chain = whole_entropy, chain
        self.choices, self.prior = Choices(np.tile(players.choices.sizes, len(prior))), prior.reshape(1, -1)
        self._last: tuple[Floats, float, LinearisedStationary] | None = None

    def share_strategy(self) -> None:
        """Let every player take the steps of player 0."""
        entries = np.arange(self.prior.size).reshape(self.rewards.shape[1], len(self.rewards), -1)
        self.leaders = np.broadcast_to(entries[:, :1], entries.shape).ravel()

    def stakes(self, origin: Floats) -> float:
        return float(np.max(self.players.eta * np.ptp(self.linearise(origin, 1.0).q, axis=2).max(axis=1)))

    def linearise(self, logs: Floats, s: float) -> "LinearisedStationary":
        """The last answer is kept, since derivatives are asked for where a search has just ended."""
        if self._last is None or self._last[1] != s or not np.allclose(self._last[0], logs, 1e-15, 1e-15):
            self._last = (logs, s, LinearisedStationary(self, logs.reshape(self.rewards.shape[1], -1), s))
        return self._last[2]

    def flows(self, policies: Floats) -> DenseFlows | SparseFlows:
        """Where these policies lead."""
        if suits_dense(self.players.choices, self.discounted):
            return DenseFlows(self.players.choices, policies, self.discounted)
        return SparseFlows(self.players.choices, policies, self.discounted, self._chain)


class LinearisedStationary:
    """A `step` whose `q` is the rewards plus the discounted `values`, so that changed values feed back.

    Where a step of the tracer overshoots to policies that never end the game, all is NaN, and it is retaken.
    """

    def __init__(self, game: Stationary, logs: Floats, s: float) -> None:
        players, policies, self._game = game.players, probabilities(logs), game
        self._flows, kept = game.flows(policies), 1.0 if game.whole_entropy else s
        paid = LinearisedGames(players.choices, game.rewards, players.eta[None], logs).gains
        each = np.array([players.choices.sums(policies * paid).T, players.bonuses(logs, policies)])
        from_rewards, from_entropy = self._flows.worth(each)
        self.values = s * from_rewards + kept * from_entropy
        self.q = s * game.rewards + next_values(game.discounted, self.values)
        self.step = Step(self.q, logs, players._replace(entropy=kept * players.entropy))
        self._eta, self.logits = players.choices.spread(players.eta), self.step.games.logits.reshape(1, -1)
        growing = from_rewards if game.whole_entropy else from_rewards + from_entropy
        self.growth = (self._eta * (paid + self._flows.gains(growing[..., None])[..., 0])).reshape(1, -1)

    def forward(self, d_logits: Floats, d_values: Floats) -> Floats:
        """As `Step.forward`, with the changed values fed back into Q. Returns the change of the logs."""
        return self._forward(self._exact, d_logits, d_values)

    def _forward(self, system: System, d_logits: Floats, d_values: Floats) -> Floats:
        d_logs, d_values = self.step.forward(d_logits, d_values)
        d_values = system.solve(np.concatenate(d_values)).reshape(d_values.shape)
        return np.asarray(
            d_logs + self.step.games.response @ (self._eta[:, None] * self._flows.gains(d_values))
        )

    def in_values(self, in_logs: Floats) -> Floats:
        """(N, S): the gradient in the values, given that in the logs."""
        _, in_q = self.step.backward(in_logs, np.zeros(self.values.shape))
        once = in_q.reshape(len(in_q), -1) @ self._game.discounted
        return self._exact.solve(once.reshape(-1, 1), transposed=True).reshape(once.shape)

    def respond(self, changes: Floats) -> Floats:
        states, count = self.values.shape[1], changes.shape[-1]
        direct = (changes.reshape(states, -1, count), np.zeros((*self.values.shape, count)))
        return self._forward(self._rough, *direct).reshape(changes.shape)

    def orientation(self) -> Floats:
        return np.array([np.prod(self.step.games.orientation()) * self._rough.sign()])

    @cached_property
    def _exact(self) -> System:
        return self._flows.feedback(self.step.values_in_gains(), FOR_DERIVATIVES)

    @cached_property
    def _rough(self) -> System:
        return self._flows.feedback(self.step.values_in_gains(), FOR_STEPS)
