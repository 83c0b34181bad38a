"""Episodes simulated in compiled batches."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from ..envs._batch import cumulative
from ..envs._checks import Ints, Pair, Seed, affordable, whole
from ..envs._game import Game
from ..envs._rollouts import Rollouts
from ._episodes import Rows, Tables, describe, empty_rows, play, tally_shape
from ._jit import readonly, spread, threads
from ._policies import policy_table as policy_table
from ._policies import policy_tables as policy_tables

T = TypeVar("T")
ROW_BYTES = 34
#: An executor gets shards of at least this many episodes, and at most `MOST_SHARDS` of them.
SHARD, MOST_SHARDS = 1 << 14, 256
#: Counting returns to Python, where Ctrl-C is heard, after this many episodes.
STRETCH = 1 << 20
_NO_STARTS, _NO_ROWS, _NO_TALLY = np.empty(0, np.int64), empty_rows(0), np.empty((0, 0), np.int64)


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
        policies: An equilibrium, a result of training, or a pair of anything that `tabulate` takes.
        max_steps: Where episodes are cut off and marked `truncated`. By default a discounted game runs
            until 0.1% of the return is left, and an undiscounted stationary one for 10,000 steps.
        counts: Merge equal steps into one row with a `count`, so that memory does not grow with
            `episodes`. There is then no `episode` column, and no `step` unless the game has a horizon.
        executor: Plays the episodes in shards, such as a process pool or Dask's `client.get_executor()`.
    """
    tables, episodes = _tables(game, policies), whole("episodes", episodes)
    simulator = game.simulator
    limit, key = simulator.cutoff(max_steps), int(np.random.default_rng(seed).integers(2**63))
    workers = 1 if executor else threads(episodes * min(limit, 20) / 4)
    job = _Job(tables, key, limit, limit == simulator.horizon, workers)
    if counts:
        columns = job.counted(_shards(job.tally, episodes, executor))
        if simulator.horizon is None:
            del columns["step"]
    else:
        if episodes > SHARD:
            job.check_size(episodes * job.lengths(0, 1000).mean())
        parts = list(_shards(job.rows, episodes, executor))
        columns = (Rows(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0])._asdict()
    if simulator.kernel is None or not np.array_equal(*simulator.points):
        del columns["next_state"]
    return Rollouts(**columns, labels=(game.point_labels, game.action_labels))


def _tables(game: Game, policies: Any) -> Tables:
    (mu, nu), simulator = policy_tables(game, policies), game.simulator
    moves = simulator.kernel
    csr = ([], [], []) if moves is None else (moves.indptr, moves.indices, moves.data)
    arrays: tuple[Any, ...] = (
        *map(cumulative, (simulator.initial, mu, nu)),
        *(points.astype(np.int32) for points in simulator.points),
        simulator.rewards,
        np.empty(0) if simulator.arrival is None else simulator.arrival,
        simulator.terminal,
        *map(np.asarray, csr, (np.uint32, np.uint32, np.float64)),
    )
    return Tables(*arrays)


def _shards(task: Callable[[int, int], T], episodes: int, executor: Executor | None) -> Iterator[T]:
    """`task(low, high)` over consecutive pieces of the episodes, in order."""
    if executor is None:
        yield task(0, episodes)
        return
    if not hasattr(executor, "submit"):
        raise TypeError(f"executor is {executor!r}; it must be a concurrent.futures executor")
    count = min(-(-episodes // SHARD), MOST_SHARDS)
    spans = pairwise(episodes * i // count for i in range(count + 1))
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
    key: int
    limit: int
    ends: bool
    workers: int

    @property
    def game(self) -> Tables:
        """The tables as the kernel was compiled for them, which a pickle does not preserve."""
        return Tables(*map(readonly, self.tables))

    def lengths(self, low: int, high: int) -> Ints:
        lengths = np.full(high - low, self.limit, np.int64)
        if self.tables.terminal.any():
            self._fill(low, lengths, _NO_ROWS)
        return lengths

    def rows(self, low: int, high: int) -> Rows:
        lengths = self.lengths(low, high)
        starts = np.cumsum(lengths)
        self.check_size(starts[-1])
        rows = empty_rows(int(starts[-1]))
        starts -= lengths
        self._fill(low, starts, rows)
        return rows

    def tally(self, low: int, high: int) -> Pair[Ints]:
        """The flat places in the tally that were reached, and how often."""
        shape = tally_shape(self.tables, self.limit)
        affordable("counting every step and transition of this game", 8.0 * np.prod(shape) * self.workers)
        game, tallies = self.game, np.zeros((self.workers, *shape), np.int64)

        def share(first: int, size: int, i: int, _: int) -> None:
            span = (first + size * i // self.workers, first + size * (i + 1) // self.workers)
            play(game, self.key, span, self.limit, self.ends, _NO_STARTS, _NO_ROWS, tallies[i])

        for first in range(low, high, STRETCH):
            spread(partial(share, first, min(STRETCH, high - first)), self.workers, self.workers)
        total = tallies.sum(axis=0).reshape(-1)
        places = np.flatnonzero(total)
        return places, total[places]

    def counted(self, parts: Iterator[Pair[Ints]]) -> dict[str, Any]:
        """The columns for the sum of some tallies."""
        game, (places, count) = self.game, next(parts)
        for more, times in parts:
            places, which = np.unique(np.concatenate([places, more]), return_inverse=True)
            count = np.bincount(which, np.concatenate([count, times]))
        layer, cells = np.divmod(places, tally_shape(game, self.limit)[1])
        following, over = np.full(len(places), -1), np.zeros(len(places), bool)
        if len(game.indptr):
            following = game.indices[cells].astype(np.int64)
            cells, over = np.searchsorted(game.indptr, cells, side="right") - 1, game.terminal[following]
        block, cells = np.divmod(cells, game.rewards[0].size)
        timed = len(game.policy_0) > 1
        steps = block + layer * timed
        stopped = (steps == self.limit - 1) if timed or self.ends else layer == 1
        rows = empty_rows(len(places))
        describe(game, steps, cells, following, rows)
        flags = {"terminated": over | (stopped & self.ends), "truncated": stopped & ~(over | self.ends)}
        return rows._asdict() | flags | {"episode": None, "count": count}

    @staticmethod
    def check_size(steps: float) -> None:
        affordable(f"without counts=True, about {steps:,.0f} steps", ROW_BYTES * float(steps))

    def _fill(self, low: int, starts: Ints, rows: Rows) -> None:
        game = self.game

        def share(i: int, j: int) -> None:
            play(game, self.key, (low + i, low + j), self.limit, self.ends, starts[i:j], rows, _NO_TALLY)

        spread(share, len(starts), self.workers)
