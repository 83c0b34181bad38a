"""The torch layer's two passes over a batch of games, each of which may have its own etas."""

import numpy as np

from ...envs._checks import Floats, Pair
from .._jit import kernel, readonly, spread, threads
from . import _lanes as lanes
from . import _sweeps as sweeps
from ._engine import ConvergenceError, Engine
from ._markov import matrix_stage


class Matrices:
    """The QREs of `payoffs` (B, m, n) at `etas` (1 or B, 2); `log_policies` is (B, m + n)."""

    def __init__(self, payoffs: Floats, etas: Floats, limit: int) -> None:
        count, m, n = payoffs.shape
        self._stage = matrix_stage(payoffs, (1.0, 1.0))
        self._etas, self._workers = readonly(etas), threads(payoffs.size)
        self._solved = (np.empty((1, count, m + n)), np.empty((1, count, m + n)), np.empty((2, count)))
        self.log_policies: Floats = self._solved[0][0]
        self.log_policies[:, 0] = np.nan
        if lanes.suit(count, m, n):
            lanes.guess(self._stage.rewards[0], self._etas, self.log_policies)

        def run(low: int, high: int) -> tuple[float, int]:
            return _solve(self._stage, self._etas, *self._solved, low, high, sweeps.FROM_OUTPUT, limit)

        for residual, failed in spread(run, count, self._workers):
            if failed >= 0:
                raise ConvergenceError(
                    f"the QRE solver did not converge in matrix {failed}: the logit residual is "
                    f"{residual:.3g} with max_iterations={limit}. Raise that, or lower eta"
                )

    def pull(self, cotangent: Floats) -> Pair[Floats]:
        """The gradient of sum(cotangent * log_policies) in the payoffs, and in the logs of the etas.

        The latter is (B, 2); for shared etas only its sum has a meaning.
        """
        logs, policies, values, seeds = map(readonly, (*self._solved, cotangent[None]))
        given = (self._stage, self._etas, logs, policies, values, seeds)
        d_payoffs, d_etas = np.empty(self._stage.rewards.shape), np.zeros((len(cotangent), 2))

        def run(low: int, high: int) -> None:
            if lanes.suit(high - low, *self._stage.rewards.shape[2:]):
                payoffs = self._stage.rewards[0]
                low = lanes.pull(payoffs, self._etas, policies[0], seeds[0], low, high, d_payoffs[0], d_etas)
            _pull(*given, low, high, d_payoffs, d_etas)

        spread(run, len(cotangent), self._workers)
        return d_payoffs[0], d_etas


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
            d_rewards[k] = gradient.rewards if self._shape[1] > 1 else gradient.rewards.sum(axis=0)
            d_etas[k] = gradient.log_eta
        return d_rewards, d_etas


@kernel
def _at(stage: sweeps.Stage, etas: Floats, game: int) -> sweeps.Stage:
    eta_0, eta_1 = etas[min(game, len(etas) - 1), 0], etas[min(game, len(etas) - 1), 1]
    return sweeps.Stage(*stage[:6], (1.0, eta_0, eta_1, 1 / eta_0, 1 / eta_1))


@kernel
def _solve(
    stage: sweeps.Stage,
    etas: Floats,
    logs: Floats,
    policies: Floats,
    values: Floats,
    low: int,
    high: int,
    start: int,
    limit: int,
) -> tuple[float, int]:
    """Solve games, all at once if they share their etas; return any failure."""
    stride = max(high - low, 1) if len(etas) == 1 else 1
    for game in range(low, high, stride):
        here, span = _at(stage, etas, game), (0, 1, game, game + stride)
        residual, _, failed = sweeps.solve(here, logs, policies, values, span, start, limit)
        if failed >= 0:
            return residual, failed
    return 0.0, -1


@kernel
def _pull(
    stage: sweeps.Stage,
    etas: Floats,
    logs: Floats,
    policies: Floats,
    values: Floats,
    cotangent: Floats,
    low: int,
    high: int,
    d_payoffs: Floats,
    d_etas: Floats,
) -> None:
    stride = max(high - low, 1) if len(etas) == 1 else 1
    flows, no_policies, no_data = np.zeros((2, high)), np.empty((0, 0, 0)), np.empty(0)
    for game in range(low, high, stride):
        here, span = _at(stage, etas, game), (0, 1, game, game + stride)
        d_etas[game, 0], d_etas[game, 1] = sweeps.pull(
            here, logs, policies, values, span, cotangent, flows, d_payoffs, no_policies, no_data
        )
