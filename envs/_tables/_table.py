"""A table's chosen columns, read as labels, numbers and flags, with errors that say where."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._checks import Bools, Floats, Ints, Labels, affordable
from ._cells import BLANK, THOUSANDS, UNKNOWN, Coded, column_numbers, folded, heading, identities, text
from ._part import PLACE_BITS, Part

Column: TypeAlias = NDArray[Any] | Coded


@dataclass
class Table:
    """Columns named by their role, such as "action_0".

    Attributes:
        columns: Each is an array if its source holds plain numbers, and else its labels.
        headers: Each role's name in the user's table.
        places: Gives each row's part, shifted by `PLACE_BITS`, plus its row number there.
    """

    columns: dict[str, Column]
    headers: dict[str, str]
    parts: Sequence[Part]
    places: Callable[[], Ints]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, parts: Sequence[Part], headers: dict[str, str], limit: int | None = None) -> "Table":
        """All rows of `parts` in memory, or the first `limit` of each."""
        rows = sum(min(part.rows, limit or part.rows) for part in parts)
        affordable(f"the {rows:,} rows of {parts[0].name}, kept one by one,", 64.0 * rows * len(headers))
        read = [part.read(headers, limit) for part in parts]
        pieces = {role: [one[role] for one in read] for role in headers}
        joined = {role: pd.concat(cells) if cells[1:] else cells[0] for role, cells in pieces.items()}
        numbers = [cells.index for cells in next(iter(pieces.values()))]

        @cache
        def places() -> Ints:
            return np.concatenate(
                [(i << PLACE_BITS) + own.to_numpy(np.int64) for i, own in enumerate(numbers)]
            )

        return cls(columns_of(joined), headers, parts, places)

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __len__(self) -> int:
        column = next(iter(self.columns.values()))
        return len(column.codes if isinstance(column, Coded) else column)

    @property
    def name(self) -> str:
        return self.parts[0].name + (f" and {len(self.parts) - 1:,} more" if len(self.parts) > 1 else "")

    def without_empty_rows(self) -> "Table":
        """The rows that say something; the others are counted in `notes`."""
        empty = np.ones(len(self), dtype=bool)
        for role in self.headers:
            if role in self and empty.any():
                column = self.columns[role]
                empty &= column.codes == BLANK if isinstance(column, Coded) else np.isnan(column)
        if empty.all():
            raise ValueError(f"{self.name} has no rows below its header")
        notes = [note for part in self.parts for note in part.notes] + self.notes
        if not empty.any():
            return replace(self, notes=notes)
        kept = np.flatnonzero(~empty)
        columns = {role: column.take(kept) for role, column in self.columns.items()}
        notes.append(f"Skipped {self._total(empty):,} empty row(s) in {self.name}.")
        return Table(columns, self.headers, self.parts, lambda: self.places()[kept], notes)

    def _total(self, rows: Bools) -> int:
        """How many rows of the source these stand for."""
        return int(self.parsed("rows")[0][rows].sum() if "rows" in self else rows.sum())

    def check(self, bad: Bools, role: str | None, problem: str | Callable[[int], str]) -> None:
        """Raise at the first row that is `bad`, with its file, row and column."""
        if not bad.any():
            return
        rows = np.flatnonzero(bad)
        places = self.places()[rows]
        row = int(rows[np.argmin(places)])
        part, line = divmod(int(places.min()), 1 << PLACE_BITS)
        column = f", column {self.headers[role]!r}" if role in self.headers else ""
        total = self._total(bad)
        more = f" ({total - 1:,} more row(s) have this fault)" if total > 1 else ""
        said = problem if isinstance(problem, str) else problem(row)
        raise ValueError(f"{self.parts[part].name}, {self.parts[part].unit} {line}{column}: {said}{more}")

    def cell(self, role: str, row: int) -> str:
        column = self.columns[role]
        return column.label(row) if isinstance(column, Coded) else text(column[row])

    def labels(self, role: str, *, blanks: bool = False) -> Coded:
        """A column of labels."""
        column = self.columns[role]
        column = column if isinstance(column, Coded) else Coded.of(column)
        if not blanks:
            self.check(column.codes == BLANK, role, "the cell is empty, and every row needs one")
        return column

    def indices(self, role: str, column: Coded, what: str, known: Labels, rows: Any = True) -> Ints:
        """Each label's index in `known`; in `rows`, one that is not there is an error."""
        found = column.within(known)
        if found.min() == UNKNOWN:
            self.check((found == UNKNOWN) & rows, role, lambda row: unknown(what, column.label(row), known))
        return found

    def parsed(self, role: str) -> tuple[Floats, Bools]:
        """A column's numbers, NaN where a cell holds none, and which cells are blank."""
        column = self.columns[role]
        if not isinstance(column, Coded):
            return column.astype(float), np.isnan(column)
        found = column_numbers(column.labels, doubt_points=role == "count" or self.parts[0].separator == ";")
        return column.through(found, np.nan), column.codes == BLANK

    def numbers(self, role: str, *, blank: float | None = None) -> Floats:
        """A column of finite numbers; an empty cell is `blank`, or else an error."""
        values, empty = self.parsed(role)

        def problem(row: int) -> str:
            cell = self.cell(role, row)
            if THOUSANDS.fullmatch(cell):
                return f"the mark in {cell!r} may set off thousands or decimals; use no thousands marks"
            return f"{cell!r} is not a finite number; write one plainly, as in -1234.5"

        self.check(~np.isfinite(values) & ~empty, role, problem)
        if blank is None:
            self.check(empty, role, "the cell is empty, and every row needs a number")
            return values
        return np.where(empty, blank, values)

    def whole(self, role: str) -> Ints:
        """A column of whole numbers from 0."""
        column = self.columns[role]
        values = column if not isinstance(column, Coded) and column.dtype.kind == "i" else self.numbers(role)
        bad = (values < 0) | (values != np.floor(values)) | (values > 2**53)
        self.check(bad, role, lambda row: f"{self.cell(role, row)} is not a whole number of at least 0")
        return values.astype(np.int64)

    def flags(self, role: str) -> Bools:
        """A column of true and false, or 1 and 0; an empty cell is false."""
        values, empty = self.parsed(role)
        bad = (values != 0) & (values != 1) & ~empty
        self.check(bad, role, lambda row: f"{self.cell(role, row)!r} must be true, false, 1, 0 or empty")
        return np.asarray(values == 1)

    def ids(self, role: str) -> Ints:
        """A column of names as integers that depend on nothing else in the table."""
        column = self.columns[role]
        if not isinstance(column, Coded) and column.dtype.kind == "i":
            return column.astype(np.int64)
        column = self.labels(role)
        return np.asarray(column.through(identities(column.labels)))


def columns_of(frame: "pd.DataFrame | Mapping[str, pd.Series[Any]]") -> dict[str, Column]:
    """A frame's columns as a `Table` holds them."""

    def column(cells: "pd.Series[Any]") -> Column:
        if cells.dtype.kind == "f":
            return cells.to_numpy(float, na_value=np.nan)
        if cells.dtype == object:
            return Coded.of(cells.to_numpy())
        plain = cells.dtype.kind in "biu" and (isinstance(cells.dtype, np.dtype) or not cells.hasnans)
        return cells.to_numpy(getattr(cells.dtype, "numpy_dtype", None)) if plain else Coded.of(cells.array)

    return {str(role): column(cells) for role, cells in frame.items()}


def unknown(what: str, label: str, known: Labels) -> str:
    """The complaint about a label that is not in `known`, with the nearest that is."""
    valid = {folded(str(name)): str(name) for name in known[:20_000]}
    near = get_close_matches(folded(label), valid, n=1, cutoff=0.0)
    hint = f"; the nearest is {valid[near[0]]!r}" if near else ""
    choices = f" (of {listed(known)})" if len(known) > 1 else ""
    return f"there is no {what} {label!r}{hint}{choices}"


def listed(names: Sequence[Any], most: int = 8, show: Callable[[str], str] = repr) -> str:
    """The first few of `names`, quoted."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(show(str(name)) for name in names[:most]) + more


def choose(parts: Sequence[Part], roles: Sequence[str], mapped: Mapping[str, str | None]) -> dict[str, str]:
    """The column that each role reads: the one in `mapped`, which must exist, or else the one of its name."""
    found = []
    for part in parts:
        headers = {}
        for role, name in mapped.items():
            if name is not None:
                if (column := part.find(name)) is None:
                    raise ValueError(f"{part.name}: {unknown('column', name, part.header)}")
                headers[role] = column
        taken = set(headers.values())
        for role in roles:
            if role not in mapped and (column := part.find(role)) is not None and column not in taken:
                headers[role] = column
        found.append(headers)
        if odd := set(headers) ^ set(found[0]):
            raise ValueError(
                f"only one of {parts[0].name} and {part.name} has the column {min(odd)}; all or none must"
            )
    return found[0]


def unused(part: Part, headers: Mapping[str, str]) -> list[str]:
    """The named columns that no role reads."""
    taken = set(headers.values())
    return [name for name in part.header if heading(name) and name not in taken]
