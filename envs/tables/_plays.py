"""Plays in the user's labels, turned into the indices of a game."""

from typing import Any

import numpy as np

from .._episodes import NEXT, SKIPPED, UNMARKED, Links, check_links, check_moves
from ..checks import Bools, Ints
from ..game import Game
from ..origin import check_origin
from ..rollouts import Rollouts
from ..simultaneous import SimultaneousGame
from ..trees.tree import TreeGame
from ._decisions import decisions
from ._labels import BLANK, Coded, in_context, listed
from ._log import Log

END = "end"
_OR_MISSING = ". If it marks a missing value or a row of totals, give it as --missing (missing= in Python)"


def bind(log: Log, game: Game) -> Rollouts:
    """The plays of `log` as indices into `game`. They pass the rules that any `Rollouts` must."""
    table, plain = log.table, dict(log.plain)
    origins = sorted(table.labels("simulated_in", blanks=True).labels) if "simulated_in" in table else []
    table.notes += [note for origin in origins for note in check_origin(origin, game)]
    episode = plain.pop("episode", None)
    with table.locating():
        if isinstance(game, TreeGame):
            columns = decisions(log, game)
        else:
            assert isinstance(game, SimultaneousGame)
            columns = _choices(log, game)
        data = Rollouts(**plain | columns, step=log.step, labels=(game.point_labels, game.action_labels))
        if isinstance(game, SimultaneousGame) and game.dynamic:
            data = _with_moves(data, log, game)
        data.counts(game)
    data = data.replace(
        notes=tuple(dict.fromkeys(table.notes)), origin=origins[0] if len(origins) == 1 else None
    )
    if log.options.aggregate or "rows" in table:
        return data.replace(step=None if game.horizon is None else data.step).aggregate()
    return data.replace(episode=episode)


def _choices(log: Log, game: SimultaneousGame) -> dict[str, Any]:
    table, labels = log.table, game.state_labels
    if (named := in_context(log.state, log.contexts)) is not None:
        state = table.indices("state", named, "state", labels)
        table.check(state < 0, "state", "every row needs a state")
    elif np.sum(~game.terminal) == 1:
        state = np.full(len(table), np.argmin(game.terminal), dtype=np.int32)
    else:
        raise ValueError(
            f"{table.name} has no state column, but the game has {len(labels):,} states; add one, "
            "or map yours, as in --column state=NAME (columns= in Python)"
        )
    columns: dict[str, Any] = {"state": state}
    for seat, (role, chosen) in enumerate(zip(log.setting.actions, log.actions, strict=True)):
        what = f"action of {log.setting.seats[seat]} called"
        columns[role] = table.indices(role, chosen, what, game.action_labels[seat], hint=_OR_MISSING)
        if hidden := log.count[(columns[role] == BLANK) & (chosen.codes != BLANK)].sum():
            table.notes.append(f"In {hidden:,.0f} play(s), {role} is -1, which is read as not seen.")
    return columns


def _with_moves(data: Rollouts, log: Log, game: SimultaneousGame) -> Rollouts:
    """`data` with its next states, a terminal one wherever an episode ended early, and both flags."""
    table, state = log.table, data.columns()["state"]
    data.steps(game)  # A step past the horizon explains any fault in the endings.
    if log.next_state is not None:
        following = _states(log, log.next_state, "next_state", game)
    else:
        following = np.full(len(table), BLANK) if log.gap is None else np.where(log.gap == NEXT, state, BLANK)
    if log.next_state is not None or log.gap is not None:
        data = data.replace(next_state=following)
    links = None
    if log.gap is not None:
        links = Links(log.gap, following if log.then is None else _states(log, log.then, "state", game))
        check_links(links, following, data.terminated, data.truncated, game.state_labels)
        if (log.gap == SKIPPED).any():
            table.notes.append("Some episodes skip steps.")
    check_moves(game, links, data.next_state, data.terminated, lambda: data.steps(game))

    arrives, terminals = _is_terminal(game, following), np.flatnonzero(game.terminal).tolist()
    ended, cut, unmarked = log.endings.among(~arrives)
    if log.setting.open_ended or (game.lacks_transitions and terminals):
        table.check(unmarked, "terminated", UNMARKED)
    if not terminals and log.options.stops != "terminated":  # No episode of this game can end early.
        ended, cut = np.zeros_like(ended), ended | cut | unmarked
    if terminals:
        end = next((i for i in terminals if game.state_labels[i] == END), terminals[0])
        following = np.where(
            ended, end if game.lacks_transitions or len(terminals) == 1 else BLANK, following
        )
    _add_notes(
        log,
        game,
        following,
        {"having ended": ended & ~log.flag("terminated"), "cut off": cut & ~log.flag("truncated")},
    )
    return data.replace(
        next_state=None if data.next_state is None else following.astype(np.int32, copy=False),
        terminated=arrives | ended | log.final,
        truncated=cut,
    )


def _states(log: Log, column: Coded, role: str, game: SimultaneousGame) -> Ints:
    """The index of each state in `column`, within its row's context unless it is terminal."""
    found = column.within(game.state_labels)
    inside = ~_is_terminal(game, found)
    named = in_context(column, log.contexts) or column
    return np.where(inside, log.table.indices(role, named, "state", game.state_labels, inside), found)


def _add_notes(log: Log, game: SimultaneousGame, following: Ints, stops: dict[str, Bools]) -> None:
    for how, rows in stops.items():
        if total := log.count[rows if log.gap is None else rows & (log.gap != SKIPPED)].sum():
            log.table.notes.append(f"{total:,.0f} episode(s) stop with no flag, and are read as {how}.")
    if game.lacks_transitions and (reached := _is_terminal(game, following)).any():
        totals = np.bincount(following[reached], log.count[reached])
        seen = [f"{game.state_labels[i]} ({totals[i]:,.0f})" for i in np.flatnonzero(totals).tolist()]
        log.table.notes.append(f"Terminal states, with how often each is reached: {listed(seen, 20, str)}.")


def _is_terminal(game: SimultaneousGame, states: Ints) -> Bools:
    return np.asarray((states >= 0) & game.terminal.take(states, mode="clip"))
