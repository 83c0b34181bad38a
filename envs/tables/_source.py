"""The rows of some parts as one SQL table, `plays`, with a column for each role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, TypeAlias

import pandas as pd

from ._part import Column, Part
from ._sql import Unreadable, fetch, literal
from .cells import number
from .options import IDS, MEASURES

#: The user's column for each role. An id may be made of several.
Headers: TypeAlias = dict[str, tuple[str, ...]]
#: A row's `place` is its part's number, shifted by this, plus its own number there.
PLACE_BITS = 40
#: How many rows are looked at to see what kind of log it is.
HEAD_ROWS = 10_000
#: The start of the role of a column that chooses rows.
WHERE = "where_"
#: An integer for an episode's name: its value if it is plainly one, or else a hash.
_IDENTITY = (
    "CASE WHEN episode < ':' AND TRY_CAST(episode AS BIGINT)::VARCHAR = episode THEN episode::BIGINT "
    "WHEN episode IS NOT NULL THEN (hash(episode) >> 1)::BIGINT END"
)


@dataclass(frozen=True)
class Source:
    """Files and frames, which DuckDB queries together.

    Attributes:
        missing: An id that is one of these is NULL.
        verbatim: Leave the episodes' ids as they are written, which is quicker. Otherwise each is an integer.
        allowed: For a role that chooses rows, the cells that pass. Its column then says whether each does,
            and the rows may come in any order.
        filtered: Leave out the rows that do not.
    """

    parts: Sequence[Part]
    headers: Headers
    missing: Sequence[str] = ()
    verbatim: bool = False
    allowed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    filtered: bool = False
    #: Whether one query sees all the rows, in the order of the files.
    is_in_order: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return self.parts[0].name + (f" and {len(self.parts) - 1:,} more" if self.parts[1:] else "")

    def head(self, headers: Headers) -> pd.DataFrame:
        """The first rows of some columns."""
        first = next((part for part in self.parts if part.rows > 1), self.parts[0])
        return Source([first], headers, self.missing).fetch(f"FROM plays LIMIT {HEAD_ROWS}")

    def fetch(
        self,
        query: str,
        *,
        numbered: bool = False,
        by: str | None = None,
        where: str = "true",
        compact: bool = False,
    ) -> pd.DataFrame:
        """The result of a query on the rows `where` something holds.

        Args:
            numbered: Give each row its `place`, which takes longer. Otherwise it is 0.
            by: The id whose rows the query must see together, as it always does here.
            compact: As for `_sql.fetch`.
        """
        try:
            return self._fetch(query, numbered, where, compact)
        except Unreadable:
            for part in self.parts:
                self._mend(part)
            return self._fetch(query, numbered, where, compact)

    def _mend(self, part: Part) -> None:
        """Give `part` a tidy copy if DuckDB cannot read it, or else raise the error under its name."""
        try:
            replace(self, parts=[part])._fetch("SELECT count(COLUMNS(*)) FROM plays")
        except Unreadable:
            if part.mend is None:
                raise
            part.scan, part.mend = part.mend(), None

    def _fetch(
        self, query: str, numbered: bool = False, where: str = "true", compact: bool = False
    ) -> pd.DataFrame:
        cells = {role: self._cells(role) for role in self.headers}
        selects, frames = [], {}
        for i, part in enumerate(self.parts):
            if isinstance(part.scan, str):
                scan, place = part.scan, "row_number() OVER () - 1"
            else:
                scan, place, frames[f"part_{i}"] = f"part_{i}", "place", part.frame()
            columns = [f'{cells[role][i]} AS "{role}"' for role in cells]
            place = f"{i << PLACE_BITS} + {place}" if numbered else "0"
            selects.append(f"SELECT {', '.join(columns)}, {place} AS place, {i} AS part FROM {scan}")
        rows = " UNION ALL ".join(selects)
        for role, passing in self.allowed.items():
            frames[f"{role}_cells"] = pd.DataFrame({"cell": pd.Series(passing, dtype=object)})
            passes = f"{role} IN (SELECT cell::VARCHAR FROM {role}_cells)"
            rows = f"SELECT * REPLACE ({passes} AS {role}) FROM ({rows})"
        plays = (
            f"FROM ({rows}) WHERE {' AND '.join([f'({where})', *(self.allowed if self.filtered else ())])}"
        )
        if "episode" in cells and not (self.verbatim or self._is_numbered("episode")):
            plays = f"SELECT * REPLACE ({_IDENTITY} AS episode) {plays}"
        return fetch(f"WITH plays AS NOT MATERIALIZED ({plays}) {query}", self.name, frames, compact=compact)

    def _cells(self, role: str) -> list[str]:
        """For each part, the SQL that gives a role's cells, in a type that all parts share."""
        columns = [[part.column(name) for name in self.headers[role]] for part in self.parts]
        if role.startswith(WHERE):
            return [f"coalesce({column.as_text()}, '')" for (column,) in columns]
        kinds = {column.kind for own in columns for column in own}
        as_written = self.verbatim and len(self.headers[role]) == 1 and role == "episode"
        if role in IDS and not (as_written or self._is_numbered(role)):
            return list(map(self._name, columns))
        if role in MEASURES and "text" not in kinds:
            return [f"{column.sql}::DOUBLE" for (column,) in columns]
        alike = len(kinds) == 1 or kinds == {"whole", "real"}
        return [column.sql if alike else column.as_text() for (column,) in columns]

    def _is_numbered(self, role: str) -> bool:
        """Whether an id is one column of integers, none of which marks a missing value."""
        name, *more = self.headers[role]
        whole = all(part.column(name).kind == "whole" for part in self.parts)
        return whole and not more and not any(number(word).is_integer() for word in self.missing)

    def _name(self, columns: Sequence[Column]) -> str:
        """An id as text, which is NULL if any of its columns is missing."""
        absent = literal(("", *self.missing))
        cells = (f"trim({column.as_text()})" for column in columns)
        return " || ' / ' || ".join(f"if(list_contains({absent}, {cell}), NULL, {cell})" for cell in cells)
