"""From a path, a folder, a glob or a frame to parts that can each be read."""

import csv
import glob
import gzip
import json
import os
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import unquote

import pandas as pd

from .._checks import affordable
from ._cells import heading, text
from ._sql import Query, fetch, literal_path

PLACE_BITS = 40
SMALL_BYTES = 2 << 20
_HEADER_ROWS = 30
_TEXT, _JSON = (".csv", ".tsv", ".txt"), (".jsonl", ".ndjson")
_PARQUET, _EXCEL = (".parquet", ".pq"), (".xlsx", ".xlsm")
_SUFFIXES = (*_TEXT, *_JSON, *_PARQUET, *_EXCEL)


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


def is_dask(source: Any) -> bool:
    return hasattr(source, "map_partitions")


def frame_part(frame: pd.DataFrame, name: str) -> Part:
    """A pandas frame, whose named index levels count as columns. Its rows are numbered from 0."""
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)
    numbered = frame.reset_index(drop=True)
    return Part(name, [text(column) for column in frame.columns], len(frame), lambda: numbered)


def open_parts(source: Any, anchors: Collection[str], name: str) -> list[Part]:
    """The parts of `source`. A file's header is its first row that has one of the columns in `anchors`."""
    if isinstance(source, pd.DataFrame | dict):
        return [frame_part(pd.DataFrame(source), name)]
    if isinstance(source, list | tuple) and source:
        return [part for i, one in enumerate(source) for part in open_parts(one, anchors, f"{name} [{i}]")]
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"{name} must be a path, a folder, a glob or a data frame; got {type(source).__name__}"
        )
    given = os.path.expanduser(source)
    if re.match(r"\w{2,}://", given):
        raise ValueError(f"{given} is a URL, and only local files are read; download it first")
    book, _, sheet = given.rpartition("#")
    if _suffix(Path(book)) in _EXCEL and os.path.isfile(book):
        return [_workbook(Path(book), anchors, sheet)]
    if os.path.isfile(given):
        return [_file(Path(given), anchors)]
    if os.path.exists(given) and not os.path.isdir(given):
        raise ValueError(
            f"{given} is a pipe or a device, which cannot be read twice; save it to a file first"
        )
    root = Path(given if os.path.isdir(given) else os.path.dirname(re.split(r"[*?[]", given)[0]))
    found = root.rglob("*") if os.path.isdir(given) else map(Path, glob.glob(given, recursive=True))
    paths = [
        p for p in sorted(found) if p.is_file() and not any(n[0] in "._~" for n in p.relative_to(root).parts)
    ]
    parts = []
    for path in (path for path in paths if _suffix(path) in _SUFFIXES):
        parts.append(part := _file(path, anchors))
        for key, equals, value in (folder.partition("=") for folder in path.parent.relative_to(root).parts):
            if equals and part.find(key) is None:
                part.header.append(key)
                part.constants.append("" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value))
    if not parts:
        raise FileNotFoundError(
            f"there is no table at {given}; give a file, or a folder or glob of {', '.join(_SUFFIXES)}"
        )
    if others := [path.name for path in paths if _suffix(path) not in _SUFFIXES]:
        parts[0].notes.append(
            f"Skipped {len(others):,} file(s) in {given} that are not tables, such as {others[0]}."
        )
    return parts


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _file(path: Path, anchors: Collection[str]) -> Part:
    suffix = _suffix(path)
    if suffix in _EXCEL:
        return _workbook(path, anchors)
    if suffix in _PARQUET:
        scan = Query("read_parquet(?, hive_partitioning = false)", [literal_path(path)])
        header = fetch(Query(f"FROM {scan.sql} LIMIT 0", scan.values), str(path)).columns
        rows = fetch(Query(f"SELECT count(*) FROM {scan.sql}", scan.values), str(path)).to_numpy().item()
        return Part(str(path), [text(name) for name in header], rows, scan=scan)
    if suffix in (".xls", ".ods", ".numbers", ".dta", ".sav", ".json", ".pkl", ".npz", ".zip"):
        raise ValueError(f"cannot read {path} as a table; save it as one of {', '.join(_SUFFIXES)}")
    with _opened(path) as file:
        lines = file.readlines(1 << 16)
    size = path.stat().st_size * (10 if path.suffix.lower() == ".gz" else 1)
    part = _json_lines(path, size) if suffix in _JSON else _delimited(path, lines, anchors)
    part.rows = size * len(lines) // max(1, sum(map(len, lines)))
    if size > SMALL_BYTES:
        part.load, part.unit = None, "data row"
    return part


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it again as CSV UTF-8, or as .xlsx") from None
    except (csv.Error, gzip.BadGzipFile, EOFError) as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def _is_header(cells: Iterable[Any], anchors: Collection[str]) -> bool:
    return not {heading(cell) for cell in cells}.isdisjoint(map(heading, anchors))


def no_header(name: str, anchors: Collection[str], start: Iterable[Any]) -> ValueError:
    """The error for a table that has none of the columns in `anchors`."""
    found = ", ".join(filter(None, map(text, start)))[:200]
    if not found:
        return ValueError(
            f"{name} is empty; it needs a header with {' or '.join(anchors)}, and rows below it"
        )
    return ValueError(
        f"{name} has no column {' or '.join(anchors)}; it starts with {found!r}. Rename the columns, "
        f"or map them, as in --column {next(iter(anchors))}=NAME (columns= in Python)"
    )


def _delimited(path: Path, lines: list[str], anchors: Collection[str]) -> Part:
    starts = (
        (skip, separator, header)
        for skip, line in enumerate(lines[:_HEADER_ROWS])
        for separator in sorted(",;\t|", key=line.count, reverse=True)
        if _is_header(header := next(csv.reader([line], delimiter=separator, skipinitialspace=True)), anchors)
    )
    if (start := next(starts, None)) is None:
        raise no_header(str(path), anchors, [line for line in lines if line.strip()][:1])
    skip, separator, header = start

    def load() -> pd.DataFrame:
        rows, numbers, width = [], [], len(header)
        named = max(i for i, name in enumerate(header) if name.strip()) + 1
        with _opened(path) as file:
            reader = csv.reader(islice(file, skip + 1, None), delimiter=separator, skipinitialspace=True)
            line = skip + 2
            for row in reader:
                if len(row) != width:
                    if "".join(row if len(row) < named else row[width:]).strip():
                        raise ValueError(
                            f"{path}, row {line}: there are {len(row)} field(s), but the header has {width}; "
                            f"look for a cut-off row, an open quote, or a {separator!r} inside a value"
                        )
                    row = (row + [""] * width)[:width]
                elif reader.line_num + skip + 1 > line and row[-1].count(separator) >= width - 1 > 0:
                    raise ValueError(
                        f"{path}, row {line}: a quote opens here and swallows the rows below; close it"
                    )
                rows.append(row)
                numbers.append(line)
                line = reader.line_num + skip + 2
        return pd.DataFrame(rows, numbers, range(width), dtype=object)

    scan = Query(
        "read_csv(?, delim = ?, skip = ?, columns = ?, header = false, auto_detect = false, "
        "quote = '\"', escape = '\"', hive_partitioning = false, buffer_size = 8388608)",
        [literal_path(path), separator, skip + 1, {f"c{i}": "VARCHAR" for i in range(len(header))}],
    )
    part = Part(str(path), [text(name) for name in header], 0, load, scan, separator=separator)
    part.notes = [f"Skipped {skip} row(s) above the header of {path}."] if skip else []
    return part


def _json_lines(path: Path, size: int) -> Part:
    def records() -> Iterator[dict[str, Any]]:
        with _opened(path) as file:
            for number, line in enumerate(file, 1):
                try:
                    record = json.loads(line.strip() or "{}")
                    yield {key: str(v) if isinstance(v, list | dict) else v for key, v in record.items()}
                except (ValueError, AttributeError):
                    raise ValueError(f"{path}, row {number}: each line must be one JSON object") from None

    if size > SMALL_BYTES:
        query = "SELECT DISTINCT unnest(json_keys(json)) FROM read_ndjson_objects(?) ORDER BY 1"
        keys = fetch(Query(query, [literal_path(path)]), str(path)).iloc[:, 0].tolist()
    else:
        keys = list(dict.fromkeys(key for record in records() for key in record))

    def load() -> pd.DataFrame:
        rows = [[record.get(key) for key in keys] for record in records()]
        return pd.DataFrame(rows, range(1, len(rows) + 1), dtype=object)

    scan = Query(
        "read_json(?, format = 'newline_delimited', columns = ?, hive_partitioning = false)",
        [literal_path(path), dict.fromkeys(keys, "VARCHAR")],
    )
    return Part(str(path), [text(key) for key in keys], 0, load, scan)


def _workbook(path: Path, anchors: Collection[str], title: str | None = None) -> Part:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            affordable(f"reading {path}", 4.0 * sum(member.file_size for member in archive.infolist()))
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(f"{path} is not an Excel workbook that can be read: {error}") from None
    with closing(book):
        sheets = [sheet for sheet in book.worksheets if title in (None, sheet.title)]
        if not sheets:
            raise ValueError(f"{path} has no sheet {title!r}; it has {', '.join(book.sheetnames)}")
        tops, tables = [], []
        for sheet in sheets:
            sheet.reset_dimensions()  # Some programs write a wrong size, which would hide rows.
            tops += (top := list(islice(sheet.values, _HEADER_ROWS)))
            tables += [(sheet, i) for i, row in enumerate(top) if _is_header(row, anchors)][:1]
        if not tables:
            raise no_header(str(path), anchors, next(filter(any, tops), ()))
        if len(tables) > 1:
            titles = [sheet.title for sheet, _ in tables]
            raise ValueError(
                f"{path} has tables on the sheets {', '.join(titles)}; name one, as in {path}#{titles[0]}"
            )
        sheet, skip = tables[0]
        rows = list(sheet.values)
    width = max(map(len, rows))
    cells = pd.DataFrame([[*row, *[None] * (width - len(row))] for row in rows], dtype=object)
    frame = cells.set_axis(pd.RangeIndex(1, len(cells) + 1)).iloc[skip + 1 :]
    part = Part(f"{path}#{sheet.title}", [text(name) for name in cells.iloc[skip]], len(frame), lambda: frame)
    part.notes = [f"Skipped {skip} row(s) above the header of {path}."] if skip else []
    return part
