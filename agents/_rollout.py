"""Episodes simulated in compiled batches."""

from typing import Any, NamedTuple

import numpy as np

from ..envs._checks import Bools, Floats, Ints, Seed, affordable, whole
from ..envs._game import Game
from ..envs._rollouts import Rollouts
from ._jit import helper, kernel, readonly, spread, threads
from ._policies import policy_table as policy_table
from ._policies import policy_tables as policy_tables

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class _Tables(NamedTuple):
    initial: Floats  # (S,), cumulative
    policy_0: Floats  # (steps, points, m), cumulative
    policy_1: Floats
    points_0: Ints
    points_1: Ints
    rewards: Floats
    arrival: Floats
    terminal: Bools
    indptr: Ints  # empty in a one-step game
    indices: Ints
    data: Floats


class _Rows(NamedTuple):
    episode: Ints
    step: Ints
    state: Ints
    action_0: Ints
    action_1: Ints
    next_state: Ints
    reward: Floats
    terminated: Bools
    truncated: Bools


@helper
def _mix(z: np.uint64) -> np.uint64:
    """SplitMix64's output function (Steele, Lea and Flood 2014)."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@helper
def _uniform(stream: np.uint64, draw: int) -> float:
    return float(np.int64(_mix(stream + np.uint64(draw) * _GOLDEN) >> np.uint64(11))) * 2.0**-53


@helper
def _choose(policy: Floats, step: int, point: int, u: float) -> int:
    action, h = 0, min(step, len(policy) - 1)
    if point >= 0:
        for k in range(policy.shape[2] - 1):
            action += policy[h, point, k] <= u
    return action


@kernel
def _play(
    game: _Tables, key: np.uint64, low: int, high: int, limit: int, ends: bool, starts: Ints, rows: _Rows
) -> None:
    """Play episodes `low` to `high` into `rows` from `starts`; with no rows, write their lengths to `starts`.

    Each episode has a random stream of its own, so no result depends on how they are shared out.
    """
    _, states, m, n = game.rewards.shape
    block = states * m * n if len(game.indptr) > states * m * n + 1 else 0
    for episode in range(low, high):
        stream = _mix(key + np.uint64(episode) * _GOLDEN)
        state = int(np.searchsorted(game.initial, _uniform(stream, 0), side="right"))
        for step in range(limit):
            point_0, point_1 = game.points_0[state], game.points_1[state]
            a = _choose(game.policy_0, step, point_0, _uniform(stream, 3 * step + 1))
            b = _choose(game.policy_1, step, point_1, _uniform(stream, 3 * step + 2))
            following, over = -1, False
            if len(game.indptr):
                cell = step * block + (state * m + a) * n + b
                k, last = int(game.indptr[cell]), int(game.indptr[cell + 1]) - 1
                if k < last:
                    u = _uniform(stream, 3 * step + 3) - game.data[k]
                    while u >= 0.0 and k < last:
                        k += 1
                        u -= game.data[k]
                following = int(game.indices[k])
                over = game.terminal[following]
            if len(rows.step):
                row = starts[episode] + step
                rows.episode[row], rows.step[row], rows.state[row] = episode, step, max(point_0, point_1)
                rows.action_0[row], rows.action_1[row] = a if point_0 >= 0 else -1, b if point_1 >= 0 else -1
                rows.next_state[row] = following
                paid = game.rewards[min(step, len(game.rewards) - 1), state, a, b]
                rows.reward[row] = paid + game.arrival[following] if len(game.arrival) else paid
                rows.terminated[row] = over or (ends and step == limit - 1)
                rows.truncated[row] = step == limit - 1 and not (over or ends)
            else:
                starts[episode] = step + 1
            if over:
                break
            state = following


def rollout(
    game: Game, policies: Any, episodes: int, *, seed: Seed = None, max_steps: int | None = None
) -> Rollouts:
    """Simulate `episodes` of `game`, with the distribution of stepping its PettingZoo environment.

    Args:
        policies: An equilibrium, a result of training, or a pair of policies.
        max_steps: Where episodes are cut off and marked `truncated`. By default a discounted game runs
            until 0.1% of the return is left, and an undiscounted stationary one for 10,000 steps.
    """
    simulator, episodes = game.simulator, whole("episodes", episodes)
    limit = simulator.max_steps if max_steps is None else whole("max_steps", max_steps)
    limit = min(limit, simulator.horizon or limit)
    affordable(f"{episodes:,} episodes", 40.0 * episodes * (1 if simulator.terminal.any() else limit))
    moves = simulator.kernel
    csr = ([], [], []) if moves is None else (moves.indptr, moves.indices, moves.data)
    arrays: tuple[Any, ...] = (
        _cumulative(simulator.initial),
        *map(_cumulative, policy_tables(game, policies)),
        *(points.astype(np.int32) for points in simulator.points),
        simulator.rewards,
        np.empty(0) if simulator.arrival is None else simulator.arrival,
        simulator.terminal,
        *map(np.asarray, csr, (np.uint32, np.uint32, np.float64)),
    )
    tables = _Tables(*map(readonly, arrays))
    key = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
    starts = np.full(episodes, limit)

    def play(size: int) -> _Rows:
        types = [np.int32] * 6 + [np.float64, np.bool_, np.bool_]
        rows = _Rows(*(np.empty(size, dtype) for dtype in types))
        ends = limit == simulator.horizon
        spread(lambda low, high: _play(tables, key, low, high, limit, ends, starts, rows), episodes, workers)
        return rows

    workers = threads(episodes * min(limit, 20) / 4)
    if simulator.terminal.any():
        play(0)
    total = int(starts.sum())
    affordable(f"{total:,} steps", 34.0 * total)
    starts = np.cumsum(starts) - starts
    columns = play(total)._asdict()
    if moves is None or not np.array_equal(*simulator.points):
        del columns["next_state"]
    return Rollouts(**columns, labels=(game.point_labels, game.action_labels))


def _cumulative(table: Floats) -> Floats:
    total = np.cumsum(table, axis=-1)
    return np.asarray(total / total[..., -1:])
