"""One piece of a table, and how its columns are picked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import pandas as pd

from ._cells import heading
from ._sql import Query, fetch

PLACE_BITS = 40
Kind: TypeAlias = Literal["label", "id", "count", "number"]
_NUMBERS = ("step", "terminated", "truncated", "reward", "outcome", "payoff", "value")


@dataclass
class Part:
    """One file, sheet or frame.

    Attributes:
        rows: How many it has; an estimate for a text file.
        load: Gives a frame indexed by row number, with its columns named by position. A text file reads
            just the positions that it is passed. Without it, the part is read by `scan`.
        scan: A DuckDB table function that gives all its columns.
        unit: What a row's number counts.
        constants: The values of the last columns, which come from folders named like `state=3`.
    """

    name: str
    header: list[str]
    rows: int
    load: Callable[[dict[int, Kind]], pd.DataFrame] | None = None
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

    def scanned(self) -> "Part":
        """The part as DuckDB reads it, if it can. That does not count a text file's blank lines."""
        return replace(self, load=None, unit="data row") if self.scan and self.load else self

    def read(self, headers: dict[str, str], limit: int | None = None) -> "dict[str, pd.Series[Any]]":
        """The column of each role, indexed by row number."""
        names = list(headers.values())
        if self.load is None:
            sql, values = self.select(names, list(headers))
            frame = fetch(Query(sql + ("" if limit is None else f" LIMIT {limit}"), values), self.name)
            frame.index += 1
            return {role: frame[role] for role in headers}
        own, positions = len(self.header) - len(self.constants), self.positions(names)
        kinds: dict[int, Kind] = {}
        for role, i in zip(headers, positions, strict=True):
            if i < own:
                kinds[i] = "label" if i in kinds else _kind(role)
        frame = self.load(kinds)
        frame = frame if limit is None else frame.iloc[:limit]
        return {
            role: frame[i] if i < own else pd.Series(self.constants[i - own], frame.index)
            for role, i in zip(headers, positions, strict=True)
        }


def _kind(role: str) -> Kind:
    if role.startswith(_NUMBERS):
        return "number"
    return "id" if role.startswith(("episode", "cluster")) else "count" if role == "count" else "label"
