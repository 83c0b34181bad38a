"""The torch layer's two passes over a batch of games, each of which may have its own etas."""

import numpy as np

from ...envs.checks import Floats, Pair
from ..jit import readonly, threads
from ._derivatives import vjp
from ._stages import in_blocks, is_wide, matrix_stage
from ._sweeps import backward_induction
from .base import Solver


class Matrices:
    """The QREs of `payoffs` (B, m, n) at `etas` (1 or B, 2); `log_policies` is (B, m + n)."""

    def __init__(self, payoffs: Floats, etas: Floats, limit: int) -> None:
        count, m, n = self._shape = payoffs.shape
        self._stage = matrix_stage(payoffs, np.hstack([etas, 1 / etas]))
        self.log_policies: Floats = np.empty((count, m + n))
        backward_induction(self._stage, None, self.log_policies[None], np.empty((2, count)), limit)

    def vjp(self, cotangent: Floats) -> Pair[Floats]:
        """The gradient of sum(cotangent * log_policies) in the payoffs, and in each game's two log etas."""
        stage, (count, m, n) = self._stage, self._shape
        zeros, d_payoffs, d_etas = np.zeros((2, count)), np.zeros((1, count, m * n)), np.zeros((count, 2))
        at = (is_wide(stage), stage, readonly(self.log_policies[None]), readonly(zeros))
        arrays = (
            readonly(cotangent[None]),
            zeros,
            zeros,
            d_payoffs,
            d_etas,
            np.empty((0, 0, 0)),
            np.empty(0),
        )
        in_blocks(lambda i, j: vjp(*at, (0, 1, i, j), *arrays), count, threads(d_payoffs.size))
        return d_payoffs.reshape(count, m, n), d_etas


class Games:
    """The same for one game's solver and `rewards` (B, 1 or H, ...); `log_policies` is (B, solver.size)."""

    def __init__(self, solver: Solver, rewards: Floats, etas: Floats, limit: int) -> None:
        pairs = np.broadcast_to(etas, (len(rewards), 2)).tolist()
        self._solver, self._shape = solver, rewards.shape
        self._solutions = [
            solver.solve(r, (a, b), limit=limit) for r, (a, b) in zip(rewards, pairs, strict=True)
        ]
        self.log_policies = np.reshape([s.log_policies for s in self._solutions], (len(rewards), solver.size))

    def vjp(self, cotangent: Floats) -> Pair[Floats]:
        """As `Matrices.vjp`."""
        d_rewards, d_etas = np.empty(self._shape), np.empty((len(cotangent), 2))
        for k, solution in enumerate(self._solutions):
            gradient = self._solver.vjp(solution, cotangent[k])
            d_rewards[k], d_etas[k] = gradient.rewards, gradient.log_eta
        return d_rewards, d_etas
