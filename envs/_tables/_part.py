"""One piece of a table, and how its columns are picked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from ._cells import heading
from ._sql import Query, fetch

PLACE_BITS = 40


@dataclass
class Part:
    """One file, sheet or frame.

    Attributes:
        rows: How many it has; an estimate for a text file.
        load: Gives all its columns, indexed by row number. Without it, the part is read by `scan`.
        scan: A DuckDB table function that gives all its columns.
        unit: What a row's number counts.
        constants: The values of the last columns, which come from folders named like `state=3`.
    """

    name: str
    header: list[str]
    rows: int
    load: Callable[[], pd.DataFrame] | None = None
    scan: Query | None = None
    unit: str = "row"
    separator: str = ""
    constants: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def find(self, name: str) -> str | None:
        """The column called `name`, in any letter case."""
        matches = [column for column in self.header if column == name]
        matches = matches or [column for column in self.header if heading(column) == heading(name)]
        if len(matches) > 1:
            raise ValueError(f"{self.name} has {len(matches)} columns called {name!r}; keep one")
        return matches[0] if matches else None

    def positions(self, names: Sequence[str]) -> list[int]:
        return [self.header.index(str(self.find(name))) for name in names]

    def select(self, names: Sequence[str], aliases: Sequence[str]) -> Query:
        """A query for some columns. They are picked by position, so no name enters the SQL."""
        assert self.scan is not None
        own = len(self.header) - len(self.constants)
        positions = self.positions(names)
        picks = (f"{f'#{i + 1}' if i < own else '?'} AS {a}" for i, a in zip(positions, aliases, strict=True))
        values = [self.constants[i - own] for i in positions if i >= own]
        return Query(f"SELECT {', '.join(picks)} FROM {self.scan.sql}", [*values, *self.scan.values])

    def read(self, names: Sequence[str], limit: int | None = None) -> pd.DataFrame:
        """Some columns, indexed by row number."""
        if self.load is not None:
            frame = self.load().iloc[:limit]
            for value in self.constants:
                frame = frame.assign(**{f"constant {frame.shape[1]}": value})
            return frame.iloc[:, self.positions(names)]
        sql, values = self.select(names, [f"c{i}" for i in range(len(names))])
        frame = fetch(Query(sql + ("" if limit is None else f" LIMIT {limit}"), values), self.name)
        return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
