"""The result of a query, read as labels, numbers and flags, with errors that say where."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._episodes import RowError
from ..checks import MAX_PLAYERS, Bools, Floats, Ints, Labels, affordable
from ._labels import BLANK, UNKNOWN, Coded, identities, unknown
from ._query import ESTIMATE_MARGIN, MAX_GROUPS, Query, check_size
from ._source import PLACE_BITS, Source
from .cells import THOUSANDS, column_numbers, number, plain, plain_numbers, text

Cells: TypeAlias = NDArray[Any] | Coded
_MEASURED = ("payoff", "value_", "outcome", "reward")
#: The column that an error names if the table has none for its role.
_STANDS_IN = {
    "step": ("time", "episode"),
    "terminated": ("next_state", "episode"),
    "state": ("infoset",),
    **{f"action_{seat}": ("action",) for seat in range(MAX_PLAYERS)},
    **{f"cluster_{seat}": ("cluster",) for seat in range(MAX_PLAYERS)},
}


@dataclass
class Table:
    """Columns named by their role, such as "action_0". In a tally, a row stands for several `rows`.

    Attributes:
        columns: Each is an array if it holds plain numbers, and else its labels.
        located: The same result with each row's `place` in the source, which only an error needs.
        index: Each row's position in that result.
        decimal: The decimal mark, if it is known.
        apart: As in `Query`.
    """

    columns: dict[str, Cells]
    source: Source
    located: Callable[[], pd.DataFrame]
    index: Ints
    decimal: str | None = None
    apart: bool = False
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, source: Source, query: Query, decimal: str | None = None) -> "Table":
        rows = sum(part.rows for part in source.parts)
        if query.kept:
            affordable(
                f"the {rows:,} rows of {source.name}, kept one by one,", 64.0 * rows * len(query.roles)
            )
        elif rows > MAX_GROUPS and (sql := query.size_sql()):
            check_size(int(source.fetch(sql, numbered=query.filled).to_numpy().item() / ESTIMATE_MARGIN))

        def result(numbered: bool) -> pd.DataFrame:
            frame = source.fetch(query.sql(), numbered=numbered, by=query.by, compact=not query.kept)
            check_size(0 if query.kept else len(frame))
            return frame

        frame = result(query.numbered)
        located = (lambda: frame) if frame["place"].any() or query.numbered else cache(lambda: result(True))
        table = cls.of(frame, source, located, decimal)
        table.apart, table.notes = query.apart, [note for part in source.parts for note in part.notes]
        return table

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        source: Source,
        located: Callable[[], pd.DataFrame],
        decimal: str | None = None,
    ) -> "Table":
        """The result of any query on `source` that has a `place`."""
        marks = {part.decimal for part in source.parts}
        table = cls({}, source, located, np.arange(len(frame)), decimal or (None if marks - {"."} else "."))
        for role, cells in frame.drop(columns="place").items():
            table.columns[str(role)] = table._interpreted(str(role), cells)
        return table

    def _interpreted(self, role: str, cells: "pd.Series[Any]") -> Cells:
        """Measurements seldom repeat, so those that are plain numbers do not go by way of labels."""
        if role.startswith(_MEASURED) and pd.api.types.is_string_dtype(cells) and not cells.hasnans:
            values = plain_numbers(cells.tolist(), self.decimal == "," or self._doubts_points(role))
            if values is not None:
                return np.array(values)
        return _cells(cells)

    def _doubts_points(self, role: str) -> bool:
        """Whether 1.234 could be 1234: in a count, or where semicolons hint at decimal commas."""
        return role in ("count", "sample_size") or any(part.separator == ";" for part in self.source.parts)

    @classmethod
    def head(cls, source: Source, column: str) -> "Table":
        """The first `cells` of one of the user's columns."""
        frame = source.head({"cells": (column,)})
        return cls({"cells": _cells(frame["cells"])}, source, lambda: frame, np.arange(len(frame)), ".")

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __len__(self) -> int:
        return len(self.index)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def rows(self) -> Floats:
        """How many rows of the source each stands for."""
        return self.parsed("rows")[0] if "rows" in self else np.broadcast_to(1.0, len(self))

    def heading(self, role: str) -> str:
        """The user's name for a role's column."""
        return " + ".join(self.source.headers[role])

    def places(self) -> Ints:
        return np.asarray(self.located()["place"].to_numpy(np.int64)[self.index])

    def only(self, rows: Bools) -> "Table":
        if rows.all():
            return self
        kept = np.flatnonzero(rows)
        columns = {role: column.take(kept) for role, column in self.columns.items()}
        return replace(self, columns=columns, index=self.index[kept])

    def total(self, rows: Bools) -> int:
        """How many rows of the source these stand for."""
        return int(self.rows[rows].sum())

    def check(self, bad: Bools, role: str | None, problem: str | Callable[[int], str]) -> None:
        """Raise at the first row that is `bad`, with its file, row and column."""
        if not bad.any():
            return
        rows = np.flatnonzero(bad)
        places = self.places()[rows]
        row, (number, place) = int(rows[np.argmin(places)]), divmod(int(places.min()), 1 << PLACE_BITS)
        part, headers = self.source.parts[number], self.source.headers
        role = next((one for one in (role, *_STANDS_IN.get(str(role), ())) if one in headers), None)
        column = "" if role is None else f", column {self.heading(role)!r}"
        more = f" ({total - 1:,} more row(s) have this fault)" if (total := self.total(bad)) > 1 else ""
        said = problem if isinstance(problem, str) else problem(row)
        raise ValueError(f"{part.name}, row {part.line(place)}{column}: {said}{more}")

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Give an error in plays that have this table's rows its place in the user's file."""
        try:
            yield
        except RowError as error:
            try:
                self.check(error.rows, error.column, error.problem)
            except ValueError as located:
                raise located from None

    def cell(self, role: str, row: int) -> str:
        return text(self.located()[role].iloc[self.index[row]])

    def blank(self, role: str) -> Bools:
        column = self.columns[role]
        return np.asarray(column.codes == BLANK if isinstance(column, Coded) else np.isnan(column))

    def labels(self, role: str, *, blanks: bool = False) -> Coded:
        """A column of labels."""
        column = self.columns[role]
        column = column if isinstance(column, Coded) else Coded.of(column)
        if not blanks:
            self.check(column.codes == BLANK, role, lambda row: self._absent(role, row, "one"))
        return column

    def _absent(self, role: str, row: int, needed: str) -> str:
        if cell := self.cell(role, row):
            return (
                f"{cell!r} marks a missing value, and every row needs {needed}; "
                "--missing (missing= in Python) sets which words do"
            )
        above = "; if it stands for the one above, say --blanks above (blanks='above' in Python)"
        return f"the cell is empty, and every row needs {needed}{above if needed == 'one' else ''}"

    def indices(
        self, role: str, column: Coded, what: str, known: Labels, rows: Any = True, hint: str = ""
    ) -> Ints:
        """Each label's index in `known`; in `rows`, one that is not there is an error."""
        found = column.within(known)
        self.check(
            (found == UNKNOWN) & rows, role, lambda row: unknown(what, column.label(row), known) + hint
        )
        return found

    def parsed(self, role: str) -> tuple[Floats, Bools]:
        """A column's numbers, NaN where a cell holds none, and which cells are blank."""
        column = self.columns[role]
        if not isinstance(column, Coded):
            return column.astype(float), np.isnan(column)
        found = column_numbers(column.labels, self.decimal, self._doubts_points(role))
        return column.through(found, np.nan), self.blank(role)

    def numbers(self, role: str, hint: str = "") -> Floats:
        """A column of finite numbers."""
        values, empty = self.parsed(role)

        def problem(row: int) -> str:
            cell = self.cell(role, row)
            if self.decimal is None and THOUSANDS.fullmatch(cell):
                return (
                    f"the mark in {cell!r} may set off thousands or decimals; give the decimal mark as "
                    "--decimal . or --decimal , (decimal= in Python)"
                )
            if np.isfinite(number(cell.replace(",", "."))):
                return f"{cell!r} is not written as the column's other numbers are; use one form for all"
            return f"{cell!r} is not a finite number; write one plainly, as in -1234.5{hint}"

        self.check(~np.isfinite(values) & ~empty, role, problem)
        self.check(empty, role, lambda row: self._absent(role, row, "a number"))
        return values

    def flags(self, role: str) -> Bools:
        """A column of true and false, or 1 and 0; an empty cell is false."""
        values, empty = self.parsed(role)
        bad = (values != 0) & (values != 1) & ~empty
        self.check(bad, role, lambda row: f"{self.cell(role, row)!r} must be true, false, 1, 0 or empty")
        return np.asarray(values == 1)

    def ids(self, role: str) -> Ints:
        """A column of names, in any letter case, as integers that depend on nothing else in the table."""
        column = self.columns[role]
        if not isinstance(column, Coded) and column.dtype.kind == "i":
            return column.astype(np.int64)
        column = self.labels(role, blanks=True)
        return np.asarray(column.through(_identities(column.labels)))

    def id_names(self, role: str) -> list[tuple[int, str]]:
        """Each of the `ids` that is not written as its number, with its spellings, the most frequent last."""
        if not isinstance(column := self.columns[role], Coded):
            return []
        ids, names = _identities(column.labels).tolist(), column.labels
        uses = np.bincount(column.codes + 1, self.rows, len(ids) + 1)[1:]
        return [
            (ids[i], names[i]) for i in np.argsort(uses, kind="stable").tolist() if str(ids[i]) != names[i]
        ]


def _identities(names: Sequence[str]) -> Ints:
    return identities(list(map(plain, names)))


def _cells(cells: "pd.Series[Any]") -> Cells:
    """A frame's column as a `Table` holds it."""
    if cells.dtype.kind == "f":
        return cells.to_numpy(float, na_value=np.nan)
    if cells.dtype.kind in "biu" and not cells.hasnans:
        return cells.to_numpy(getattr(cells.dtype, "numpy_dtype", None))
    return Coded.of(cells.to_numpy() if cells.dtype == object else cells.array)
