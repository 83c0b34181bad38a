"""Soft minimax-Q: Littman's (1994) tabular learner with the QRE in place of each stage's minimax."""

import numpy as np
from scipy.special import gammaln

from ...envs.checks import Floats, Ints, Pair, affordable
from ...envs.game import Game
from ...envs.normal_form import matrix_game
from ..equilibrium import solve
from ._experience import Experience


class MinimaxQ:
    """Q[cell, a, b] moves towards r + discount * V[next cell], where V is the QRE value of Q.

    An entry's t-th target has the rate (memory + 1) / (memory + t), so early ones are forgotten.

    Args:
        exploration: The share of uniform play mixed into each seat's behaviour.
    """

    def __init__(self, game: Game, eta: Pair[float], *, exploration: float, memory: float) -> None:
        self.eta, self.discount, self.exploration, self.memory = eta, game.discount, exploration, memory
        self.legal = [np.tile(mask, (game.steps, 1)) for mask in game.legal]
        shape = (*self.legal[0].shape, self.legal[1].shape[1])
        affordable("minimax-Q's tables", 16.0 * np.prod(shape))
        self.q, self.visits, self.values = np.zeros(shape), np.zeros(shape), np.zeros(shape[0])
        self.uniform = [mask / mask.sum(axis=1, keepdims=True) for mask in self.legal]
        self.learned = (self.uniform[0].copy(), self.uniform[1].copy())
        self.played = (self.uniform[0].copy(), self.uniform[1].copy())

    def behaviour(self, cells: Ints) -> list[Floats]:
        return [table.take(cells, axis=0) for table in self.played]

    def policies(self) -> Pair[Floats]:
        return self.learned

    def state(self) -> list[Floats]:
        return [table.copy() for table in self._tables]

    def load(self, state: list[Floats]) -> None:
        for table, given in zip(self._tables, state, strict=True):
            table[:] = given

    def statistics(self) -> dict[int, dict[str, float]]:
        return {}

    @property
    def _tables(self) -> list[Floats]:
        return [self.q, self.visits, self.values, *self.learned, *self.played]

    def update(self, experience: Experience, remaining: float) -> None:
        later = np.where(experience.terminated, 0.0, self.values[experience.following])
        targets = experience.rewards[:, 0] + self.discount * later
        flat = np.ravel_multi_index((experience.positions, *experience.actions.swapaxes(0, 1)), self.q.shape)
        entries, which, counts = np.unique(flat.ravel(), return_inverse=True, return_counts=True)
        q, visits = self.q.reshape(-1), self.visits.reshape(-1)
        # What is kept of an entry after `counts` more targets: the product of (t - 1) / (memory + t).
        before, after = visits[entries], visits[entries] + counts
        kept = gammaln(after) - gammaln(before)
        kept -= gammaln(after + self.memory + 1) - gammaln(before + self.memory + 1)
        q[entries] -= np.expm1(kept) * (np.bincount(which, targets.ravel()) / counts - q[entries])
        visits[entries] = after

        cells = np.unique(entries // self.q[0].size)
        solved = solve(matrix_game(self.q[cells], legal=[mask[cells] for mask in self.legal]), self.eta)
        self.values[cells] = solved.values[0]
        for seat, (policy,) in enumerate(solved.policies):
            self.learned[seat][cells] = policy
            self.played[seat][cells] = policy + self.exploration * (self.uniform[seat][cells] - policy)
