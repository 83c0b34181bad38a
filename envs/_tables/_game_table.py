"""A game's cells, from a game table or from the actions in the plays."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._checks import SEATS, Bools, Floats, Labels, Pair, affordable, first
from ._cells import Coded, all_folded, heading, in_context, number
from ._log import Log, Options, anchors
from ._sources import open_parts
from ._table import Table, choose, listed, unknown, unused

_ACTIONS = ("action_0", "action_1")


@dataclass(frozen=True)
class Cells:
    """What a game table says.

    Attributes:
        states: One label for each matrix, made of its state and the contexts in `keyed`; None for one matrix.
        plain_states: The labels of the state column, if there is one.
        values: (matrices, m, n, columns), for the columns `names`. A name of None is the payoff.
    """

    states: Labels | None
    plain_states: Labels | None
    keyed: list[str]
    actions: Pair[Labels]
    legal: Pair[Bools]
    values: Floats
    names: list[str | None]
    notes: list[str]
    name: str = "plays"


def read_cells(source: Any, options: Options) -> Cells:
    """The game table in `source`. It may use the plays' column names or the standard ones."""
    given = {role: name for role, name in (options.columns or {}).items() if role in ("state", *_ACTIONS)}
    parts = open_parts(source, anchors(given), "the game table")
    given |= {f"context_{i}": name for i, name in enumerate(options.contexts)}
    mapped = {role: name for role, name in given.items() if name is not None and parts[0].find(name)}
    keys = choose(parts, ("state", *_ACTIONS), mapped)
    keyed = [name for i, name in enumerate(options.contexts) if f"context_{i}" in keys]
    payoff = {role: name for role, name in (options.columns or {}).items() if role == "payoff"}
    headers = choose(parts, ("payoff",), {**keys, **payoff})
    if missing := [role for role in _ACTIONS if role not in keys]:
        raise ValueError(f"{parts[0].name}: {unknown('column', missing[0], parts[0].header)}")
    for name in unused(parts[0], headers):
        if heading(name) in ("count", "nextstate", "episode"):
            raise ValueError(
                f"{parts[0].name} is read as the game, but {name!r} is a column of plays; "
                "check the order of the two tables, or rename the column if it is a feature"
            )
    for part in parts:
        part.header = [name or f"Unnamed: {i}" for i, name in enumerate(part.header)]
    others = max((unused(part, choose([part], (), headers)) for part in parts), key=len)
    headers = choose(parts, (), headers | {f"value_{j}": n for j, n in enumerate(others)})
    table = Table.load(parts, headers).without_empty_rows()
    columns = _numeric_columns(table, [role for role in headers if role not in keys])

    for loosely in (True, False):
        coded = {role: _axis(table.labels(role), loosely) for role in keys}
        contexts = [(name, coded[f"context_{options.contexts.index(name)}"]) for name in keyed]
        state = in_context(coded.get("state"), contexts)
        index = (
            np.zeros(len(table), dtype=int) if state is None else state.codes,
            *(coded[r].codes for r in _ACTIONS),
        )
        shape = tuple(int(codes.max()) + 1 for codes in index)
        afford(shape, len(columns))
        cell, present = np.ravel_multi_index(index, shape), np.zeros(shape, dtype=bool)
        present.reshape(-1)[cell] = True
        if np.count_nonzero(present) == len(table):
            break
    else:
        problem = "an earlier row has the same state and actions; a game has one row for each cell"
        problem += "" if "state" in keys else ", or a state column to tell its matrices apart"
        table.check(pd.Index(cell).duplicated(), None, problem)

    legal = (np.asarray(present.any(axis=2)), np.asarray(present.any(axis=1)))
    actions = (coded["action_0"].labels, coded["action_1"].labels)
    if (gaps := legal[0][:, :, None] & legal[1][:, None, :] & ~present).any():
        s, a, b = first(gaps)
        where = "" if state is None else f"state {state.labels[s]!r}, "
        raise ValueError(
            f"{table.name} has no row for {where}action_0 {actions[0][a]!r} and action_1 {actions[1][b]!r} "
            f"({gaps.sum():,} cell(s) missing); add it, or check the spelling of these labels"
        )
    values = np.zeros((present.size, len(columns)))
    for j, column in enumerate(columns.values()):
        values[:, j][cell] = column
    return Cells(
        None if state is None else state.labels,
        coded["state"].labels if "state" in coded else None,
        keyed,
        actions,
        legal,
        values.reshape(*shape, len(columns)),
        [None if role == "payoff" else headers[role] for role in columns],
        table.notes,
        Path(parts[0].name).stem.removeprefix("the ").removesuffix(" table"),
    )


def _numeric_columns(table: Table, roles: list[str]) -> dict[str, Floats]:
    """The payoff and the features. A column with any number in it must have one in every row."""
    columns = {}
    for role in roles:
        name, (values, blank) = table.headers[role], table.parsed(role)
        if name.startswith("Unnamed: "):
            row_numbers = values[0] in (0, 1) and (np.diff(values) == 1).all()
            table.check(
                ~np.isnan(values) & ~np.array(row_numbers), role, "this column of numbers needs a name"
            )
            continue
        digits = np.isnan(values).all() and all(
            any(map(str.isdigit, label)) and sum(map(str.isalpha, label)) == 0
            for label in table.labels(role, blanks=True).labels
        )
        if blank.all() or not (role == "payoff" or digits or not np.isnan(values).all()):
            why = "is empty" if blank.all() else "holds text"
            table.notes.append(f"Column {name!r} of {table.name} {why}, and was not used.")
        else:
            columns[role] = table.numbers(role)
    return columns


def _axis(column: Coded, loosely: bool) -> Coded:
    """Labels in order of first appearance, or of value if all are whole numbers."""
    order = pd.unique(column.codes)
    rank = np.zeros(len(column.labels), dtype=int)
    rank[order] = np.arange(len(order))
    column = Coded(column.through(rank), [column.labels[i] for i in order.tolist()])
    if not loosely:
        return column
    numbered = all(number(label).is_integer() for label in column.labels)
    respelled = len(set(all_folded(column.labels))) < len(order)
    return column.merged(sort=numbered) if numbered or respelled else column


def afford(shape: tuple[int, ...], columns: int) -> None:
    """Refuse a game of `shape` (S, m, n) that would not fit in memory."""
    states, m, n = shape
    affordable(
        f"a game of {states:,} state(s) and {m:,} x {n:,} actions", 8.0 * states * m * n * (2 * columns + 1)
    )


def seen_cells(log: Log) -> Cells:
    """A table with no columns, whose actions are those in the plays."""
    named = {"state": log.state} | {f"context_{i}": column for i, (_, column) in enumerate(log.contexts)}
    named |= dict(zip(_ACTIONS, log.actions, strict=True))
    columns = {role: column.merged(log.count) for role, column in named.items() if column is not None}
    for role, column in columns.items():
        check_spelling(log.table, role, column, column.labels)
    for seat, role in zip(SEATS, _ACTIONS, strict=True):
        codes, labels = columns[role]
        if not labels:
            raise ValueError(f"{log.table.name} has no action of {seat}, so the game's actions are unknown")
        totals = [
            f"{label} ({n:,.0f})"
            for label, n in zip(labels, np.bincount(codes + 1, log.count)[1:], strict=True)
        ]
        log.table.notes.append(f"The actions of {seat} are those in the plays: {listed(totals, 20, str)}.")
    first_seat, second = (columns[role].labels for role in _ACTIONS)
    afford((1, len(first_seat), len(second)), 1)
    legal = (np.ones((1, len(first_seat)), dtype=bool), np.ones((1, len(second)), dtype=bool))
    return Cells(
        None, None, [], (first_seat, second), legal, np.zeros((1, len(first_seat), len(second), 0)), [], []
    )


def check_spelling(table: Table, role: str, column: Coded, known: Labels) -> None:
    """Where any label is taken, "left." beside a `known` "left" would become a label of its own."""
    twin = Coded(column.codes, [label.rstrip(".,;") for label in column.labels]).within(known)
    table.check(
        (twin >= 0) & (twin != column.within(known)),
        role,
        lambda row: f"{column.label(row)!r} looks like a slip for {known[twin[row]]!r}; spell them alike",
    )
