"""A game's cells, from a game table or from the actions in the plays."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..checks import Bools, Floats, Labels, affordable, check_joint_actions, first
from ..groups import distinct_rows
from ..simultaneous import legal_cells, offered
from ._features import numeric_columns, value_columns
from ._grid import labelled_frame, unfolded
from ._header import Sought
from ._labels import BLANK, Coded, in_context, listed
from ._log import Log
from ._owners import layout
from ._part import Part
from ._paths import open_parts
from ._query import Query
from ._roles import Setting, check_seats, choose, count_players
from ._source import Headers, Source
from ._table import Table
from .cells import folded, number
from .options import Options, action_roles, is_action


@dataclass(frozen=True)
class Cells:
    """What a game table says.

    Attributes:
        states: One label for each matrix, made of its state and the contexts in `keyed`; None for one matrix.
        plain_states: The labels of the state column, if there is one.
        values: (players, matrices, a_1, ..., a_N, names), with only player 0 in a zero-sum game. A name of
            None is the payoff.
    """

    states: Labels | None
    plain_states: Labels | None
    keyed: list[str]
    actions: Sequence[Labels]
    legal: Sequence[Bools]
    values: Floats
    names: list[str | None]
    notes: list[str]
    name: str = "plays"

    @property
    def live(self) -> Bools:
        """(matrices, a_1, ..., a_N): the cells that have a row."""
        return legal_cells(self.legal)


def read_cells(source: Any, options: Options) -> Cells:
    """The game table in `source`. It may use the plays' column names or the standard ones."""
    table, keys = _table(source, options)
    keyed = [name for i, name in enumerate(options.contexts) if f"context_{i}" in keys]
    columns = numeric_columns(table, [role for role in table.columns if role not in keys], options)
    roles = action_roles(sum(map(is_action, keys)))
    found = layout(table, list(columns), len(roles), options)
    paid = 1 if found.zero_sum else len(roles)

    for loosely in (True, False):
        coded = {role: _axis(table.labels(role), loosely) for role in keys}
        contexts = [(name, coded[f"context_{options.contexts.index(name)}"]) for name in keyed]
        state = in_context(coded.get("state"), contexts)
        index = (
            np.zeros(len(table), dtype=int) if state is None else state.codes,
            *(coded[r].codes for r in roles),
        )
        shape = tuple(int(codes.max()) + 1 for codes in index)
        afford(shape, paid * len(found.names))
        cell, present = np.ravel_multi_index(index, shape), np.zeros(shape, dtype=bool)
        present.reshape(-1)[cell] = True
        if np.count_nonzero(present) == len(table):
            break
    else:
        problem = "an earlier row has the same state and actions; a game has one row for each cell"
        problem += "" if "state" in keys else ", or a state column to tell its matrices apart"
        table.check(pd.Index(cell).duplicated(), None, problem)

    legal, actions = offered(present), [coded[role].labels for role in roles]
    if (gaps := legal_cells(legal) & ~present).any():
        raise ValueError(
            f"{table.name} has no row for {described(first(gaps), state and state.labels, actions)} "
            f"({gaps.sum():,} cell(s) missing); add it, or check the spelling of these labels"
        )
    values = np.zeros((paid, present.size, len(found.names)))
    for role, (player, j) in found.places.items():
        for own in values if player is None else [values[player]]:
            own[:, j][cell] = columns[role]
    return Cells(
        None if state is None else state.labels,
        coded["state"].labels if "state" in coded else None,
        keyed,
        actions,
        legal,
        values.reshape(paid, *shape, len(found.names)),
        found.names,
        table.notes,
        Path(table.source.parts[0].name).stem.removeprefix("the ").removesuffix(" table"),
    )


def described(cell: tuple[int, ...], states: Labels | None, actions: Sequence[Labels]) -> str:
    """A cell in the user's labels."""
    played = [
        f"action_{seat} {names[k]!r}" for seat, (names, k) in enumerate(zip(actions, cell[1:], strict=True))
    ]
    return ("" if states is None else f"state {states[cell[0]]!r}, ") + " and ".join(played)


def _table(source: Any, options: Options) -> tuple[Table, list[str]]:
    """The table's rows, and the roles that name their cell: the state, any contexts, and the actions."""
    mapped, two = options.mapped, action_roles(2)
    theirs = {role: names for role, names in mapped.items() if (role == "state" or is_action(role)) and names}
    sought = Sought([*two, *(theirs[role][0] for role in two if role in theirs)], grid=True)
    parts = open_parts(labelled_frame(source, sought), sought, "the game table")
    theirs |= {f"context_{i}": (name,) for i, name in enumerate(options.contexts)}

    def keys_of(parts: list[Part]) -> Headers:
        present = {role: names for role, names in theirs.items() if parts[0].find(names[0])}
        hidden = {role: () for role, names in mapped.items() if not names and role not in two}
        features = {f"value_{j}": (name,) for j, name in enumerate(options.features or ())}
        standard = {role: (role,) for role in theirs if role not in present and parts[0].find(role)}
        players = count_players(parts[0], hidden | standard | present | features)
        return choose(parts, ("state", *action_roles(players)), present)

    if not set(two) <= (keys := keys_of(parts)).keys():
        parts = [unfolded(part, keys, sought, options) for part in parts]
        keys = keys_of(parts)
    if options.features is None:
        check_seats(parts[0], mapped | keys, Setting(1, players=sum(map(is_action, keys))))
    table = _rows(parts, keys, options)
    own = {role: names for role, names in keys.items() if not role.startswith("context_")}
    varies = any(len(table.labels(role).labels) > 1 for role in keys.keys() - own.keys())
    if varies and distinct_rows([table.labels(role).codes for role in own], len(table))[1] == len(table):
        # The table is whole without the contexts, so a column with the name of one is a feature.
        return _rows(parts, own, options), list(own)
    return table, list(keys)


def _rows(parts: list[Part], keys: Headers, options: Options) -> Table:
    headers = value_columns(parts, keys, options)
    table = Table.read(Source(parts, headers), Query(list(headers)), options.decimal)
    empty = np.all([table.blank(role) for role in headers], axis=0)
    if empty.all():
        raise ValueError(f"{table.name} has no rows below its header")
    table = table.only(~empty)
    for role in keys:
        _check_no_totals(
            table, role, table.labels(role, blanks=True), np.any(list(map(table.blank, keys)), axis=0)
        )
    for role in keys:
        _fill_down(table, role)
    return table


def _fill_down(table: Table, role: str) -> None:
    """Every cell of a game has its labels, so a blank can only stand for the one above it."""
    codes, labels = table.labels(role, blanks=True)
    if (codes == BLANK).any() and codes[0] != BLANK:
        above = np.maximum.accumulate(np.where(codes == BLANK, 0, np.arange(len(codes))))
        table.columns[role] = Coded(codes[above], labels)
        table.notes.append(f"In {table.name}, a blank {table.heading(role)} stands for the one above it.")


def _axis(column: Coded, loosely: bool) -> Coded:
    """Labels in order of first appearance, or of value if all are whole numbers."""
    order = pd.unique(column.codes)
    rank = np.zeros(len(column.labels), dtype=int)
    rank[order] = np.arange(len(order))
    column = Coded(column.through(rank), [column.labels[i] for i in order.tolist()])
    if not loosely:
        return column
    numbered = all(number(label).is_integer() for label in column.labels)
    respelled = len(set(map(folded, column.labels))) < len(order)
    return column.merged(sort=numbered) if numbered or respelled else column


def afford(shape: tuple[int, ...], columns: int) -> None:
    """Refuse a game of `shape` (S, a_1, ..., a_N) that is past the limits."""
    check_joint_actions(shape[1:])
    actions = " x ".join(f"{count:,}" for count in shape[1:])
    affordable(
        f"a game of {shape[0]:,} state(s) and {actions} actions", 8.0 * math.prod(shape) * (2 * columns + 1)
    )


def seen_cells(log: Log) -> Cells:
    """A table with no columns, whose actions are those in the plays."""
    roles = log.setting.actions
    named = {"state": log.state, **dict(zip(roles, log.actions, strict=True))}
    columns = {role: column.merged(log.count) for role, column in named.items() if column is not None}
    for role, column in columns.items():
        check_spelling(log.table, role, column, column.labels)
        _check_no_totals(log.table, role, column)
    for seat, role in zip(log.setting.seats, roles, strict=True):
        codes, labels = columns[role]
        if not labels and log.setting.gameless:
            continue
        if not labels:
            raise ValueError(f"{log.table.name} has no action of {seat}, so the game's actions are unknown")
        totals = [
            f"{label} ({n:,.0f})"
            for label, n in zip(labels, np.bincount(codes + 1, log.count)[1:], strict=True)
        ]
        log.table.notes.append(f"The actions of {seat} are those in the plays: {listed(totals, 20, str)}.")
    actions = [columns[role].labels for role in roles]
    afford(shape := (1, *map(len, actions)), 1)
    legal = [np.ones((1, len(own)), dtype=bool) for own in actions]
    return Cells(None, None, [], actions, legal, np.zeros((1, *shape, 0)), [], [])


def _check_no_totals(table: Table, role: str, column: Coded, rows: Any = True) -> None:
    """Where any label is taken, "Total" would become a state or an action."""
    named = [re.fullmatch("(grand )?total", folded(label)) is not None for label in column.labels]
    table.check(
        column.through(named, False) & rows, role, "this is a row of totals; remove it, or rename the label"
    )


def check_spelling(table: Table, role: str, column: Coded, known: Labels) -> None:
    """Where any label is taken, "left." beside a `known` "left" would become a label of its own."""
    twin = Coded(column.codes, [label.rstrip(".,;") for label in column.labels]).within(known)
    table.check(
        (twin >= 0) & (twin != column.within(known)),
        role,
        lambda row: (
            f"{column.label(row)!r} looks like a misspelling of {known[twin[row]]!r}; spell them alike"
        ),
    )
