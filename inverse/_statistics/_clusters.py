"""Dependence within clusters of plays, such as those of one player."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, fdtrc

from ...envs.checks import Floats, Ints
from ...envs.game import Game
from ...envs.groups import distinct_rows
from ...envs.rollouts import Rollouts
from ._tests import NOT_TESTABLE, Test, ranked

#: With more kinds of id, their intersections are too many. Leaving them out only widens the intervals.
MOST_CROSSED = 4


@dataclass(frozen=True, eq=False)
class Partition:
    """One way to group the plays.

    Attributes:
        members: For each set of plays, a sparse (clusters, rows) matrix of how many plays each row holds.
        ways: How many kinds of id its clusters have in common.
    """

    members: tuple[sparse.csr_array, ...]
    ways: int

    @classmethod
    def of(cls, ids: Sequence[Ints], data: Sequence[Rollouts]) -> "Partition":
        """The plays that agree in all of `ids`, each of which runs over the rows of all `data`."""
        codes, count = distinct_rows(ids, len(ids[0]))
        pieces = np.split(codes, np.cumsum([len(plays) for plays in data[:-1]], dtype=int))
        members = (
            sparse.csr_array((plays.multiplicity, (own, np.arange(len(own)))), (count, len(own)))
            for own, plays in zip(pieces, data, strict=True)
        )
        return cls(tuple(members), len(ids))

    @cached_property
    def shares(self) -> Floats:
        """Each cluster's share of the plays."""
        sizes = sum(table.sum(axis=1) for table in self.members)
        return np.asarray(sizes / np.sum(sizes))


@dataclass(frozen=True, eq=False)
class Clusters:
    """Groups of plays that may be dependent: by one id, or by several and their intersections.

    With several, a variance is the sum over single ids, less what that counts twice (Cameron, Gelbach and
    Miller 2011), and never less than that by any single id.
    """

    partitions: tuple[Partition, ...]
    games: tuple[Game, ...]
    data: tuple[Rollouts, ...]

    @classmethod
    def of(
        cls, games: tuple[Game, ...], data: tuple[Rollouts, ...], asked: bool | Literal["episode"] | None
    ) -> "Clusters | None":
        """The clusters that `fit`'s option asks for. Equal cluster ids in pooled plays are one cluster."""
        names = ["episode"] if asked == "episode" else _present(data)
        if asked is False or (asked is None and not names):
            return None
        ids = []
        for name in names or ["cluster"]:
            columns: list[Any] = [getattr(plays, name, None) for plays in data]
            if any(column is None for column in columns):
                raise ValueError(f"clustering needs the column {name!r} in all plays")
            if name == "episode":
                columns = [column.astype(np.int64) * len(data) + i for i, column in enumerate(columns)]
            ids.append(np.concatenate(columns))
        played = np.concatenate([plays.multiplicity for plays in data]) > 0
        ids = [each for each in ids if played.any() and np.ptp(each[played]) > 0]
        if not ids:
            raise ValueError(
                "the plays have one cluster, and their variation needs two or more; pass cluster=False"
            )
        depth = len(ids) if len(ids) <= MOST_CROSSED else 1
        subsets = (subset for ways in range(depth) for subset in combinations(ids, ways + 1))
        return cls(tuple(Partition.of(subset, data) for subset in subsets), games, data)

    @property
    def count(self) -> int:
        """The number of clusters; with several ids, the smallest."""
        return min(int(np.count_nonzero(each.shares)) for each in self.partitions)

    @property
    def df(self) -> float:
        """The degrees of freedom of a variance between clusters: one less than their effective number."""
        return max(min(1 / float(each.shares @ each.shares) for each in self.partitions) - 1, 1.0)

    def covariances(self, totals: Callable[[int, sparse.csr_array], Floats]) -> Floats:
        """Estimates (c, k, k) of the covariance of k sums over plays, of which the largest counts.

        `totals(i, members)` gives each cluster's sums in the i-th set of plays: (clusters, k).
        """

        def between(partition: Partition) -> Floats:
            scores, shares = sum(totals(*pair) for pair in enumerate(partition.members)), partition.shares
            centred = scores - np.outer(shares, np.sum(scores, axis=0))
            return np.asarray(centred.T @ (centred / (1 - shares)[:, None]))  # corrected for leverage

        return self._combined(between)

    @cached_property
    def design_effect(self) -> float:
        """How much more the observed frequencies vary than independent plays would (Rao and Scott 1981)."""
        return max(float(self._combined(self._design_effect).max()), 1.0)

    def adjusted(self, test: Test, effect: float, shape: float) -> Test:
        """`test`, if clusters multiply its mean by `effect`; `shape` is that of its chi-squared law."""
        if not test.testable:
            return test
        freedom = shape * self.df
        p_value = float(fdtrc(shape, freedom, test.statistic / max(test.df, 1.0) / effect))
        return replace(test, p_value=max(p_value, test.p_value), clusters=self.count)

    def _combined(self, figure: Callable[[Partition], Floats | float]) -> Floats:
        figures = [(each.ways, figure(each)) for each in self.partitions]
        whole = sum((-1) ** (ways + 1) * value for ways, value in figures)
        return np.array([whole, *(value for ways, value in figures if ways == 1)])

    def _design_effect(self, partition: Partition) -> float:
        observed = expected = 0.0
        for game, plays, members in zip(self.games, self.data, partition.members, strict=True):
            for seat, legal in enumerate(game.legal):
                rows, cells = plays.decisions(game, seat)
                cells, entry = ranked(cells)
                point = ranked(cells // legal.shape[1])[1]
                by_entry = members[:, rows] @ indicator(entry, len(cells))
                by_point = by_entry @ indicator(point, int(point.max(initial=-1)) + 1)
                counts, totals = by_entry.sum(axis=0), np.maximum(by_point.sum(axis=0), 1e-100)
                squares = (by_point * by_point).sum(axis=0)
                observed += (by_entry * by_entry).sum(axis=0) @ (1 / np.maximum(counts, 1e-100))
                observed -= squares @ (1 / totals)
                actions = np.maximum(np.bincount(point, counts > 0) - 1, 0)
                expected += actions @ ((totals - squares / totals) / np.maximum(totals - 1, 1))
        return float(observed / expected) if expected > 1e-9 else 1.0


def indicator(columns: Ints, count: int) -> sparse.csr_array:
    """The sparse matrix with a 1 in each row, in the given one of `count` columns; none where that is -1."""
    is_set = columns >= 0
    starts = np.append(0, is_set.cumsum())
    return sparse.csr_array((np.ones(starts[-1]), columns[is_set], starts), (len(columns), count))


def rounds_repeat(games: Sequence[Game], data: Sequence[Rollouts]) -> bool:
    """Whether the plays name no clusters, and are several episodes that each repeat one game."""
    episodes = rounds = 0
    for game, plays in zip(games, data, strict=True):
        if not game.simultaneous or plays.episode is None:
            return False
        if game.dynamic and game.live_points(0).sum() > 1:
            return False
        if not (plays.episode[1:] > plays.episode[:-1]).all():
            episodes += len(np.unique(plays.episode))
            rounds += max(int(np.count_nonzero(actions >= 0)) for actions in plays.actions)
    return 2 <= episodes < rounds and not _present(data)


def _present(data: Sequence[Rollouts]) -> list[str]:
    return sorted({name for plays in data for name in plays.cluster_names})


def score_test(score: Floats, variance: Floats, between: Floats | None, clusters: Clusters | None) -> Test:
    """The test that `score` has mean 0. `between` holds estimates of its covariance from the `clusters`."""
    if not len(score):
        return NOT_TESTABLE
    statistic = float(score @ np.linalg.solve(variance, score))
    test = Test(statistic, len(score), float(chdtrc(len(score), statistic)), "X2")
    if clusters is None or between is None:
        return test
    root = np.linalg.inv(np.linalg.cholesky(variance))
    effects = max(np.linalg.eigvalsh(root @ between @ root.T).clip(1e-9), key=np.sum)
    return clusters.adjusted(test, float(effects.mean()), float(effects.sum() ** 2 / (effects @ effects)))
