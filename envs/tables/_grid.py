"""A payoff matrix as a grid, with each seat's actions along one side."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ._header import Sought
from ._part import Part, is_named
from ._query import Query
from ._source import Headers, Source
from ._table import Table
from .cells import PAIR, heading, number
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
    paid = _payoffs(payoffs, part.name, options)
    if (
        "payoff" not in paid
        and all(map(PAIR.fullmatch, rows[seats[0]]))
        and not all(map(PAIR.fullmatch, cells))
    ):
        raise ValueError(f"the grid {part.name} has payoffs in its first column; put the rows' labels there")
    frame = rows.loc[rows.index.repeat(len(cells))].reset_index(drop=True)
    frame = frame.assign(**{seats[1]: list(cells) * len(rows)}, **paid)
    names = [keys[role][0] if role.startswith("context_") else role for role in map(str, frame)]
    places, width = table.places().tolist(), len(cells)
    whose = "player 0's" if "payoff" in paid else "player 0's and player 1's"
    note = f"{part.name} is read as a grid of {whose} payoffs, with {seats[0]} down the side."
    return Part(
        part.name,
        names,
        len(frame),
        frame,
        line=lambda place: part.line(places[place // width]),
        separator=part.separator,
        notes=[*part.notes, note],
    )


def _payoffs(cells: Any, name: str, options: Options) -> dict[str, Any]:
    """The grid's cells as `payoff`, or as `payoff_0` and `payoff_1` if they hold pairs."""
    pairs = [PAIR.fullmatch(cell) for cell in cells]
    plainly = any(pair and re.search(r"[(;]|,[\s+\-\u2212]", pair[0]) for pair in pairs)
    if plainly or (options.zero_sum is False and any(pairs)):
        if odd := [cell for cell, pair in zip(cells, pairs, strict=True) if not pair]:
            raise ValueError(
                f"the grid {name} has a payoff for each player in some cells, but not in {odd[0]!r}"
            )
        return {f"payoff_{seat}": [pair[1 + seat] for pair in pairs if pair] for seat in (0, 1)}
    if options.decimal is None and (doubtful := next((cell for cell in cells if "," in cell), None)):
        raise ValueError(
            f"in the grid {name}, {doubtful!r} may be a payoff for each player. If so, say --general-sum; if "
            "the comma is a decimal mark, say --decimal , (zero_sum=False or decimal= in Python)"
        )
    return {"payoff": cells}


def _is_word(cell: str) -> bool:
    return cell[:1].isalpha()
