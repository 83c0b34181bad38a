"""The game that a formula gives in rows that were not played."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..formulas.design import matching, variables
from ..formulas.features import featured_like
from ..game import Game
from ..progress import announced
from ..simultaneous import SimultaneousGame
from ._assembly import copied, with_states
from ._bins import bin_of
from ._header import Sought
from ._labels import BLANK, Coded, in_context
from ._log import NO_CONTEXT
from ._paths import open_parts
from ._query import Query
from ._source import Headers, Source
from ._table import Table
from .options import MISSING


@announced("Reading")
def game_for_rows(game: Game, rows: Any) -> Game:
    """`game` in the contexts that `rows` describe, with features from the formula that it was read with.

    A game of one step gets a state for each row, in their order. A longer one gets a copy of all its states
    for each row. Levels, means and knots stay as they were learned; the weights are `game`'s own.

    Args:
        rows: A frame or a dict with the plays' columns that the formula reads. In a game of one step it also
            has whatever picks a matrix of the game: its `state`, and the contexts of the game table.
    """
    if (formula := game.formula) is None:
        raise ValueError(f"new rows need a formula, and {game!r} has none; read it with formula=")
    base = formula.base and formula.base.replace(horizon=game.horizon, discount=game.discount)
    if base is None or base.lacks_transitions:
        raise ValueError(
            "the game's transitions or payoffs are known only in the contexts that were played, so it cannot "
            "be built for new rows; give it a table of transitions, and its payoffs in the game table"
        )
    assert isinstance(game, SimultaneousGame)
    read = {
        matching(name, game.contexts) for name in variables(str(formula)) if name not in base.feature_names
    }
    state = formula.headings.get("state", "state")
    table = _table(
        rows, [name for name in game.contexts if name in read or name in formula.keyed], base, state
    )
    columns = {name: _like(table, role, game.contexts[name]) for name, role in _contexts(table).items()}

    if game.dynamic:
        copy, own = copied(base, len(table))
        states: Coded | None = Coded(own, list(map(str, base.state_labels)))
        labels = [
            str(base.state_labels[s]) + ("" if base.terminal[s] else f", row={row}")
            for row, s in zip(copy.tolist(), own.tolist(), strict=True)
        ]
        new = with_states(
            base,
            copy,
            own,
            np.full(len(table), 1 / len(table)),
            labels,
            {name: column[copy] for name, column in columns.items()},
        )
    else:
        states = table.labels("state") if "state" in table else None
        own = _matrices(table, base, states, formula.keyed, columns)
        new = with_states(base, np.arange(len(table)), own, None, None, columns)
    return featured_like(game, new, states).replace(weights=game.weights, seat_names=game.seat_names)


def _table(rows: Any, contexts: list[str], base: SimultaneousGame, state: str) -> Table:
    """The columns `context_NUMBER`, and any `state`. A context that `base` has may be absent."""
    if isinstance(rows, Mapping | pd.Series):
        rows = pd.DataFrame(dict(rows), index=None if any(np.ndim(cell) for _, cell in rows.items()) else [0])
    parts = open_parts(rows, Sought([*contexts, state]), "the new rows")
    given = [name for name in contexts if name not in base.contexts or parts[0].find(name)]
    headers: Headers = {f"context_{i}": (name,) for i, name in enumerate(given)}
    if not base.dynamic and (column := parts[0].find(state) or parts[0].find("state")):
        headers["state"] = (column,)
    if not parts[0].rows:
        raise ValueError("there are no new rows")
    headers = headers or {"first": (parts[0].header[0],)}
    return Table.read(Source(parts, headers), Query(list(headers)))


def _contexts(table: Table) -> dict[str, str]:
    """Each context's role, by its name."""
    return {names[0]: role for role, names in table.source.headers.items() if role.startswith("context_")}


def _like(table: Table, role: str, played: Any) -> Any:
    """A column of the new rows as numbers, bins or text, whichever the `played` context holds."""
    cells = table.labels(role, blanks=True).without(
        set(MISSING) - set(played[:0] if played.dtype.kind == "f" else played)
    )
    table.columns[role] = cells
    if played.dtype.kind == "f":
        table.only(cells.codes != BLANK).numbers(role)
        return table.parsed(role)[0]
    cells = bin_of(table, role, np.unique(played).tolist())
    return np.array([*cells.labels, NO_CONTEXT])[cells.codes]


def _matrices(table: Table, base: SimultaneousGame, state: Coded | None, keyed: Any, columns: Any) -> Any:
    """The state of `base` that each row is played in."""
    live = np.flatnonzero(~base.terminal)
    if len(live) == 1 and not keyed:
        return np.full(len(table), live[0])
    has_state = not (keyed and str(base.state_labels[0]).startswith(f"{keyed[0]}="))
    if absent := ["state"] * (has_state and state is None) + [name for name in keyed if name not in columns]:
        raise ValueError(f"the game has several matrices, so the new rows need the column {absent[0]!r}")
    blank = Coded(np.zeros(len(table), dtype=int), [NO_CONTEXT])
    keys = [(name, Coded.of(columns[name]).otherwise(blank)) for name in keyed]
    named = in_context(state if has_state else None, keys)
    assert named is not None
    return table.indices("state", named, "matrix of the game for", base.state_labels)
