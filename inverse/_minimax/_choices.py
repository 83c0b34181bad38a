"""One seat's choices, in the order of play and in strata within which one mix of actions is assumed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...envs.checks import Floats, Ints, affordable
from ...envs.game import Game
from ...envs.groups import distinct_rows
from ...envs.rollouts import Rollouts

#: Plays are compared within each pair of opponents if that keeps this share of the comparisons.
KEPT_BY_PAIRS = 0.75
#: Rows that come in one block for each action, of this mean length, were sorted and not logged as played.
SORTED_BLOCK = 5


def repeats_one_game(game: Game) -> bool:
    """Whether each play is a round in which the players face the same choice, whatever they did before."""
    return game.simultaneous and (not game.dynamic or len(game.legal[0]) == 1)


def playing_order(data: Rollouts, in_order: bool = False) -> Floats | Ints | None:
    """Numbers that put the plays in order: their rounds or steps, or else the rows of their episodes.

    `in_order` takes the rows to be in order even without episodes. Counts and sorted rows have no order.
    """
    if data.count is not None and (data.round is None or (data.count != 1).any()):
        return None
    if data.round is not None:
        return data.round
    episodes = _episodes(data)
    if episodes is not None and data.step is not None:
        return data.step
    return np.arange(len(data)) if (in_order or episodes is not None) and not _is_sorted(data) else None


def realised_payoffs(game: Game | None, data: Rollouts) -> list[Floats | None]:
    """Each seat's, if known: from the outcomes, or else the rewards of `game`; NaN if an action is unseen."""
    unknown: list[Floats | None] = [None] * data.players
    if data.outcome is not None:
        return [data.outcome, -data.outcome] if data.players == 2 else [data.outcome, *unknown[1:]]
    if game is None or (game.weights is None and game.features.shape[-1]):
        return unknown
    seen = np.min(data.actions, axis=0) >= 0
    paid = game.player_rewards()[:, 0, 0 if data.state is None else data.state, *data.actions]
    return list(np.where(seen, paid, np.nan)) if seen.any() else unknown


def _episodes(data: Rollouts) -> Ints | None:
    """The episodes, if any has more than one play."""
    if data.episode is None or (data.episode[1:] > data.episode[:-1]).all():
        return None
    return data.episode if distinct_rows([data.episode], len(data))[1] < len(data) else None


def _is_sorted(data: Rollouts) -> bool:
    ids = [
        each for each in (data.episode, data.cluster, *data.player_clusters, data.state) if each is not None
    ]
    groups, count = distinct_rows(ids, len(data))
    for actions in data.actions:
        blocks, distinct = distinct_rows([groups, actions], len(data))
        changes = np.count_nonzero(np.diff(blocks[np.argsort(groups, kind="stable")]))
        if count < distinct == changes + 1 <= len(data) / SORTED_BLOCK:
            return True
    return False


@dataclass(frozen=True, eq=False)
class Choices:
    """The plays in which one seat was seen.

    Attributes:
        rows: Those of the data, in order within each sequence.
        ids: Who played: the seat's own id, or else the cluster, the opponent or the episode, if any is known.
        id_names: The spelling of those ids.
        sequences: A number for each player, cluster and episode. None if the order of play is unknown.
        strata: A number for each of those and each state; and for each opponent, unless `mixes_opponents`.
    """

    data: Rollouts
    seat: int
    rows: Ints
    ids: Ints | None
    id_names: Mapping[int, str]
    sequences: Ints | None
    strata: Ints
    mixes_opponents: bool

    @classmethod
    def of(cls, data: Rollouts, seat: int, order: Floats | Ints | None) -> "Choices":
        rows = np.flatnonzero((data.actions[seat] >= 0) & (data.multiplicity > 0))

        def present(*columns: Ints | None) -> list[Ints]:
            return [column[rows] for column in columns if column is not None]

        own, others = (
            data.player_clusters[seat],
            data.player_clusters[:seat] + data.player_clusters[seat + 1 :],
        )
        episodes = _episodes(data)
        who = present(own, data.cluster, *others * (own is None), episodes)
        sequences, _ = distinct_rows(who, len(rows))
        strata, count = distinct_rows([sequences, *present(data.state)], len(rows))
        pairs, more = distinct_rows([strata, *present(*others)], len(rows))
        plays = data.multiplicity[rows].sum()
        by_pairs = plays - more >= KEPT_BY_PAIRS * (plays - count)
        arranged = None if order is None else _arranged(sequences, order[rows])
        at = slice(None) if arranged is None else arranged
        return cls(
            data,
            seat,
            rows[at],
            who[0][at] if who else None,
            data.id_names if len(who) > (episodes is not None) else {},
            None if arranged is None else sequences[at],
            (pairs if by_pairs else strata)[at],
            not by_pairs,
        )

    @cached_property
    def actions(self) -> Ints:
        return np.asarray(self.data.actions[self.seat][self.rows], dtype=np.intp)

    @cached_property
    def players(self) -> Ints:
        """For each stratum, its player's place among the distinct `ids`."""
        players = np.zeros(self.strata.max() + 1, dtype=np.intp)
        if self.ids is not None:
            players[self.strata] = np.unique(self.ids, return_inverse=True)[1]
        return players

    def totals(self, values: Floats | float = 1.0) -> Floats:
        """The sum of `values` over the plays of each stratum and action."""
        shape = len(self.players), int(self.actions.max()) + 1
        affordable("a table of each player's actions in each context", 80.0 * shape[0] * shape[1])
        weights = self.data.multiplicity[self.rows] * values
        totals = np.bincount(self.strata * shape[1] + self.actions, weights, shape[0] * shape[1])
        return np.asarray(totals, dtype=float).reshape(shape)

    def by_player(self, table: Floats) -> Floats:
        """The rows of `table`, which has one for each stratum, summed for each player."""
        return np.column_stack([np.bincount(self.players, column) for column in table.T])


def _arranged(sequences: Ints, order: Floats | Ints) -> Ints | None:
    """The rows by sequence and in order. None if most are tied, as when unnamed players share each round.

    Ties are broken at random, since a table may list them by action.
    """
    ranks = order if order.dtype.kind == "i" else np.unique(order, return_inverse=True)[1]
    keys, distinct = distinct_rows([sequences, np.asarray(ranks, dtype=np.intp)], len(order))
    if distinct == len(order):
        return np.argsort(keys, kind="stable")
    if distinct <= len(order) / 2:
        return None
    return np.lexsort([np.random.default_rng(0).random(len(order)), keys])
