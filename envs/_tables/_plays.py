"""Plays in the user's labels, turned into the indices of a game."""

from pathlib import Path
from typing import Any

import numpy as np

from .._catalogue import list_games, make_game
from .._checks import SEATS, Bools, Ints
from .._game import Game
from .._markov import MarkovGame
from .._rollouts import Rollouts
from .._storage import load
from .._trees._tree import TreeGame
from ._cells import BLANK, UNKNOWN, Coded, in_context
from ._cutoffs import check_not_cut
from ._export import plays_frame
from ._log import Log, Options, read_log
from ._table import listed, unknown

END = "end"


def read_rollouts(source: Any, game: Game | str, **options: Any) -> Rollouts:
    """The plays of `game` in a table, or in an archive from `save`.

    A table has `action_0` and `action_1` (blank where that seat was not seen), and may have `state`,
    `next_state`, `episode`, `step`, `terminated`, `truncated`, `cluster` and `count`. In a tree, a row
    is one decision: `episode`, `seat`, `infoset`, `action`. Labels are the game's, in any letter case.

    Args:
        source: A CSV, TSV, Parquet, JSON Lines or Excel file; a folder, glob or list of them; or a
            pandas or Dask frame.
        game: A game, or a name from the catalogue.
        options: `columns`, `independent_rounds`, `outcome`, `context`, `covariates` and `aggregate`,
            as in `read_tables`.

    Example:
        >>> import pandas as pd
        >>> from quantal import envs
        >>> game = envs.matrix_game([[1, -1], [-1, 1]], action_labels=[["heads", "tails"]] * 2)
        >>> read_rollouts(pd.DataFrame({"action_0": ["Tails"], "action_1": ["heads"]}), game).actions
        (array([1], dtype=int32), array([0], dtype=int32))
    """
    if isinstance(game, str) and game in list_games():
        game = make_game(game)
    if not isinstance(game, Game):
        raise TypeError(f"game is a {type(game).__name__}; pass a game from read_game, or use read_tables")
    chosen = Options(**options)
    if chosen.horizon not in (None, game.horizon) or chosen.discount not in (None, game.discount):
        raise ValueError(f"{game!r} has another horizon or discount; give them to read_game")
    if chosen.independent_rounds and game.horizon != 1:
        raise ValueError(f"independent rounds need a game of one step, and {game!r} is not one")
    source = _unarchived(source)
    if isinstance(source, Rollouts):
        if chosen == Options() and source.labels in (None, (game.point_labels, game.action_labels)):
            source.counts(game)
            return source
        source = plays_frame(source, None if source.labels else game)
    log = read_log(source, chosen, game.horizon, tree=isinstance(game, TreeGame))
    return bind(log, game, chosen)


def as_table(source: Any) -> Any:
    """`source` as `read_log` takes it: `Rollouts` and archives become a frame in their own labels."""
    source = _unarchived(source)
    return plays_frame(source, None) if isinstance(source, Rollouts) else source


def _unarchived(source: Any) -> Any:
    """The plays in `source` if it names an archive, and else `source` itself."""
    is_archive = isinstance(source, str | Path) and Path(source).suffix.lower() == ".npz"
    return load(source, "rollouts") if is_archive else source


def bind(log: Log, game: Game, options: Options) -> Rollouts:
    """The plays of `log` as indices into `game`, checked against its rules."""
    if isinstance(game, TreeGame):
        columns = _decisions(log, game)
    else:
        assert isinstance(game, MarkovGame)
        columns = _moves(log, game)
    columns = {
        name: value.astype(np.int32, copy=False) if value.dtype.kind == "i" else value
        for name, value in columns.items()
    }
    data = Rollouts(
        **log.plain | columns,
        step=log.step,
        labels=(game.point_labels, game.action_labels),
        notes=tuple(dict.fromkeys(log.table.notes)),
    )
    data.steps(game)
    if options.aggregate or "rows" in log.table:
        data = data.replace(episode=None, step=None if game.horizon is None else data.step).aggregate()
    return data


def _moves(log: Log, game: MarkovGame) -> dict[str, Any]:
    table, labels = log.table, game.state_labels
    named = in_context(log.state, log.contexts)
    if named is not None:
        state = table.indices("state", named, "state", labels)
        table.check(state < 0, "state", "every row needs a state")
        table.check(
            _is_terminal(game, state),
            "state",
            lambda row: f"{named.label(row)!r} is terminal, so has no play",
        )
    elif np.sum(~game.terminal) == 1:
        state = np.full(len(table), np.argmin(game.terminal))
    else:
        raise ValueError(
            f"{table.name} has no state column, but the game has {len(labels):,} states; add one, "
            "or map yours, as in --column state=NAME (columns= in Python)"
        )
    columns: dict[str, Any] = {"state": state}
    for seat, role in enumerate(("action_0", "action_1")):
        action = table.indices(
            role, log.actions[seat], f"action of {SEATS[seat]} called", game.action_labels[seat]
        )
        _check_legal(log, game, seat, state, action)
        if hidden := log.count[(action == BLANK) & (log.actions[seat].codes != BLANK)].sum():
            table.notes.append(f"In {hidden:,.0f} play(s), {role} is -1, which is read as not seen.")
        columns[role] = action
    return columns if game.horizon == 1 else columns | _endings(log, game, columns)


def _check_legal(log: Log, game: MarkovGame, seat: int, state: Ints, action: Ints) -> None:
    def problem(row: int) -> str:
        allowed = [
            str(game.action_labels[seat][i]) for i in np.flatnonzero(game.legal[seat][state[row]]).tolist()
        ]
        where = f"legal action in state {str(game.state_labels[state[row]])!r} called"
        return unknown(where, log.actions[seat].label(row), allowed)

    if not game.legal[seat].all():
        illegal = (action >= 0) & ~game.legal[seat][state, action] & (log.count > 0)
        log.table.check(illegal, f"action_{seat}", problem)


def _endings(log: Log, game: MarkovGame, play: dict[str, Ints]) -> dict[str, Any]:
    """The next states, with a terminal one wherever an episode ended early, and the two flags."""
    table, labels, terminals = log.table, game.state_labels, np.flatnonzero(game.terminal)
    state = play["state"]
    if log.next_state is not None:
        following = log.next_state.within(labels)
        if log.contexts and (named := in_context(log.next_state, log.contexts)) is not None:
            inside = ~_is_terminal(game, following)
            following = np.where(
                inside, table.indices("next_state", named, "state", labels, inside), following
            )
        else:
            table.indices("next_state", log.next_state, "state", labels)
    else:
        following = np.full(len(table), BLANK) if log.gap is None else np.where(log.gap == 1, state, BLANK)
    arrives = _is_terminal(game, following)
    if log.gap is not None:
        table.check(arrives & (log.gap > 0), "next_state", "this state is terminal, but the episode goes on")

    ended, stops = log.endings(game.horizon) & ~arrives, log.stops(game.horizon)
    if not len(terminals):
        if (game.horizon is None or log.gap is None) and "terminated" not in log.plain:
            ended[:] = False
        table.check(
            ended,
            "terminated" if "terminated" in log.plain else "episode",
            "the episode ends here, but the game has no terminal state and its horizon is not reached; "
            "mark the row as truncated if the episode was cut off",
        )
    elif ended.any():
        if game.kernel is not None:
            table.check(
                ended & (following >= 0),
                "terminated",
                "the episode ends here, but next_state is not terminal",
            )
        elif game.horizon is None:
            check_not_cut(log, list(play.values()), ended & stops, ended | arrives)
        end = next((i for i in terminals.tolist() if labels[i] == END), terminals[0])
        following = np.where(ended, end if game.kernel is None or len(terminals) == 1 else BLANK, following)
    if total := log.count[stops].sum():
        how = "having ended" if ended[stops].any() else "cut off"
        table.notes.append(
            f"{total:,.0f} episode(s) stop without being marked truncated, and are read as {how}."
        )
    if game.kernel is None and (reached := _is_terminal(game, following)).any():
        totals = np.bincount(following[reached], log.count[reached], len(labels))
        seen = [f"{labels[i]} ({totals[i]:,.0f})" for i in np.flatnonzero(totals).tolist()]
        table.notes.append(f"Terminal states, with how often each is reached: {listed(seen, 20, str)}.")

    terminated = arrives | ended | log.final(game.horizon)
    flags = {"terminated": terminated, "truncated": (log.flag("truncated") | stops) & ~terminated}
    known = log.next_state is not None or log.gap is not None
    return flags | ({"next_state": following} if known else {})


def _is_terminal(game: MarkovGame, states: Ints) -> Bools:
    if not game.terminal.any():
        return np.zeros(len(states), dtype=bool)
    return np.asarray((states >= 0) & game.terminal.take(states, mode="clip"))


def _decisions(log: Log, game: TreeGame) -> dict[str, Any]:
    """A tree's plays, from `seat`, `infoset` and `action`, or from `state` and one action a row."""
    table = log.table
    if log.contexts:
        raise ValueError("a tree takes no contexts; put them in its information sets")
    if "action" in table:
        given = table.labels("seat")
        seats = given.within([0, 1, *SEATS])
        table.check(seats < 0, "seat", lambda row: unknown("seat", given.label(row), [0, 1, *SEATS]))
        points, action = table.labels("infoset", blanks=True), table.labels("action", blanks=True)
        seats, actions = np.where(action.codes == BLANK, BLANK, seats % 2), (action, action)
        if unseen := log.count[seats == BLANK].sum():
            table.notes.append(f"In {unseen:,.0f} decision(s), the action was not seen.")
    elif log.state is None:
        raise ValueError(f"{table.name} must have seat, infoset and action columns, since the game is a tree")
    else:
        points, actions = log.state, log.actions
        seen = [action.codes != BLANK for action in actions]
        table.check(seen[0] == seen[1], "action_0", "in a tree, a row holds the action of exactly one seat")
        seats = seen[1].astype(int)
    columns = {"state": np.zeros(len(table), dtype=int)}
    for seat in (0, 1):
        rows, role = seats == seat, "infoset" if "action" in table else "state"
        point = table.indices(
            role, points, f"information set of {SEATS[seat]} called", game.point_labels[seat], rows
        )
        table.check(rows & (point < 0), role, "every row needs an information set")
        columns["state"][rows] = point[rows]
        columns[f"action_{seat}"] = _choices(log, game, seat, point, actions[seat], rows)
    return columns


def _choices(log: Log, game: TreeGame, seat: int, point: Ints, action: Coded, rows: Bools) -> Ints:
    names, legal = game.action_names[seat], game.legal[seat]
    on_axis = action.within(game.action_labels[seat])
    on_axis[rows] = np.where(
        (on_axis[rows] >= 0) & legal[point[rows], on_axis[rows].clip(0)], on_axis[rows], UNKNOWN
    )
    chosen = on_axis
    if game.tree.own_actions[seat] is not None:
        pairs, inverse = np.unique(
            point[rows] * np.int64(len(action.labels)) + action.codes[rows], return_inverse=True
        )
        found = []
        for infoset, code in (divmod(pair, len(action.labels)) for pair in pairs.tolist()):
            index = Coded(np.zeros(1, dtype=int), [action.labels[code]]).within(
                names[infoset, legal[infoset]].tolist()
            )
            found.append(np.flatnonzero(legal[infoset])[index[0]] if index[0] >= 0 else UNKNOWN)
        # Plays saved without their game hold each action's number in place of its name.
        if UNKNOWN not in found or (on_axis[rows] < 0).any():
            chosen[rows] = np.array(found, dtype=int)[inverse]

    def problem(row: int) -> str:
        where = f"action at {str(game.point_labels[seat][point[row]])!r} called"
        return unknown(where, action.label(row), names[point[row], legal[point[row]]].tolist())

    log.table.check(rows & (chosen < 0), "action" if "action" in log.table else f"action_{seat}", problem)
    return np.where(rows, chosen, BLANK)
