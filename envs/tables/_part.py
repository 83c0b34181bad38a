"""One file, sheet or frame, as columns of text and numbers that DuckDB can scan."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ._labels import Coded, unknown
from ._sql import literal
from .cells import heading, text

_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal")


class Column(NamedTuple):
    """An SQL expression, and what it gives."""

    sql: str
    kind: Literal["text", "whole", "real", "flag"]

    @classmethod
    def of(cls, sql: str, duckdb_type: str) -> "Column":
        """A column of any type as text, a number or a flag."""
        if re.fullmatch("(U?(TINYINT|SMALLINT|INTEGER)|BIGINT)", duckdb_type):
            return cls(sql, "whole")
        if duckdb_type == "DOUBLE":
            return cls(sql, "real")
        if duckdb_type == "FLOAT":  # By way of its digits, so that 0.1 stays 0.1.
            return cls(f"{sql}::VARCHAR::DOUBLE", "real")
        if duckdb_type == "BOOLEAN":
            return cls(sql, "flag")
        if duckdb_type == "BLOB":
            return cls(f"coalesce(TRY(decode({sql})), {sql}::VARCHAR)", "text")
        if duckdb_type.startswith("DECIMAL"):
            return cls(f"{sql}::DOUBLE", "real")
        if duckdb_type.startswith("TIMESTAMP"):
            return cls(f"replace({sql}::TIMESTAMP::VARCHAR, ' 00:00:00', '')", "text")
        return cls(sql if duckdb_type in ("VARCHAR", "ENUM") else f"{sql}::VARCHAR", "text")

    def as_text(self) -> str:
        """The cells as a CSV file would hold them."""
        x = self.sql
        if self.kind == "real":
            return (
                f"if({x} = trunc({x}) AND abs({x}) < 1e18, {x}::BIGINT::VARCHAR, nullif({x}::VARCHAR, 'nan'))"
            )
        if self.kind == "flag":
            return f"CASE {x} WHEN true THEN 'True' WHEN false THEN 'False' END"
        return f"{x}::VARCHAR"


@dataclass
class Part:
    """A table with its header found.

    Attributes:
        header: The columns' names. Those that repeat are told apart as `name#1`, `name#2`...
        rows: How many it has; an estimate for a text file.
        scan: A DuckDB table function, or a frame whose index counts from 0. Columns are picked by position.
        types: DuckDB's type for each column of the table function; all text by default.
        line: The number by which the user knows a row, from its place among the rows.
        mend: For a file that DuckDB may refuse: makes a tidy copy, and gives its `scan`.
        owner: An object that keeps such a copy from being deleted.
        separator: That of a CSV file.
        decimal: The decimal mark, if the format fixes it.
        faults: Why some columns, by position, cannot be used.
        constants: The values of the last columns, which come from folders named like `state=3`.
    """

    name: str
    header: list[str]
    rows: int
    scan: str | pd.DataFrame
    types: list[str] | None = None
    line: Callable[[int], int] = lambda place: place + 1
    mend: Callable[[], str] | None = None
    owner: object = None
    separator: str = ""
    decimal: str | None = None
    faults: dict[int, str] = field(default_factory=dict)
    constants: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _typed: "dict[int, pd.Series[Any]]" = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        names = list(map(text, self.header))
        repeated, seen = {name for name, n in Counter(names).items() if name and n > 1}, Counter[str]()
        self.header = []
        for i, name in enumerate(names):
            seen[name] += 1
            self.header.append(f"{name}#{seen[name]}" if name in repeated else name or f"Unnamed: {i}")

    def find(self, name: str) -> str | None:
        """The column called `name`, in any letter case."""
        if name in self.header:
            return name
        matches = [column for column in self.header if heading(column) == heading(name)]
        if not matches and (
            twins := [one for one in self.header if heading(twin_name(one)) == heading(name)]
        ):
            matches = twins
        if len(matches) > 1:
            raise ValueError(
                f"{self.name} has {len(matches)} columns called {name!r}; pick one by its name here, "
                f"{' or '.join(map(repr, matches))}, as with --column (columns= in Python)"
            )
        return matches[0] if matches else None

    def position(self, name: str) -> int:
        if (found := self.find(name)) is None:
            raise ValueError(f"{self.name}: {unknown('column', name, self.header)}")
        return self.header.index(found)

    def column(self, name: str) -> Column:
        i, own = self.position(name), len(self.header) - len(self.constants)
        if i in self.faults:
            raise ValueError(self.faults[i])
        if i >= own:
            return Column(literal(self.constants[i - own]), "text")
        if isinstance(self.scan, str):
            return Column.of(f"#{i + 1}", "VARCHAR" if self.types is None else self.types[i])
        if i not in self._typed:
            self._typed[i] = _typed(self.scan.iloc[:, i])
        dtype = self._typed[i].dtype
        kinds = {"i": "BIGINT", "b": "BOOLEAN", "f": "FLOAT" if dtype == "float32" else "DOUBLE"}
        return Column.of(f"c{i}", kinds.get(dtype.kind, "ENUM"))

    def frame(self) -> pd.DataFrame:
        """The columns of a frame that `column` has named so far, and each row's `place`."""
        assert isinstance(self.scan, pd.DataFrame)
        columns = {f"c{i}": cells.array for i, cells in self._typed.items()}
        return pd.DataFrame({"place": self.scan.index.to_numpy(), **columns}, copy=False)


def twin_name(column: str) -> str:
    """A column's name without the number that tells it from another of that name."""
    return re.sub(r"#\d+$", "", column)


def is_named(column: str) -> bool:
    return not column.startswith("Unnamed: ")


def _typed(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """A frame's column as plain numbers or flags, or else as categories of text."""
    if isinstance(cells.dtype, pd.SparseDtype):
        cells = pd.Series(cells.to_numpy())
    if cells.dtype in ("int64", "float64", "float32", "bool") and not hasattr(cells.dtype, "na_value"):
        return cells
    found = pd.api.types.infer_dtype(cells, skipna=True)
    if found in _NUMERIC and (cells.dropna().astype(float).abs() < 2**53).all():
        if found == "integer":
            return cells.astype("Int64")
        narrow = getattr(cells.dtype, "itemsize", 8) < 8
        return pd.Series(cells.to_numpy("float32" if narrow else "float64", na_value=float("nan")))
    if found.startswith("mixed"):  # As text first: 1 and True are equal, and a list cannot be hashed.
        cells = pd.Series(list(map(text, cells)), dtype=object)
    return pd.Series(categories(Coded.of(cells.array)))


def categories(column: Coded) -> Any:
    """A column of labels as pandas holds one."""
    labels = pd.Index(np.array(column.labels or [""], dtype=object), dtype=object)
    return pd.Categorical.from_codes(column.codes, categories=labels)


def frame_part(frame: pd.DataFrame, name: str, header: Iterable[Any] | None = None, first: int = 0) -> Part:
    """A pandas frame, whose named index levels count as columns. Its rows are numbered from `first`."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    names = list(frame.columns if header is None else header)
    return Part(name, names, len(frame), frame, line=lambda place: place + first)
