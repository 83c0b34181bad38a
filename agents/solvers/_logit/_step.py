"""One step of a Markov game in all its states: each player's value, and the derivatives of the step.

Arrays have the player first, then the state. A change has a last axis of k directions.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ....envs.checks import Floats, Pair
from ._bimatrix import Bimatrix
from ._choices import finite
from ._linear import DENSE_LIMIT, Factorised, Iterated


class Players(NamedTuple):
    """How the two players choose, and what they value."""

    eta: Floats  # (2,); 0 for a frozen seat
    entropy: Floats  # (2, S): the weight of a player's own entropy in its value


def entropies(logs: Floats, policies: Floats, m: int) -> Floats:
    """(2, S), from both players' actions side by side."""
    return -np.add.reduceat(policies * finite(logs), [0, m], axis=1).T


def expected(q: Floats, policies: Floats) -> Floats:
    """mu' Q nu: (2, S)."""
    m = q.shape[2]
    return np.asarray(np.einsum("isa,sa->is", np.einsum("isab,sb->isa", q, policies[:, m:]), policies[:, :m]))


class Step:
    """The step with action values `q` (2, S, m, n), near the log-probabilities `logs` (S, m + n).

    logs = log_softmax(t eta_0 Q_0 nu, t eta_1 Q_1' mu)        V_i = mu' Q_i nu + entropy_i H_i
    """

    def __init__(self, q: Floats, logs: Floats, players: Players, t: float = 1.0) -> None:
        self.m = m = q.shape[2]
        self.games = Bimatrix(q * players.eta[:, None, None, None], logs, np.full(len(logs), t))
        self.q, self.gain, policies = q, t * players.eta, self.games.policies
        self.mu, self.nu = policies[:, :m], policies[:, m:]
        #: (2, S): what entropy adds to each value.
        self.bonuses = players.entropy * entropies(logs, policies, m)
        #: (2, S, m + n): each value's derivative in each probability, along the simplices.
        self.in_policies = np.concatenate(
            [np.einsum("isab,sb->isa", q, self.nu), np.einsum("isab,sa->isb", q, self.mu)], axis=2
        )
        self.in_policies -= expected(q, policies)[:, :, None]
        for player, own in enumerate(self.actions):
            self.in_policies[player, :, own] -= players.entropy[player, :, None] * finite(logs[:, own])
        self._in_logs = self.in_policies * policies

    @property
    def actions(self) -> Pair[slice]:
        """Where each player's actions lie."""
        return slice(0, self.m), slice(self.m, None)

    def direct_effect(self, d_q: Floats) -> Pair[Floats]:
        """The changes of the logits (S, m + n, k) and the values (2, S, k) while the policies stay put."""
        first = (self.nu[:, None, None, :] @ d_q[0])[:, :, 0]
        second = np.einsum("sa,sabk->sbk", self.mu, d_q[1])
        values = np.stack([(self.mu[:, None] @ first)[:, 0], (self.nu[:, None] @ second)[:, 0]])
        return np.concatenate([self.gain[0] * first, self.gain[1] * second], axis=1), values

    def forward(self, d_logits: Floats, d_values: Floats) -> Pair[Floats]:
        """The changes of the logs and the values in equilibrium, given a direct effect."""
        d_logs = self.games.response @ d_logits
        return d_logs, d_values + (self._in_logs[:, :, None] @ d_logs)[:, :, 0]

    def backward(self, in_logs: Floats, in_values: Floats) -> Pair[Floats]:
        """The reverse of `direct_effect` and `forward`: gradients in the logits and in `q`."""
        total = in_logs + np.einsum("is,isa->sa", in_values, self._in_logs)
        in_logits = (total[:, None] @ self.games.response)[:, 0]
        first = self.gain[0] * in_logits[:, : self.m] + in_values[0, :, None] * self.mu
        second = self.gain[1] * in_logits[:, self.m :] + in_values[1, :, None] * self.nu
        return in_logits, np.stack(
            [first[:, :, None] * self.nu[:, None], self.mu[:, :, None] * second[:, None]]
        )

    def fixed_point(self, discounted: sparse.csr_array) -> Factorised | Iterated:
        """The system dV = right + A dV of a stationary game, whose Q is r + `discounted` @ V."""
        _, states, m, n = self.q.shape
        starts, blocks = np.arange(states + 1) * m * n, []
        for unit in np.eye(2):
            _, in_q = self.backward(np.zeros((states, m + n)), np.outer(unit, np.ones(states)))
            by_state = [sparse.csr_array((each.ravel(), np.arange(each.size), starts)) for each in in_q]
            blocks.append([each @ discounted for each in by_state])
        if 2 * states <= DENSE_LIMIT:
            return Factorised(np.block([[block.toarray() for block in row] for row in blocks]))
        return Iterated(sparse.block_array(blocks, format="csr"))


def next_values(transitions: sparse.csr_array, values: Floats, shape: tuple[int, ...]) -> Floats:
    """P V, for `values` (2, S, ...) and a game of `shape` (S, m, n): (2, S, m, n, ...)."""
    return np.stack([transitions @ own for own in values]).reshape(2, *shape, *values.shape[2:])


class Stationary:
    """A stationary game as one problem for `principal_branch`, whose values follow from its policies."""

    def __init__(self, step: Step, discounted: sparse.csr_array) -> None:
        self.step, self.discounted = step, discounted
        self.logits = step.games.logits.reshape(1, -1)
        self._values = step.fixed_point(discounted)

    def forward(self, d_logits: Floats, d_values: Floats) -> Floats:
        """As `Step.forward`, with the changed values fed back into Q. Returns the change of the logs."""
        step = self.step
        d_logs, d_values = step.forward(d_logits, d_values)
        d_values = self._values.solve(np.concatenate(d_values)).reshape(d_values.shape)
        later, _ = step.direct_effect(next_values(self.discounted, d_values, step.q.shape[1:]))
        return np.asarray(d_logs + step.games.response @ later)

    def in_values(self, in_logs: Floats) -> Floats:
        """(2, S): the gradient in the values, given that in the logs."""
        _, in_q = self.step.backward(in_logs, np.zeros((2, len(in_logs))))
        once = in_q.reshape(2, -1) @ self.discounted
        return self._values.solve(once.reshape(-1, 1), transposed=True).reshape(once.shape)

    def respond(self, changes: Floats) -> Floats:
        states, count = len(self.step.mu), changes.shape[-1]
        d_logs = self.forward(changes.reshape(states, -1, count), np.zeros((2, states, count)))
        return d_logs.reshape(changes.shape)

    def orientation(self) -> Floats:
        return np.array([np.prod(self.step.games.orientation()) * self._values.sign()])
