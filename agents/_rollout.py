"""Episodes simulated in compiled batches."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from ..envs.checks import Ints, Pair, Seed, affordable, whole
from ..envs.environments.batch import cumulative
from ..envs.game import Game
from ..envs.origin import stamp
from ..envs.progress import announced
from ..envs.rollouts import Rollouts
from ..envs.simulator import Edges
from ._episodes import ALIAS_LIMIT, AliasTables, Rows, Tables, alias_tables, describe, empty_rows, play
from ._replies import as_one_player, each_ones_columns
from .jit import readonly, spread, threads
from .policies import policy_table as policy_table
from .policies import policy_tables as policy_tables

T = TypeVar("T")
ROW_BYTES = 34
#: An executor gets shards of at least this many episodes, and at most `MOST_SHARDS` of them.
SHARD, MOST_SHARDS = 1 << 14, 256
#: Counting returns to Python, where Ctrl-C is heard, after this many episodes.
STRETCH = 1 << 20
#: Episodes from which the length of the others is estimated.
PILOT = 200
_NO_ROWS, _NO_TALLY = empty_rows(0), np.empty((0, 0), np.int64)


@announced("Playing")
def rollout(
    game: Game,
    policies: Any,
    episodes: int,
    *,
    seed: Seed = None,
    max_steps: int | None = None,
    counts: bool = False,
    executor: Executor | None = None,
) -> Rollouts:
    """Simulate `episodes` of `game`, with the distribution of stepping its PettingZoo environment.

    A seed gives the same episodes with any `counts`, `executor` and number of threads.

    Args:
        policies: An equilibrium, a result of training, or for each seat anything that `tabulate` takes.
        max_steps: The step at which episodes are truncated. By default a discounted game runs
            until 0.1% of the return is left, and an undiscounted stationary one for 10,000 steps.
        counts: Merge equal steps into one row with a `count`, so that memory does not grow with
            `episodes`. There is then no `episode` column, and no `step` unless the game has a horizon.
        executor: Plays the episodes in shards, such as a process pool or Dask's `client.get_executor()`.
    """
    tables, episodes = _tables(game, policies), whole("episodes", episodes)
    simulator = game.simulator
    limit, key = simulator.cutoff(max_steps), int(np.random.default_rng(seed).integers(2**63))
    workers = threads(episodes * min(limit, 20) / 10) if executor is None else 1
    moves = AliasTables(*map(readonly, alias_tables(tables, ALIAS_LIMIT)))
    job = _Job(tables, moves, key, limit, limit == simulator.horizon, workers)
    if counts:
        columns = job.counted(_shards(job.tally, episodes, executor))
        if simulator.horizon is None:
            del columns["step"]
    else:
        length = job.steps(0, min(episodes, PILOT)) / min(episodes, PILOT)
        affordable(f"without counts=True, {episodes:,} episodes", ROW_BYTES * episodes * length)
        parts = list(_shards(partial(job.rows, length), episodes, executor))
        columns = (Rows(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0])._asdict()
    if simulator.kernel is None or not simulator.public:
        del columns["next_state"]
    if game.players > 2:
        columns |= each_ones_columns(game, columns["state"], columns["action_1"])
    return Rollouts(**columns, labels=(game.point_labels, game.action_labels), origin=stamp(game))


def _tables(game: Game, policies: Any) -> Tables:
    (mu, *others), simulator = policy_tables(game, policies), game.simulator
    nu, their_points = as_one_player(simulator, others)
    kernel, rewards = simulator.kernel, simulator.rewards
    links: tuple[Any, ...] = ([], [], [], [])
    if isinstance(kernel, Edges):
        starts = kernel.indptr[np.arange(0, len(kernel.indptr), rewards[0, 0].size)]
        links, rewards = (starts, kernel.indices, kernel.data, kernel.indptr.rows), rewards[:, :1, :1, :1]
    elif kernel is not None:
        links = (kernel.indptr, kernel.indices, kernel.data, [])
    arrays: tuple[Any, ...] = (
        *map(cumulative, (simulator.initial, mu, nu)),
        *(points.astype(np.int32) for points in (simulator.points[0], their_points)),
        rewards.reshape(len(rewards), -1),
        np.empty(0) if simulator.arrivals is None else simulator.arrivals[0],
        simulator.terminal,
        *map(np.asarray, links, (np.uint32, np.uint32, np.float64, np.int64)),
    )
    return Tables(*map(readonly, arrays))


def _spans(low: int, high: int, count: int) -> list[Pair[int]]:
    return list(pairwise(low + (high - low) * i // count for i in range(count + 1)))


def _shards(task: Callable[[int, int], T], episodes: int, executor: Executor | None) -> Iterator[T]:
    """`task(low, high)` over consecutive pieces of the episodes, in order."""
    if executor is None:
        yield task(0, episodes)
        return
    if not hasattr(executor, "submit"):
        raise TypeError(f"executor is {executor!r}; it must be a concurrent.futures executor")
    spans = _spans(0, episodes, min(-(-episodes // SHARD), MOST_SHARDS))
    futures = deque(executor.submit(task, *span) for span in spans)
    try:
        while futures:
            yield futures.popleft().result()
    finally:
        for future in futures:
            future.cancel()


@dataclass(frozen=True, eq=False)
class _Job:
    """All that a worker needs to play any span of the episodes."""

    tables: Tables
    moves: AliasTables
    key: int
    limit: int
    ends: bool
    workers: int

    @property
    def blocks(self) -> int:
        """H where the transitions change with the step, else 1."""
        return len(self.moves.firsts[1:]) // len(self.tables.initial)

    def play(self, low: int, high: int, rows: Rows = _NO_ROWS, tally: Ints = _NO_TALLY) -> int:
        # A pickle need not keep arrays read-only, which is how the kernel was compiled for them.
        tables, moves = Tables(*map(readonly, self.tables)), AliasTables(*map(readonly, self.moves))
        return play(tables, moves, self.key, (low, high), self.limit, self.ends, rows, tally)

    def steps(self, low: int, high: int) -> int:
        return self.play(low, high) if self.tables.terminal.any() else (high - low) * self.limit

    def rows(self, length: float, low: int, high: int) -> Rows:
        """The steps of episodes that last about `length` steps."""
        if self.workers == 1:
            # Memory that is never written costs nothing, so a generous guess saves playing twice.
            rows = empty_rows(min(int(1.3 * length * (high - low)), self.limit * (high - low)))
            if (total := self.play(low, high, rows)) <= len(rows.step):
                return Rows._make(column[:total] for column in rows)
        spans = _spans(low, high, self.workers)
        sizes = spread(lambda i, _: self.steps(*spans[i]), len(spans), len(spans))
        affordable(f"without counts=True, {sum(sizes):,} steps", ROW_BYTES * sum(sizes))
        rows, edges = empty_rows(sum(sizes)), np.cumsum([0, *sizes])
        shares = [Rows._make(column[i:j] for column in rows) for i, j in pairwise(edges)]
        spread(lambda i, _: self.play(*spans[i], shares[i]), len(spans), len(spans))
        return rows

    def tally(self, low: int, high: int) -> Pair[Ints]:
        """The flat places in the tally that were reached, and how often."""
        shape = (max(2, min(self.limit, len(self.tables.policy_0)) // self.blocks), len(self.moves.final))
        affordable("counting every step and transition of this game", 8.0 * np.prod(shape) * self.workers)
        tallies = np.zeros((self.workers, *shape), np.int64)

        def share(spans: list[Pair[int]], i: int, _: int) -> None:
            self.play(*spans[i], tally=tallies[i])

        for first in range(low, high, STRETCH):
            spans = _spans(first, min(first + STRETCH, high), self.workers)
            spread(partial(share, spans), len(spans), len(spans))
        total = tallies.sum(axis=0).reshape(-1)
        places = np.flatnonzero(total)
        return places, total[places]

    def counted(self, parts: Iterator[Pair[Ints]]) -> dict[str, Any]:
        """The columns for the sum of some tallies."""
        places, count = next(parts)
        for more, times in parts:
            places, which = np.unique(np.concatenate([places, more]), return_inverse=True)
            count = np.bincount(which, np.concatenate([count, times]))
        rows = empty_rows(len(places))
        layer, rows.next_state[:] = np.divmod(places, len(self.moves.final))
        block = self.moves.firsts[:: len(self.tables.initial)].searchsorted(rows.next_state, "right") - 1
        rows.step[:] = block + layer if len(self.tables.policy_0) > 1 else layer * (self.limit - 1)
        describe(self.tables, self.moves, self.limit, self.ends, rows, 0, len(places))
        return rows._asdict() | {"episode": None, "count": count}
