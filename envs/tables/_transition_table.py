"""A game's transitions, from a table of their own."""

from typing import Any

import numpy as np
from scipy import sparse

from ..checks import Floats, Ints, Labels, affordable, first
from ._game_table import Cells, described
from ._header import Sought
from ._labels import BLANK, UNKNOWN, Coded, listed
from ._paths import open_parts
from ._plays import END
from ._query import Query
from ._roles import Setting, check_seats, choose, unused
from ._source import Source
from ._table import Table
from .options import Options, action_roles

#: How far from 1 a row of probabilities may sum, for each one in it, when they are typed to four digits.
ROUNDING = 5e-5


def read_transitions(source: Any, cells: Cells, options: Options) -> tuple[sparse.csr_array, list[str]]:
    """The sparse (S * joint actions, S) matrix, and the terminal states, which follow those of `cells`.

    A row of the table has `state`, `next_state`, the actions that matter, and a `probability` or a `count`.
    """
    if cells.plain_states is None or cells.keyed:
        raise ValueError("a table of transitions needs a game table with a state column, and no contexts")
    states, roles = cells.plain_states, action_roles(len(cells.actions))
    table = _table(source, roles, options)
    table, terminals = _without_endings(table, states)
    given = [role for role in roles if role in table]
    axes: dict[str, Labels] = {"state": states} | dict(zip(roles, cells.actions, strict=True))
    index = []
    for role in ("state", *given):
        index.append(table.indices(role, table.labels(role), f"{role} called", axes[role]))
        table.check(index[-1] < 0, role, f"every row needs its {role}")
    hint = f". If play ends there, call it {END}, or add a row that leads from it to itself"
    known = [*states, *terminals]
    following = table.indices("next_state", table.labels("next_state"), "state called", known, hint=hint)
    size = len(states) + len(terminals)

    # An action without a column does not matter, so its axis has length 1 until the rows are repeated.
    shape = (size, *(len(axes[role]) if role in given else 1 for role in roles))
    row = np.ravel_multi_index(index, [size, *(len(axes[role]) for role in given)])
    chances = _chances(table, row, following, size)
    moves = sparse.csr_array((chances, (row, following)), shape=(int(np.prod(shape)), size))
    moves.eliminate_zeros()
    rows = np.broadcast_to(np.arange(moves.shape[0]).reshape(shape), (size, *map(len, cells.actions)))
    entries = np.diff(moves.indptr)[rows]
    if (absent := cells.live & (entries[: len(states)] == 0)).any():
        raise ValueError(
            f"{table.name} has no transition from {described(first(absent), states, cells.actions)} "
            f"({absent.sum():,} cell(s) have none); every cell of the game table needs one"
        )
    affordable(f"the transitions in {table.name}", 40.0 * entries.sum())
    cells.notes.extend(table.notes)
    return moves[rows.ravel()], terminals


def _table(source: Any, actions: list[str], options: Options) -> Table:
    roles = ("state", *actions, "next_state", "probability", "count")
    # The plays' own count is no concern of this table.
    theirs = {role: names for role, names in options.mapped.items() if role in roles[:-1] and names}
    sought = Sought(["next_state", *theirs.get("next_state", ())])
    parts = open_parts(source, sought, "the table of transitions")
    headers = choose(parts, roles, {role: names for role, names in theirs.items() if parts[0].find(names[0])})
    check_seats(parts[0], options.mapped | headers, Setting(None, players=len(actions)))
    if not {"state", "next_state"} <= headers.keys() or {"probability", "count"} <= headers.keys():
        raise ValueError(
            f"{parts[0].name} has the columns {listed(parts[0].header)}; it needs state, next_state, any "
            "actions that matter, and either probability or count"
        )
    in_order = sorted(headers, key=lambda role: parts[0].position(headers[role][0]))
    table = Table.read(
        Source(parts, headers), Query(in_order, filled=options.blanks == "above"), options.decimal
    )
    if spare := unused(parts[0], headers):
        table.notes.append(f"Columns of {table.name} that were not used: {listed(spare)}.")
    table = table.only(~np.all([table.blank(role) for role in headers], axis=0))
    if not len(table):
        raise ValueError(f"{table.name} has no rows below its header")
    return table


def _without_endings(table: Table, states: Labels) -> tuple[Table, list[str]]:
    """The terminal states, which the game table lacks: `END`, and any that has a row leading to itself."""
    state, following = table.labels("state"), table.labels("next_state")
    stays = (state.within(states) == UNKNOWN) & (following.within(state.labels) == state.codes)
    ends = (following.within(states) == UNKNOWN) & (following.within([END]) == 0)
    terminals = Coded(np.where(stays | ends, following.codes, BLANK), following.labels).merged().labels
    return table.only(~stays), list(terminals)


def _chances(table: Table, row: Ints, following: Ints, size: int) -> Floats:
    role = next((role for role in ("probability", "count") if role in table), None)
    values = np.ones(len(table)) if role is None else table.numbers(role)
    table.check(values < 0, role, "it cannot be negative")
    totals = np.bincount(row, values)[row]
    if role is None:
        problem = "several rows have this state and these actions; add a probability or a count column"
        table.check(totals > 1, None, problem)
    elif role == "count":
        table.notes.append(
            f"The counts in {table.name} are treated as exact: intervals ignore their sampling error."
        )
    else:
        _, group, repeats = np.unique(row * size + following, return_inverse=True, return_counts=True)
        problem = (
            "several rows have this state, these actions and this next state; is an action's column missing?"
        )
        table.check((repeats[group] > 1) & (totals > 1.5), None, problem)
        table.check(
            np.abs(totals - 1) > ROUNDING * np.bincount(row)[row],
            role,
            lambda k: f"the probabilities from this state and these actions sum to {totals[k]:.6g}, not 1",
        )
    return np.asarray(values / np.where(totals > 0, totals, 1.0))
