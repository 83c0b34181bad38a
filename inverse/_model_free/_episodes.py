"""Plays in the order of time, and discounted sums over them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.signal import lfilter

from ...envs.checks import Bools, Floats, Ints
from ...envs.groups import places
from ...envs.rollouts import Rollouts

FOLDS = 5
#: Fewer independent episodes than this, or than so many a weight, are too few for the normal approximation.
FEWEST_CLUSTERS, CLUSTERS_A_WEIGHT = 50, 10
#: At discount 1 only endings anchor the value of going on, so cut-off plays need this many.
FEWEST_ENDINGS = 50


@dataclass(frozen=True, eq=False)
class Episodes:
    """The rows of some plays, episode by episode.

    A cut-off episode closes with a row that is not `played`: only its observation is used, to value the rest.

    Attributes:
        source: Each row's index in the plays.
        is_next: The row's observation is the `next_observation` of its source.
        last: The index of the last row of each row's episode.
        cluster: Numbered from 0. Rows of different clusters are independent.
    """

    source: Ints
    is_next: Bools
    played: Bools
    step: Ints
    last: Ints
    cluster: Ints
    fold: Ints
    discount: float

    def __len__(self) -> int:
        return len(self.source)

    @property
    def clusters(self) -> int:
        return int(self.cluster.max()) + 1

    def ahead(self, steps: int | None = None) -> tuple[Ints, Floats]:
        """The row `steps` on, or the last if that is sooner, and the discount on its value: 0 past an end."""
        stop = self._stop(steps)
        factor = np.where(stop <= self.last, self.discount ** (stop - np.arange(len(self))), 0.0)
        return np.minimum(stop, self.last), factor

    def returns(self, terms: Floats, steps: int | None = None) -> Floats:
        """The discounted sum of `terms`, (rows, k), from each row until `ahead(steps)`."""
        stop, padded = self._stop(steps), np.vstack([terms, np.zeros(terms.shape[1])])
        tails = lfilter([1.0], [1.0, -self.discount], padded[::-1], axis=0)[::-1]
        return np.asarray(tails[:-1] - self.discount ** (stop - np.arange(len(self)))[:, None] * tails[stop])

    def by_cluster(self, first: NDArray[np.floating], second: Floats) -> Floats:
        """(clusters, j, k): each cluster's sum of the outer products of rows, (rows, j) and (rows, k)."""
        return np.stack([self._members @ (first * column[:, None]) for column in second.T], axis=-1)

    def _stop(self, steps: int | None) -> Ints:
        end = self.last + self.played[self.last]
        return np.asarray(end if steps is None else np.minimum(np.arange(len(self)) + steps, end))

    @cached_property
    def _members(self) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(self)), (self.cluster, np.arange(len(self)))))


def episodes_of(data: Rollouts, discount: float, rng: np.random.Generator) -> Episodes:
    """The checked episodes of `data`, with whole clusters dealt at random into folds."""
    episode = _episode_ids(data)
    step = places(episode) if data.step is None else data.step
    order = np.lexsort((step, episode))
    episode, step = episode[order], step[order]
    is_last = np.append(episode[1:] != episode[:-1], True)
    _check_steps(order, step, is_last)
    cut = _cut_offs(data, order, is_last)
    _check_endings(int(cut.sum()), int(np.sum(is_last & ~cut)), discount)
    cluster = _clusters(data, order, episode, is_last)

    rows, is_next = np.arange(len(order)), np.zeros(len(order), bool)
    if data.next_observation is None:
        played = ~_cut_whatever_follows(cut, is_last, step, rng)
    else:
        rows = np.repeat(rows, 1 + cut)
        is_next = np.append(False, rows[1:] == rows[:-1])
        played = ~is_next
    ends = np.flatnonzero(np.append(episode[rows][1:] != episode[rows][:-1], True))
    last = np.repeat(ends, np.diff(ends, prepend=-1))
    fold = rng.permutation(cluster.max() + 1)[cluster] % FOLDS
    return Episodes(
        order[rows], is_next, played, step[rows] + is_next, last, cluster[rows], fold[rows], discount
    )


def _episode_ids(data: Rollouts) -> Ints:
    if data.episode is not None:
        return data.episode
    if data.terminated is None or not data.terminated.all():
        raise ValueError(
            "the plays have no episode column, so their returns are unknown; add one, or if each row is a "
            "whole game, mark every row as terminated"
        )
    return np.arange(len(data))


def _check_steps(order: Ints, step: Ints, is_last: Bools) -> None:
    if (odd := np.flatnonzero(~is_last[:-1] & (np.diff(step) != 1))).size:
        raise ValueError(
            f"row {order[odd[0]]} has step {step[odd[0]]}, and the next of its episode has step "
            f"{step[odd[0] + 1]}; returns need every step once. Give each unbroken run of steps its own "
            "episode id, and mark its last row as truncated"
        )


def _cut_offs(data: Rollouts, order: Ints, is_last: Bools) -> Bools:
    """The rows after which play went on unseen. As everywhere, one column of flags implies the other."""
    ended, cut = (
        np.zeros(len(order), bool) if flags is None else flags[order]
        for flags in (data.terminated, data.truncated)
    )
    if (early := (ended | cut) & ~is_last).any():
        raise ValueError(f"row {order[early][0]} is terminated or truncated, yet its episode has later steps")
    unmarked = is_last & ~ended & ~cut
    if unmarked.any() and (data.terminated is None) == (data.truncated is None):
        raise ValueError(
            f"an episode stops at row {order[unmarked][0]}, but is marked neither terminated nor truncated, "
            "and the two give different weights. If the game ends there, as at a time limit that the "
            "players see, use data.replace(stops='terminated'). If play would go on, use "
            "data.replace(stops='truncated')"
        )
    return np.asarray(cut & ~ended | unmarked & (data.truncated is None))


def _check_endings(cut: int, ended: int, discount: float) -> None:
    if cut and discount == 1 and ended < FEWEST_ENDINGS:
        raise ValueError(
            f"{cut:,} episodes are truncated and {ended:,} terminate, so at discount 1 the value after "
            "a truncation cannot be estimated. If the players discount, give their discount. If the time "
            "limit is part of the game, put the step in the observation, and mark those rows as terminated: "
            "data.replace(terminated=data.terminated | data.truncated, truncated=None)"
        )


def _clusters(data: Rollouts, order: Ints, episode: Ints, is_last: Bools) -> Ints:
    if any(each is not None for each in data.player_clusters):
        raise ValueError(
            "fit_model_free does not support a cluster id for each seat; give one cluster column that keeps "
            "together all episodes that share a player"
        )
    cluster = np.unique(episode if data.cluster is None else data.cluster[order], return_inverse=True)[1]
    if (moved := np.flatnonzero(~is_last[:-1] & (np.diff(cluster) != 0))).size:
        raise ValueError(
            f"the cluster changes after row {order[moved[0]]}; an episode must lie in one cluster"
        )
    needed = max(FEWEST_CLUSTERS, CLUSTERS_A_WEIGHT * len(data.feature_names))
    if (count := cluster.max() + 1) < needed:
        split = ". With a discount below 1, a long episode can be split into many, each marked as truncated"
        what, advice = ("episodes", split) if data.cluster is None else ("clusters", "")
        raise ValueError(f"valid intervals need at least {needed} {what}, and there are {count}{advice}")
    return cluster


def _cut_whatever_follows(cut: Bools, is_last: Bools, step: Ints, rng: np.random.Generator) -> Bools:
    """The cut-off rows, and the endings that would have been cut off too.

    Without next observations a cut-off row is not played. To play those at the same step that happen to end
    the game would select on the outcome. So endings are cut off as often as other rows: at a limit, always.
    """
    steps = np.unique(step, return_inverse=True)[1]
    ended = is_last & ~cut
    hazard = np.bincount(steps, cut) / np.maximum(np.bincount(steps, ~ended), 1)
    return cut | ended & (rng.random(len(step)) < hazard[steps])
