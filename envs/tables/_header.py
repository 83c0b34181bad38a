"""Finding a table's header below any title."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .cells import PAIR, heading, number, text

#: The header is among this many first rows.
HEADER_ROWS = 30


@dataclass(frozen=True)
class Sought:
    """What marks a header.

    Attributes:
        anchors: Names of columns, of which a header has at least one.
        grid: Failing that, the top row of a payoff grid will do.
    """

    anchors: Sequence[str]
    grid: bool = False

    def score(self, cells: Iterable[Any]) -> int:
        """How many of the anchors a row has."""
        names = {heading(anchor.partition("#")[0] or anchor) for anchor in self.anchors}
        return len({heading(text(cell).partition("#")[0] or text(cell)) for cell in cells} & names)

    def header(self, rows: Sequence[Sequence[Any]]) -> int | None:
        """The first of the rows with most anchors."""
        scores = [self.score(row) for row in rows[:HEADER_ROWS]]
        return int(np.argmax(scores)) if any(scores) else None

    def grid_top(self, rows: Sequence[Sequence[Any]]) -> int | None:
        """The first row that has a label of its own above each column of numbers."""
        if not self.grid:
            return None
        filled = [(i, cells) for i, row in enumerate(rows) if any(cells := list(map(text, row)))]
        last = filled[-1][1] if filled else []
        body = [j for j, cell in enumerate(last) if _is_number(cell)]
        if sum(map(bool, last)) < 2 or not body:
            return None
        columns = body[1:] if body[0] == next(j for j, cell in enumerate(last) if cell) else body
        for i, cells in filled[:-1][:HEADER_ROWS]:
            cells = [""] * (len(cells) == len(last) - 1) + cells  # R and pandas print no corner.
            labels = [cells[j] for j in columns if j < len(cells)]
            if len(set(labels) - {""}) == len(columns) > 0:
                # Below a faulty top row, the first row of payoffs must not pass for one.
                payoffs = all(map(_is_number, labels)) and cells[columns[0] - 1]
                return None if payoffs and any(sum(map(bool, row)) > 1 for k, row in filled if k < i) else i
        return None

    def absent(self, name: str, start: Iterable[Any]) -> ValueError:
        """The error for a table that has no such header. `start` is its first row."""
        found, wanted = ", ".join(filter(None, map(text, start)))[:200], " or ".join(self.anchors[:2])
        if not found:
            return ValueError(f"{name} is empty; it needs a header with {wanted}, and rows below it")
        return ValueError(
            f"{name} has no column {wanted}; it starts with {found!r}. Rename the columns, "
            f"or map them, as in --column {self.anchors[0]}=NAME (columns= in Python)"
        )


def _is_number(cell: str) -> bool:
    if PAIR.fullmatch(cell):
        return True
    return not np.isnan(number(cell.rstrip("%").replace(",", "."))) and not cell.isalpha()


def title_note(rows: int, name: object) -> list[str]:
    return [f"Skipped {rows} row(s) above the header of {name}."] if rows else []
