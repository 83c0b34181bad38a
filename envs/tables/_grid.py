"""A payoff matrix as a grid, with each seat's actions along one side."""

from typing import Any

import numpy as np
import pandas as pd

from ._header import Sought
from ._part import Part, is_named
from ._query import Query
from ._source import Headers, Source
from ._table import Table
from .cells import heading, number
from .options import Options


def labelled_frame(source: Any, sought: Sought) -> Any:
    """`source`, with its index as a first column if it is a frame whose index labels the rows of a grid."""
    if not isinstance(source, pd.DataFrame) or source.index.names != [None] or sought.score(source.columns):
        return source
    if isinstance(source.index, pd.RangeIndex) and not isinstance(source.columns, pd.RangeIndex):
        return source
    return source.reset_index(names="")


def unfolded(part: Part, keys: Headers, sought: Sought, options: Options) -> Part:
    """A grid as a game table. Its rows are player 0's actions, unless its corner says action_1."""
    headers: Headers = {f"cell_{j}": (name,) for j, name in enumerate(part.header)}
    table = Table.read(Source([part], headers), Query(list(headers)))
    table = table.only(~np.all([table.blank(role) for role in headers], axis=0))
    cells = {
        name: np.array([*column.labels, ""], dtype=object)[column.codes]
        for role, (name,) in headers.items()
        if (column := table.labels(role, blanks=True)).labels or is_named(name)
    }
    outer = {role: cells.pop(name, None) for role, (name,) in keys.items()}
    seats = ["action_1", "action_0"] if "action_1" in keys else ["action_0", "action_1"]
    if seats[0] not in outer and cells:
        if len(cells) > 3 and len(set(next(iter(cells.values()))) - {""}) == 1 < len(table):
            del cells[next(iter(cells))]  # One word for all the rows, such as "Kicker".
        corner = next(iter(cells))
        if not np.isnan(number(corner)) and corner[-1].isdigit():
            raise ValueError(
                f"{part.name} needs a header: action_0 and action_1, or a grid's labels on two sides"
            )
        outer[seats[0]] = cells.pop(corner)
    cells = {name: column for name, column in cells.items() if is_named(name) or seats[0] not in keys}

    rows = pd.DataFrame(outer)
    numeric = all(
        any(map(str.isdigit, "".join(column))) and not all(map(_is_word, column)) for column in cells.values()
    )
    labelled = all(is_named(name) and heading(name) != "payoff" for name in cells)
    if len(cells) < 2 or not (numeric and labelled) or rows.replace("", None).ffill().duplicated().any():
        raise Sought([role for role in sought.anchors if role not in keys]).absent(
            part.name, filter(is_named, part.header)
        )
    edges = [heading(list(cells)[-1]), heading(rows[seats[0]].iloc[-1])]
    if edges == ["all", "all"] or not {"total", "grandtotal"}.isdisjoint(edges):
        raise ValueError(f"the grid {part.name} ends in totals; remove them, or rename those actions")
    payoffs = np.column_stack(list(cells.values())).ravel()
    if options.decimal is None and (pair := next((cell for cell in payoffs if "," in cell), None)):
        raise ValueError(
            f"in the grid {part.name}, {pair!r} may be a payoff for each player. Give player 0's alone, or "
            "if the comma is a decimal mark, say --decimal , (decimal= in Python)"
        )
    frame = rows.loc[rows.index.repeat(len(cells))].reset_index(drop=True)
    frame = frame.assign(**{seats[1]: list(cells) * len(rows)}, payoff=payoffs)
    names = [keys[role][0] if role.startswith("context_") else role for role in map(str, frame)]
    places, width = table.places().tolist(), len(cells)
    note = f"{part.name} is read as a grid of player 0's payoffs, with {seats[0]} down the side."
    return Part(
        part.name,
        names,
        len(frame),
        frame,
        line=lambda place: part.line(places[place // width]),
        separator=part.separator,
        notes=[*part.notes, note],
    )


def _is_word(cell: str) -> bool:
    return cell[:1].isalpha()
