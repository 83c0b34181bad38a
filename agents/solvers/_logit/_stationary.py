"""A stationary game as one problem for the tracer. The values follow from the policies."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from ....envs.checks import Floats
from ..base import ConvergenceError, probabilities
from ..chain import Chain
from ._branch import Equations
from ._choices import Choices
from ._linear import Factorised, Iterated, suits_dense
from ._step import Players, Step, next_values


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
        self.whole_entropy = whole_entropy
        self.players, self.rewards, self.discounted, self._chain = players, rewards, discounted, chain
        self.choices, self.prior = Choices(np.tile(players.choices.sizes, len(prior))), prior.reshape(1, -1)
        self._last: tuple[Floats, float, LinearisedStationary] | None = None

    def share_strategy(self) -> None:
        """Let every player take the steps of player 0."""
        entries = np.arange(self.prior.size).reshape(self.rewards.shape[1], len(self.rewards), -1)
        self.leaders = np.broadcast_to(entries[:, :1], entries.shape).ravel()

    def stakes(self) -> float:
        from_rewards, from_entropy = self._values(self.prior.reshape(self.rewards.shape[1], -1))
        q = self.rewards + next_values(self.discounted, from_rewards + from_entropy)
        return float(np.max(self.players.eta * np.ptp(q, axis=2).max(axis=1)))

    def linearise(self, logs: Floats, s: float) -> "LinearisedStationary":
        if self._last is not None and self._last[1] == s and np.allclose(self._last[0], logs, 1e-15, 1e-15):
            return self._last[2]
        by_state, players = logs.reshape(self.rewards.shape[1], -1), self.players
        from_rewards, from_entropy = self._values(by_state)
        kept = 1.0 if self.whole_entropy else s
        values = s * from_rewards + kept * from_entropy
        q = s * self.rewards + next_values(self.discounted, values)
        step = Step(q, by_state, players._replace(entropy=kept * players.entropy))
        growing = from_rewards if self.whole_entropy else from_rewards + from_entropy
        growth, _ = step.direct_effect((self.rewards + next_values(self.discounted, growing))[..., None])
        self._last = (logs, s, LinearisedStationary(step, self.discounted, values, growth.reshape(1, -1)))
        return self._last[2]

    def _values(self, logs: Floats) -> Floats:
        """(2, N, S): what each player's rewards, and its entropy, are worth under these policies."""
        policies = probabilities(logs)
        each = np.vstack(
            [self.players.expected(self.rewards, policies), self.players.bonuses(logs, policies)]
        )
        try:
            return self._chain(policies).solve(each.T).T.reshape(2, -1, len(logs))
        except ConvergenceError:  # A step overshot to policies that never end the game, and is retaken.
            return np.full((2, len(self.rewards), len(logs)), np.nan)


class LinearisedStationary:
    """A `step` whose Q is the rewards plus `discounted` @ `values`, so that changed values feed back."""

    def __init__(self, step: Step, discounted: sparse.csr_array, values: Floats, growth: Floats) -> None:
        self.step, self.discounted, self.values = step, discounted, values
        self.logits, self.growth = step.games.logits.reshape(1, -1), growth

    def forward(self, d_logits: Floats, d_values: Floats) -> Floats:
        """As `Step.forward`, with the changed values fed back into Q. Returns the change of the logs."""
        step = self.step
        d_logs, d_values = step.forward(d_logits, d_values)
        d_values = self._feedback.solve(np.concatenate(d_values)).reshape(d_values.shape)
        for moves, own, eta, change in zip(
            self._moves, step.actions, step.players.eta, d_values, strict=True
        ):
            later = eta * (moves @ change).reshape(len(change), own.stop - own.start, -1)
            d_logs += step.games.response[:, :, own] @ later
        return d_logs

    def in_values(self, in_logs: Floats) -> Floats:
        """(N, S): the gradient in the values, given that in the logs."""
        _, in_q = self.step.backward(in_logs, np.zeros(self.values.shape))
        once = in_q.reshape(len(in_q), -1) @ self.discounted
        return self._feedback.solve(once.reshape(-1, 1), transposed=True).reshape(once.shape)

    def respond(self, changes: Floats) -> Floats:
        states, count = self.values.shape[1], changes.shape[-1]
        d_logs = self.forward(changes.reshape(states, -1, count), np.zeros((*self.values.shape, count)))
        return d_logs.reshape(changes.shape)

    def orientation(self) -> Floats:
        return np.array([np.prod(self.step.games.orientation()) * self._feedback.sign()])

    @cached_property
    def _moves(self) -> list[sparse.csr_array]:
        """For each player (S * own actions, S): the discounted chances of the next state, by action."""
        return [self.step.chances(player) @ self.discounted for player in range(len(self.values))]

    @cached_property
    def _feedback(self) -> Factorised | Iterated:
        """The system dV = right + A dV."""
        (players, states), actions = self.values.shape, self.step.actions
        slopes, pairs = self.step.values_in_gains(), list(zip(actions, self._moves, strict=True))
        entries = sum(moves.nnz / (own.stop - own.start) for own, moves in pairs)
        if suits_dense(players * states, players * entries):
            matrix = np.empty((players, states, players, states))
            for j, (own, moves) in enumerate(pairs):
                dense = moves.toarray().reshape(states, -1, states)
                np.matmul(slopes[:, :, own], dense, out=matrix[:, :, j].swapaxes(0, 1))
            return Factorised(matrix.reshape(players * states, -1))
        blocks = []
        for own, moves in pairs:
            size = moves.shape[0]
            columns, starts = (
                np.tile(np.arange(size), players),
                np.arange(players * states + 1) * size // states,
            )
            blocks.append(
                sparse.csr_array((slopes[:, :, own].swapaxes(0, 1).ravel(), columns, starts)) @ moves
            )
        return Iterated(sparse.hstack(blocks, format="csr"))
