"""A file of each format as a part: where its header is, and how its rows are loaded."""

import csv
import json
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from .._checks import affordable
from ._cells import heading, text
from ._delimited import Delimited, opened
from ._part import Part
from ._sql import Query, fetch, literal_path

#: Larger files are left to DuckDB: the parsers that count lines would take too much time or memory.
JSON_BYTES, CSV_BYTES = 2 << 20, 128 << 20
_HEADER_ROWS = 30
_TEXT, _JSON = (".csv", ".tsv", ".txt"), (".jsonl", ".ndjson")
_PARQUET, EXCEL = (".parquet", ".pq"), (".xlsx", ".xlsm")
SUFFIXES = (*_TEXT, *_JSON, *_PARQUET, *EXCEL)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def file_part(path: Path, anchors: Collection[str]) -> Part:
    suffix = suffix_of(path)
    if suffix in EXCEL:
        return sheet_part(path, anchors)
    if suffix in _PARQUET:
        scan = Query("read_parquet(?, hive_partitioning = false)", [literal_path(path)])
        header = fetch(Query(f"FROM {scan.sql} LIMIT 0", scan.values), str(path)).columns
        rows = fetch(Query(f"SELECT count(*) FROM {scan.sql}", scan.values), str(path)).to_numpy().item()
        return Part(str(path), [text(name) for name in header], rows, scan=scan)
    if suffix in (".xls", ".ods", ".numbers", ".dta", ".sav", ".json", ".pkl", ".npz", ".zip"):
        raise ValueError(f"cannot read {path} as a table; save it as one of {', '.join(SUFFIXES)}")
    with opened(path) as file:
        lines = file.readlines(1 << 16)
    size = path.stat().st_size * (10 if path.suffix.lower() == ".gz" else 1)
    part = _json_lines(path, size) if suffix in _JSON else _delimited(path, lines, anchors)
    part.rows = size * len(lines) // max(1, len("".join(lines)))
    return part.scanned() if size > (JSON_BYTES if suffix in _JSON else CSV_BYTES) else part


def _is_header(cells: Iterable[Any], anchors: Collection[str]) -> bool:
    return not {heading(text(cell)) for cell in cells}.isdisjoint(map(heading, anchors))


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
    scan = Query(
        "read_csv(?, delim = ?, skip = ?, columns = ?, header = false, auto_detect = false, "
        "quote = '\"', escape = '\"', hive_partitioning = false, buffer_size = 8388608)",
        [literal_path(path), separator, skip + 1, {f"c{i}": "VARCHAR" for i in range(len(header))}],
    )
    part = Part(
        str(path), [text(name) for name in header], 0, Delimited(path, *start).load, scan, separator=separator
    )
    part.notes = [f"Skipped {skip} row(s) above the header of {path}."] if skip else []
    return part


def _json_lines(path: Path, size: int) -> Part:
    def records() -> Iterator[dict[str, Any]]:
        with opened(path) as file:
            for number, line in enumerate(file, 1):
                try:
                    record = json.loads(line.strip() or "{}")
                    yield {key: str(v) if isinstance(v, list | dict) else v for key, v in record.items()}
                except (ValueError, AttributeError):
                    raise ValueError(f"{path}, row {number}: each line must be one JSON object") from None

    if size > JSON_BYTES:
        query = "SELECT DISTINCT unnest(json_keys(json)) FROM read_ndjson_objects(?) ORDER BY 1"
        keys = fetch(Query(query, [literal_path(path)]), str(path)).iloc[:, 0].tolist()
    else:
        keys = list(dict.fromkeys(key for record in records() for key in record))

    def load(_: object) -> pd.DataFrame:
        cells = [[record.get(key) for key in keys] for record in records()]
        return pd.DataFrame(cells, range(1, len(cells) + 1), dtype=object)

    scan = Query(
        "read_json(?, format = 'newline_delimited', columns = ?, hive_partitioning = false)",
        [literal_path(path), dict.fromkeys(keys, "VARCHAR")],
    )
    return Part(str(path), [text(key) for key in keys], 0, load, scan)


def sheet_part(path: Path, anchors: Collection[str], title: str | None = None) -> Part:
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
    part = Part(
        f"{path}#{sheet.title}", [text(name) for name in cells.iloc[skip]], len(frame), lambda _: frame
    )
    part.notes = [f"Skipped {skip} row(s) above the header of {path}."] if skip else []
    return part
