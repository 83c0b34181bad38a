"""The record of play."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from ._choices import PlayLabels, check_choices, check_labels, check_players, check_steps, takes_turns, within
from ._columns import (
    BY_PLAYER,
    KINDS,
    OBSERVED,
    UNSEEN,
    by_name,
    check_keywords,
    checked,
    counted,
    each_player,
    joined,
    named_ids,
    numbered,
    player_columns,
    stem,
)
from ._episodes import (
    UNMARKED,
    Endings,
    Links,
    Stops,
    check_links,
    check_moves,
    final,
    moves_without_ids,
    refuse,
)
from ._names import ReadOnly, checked_seat_names
from ._observed import Observations, at_rows, observed_columns, observed_fields
from .checks import Bools, Floats, Ints, Pair, expect_shape, numbers
from .game import Game
from .groups import places

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Rollouts:
    """Plays of two or more players, as columns of equal length: a row is one step, or `count` equal steps.

    States and actions are indices into the game's labels. In a tree, `state` is the information
    set of the one seat whose action the row holds. Plays without a table of states have an `observation`
    and `features` instead; where players take turns, a row of those is one move.

    Attributes:
        action_0, action_1, action_2...: -1 where that seat had no move or was not seen; a column that is
            None is never seen. Of two players, either may be left out.
        actions: Those columns as a tuple. A column given by name takes the place of its entry.
        state: May be left out for a game with one state.
        step: Counts from 0. Left out, it is each row's place in its episode.
        next_state: Left out or -1, it is the state of the episode's next step, if there is one.
        round: Numbers that put repeated rounds in order, such as the period of an experiment.
        episode, cluster: Any ids. Rows of one cluster, such as one player, may be dependent.
        cluster_0, cluster_1...: Who sat in each seat, where they recur: rows that share any may be dependent.
        player_clusters: Those columns as a tuple, with None for each that is absent.
        id_names: The spelling of each id in the columns of clusters that was given as text.
        terminated: The episode ended here, by the game's rules or at its horizon.
        truncated: The episode was cut off here, and would have gone on. Given one of the two flags, an
            episode that stops without it, and with no next state, has the other.
        stops: "terminated" or "truncated": sets that flag wherever an episode stops with neither, and with no
            next state. Such stops must be explained before transitions can be counted.
        reward: Player 0's logged reward. No estimator reads it.
        outcome, outcome_variance: The mean and the variance (over `count`, not `count` - 1), within the
            row, of a measured payoff to player 0. Estimators read them only when given `outcome=True`.
        observation: What was seen before the step, (rows, ...) of any numeric dtype: one array for all
            players, or a tuple with one for each.
        next_observation: What was seen after it, shaped alike. Only rows that are `truncated` are read.
        features: As realised: (rows, d) for player 0's reward in a zero-sum game, or (rows, players, d).
            A dict or a frame gives their names too.
        feature_names: By default w0, w1...
        log_policies: For each player, the (rows, actions) log-probabilities that it drew from, with -inf
            where an action is illegal; None if unknown. A row without its action is not read.
        legal: For each player a (rows, actions) mask, or None.
        observation_0, next_observation_0, log_policy_0, legal_0...: Keywords for one player's entry.
        labels: The (points, actions) labels of the game that the indices refer to, checked against
            any game that the plays are used with.
        seat_names: What the user calls each player. `record` takes them from the environment's agents.
        notes: What a reader of results should know about how the plays were read.
        origin: The catalogue game that the plays were simulated in, with its options. Readers check it.
        implied_steps: `aggregate` took `step` from the order of the rows, so a one-step game ignores it.

    Example:
        >>> Rollouts(action_0=[0, 1], action_1=[1, 1], action_2=[2, -1]).players
        3
    """

    actions: tuple[Ints, ...]
    state: Ints | None
    step: Ints | None
    next_state: Ints | None
    round: Floats | None
    episode: Ints | None
    cluster: Ints | None
    player_clusters: tuple[Ints | None, ...]
    count: Floats | None
    terminated: Bools | None
    truncated: Bools | None
    reward: Floats | None
    outcome: Floats | None
    outcome_variance: Floats | None
    observation: Observations | None
    next_observation: Observations | None
    features: Floats | None
    feature_names: tuple[str, ...]
    log_policies: tuple[Floats | None, ...] | None
    legal: tuple[Bools | None, ...] | None
    labels: PlayLabels | None
    id_names: Mapping[int, str]
    seat_names: tuple[str, ...]
    notes: tuple[str, ...]
    origin: str | None
    implied_steps: bool

    if TYPE_CHECKING:  # Each player's columns are attributes too, but not fields.

        @property
        def action_0(self) -> Ints: ...
        @property
        def action_1(self) -> Ints: ...
        @property
        def cluster_0(self) -> Ints | None: ...
        @property
        def cluster_1(self) -> Ints | None: ...

    def __init__(
        self,
        *,
        actions: tuple[ArrayLike | None, ...] = (),
        state: ArrayLike | None = None,
        step: ArrayLike | None = None,
        next_state: ArrayLike | None = None,
        round: ArrayLike | None = None,
        episode: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
        player_clusters: tuple[ArrayLike | None, ...] = (),
        count: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        reward: ArrayLike | None = None,
        outcome: ArrayLike | None = None,
        outcome_variance: ArrayLike | None = None,
        observation: ArrayLike | tuple[ArrayLike, ...] | None = None,
        next_observation: ArrayLike | tuple[ArrayLike, ...] | None = None,
        features: ArrayLike | Mapping[str, ArrayLike] | None = None,
        feature_names: Iterable[Any] | None = None,
        log_policies: tuple[ArrayLike | None, ...] | None = None,
        legal: tuple[ArrayLike | None, ...] | None = None,
        labels: PlayLabels | None = None,
        id_names: Mapping[int, str] | None = None,
        seat_names: Iterable[Any] | None = None,
        notes: tuple[str, ...] = (),
        origin: str | None = None,
        implied_steps: bool = False,
        stops: Stops | None = None,
        **by_player: ArrayLike | None,
    ) -> None:
        check_keywords("Rollouts", by_player, _STEMS, _KEYWORDS)
        given = player_columns(actions, player_clusters, by_player)
        players, rows = len(given) // 2, np.size(given["action_0"])
        given |= {"state": state, "step": step, "next_state": next_state, "round": round, "episode": episode}
        given |= {"cluster": cluster, "count": count, "terminated": terminated, "truncated": truncated}
        given |= {"reward": reward, "outcome": outcome, "outcome_variance": outcome_variance}
        coded, spelled = named_ids(given)
        given |= coded
        columns = dict.fromkeys(given)
        for name, value in given.items():
            if value is not None:
                expect_shape(name, np.shape(value), {"(rows,)": (rows,)})
                columns[name] = checked(name, value)
        if labels is not None and [len(axis) for axis in labels] != [players, players]:
            raise ValueError(
                f"labels must be (points, actions), each with an entry for each of the {players} players; "
                "labels=None drops those of another game"
            )
        put = self.__dict__.update
        put(columns, labels=labels, notes=notes, origin=origin, implied_steps=implied_steps)
        if spelled or not isinstance(id_names, ReadOnly):
            id_names = ReadOnly({int(key): str(name) for key, name in (id_names or {}).items()} | spelled)
        clustered = any(column is not None for name, column in columns.items() if stem(name) == "cluster")
        put(id_names=id_names if clustered else ReadOnly())
        put(seat_names=checked_seat_names(seat_names, players))
        put(actions=tuple(columns[f"action_{player}"] for player in range(players)))
        put(player_clusters=tuple(columns[f"cluster_{player}"] for player in range(players)))
        seen: dict[str, Any] = {"features": features, "log_policies": log_policies, "legal": legal}
        seen |= {"observation": observation, "next_observation": next_observation}
        put(observed_fields(seen, feature_names, by_player, self.actions))
        if stops not in (None, "terminated", "truncated"):
            raise ValueError(f"stops is {stops!r}; it must be 'terminated' or 'truncated'")
        if stops is not None:
            ended, cut, _ = self._endings(self.successors(), stops)
            put(terminated=checked("terminated", ended), truncated=checked("truncated", cut))

    @classmethod
    def from_table(cls, frame: "pd.DataFrame", game: Game, **options: Any) -> "Rollouts":
        """Plays from a table that uses the game's labels; `options` are those of `read_rollouts`."""
        from . import read_rollouts

        return read_rollouts(frame, game, **options)

    @classmethod
    def from_counts(cls, *counts: ArrayLike | None, **by_player: ArrayLike | None) -> Self:
        """Plays from each seat's totals: (actions,), (points, actions) or (steps, points, actions).

        Give them in order, or as `counts_0`, `counts_1`... None is a seat that was not seen.
        """
        check_keywords("from_counts", by_player, ("counts",))
        if twice := [name for seat in range(len(counts)) if (name := f"counts_{seat}") in by_player]:
            raise TypeError(f"from_counts got {twice[0]} twice, in order and by name")
        tables, parts = each_player("counts", numbered("counts", counts, by_player)), []
        for seat, totals in enumerate(tables):
            if totals is not None:
                table = numbers(f"counts_{seat}", totals)
                if not 1 <= table.ndim <= 3:
                    raise ValueError(f"counts_{seat} has shape {table.shape}; it must have one to three axes")
                axes = (f"action_{seat}", "state", "step")
                cells: dict[str, Any] = dict(zip(axes, np.nonzero(table)[::-1], strict=False))
                parts.append(cls(actions=(None,) * len(tables), count=table[table != 0], **cells))
        return cls.concatenate(parts)

    @classmethod
    def concatenate(cls, parts: Iterable["Rollouts"]) -> Self:
        """One record from several. Episodes stay apart; equal cluster ids mean the same cluster."""
        parts = list(parts)
        if not parts:
            raise ValueError("there are no plays to join")
        if len(players := sorted({part.players for part in parts})) > 1:
            raise ValueError(f"some of these plays have {players[0]} players, and some have {players[1]}")
        labelled = [part.labels for part in parts if part.labels is not None]
        if any(other != labelled[0] for other in labelled[1:]):
            raise ValueError("these plays use different labels, so they come from different games")
        if len(names := sorted({part.feature_names for part in parts} - {()})) > 1:
            raise ValueError(f"some of these plays have the features {names[0]}, and some have {names[1]}")
        return cls(
            **joined([part.columns() for part in parts]),
            feature_names=parts[0].feature_names,
            labels=labelled[0] if labelled else None,
            id_names={key: name for part in parts[::-1] for key, name in part.id_names.items()},
            seat_names=parts[0].seat_names if len({part.seat_names for part in parts}) == 1 else None,
            notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
            origin=parts[0].origin if len({part.origin for part in parts}) == 1 else None,
            implied_steps=all(part.implied_steps for part in parts),
        )

    def __len__(self) -> int:
        return len(self.actions[0])

    def __repr__(self) -> str:
        columns = ", ".join(self.columns())
        return f"<Rollouts: {self.multiplicity.sum():,.0f} plays in {len(self):,} rows of {columns}>"

    @property
    def players(self) -> int:
        """How many there are, seen or not."""
        return len(self.actions)

    @property
    def cluster_names(self) -> list[str]:
        """The columns of cluster ids that are present: `cluster`, and those of the seats."""
        seats = [f"cluster_{seat}" for seat, ids in enumerate(self.player_clusters) if ids is not None]
        return ["cluster"] * (self.cluster is not None) + seats

    @property
    def multiplicity(self) -> Floats:
        """How many plays each row stands for."""
        return np.broadcast_to(1.0, len(self)) if self.count is None else self.count

    def columns(self) -> dict[str, Any]:
        """The columns that are present, by name. Each is an array whose first axis is the rows."""
        named = by_name({field.name: getattr(self, field.name) for field in fields(self)})
        plain = {name: value for name, value in named.items() if value is not None and stem(name) in KINDS}
        return plain | observed_columns(named)

    def final_observations(self) -> tuple[Ints, Observations] | None:
        """The rows that were cut off, and what was seen after each; None if that is unknown.

        A row that is `terminated` too was not cut off.
        """
        rows = np.flatnonzero(self._endings(np.full(len(self), UNSEEN)).cut)
        after = self.next_observation if len(rows) else self.observation
        return None if after is None else (rows, at_rows(after, rows))

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some columns changed; `data.replace(action_1=None)` hides a seat."""
        return replace(self, **changes)

    def aggregate(self) -> Self:
        """The same plays as counts of distinct rows, in sorted order. Episode ids, rounds and logged rewards
        go, and so do observations, features, policies and masks: the rest serves only a table of states.

        Steps and next states that only the episodes gave are filled in first. Counts from several
        logs merge by `Rollouts.concatenate(parts).aggregate()`.
        """
        columns, implied = self.columns(), self.implied_steps
        if self.episode is not None:
            if self.step is None:
                columns["step"], implied = places(self.episode), True
            in_tree = self.labels is not None and takes_turns(self.labels)
            if not in_tree and ((following := self.successors()) >= 0).any():
                # Without steps or next states, the rows may be rounds of one game, which no rule binds.
                links = self._links if self.step is None and self.next_state is None else self._sound_links
                assert links is not None
                columns |= moves_without_ids(links, following, self.terminated, self.truncated)
        kept = counted(columns, self.multiplicity)
        return self.replace(**dict.fromkeys(columns) | kept, implied_steps=implied)

    def counts(self, game: Game) -> Pair[Floats]:
        """How often each seat chose each action, shaped as its policy: (steps, points, actions)."""
        tables = []
        for seat, legal in enumerate(game.legal):
            rows, cells = self.decisions(game, seat)
            weights = None if self.count is None else self.count[rows]
            table = np.bincount(cells, weights, game.steps * legal.size).reshape(game.steps, *legal.shape)
            if (table.any(axis=0) & ~(legal & game.live_points(seat)[:, None])).any():
                action = self.actions[seat]
                check_choices(game, seat, self.state, action, (action >= 0) & (self.multiplicity > 0))
            tables.append(table.astype(float, copy=False))
        if game.dynamic:
            if self.next_state is not None:
                within("next_state", self.next_state, len(game.legal[0]))
            check_moves(game, self._sound_links, self.next_state, self.terminated, lambda: self.steps(game))
        return cast(Pair[Floats], tuple(tables))

    def decisions(self, game: Game, seat: int) -> tuple[Bools | slice, Ints]:
        """The rows in which `seat` was seen, and for each its flat index in (steps, points, actions)."""
        check_players(self.players, game)
        if self.labels is not None:
            check_labels(self.labels, game)
        points, actions = game.legal[seat].shape
        action = self.actions[seat]
        rows = slice(None) if action.min(initial=0) >= 0 else action >= 0
        if self.state is None and points > 1:
            raise ValueError(f"the plays have no state column, but the game has {points} states")
        steps = self.steps(game)
        states = 0 if self.state is None else within("state", self.state[rows], points)
        chosen = within(f"action_{seat}", action[rows], actions)
        if game.steps * points == 1:
            return rows, chosen.astype(np.intp)
        cells = steps[rows].astype(np.intp)
        cells *= points
        cells += states
        cells *= actions
        cells += chosen
        return rows, cells

    def steps(self, game: Game) -> Ints:
        """Each row's index on the first axis of the game's policies."""
        check_players(self.players, game)
        if game.horizon is None or (game.horizon == 1 and (self.implied_steps or self.step is None)):
            return np.broadcast_to(np.int32(0), len(self))
        if self.step is not None:
            step = self.step
        elif self.episode is not None:
            step = places(self.episode)
        else:
            raise ValueError(
                f"the game has horizon {game.horizon}, so play depends on the step, "
                "but the plays have no step or episode column"
            )
        check_steps(step, game.horizon)
        return step

    def successors(self, game: Game | None = None) -> Ints:
        """Each row's next state, from `next_state` or else from its episode; -1 where unknown.

        Given the `game`, an episode that ends before the horizon moves to a terminal state. If the game has
        one, a stop that is marked neither as an ending nor as a cut-off is an error.
        """
        if game is not None:
            check_players(self.players, game)
        following = np.full(len(self), UNSEEN) if self.next_state is None else self.next_state
        if self.state is not None and following.min(initial=0) < 0 and self._links is not None:
            following = np.where(following < 0, self._links.state, following)
        if game is None or (self.next_state is None and self.episode is None):
            return following
        terminal = ~game.live_points(0)
        within("next_state", following, len(terminal))
        check_moves(game, self._sound_links, self.next_state, self.terminated, lambda: self.steps(game))
        if not terminal.any():
            return following
        ended, _, unmarked = self._endings(following).among(~final(self.steps(game), game.horizon))
        all_seen = reduce(np.minimum, self.actions) >= 0
        refuse(unmarked & all_seen & (self.multiplicity > 0), "terminated", UNMARKED)
        ended &= (following < 0) | ~terminal[following]
        return np.where(ended, np.argmax(terminal), following) if ended.any() else following

    def cut_offs(self, game: Game) -> Bools:
        """The rows after which play is known to have gone on unseen."""
        return self._endings(self.successors()).cut & ~final(self.steps(game), game.horizon)

    def _endings(self, following: Ints, stops: Stops | None = None) -> Endings:
        gap = None if self._links is None else self._links.gap
        return Endings.of(following < 0, gap, self.terminated, self.truncated, stops)

    @cached_property
    def _links(self) -> Links | None:
        return None if self.episode is None else Links.of(self.episode, self.step, self.state)

    @cached_property
    def _sound_links(self) -> Links | None:
        """`_links`, once the episodes are known not to contradict themselves."""
        if self._links is not None:
            states = range(2**62) if self.labels is None else self.labels[0][0]
            check_links(self._links, self.next_state, self.terminated, self.truncated, states)
        return self._links


#: The stems of the keywords that take a player's number.
_STEMS = (*BY_PLAYER.values(), *(name for name in OBSERVED.values() if name != "features"))
#: What a mistyped keyword may have meant, besides a player's column.
_KEYWORDS = (*(field.name for field in fields(Rollouts) if field.name not in BY_PLAYER), "stops")
