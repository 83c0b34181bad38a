"""The record of play."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ._checks import SEATS, Bools, Floats, Ints, Labels, Pair, expect_shape, first, numbers
from ._game import Game
from ._groups import distinct_rows, next_rows, places, pooled
from ._markov import MarkovGame

if TYPE_CHECKING:
    import pandas as pd

UNSEEN = -1
_INDEX = {"kind": "index", "least": 0}
_MAYBE_UNSEEN = {"kind": "index", "least": UNSEEN}
_CLUSTERS = ("cluster", "cluster_0", "cluster_1")
_KEYS = (*_CLUSTERS, "step", "state", "action_0", "action_1", "next_state", "terminated", "truncated")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rollouts:
    """Plays as columns of equal length: a row is one step, or `count` equal steps.

    States and actions are indices into the game's labels. In a tree, `state` is the information
    set of the one seat whose action the row holds.

    Attributes:
        action_0, action_1: -1 where that seat was not seen; a column left out is never seen.
        state: May be left out for a game with one state.
        step: Counts from 0. Left out, it is each row's place in its episode.
        next_state: Left out or -1, it is the state of the episode's next step, if there is one.
        episode, cluster: Any ids. Rows of one cluster, such as one player, may be dependent.
        cluster_0, cluster_1: Who sat in each seat, where both recur: rows that share either may be dependent.
        terminated: The episode ended here, by the game's rules or at its horizon. Left out, in a game with
            terminal states, an episode ends wherever it stops with no next state and is not `truncated`.
        truncated: The episode was cut off here, and would have gone on.
        reward: Player 0's logged reward. No estimator reads it.
        outcome, outcome_variance: The mean and the variance (over `count`, not `count` - 1), within the
            row, of a measured payoff to player 0. Estimators read them only when given `outcome=True`.
        labels: The (points, actions) labels of the game that the indices refer to, checked against
            any game that the plays are used with.
        notes: What a reader of results should know about how the plays were read.
        implied_steps: `aggregate` took `step` from the order of the rows, so a one-step game ignores it.
    """

    action_0: Ints = field(default=None, metadata=_MAYBE_UNSEEN)  # type: ignore[arg-type]
    action_1: Ints = field(default=None, metadata=_MAYBE_UNSEEN)  # type: ignore[arg-type]
    state: Ints | None = field(default=None, metadata=_INDEX)
    step: Ints | None = field(default=None, metadata=_INDEX)
    next_state: Ints | None = field(default=None, metadata=_MAYBE_UNSEEN)
    episode: Ints | None = field(default=None, metadata={"kind": "id"})
    cluster: Ints | None = field(default=None, metadata={"kind": "id"})
    cluster_0: Ints | None = field(default=None, metadata={"kind": "id"})
    cluster_1: Ints | None = field(default=None, metadata={"kind": "id"})
    count: Floats | None = field(default=None, metadata={"kind": "number"})
    terminated: Bools | None = field(default=None, metadata={"kind": "flag"})
    truncated: Bools | None = field(default=None, metadata={"kind": "flag"})
    reward: Floats | None = field(default=None, metadata={"kind": "number"})
    outcome: Floats | None = field(default=None, metadata={"kind": "number"})
    outcome_variance: Floats | None = field(default=None, metadata={"kind": "number"})
    labels: tuple[Pair[Labels], Pair[Labels]] | None = None
    notes: tuple[str, ...] = ()
    implied_steps: bool = False

    def __post_init__(self) -> None:
        if self.action_0 is None and self.action_1 is None:
            raise ValueError("plays need action_0, action_1 or both")
        rows = np.size(self.action_1 if self.action_0 is None else self.action_0)
        for column in fields(self):
            value = getattr(self, column.name)
            if value is None and column.name.startswith("action"):
                value = np.full(rows, UNSEEN, dtype=np.int8)
            if value is not None and column.metadata:
                expect_shape(column.name, np.shape(value), {"(rows,)": (rows,)})
                object.__setattr__(self, column.name, _column(column.name, value, **column.metadata))
        for name, values in (("count", self.count), ("outcome_variance", self.outcome_variance)):
            if values is not None and (values < 0).any():
                row = first(values < 0)[0]
                raise ValueError(f"{name} is {values[row]:g} in row {row}; it cannot be negative")

    @classmethod
    def from_table(cls, frame: "pd.DataFrame", game: Game, **options: Any) -> "Rollouts":
        """Plays from a table that uses the game's labels; `options` are those of `read_rollouts`."""
        from ._tables._plays import read_rollouts

        return read_rollouts(frame, game, **options)

    @classmethod
    def from_counts(cls, counts_0: ArrayLike | None, counts_1: ArrayLike | None = None) -> Self:
        """Plays from each seat's totals: (actions,), (points, actions) or (steps, points, actions).

        None is a seat that was not seen.
        """
        parts = []
        for seat, counts in enumerate((counts_0, counts_1)):
            if counts is not None:
                table = numbers(f"counts_{seat}", counts)
                if not 1 <= table.ndim <= 3:
                    raise ValueError(f"counts_{seat} has shape {table.shape}; it must have one to three axes")
                axes = (f"action_{seat}", "state", "step")
                cells: dict[str, Any] = dict(zip(axes, np.nonzero(table)[::-1], strict=False))
                parts.append(cls(count=table[table != 0], **cells))
        return cls.concatenate(parts)

    @classmethod
    def concatenate(cls, parts: Iterable["Rollouts"]) -> Self:
        """One record from several. Episodes stay apart; equal cluster ids mean the same cluster."""
        parts = list(parts)
        if not parts:
            raise ValueError("there are no plays to join")
        labelled = [part.labels for part in parts if part.labels is not None]
        if any(other != labelled[0] for other in labelled[1:]):
            raise ValueError("these plays use different labels, so they come from different games")
        tables = [part.columns() for part in parts]
        if any("count" in table for table in tables):
            tables = [table | {"count": part.multiplicity} for part, table in zip(parts, tables, strict=True)]
        if odd := set.union(*map(set, tables)) - set.intersection(*map(set, tables)):
            raise ValueError(f"only some of these plays have the column {min(odd)!r}; all or none must")
        offset = 0
        for table in tables:
            if "episode" in table:
                ids, codes = np.unique(table["episode"], return_inverse=True)
                table["episode"] = offset + codes
                offset += len(ids)
        joined = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
        implied = all(part.implied_steps for part in parts)
        return cls(**joined, labels=labelled[0] if labelled else None, notes=notes, implied_steps=implied)

    def __len__(self) -> int:
        return len(self.action_0)

    def __repr__(self) -> str:
        columns = ", ".join(self.columns())
        return f"<Rollouts: {self.multiplicity.sum():,.0f} plays in {len(self):,} rows of {columns}>"

    @property
    def actions(self) -> Pair[Ints]:
        """(action_0, action_1)."""
        return self.action_0, self.action_1

    @property
    def multiplicity(self) -> Floats:
        """How many plays each row stands for."""
        return np.broadcast_to(1.0, len(self)) if self.count is None else self.count

    def columns(self) -> dict[str, Any]:
        """The columns that are present, by name."""
        present = ((f.name, getattr(self, f.name)) for f in fields(self) if f.metadata)
        return {name: value for name, value in present if value is not None}

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some columns changed; `data.replace(action_1=None)` hides a seat."""
        return replace(self, **changes)

    def aggregate(self) -> Self:
        """The same plays as counts of distinct rows, in sorted order. Episode ids and logged rewards go.

        Steps and next states that only the episodes gave are filled in first. Counts from several
        logs merge by `Rollouts.concatenate(parts).aggregate()`.
        """
        columns, implied = self.columns(), self.implied_steps
        if self.episode is not None:
            if self.step is None:
                columns["step"], implied = places(self.episode), True
            in_tree = self.labels is not None and self.labels[0][0] != self.labels[0][1]
            if not in_tree and ((following := self.successors()) >= 0).any():
                columns["next_state"] = following
                # Without the ids, an unknown next state would pass for an ending.
                if self.terminated is None and ((following < 0) & ~self._last_rows()).any():
                    columns["terminated"] = self._endings(following)
        keys = {name: columns[name] for name in _KEYS if name in columns}
        groups, size = distinct_rows(keys.values(), len(self))
        member = np.empty(size, dtype=np.intp)
        member[groups] = np.arange(len(self))
        kept = {name: column[member] for name, column in keys.items()}
        if self.outcome is not None:
            within = np.zeros(len(self)) if self.outcome_variance is None else self.outcome_variance
            kept["outcome"], kept["outcome_variance"] = pooled(
                groups, self.multiplicity, self.outcome, within
            )
        count = np.bincount(groups, self.count, size).astype(float)
        return type(self)(**kept, count=count, labels=self.labels, notes=self.notes, implied_steps=implied)

    def counts(self, game: Game) -> Pair[Floats]:
        """How often each seat chose each action, shaped as its policy: (steps, points, actions)."""
        tables = []
        for seat, legal in enumerate(game.legal):
            rows, cells = self.decisions(game, seat)
            weights = None if self.count is None else self.count[rows]
            table = np.bincount(cells, weights, game.steps * legal.size).reshape(game.steps, *legal.shape)
            if (illegal := table.any(axis=0) & ~legal).any():
                point, action = first(illegal)
                raise ValueError(
                    f"{SEATS[seat]} plays {game.action_labels[seat][action]!r} in state "
                    f"{game.point_labels[seat][point]!r}, where the game does not allow it"
                )
            if isinstance(game, MarkovGame) and (over := table.any(axis=(0, 2)) & game.terminal).any():
                raise ValueError(
                    f"{SEATS[seat]} plays in state {game.state_labels[first(over)[0]]!r}, which is terminal; "
                    "leave those rows out, or give them action -1"
                )
            tables.append(table.astype(float, copy=False))
        return tables[0], tables[1]

    def decisions(self, game: Game, seat: int) -> tuple[Bools | slice, Ints]:
        """The rows in which `seat` was seen, and for each its flat index in (steps, points, actions)."""
        if self.labels is not None:
            self._check_labels(game, self.labels)
        points, actions = game.legal[seat].shape
        action = self.actions[seat]
        rows = slice(None) if action.min(initial=0) >= 0 else action >= 0
        if self.state is None and points > 1:
            raise ValueError(f"the plays have no state column, but the game has {points} states")
        cells = self.steps(game)[rows].astype(np.intp)
        cells *= points
        if self.state is not None:
            cells += _within("state", self.state[rows], points)
        cells *= actions
        cells += _within(f"action_{seat}", action[rows], actions)
        return rows, cells

    def steps(self, game: Game) -> Ints:
        """Each row's index on the first axis of the game's policies."""
        zeros = np.broadcast_to(np.int32(0), len(self))
        if game.horizon is None or (game.horizon == 1 and self.implied_steps):
            return zeros
        step = self.step
        if step is None and game.horizon > 1:
            if self.episode is None:
                raise ValueError(
                    f"the game has horizon {game.horizon}, so play depends on the step, "
                    "but the plays have no step or episode column"
                )
            step = places(self.episode)
        if step is not None and step.max(initial=0) >= game.horizon:
            raise ValueError(
                f"the plays reach step {step.max()}, but the game has horizon {game.horizon} and steps count "
                "from 0; if they are independent rounds of one game, leave out the step column"
            )
        return zeros if step is None else step

    def successors(self, game: MarkovGame | None = None) -> Ints:
        """Each row's next state, from `next_state` or else from its episode; -1 where unknown.

        Given the `game`, an episode that ends before the horizon moves to a terminal state.
        """
        following = np.full(len(self), UNSEEN) if self.next_state is None else self.next_state
        if self.episode is not None and self.state is not None and following.min(initial=0) < 0:
            after = next_rows(self.episode, self.step)
            linked = (following < 0) & (after >= 0)
            if self.step is not None:
                linked &= self.step[after] - self.step == 1
            following = np.where(linked, self.state[after], following.astype(np.int64))
        if game is None or (self.next_state is None and self.episode is None):
            return following
        _within("next_state", following, game.shape[0])
        ended = self._endings(following) & (self.steps(game) < (game.horizon or np.inf) - 1)
        if game.terminal.any():
            ended &= (following < 0) | ~game.terminal[following]
            return np.where(ended, np.argmax(game.terminal), following) if ended.any() else following
        if self.terminated is not None and ended.any():
            raise ValueError(
                f"row {first(ended)[0]} is marked terminated, but the game has no terminal state and its "
                "horizon is not reached; give it one, or mark the row as truncated if it was cut off"
            )
        return following

    def _endings(self, following: Ints) -> Bools:
        """The rows marked `terminated`, or without that column, those where an episode just stops."""
        if self.terminated is not None:
            return self.terminated
        stops = following < 0 if self.truncated is None else (following < 0) & ~self.truncated
        return stops & self._last_rows() if stops.any() else stops

    def _last_rows(self) -> Bools:
        """The rows that are not known to have a later one in their episode."""
        if self.episode is None:
            return np.ones(len(self), dtype=bool)
        return next_rows(self.episode, self.step) < 0

    @staticmethod
    def _check_labels(game: Game, own: tuple[Pair[Labels], Pair[Labels]]) -> None:
        theirs = (*game.point_labels, *game.action_labels)
        for what, mine, other in zip(
            ("states", "states", "actions", "actions"), own[0] + own[1], theirs, strict=True
        ):
            named = not (isinstance(mine, range) or isinstance(other, range))
            if mine is not other and (len(mine) != len(other) or (named and mine != other)):
                raise ValueError(
                    f"the plays were recorded with {len(mine)} {what} ({', '.join(map(str, mine[:4]))}...), "
                    f"but this game has {len(other)} ({', '.join(map(str, other[:4]))}...); "
                    "read them again with this game"
                )


def _within(name: str, values: Ints, size: int) -> Ints:
    if values.max(initial=0) >= size:
        raise ValueError(f"the plays have {name} {values.max()}, but the game's run from 0 to {size - 1}")
    return values


def _column(name: str, value: ArrayLike, kind: str, least: int = 0) -> np.typing.NDArray[Any]:
    array = np.asarray(value)
    if kind == "number":
        array = numbers(name, array)
    elif kind == "flag":
        array = array if array.dtype == bool else numbers(name, array) != 0
    elif kind == "id":
        array = numbers(name, array) if array.dtype.kind == "f" else array
        array = array if array.dtype.kind == "i" else np.unique(array, return_inverse=True)[1]
    else:
        if array.dtype.kind in "OU" and any(isinstance(cell, str) for cell in array.flat):
            raise ValueError(f"{name} holds text, but must hold indices; Rollouts.from_table reads labels")
        if array.dtype.kind != "i":
            real = numbers(name, array)
            if (fraction := real % 1 != 0).any():
                raise ValueError(
                    f"{name} is {real[fraction][0]:g} in row {first(fraction)[0]}; it must be whole"
                )
            array = real.astype(np.int64)
        if array.min(initial=0) < least:
            row = first(array < least)[0]
            raise ValueError(f"{name} is {array[row]} in row {row}; it must be at least {least}")
    view = array.view()
    view.flags.writeable = False
    return view
