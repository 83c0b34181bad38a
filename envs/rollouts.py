"""The record of play."""

from collections.abc import Iterable
from dataclasses import InitVar, dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ._episodes import SKIPPED, UNMARKED, Endings, Links, Stops, check_links, check_moves, final, refuse
from .checks import SEATS, Bools, Floats, Ints, Labels, Pair, expect_shape, first, numbers
from .game import Game
from .groups import distinct_rows, places, pooled
from .markov import MarkovGame

if TYPE_CHECKING:
    import pandas as pd

UNSEEN = -1
_INDEX = {"kind": "index", "least": 0}
_MAYBE_UNSEEN = {"kind": "index", "least": UNSEEN}
CLUSTERS = ("cluster", "cluster_0", "cluster_1")
_KEYS = (*CLUSTERS, "step", "state", "action_0", "action_1", "next_state", "terminated", "truncated")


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
        terminated: The episode ended here, by the game's rules or at its horizon.
        truncated: The episode was cut off here, and would have gone on. Given one of the two flags, an
            episode that stops without it, and with no next state, has the other.
        stops: "terminated" or "truncated": sets that flag wherever an episode stops with neither, and with no
            next state. Such stops must be explained before transitions can be counted.
        reward: Player 0's logged reward. No estimator reads it.
        outcome, outcome_variance: The mean and the variance (over `count`, not `count` - 1), within the
            row, of a measured payoff to player 0. Estimators read them only when given `outcome=True`.
        labels: The (points, actions) labels of the game that the indices refer to, checked against
            any game that the plays are used with.
        notes: What a reader of results should know about how the plays were read.
        origin: The catalogue game that the plays were simulated in, with its options. Readers check it.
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
    origin: str | None = None
    implied_steps: bool = False
    stops: InitVar[Stops | None] = None

    def __post_init__(self, stops: Stops | None) -> None:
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
        if stops not in (None, "terminated", "truncated"):
            raise ValueError(f"stops is {stops!r}; it must be 'terminated' or 'truncated'")
        if stops is not None:
            ended, cut, _ = self._endings(self.successors(), stops)
            object.__setattr__(self, "terminated", _column("terminated", ended, "flag"))
            object.__setattr__(self, "truncated", _column("truncated", cut, "flag"))

    @classmethod
    def from_table(cls, frame: "pd.DataFrame", game: Game, **options: Any) -> "Rollouts":
        """Plays from a table that uses the game's labels; `options` are those of `read_rollouts`."""
        from .tables.read import read_rollouts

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
        joined: dict[str, Any] = {
            name: np.concatenate([table[name] for table in tables]) for name in tables[0]
        }
        notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
        implied = all(part.implied_steps for part in parts)
        origin = parts[0].origin if len({part.origin for part in parts}) == 1 else None
        labels = labelled[0] if labelled else None
        return cls(**joined, labels=labels, notes=notes, origin=origin, implied_steps=implied)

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
                columns |= self._moves(following)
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
        return self.replace(**dict.fromkeys(columns) | kept | {"count": count}, implied_steps=implied)

    def _moves(self, following: Ints) -> dict[str, Any]:
        """The columns that keep what the episodes say of each move, once their ids are gone."""
        # Without steps or next states, the rows may be rounds of a one-step game, which no rule binds.
        links = self._links if self.step is None and self.next_state is None else self._sound_links
        assert links is not None
        skipped = (links.gap == SKIPPED) & (following < 0)
        if not skipped.any() or (self.terminated is not None and self.truncated is None):
            return {"next_state": following}
        if self.truncated is None:  # The skipped moves must not pass for stops, nor explain those.
            return {"next_state": following, "truncated": skipped, "terminated": np.zeros_like(skipped)}
        return {"next_state": following, "truncated": self.truncated | skipped}

    def counts(self, game: Game) -> Pair[Floats]:
        """How often each seat chose each action, shaped as its policy: (steps, points, actions)."""
        tables = []
        for seat, legal in enumerate(game.legal):
            rows, cells = self.decisions(game, seat)
            weights = None if self.count is None else self.count[rows]
            table = np.bincount(cells, weights, game.steps * legal.size).reshape(game.steps, *legal.shape)
            over = game.terminal[:, None] if isinstance(game, MarkovGame) else False
            if (table.any(axis=0) & (~legal | over)).any():
                self._refuse_choices(game, seat)
            tables.append(table.astype(float, copy=False))
        if isinstance(game, MarkovGame) and game.horizon != 1:
            if self.next_state is not None:
                _within("next_state", self.next_state, game.shape[0])
            check_moves(self, game, self._sound_links)
        return tables[0], tables[1]

    def _refuse_choices(self, game: Game, seat: int) -> None:
        """Raise at the first row in which `seat` plays in a terminal state, or an illegal action."""
        action, points, names = self.actions[seat], game.point_labels[seat], game.action_labels[seat]
        state = np.zeros(len(self), dtype=int) if self.state is None else self.state
        played = (action >= 0) & (self.multiplicity > 0)
        state = np.where(played, state, 0)

        def illegal(row: int) -> str:
            allowed = ", ".join(
                repr(names[i]) for i in np.flatnonzero(game.legal[seat][state[row]])[:8].tolist()
            )
            return (
                f"{SEATS[seat]} plays {names[action[row]]!r}, but the game does not allow it; "
                f"a legal action in state {points[state[row]]!r} is one of {allowed}"
            )

        if isinstance(game, MarkovGame):
            refuse(
                played & game.terminal[state],
                "state",
                lambda row: (
                    f"{SEATS[seat]} plays in {points[state[row]]!r}, which is terminal; leave the row out"
                ),
            )
        refuse(played & ~game.legal[seat][state, action], f"action_{seat}", illegal)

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
            refuse(
                step >= game.horizon,
                "step",
                lambda row: (
                    f"the plays reach step {step[row]}, but steps run from 0 to {game.steps - 1} at horizon "
                    f"{game.horizon}; give a longer horizon, or if they are independent rounds of one game, "
                    "say --independent-rounds (independent_rounds=True, or no step column, in Python)"
                ),
            )
        return zeros if step is None else step

    def successors(self, game: MarkovGame | None = None) -> Ints:
        """Each row's next state, from `next_state` or else from its episode; -1 where unknown.

        Given the `game`, an episode that ends before the horizon moves to a terminal state. If the game has
        one, a stop that is marked neither as an ending nor as a cut-off is an error.
        """
        following = np.full(len(self), UNSEEN) if self.next_state is None else self.next_state
        if self.state is not None and following.min(initial=0) < 0 and self._links is not None:
            following = np.where(following < 0, self._links.state, following)
        if game is None or (self.next_state is None and self.episode is None):
            return following
        _within("next_state", following, game.shape[0])
        check_moves(self, game, self._sound_links)
        if not game.terminal.any():
            return following
        ended, _, unmarked = self._endings(following).among(~final(self.steps(game), game.horizon))
        refuse(unmarked & (np.minimum(*self.actions) >= 0) & (self.multiplicity > 0), "terminated", UNMARKED)
        ended &= (following < 0) | ~game.terminal[following]
        return np.where(ended, np.argmax(game.terminal), following) if ended.any() else following

    def cut_offs(self, game: MarkovGame) -> Bools:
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
