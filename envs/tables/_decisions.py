"""The plays of a tree, in which a row is one decision."""

from typing import Any

import numpy as np

from ..checks import Bools, Ints
from ..trees.tree import TreeGame
from ._labels import BLANK, UNKNOWN, Coded, unknown
from ._load import seat_spellings
from ._log import Log, unknown_seat


def decisions(log: Log, game: TreeGame) -> dict[str, Any]:
    """A tree's plays, from `seat`, `infoset` and `action`, or from `state` and one action a row."""
    table = log.table
    if log.contexts:
        raise ValueError("a tree takes no contexts; put them in its information sets")
    if "action" in table:
        given, names = table.labels("seat"), seat_spellings(log.options, log.setting)
        called = {name: seat for seat, own in enumerate(names) for name in own}
        seats = given.through([called.get(label.lower(), UNKNOWN) for label in given.labels])
        table.check(seats < 0, "seat", lambda row: unknown_seat(given.label(row), log.options, log.setting))
        points, action = table.labels("infoset", blanks=True), table.labels("action", blanks=True)
        seats, actions = np.where(action.codes == BLANK, BLANK, seats), [action] * game.players
        if unseen := log.count[seats == BLANK].sum():
            table.notes.append(f"In {unseen:,.0f} decision(s), the action was not seen.")
    elif log.state is None:
        raise ValueError(f"{table.name} must have seat, infoset and action columns, since the game is a tree")
    else:
        points, actions = log.state, log.actions
        seen = np.array([action.codes != BLANK for action in actions])
        table.check(
            seen.sum(axis=0) != 1, "action_0", "in a tree, a row holds the action of exactly one seat"
        )
        seats = seen.argmax(axis=0)
    columns: dict[str, Any] = {"state": np.zeros(len(table), dtype=np.int32)}
    for seat in range(game.players):
        rows, role = seats == seat, "infoset" if "action" in table else "state"
        what = f"information set of {game.seat_names[seat]} called"
        point = table.indices(role, points, what, game.point_labels[seat], rows)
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
    return np.where(rows, chosen, np.int32(BLANK))
