"""The torch layer's two passes over a batch of games, each of which may have its own etas."""

import numpy as np

from ...envs._checks import Floats, Pair
from .._jit import readonly, threads
from ._derivatives import pull
from ._engine import Engine
from ._stages import in_blocks, is_wide, matrix_stage
from ._sweeps import induct


class Matrices:
    """The QREs of `payoffs` (B, m, n) at `etas` (1 or B, 2); `log_policies` is (B, m + n)."""

    def __init__(self, payoffs: Floats, etas: Floats, limit: int) -> None:
        count, m, n = self._shape = payoffs.shape
        self._stage = matrix_stage(payoffs, np.hstack([etas, 1 / etas]))
        self.log_policies: Floats = np.empty((count, m + n))
        induct(self._stage, None, self.log_policies[None], np.empty((2, count)), limit)

    def pull(self, cotangent: Floats) -> Pair[Floats]:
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
        in_blocks(lambda i, j: pull(*at, (0, 1, i, j), *arrays), count, threads(d_payoffs.size))
        return d_payoffs.reshape(count, m, n), d_etas


class Games:
    """The same for one game's engine and `rewards` (B, 1 or H, ...); `log_policies` is (B, engine.size)."""

    def __init__(self, engine: Engine, rewards: Floats, etas: Floats, limit: int) -> None:
        pairs = np.broadcast_to(etas, (len(rewards), 2)).tolist()
        self._engine, self._shape = engine, rewards.shape
        self._solutions = [
            engine.solve(r, (a, b), limit=limit) for r, (a, b) in zip(rewards, pairs, strict=True)
        ]
        self.log_policies = np.reshape([s.log_policies for s in self._solutions], (len(rewards), engine.size))

    def pull(self, cotangent: Floats) -> Pair[Floats]:
        """As `Matrices.pull`."""
        d_rewards, d_etas = np.empty(self._shape), np.empty((len(cotangent), 2))
        for k, solution in enumerate(self._solutions):
            gradient = self._engine.pull(solution, cotangent[k])
            d_rewards[k], d_etas[k] = gradient.rewards, gradient.log_eta
        return d_rewards, d_etas
